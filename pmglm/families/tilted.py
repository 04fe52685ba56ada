"""The mathematics of the Conway-Maxwell-Poisson distribution: its sums, and the lambda that gives a mean.

The weights lambda^n / n!^nu are written about a centre c, which is the mean, so that no large numbers cancel:

    log w(n) = tilt (n - c) - nu [(n + 1/2) log((n + 1) / (c + 1)) - (n - c) + s(n + 1)],

where s is the error of Stirling's formula, and tilt = log lambda - nu log(c + 1). The mean is c where

    g(tilt) = log sum_{n > c} (n - c) w(n) - log sum_{n < c} (c - n) w(n) = 0.

The mean itself rises with the tilt in steps if nu is large, but g is nearly straight, with a slope of 1 or more.
Halley's method on it mostly takes one or two steps.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from pmglm.arrays import Real
from pmglm.families.at import At
from pmglm.numerics import ops
from pmglm.numerics.expression import Table
from pmglm.numerics.windows import FALL, Window, stirling_error_of_whole, window

_MOST_STEPS = 3
_SETTLED = 0.03  # a step from so small a g leaves less than its cube, which the last step squares
_LEAST_LOG_MEAN = -600.0
_MOST_TERMS = 1024
_UNSPREAD = 256.0
_TABLED = 96.0
_LOG_FACTORIALS = Table(special.gammaln(np.arange(_TABLED + 1) + 1))
_MOST_SUMMED = 4096  # for the CDF; more terms than this are taken in runs, by the midpoint rule


def _log_factorial(n: Real, centre: Real, log_ratio: Real) -> Real:
    """The bracket above, given log((n + 1) / (c + 1))."""
    return (n + 0.5) * log_ratio - (n - centre) + stirling_error_of_whole(n + 1)


def log_weight(n: Real, centre: Real, tilt: Real, nu: Real) -> Real:
    """log w(n), for an n that is over 1e-16 of the centre."""
    return tilt * (n - centre) - nu * _log_factorial(n, centre, ops.log1p((n - centre) * (1 / (centre + 1))))


type _Node = tuple[Real, Real]  # n - c, and the weight


def _plain_node(n: Real, centre: Real, level: Real, slope: Real, nu: Real) -> _Node:
    """Where counts are small: log w(n) = level + slope n - nu log n!, from a table."""
    return n - centre, ops.exp(level + slope * n - nu * ops.lookup(_LOG_FACTORIALS, ops.minimum(n, _TABLED)))


def _any_node(j: Real, first: Real, stride: Real, centre: Real, top: Real, tilt: Real, nu: Real) -> _Node:
    """The j-th of a `Window`.

    A small nu makes a long tail that is not clear of 0, so that no one stride would do. There the nodes are
    n(j) = j + (j / 256)^32, which are the whole numbers at first and then spread out smoothly, with the weights n'(j).
    """
    spread = (((((j / _UNSPREAD) ** 2) ** 2) ** 2) ** 2) ** 2
    n, width = first + stride * j + spread, stride + 32 * spread / ops.maximum(j, 1.0)
    return n - centre, width * ops.exp(log_weight(n, centre, tilt, nu) - top)


def _sides(x: Real, weight: Real) -> list[Real]:
    """The terms of g's two sums, each with its first two derivatives by the tilt."""
    above, below = ops.maximum(x, 0.0) * weight, ops.maximum(-x, 0.0) * weight
    return [above, above * x, above * x * x, below, below * x, below * x * x]


def _moments(x: Real, weight: Real) -> list[Real]:
    return [weight, weight * x, weight * x * x, weight * x * x * x]


@dataclass(frozen=True, eq=False)
class _Nodes:
    """The n over which to sum."""

    centre: Real
    window: Window

    @classmethod
    def around(cls, centre: Real, nu: Real) -> "_Nodes":
        first, stride, last = window(centre + 1, nu, 0.0)
        longest = (FALL + 4) * (centre + 0.5)  # no tail is longer than the geometric's
        return cls(centre, Window(first, stride, ops.minimum(last, longest)))

    def sums(
        self, terms: Callable[[Real, Real], list[Real]], wanted: Real, top: Real, tilt: Real, nu: Real
    ) -> list[Real]:
        """Of the terms, given n - c and w(n) / exp(top). A row takes one kind of node, and the other loop is empty."""
        centre, (first, stride, last) = self.centre, self.window
        count = ops.minimum(self.window.count, _UNSPREAD * ops.exp(ops.log(last) / 32) + 1)
        few = ops.where(wanted & (last < _TABLED), last + 1, 0.0)
        many = ops.where(wanted & (last >= _TABLED), ops.minimum(count, _MOST_TERMS), 0.0)
        log_size = ops.log1p(centre)
        level = nu * (log_size / 2 - centre - 1 + ops.LOG_ROOT_2PI) - tilt * centre - top
        plain = [ops.where(few > 0, x, 0.0) for x in (level, tilt + nu * log_size, nu)]
        found = ops.series(lambda *given: terms(*_plain_node(*given)), few, centre, *plain)
        more = ops.series(lambda *given: terms(*_any_node(*given)), many, first, stride, centre, top, tilt, nu)
        return [a + b for a, b in zip(found, more, strict=True)]


def _run(j: Real, start: Real, step: Real, centre: Real, tilt: Real, nu: Real, log_sum: Real) -> list[Real]:
    return [abs(step) * ops.exp(log_weight(start + step * j, centre, tilt, nu) - log_sum)]


def _start(mean: Real, log_mean: Real, nu: Real) -> Real:
    """A tilt near the right one.

    lambda = mu (mu + b)^(nu - 1) is exact at nu = 1, with b = 1 as nu or mu goes to 0, and with b = 1/2 as mu grows.
    If nu is so large that the whole numbers next to mu hold the mass, their odds settle it, unless mu is nearly whole.
    """
    b = 1 - mean * nu / (1 + nu + 2 * mean * nu)
    smooth = log_mean - ops.log(mean + b) + nu * ops.log1p((b - 1) / (mean + 1))
    below = ops.rint(mean - 0.5)
    share, step = mean - below, nu * ops.log((below + 1) / (mean + 1))
    odds = ops.where(below < 1, log_mean, ops.log(share)) - ops.log(1 - share)
    reach = nu / 2 * ops.log1p(1 / (below + 1)), nu / 2 * ops.log1p(1 / below)
    return ops.where(nu > 4 * (mean + 1), step + ops.minimum(ops.maximum(odds, -reach[1]), reach[0]), smooth)


@dataclass(frozen=True, eq=False)
class Tilted:
    """The distribution with a given mean and nu: log Pr(n) = log w(n) - log_sum."""

    centre: Real
    tilt: Real
    nu: Real
    log_sum: Real
    variance: Real
    first: Real  # of the n that have any probability to speak of
    last: Real

    @classmethod
    def at(cls, at: At) -> "Tilted":
        log_mean, nu = ops.maximum(at["mu"].log, _LEAST_LOG_MEAN), at["nu"].value
        mean = ops.exp(log_mean)
        centre, power = ops.held(mean), ops.held(nu)
        nodes, tilt = _Nodes.around(centre, power), _start(centre, ops.held(log_mean), power)
        top, going = log_weight(ops.rint(centre), centre, tilt, power), centre > 0
        for _ in range(_MOST_STEPS):
            up, up1, up2, down, down1, down2 = nodes.sums(_sides, going, top, tilt, power)
            g, slope = ops.log(up / down), up1 / up - down1 / down
            bend = up2 / up - (up1 / up) ** 2 - down2 / down + (down1 / down) ** 2
            step = g / slope / ops.maximum(1 - g * bend / (2 * slope**2), 0.5)
            tilt, going = ops.where(going, tilt - step, tilt), going & (abs(g) > _SETTLED)
        # The last step, which alone is differentiated, solves k1 + k2 step + k3 step^2 / 2 = mu in the cumulants k.
        tilt, top = ops.held(tilt), ops.held(top)
        total, *sums = nodes.sums(_moments, centre > 0, top, tilt, nu)
        m1, m2, m3 = (each / total for each in sums)
        k2, k3 = m2 - m1**2, m3 - 3 * m1 * m2 + 2 * m1**3
        step = (mean - centre - m1) / k2
        step = step - k3 / k2 * step**2 / 2
        log_sum = top + ops.log(total) + step * (m1 + k2 * step / 2)
        tilt = tilt + step + (at["mu"].log - log_mean)
        return cls(centre, tilt, nu, log_sum, k2 + k3 * step, nodes.window.first, nodes.window.last)

    def log_mass(self, y: Real) -> Real:
        x, size = y - self.centre, self.centre + 1
        log_ratio = ops.where(x < -size / 2, ops.log((y + 1) / size), ops.log1p(x / size))
        return self.tilt * x - self.nu * _log_factorial(y, self.centre, log_ratio) - self.log_sum

    @property
    def mode(self) -> Real:
        """The whole part of lambda^(1 / nu)."""
        return ops.rint((self.centre + 1) * ops.exp(self.tilt / self.nu) - 0.5)

    def cdf(self, y: Real) -> Real:
        """From the sum over the tail that lies away from the mean."""
        low = y < self.centre
        span = ops.where(low, y + 1 - ops.maximum(ops.minimum(self.first, y - 40), 0.0), ops.rint(self.last - y) + 1)
        count = ops.minimum(span, _MOST_SUMMED)
        step = ops.where(low, -1.0, 1.0) * ops.maximum(span / _MOST_SUMMED, 1.0)
        (tail,) = ops.series(_run, count, y + 0.5 + step / 2, step, self.centre, self.tilt, self.nu, self.log_sum)
        return ops.where(low, tail, 1 - tail)
