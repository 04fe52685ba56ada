"""A log hazard that is a linear spline in log time, and constant before its first knot and after its last.

Between two knots the hazard is a power of time, as a Weibull's is. So the cumulative hazard and its inverse are in
closed form, and the likelihood needs no quadrature. It is concave in the spline, which needs no constraint. Nor does
the hazard before a late entry matter, as it does to a spline of the log cumulative hazard.
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pmglm.arrays import Real
from pmglm.families.at import At, Linked
from pmglm.families.kernels import quickly
from pmglm.families.variates import polynomial
from pmglm.numerics import ops

_NODES = 10
_SPENT = 20.0  # a cumulative hazard beyond which nothing is left of a piece's mass


class Piece(NamedTuple):
    """The spline from one knot on. Time is in units of the reference knot, and the hazard in units of that there."""

    start: Real  # log t
    slope: Real
    height: Real  # log h
    rate: Real  # t h, the slope of H in log t
    total: Real  # H


def _growth(z: Real) -> Real:
    """(exp(z) - 1) / z, to 13 digits. Not by expm1, since a kernel needs exp(z) anyway."""
    near = abs(z) < 2e-3
    return ops.where(
        near, polynomial(z, [1, 1 / 2, 1 / 6, 1 / 24, 1 / 120]), (ops.exp(z) - 1) / ops.where(near, 1.0, z)
    )


def _off_zero(power: Real) -> Real:
    return ops.where(abs(power) < 1e-12, 1e-12, power)


def _clip(x: Real, low: Real, high: Real) -> Real:
    return ops.where(x < low, low, ops.where(x > high, high, x))


@dataclass(frozen=True, eq=False)
class Baseline:
    pieces: list[Piece]  # the last has no end

    @classmethod
    def of(cls, knots: Sequence[Real], reference: int, slopes: Sequence[Real]) -> "Baseline":
        """From the log of each knot, which is 0 at the reference, and the slope between each two.

        Over a width d from a knot, H gains t h d (exp(z) - 1) / z, where z = (slope + 1) d.
        """
        count = len(slopes)
        heights, rates, gains = {reference: 0.0}, {reference: 1.0}, {}
        steps = [(j, j + 1) for j in range(reference, count)] + [(j, j - 1) for j in range(reference, 0, -1)]
        for near, far in steps:
            slope, width = slopes[min(near, far)], knots[far] - knots[near]
            z = (slope + 1) * width
            heights[far], rates[far] = heights[near] + slope * width, rates[near] * ops.exp(z)
            gains[min(near, far)] = rates[near] * abs(width) * _growth(z)
        pieces, total = [], rates[0]
        for j, slope in enumerate([*slopes, 0.0]):
            pieces.append(Piece(knots[j], slope, heights[j], rates[j], total))
            total = total + gains.get(j, 0.0)
        return cls(pieces)

    def _last(self, field: str, value: Real) -> Piece:
        """The last piece in which this field is at most the value, or else the first."""

        def later(found: Piece, piece: Piece) -> Piece:
            reached = value >= getattr(piece, field)
            return Piece(*(ops.where(reached, new, old) for new, old in zip(piece, found, strict=True)))

        return functools.reduce(later, self.pieces)

    def hazard(self, log_time: Real) -> tuple[Real, Real]:
        """log h and H."""
        piece, first = self._last("start", log_time), self.pieces[0]
        early = log_time < first.start
        width = ops.where(early, 0.0, log_time - piece.start)
        total = piece.total + piece.rate * width * _growth((piece.slope + 1) * width)
        return piece.height + piece.slope * width, total * ops.exp(ops.where(early, log_time - first.start, 0.0))

    def log_time(self, total: Real) -> Real:
        """The inverse of H."""
        piece, first = self._last("total", total), self.pieces[0]
        power = _off_zero(piece.slope + 1)
        later = piece.start + ops.log1p(power * (total - piece.total) / piece.rate) / power
        return ops.where(total < first.total, first.start + ops.log(total / first.total), later)

    def moments(self, level: Real, low: Real, high: Real) -> tuple[Real, Real]:
        """The mean and the variance of the time in (low, high], when the hazard is `level` times the baseline.

        Each piece is integrated by Gauss and Legendre's rule, as far as it has any mass. The error is about 1e-5.
        """
        first, last = self.pieces[0], self.pieces[-1]
        times = [ops.exp(piece.start) for piece in self.pieces]
        spans = zip([first._replace(slope=0.0), *self.pieces], [0.0, *times], [*times, math.inf], strict=True)
        sums, spent = [0.0, 0.0, 0.0], 0.0
        for k, (piece, begin, end) in enumerate(spans):
            start, outer = _clip(low, begin, end), k == 0 or piece is last
            inputs = {"start": start, "stop": _clip(high, begin, end), "low": low, "spent": spent, "level": level}
            inputs |= {"knot": piece.start, "slope": piece.slope, "height": piece.height}
            *more, spent = quickly(_Span(outer), "sums", At({k: Linked(v) for k, v in inputs.items()}, {}))
            sums = [total + part for total, part in zip(sums, more, strict=True)]
        excess, square = sums[1] / sums[0], sums[2] / sums[0]
        return low + excess, square - excess * excess


@dataclass(frozen=True)
class _Span:
    """Part of one piece. Where the hazard is `constant` it is integrated over time, and elsewhere over log time."""

    constant: bool

    def sums(self, at: At) -> list[Real]:
        """The integrals of (t - low)^k f(t) / S(low) for k = 0, 1, 2; and the hazard spent since `low`, at its end."""
        start, stop, low, spent, level, knot, slope, height = (p.eta for p in at.parameters.values())
        if self.constant:
            rate, width = level * ops.exp(height), stop - start
            reach = _SPENT / rate
        else:
            power, width = _off_zero(slope + 1), ops.log(stop / start)
            rate = level * start * ops.exp(height + slope * (ops.log(start) - knot))
            reach = ops.where(power * _SPENT > -rate, ops.log1p(power * _SPENT / rate) / power, math.inf)
        reach, sums = ops.where(reach < width, reach, width), [0.0, 0.0, 0.0]
        for node, weight in np.transpose(np.polynomial.legendre.leggauss(_NODES + 6 * self.constant)).tolist():
            d = reach * ((node + 1) / 2)
            if self.constant:
                mass, excess = ops.exp(-rate * d), start - low + d
            else:
                mass = ops.exp(power * d - rate / power * ops.expm1(power * d))
                excess = start - low + start * ops.expm1(d)
            mass = weight / 2 * mass
            sums = [sums[0] + mass, sums[1] + mass * excess, sums[2] + mass * excess * excess]
        gain = rate * (width if self.constant else ops.expm1(power * width) / power)
        factor = rate * reach * ops.exp(-spent)
        return [*(ops.where(factor > 0, factor * total, 0.0) for total in sums), spent + gain]
