"""A count model widened to allow for its excess zeros, so that they are not blamed on its other terms.

Structural zeros pull the fitted mean down and add to the spread, most where the mean is large. That passes for a curve
or an uneven spread in any predictor of the mean, and hides the predictor that the zeros really follow.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pmglm.arrays import Floats
from pmglm.families.at import Linked
from pmglm.families.base import Family
from pmglm.families.zero_inflated import ZeroInflated
from pmglm.links import LOGIT
from pmglm.numerics.cores import serial_blas
from pmglm.posterior.checks import scores
from pmglm.posterior.checks.observations import Observations
from pmglm.posterior.draws import Batch, Posterior

_DRAWS = 20
_MOST_STEPS = 20
_FEWEST_ROWS = 10  # of a group, on average
_SLIGHT = 0.05  # over-dispersion that may come of holding pi constant
_LEAST_GAIN = 4.0  # in the log likelihood


@dataclass(frozen=True, eq=False)
class Inflated(Observations):
    """The same observations under the zero-inflated family, whose draws are the fit's with a shift."""

    shifts: Floats  # parameters x observations, added to the predictors; that of pi is otherwise 0

    @cached_property
    def family(self) -> Family:
        return ZeroInflated(base=self.posterior.spec.family)

    def map[T](
        self, function: Callable[[Batch], T], purpose: object = "", posterior: Posterior | None = None
    ) -> Iterator[T]:
        def inflated(batch: Batch) -> T:
            fitted = batch.at.having(pi=Linked(np.zeros((1, 1)), LOGIT))
            at = replace(fitted, parameters={p.name: fitted[p.name] for p in self.family.parameters})
            return function(replace(batch, at=scores.shifted(replace(batch, at=at), dict(enumerate(self.shifts)))))

        return super().map(inflated, purpose, posterior)


@serial_blas()
def allowing_for_zeros(observations: Observations) -> Observations:
    """`Inflated`, if zero inflation is needed and leaves no over-dispersion; otherwise the observations as they are."""
    few = replace(observations, posterior=observations.posterior.thinned(_DRAWS))
    if not _suits(few) or not _has_excess(few) or (wider := _fitted(few)) is None:
        return observations
    if _log_likelihood(wider) - _log_likelihood(few) > _LEAST_GAIN and not _over_dispersed(wider):
        return replace(wider, posterior=observations.posterior)
    return observations


def _suits(observations: Observations) -> bool:
    """A shift could cross a link's constraint, and the effects of small groups have already absorbed their zeros."""
    family, spec = observations.family, observations.posterior.spec
    levels = max((len(levels.levels) for _, _, levels, _ in spec.looked_up()), default=1)
    return family.name in ZeroInflated.wraps and not family.constraints and len(observations) >= _FEWEST_ROWS * levels


def _total(observations: Observations, function: Callable[[Batch], list[Floats]]) -> Floats:
    """Sums over the observations, averaged over the draws."""
    sums = observations.map(lambda batch: np.sum(np.broadcast_arrays(*function(batch)), axis=1))
    return np.sum(list(sums), axis=0).mean(axis=1)


def _log_likelihood(observations: Observations) -> float:
    return _total(observations, lambda batch: [observations.family.compiled("log_density", batch.at)])[0]


def _has_excess(observations: Observations) -> bool:
    """A low bar, which only spares most right models the work."""

    def one(batch: Batch) -> list[Floats]:
        zero = np.exp(observations.family.log_zero(batch.at))
        return [(batch.at.y == 0) - zero, zero * (1 - zero)]

    excess, variance = _total(observations, one)
    return bool(excess > np.sqrt(variance) / 2)


def _fitted(observations: Observations) -> Inflated | None:
    """By Fisher scoring of the columns' coefficients and a constant pi. None if that does not settle."""
    shifts = np.zeros((len(observations.family.parameters) + 1, len(observations)))
    shifts[1] = 1.0
    for _ in range(_MOST_STEPS):
        wider = Inflated(observations.posterior, observations.positions, shifts)
        working = replace(scores.of_likelihood(wider), effects=())
        if np.vdot(working.step, working.scores) < 0.1:
            return wider
        shifts = shifts + working.step / max(1.0, abs(working.step).max())
    return None


def _over_dispersed(wider: Inflated) -> bool:
    """Whether the counts above 0, which no inflation touches, vary more than a family with no spread parameter allows.

    With r the Pearson residual, r0 that of a 0 and p0 its probability, E[r^2 | y > 0] = (1 - p0 r0^2) / (1 - p0).
    """
    base = wider.posterior.spec.family

    def one(batch: Batch) -> list[Floats]:
        at, positive = batch.at, batch.at.y > 0
        moments = base.mean(at), base.variance(at), base.log_zero(at)
        mean, variance, zero = (np.mean(each, axis=1, keepdims=True) for each in moments)  # the draws' noise is not y's
        expected = (1 - np.exp(zero) * mean**2 / variance) / -np.expm1(zero)
        return [np.where(positive, (at.y - mean) ** 2 / variance / expected - 1, 0.0), positive]

    excess, count = _total(wider, one)
    return len(base.parameters) == 1 and not excess < max(2.5 * np.sqrt(2 * count), _SLIGHT * count)
