"""The gamma multipliers: the negative binomial's e, and the Student-t's w.

NUTS moves v, where the multiplier is close to the Phi(v) quantile of its distribution given the response.
"""

from dataclasses import dataclass

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt

from pmglm.arrays import Floats, Real
from pmglm.families.explicit.guided import Guided
from pmglm.families.latents.conjugate import GammaLatent
from pmglm.families.laws import Parents
from pmglm.numerics import ops
from pmglm.priors.common import normal

_EVEN_BLEND = 3.0  # the shape at which the two approximations below count alike


def log_quantile(v: Real, shape: Real) -> tuple[Real, Real]:
    """Roughly the log of the Phi(v) quantile of Gamma(shape, shape), and its exact derivative by v.

    It blends two increasing functions of v. The generalised exponential, with CDF (1 - exp(-x))^shape, has
    the long left tail of a small shape; the lognormal suits a large one.
    """
    log_share = ops.log_ndtr(v)
    power = log_share / shape
    x = -ops.log1mexp(ops.where(power < -40, -40.0, power))
    log_x = ops.where(power < -40, power, ops.log(x))
    slope = ops.exp(power - log_x + x + normal(v, 0.0, 1.0) - log_share) / shape
    ratio, sd = (shape / _EVEN_BLEND) ** 2, 1 / ops.sqrt(shape)
    blend = log_x - ops.log(shape) + ratio * (sd * v - 0.5 / shape)
    return blend / (1 + ratio), (slope + ratio * sd) / (1 + ratio)


@pytensor.wrap_py(itypes=[pt.dvector, pt.dvector], otypes=[pt.dvector])
def _bisected(log_value: Floats, shape: Floats) -> Floats:
    """The inverse of `log_quantile`, which only starting values pass through."""
    v = np.zeros(len(log_value))
    for step in 16 * 0.5 ** np.arange(56):
        with np.errstate(all="ignore"):
            v += np.where(log_quantile(v, shape)[0] < log_value, step, -step)
    return v


def _log_normaliser(shape: Real) -> Real:
    """shape log(shape) - shape - log Gamma(shape), without the cancellation that a large shape brings."""
    large, small = pt.maximum(shape, ops.STIRLING_FROM), pt.minimum(shape, ops.STIRLING_FROM)
    return pt.where(
        shape > ops.STIRLING_FROM,
        0.5 * pt.log(large) - ops.LOG_ROOT_2PI - ops.stirling_remainder(large),
        small * pt.log(small) - small - pt.gammaln(small),
    )


@dataclass(frozen=True, eq=False)
class Multiplier(Guided):
    """With a parent "z", the response informs it only where z is 1."""

    latent: GammaLatent

    title = "Gamma"

    def _own_shape(self, parents: Parents) -> Real:
        return self.latent.shape_and_rate(self.own(parents))[0]

    def _given_response(self, parents: Parents) -> tuple[Real, Real]:
        """The shape and the log mean. Where z = 0 the response is 0, and says nothing."""
        own, (shape, rate) = self._own_shape(parents), self.latent.shape_and_rate(self.informed(parents))
        if "z" in parents:
            rate = pt.where(parents["z"], rate, shape)
        shape, rate = (pt.where(parents["seen"], given, own) for given in (shape, rate))
        return shape, pt.log(shape / rate)

    def draw(self, parents: Parents) -> Real:
        shape = self._own_shape(parents)
        return pm.Gamma.dist(shape, shape, size=self.site.units.size)

    def log_density(self, value: Real, parents: Parents) -> Real:
        shape, log = self._own_shape(parents), pt.log(value)
        return _log_normaliser(shape) + shape * (log - pt.expm1(log)) - log

    def from_free(self, v: Real, parents: Parents) -> tuple[Real, Real]:
        shape, log_mean = self._given_response(parents)
        log_ratio, slope = log_quantile(v, shape)
        return pt.exp(log_mean + log_ratio), log_mean + log_ratio + pt.log(slope)

    def to_free(self, value: Real, parents: Parents) -> Real:
        shape, log_mean = self._given_response(parents)
        given = pt.broadcast_arrays(pt.log(value) - log_mean, shape)
        return value.type.filter_variable(_bisected(*map(pt.dvector.filter_variable, given)))
