"""A stationary Gaussian process as a sum of waves, and how to choose enough of them.

A correlation is the Fourier transform of a density p of frequencies, k(r) = integral of p(w) cos(w r) dw. A quadrature
rule turns that into a finite sum, which is the covariance of sines and cosines with independent normal coefficients.

Evenly spaced frequencies give a basis like that of Riutort-Mayol and others (2023, arXiv 2004.11408), with its two
conditions: the top frequency must be high for the shortest length scale, and the period long for the longest. Where
the length scale is uncertain, both together take hundreds of waves. So here the steps may shrink towards 0:

    w(t) = (h / b) asinh(g sinh(b t)),    t = 1/2, 3/2, ...,    with the weights w'(t).

That is the midpoint rule after a smooth change of variables, and still converges exponentially. The steps go from g h
up to h = 2 pi / period, so that a tenfold longer length scale costs five more frequencies.

Lengths here are in units of the data's range.
"""

import itertools
import math
from bisect import bisect
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import special

from pmglm.arrays import Floats, Ints, Real
from pmglm.numerics import ops

_GROWTH = 0.45  # b
_MOST_STEPS = 1000  # beyond this, sinh overflows
_PERIODS = 1 + 0.05 * 1.3 ** np.arange(15)  # those to try, as multiples of the longest distance
_NEAR = (0.6, 2.5)  # how far a top may move at one time: a basis that is far too small misjudges the length scale
_CLEAR_POWER = 20.0
_GRADINGS = 0.6 ** np.arange(14)


@dataclass(frozen=True)
class Covariance:
    """Matérn's. In units of the length scales its frequencies follow Student's t, with 2 nu degrees of freedom."""

    nu: float
    polynomial: tuple[float, ...] = ()  # of its closed form; none for the squared exponential

    def correlation(self, distance: Floats) -> Floats:
        if not self.polynomial:
            return np.exp(-(distance**2) / 2)
        scaled = math.sqrt(2 * self.nu) * distance
        return np.polyval(self.polynomial, scaled) * np.exp(-scaled)

    def log_constant(self, inputs: int) -> float:
        return float(np.log(special.poch(self.nu, inputs / 2))) - inputs / 2 * math.log(2 * math.pi * self.nu)

    def tail(self, radius: Floats, inputs: int) -> Floats:
        """The share of the variance at frequencies beyond this."""
        return 2 * special.stdtr(2 * self.nu, -radius) if inputs == 1 else np.exp(log_shape(radius**2, self.nu, 0))


def log_shape(squared_radius: Real, nu: Real, inputs: int) -> Real:
    """The log density of frequencies, less its constant."""
    return -(nu + inputs / 2) * ops.log1p(squared_radius / (2 * nu))


COVARIANCES = {
    "exp_quad": Covariance(1e9),  # the limit of large nu
    "matern52": Covariance(2.5, (1 / 3, 1, 1)),
    "matern32": Covariance(1.5, (1, 1)),
}


class Axis(NamedTuple):
    """The rule along one input."""

    period: float
    grading: float  # g; 1 for even steps
    top: float  # frequency

    def rule(self) -> tuple[Floats, Floats]:
        """The frequencies, and their weights, which count the negative ones too."""
        step, t = 2 * math.pi / self.period, _GROWTH * (np.arange(_MOST_STEPS) + 0.5)
        inner = self.grading * np.sinh(t)
        frequencies, weights = step / _GROWTH * np.arcsinh(inner), step * self.grading * np.cosh(t) / np.hypot(1, inner)
        kept = frequencies - weights / 2 < self.top
        return frequencies[kept], 2 * weights[kept]

    def aliasing(self, covariance: Covariance, lengths: Floats, reach: float) -> float:
        """The rule's worst error in 1 - k(r) out to this distance, relative to 1 - k(1), as a mean over length scales.

        What the frequencies above the top account for is left to `Demands.truncation`.
        """
        (frequencies, weights), distances, lengths = self.rule(), np.linspace(0, reach, 13)[1:], lengths[:, None]
        shape = log_shape((lengths * frequencies) ** 2, covariance.nu, 1)
        found = (weights * lengths * np.exp(covariance.log_constant(1) + shape)) @ (
            1 - np.cos(np.outer(frequencies, distances))
        )
        errors = abs(found - 1 + covariance.correlation(distances / lengths)) - 2 * covariance.tail(
            self.top * lengths, 1
        )
        return float((errors / (1 + 1e-12 - covariance.correlation(1 / lengths))).max(axis=1).clip(0, 1).mean())

    @staticmethod
    def cheapest(top: float, covariance: Covariance, lengths: Floats, reach: float, limit: float) -> "Axis":
        """The rule with this top that has the fewest frequencies and an `aliasing` within the limit."""
        lengths = np.quantile(lengths, np.linspace(0, 1, 100))
        tried = [Axis(float(reach * p), float(g), top) for p, g in itertools.product(_PERIODS, _GRADINGS)]
        tried.sort(key=lambda axis: axis.top * axis.period / (2 * math.pi) - math.log(axis.grading) / _GROWTH)
        return next((axis for axis in tried if axis.aliasing(covariance, lengths, reach) < limit), tried[-1])


@dataclass(frozen=True, eq=False)
class Waves:
    """For each frequency within the ellipse of the axes' tops, every product of a sine or cosine along each input."""

    axes: Sequence[Axis]

    def _chosen(self) -> tuple[list[tuple[Floats, Floats]], Ints]:
        """Each axis's rule, and inputs x frequencies of places in those."""
        rules = [axis.rule() for axis in self.axes]
        lower = [((w - weights / 4) / axis.top) ** 2 for (w, weights), axis in zip(rules, self.axes, strict=True)]
        return rules, np.argwhere(sum(np.ix_(*lower)) < 1).T

    @property
    def width(self) -> int:
        return int(self._chosen()[1].shape[1] * 2 ** len(self.axes))

    def spectrum(self) -> tuple[Floats, Floats]:
        """Inputs x columns of frequencies, and each column's weight."""
        rules, places = self._chosen()
        found = np.array([np.array(rule)[:, k] for rule, k in zip(rules, places, strict=True)])
        found = np.repeat(found, 2 ** len(rules), axis=2)
        return found[:, 0], found[:, 1].prod(axis=0)

    @property
    def names(self) -> tuple[str, ...]:
        """The columns, as "sin 3.1416 cos 0.25". So the draws of one basis are never taken for another's."""
        rules, places = self._chosen()
        sides = [[(f"sin {w:.5g}", f"cos {w:.5g}") for w in frequencies] for frequencies, _ in rules]
        chosen = ([side[k] for side, k in zip(sides, place, strict=True)] for place in places.T)
        return tuple(" ".join(name) for pairs in chosen for name in itertools.product(*pairs))

    def at(self, x: Floats, by: int | None = None) -> Floats:
        """The columns, or their slopes by the input at this place."""
        rules, places = self._chosen()
        found = np.ones((places.shape[1], 1, len(x)))
        for k, ((frequencies, _), place) in enumerate(zip(rules, places, strict=True)):
            angles = np.outer(frequencies, x[:, k])[:, None] + np.array([[0], [math.pi / 2]])
            waves = frequencies[:, None, None] * np.cos(angles) if by == k else np.sin(angles)
            found = (found[:, :, None] * waves[place, None]).reshape(len(place), 2 ** (k + 1), len(x))
        return found.reshape(len(found) * found.shape[1], len(x)).T

    @property
    def tops(self) -> Floats:
        return np.array([axis.top for axis in self.axes])

    def with_tops(self, tops: Floats) -> "Waves":
        return replace(self, axes=[axis._replace(top=float(top)) for axis, top in zip(self.axes, tops, strict=True)])

    def with_any_missed(self, x: Floats, scores: Floats, weights: Floats) -> "Waves":
        """These waves, or more of them if the residuals have a clear peak of power beyond the tops.

        Without a wave there, the power is standard exponential. The rows lie within 1/2 of 0, and are binned.
        """
        inputs = len(self.axes)
        bins = 4096 if inputs == 1 else 128
        sums = np.histogramdd(x, bins, [(-0.5001, 0.5001)] * inputs, weights=weights * scores)[0]
        power = abs(np.fft.rfftn(sums, [2 * bins] * inputs, range(inputs))) ** 2 / (weights @ scores**2 + 1e-300)
        steps = math.pi * abs(np.fft.fftfreq(2 * bins, 0.5 / bins))
        grid = np.meshgrid(*(steps[:size] for size in power.shape), indexing="ij")
        highest = [math.pi * min(len(np.unique(column)), bins / 4) for column in x.T]  # above it they only repeat
        beyond = sum((w / axis.top) ** 2 for w, axis in zip(grid, self.axes, strict=True)) > 1
        power *= beyond & np.all([w < most for w, most in zip(grid, highest, strict=True)], axis=0)
        frequency = np.array([w.flat[power.argmax()] for w in grid])
        return self.with_tops(np.maximum(self.tops, 1.5 * frequency)) if power.max() > _CLEAR_POWER else self


@dataclass(frozen=True, eq=False)
class Demands:
    """What some posterior draws of a process ask of its waves."""

    covariance: Covariance
    lengths: Floats  # inputs x draws
    stakes: Floats  # by draw: sd^2 over twice the posterior variance of the process at a typical row
    reaches: Floats  # by input, the longest distance that matters

    def truncation(self, tops: Floats) -> float:
        """The share by which the omitted waves would raise the posterior sd, if they kept all their prior variance."""
        sides, angles = tops[:, None, None] * self.lengths[..., None], (np.arange(6) + 0.5) * math.pi / 12
        radii = sides[0] if len(tops) == 1 else 1 / np.hypot(np.cos(angles) / sides[0], np.sin(angles) / sides[1])
        omitted = self.covariance.tail(radii, len(tops)).mean(axis=1)
        return float(np.mean(self.stakes * omitted))

    def widened(self) -> "Demands":
        """With the length scales spread further, to allow for tails that so few draws have missed."""
        middle, stretch = np.median(self.lengths, axis=1, keepdims=True), 1 + 3 / math.sqrt(len(self.stakes))
        return replace(self, lengths=middle * (self.lengths / middle) ** stretch)

    def error(self, waves: Waves) -> float:
        triples = zip(waves.axes, self.lengths, self.reaches, strict=True)
        return max(self.truncation(waves.tops), *(axis.aliasing(self.covariance, *rest) for axis, *rest in triples))

    def waves(self, near: Floats, limit: float, most: int) -> Waves:
        """The fewest with an error within the limit, as far as `most` columns and tops `near` these allow."""
        ladder = np.clip(
            1.02 ** np.arange(300)[:, None] / np.quantile(self.lengths, 0.1, axis=1), *np.outer(_NEAR, near)
        )
        tops = ladder[bisect(ladder[:-1], False, key=lambda tops: self.truncation(tops) < limit)]
        triples = zip(tops.tolist(), self.lengths, self.reaches, strict=True)
        found = Waves([Axis.cheapest(top, self.covariance, lengths, reach, limit) for top, lengths, reach in triples])
        while found.width > most:
            found = found.with_tops(0.98 * found.tops)
        return found
