"""Smooth functions that are known at even steps, written in `ops`."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import interpolate

from pmglm.arrays import Floats, Real
from pmglm.numerics import ops
from pmglm.numerics.expression import Table

_DEGREE = 5


@dataclass(frozen=True)
class Spline:
    """The quintic spline through some values, which goes on as a straight line beyond them."""

    low: float
    high: float
    step: float
    pieces: Table  # 0, 1, 2, ...
    coefficients: tuple[Table, ...]  # by piece, in the share of a step from its start; highest power first
    end_slopes: tuple[float, float]

    @classmethod
    def through(cls, x: Floats, y: Floats) -> Self:
        """For x that rise by even steps."""
        knots, step = np.arange(len(x), dtype=float), float(x[-1] - x[0]) / (len(x) - 1)
        curve = interpolate.make_interp_spline(knots, y, _DEGREE)
        coefficients = tuple(Table(curve(knots, k) / np.prod(range(1, k + 1))) for k in range(_DEGREE, -1, -1))
        first, last = (curve(knots[[0, -1]], 1) / step).tolist()
        return cls(float(x[0]), float(x[-1]), step, Table(knots), coefficients, (first, last))

    def within(self, x: Real) -> Real:
        """The nearest point that lies among the values."""
        return ops.where(x < self.low, self.low, ops.where(x > self.high, self.high, x))

    def _polynomial(self, x: Real, derivative: bool) -> Real:
        place = (self.within(x) - self.low) * (1 / self.step)
        share, total = place - ops.lookup(self.pieces, place), 0.0
        for power, table in zip(range(_DEGREE, derivative - 1, -1), self.coefficients, strict=False):
            term = ops.lookup(table, place) * (power / self.step if derivative else 1)
            total = term if power == _DEGREE else total * share + term
        return total

    def __call__(self, x: Real) -> Real:
        return self._polynomial(x, False) + ops.where(x < self.low, *self.end_slopes) * (x - self.within(x))

    def slope(self, x: Real) -> Real:
        return self._polynomial(x, True)
