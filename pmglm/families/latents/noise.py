"""The standard distributions whose CDFs are the links, and the moments of their tails.

A tail is told by its edge and its `side`: +1 for the values above the edge, -1 for those below. Its moments
are those of the distance from the edge, which keeps its digits however far out the edge is.
"""

import functools
import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import special

from pmglm.arrays import Floats, Real
from pmglm.families.incomplete import beta_tails
from pmglm.families.latents.base import Moments
from pmglm.families.variates import polynomial
from pmglm.links import LINKS, CdfLink, Link, link_of
from pmglm.numerics import ops

_LOG_HALF = -math.log(2)


def _either(test: Real, yes: Moments, no: Moments) -> Moments:
    return ops.where(test, yes[0], no[0]), ops.where(test, yes[1], no[1])


@dataclass(frozen=True)
class Noise(ABC):
    """The distribution whose CDF is `link`'s inverse."""

    link: ClassVar[Link]
    title: ClassVar[str]
    mean: ClassVar[float] = 0.0
    variance: ClassVar[float]

    @abstractmethod
    def excess(self, edge: Real, side: Real) -> Moments:
        """The mean and variance of the distance from the edge, within the tail."""

    @abstractmethod
    def edge(self, log_tail: Real, side: Real) -> Real:
        """The inverse of `log_tail`."""

    @abstractmethod
    def log_density(self, x: Real) -> Real: ...

    def log_tail(self, edge: Real, side: Real) -> Real:
        """The log probability of the tail."""
        if self.link.symmetric:
            return self.link.log(-side * edge)
        return ops.where(side > 0, self.link.log1m(edge), self.link.log(edge))

    def tilted(self, power: Real, edge: Floats) -> tuple[Floats, Floats]:
        """log E[exp(power v); v <= edge] and log E[exp(power v); v > edge]."""
        raise NotImplementedError


class Normal(Noise):
    link, title, variance = LINKS["probit"], "normal", 1.0

    def log_density(self, x: Real) -> Real:
        return -0.5 * x * x - ops.LOG_ROOT_2PI

    def excess(self, edge: Real, side: Real) -> Moments:
        a = side * edge
        hazard = ops.exp(-0.5 * a * a - ops.LOG_ROOT_2PI - self.log_tail(edge, side))
        r = 1 / (a * a)  # far out the hazard is nearly a, and the asymptotic series is the more exact
        far = a * r * polynomial(r, [1, -2, 10, -74, 706]), r * polynomial(r, [1, -6, 50, -518, 6354])
        return _either(a > 30, far, (hazard - a, 1 - hazard * (hazard - a)))

    def edge(self, log_tail: Real, side: Real) -> Real:
        """Abramowitz and Stegun's 26.2.23 in the smaller tail, then one fourth-order step."""
        small = log_tail < _LOG_HALF
        target = ops.where(small, log_tail, ops.log1mexp(log_tail))
        t = ops.sqrt(-2 * target)
        a = t - polynomial(t, [2.515517, 0.802853, 0.010328]) / polynomial(t, [1, 1.432788, 0.189269, 0.001308])
        found = ops.log_ndtr(-a)
        hazard = ops.where(a > 1e4, a, ops.exp(-found - 0.5 * a * a - ops.LOG_ROOT_2PI))
        step, bend = (found - target) / hazard, hazard - a
        a = a + step * (1 - step * (bend / 2 - step * (2 * bend * bend - hazard * bend + 1) / 6))
        return side * ops.where(small, a, -a)

    def tilted(self, power: Real, edge: Floats) -> tuple[Floats, Floats]:
        return power**2 / 2 + ops.log_ndtr(edge - power), power**2 / 2 + ops.log_ndtr(power - edge)


class Logistic(Noise):
    link, title, variance = LINKS["logit"], "logistic", math.pi**2 / 3

    # -Li2(-x) / t as a series in t = log(1 + x), whose coefficients are Bernoulli numbers
    _DILOGARITHM = tuple((special.bernoulli(14) * (-1.0) ** np.arange(15) / special.factorial(range(1, 16))).tolist())

    def log_density(self, x: Real) -> Real:
        return -ops.softplus(x) - ops.softplus(-x)

    def excess(self, edge: Real, side: Real) -> Moments:
        a = ops.where(side * edge > 50, 50.0, side * edge)  # from there on the tail is exponential
        t = ops.softplus(-abs(a))
        dilogarithm, tail = t * polynomial(t, self._DILOGARITHM), ops.sigmoid(-a)
        mean = ops.softplus(-a) / tail
        return mean, 2 * ops.where(a > 0, dilogarithm, math.pi**2 / 6 + a * a / 2 - dilogarithm) / tail - mean**2

    def edge(self, log_tail: Real, side: Real) -> Real:
        return side * (ops.log1mexp(log_tail) - log_tail)

    def tilted(self, power: Real, edge: Floats) -> tuple[Floats, Floats]:
        """Incomplete beta functions of 1 + power and 1 - power. From a power of 1 on, the upper is infinite."""
        finite = power < 1
        a, b = 1 + power, np.where(finite, 1 - power, 1.0)
        bounded = np.clip(edge, -1e10, 1e10)
        lower, upper = (special.betaln(a, b) + tail for tail in beta_tails(a, b, bounded))
        if not np.all(finite):
            heavy = a * bounded - np.log(a) + np.log(special.hyp2f1(2, a, a + 1, -np.exp(np.minimum(bounded, 300))))
            lower, upper = np.where(finite, lower, heavy), np.where(finite, upper, np.inf)
        return np.where((edge < np.inf) | finite, lower, np.inf), upper


class Gumbel(Noise):
    """The log of a standard exponential variable: the Gumbel distribution of minima."""

    link, title, mean, variance = LINKS["cloglog"], "Gumbel", -np.euler_gamma, math.pi**2 / 6

    def log_density(self, x: Real) -> Real:
        return x - ops.exp(x)

    def excess(self, edge: Real, side: Real) -> Moments:
        """With x = exp(edge): a power series for the lower tail up to x = 4, and a polynomial in 4 / x for
        the upper tail from there. The other tail is what is left of the whole."""
        low = edge < math.log(4)
        x = ops.exp(ops.where(edge < -40, -40.0, ops.where(edge > 300, 300.0, edge)))
        below = [
            k * x * polynomial(-x, [1 / (math.factorial(n) * (n + 1) ** (k + 1)) for n in range(30)]) / -ops.expm1(-x)
            for k in (1, 2)
        ]
        above = [polynomial(8 / x - 1, _gumbel_upper_tail(k)) / x**k for k in (1, 2)]
        first, second = _either(low, (below[0], below[1]), (above[0], above[1]))
        share, rest = _either(low, (-ops.expm1(-x), ops.exp(-x)), (ops.exp(-x), -ops.expm1(-x)))
        gap = side * (self.mean - edge)
        other = (gap + share * first) / rest, (self.variance + gap * gap - share * second) / rest
        first, second = _either(ops.where(low, -side, side) > 0, (first, second), other)
        return first, second - first**2

    def edge(self, log_tail: Real, side: Real) -> Real:
        below = ops.where(log_tail < -40, log_tail, ops.log(-ops.log1mexp(log_tail)))
        if isinstance(side, float):
            return ops.log(-log_tail) if side > 0 else below
        return ops.where(side > 0, ops.log(-log_tail), below)

    def tilted(self, power: Real, edge: Floats) -> tuple[Floats, Floats]:
        """Incomplete gamma functions of 1 + power at exp(edge), by series where they would underflow."""
        s, x = 1 + power, np.exp(edge)
        lower = np.where(edge < -30, s * edge - np.log(s), special.gammaln(s) + np.log(special.gammainc(s, x)))
        series = functools.reduce(lambda total, k: 1 + total * (s - k) / x, range(12, 0, -1), 1.0)
        upper = special.gammaln(s) + np.log(special.gammaincc(s, x))
        return lower, np.where(np.isfinite(x) & (x > 500), power * edge - x + np.log(series), upper)


@functools.cache
def _gumbel_upper_tail(k: int) -> list[float]:
    """E[(x log(1 + E / x))^k] for a standard exponential E and x >= 4, as a polynomial in 8 / x - 1."""
    nodes, weights = special.roots_laguerre(60)

    def moment(t: Real) -> Real:
        x = 8 / (t[:, None] + 1)
        return (x * np.log1p(nodes / x)) ** k @ weights

    return np.polynomial.chebyshev.cheb2poly(np.polynomial.chebyshev.chebinterpolate(moment, 20)).tolist()


class GumbelOfMaxima(Noise):
    """The mirror image of `Gumbel`."""

    link, title, mean, variance = LINKS["loglog"], "Gumbel", -Gumbel.mean, Gumbel.variance

    def log_density(self, x: Real) -> Real:
        return Gumbel().log_density(-x)

    def excess(self, edge: Real, side: Real) -> Moments:
        return Gumbel().excess(-edge, -side)

    def edge(self, log_tail: Real, side: Real) -> Real:
        return -Gumbel().edge(log_tail, -side)


class Cauchy(Noise):
    """Has no moments. `edge` takes arrays only."""

    link, title, mean, variance = LINKS["cauchit"], "Cauchy", math.nan, math.nan

    def log_density(self, x: Real) -> Real:
        return -ops.log1p(x * x) - math.log(math.pi)

    def excess(self, edge: Real, side: Real) -> Moments:
        return math.nan * edge, math.nan * edge

    def edge(self, log_tail: Real, side: Real) -> Real:
        return side / np.tan(np.pi * np.exp(log_tail))


@dataclass(frozen=True)
class TabulatedNoise(Noise):
    """The distribution of any `CdfLink`. Like the Cauchy, it counts as having no moments if it has no variance."""

    source: CdfLink

    link = property(lambda self: self.source)
    title = property(lambda self: self.source.name.replace("robit", "Student-t"))
    mean = property(lambda self: self.source.distribution.mean)
    variance = property(lambda self: self.source.distribution.variance)

    def log_density(self, x: Real) -> Real:
        return self.source.distribution.log_density(x)

    def excess(self, edge: Real, side: Real) -> Moments:
        return self.source.distribution.excess(edge, side)

    def edge(self, log_tail: Real, side: Real) -> Real:
        return self.source.distribution.quantile(side * (ops.log1mexp(log_tail) - log_tail))


NOISES: dict[str, Noise] = {
    noise.link.name: noise for noise in (Normal(), Logistic(), Gumbel(), GumbelOfMaxima(), Cauchy())
}


def noise_of(link: str | Link) -> Noise | None:
    """The distribution whose CDF is this link's inverse, if it is one."""
    link = link_of(link)
    return TabulatedNoise(link) if isinstance(link, CdfLink) else NOISES.get(link.name)


@dataclass(frozen=True, eq=False)
class Cut:
    """A noise restricted to a tail, or to the first `width` of it. Distances are from the edge."""

    noise: Noise
    edge: Real
    side: Real
    width: Real = None  # may be infinite; None if it is so everywhere

    @classmethod
    def between(cls, noise: Noise, low: Real, high: Real) -> "Cut":
        """The range measured from its end nearer the centre, so that little lies beyond its other end."""
        up = low + high > 0
        return cls(noise, ops.where(up, low, high), ops.where(up, 1.0, -1.0), high - low)

    def _beyond(self) -> tuple[Real, Real]:
        """The width, with a stand-in where it is infinite, and the share of the tail that lies beyond it."""
        bounded = self.width < math.inf
        width = ops.where(bounded, self.width, 1.0)
        near, far = (self.noise.log_tail(self.edge + self.side * step, self.side) for step in (0.0, width))
        return width, ops.where(bounded & (far > -math.inf), ops.exp(far - near), 0.0)

    def moments(self) -> Moments:
        mean, variance = self.noise.excess(self.edge, self.side)
        if self.width is None:
            return mean, variance
        width, share = self._beyond()
        far_mean, far_variance = self.noise.excess(self.edge + self.side * width, self.side)
        gap = (far_mean + width - mean) / (1 - share)
        found = mean - share * gap, (variance - share * far_variance) / (1 - share) - share * gap * gap
        # Over so small a share the subtraction has lost its digits, and the density is as good as flat.
        return _either(share > 1 - 1e-3, (width / 2, width * width / 12), found)

    def distance(self, uniform: Real) -> Real:
        """The distance that this share of the distribution exceeds: above 0, and at most the width."""
        share = 0.0 if self.width is None else self._beyond()[1]
        log_tail = self.noise.log_tail(self.edge, self.side) + ops.log(share + (1 - share) * uniform)
        found = self.side * (self.noise.edge(log_tail, self.side) - self.edge)
        found = ops.where((found > 1e-300) & (log_tail > -math.inf), found, 1e-300)
        return found if self.width is None else ops.where(found < self.width, found, self.width)
