import numpy as np
import pandas as pd
import pytest
from scipy import special
from scipy.signal import lfilter

import pmglm
from tests.inference.agreement import assert_agrees_with_nuts
from tests.posterior.checks.helpers import faults
from tests.terms import dense
from tests.terms.dense import FLAT, cells, fitted, from_zero, real


def correlations(times, rho):
    return rho ** abs(np.subtract.outer(times, times))


@pytest.fixture(scope="module")
def ovary():
    data = real("nlme/Ovary").assign(step=lambda d: d.groupby("Mare").cumcount())
    data = data.assign(a=np.sin(2 * np.pi * data.Time), b=np.cos(2 * np.pi * data.Time))
    return fitted("follicles ~ a + b + (1 | Mare) + ar(step, by=Mare)", data)


def test_ovary_agrees_with_glmmtmb(ovary):
    """glmmTMB(follicles ~ a + b + (1|Mare) + ar1(factor(step) + 0|Mare), REML = TRUE)."""
    table = ovary.summary()
    np.testing.assert_allclose(table.loc[["a", "b"], ["mean", "sd"]], [[-2.895, 0.4996], [-0.848, 0.5395]], atol=0.04)
    theirs = {"sigma": 1.693, "sd(1|Mare)": 2.550, "sd(ar(step, by=Mare))": 3.458, "cor(ar(step, by=Mare))": 0.796}
    assert (abs(table["mean"] - pd.Series(theirs)) / table["sd"]).max() < 0.5
    assert not ovary.diagnosis.problems


def test_the_check_asks_for_the_process_and_is_then_content(ovary):
    without = ovary.model.replace(formula="follicles ~ a + b + (1 | Mare)").fit(random_seed=1, progressbar=False)
    assert "ar(step, by=Mare)" in faults(without.check(order="step"))["serial correlation along step within Mare"]
    assert not faults(ovary.check(order="step"))


@pytest.mark.parametrize("series", ["huron", "noise"])
def test_the_scales_follow_quadrature_with_strong_data_and_with_none(series):
    data = real("datasets/LakeHuron").drop(index=[3, 20, 21, 22, 60])
    if series == "noise":
        data["value"] = np.random.default_rng(0).normal(size=len(data))
    fit, x = fitted("value ~ ar(time)", data, priors=FLAT), np.ones((len(data), 1))
    tops = {"huron": (0.45, 9.0), "noise": (1.4, 2.4)}[series]
    sigma, sd, rho = from_zero(tops[0], 70), from_zero(tops[1], 90), cells(0.55 if series == "huron" else -1, 1, 90)
    heights = []
    for each in rho:
        sizes, axes = np.linalg.eigh(correlations(data.time.to_numpy(), each))
        variances = sigma[:, None, None] ** 2 + sd[:, None] ** 2 * sizes
        heights.append(dense.log_marginal(x, data.value - data.value.mean(), axes, variances))
    dense.assert_margins(fit, {"cor(ar(time))": rho, "sigma": sigma, "sd(ar(time))": sd}, np.array(heights))
    assert not fit.diagnosis.problems


def test_nuts_agrees_with_integrating_the_process_out():
    data = real("datasets/lh").assign(time=lambda d: np.arange(len(d)) % 16, day=lambda d: np.arange(len(d)) // 16)
    labels = ["sigma", "sd(ar(time, by=day))", "cor(ar(time, by=day))", "ar(time, by=day)[1:0]"]
    assert_agrees_with_nuts(pmglm.Model("value ~ ar(time, by=day)", data), "Gibbs", labels, draws=1000)


@pytest.mark.parametrize(("rho", "times"), [(0.8, [0, 1, 2, 9, 10, 14]), (-0.7, [5, 6, 9, 10, 12, 13])])
def test_gaps_and_forecasts_are_kriged(rho, times):
    y, new = np.array([1.0, 2.5, 2, -1, 0.5, 3]), [3, 4, 7, 8, 11, 15, 16, 18, 19, 40, -1, -6]
    priors = FLAT | {"sigma": 0.5, "sd(ar(t))": 2.0, "cor(ar(t))": rho}
    fit = fitted("y ~ ar(t)", {"y": y, "t": times}, priors=priors, draws=2000)
    covariance = 4 * correlations(np.array(times + new), rho)
    dense.assert_kriges(fit, {"t": times + new}, *dense.kriged(covariance, y, 0.5))
    fresh = (
        fit.draws("mean", {"t": [0, 1, 6, 9]}, groups="new").to_numpy() - fit.draws("Intercept").to_numpy()[..., None]
    )
    np.testing.assert_allclose(np.cov(fresh.reshape(-1, 4).T), 4 * correlations([0, 1, 6, 9], rho), atol=0.25)


def test_loo_integrates_a_rows_own_effect_out():
    data = real("datasets/LakeHuron").drop(index=[3, 20, 21])
    priors = FLAT | {"sigma": 0.02, "sd(ar(time))": 1.3, "cor(ar(time))": 0.8}
    fit = fitted("value ~ ar(time)", data, priors=priors)
    dense.assert_leaves_one_out(fit, 1.3**2 * correlations(data.time.to_numpy(), 0.8), data.value.to_numpy(), 0.02)


def test_counts_follow_importance_sampling():
    rng, times, y = np.random.default_rng(0), np.array([0, 1, 2, 5, 6]), np.array([0, 1, 4, 6, 2])
    priors = {"Intercept": 0.5, "sd(ar(t))": pmglm.Prior("Exponential", lam=1)}
    fit = fitted("y ~ ar(t)", {"y": y, "t": times}, "poisson", priors=priors, draws=2000)
    sd, rho, b = rng.exponential(size=400_000), rng.uniform(-1, 1, 400_000), [rng.normal(size=400_000)]
    for _ in range(6):
        b.append(rho * b[-1] + np.sqrt(1 - rho**2) * rng.normal(size=len(rho)))
    eta = 0.5 + sd * np.array(b)[times]
    weights = special.softmax(y @ eta - np.exp(eta).sum(axis=0))
    for label, values in {"sd(ar(t))": sd, "cor(ar(t))": rho, "ar(t)[5]": eta[3] - 0.5}.items():
        order = np.argsort(values)
        dense.assert_follows(fit, label, values[order], weights[order])


def test_units_and_origins_of_time_and_the_order_of_rows_change_nothing():
    data = real("datasets/Nile").head(40)
    months = data.assign(time=12 * (data.time - 1900)).sample(frac=1, random_state=0)
    first, second = (fitted("value ~ ar(time)", table).summary()["mean"] for table in (data, months))
    assert second.index[-1] == "cor(ar(time), lag=12)"
    np.testing.assert_allclose(first, second, rtol=1e-3)


def test_irregular_times_get_a_positive_correlation_at_their_median_gap():
    days = np.cumsum(np.resize([31, 28, 31, 30], 24))
    y = lfilter([1], [1, -0.7], np.random.default_rng(0).normal(size=24))
    model = pmglm.Model("y ~ ar(day)", {"y": y, "day": days})
    assert model.priors["cor(ar(day), lag=30)"] == pmglm.Prior("Uniform", lower=0, upper=1)
    priors = FLAT | {"sigma": 0.3, "sd(ar(day))": 1.0, "cor(ar(day), lag=30)": 0.6}
    fit, every = fitted("y ~ ar(day)", {"y": y, "day": days}, priors=priors, draws=2000), np.r_[days, 40, 45, 750]
    dense.assert_kriges(fit, {"day": every}, *dense.kriged(correlations(every / 30, 0.6), y, 0.3))


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("y ~ ar(half)", r"whole-numbered times, but half is '0.5', '1.5'.* in rows 1, 3"),
        ("y ~ ar(g)", "whole-numbered times"),
        ("y ~ ar(t, by=C(t))", "No series"),
        ("y ~ ar(t, by=g + half)", "one factor"),
        ("y ~ ar(t):g", r"ar\(t, by=g\)"),
        ("y ~ ar(backwards)", "increasing order"),
    ],
)
def test_bad_times_are_refused(formula, words):
    data = pd.DataFrame({"y": [1.0, 3, 2, 5], "t": range(4), "half": np.arange(4) / 2, "g": list("aabb")})
    with pytest.raises(pmglm.PmglmError, match=words):
        pmglm.Model(formula, data.assign(backwards=pd.Categorical(data.t, [3, 2, 1, 0])))


def test_new_times_must_lie_on_the_steps(ovary):
    with pytest.raises(pmglm.PmglmError, match=r"whole-numbered times.* in row 1"):
        ovary.predict({"Mare": [1, 1], "step": [3, 3.5], "a": [0, 0], "b": [1, 1]})
    fit = fitted("y ~ ar(t)", {"y": [1.0, 3, 2, 5], "t": [0, 5, 10, 20]}, priors={"sigma": 1, "sd(ar(t))": 1})
    with pytest.raises(pmglm.PmglmError, match="steps of 5"):
        fit.predict({"t": [12]})
