"""A number in priors= fixes a parameter."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import optimize, stats

import pmglm
from pmglm import Model, PmglmError, Prior
from pmglm.posterior.prior_draws import prior_draws

FLAT = Prior("Flat")
QUIET = {"random_seed": 1, "progressbar": False}


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(5)
    x, z, g = rng.normal(2, 1, 160), rng.normal(size=160), np.arange(160) % 80
    y = 1 + 0.5 * x - 0.3 * z + rng.normal(0, 0.7, 80)[g] + rng.normal(size=160)
    count = rng.poisson(np.exp(0.2 + 0.4 * x) * rng.gamma(3, 1 / 3, 160))
    columns = {"x": x, "z": z, "g": g, "h": g % 10, "f": np.array(list("abcd"))[g % 4], "y": y, "count": count}
    return pd.DataFrame({**columns, "rank": np.digitize(y, [1, 2, 3]), "won": 1 * (y > 2)})


def assert_normal(draws, mean, sd):
    assert draws.mean() == pytest.approx(mean, abs=0.1 * sd)
    assert draws.std() == pytest.approx(sd, rel=0.07)


def test_known_variances_give_generalised_least_squares(table, tmp_path, no_warnings):
    priors = {"sigma": 1.1, "sd(1|g)": 0.7, "z": -0.3, "coefficients": FLAT}
    model = Model("y ~ x + z + (1|g)", table, priors=priors)
    fit = model.fit(**QUIET)
    x, same = sm.add_constant(table.x.to_numpy()), np.equal.outer(*[table.g.to_numpy()] * 2)
    exact = sm.GLS(table.y.to_numpy() + 0.3 * table.z.to_numpy(), x, 1.21 * np.eye(160) + 0.49 * same).fit()
    for k, sd in enumerate(np.sqrt(np.diag(exact.normalized_cov_params))):
        assert_normal(fit.idata.posterior["beta"].values[..., k], exact.params[k], sd)
    fixed = fit.summary().loc[["sigma", "sd(1|g)", "z"]]
    assert fixed[["mean", "lower", "upper"]].T.values.tolist() == [[1.1, 0.7, -0.3]] * 3
    assert (fixed["sd"] == 0).all()
    assert fixed["r_hat"].isna().all()
    assert model.priors["sigma"] == 1.1
    assert "= 0.7 (fixed)" in repr(model)
    assert list(fit.prior_sensitivity().index) == ["Intercept", "x"]
    fit.save(tmp_path / "fit.nc")
    assert pmglm.load(tmp_path / "fit.nc").summary().equals(fit.summary())


def test_group_effects_alone_are_shrunk_means(table):
    fit = Model("y ~ 1 + (1|g)", table, priors={"Intercept": 2, "sigma": 1, "sd(1|g)": 1}).fit(**QUIET)
    assert_normal(fit.idata.posterior["1|g"].values[..., 3], (table.y[table.g == 3] - 2).sum() / 3, 3**-0.5)


def test_a_fixed_slope_among_many_columns(table):
    few, normal = table[:10], Prior("Normal", mu=0, sigma=2)
    fit = Model("y ~ x + z + f", few, priors={"x": 3.0, "sigma": 0.5, "coefficients": normal}).fit(**QUIET)
    x = np.column_stack([np.ones(10), few.z, *(few.f == level for level in "bcd")])
    covariance = np.linalg.inv(4 * x.T @ x + np.eye(5) / 4)
    mean = covariance @ x.T @ (few.y - 3 * few.x) * 4
    assert_normal(fit.idata.posterior["beta"].values[..., 0], mean[0], covariance[0, 0] ** 0.5)


CASES = [
    ("count ~ x", "negative_binomial", None, {"m": 3, "Intercept": 0}),
    ("count ~ x", "zero_inflated_poisson", None, {"pi": 0.9}),
    ("y ~ f + x", "student_t", None, {"nu": 4, "f": 0}),
    ("rank ~ x + z", "ordinal", None, {"cutpoint[1]": 2.5, "z": -0.5}),
    ("won ~ x + z", "bernoulli", "identity", {"x": 0.1}),
    ("y ~ s(x)", "gaussian", None, {"sd(s(x))": 0.2}),
    ("y ~ x + z + f", "gaussian", None, {"coefficients": pmglm.Horseshoe(), "horseshoe_tau": 0.1, "z": 0}),
    ("y ~ x + (x|h)", "gaussian", None, {"cor(1,x|h)": -0.4, "sd(x|h)": 0.1}),
    ("y ~ x + (x + z|h)", "gaussian", None, {"cor(h)": 0.3}),
]


@pytest.mark.filterwarnings("ignore::pmglm.PmglmWarning")
@pytest.mark.parametrize(("formula", "family", "link", "priors"), CASES)
def test_every_draw_and_the_graph_hold_the_value(table, uncompiled, formula, family, link, priors):
    model = Model(formula, table, family, link, priors=priors)
    spec, fit = model._spec, model.fit(draws=100, chains=1, **QUIET)
    assert len(spec.fixed) >= sum(not isinstance(prior, pmglm.Horseshoe) for prior in priors.values())
    graph = model.to_pymc()
    values = graph.replace_rvs_by_values([graph[variable.name] for variable in spec.variables])
    start = graph.compile_fn([graph.logp(), *values], inputs=graph.value_vars)(graph.initial_point())
    assert np.isfinite(start[0])
    in_graph = dict(zip(spec.labels, np.hstack(start[1:]), strict=True))
    for label, value in spec.fixed.items():
        for draws in (fit._posterior.by_label[label], prior_draws(spec, 20, 0).by_label[label], in_graph[label]):
            np.testing.assert_allclose(draws, value, rtol=1e-12)


def test_a_fixed_coefficient_is_an_offset(table):
    fixed, offset = (
        Model("count ~ x + z", table, "poisson", priors={"x": 1}),
        Model("count ~ offset(x) + z", table, "poisson"),
    )
    assert fixed.priors["z"] == offset.priors["z"]
    centres = [model.priors["Intercept"].values["mu"] for model in (fixed, offset)]
    assert centres[0] - table.x.mean() == pytest.approx(centres[1])
    ours = fixed.mle()
    theirs = sm.GLM(table["count"], sm.add_constant(table.z), sm.families.Poisson(), offset=table.x).fit()
    for name, other in {"aic": "aic", "df_resid": "df_resid", "null_deviance": "null_deviance"}.items():
        assert getattr(ours, name) == pytest.approx(getattr(theirs, other))
    np.testing.assert_allclose(ours.se, [theirs.bse["const"], 0, theirs.bse["z"]], rtol=1e-5)
    assert np.isnan(ours.summary().loc["x", "p_value"])


def test_a_fixed_m_is_the_classical_glm(table, no_warnings):
    ours = Model("count ~ x", table, "negative_binomial", priors={"m": 2}).mle()
    theirs = sm.GLM(table["count"], sm.add_constant(table.x), sm.families.NegativeBinomial(alpha=0.5)).fit()
    np.testing.assert_allclose([*ours.coef, ours.aic], [*theirs.params, 2, theirs.aic], rtol=1e-5)
    assert ours.summary().loc["m", ["lower", "upper"]].tolist() == [2, 2]


def test_a_fixed_cutpoint_far_from_its_estimate(table):
    ours = Model("rank ~ x", table, "ordinal", "probit", priors={"cutpoint[1]": -3}).mle()

    @np.errstate(all="ignore")
    def loss(p):
        cuts, eta = np.array([-np.inf, -3 - np.exp(p[1]), -3, -3 + np.exp(p[2]), np.inf]), p[0] * table.x
        return -np.log(stats.norm.cdf(cuts[table["rank"] + 1] - eta) - stats.norm.cdf(cuts[table["rank"]] - eta)).sum()

    assert ours.loglik == pytest.approx(
        -optimize.minimize(loss, [-1, 0, 0], method="Nelder-Mead", tol=1e-9).fun, abs=1e-5
    )
    assert ours.null_deviance > ours.deviance


def test_a_simple_hypothesis(table):
    free = Model("y ~ 1", table, priors={"sigma": 1.5})
    simple = free.replace(priors={"sigma": 1.5, "Intercept": 1.8})
    assert simple.mle().loglik == pytest.approx(stats.norm.logpdf(table.y, 1.8, 1.5).sum())
    test = pmglm.lrt(free, simple)
    assert (test.df, test.statistic) == (1, pytest.approx(160 * (table.y.mean() - 1.8) ** 2 / 2.25))
    with pytest.raises(PmglmError, match="Every parameter is fixed"):
        simple.fit()
    with pytest.raises(PmglmError, match=r"not nested.*sigma"):
        pmglm.lrt(simple, free.replace(priors={"sigma": 1}))
    with pytest.raises(PmglmError, match="m is fixed"):
        pmglm.lrt(Model("count ~ 1", table, "poisson"), Model("count ~ x", table, "negative_binomial", priors={"m": 2}))


def test_known_noise_widens_the_default_priors():
    assert Model("y ~ 1", {"y": [1.0, 1.01]}, priors={"sigma": 50}).priors["Intercept"].values["sigma"] > 100


def test_a_fixed_coefficient_cannot_separate():
    data = {"x": [-2, -1, 1, 2], "y": [0, 0, 1, 1]}
    assert Model("y ~ x", data, "bernoulli", priors={"x": 1}).mle().coef["Intercept"] == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize(
    ("formula", "family", "priors", "words"),
    [
        ("y ~ x", "gaussian", {"sigma": -1}, "'sigma' cannot be fixed at -1"),
        ("y ~ x", "gaussian", {"x": np.nan}, "'x' cannot be fixed at nan"),
        ("y ~ x", "gaussian", {"x": True}, "one number"),
        ("y ~ (x|h)", "gaussian", {"sd(1|h)": 0}, "leave out the term"),
        ("y ~ (x + z|h)", "gaussian", {"cor(h)": -0.6}, "between -0.5 and 1"),
        ("y ~ (x + z|h)", "gaussian", {"cor(x,z|h)": 0}, "cannot be set alone"),
        ("count ~ x", "negative_binomial", {"m": np.inf}, "simpler family"),
        ("count ~ x", "zero_inflated_poisson", {"pi": 1.2}, "between 0 and 1"),
        ("rank ~ x", "ordinal", {"cutpoint[0]": 1, "cutpoint[2]": 0}, "must rise"),
    ],
)
def test_refusals(table, formula, family, priors, words):
    with pytest.raises(PmglmError, match=words):
        Model(formula, table, family, priors=priors)
