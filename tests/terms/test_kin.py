import numpy as np
import pandas as pd
import pytest

import pmglm
from tests.inference.agreement import assert_agrees_with_nuts
from tests.terms import dense
from tests.terms.dense import FLAT, cells, fitted, real


@pytest.fixture(scope="module")
def mammals():
    """Species, and a covariance from their taxonomy whose diagonal is not constant."""
    data = real("ggplot2/msleep").assign(y=lambda d: d.sleep_total, x=lambda d: np.log(d.bodywt))
    order, genus = (np.equal.outer(*[data[name].to_numpy(str)] * 2) for name in ("order", "genus"))
    return data, pd.DataFrame(
        1.2 * order + 0.6 * genus + np.diag(np.resize([0.2, 0.5], len(data))), data.name, data.name
    )


def test_mammals_follow_quadrature(mammals):
    data, kin = mammals
    shuffled = kin.sample(frac=1, random_state=0)
    fit = fitted("y ~ x + (1 | gr(name, cov=A))", data, matrices={"A": shuffled}, priors=FLAT)
    (sizes, axes), sigma, sd = np.linalg.eigh(kin), dense.from_zero(4, 80), cells(0, 5, 80)
    variances = sigma[:, None, None] ** 2 + sd[:, None] ** 2 * sizes
    heights = dense.log_marginal(np.column_stack([np.ones(len(data)), data.x]), data.y, axes, variances)
    dense.assert_margins(fit, {"sigma": sigma, "sd(1|name)": sd}, heights)


def test_nuts_agrees_with_integrating_the_effects_out(mammals):
    data, kin = mammals
    model = pmglm.Model("y ~ x + (1 | gr(name, cov=A)) + (1 | vore)", data.dropna(subset="vore"), matrices={"A": kin})
    assert_agrees_with_nuts(model, "Gibbs", ["x", "sd(1|name)", "sd(1|vore)", "1|name[Cow]", "1|vore[herbi]"], 1000)


def test_levels_without_rows_are_predicted_from_their_kin_and_loo_is_exact(mammals):
    data, kin = mammals
    seen, priors = data.iloc[:60], FLAT | {"sigma": 0.3, "sd(1|name)": 3.0}
    fit = fitted("y ~ (1 | gr(name, cov=A))", seen, matrices={"A": kin}, priors=priors, draws=2000)
    dense.assert_kriges(fit, data, *dense.kriged(9 * kin.to_numpy(), seen.y.to_numpy(), 0.3))
    dense.assert_leaves_one_out(fit, 9 * kin.to_numpy()[:60, :60], seen.y.to_numpy(), 0.3)
    with pytest.raises(pmglm.PmglmError, match="lacks 'Yeti'"):
        fit.predict({"name": ["Yeti"]})
    unrelated = fit.draws("mean", {"name": ["Yeti"]}, groups="new").squeeze() - fit.draws("Intercept")
    assert float(unrelated.var()) == pytest.approx(9 * np.diag(kin)[:60].mean(), rel=0.06)


def test_slopes_share_the_covariance(mammals):
    data, kin = mammals
    priors = FLAT | {"sigma": 1.0, "sd(1|name)": 2.0, "sd(x|name)": 0.5, "cor(name)": 0.6}
    fit = fitted("y ~ (1 + x | gr(name, cov=A))", data.iloc[:70], matrices={"A": kin}, priors=priors, draws=2000)
    z = np.column_stack([np.ones(len(data)), data.x])
    covariance = kin.to_numpy() * (z @ [[4, 0.6], [0.6, 0.25]] @ z.T)
    dense.assert_kriges(fit, data, *dense.kriged(covariance, data.y.to_numpy()[:70], 1.0))
    dense.assert_leaves_one_out(fit, covariance[:70, :70], data.y.to_numpy()[:70], 1.0)


def test_the_default_prior_is_free_of_the_matrixs_units(mammals):
    data, kin = mammals
    models = (pmglm.Model("y ~ (1 | gr(name, cov=A))", data, matrices={"A": each * kin}) for each in (1, 100))
    first, second = (model.priors["sd(1|name)"].values["lam"] for model in models)
    assert second == pytest.approx(10 * first)


def _square(values, rows="abc", columns="abc"):
    return pd.DataFrame(values, list(rows), list(columns))


@pytest.mark.parametrize(
    ("matrix", "words"),
    [
        (np.eye(3), "matched to levels by label"),
        (pd.DataFrame(np.eye(3)), "lacks 'a', 'b', 'c' of g"),
        (_square(np.eye(3), "abd"), "only its rows have 'd' and only its columns have 'c'"),
        (_square(np.eye(3)).reset_index(), "index_col=0"),
        (_square(np.eye(3), "aab"), "'a' more than once"),
        (_square(np.tril(np.ones((3, 3)))), r"not symmetric.*\('b', 'a'\)"),
        (_square(np.where(np.eye(3), 1, np.nan)), "missing or infinite"),
        (_square(np.eye(3)).astype({"b": str}), "more than numbers, in 'b'"),
        (_square([[1, 0, 1], [0, 1, 0], [1, 0, 1]]), "not positive definite.*'c' has no variance left once 'a' is"),
        (_square([[1, 2, 0], [2, 1, 0], [0, 0, 1]]), "not positive definite.*'b'"),
        (_square(1 - np.eye(3)), "'a' has no variance. Check"),
    ],
)
def test_bad_matrices_are_refused_with_their_labels(matrix, words):
    with pytest.raises(pmglm.PmglmError, match=words):
        pmglm.Model("y ~ (1 | gr(g, cov=A))", {"y": [1.0, 3, 2], "g": list("abc")}, matrices={"A": matrix})


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("y ~ (1 | gr(g, cov=B))", r"matrices=\{'B': frame\}"),
        ("y ~ (1 | g)", "No term names the matrix A"),
        ("y ~ A + (1 | gr(g, cov=A))", "both as a matrix and as a column"),
        ("y ~ (1 | h:gr(g, cov=A))", "must stand alone"),
        ("y ~ (1 | gr(g, cov=A)) + (1 | g)", r"\(1 \| C\(g\)\)"),
    ],
)
def test_bad_formulas_are_refused(formula, words):
    data = {"y": [1.0, 3, 2], "g": list("abc"), "h": list("aab"), "A": [1, 2, 4]}
    with pytest.raises(pmglm.PmglmError, match=words):
        pmglm.Model(formula, data, matrices={"A": _square(np.eye(3))})
