import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import stats

from pmglm import PmglmError
from tests.families.cases import CASES
from tests.posterior.checks.helpers import case, fitted, tallied

pytestmark = pytest.mark.usefixtures("no_warnings")

PEERS = {
    "gaussian": ("y", sm.families.Gaussian()),
    "poisson": ("y", sm.families.Poisson()),
    "bernoulli": ("y", sm.families.Binomial()),
    "binomial": ("y + I(n - y)", sm.families.Binomial()),
    "gamma": ("y", sm.families.Gamma(sm.families.links.Log())),
}


@pytest.mark.parametrize("name", PEERS)
def test_pearson_and_deviance_residuals_match_statsmodels(name):
    left, family = PEERS[name]
    peer = smf.glm(f"{left} ~ x + f", CASES[name](rows=1000)["data"], family=family).fit()
    fit = case(name, 1000)
    np.testing.assert_allclose(fit.residuals("deviance"), peer.resid_deviance, atol=0.03)
    np.testing.assert_allclose(fit.residuals("pearson"), peer.resid_pearson / peer.scale**0.5, rtol=0.05, atol=0.03)


def test_gaussian_quantile_residuals_are_standardised_errors():
    peer = smf.ols("y ~ x + f", CASES["gaussian"](rows=1000)["data"]).fit()
    np.testing.assert_allclose(case("gaussian", 1000).residuals(), peer.resid_pearson, atol=0.04)


@pytest.mark.parametrize("name", ["bernoulli", "zero_inflated_poisson", "hurdle_gamma", "censored_weibull"])
def test_quantile_residuals_of_a_right_model_are_normal(name):
    assert stats.kstest(case(name, 1000).residuals(), "norm").pvalue > 0.01


def test_censored_rows():
    status, fit = CASES["censored_gaussian"]()["data"].status, case("censored_gaussian")
    assert fit.residuals("pearson").isna().equals(status != "none")
    assert (fit.residuals("deviance")[status == "right"] > 0).all()
    assert (fit.residuals("deviance")[status == "left"] < 0).all()


def test_residuals_carry_the_index_of_the_rows_kept():
    data = CASES["poisson"]()["data"].set_index(["g", "n"])
    data.iloc[3, 0] = np.nan
    fit = fitted("y ~ x", data, "poisson", missing="drop")
    assert fit.residuals().index.equals(data.index.delete(3))
    assert fit.loo().pointwise.index.equals(data.index.delete(3))
    assert fit.check(by=data.f.iloc[np.arange(120) != 3]).drop("(all)").index.get_level_values(0).nunique() == 3


def test_a_wild_outlier_has_a_finite_residual():
    assert fitted("y ~ 1", {"y": [1] * 200 + [300]}, "poisson").residuals().iloc[-1] == pytest.approx(8.2, abs=0.1)


def test_bad_kinds_are_refused():
    with pytest.raises(PmglmError, match="Did you mean 'pearson'"):
        case("poisson").residuals("Pearson")
    y = stats.cauchy.rvs(size=300, random_state=0)
    with pytest.raises(PmglmError, match="variance is infinite"):
        fitted("y ~ 1", {"y": y}, "student_t").residuals("pearson")


def test_r2_is_the_classical_one_wherever_the_origin_is():
    data = CASES["gaussian"](rows=1000)["data"]
    expected = smf.ols("y ~ x + f", data).fit().rsquared
    for shift in (0, 1e8):
        assert fitted("y ~ x + f", data.assign(y=data.y + shift)).r2()["mean"] == pytest.approx(expected, abs=0.01)


def test_r2_of_weighted_rows_and_of_two_categories():
    single, tally = tallied()
    a, b = fitted("y ~ x", single, "poisson"), fitted("y ~ x", tally, "poisson", weights="w")
    pd.testing.assert_series_equal(a.r2(), b.r2(), atol=0.01)
    two = fitted(**CASES["bernoulli"](rows=1000) | {"family": "categorical"})
    pd.testing.assert_series_equal(two.r2(), case("bernoulli", 1000).r2(), atol=0.01)
