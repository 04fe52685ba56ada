"""Rows packed into tiles, so that one pass through memory gives predictors, log-likelihood and gradient."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pmglm.arrays import Floats, Ints, Real
from pmglm.compiler.kernel import Kernel
from pmglm.compiler.vector import TILE

_SHARD = 2**19  # stored numbers in a shard: enough work to be worth handing to a thread
_MOST_SHARDS = 16


@dataclass(frozen=True, eq=False)
class Sum:
    """How a linear predictor is made from a vector of coefficients, which the integers here index."""

    intercept: int
    dense: Sequence[tuple[int, Floats, Real]]  # coefficient, column, and what to subtract from the column
    coded: Sequence[tuple[int, Ints, Floats]]  # first coefficient, each row's step from there, column


class Tiles:
    """The sums' columns and then the kernel's data, TILE rows at a time, and within a tile column by column."""

    def __init__(self, size: int, sums: Sequence[Sum], kernel: Kernel, data: Sequence[Real]) -> None:
        self.size, self.kernel, self.parts, self.data = size, kernel, len(sums), len(data)
        count, slots = -(-size // TILE), sum(len(item.coded) for item in sums)
        stored = sum(len(item.dense) for item in sums) + slots + len(data)
        spare = np.zeros(count * stored * TILE + 8)
        start = -spare.ctypes.data % 64 // 8  # whole cache lines
        self.columns = spare[start : start + spare.size - 8].reshape(count, stored, TILE)
        self.codes = np.zeros((count, slots, TILE), dtype=np.uint32)
        self.shards = int(np.clip(self.columns.size // _SHARD, 1, _MOST_SHARDS))
        self.plan: list[int] = []
        position, slot = 0, 0
        for item in sums:
            self.plan += [item.intercept, len(item.dense), len(item.coded)]
            self.plan += [entry[0] for entry in (*item.dense, *item.coded)]
            for _, column, centre in item.dense:
                self._fill(self.columns[:, position], column - centre)
                position += 1
            for _, codes, column in item.coded:
                self._fill(self.columns[:, position], column)
                self._fill(self.codes[:, slot], codes)
                position, slot = position + 1, slot + 1
        self.set_data(data)

    def set_data(self, data: Sequence[Real]) -> None:
        """Replace the kernel's data columns."""
        for k, column in enumerate(data):
            self._fill(self.columns[:, k - self.data], column)

    def _fill(self, target: np.ndarray, column: Real) -> None:
        column, whole = np.broadcast_to(column, self.size), self.size // TILE
        target[:whole] = column[: whole * TILE].reshape(whole, TILE)
        target[whole:, : self.size % TILE] = column[whole * TILE :]
