"""What a family declares of itself agrees with its own density."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from pmglm.families.known_error import KnownError
from pmglm.families.registry import FAMILIES
from tests.families.points import EVERY, NAMES, at_of, family_of, points

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.mark.parametrize(("name", "link"), [(n, link) for n, link in EVERY if link in ("log", "logit", "softmax")])
def test_a_row_escapes_the_way_that_its_likelihood_keeps_rising(name, link):
    family, etas, data = points(name, link, False)
    for k, parameter in enumerate(family.parameters):
        signs = family.escapes(data).get(parameter.name)
        constrained = any(parameter.name in dict(constraint.weights) for constraint in family.constraints)
        if signs is None or constrained or parameter.moves:
            continue
        path = [*etas[:k], np.array([-15.0, -12, 12, 15])[:, None], *etas[k + 1 :]]
        rise = np.diff(family.log_density(at_of(family, path, data)), axis=0)
        assert (rise[:, signs > 0] > -1e-7).all()
        assert (rise[:, signs < 0] < 1e-7).all()
        assert ((rise[0] > 0) & (rise[-1] < 0))[signs == 0].all()
        assert not rise[:, np.isnan(signs)].any()


@pytest.mark.parametrize("name", [name for name in NAMES if family_of(name).limits])
def test_at_its_limit_a_family_is_the_simpler_one(name):
    family, etas, data = points(name, None, False)
    names = [parameter.name for parameter in family.parameters]
    for parameter, simpler in family.limits.items():
        end = -25.0 if parameter in family.lower_limits else 25.0
        at = at_of(family, np.where(np.equal(names, parameter)[:, None], end, etas), data)
        if name == "ordered_beta":  # which loses the mass at that end
            assert family.log_density(at.given(y=float(end > 0))).max() < -20
            continue
        other = KnownError(base=FAMILIES["gaussian"]) if simpler == "se_gaussian" else FAMILIES[simpler]
        assert_allclose(family.log_density(at), other.log_density(at), atol=1e-6)


@pytest.mark.parametrize(
    ("name", "unit_deviance"),
    [
        ("gaussian", lambda y, mu: (y - mu) ** 2),
        ("lognormal", lambda y, mu: np.log(y / mu) ** 2),
        ("gamma", lambda y, mu: 2 * (y / mu - 1 - np.log(y / mu))),
        ("inverse_gaussian", lambda y, mu: (y - mu) ** 2 / (mu**2 * y)),
    ],
)
def test_the_deviance_does_not_depend_on_the_dispersion(name, unit_deviance):
    family, etas, data = points(name, None, False)
    at = at_of(family, etas, data)
    found = 2 * (family.saturated(at) - family.log_density(at)) * family.deviance_factor(at)
    assert_allclose(found, unit_deviance(at.y, at["mu"].value))


@pytest.mark.parametrize("name", [name for name in NAMES if family_of(name).support.discrete and name != "multinomial"])
def test_the_moments_and_the_zero_are_sums_over_the_masses(name):
    family, etas, data = points(name, None, False)
    stop = len(family.categories) or min(family.support.high + 1, 400)
    y = np.arange(max(family.support.low, 0), stop, dtype=float)[:, None]
    at = at_of(family, etas, data)
    masses = np.where(y <= data.get("trials", np.inf), np.exp(family.log_density(at.given(y=y))), 0)
    mean = (y * masses).sum(axis=0)
    assert_allclose([family.mean(at), family.variance(at)], [mean, ((y - mean) ** 2 * masses).sum(axis=0)])
    if family.support.low == 0:
        assert_allclose(np.exp(family.log_zero(at)), masses[0])
