"""Rows packed into tiles, so that one pass through memory gives predictors, log-likelihood and gradient."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from pmglm.arrays import Floats, Ints, Real
from pmglm.compiler.kernel import Kernel
from pmglm.compiler.records import Packed
from pmglm.compiler.shards import PredictorPlan, Rows, heights, shard
from pmglm.compiler.vector import TILE

_SHARD = 2**19  # stored numbers in a shard: enough work to be worth handing to a thread
_MOST_SHARDS = 16


@dataclass(frozen=True, eq=False)
class Sum:
    """How a linear predictor is made from a vector of coefficients, which the integers here index."""

    intercept: int
    dense: Sequence[tuple[int, Floats, Real]]  # coefficient, column, and what to subtract from the column
    coded: Sequence[tuple[int, Ints, Floats]]  # first coefficient, each row's step from there, column

    @property
    def plan(self) -> PredictorPlan:
        slopes = np.array([coefficient for coefficient, _, _ in self.dense])
        firsts = np.array([first for first, _, _ in self.coded])
        return PredictorPlan(self.intercept, len(slopes), slopes, len(firsts), firsts)

    def take(self, rows: Ints) -> "Sum":
        dense = [(j, x[rows], np.broadcast_to(centre, len(x))[rows]) for j, x, centre in self.dense]
        return Sum(self.intercept, dense, [(first, codes[rows], x[rows]) for first, codes, x in self.coded])

    def without(self, first: int, count: int) -> "Sum":
        """Less the coded column that starts at `first`, in a vector that is shorter after that place by `count`."""

        def moved(j: int) -> int:
            return j - count * (j > first)

        coded = [(moved(j), codes, x) for j, codes, x in self.coded if j != first]
        return Sum(moved(self.intercept), [(moved(j), x, centre) for j, x, centre in self.dense], coded)


class Tiles:
    """The sums' columns and the kernel's data, in the layout of `Rows`. They never change, so programs share them.

    Data that are single numbers are not stored with the rows, and each program may give its own.
    """

    def __init__(self, size: int, sums: Sequence[Sum], kernel: Kernel, data: Mapping[str, Real]) -> None:
        self.size, self._kernel, self._plans = size, kernel, [item.plan for item in sums]
        self._first_row = {name: value[:1] if np.ndim(value) else value for name, value in data.items()}
        varying = {place: column for place, column in enumerate(kernel.columns(data)) if np.ndim(column)}
        self._places = np.array(list(varying))
        count, coded = -(-size // TILE), sum(len(item.coded) for item in sums)
        stored = sum(len(item.dense) for item in sums) + coded + len(varying)
        spare = np.zeros(count * stored * TILE + 8)
        start = -spare.ctypes.data % 64 // 8  # whole cache lines
        self.columns = spare[start : start + spare.size - 8].reshape(count, stored, TILE)
        self.codes = np.zeros((count, coded, TILE), dtype=np.uint32)
        self.shards = int(np.clip(self.columns.size // _SHARD, 1, _MOST_SHARDS))
        next_column, next_codes = iter(self.columns.swapaxes(0, 1)), iter(self.codes.swapaxes(0, 1))
        for item in sums:
            for _, column, centre in item.dense:
                self._fill(next(next_column), column - centre)
            for _, codes, column in item.coded:
                self._fill(next(next_column), column)
                self._fill(next(next_codes), codes)
        for column in varying.values():
            self._fill(next(next_column), column)

    def stage(self, coefficients: Ints, constants: Mapping[str, float]) -> Rows:
        """The stage for these consecutive cells, with these in place of the data's single numbers."""
        data = self._kernel.columns({**self._first_row, **constants})
        return Rows(
            size=self.size,
            first=coefficients[0],
            width=len(coefficients),
            kernel=self._kernel.code.address,
            shard=shard().address,
            shards=self.shards,
            predictors=len(self._plans),
            plans=self._plans,
            stored=self.columns.shape[1],
            columns=self.columns,
            coded=self.codes.shape[1],
            codes=self.codes,
            data=len(data),
            constants=np.array([0.0 if np.ndim(column) else column for column in data]),
            varying=len(self._places),
            places=self._places,
        )

    def heights(self, coefficients: Floats) -> Floats:
        """The kernel's sum at each row of coefficients, without the gradient and in one pass through memory."""
        count, width = coefficients.shape
        vectors = np.zeros((count + -count % 4, width + 2))
        vectors[:count, :width], vectors[:, -1], out = coefficients, 1.0, np.zeros(len(vectors))
        rows = Packed(self.stage(np.arange(vectors.shape[1]), {})._replace(kernel=self._kernel.without_gradient))
        heights()(rows.address, len(out), vectors.ctypes.data, out.ctypes.data)
        return out[:count]

    def _fill(self, target: np.ndarray, column: Real) -> None:
        column, whole = np.broadcast_to(column, self.size), self.size // TILE
        target[:whole] = column[: whole * TILE].reshape(whole, TILE)
        target[whole:, : self.size % TILE] = column[whole * TILE :]
