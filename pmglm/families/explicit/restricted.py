"""A latent variable of which the response tells only a range.

NUTS moves v, where the variable is the Phi(v) quantile of its distribution within that range. So v is exactly
standard normal and independent of the parameters, and the variable never meets an end of its range.
"""

import math
from abc import abstractmethod
from typing import NamedTuple

import pymc as pm
import pytensor.tensor as pt

from pmglm.arrays import Real
from pmglm.families.at import At
from pmglm.families.explicit.guided import Guided
from pmglm.families.latents.noise import NOISES, Noise
from pmglm.families.laws import Parents
from pmglm.links import log_between
from pmglm.numerics import ops
from pmglm.priors.common import normal

type Tails = tuple[Real, Real]
"""The log probabilities below and above a point."""

_FAR = 1e300  # stands for infinity, so that gradients stay finite


class Shifted(NamedTuple):
    """The distribution of location + sign * scale * noise."""

    noise: Noise
    location: Real
    scale: Real = 1.0
    sign: float = 1.0

    def _standardised(self, value: Real) -> Real:
        return self.sign * (value - self.location) / self.scale

    def log_density(self, value: Real) -> Real:
        return self.noise.log_density(self._standardised(value)) - ops.log(self.scale)

    def tails(self, value: Real) -> Tails:
        link, x = self.noise.link, self._standardised(value)
        return (link.log(x), link.log1m(x)) if self.sign > 0 else (link.log1m(x), link.log(x))

    def quantile(self, log_tail: Real, side: Real) -> Real:
        """The value with this log probability above it (side 1) or below it (side -1)."""
        if self.noise is NOISES["cauchit"]:
            return self.location + self.scale * side / pt.tan(math.pi * pt.exp(log_tail))
        return self.location + self.sign * self.scale * self.noise.edge(log_tail, self.sign * side)


class End(NamedTuple):
    """One end of a range."""

    value: Real  # finite, even where the end is not there
    binds: Real  # whether it is


class Restricted(Guided):
    """The law of a `Shifted` variable, in the coordinates of the range that the response leaves to it."""

    @abstractmethod
    def distribution(self, at: At) -> Shifted: ...

    @abstractmethod
    def ends(self, at: At) -> tuple[End, End]:
        """The low and the high end of the range, on each unit."""

    def _range(self, parents: Parents) -> tuple[Real, Real, Tails, Tails]:
        """The ends, and the tails at each."""
        own, (low, high) = self.distribution(self.own(parents)), self.ends(self.informed(parents))
        lower, upper = own.tails(low.value), own.tails(high.value)
        floored, capped = low.binds & parents["seen"], high.binds & parents["seen"]
        return (
            pt.where(floored, low.value, -_FAR),
            pt.where(capped, high.value, _FAR),
            (pt.where(floored, lower[0], -_FAR), pt.where(floored, lower[1], 0.0)),
            (pt.where(capped, upper[0], 0.0), pt.where(capped, upper[1], -_FAR)),
        )

    def draw(self, parents: Parents) -> Real:
        log_tail = -pm.Exponential.dist(1.0, size=self.site.units.size)
        return self.distribution(self.own(parents)).quantile(log_tail, pt.ones(()))

    def log_density(self, value: Real, parents: Parents) -> Real:
        return self.distribution(self.own(parents)).log_density(value)

    def from_free(self, v: Real, parents: Parents) -> tuple[Real, Real]:
        own, (low, high, lower, upper) = self.distribution(self.own(parents)), self._range(parents)
        share, rest = ops.log_ndtr(v), ops.log_ndtr(-v)
        below, above = (ops.logaddexp(a + rest, b + share) for a, b in zip(lower, upper, strict=True))
        left = below < above
        value = own.quantile(pt.where(left, below, above), pt.where(left, -1.0, 1.0))
        value = pt.clip(value, low + _rounding(low), high - _rounding(high))
        return value, normal(v, 0.0, 1.0) + log_between(lower, upper) - own.log_density(value)

    def to_free(self, value: Real, parents: Parents) -> Real:
        _, _, lower, upper = self._range(parents)
        here = self.distribution(self.own(parents)).tails(value)
        below, above = log_between(lower, here), log_between(here, upper)
        smaller = pt.minimum(below, above) - log_between(lower, upper)
        v = NOISES["probit"].edge(smaller, pt.where(below < above, -1.0, 1.0))
        return pt.where(smaller > -700, v, 0.0)  # on an end, to within rounding, every v gives this value


def _rounding(end: Real) -> Real:
    """Enough to keep a value off an end, where a far predictor would round it onto one."""
    return 1e-15 * abs(end) + 1e-300
