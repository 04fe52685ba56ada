"""What a prior says of its own shape, which decides where modes are sought."""

import numpy as np
import pytest
from scipy import stats

from pmglm import Prior
from pmglm.priors.common import COMMON
from pmglm.priors.prior import centre_and_spread


@pytest.mark.parametrize("name", COMMON)
@pytest.mark.parametrize("arguments", [(0.6, 2, 1), (2, 0.6, 1), (2, 3, 1)])
def test_a_prior_is_declared_log_concave_just_if_it_is(name, arguments):
    prior = Prior(name, **dict(zip(COMMON[name].arguments, arguments, strict=False)))
    x = np.linspace(*np.clip(prior.support, -60, 60), 500)[1:-1]
    assert prior.log_concave == (np.diff(prior.log_density(x), 2).max() < 1e-9)


def test_the_normal_that_stands_in_for_a_prior_has_its_central_range():
    low, high = stats.gamma.ppf([0.16, 0.84], 9, scale=2)
    found = centre_and_spread(Prior("Gamma", alpha=9, beta=0.5))
    assert found == pytest.approx(((high + low) / 2, (high - low) / 2), rel=0.12)
