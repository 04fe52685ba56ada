"""The value that censoring hides."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from pmglm.arrays import Floats, Real
from pmglm.design.responses.censoring import EXACT, LEFT, RIGHT
from pmglm.families import variates
from pmglm.families.at import At
from pmglm.families.kernels import evaluate
from pmglm.families.latents.base import Latent, Moments, by_inversion
from pmglm.families.latents.noise import Cut
from pmglm.links import log_between
from pmglm.numerics import ops


@dataclass(frozen=True)
class TrueValue(Latent):
    """The base family's response, restricted to the range that was observed; y itself on an exact row.

    The base's `location_scale` writes the response, or its log if it is positive, as
    location + scale * noise.
    """

    base: Any

    name, title = "u", "true value"

    @property
    def logged(self) -> bool:
        return bool(self.base.support.low == 0)

    def _ends(self, at: At) -> tuple[Real, Real]:
        """The range that was observed, on the scale where the noise is added."""
        low, high = (ops.log(end) if self.logged else end for end in (at.y, at.data["upper"]))
        left, right = (ops.equal(at.data["censoring"], how) for how in (LEFT, RIGHT))
        return ops.where(left, -np.inf, low), ops.where(left, low, ops.where(right, np.inf, high))

    def _cut(self, at: At) -> tuple[Real, Real, Cut]:
        """The end that distances run from, their signed unit, and the noise's range."""
        noise, location, scale = self.base.location_scale(at)
        low, high = self._ends(at)
        cut = Cut.between(noise, (low - location) / scale, (high - location) / scale)
        return ops.where(cut.side > 0, low, high), cut.side * scale, cut

    def formulas(self, at: At) -> Moments:
        """On censored rows, and on the scale where the noise is added."""
        end, unit, cut = self._cut(at)
        distance, variance = cut.moments()
        return end + unit * distance, unit * unit * variance

    def from_uniform(self, at: At) -> Real:
        end, unit, cut = self._cut(at)
        step = unit * cut.distance(at.data["uniform"])
        if not self.logged:
            return end + step
        from_y = ops.equal(end, ops.log(at.y))
        return ops.where(from_y, at.y, at.data["upper"]) * ops.exp(step)

    def _censored_moments(self, at: At) -> list[Floats]:
        mean, variance = evaluate(self, "formulas", at)
        if not self.logged:
            return [mean, variance]
        noise, location, scale = self.base.location_scale(at)
        ends = [(end - location) / scale for end in self._ends(at)]
        mass, first, second = (log_between(*(noise.tilted(k * scale, end) for end in ends)) for k in range(3))
        first, second = (np.where(np.isnan(log), np.inf, log) for log in (first, second))  # a heavy tail has none
        # Where the log hardly varies, the differences below have no digits left, and the delta method has.
        narrow = variance < 1e-7
        mean = np.exp(np.where(narrow, mean + variance / 2, location + first - mass))
        spread = np.where(second < np.inf, np.expm1(second - 2 * first + mass), np.inf)
        return [mean, mean**2 * np.where(narrow, variance, spread)]

    def _fill(self, at: At, exact: list[Real], function: Callable[[At], list[Floats]]) -> list[Floats]:
        hidden = np.broadcast_to(at.data["censoring"] != EXACT, at.shape)
        found = [np.array(np.broadcast_to(value, at.shape), dtype=float) for value in exact]
        for array, values in zip(found, function(at.select(hidden)), strict=True):
            array[hidden] = values
        return found

    @np.errstate(all="ignore")
    def moments(self, at: At) -> Moments:
        if at.observed:
            mean, variance = self._fill(at, [at.y, 0.0], self._censored_moments)
            return mean, variance
        return self.base.mean(at) + np.zeros(at.shape), self.base.variance(at) + np.zeros(at.shape)

    def draw(self, at: At, rng: np.random.Generator) -> Floats:
        def hidden(at: At) -> list[Floats]:
            return evaluate(self, "from_uniform", at.given(uniform=variates.uniform(at.shape, rng)))

        return self._fill(at, [at.y], hidden)[0] if at.observed else self.base.simulate(at, rng)

    def quantile(self, at: At, p: float) -> Floats:
        def hidden(at: At) -> list[Floats]:
            return [by_inversion(lambda uniform: evaluate(self, "from_uniform", at.given(uniform=uniform))[0], p)]

        return self._fill(at, [at.y], hidden)[0] if at.observed else super().quantile(at, p)
