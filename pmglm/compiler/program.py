"""A log density put together from stages that are already compiled, so that a new model compiles nothing."""

import functools
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from pmglm.arrays import Floats, Ints, Real
from pmglm.compiler import machine
from pmglm.compiler.conditional import Conditional
from pmglm.compiler.density import Density
from pmglm.compiler.derivatives import gradient
from pmglm.compiler.kernel import Kernel, compile_kernel
from pmglm.compiler.shards import Rows
from pmglm.numerics.expression import Expr, lift, symbol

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
        self._stages: list[machine.Stage] = []
        self._runs, self._shards = 0, 1

    def _add(self, fields: machine.Fields, new: int) -> Ints:
        """Append a stage that fills this many new cells."""
        self._stages.append(machine.stage_of(fields))
        self.cells += new
        return np.arange(self.cells - new, self.cells)

    def dense(self, matrix: Floats, cells: Ints, shift: Real = 0.0) -> Ints:
        """`shift + matrix @ cells`, for consecutive cells."""
        size = len(matrix)
        shift = np.broadcast_to(shift, size)
        return self._add(machine.Dense(self.cells, size, cells[0], len(cells), matrix, shift), size)

    def solve(self, lower: sparse.csr_array, cells: Ints) -> Ints:
        """x such that `x + lower @ x = cells`, for a matrix whose entries are all below its diagonal."""
        both = sparse.hstack([sparse.eye_array(len(cells)), -lower], format="csr")
        return self.sparse(both, np.concatenate([cells, self.cells + np.arange(len(cells))]))

    def sparse(self, matrix: sparse.csr_array, cells: Ints, shift: Real = 0.0) -> Ints:
        """`shift + matrix @ cells`."""
        return self._linear(matrix.indptr, cells[matrix.indices], matrix.data, shift)

    def recurrence(self, terms: Ints, factors: Ints, divides: bool = False) -> Ints:
        """Each cell is its term, plus its factor times the cell before it, or divided by that."""
        return self._add(machine.Recurrence(self.cells, len(terms), terms, factors, int(divides)), len(terms))

    def combine(self, cells: Ints, weights: Floats) -> Ints:
        """The one cell `weights @ cells`."""
        return self._linear(np.array([0, len(cells)]), cells, weights, 0.0)

    def gather(self, cells: Ints) -> Ints:
        """Consecutive copies of the cells, and then the constants 0 and 1."""
        starts = np.minimum(np.arange(len(cells) + 3), len(cells))
        return self._linear(starts, cells, np.ones(len(cells)), np.arange(len(cells) + 2) > len(cells))

    def _linear(self, starts: Ints, cells: Ints, weights: Floats, shift: Real) -> Ints:
        size = len(starts) - 1
        return self._add(machine.Sparse(self.cells, size, starts, cells, weights, np.broadcast_to(shift, size)), size)

    def largest(self, cells: Ints, width: int | None = None) -> Ints:
        """The largest of consecutive cells, or of each run of `width` of them."""
        size = len(cells) // (width := width or len(cells))
        return self._add(machine.Largest(out=self.cells, size=size, first=cells[0], width=width), size)

    def map(self, stage: Map, inputs: Sequence[Any], data: Mapping[str, Real]) -> Ints:
        """The stage on each element of the inputs, which broadcast. A row of cells for each output."""
        cells = np.array(np.broadcast_arrays(*inputs))
        size = cells.shape[1]
        columns = np.array([np.broadcast_to(column, size) for column in stage.kernel.columns(data)])
        self._runs = max(self._runs, len(cells) + stage.outputs + len(columns) + stage.kernel.outputs)
        fields = machine.Elementwise(
            out=self.cells,
            size=size,
            kernel=stage.kernel.code.address,
            inputs=len(cells),
            outputs=stage.outputs,
            columns=len(columns),
            cells=cells,
            data=columns,
        )
        return self._add(fields, size * stage.outputs).reshape(stage.outputs, size)

    def conditional(self, matrix: Floats, t: Ints, q: Ints, z: Ints) -> Ints:
        """u, as `conditional.py` defines it, with its log density."""
        size, first = len(matrix), self.gather(np.concatenate([t, q, z]))[0]
        return self._add(Conditional(self.cells, size, first, matrix), 2 * size + size * (size + 1) // 2)[:size]

    def rows(self, stage: Rows) -> None:
        """Add the sum of a kernel over rows, as from `Tiles.stage`."""
        self._shards = max(self._shards, stage.shards)
        self._add(stage, 0)

    def finish(self, reported: Ints) -> Density:
        """The density, whose `report` gives these cells."""
        listing = machine.Listing(
            length=len(self._stages),
            stages=tuple(self._stages),
            cells=self.cells,
            runs=self._runs,
            reported=len(reported),
            reported_cells=reported,
            run=machine.run().address,
        )
        return Density(self.size, listing, self._shards)
