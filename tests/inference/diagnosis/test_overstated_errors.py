"""The remark on readings that vary less than their errors alone would make them."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats

from pmglm import Model
from pmglm.inference.diagnosis.report import _overstated_errors
from tests.invented import table


@pytest.mark.parametrize("tail", [0.0009, 0.0011])
def test_it_is_the_chi_squared_test_of_a_weighted_regression(tail):
    data = table("gaussian").assign(x=lambda rows: (rows.x + 3 * rows.z).where(rows.w > 0))
    fitted = sm.WLS(data.x, sm.add_constant(data.z), data.t**-2, missing="drop").fit()
    squares = stats.chi2.ppf(tail, fitted.df_resid)
    spec = Model("y ~ me(x, s) + z", data.assign(s=data.t * np.sqrt(fitted.ssr / squares)))._spec
    words = f"x has only {np.sqrt(squares / fitted.df_resid):.2g} times"
    assert [words in remark for remark in _overstated_errors(spec)] == [True] * (tail < 0.001)
