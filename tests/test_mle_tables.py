"""The table, the degrees of freedom and the tests that follow from a maximum."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

from pmglm import Model
from tests.invented import repeated, table


def test_the_wald_table_is_statsmodels():
    data = table("poisson")
    theirs = smf.glm("y ~ x", repeated(data), family=sm.families.Poisson()).fit(tol=1e-12)
    right = np.column_stack([theirs.params, theirs.bse, theirs.conf_int(0.2), theirs.tvalues, theirs.pvalues])
    assert_allclose(Model("y ~ x", data, "poisson", weights="w").mle().summary(0.8), right, rtol=1e-4)


def test_a_scales_interval_is_symmetric_in_its_log():
    y = table("gaussian").y
    row = Model("y ~ 1", {"y": y}).mle().summary(0.8).loc["sigma"]
    assert_allclose(row[["lower", "upper"]], y.std(ddof=0) * np.exp(stats.norm.ppf([0.1, 0.9]) / 80**0.5), rtol=1e-5)


@pytest.mark.parametrize(("trials", "valid"), [(30, True), (23, False)])
def test_the_deviance_test_needs_ample_cases_and_ample_others_on_the_rows_that_count(trials, valid):
    data = pd.DataFrame({"n": [trials] * 4 + [0, 1], "y": [*(trials - np.array([4, 5, 6, 5]) - valid), 0, 1]})
    data = data.assign(w=[1, 2, 1, 1, 3, 0])
    data.loc[0, "y"] += 2
    mle = Model("prop(y, n) ~ 1", data, "binomial", weights="w").mle()
    assert mle.df_resid == 4
    assert (mle.goodness_of_fit is not None) == valid
    if valid:
        assert mle.goodness_of_fit.p_value == pytest.approx(stats.chi2.sf(mle.deviance, 4))


def test_an_ordinal_null_model_keeps_its_offset_and_its_weights():
    data = table("ordinal")
    mle, long = Model("y ~ x + offset(z)", data, "ordinal", weights="w").mle(), repeated(data)
    y = long.y.cat.codes.to_numpy()

    def deviance(p):
        cuts = np.r_[-np.inf, p[0], p[0] + np.exp(p[1:]).cumsum(), np.inf]
        return -2 * np.log(special.expit(cuts[y + 1] - long.z) - special.expit(cuts[y] - long.z)).sum()

    assert mle.null_deviance == pytest.approx(optimize.minimize(deviance, np.zeros(3)).fun)
    assert (mle.df_resid, mle.aic) == pytest.approx((len(long) - 4, mle.deviance + 8))


def test_the_null_model_keeps_the_other_parameters_as_fitted():
    data = table("gaussian")
    mle, long = Model("y ~ x", data, formulas={"sigma": "~ z"}, weights="w").mle(), repeated(data)
    precision = np.exp(-2 * mle.coef["sigma_z"] * long.z)
    assert mle.null_deviance == pytest.approx(np.sum((long.y - np.average(long.y, weights=precision)) ** 2))
    assert mle.df_resid == len(long) - 4
