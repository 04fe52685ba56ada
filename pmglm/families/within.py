"""A family's distribution restricted to a range: its mass, tails, moments and draws.

A family that can be restricted has `log_tails(at)` and `moments_within(range)`. It may have `upper_quantile(at)`, the
value whose log probability of being exceeded is the data column "log_tail".
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pmglm.arrays import Floats, Real
from pmglm.families import variates
from pmglm.families.at import At
from pmglm.families.incomplete import Tails
from pmglm.families.kernels import quickly
from pmglm.links import log_between
from pmglm.numerics import ops

type Moments = tuple[Real, Real]

_NEVER = -1e300  # the log of 0, in a form whose gradients stay finite
_REDRAWS = 12
_SIGN = np.int64(-(2**63))


@dataclass(frozen=True, eq=False)
class Within:
    """The values in (low, high]. Either end may lie beyond the support, and `high` is None if it does everywhere."""

    family: Any
    at: At
    low: Real
    high: Real = None

    # ---- the ends

    @cached_property
    def floored(self) -> Real:
        support = self.family.support
        return self.low >= support.low if support.discrete else self.low > support.low

    @cached_property
    def capped(self) -> Real:
        return False if self.high is None else self.high < self.family.support.high

    def _stand_in(self, binds: Real, value: Real) -> Real:
        """A branch that is not taken must still be finite."""
        return ops.where(binds, value, 1.0 if self.family.support.discrete else 0.5)

    @cached_property
    def ends(self) -> tuple[Real, Real]:
        """Each is a value of the support, whether it binds or not."""
        low = self._stand_in(self.floored, self.low)
        return low, low if self.high is None else self._stand_in(self.capped, self.high)

    def _tails(self, y: Real) -> Tails:
        below, above = quickly(self.family, "log_tails", self.at.given(y=y))
        return below, above

    def _at_ends(self, lower: Tails, upper: Tails | None, whole: Real = 0.0) -> tuple[Tails, Tails]:
        """Tails at `ends`, put right where those do not bind."""
        lower = ops.where(self.floored, lower[0], _NEVER), ops.where(self.floored, lower[1], whole)
        if upper is None:
            return lower, (whole, _NEVER)
        return lower, (ops.where(self.capped, upper[0], whole), ops.where(self.capped, upper[1], _NEVER))

    @cached_property
    def _end_tails(self) -> tuple[Tails, Tails]:
        return self._at_ends(self._tails(self.ends[0]), None if self.high is None else self._tails(self.ends[1]))

    # ---- probabilities

    @cached_property
    def log_mass(self) -> Real:
        lower, upper = self._end_tails
        return lower[1] if self.high is None else log_between(lower, upper)

    def log_tails(self, y: Real) -> Tails:
        """Those of the restricted distribution."""
        (lower, upper), here = self._end_tails, self._tails(y)
        started, ended = (y > self.low), False if self.high is None else y >= self.high
        below = _between(lower, here, started) - self.log_mass
        above = (here[1] if self.high is None else _between(here, upper, y < self.high)) - self.log_mass
        if self.high is not None:
            below, above = ops.where(ended, 0.0, below), ops.where(ended, _NEVER, above)
        return ops.where(started, below, _NEVER), ops.where(started, above, 0.0)

    def unrestricted(self, log_above: Real) -> Real:
        """The family's own log probability above the value that has this one above it within the range."""
        share = log_above + self.log_mass
        return share if self.high is None else ops.logaddexp(share, self._end_tails[1][1])

    # ---- moments

    def moments(self) -> Moments:
        """The mean and the variance, kept within what the range allows where rounding has taken their digits."""
        mean, variance = self.family.moments_within(self)
        least = self.low + float(self.family.support.discrete)
        mean = ops.where(mean < least, least, mean)
        if self.high is not None:
            mean = ops.where(mean > self.high, self.high, mean)
        return mean, ops.where(variance < 0, 0.0, variance)

    def boundary(self, *functions: Any) -> list[Real]:
        """For each function g: g f at the lower end less g f at the upper, where f is the restricted density."""
        found: list[Real] = [0.0] * len(functions)
        sides = (1.0, self.floored, self.ends[0]), (-1.0, self.capped, self.ends[1])
        for sign, binds, end in sides[: 1 if self.high is None else 2]:
            (log_density,) = quickly(self.family, "log_density", self.at.given(y=end))
            height = sign * ops.exp(ops.where(binds, log_density - self.log_mass, _NEVER))
            found = [total + g(end) * height for total, g in zip(found, functions, strict=True)]
        return found

    def by_stein(self, centre: Real, *kernel: Real) -> Moments:
        """For a Pearson or a Katz distribution, whose density has (k f)' = -(y - centre) f for a quadratic k.

        `kernel` holds k's coefficients in powers of y - centre. Integrating by parts, or for counts summing by parts,

            E[y - centre] = [k f],    E[(y - centre)^2] = [(y + step - centre) k f] + E[k],

        where [.] is `boundary`, and step is 1 for counts and otherwise 0 (Diaconis and Zabell 1991).
        """
        step, (constant, linear, square) = float(self.family.support.discrete), kernel

        def k(y: Real) -> Real:
            return variates.polynomial(y - centre, kernel)

        first, edge = self.boundary(k, lambda y: (y + step - centre) * k(y))
        return centre + first, (edge + constant + linear * first) / (1 - square) - first * first

    def log_partial(self, tails: Any, whole: Real) -> Real:
        """log E[g(y)] in the range, from `tails(y)`, the logs of g f's integral on each side, and that of it all."""
        upper = None if self.high is None else tails(self.ends[1])
        lower, upper = self._at_ends(tails(self.ends[0]), upper, whole)
        beyond = lower[1] if self.high is None else ops.where(self.capped, log_between(lower, upper), lower[1])
        return beyond - self.log_mass

    def by_tilting(self) -> Moments:
        """For a family whose log is location + scale * noise."""
        noise, location, scale = self.family.location_scale(self.at)

        def moment(k: int) -> Real:
            whole = ops.logaddexp(*noise.tilted(k * scale, 0.0))
            return self.log_partial(lambda y: noise.tilted(k * scale, (ops.log(y) - location) / scale), whole)

        first, second = moment(1), moment(2)
        mean = ops.exp(location + first)
        return mean, ops.where(second < math.inf, mean * mean * ops.expm1(second - 2 * first), math.inf)

    # ---- draws

    def _select(self, chosen: np.ndarray) -> "Within":
        low, high = (
            None if end is None else np.broadcast_to(end, chosen.shape)[chosen] for end in (self.low, self.high)
        )
        return Within(self.family, self.at.select(chosen), low, high)

    @np.errstate(all="ignore")
    def draw(self, rng: np.random.Generator) -> Floats:
        """The family's own draws, tried again where they miss the range for as long as that pays; then by inversion."""
        found = np.array(np.broadcast_to(self.family.simulate(self.at, rng), self.at.shape))
        missed = self._missed(found)
        for _ in range(0 if hasattr(self.family, "upper_quantile") else _REDRAWS):
            if not (count := missed.sum()):
                break
            found[missed] = self.family.simulate(self.at.select(missed), rng)
            if (missed := self._missed(found)).sum() > 0.95 * count:
                break
        if missed.any():
            found[missed] = self._select(missed)._inverted(rng)
        return found

    def _missed(self, y: Floats) -> np.ndarray:
        return (y <= self.low) | (y > (np.inf if self.high is None else self.high))

    def _inverted(self, rng: np.random.Generator) -> Floats:
        """F(y) = (1 - U) F(low) + U F(high), solved in whichever tail keeps its digits."""
        support, share = self.family.support, variates.uniform(self.at.shape, rng)
        below, above = (
            np.logaddexp(a + np.log1p(-share), b + np.log(share)) for a, b in zip(*self._end_tails, strict=True)
        )
        low = np.where(self.floored, self.low, max(support.low - support.discrete, -variates.LARGEST))
        high = np.where(self.capped, self.ends[1], min(support.high, variates.LARGEST)) + np.zeros(share.shape)
        least = low + 1 if support.discrete else np.nextafter(low, np.inf)
        if hasattr(self.family, "upper_quantile"):
            log_tail = np.where(below < above, ops.log1mexp(below), above)
            (found,) = quickly(self.family, "upper_quantile", self.at.given(log_tail=log_tail))
            return np.fmin(np.fmax(found, least), high)
        low = np.maximum(low, -variates.LARGEST) + np.zeros(share.shape)
        while (open_ := (middle := self._middle(low, high)) > low).any():
            here = self._tails(np.where(open_, middle, high))
            reached = np.where(below < above, here[0] >= below, here[1] <= above)
            low, high = np.where(open_ & ~reached, middle, low), np.where(open_ & reached, middle, high)
        return np.clip(high, least, np.nextafter(support.high, -np.inf))

    def _middle(self, low: Floats, high: Floats) -> Floats:
        """Halfway in the order of all floats, so that 64 halvings close any bracket; `low` once it is closed."""
        if self.family.support.discrete:
            return np.where(
                high - low > 1, np.clip(np.floor(np.sqrt((low + 2) * (high + 2))) - 2, low + 1, high - 1), low
            )
        first, last = (np.where(end < 0, _SIGN - end.view(np.int64), abs(end).view(np.int64)) for end in (low, high))
        middle = (first >> 1) + (last >> 1) + (first & last & 1)
        return np.where(middle < 0, _SIGN - middle, middle).view(np.float64)


class InflatedWithin(Within):
    """For a family that is 0 with probability 1 - pi, and otherwise its `base`.

    Within a range it is again such a mixture, of 0 and the restricted base. Working in those parts keeps the digits
    that the mixture's own tails would lose beside 1 - pi.
    """

    @cached_property
    def _counts(self) -> Within:
        return Within(self.family.base, self.at, self.low, self.high)

    @cached_property
    def _log_parts(self) -> tuple[Real, Real]:
        return ops.where(self.floored, _NEVER, self.at["pi"].log1m), self.at["pi"].log + self._counts.log_mass

    @cached_property
    def log_mass(self) -> Real:
        return ops.logaddexp(*self._log_parts)

    @property
    def share(self) -> Real:
        """The probability of the count part."""
        return ops.exp(self._log_parts[1] - self.log_mass)

    def log_tails(self, y: Real) -> Tails:
        (zero, counted), (below, above) = self._log_parts, self._counts.log_tails(y)
        return ops.logaddexp(zero, counted + below) - self.log_mass, counted + above - self.log_mass

    def moments(self) -> Moments:
        (mean, variance), share = self._counts.moments(), self.share
        return share * mean, share * (variance + (1 - share) * mean * mean)

    def draw(self, rng: np.random.Generator) -> Floats:
        return self._counts.draw(rng) * (rng.random(self.at.shape) < self.share)


def _between(lower: Tails, upper: Tails, apart: Real) -> Real:
    """`log_between`, with stand-ins where the two ends are not `apart`."""
    lower = ops.where(apart, lower[0], -2.0), ops.where(apart, lower[1], -1.0)
    return log_between(lower, (ops.where(apart, upper[0], -1.0), ops.where(apart, upper[1], -2.0)))
