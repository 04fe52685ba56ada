import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.sparse import csgraph

import pmglm
from pmglm.posterior.prior_draws import prior_draws
from pmglm.terms.fields import Field
from tests.terms import dense
from tests.terms.dense import FLAT, cells, fitted, real


def field_covariance(neighbours):
    """The pseudo-inverse of each connected set's Laplacian, scaled to a geometric mean variance of 1."""
    covariance, (count, sets) = np.eye(len(neighbours)), csgraph.connected_components(neighbours)
    for own in (np.ix_(sets == k, sets == k) for k in range(count) if np.sum(sets == k) > 1):
        inverse = np.linalg.pinv(csgraph.laplacian(1.0 * neighbours[own]), rtol=1e-10)
        covariance[own] = inverse / np.exp(np.log(np.diag(inverse)).mean())
    return covariance


@pytest.fixture(scope="module")
def wheat():
    """A field trial's plots, cut into two parts and an island."""
    data = real("nlme/Wheat2").query("longitude < 11").rename(columns={"yield": "y"}).reset_index(drop=True)
    across, along = (abs(np.subtract.outer(*[data[name].to_numpy()] * 2)) for name in ("longitude", "latitude"))
    part = np.where(data.index == 7, 2, data.latitude > 28)
    neighbours = np.isclose(across / 1.2 + along / 4.3, 1) & (part[:, None] == part)
    return data.assign(plot=data.index), neighbours


@pytest.mark.parametrize("seed", range(6))
def test_the_field_has_the_scaled_intrinsic_covariance(seed):
    pairs = sparse.coo_array(np.tril(np.random.default_rng(seed).random((40, 40)) < 0.02 * (seed + 1), -1))
    field, expected = Field(pairs), field_covariance((pairs + pairs.T).toarray())
    root = field @ np.eye(field.shape[1])
    np.testing.assert_allclose(root @ root.T, expected, atol=1e-9)
    np.testing.assert_allclose(field.H @ np.eye(40), root.T, atol=1e-9)
    np.testing.assert_allclose(
        (field.differences.T @ field.differences).toarray(), np.linalg.pinv(expected, rtol=1e-10), atol=1e-7
    )


def test_wheat_follows_quadrature(wheat):
    data, neighbours = wheat
    fit = fitted("y ~ car(plot, W)", data, matrices={"W": pd.DataFrame(neighbours)}, priors=FLAT)
    sizes, axes = np.linalg.eigh(field_covariance(neighbours))
    grids = {"sigma": dense.from_zero(12, 70), "sd(car(plot))": cells(0, 13, 60), "share(car(plot))": cells(0, 1, 50)}
    sigma, sd, share = (grid[..., None] for grid in np.ix_(*grids.values()))
    variances = sigma**2 + sd**2 * (1 - share + share * sizes)
    dense.assert_margins(fit, grids, dense.log_marginal(np.ones((len(data), 1)), data.y, axes, variances))
    assert not fit.diagnosis.problems


def test_areas_without_rows_are_kriged_and_loo_is_exact(wheat):
    data, neighbours = wheat
    seen, priors = data.iloc[:-9], FLAT | {"sigma": 2.0, "sd(car(plot))": 5.0, "share(car(plot))": 0.3}
    fit = fitted("y ~ car(plot, W)", seen, matrices={"W": pd.DataFrame(neighbours)}, priors=priors, draws=2000)
    covariance = 25 * (0.7 * np.eye(len(data)) + 0.3 * field_covariance(neighbours))
    dense.assert_kriges(fit, data, *dense.kriged(covariance, seen.y.to_numpy(), 2.0))
    dense.assert_leaves_one_out(fit, covariance[:-9, :-9], seen.y.to_numpy(), 2.0)
    with pytest.raises(pmglm.PmglmError, match="lacks the area '999'"):
        fit.predict({"plot": [999]})
    unrelated = fit.draws("mean", {"plot": [999]}, groups="new").squeeze() - fit.draws("Intercept")
    assert float(unrelated.std()) == pytest.approx(5, rel=0.04)


def test_what_the_other_areas_leave_of_an_effect_is_standard_normal_under_the_prior():
    pairs = {"one": [0, 1, 2, 0, 4, 6], "other": [1, 2, 3, 2, 5, 6]}
    model = pmglm.Model("y ~ car(area, W)", {"y": [1.0, 3, 2], "area": [0, 1, 2]}, matrices={"W": pairs})
    prior, (block,) = prior_draws(model._spec, 20_000, 1), model._spec.blocks
    sd, totals = prior.flat(block.hypers[0].variable), prior.flat(block.variables[0])
    (mean, _), share = block.given_others(prior, np.arange(7))
    left = (totals - mean) / (sd * np.sqrt(share))
    np.testing.assert_allclose(left.std(axis=1), 1, atol=0.02)
    assert abs(np.corrcoef(left, totals / sd)[:7, 7:][~np.eye(7, dtype=bool)]).max() < 0.03
    np.testing.assert_allclose(share[block.relation.labels.index("6")], 1)


def test_uneven_counts_sample_cleanly_and_are_left_out_reliably():
    quakes = real("datasets/quakes")
    counts = quakes.groupby([quakes.lat // 2.5, quakes.long // 2.5]).size()
    places = counts.index.to_frame().to_numpy()
    neighbours = pd.DataFrame(abs(places[:, None] - places).sum(axis=-1) == 1)
    data = {"n": counts.to_numpy(), "cell": range(len(counts))}
    fit = fitted("n ~ car(cell, W)", data, "poisson", matrices={"W": neighbours})
    assert not fit.diagnosis.problems
    assert fit.loo().pareto_k.max() < 0.7


def test_every_form_of_the_neighbours_gives_one_model_and_is_saved_sparse(wheat, tmp_path):
    data, neighbours = wheat
    names = [f"plot {k}" for k in range(len(data))]
    square, (one, other) = pd.DataFrame(neighbours, names, names), np.nonzero(neighbours)
    both_ways = pd.DataFrame({"from": np.take(names, [*one, 7]), "to": [*np.take(names, other), None]})
    forms = [
        square,
        square.sample(frac=1, random_state=0).astype("Int64"),
        pd.DataFrame.sparse.from_spmatrix(sparse.csr_array(1.0 * neighbours), names, names),
        both_ways,
        both_ways[np.append(one < other, True)].fillna("plot 7").to_dict("list"),
    ]
    models = [pmglm.Model("y ~ car(plot, W)", data.assign(plot=names), matrices={"W": form}) for form in forms]
    for model in models:
        relation = model._spec.design.schema.plan.relations["W"]
        order = relation.positions(tuple(names), "plot")
        np.testing.assert_array_equal((relation.lower + relation.lower.T).toarray()[np.ix_(order, order)], neighbours)
    with pytest.warns(pmglm.PmglmWarning):
        models[0].fit(5, 1, tune=20, random_seed=1, progressbar=False).save(tmp_path / "fit.nc")
    assert pmglm.load(tmp_path / "fit.nc")._spec.design.schema.plan.relations["W"].lower.nnz == len(one) // 2


def test_a_new_formula_keeps_the_matrix_only_if_it_names_it(wheat):
    data, neighbours = wheat
    model = pmglm.Model("y ~ car(plot, W)", data, matrices={"W": pd.DataFrame(neighbours)})
    assert "sd(1|Block)" in model.replace(formula="y ~ (1 | Block)").priors
    assert "sigma_sd(car(plot))" in model.replace(formula="y ~ 1", formulas={"sigma": "~ car(plot, W)"}).priors
    with pytest.raises(pmglm.PmglmError, match="No term names the matrix W"):
        model.replace(formula="y ~ 1", matrices={"W": pd.DataFrame(neighbours)})


def _ring(size, reach):
    return {"one": np.arange(size).repeat(reach), "other": np.random.default_rng(0).integers(size, size=size * reach)}


@pytest.mark.parametrize(
    ("matrix", "words"),
    [
        (pd.DataFrame([[0, 2, 0], [2, 0, 1], [0, 1, 0]]), r"other entries, at \('1', '0'\)"),
        (pd.DataFrame(np.zeros((3, 3))), "No two areas"),
        ({"one": [0], "other": [1]}, "lacks '2' of area.*island"),
        (_ring(20_000, 3), "linked far more widely"),
        (_ring(60_000, 1), "limit is 50,000"),
    ],
)
def test_bad_neighbours_are_refused(matrix, words):
    with pytest.raises(pmglm.PmglmError, match=words):
        pmglm.Model("y ~ car(area, W)", {"y": [1.0, 3, 2], "area": [0, 1, 2]}, matrices={"W": matrix})
