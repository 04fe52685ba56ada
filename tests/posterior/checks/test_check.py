import numpy as np
import pandas as pd
import pytest
from scipy import stats

import pmglm
from pmglm import PmglmError, PmglmWarning
from pmglm.posterior.checks import discrepancies, observations
from pmglm.posterior.checks.suspects import KINDS
from tests.families.cases import CASES
from tests.posterior.checks.helpers import case, faults, fitted, tallied

pytestmark = pytest.mark.usefixtures("no_warnings")


def alarms(name, repeats, rows=200, **changes):
    fits = (fitted(**CASES[name](seed, rows) | changes, draws=200, seed=seed) for seed in range(repeats))
    return [faults(fit.check()) for fit in fits]


@pytest.mark.parametrize(
    ("truth", "statistic", "verdict"),
    [
        ("negative_binomial", "dispersion", "over-dispersed: try negative_binomial"),
        ("zero_inflated_poisson", "zeros given the total", "excess zeros: try zero_inflated_poisson"),
    ],
)
def test_a_poisson_fit_to_other_counts_is_flagged_nine_times_in_ten(truth, statistic, verdict):
    found = alarms(truth, 20, family="poisson")
    assert sum(one.get(statistic, "").startswith(verdict) for one in found) >= 18


@pytest.mark.parametrize(
    "name", ["poisson", "bernoulli", "binomial", "gaussian", "ordinal", "categorical", "censored_weibull"]
)
def test_a_right_model_is_flagged_at_most_one_time_in_ten(name):
    assert sum(map(bool, alarms(name, 20))) <= 2


@pytest.mark.parametrize(
    ("truth", "family", "statistic", "words"),
    [
        ("student_t", "gaussian", "tails", "heavy tails: try student_t"),
        ("gamma", "gaussian", "skewness", "right skew: try gamma"),
        ("gamma", "gaussian", "even spread", "uneven spread: try a formula for sigma"),
        ("beta_binomial", "binomial", "dispersion", "over-dispersed: try beta_binomial"),
        ("zero_truncated_poisson", "poisson", "share of zeros", "too few zeros: try hurdle_poisson or com_poisson"),
        ("weibull", "exponential", "dispersion", "under-dispersed: try weibull"),
    ],
)
def test_the_verdict_names_the_fault_and_a_next_step(truth, family, statistic, words):
    table = fitted(**CASES[truth](rows=1000) | {"family": family}).check()
    assert table.loc[statistic, "verdict"].startswith(words)


def test_the_verdict_does_not_ask_for_a_formula_that_the_model_has():
    rng = np.random.default_rng(0)
    x, w = rng.uniform(0, 1, (2, 1000))
    table = fitted("y ~ x", {"x": x, "w": w, "y": rng.normal(5 * x, np.exp(2 * x))}, formulas={"sigma": "~ w"}).check()
    assert table.loc["even spread", "verdict"].startswith("uneven spread: try more terms in the formula for sigma")


def test_a_missed_curve_is_miscalibrated():
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, 2000)
    data = {"x": x, "y": rng.random(2000) < stats.logistic.cdf(x + x**2 - 1)}
    assert list(faults(fitted("y ~ x", data, "bernoulli").check())) == ["curve in x", "calibration"]
    assert not faults(fitted("y ~ x + I(x**2)", data, "bernoulli").check())


def test_small_groups_are_not_taken_for_miscalibration():
    rng = np.random.default_rng(0)
    g = np.repeat(np.arange(300), 2)
    data = {"g": g, "y": rng.normal(size=300)[g] + rng.normal(size=600)}
    assert not faults(fitted("y ~ (1|g)", data).check())


def test_replicates_follow_the_conjugate_predictive():
    y = np.random.default_rng(0).poisson(3, 50)
    fit = fitted("y ~ 1", {"y": y}, "poisson", priors={"Intercept": pmglm.Prior("Flat")}, draws=2000)
    row, law = fit.check(np.sum, draws=4000).loc["sum"], stats.nbinom(y.sum(), 0.5)
    assert row["observed"] == y.sum()
    np.testing.assert_allclose(row[["lower", "upper"]].astype(float), law.interval(0.95), atol=3)
    assert row["p"] == pytest.approx(law.sf(y.sum()) + law.pmf(y.sum()) / 2, abs=0.04)


def test_replicates_use_fresh_latents():
    """Replicated from its own fitted e, a negative binomial would follow y row by row."""
    arguments = CASES["negative_binomial"](rows=300) | {"formula": "y ~ 1"}
    y = arguments["data"].y.to_numpy()
    row = fitted(**arguments).check(lambda values: np.corrcoef(values, y)[0, 1]).iloc[0]
    assert row["lower"] < 0 < row["upper"] < 0.2


def test_weights_are_repeated_rows():
    single, tally = tallied()
    a, b = fitted("y ~ x", single, "poisson"), fitted("y ~ x", tally, "poisson", weights="w")
    for statistic in (None, ["sd", "max"]):
        numbers = [fit.check(statistic).drop(columns="verdict").sort_index() for fit in (a, b)]
        numbers = [table.drop(index=list(KINDS), errors="ignore") for table in numbers]
        np.testing.assert_allclose(*numbers, rtol=0.15, atol=0.03)
    assert b.check().loc["maximum", "observed"] == single.y.max()


def test_huge_weights_are_sampled_and_the_user_is_told(monkeypatch):
    monkeypatch.setattr(observations, "MOST_OBSERVATIONS", 5000)
    data = {"x": [0, 0, 1, 1], "y": [0, 1, 0, 1], "w": [9e9, 1e9, 5e9, 5e9]}
    with pytest.warns(PmglmWarning, match="20,000,000,000 observations"):
        table = fitted("y ~ x", data, "bernoulli", weights="w").check()
    assert table.loc["share of events", "observed"] == pytest.approx(0.3, abs=0.03)


def test_censored_values_are_not_held_against_uncensored_replicates():
    rng = np.random.default_rng(0)
    truth = rng.normal(size=500)
    data = {"y": np.minimum(truth, 0), "status": np.where(truth > 0, "right", "none")}
    fit = fitted("censored(y, status) ~ 1", data)
    assert not faults(fit.check())
    table = fit.check(["mean", "sd", "max"])
    assert not faults(table)
    assert table.loc["sd", "observed"] == pytest.approx(truth.std(), abs=0.15)


def test_by_finds_the_level_that_is_missed():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"f": np.resize(["a", "$b$"], 400), "x": rng.normal(size=400)}, index=rng.permutation(400))
    data["y"] = rng.poisson(np.where(data.f == "a", 2, 4))
    fit = fitted("y ~ x", data, "poisson")
    table = fit.check(by=data.f)
    assert table.index.names == ["f", "statistic"]
    assert table.loc[("a", "mean"), "verdict"].startswith("over-predicted")
    assert table.loc[("$b$", "mean"), "observed"] == pytest.approx(data.y[data.f != "a"].mean())
    pd.testing.assert_frame_equal(fit.check(by=data.f.sort_index()), table)
    quartiles = fit.check("mean", by="x")["observed"]
    np.testing.assert_allclose(quartiles, data.y.groupby(pd.qcut(data.x, 4)).mean())


def test_many_levels_do_not_multiply_false_alarms():
    assert not faults(case("poisson", 1000).check(by=np.arange(1000) % 40, draws=200))


def test_own_statistics_are_made_a_few_draws_at_a_time(monkeypatch):
    monkeypatch.setattr(discrepancies, "_CELLS", 120 * 7)
    table = case("poisson").check({"most": np.max, "nothing": lambda y: np.nan})
    built_in = case("poisson").check().loc["maximum"]
    assert table.loc["most", "observed"] == built_in["observed"]
    assert table.loc["most", "p"] == pytest.approx(built_in["p"], abs=0.07)
    assert table.loc["nothing", "verdict"].startswith("undefined")


def test_the_seed_governs_and_other_calls_change_nothing():
    arguments = CASES["zero_inflated_poisson"]()
    a, b = fitted(**arguments), fitted(**arguments)
    b.predict(arguments["data"].head(5))
    pd.testing.assert_frame_equal(a.check(), b.check())
    pd.testing.assert_series_equal(a.residuals(), b.residuals())


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"statistic": "meen"}, "Did you mean 'mean'"),
        ({"statistic": np.sort}, "must return one number"),
        ({"by": "gg"}, "no column 'gg'"),
        ({"by": [1, 2]}, "120 fitted rows"),
        ({"by": ["f", "x"]}, "a column's name"),
        ({"by": pd.Series([1.0] * 119 + [np.nan])}, "missing on row 119"),
        ({"by": pd.Series(1, index=range(5, 125))}, "does not match"),
        ({"prob": 95}, "prob must be"),
        ({"draws": 5}, "at least 20 draws"),
    ],
)
def test_bad_arguments_are_refused(arguments, words):
    with pytest.raises(PmglmError, match=words):
        case("poisson").check(**arguments)
