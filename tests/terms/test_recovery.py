"""Group terms, smooths and the horseshoe recover what was simulated."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import pmglm

pytestmark = pytest.mark.filterwarnings("error::pmglm.PmglmWarning")


def fitted(*args, **options):
    return pmglm.Model(*args, **options).fit(random_seed=0, progressbar=False)


def assert_recovers(fit, truth):
    table = fit.summary().loc[list(truth)]
    assert np.all(abs(table["mean"] - list(truth.values())) < 3.5 * table["sd"])


def test_a_known_correlation():
    rng = np.random.default_rng(0)
    g, x = np.repeat(np.arange(150), 12), rng.normal(size=1800)
    a, b = rng.multivariate_normal([0, 0], [[1, -0.3], [-0.3, 0.25]], 150)[g].T
    fit = fitted("y ~ x + (1 + x | g)", {"y": rng.normal(2 + a + (1 + b) * x), "x": x, "g": g})
    assert_recovers(fit, {"cor(1,x|g)": -0.6, "sd(1|g)": 1, "sd(x|g)": 0.5, "sigma": 1, "x": 1})
    assert fit.summary().loc["cor(1,x|g)", "upper"] < -0.3


def test_a_slopes_origin_does_not_change_how_much_it_varies():
    rng = np.random.default_rng(0)
    g, t = np.repeat(np.arange(20), 10), np.tile(np.arange(10) - 4, 20)
    y = rng.normal(rng.normal(size=20)[g] + rng.normal(0, 0.3, 20)[g] * t)
    near, far = (fitted("y ~ t + (t | g)", {"y": y, "t": t + shift, "g": g}) for shift in (0, 2004))
    assert list(far.summary().index[3:]) == ["sd(1 at t=2004|g)", "sd(t|g)", "cor(1 at t=2004,t|g)"]
    assert far.summary()["mean"].to_numpy()[1:] == pytest.approx(near.summary()["mean"][1:], abs=0.02)
    new = pd.DataFrame({"t": [7], "g": [3]})
    assert far.predict(new.assign(t=2011))["mean"][0] == pytest.approx(near.predict(new)["mean"][0], abs=0.05)


def test_crossed_and_nested_counts():
    rng = np.random.default_rng(0)
    a, b, c = rng.integers(25, size=2000), rng.integers(4, size=2000), rng.integers(30, size=2000)
    effects = {"a": rng.normal(0, 0.6, 25), "a:b": rng.normal(0, 0.3, (25, 4)), "c": rng.normal(0, 0.4, 30)}
    eta = 0.5 + effects["a"][a] + effects["a:b"][a, b] + effects["c"][c]
    fit = fitted("y ~ (1 | a/b) + (1 | c)", {"y": rng.poisson(np.exp(eta)), "a": a, "b": b, "c": c}, "poisson")
    assert_recovers(fit, {"Intercept": 0.5, **{f"sd(1|{name})": drawn.std() for name, drawn in effects.items()}})


def test_a_group_term_on_another_parameter():
    rng = np.random.default_rng(0)
    g = np.repeat(np.arange(40), 30)
    y = rng.normal(0, np.exp(rng.normal(0.5, 0.4, 40))[g])
    fit = fitted("y ~ 1", {"y": y, "g": g}, formulas={"sigma": "~ (1 | g)"})
    assert_recovers(fit, {"sigma_Intercept": 0.5, "sigma_sd(1|g)": 0.4})


def test_a_known_curve():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 1000, 400)
    truth = np.sin(x / 130) + x / 800
    table = fitted("y ~ s(x)", {"y": rng.normal(truth, 0.3), "x": x}).predict()
    assert np.mean((table["lower"] < truth) & (truth < table["upper"])) > 0.85
    assert np.mean(table["upper"] - table["lower"]) < 0.25


def test_five_signals_among_two_hundred_columns():
    rng = np.random.default_rng(0)
    scales = rng.lognormal(size=200)
    data = pd.DataFrame(rng.normal(size=(120, 200)) * scales + 3).add_prefix("x")
    data["y"] = rng.normal(data.iloc[:, :5] @ (np.array([2, -2, 1.5, -1.5, 1]) / scales[:5]))
    table = fitted("y ~ .", data, priors={"coefficients": pmglm.Horseshoe(expected=5)}).summary()
    slopes = table.loc[data.columns[:200]]
    assert list(slopes.index[slopes["lower"] * slopes["upper"] > 0]) == ["x0", "x1", "x2", "x3", "x4"]
    assert np.max(abs(slopes["mean"] * scales)[5:]) < 0.3


@pytest.mark.parametrize("eta", [1, 3])
def test_correlations_have_the_lkj_prior(eta):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(12, 4)), columns=list("yabc")).assign(g=[0, 1] * 6)
    model = pmglm.Model("y ~ (a + b + c | g)", data, priors={"cor(g)": pmglm.LKJ(eta)})
    prior = model.prior_predictive(draws=4000, random_seed=0).prior
    names = [name for name in prior.data_vars if name.startswith("cor(")]
    assert len(names) == 6
    for name in names:  # with K effects, each correlation is a Beta(eta - 1 + K / 2) on (-1, 1)
        assert stats.kstest(prior[name].values.ravel(), stats.beta(eta + 1, eta + 1, -1, 2).cdf).pvalue > 1e-4


@pytest.mark.parametrize(
    ("formula", "priors"), [("y ~ (1 | g)", None), ("y ~ s(x)", None), ("y ~ x + g", {"x": pmglm.Horseshoe()})]
)
def test_maximum_likelihood_is_not_defined(formula, priors):
    data = {"y": np.sin(np.arange(40)), "x": np.arange(40), "g": [0, 1] * 20}
    with pytest.raises(pmglm.PmglmError, match="not defined here"):
        pmglm.Model(formula, data, priors=priors).mle()
