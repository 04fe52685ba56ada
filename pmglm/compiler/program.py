"""A log density put together from stages that are already compiled, so that a new model compiles nothing."""

import contextlib
import ctypes
import functools
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from pmglm.arrays import Floats, Ints, Real
from pmglm.compiler import machine
from pmglm.compiler.derivatives import gradient
from pmglm.compiler.kernel import Kernel, compile_kernel
from pmglm.compiler.tiles import Tiles
from pmglm.numerics.expression import Expr, lift, symbol

_ADDRESS = ctypes.c_int64

type Function = Callable[[Any, Sequence[Expr], Mapping[str, Expr]], tuple[Sequence[Real], Real]]
"""`function(option, inputs, data)` gives its outputs, and its term of the log density."""


@dataclass(frozen=True)
class Map:
    """An elementwise stage. Its kernel gives the outputs, the log density, and the inputs' adjoints."""

    kernel: Kernel
    outputs: int


@functools.cache
def traced(function: Function, option: Hashable, inputs: int, data: tuple[str, ...] = ()) -> Map:
    """The stage for a function written in `ops`."""
    variables = [symbol(f"variable {k}") for k in range(inputs)]
    outputs, log_density = function(option, variables, {name: symbol(name) for name in data})
    adjoints = [symbol(f"adjoint {k}") for k in range(len(outputs))]
    total = sum((adjoint * output for adjoint, output in zip(adjoints, outputs, strict=True)), lift(log_density))
    results = [*outputs, log_density, *gradient(total, variables)]
    return Map(compile_kernel([*variables, *adjoints], results), len(outputs))


class Program:
    """Stages over numbered cells, of which the first hold the point. Each method returns its new cells."""

    def __init__(self, size: int) -> None:
        self.size = self.cells = size
        self._stages: list[list[Any]] = []
        self._runs = 0

    def _stage(self, kind: int, new: int, *fields: Any) -> Ints:
        self._stages.append([kind, self.cells, *fields])
        self.cells += new
        return np.arange(self.cells - new, self.cells)

    def dense(self, matrix: Floats, cells: Ints, shift: Real = 0.0) -> Ints:
        """`shift + matrix @ cells`, for consecutive cells."""
        count = len(matrix)
        return self._stage(machine.DENSE, count, count, cells[0], len(cells), _doubles(matrix), _doubles(shift, count))

    def sparse(self, matrix: sparse.csr_array, cells: Ints, shift: Real = 0.0) -> Ints:
        """`shift + matrix @ cells`."""
        return self._linear(matrix.indptr, cells[matrix.indices], matrix.data, shift)

    def combine(self, cells: Ints, weights: Floats) -> Ints:
        """The one cell `weights @ cells`."""
        return self._linear(np.array([0, len(cells)]), cells, weights, 0.0)

    def gather(self, cells: Ints) -> Ints:
        """Consecutive copies of the cells, and then the constants 0 and 1."""
        starts = np.minimum(np.arange(len(cells) + 3), len(cells))
        return self._linear(starts, cells, np.ones(len(cells)), np.arange(len(cells) + 2) > len(cells))

    def _linear(self, starts: Ints, cells: Ints, weights: Floats, shift: Real) -> Ints:
        count = len(starts) - 1
        fields = (_integers(starts), _integers(cells), _doubles(weights), _doubles(shift, count))
        return self._stage(machine.SPARSE, count, count, *fields)

    def largest(self, cells: Ints) -> Ints:
        """The largest of consecutive cells."""
        return self._stage(machine.LARGEST, 1, len(cells), cells[0])

    def map(self, stage: Map, inputs: Sequence[Any], data: Mapping[str, Real]) -> Ints:
        """The stage on each element of the inputs, which broadcast. A row of cells for each output."""
        cells = _integers(np.broadcast_arrays(*inputs))
        size = cells.shape[1]
        columns = _doubles([np.broadcast_to(column, size) for column in stage.kernel.columns(data)])
        self._runs = max(self._runs, len(cells) + stage.outputs + len(columns) + stage.kernel.outputs)
        fields = (size, stage.kernel.code.address, len(cells), stage.outputs, len(columns), cells, columns)
        return self._stage(machine.MAP, size * stage.outputs, *fields).reshape(stage.outputs, size)

    def rows(self, tiles: Tiles, coefficients: Ints) -> None:
        """Add the sum of the tiles' kernel over the rows. The coefficients are consecutive cells."""
        shape = (tiles.parts, tiles.data, tiles.columns.shape[1], tiles.codes.shape[1])
        arrays = (tiles.columns, tiles.codes, _integers(tiles.plan))
        head = (machine.ROWS, tiles.size, tiles.shards, tiles.kernel.code.address, len(coefficients) + 1)
        self._stages.append([*head, *shape, *arrays, machine.shard().address, 0, coefficients[0]])

    def finish(self, reported: Ints) -> "Density":
        """The density, whose `report` gives these cells."""
        header = [len(self._stages), self.cells, self._runs, len(reported), _integers(reported), machine.run().address]
        return Density(self.size, len(reported), [header, *self._stages])


def _doubles(values: Any, size: int | None = None) -> Floats:
    return np.ascontiguousarray(values if size is None else np.broadcast_to(values, size), dtype=np.float64)


def _integers(values: Any) -> Ints:
    return np.ascontiguousarray(values, dtype=np.int64)


class Density:
    """A finished program. `table` is what the machine's C functions take."""

    def __init__(self, size: int, reported: int, rows: list[list[Any]]) -> None:
        self.size, self.reported, self._rows = size, reported, rows  # the rows keep their arrays alive
        self.table = np.zeros((len(rows), machine.ROW), dtype=np.int64)
        for target, row in zip(self.table, rows, strict=True):
            target[: len(row)] = [item.ctypes.data if isinstance(item, np.ndarray) else item for item in row]
        self._run = ctypes.CFUNCTYPE(*[_ADDRESS] * 6)(machine.run().address)
        self._pool: ThreadPoolExecutor | None = None

    def __call__(self, point: Floats) -> tuple[float, Floats]:
        """The log density, which is -inf wherever it or its gradient is not finite, and the gradient."""
        buffer = np.empty(2 * self.size + 1)
        buffer[: self.size] = point
        start = buffer.ctypes.data
        arguments = (self.size, start, start + 8 * self.size, start + 16 * self.size, self.table.ctypes.data)
        # Off the main thread, Ctrl-C cannot land inside `spread`, whose exceptions the machine would not see.
        if self._pool:
            self._pool.submit(self._run, *arguments).result()
        else:
            self._run(*arguments)
        return float(buffer[-1]), buffer[self.size : -1]

    def report(self, point: Floats) -> Floats:
        """The reported cells at a point."""
        point, out = _doubles(point, self.size), np.empty(self.reported)
        self._run(self.size, point.ctypes.data, out.ctypes.data, 0, self.table.ctypes.data)
        return out

    @contextlib.contextmanager
    def threads(self, count: int, callers: int = 1) -> Iterator[None]:
        """Spread the rows over `count` threads, if they outnumber the callers and there are enough rows."""
        stage = next((row for row in self.table[1:] if row[0] == machine.ROWS and row[2] > 1), None)
        if stage is None or count <= callers:
            yield
            return
        shard = ctypes.CFUNCTYPE(None, *[_ADDRESS] * 4)(machine.shard().address)
        shards, stride = int(stage[2]), 8 * int(stage[4])
        hands = min(shards, -(-count // callers))

        def share(row: int, values: int, memory: int, hand: int) -> None:
            for number in range(hand, shards, hands):
                shard(row, values, memory + number * stride, number)

        def spread(row: int, values: int, memory: int) -> None:
            others = [helpers.submit(share, row, values, memory, hand) for hand in range(1, hands)]
            share(row, values, memory, 0)
            for other in others:
                other.result()

        callback = ctypes.CFUNCTYPE(None, *[_ADDRESS] * 3)(spread)
        try:
            with ThreadPoolExecutor((hands - 1) * callers) as helpers, ThreadPoolExecutor(1) as self._pool:
                stage[13] = ctypes.cast(callback, ctypes.c_void_p).value
                yield
        finally:
            self._pool, stage[13] = None, 0
