"""u, for binary and ordered responses.

NUTS moves v, where u is the Phi(v) quantile of its own distribution given the response and the predictor.
So v is exactly standard normal and independent of the parameters, and u never meets a threshold.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import pymc as pm
import pytensor.tensor as pt

from pmglm.arrays import Real
from pmglm.families.at import At
from pmglm.families.latents import Threshold
from pmglm.families.latents.noise import NOISES
from pmglm.families.laws import FreeLaw, Parents, add_free, predictors, rebuilt
from pmglm.links import log_between
from pmglm.numerics import ops
from pmglm.priors.common import normal

type Tails = tuple[Real, Real]
"""The log probabilities below and above a point."""

_LOG_ZERO = -1e300  # finite, so that gradients are

_LOG_DENSITIES: dict[str, Callable[[Real], Real]] = {
    "probit": lambda x: normal(x, 0.0, 1.0),
    "logit": lambda x: -ops.softplus(x) - ops.softplus(-x),
    "cloglog": lambda x: x - ops.exp(x),
    "cauchit": lambda x: -ops.log1p(x * x) - math.log(math.pi),
}


@dataclass(frozen=True, eq=False)
class _Propensity(FreeLaw):
    latent: Threshold
    at: At

    @property
    def title(self) -> str:  # type: ignore[override]
        return self.latent.noise.title.capitalize()

    def _quantile(self, log_tail: Real, side: Real, parents: Parents) -> Real:
        """The u with this log probability above it (side 1) or below it (side -1)."""
        noise, sign = self.latent.noise, self.latent.sign
        if noise is NOISES["cauchit"]:
            return parents["mu"] + side / pt.tan(math.pi * pt.exp(log_tail))
        return parents["mu"] + sign * noise.edge(log_tail, sign * side)

    def _tails(self, u: Real, parents: Parents) -> Tails:
        link, x = self.latent.noise.link, self.latent.sign * (u - parents["mu"])
        return (link.log(x), link.log1m(x)) if self.latent.sign > 0 else (link.log1m(x), link.log(x))

    def _range(self, parents: Parents) -> tuple[Real, Real, Tails, Tails]:
        """The ends of the range that the response leaves to u, and the tails at each."""
        cuts, y = pt.stack(self.latent.thresholds(rebuilt(self.at, parents))).astype(float), self.at.y
        first, last = y < 1, y >= cuts.shape[0]
        code = y.astype("int64")
        low, high = cuts[pt.maximum(code - 1, 0)], cuts[pt.minimum(code, cuts.shape[0] - 1)]
        if cuts.type.shape == (1,):
            low = high = cuts[0]
        lower, upper = self._tails(low, parents), self._tails(high, parents)
        return (
            pt.where(first, _LOG_ZERO, low),
            pt.where(last, -_LOG_ZERO, high),
            (pt.where(first, _LOG_ZERO, lower[0]), pt.where(first, 0.0, lower[1])),
            (pt.where(last, 0.0, upper[0]), pt.where(last, _LOG_ZERO, upper[1])),
        )

    def draw(self, parents: Parents) -> Real:
        return self._quantile(-pm.Exponential.dist(1.0, size=parents["mu"].shape), pt.ones(()), parents)

    def log_density(self, value: Real, parents: Parents) -> Real:
        return _LOG_DENSITIES[self.latent.noise.link.name](self.latent.sign * (value - parents["mu"]))

    def origin(self, parents: Parents) -> Real:
        return pt.zeros_like(self.at.y)

    def from_free(self, v: Real, parents: Parents) -> tuple[Real, Real]:
        low, high, lower, upper = self._range(parents)
        share, rest = ops.log_ndtr(v), ops.log_ndtr(-v)
        below, above = (ops.logaddexp(a + rest, b + share) for a, b in zip(lower, upper, strict=True))
        left = below < above
        u = self._quantile(pt.where(left, below, above), pt.where(left, -1.0, 1.0), parents)
        u = pt.clip(u, low + _rounding(low), high - _rounding(high))
        return u, normal(v, 0.0, 1.0) + log_between(lower, upper) - self.log_density(u, parents)

    def to_free(self, value: Real, parents: Parents) -> Real:
        _, _, lower, upper = self._range(parents)
        here = self._tails(value, parents)
        below, above = log_between(lower, here), log_between(here, upper)
        smaller = pt.minimum(below, above) - log_between(lower, upper)
        v = NOISES["probit"].edge(smaller, pt.where(below < above, -1.0, 1.0))
        return pt.where(smaller > -700, v, 0.0)  # on a threshold, to within rounding, every v gives this u


def _rounding(threshold: Real) -> Real:
    """Enough to keep u off a threshold, where a far predictor would round it onto one."""
    return 1e-15 * abs(threshold) + 1e-300


def add(latent: Threshold, at: At, dim: str) -> tuple[Real, Real]:
    """Add u to the current model. Returns it, and the response's distribution given it."""
    u = add_free(latent.name, _Propensity(latent, at), predictors(at), dim)
    return u, pm.DiracDelta.dist(sum((u > cut).astype("int64") for cut in latent.thresholds(at)))
