"""The compiled interpreter of a `Program`. It is compiled once, whatever the model.

A program works on numbered *cells*, of which the first hold the point. Each cell has a value, and an *adjoint*:
the log density's derivative by that value. The stages run forwards, each filling new cells from earlier ones,
and then backwards, each adding to its inputs' adjoints by the chain rule. That is reverse-mode differentiation,
and the point's adjoints are the gradient. The terms of the log density are added up on the way back.

Each kind of stage is a record, which `program.py` writes, and the function beneath it, which runs it. Each run
allocates its own values, adjoints and one tile, and only reads the program, so threads may share one.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from numba import types
from numba.extending import register_jitable

from pmglm.arrays import Floats, Ints
from pmglm.compiler.conditional import Conditional, condition_backwards, condition_forwards
from pmglm.compiler.loops import FAST, add_multiple, dot, sum_of
from pmglm.compiler.native import BARE, Native, native
from pmglm.compiler.pointers import DOUBLES, call, doubles_at, free, malloc, shifted
from pmglm.compiler.records import read
from pmglm.compiler.shards import Rows, sum_rows
from pmglm.compiler.vector import TILE


class Dense(NamedTuple):
    """`size` cells from `out` on are `shift + matrix @ inputs`, for `width` consecutive inputs from `first` on."""

    out: int
    size: int
    first: int
    width: int
    matrix: Floats  # size x width
    shift: Floats


@register_jitable(**BARE)
def _dense(stage: Dense, values: Any, adjoints: Any, forward: bool) -> None:
    for r in range(stage.size):
        row = shifted(stage.matrix, r * stage.width)
        if forward:
            values[stage.out + r] = stage.shift[r] + dot(row, shifted(values, stage.first), stage.width)
        elif adjoints[stage.out + r] != 0:
            add_multiple(shifted(adjoints, stage.first), adjoints[stage.out + r], row, stage.width)


class Sparse(NamedTuple):
    """`size` cells from `out` on are `shift + matrix @ values`, for a matrix in compressed sparse rows.

    A row may read the cells of the rows before it, which solves a triangular system.
    """

    out: int
    size: int
    starts: Ints  # row r has the entries from starts[r] up to starts[r + 1]
    cells: Ints  # by entry, the cell that it multiplies
    weights: Floats
    shift: Floats


@register_jitable(**FAST)
def _sparse(stage: Sparse, values: Any, adjoints: Any, forward: bool) -> None:
    if forward:
        for r in range(stage.size):
            total = stage.shift[r]
            for k in range(stage.starts[r], stage.starts[r + 1]):
                total += stage.weights[k] * values[stage.cells[k]]
            values[stage.out + r] = total
    else:
        for r in range(stage.size - 1, -1, -1):
            adjoint = adjoints[stage.out + r]
            for k in range(stage.starts[r], stage.starts[r + 1]):
                adjoints[stage.cells[k]] += stage.weights[k] * adjoint


class Recurrence(NamedTuple):
    """`size` cells from `out` on are x[0] = a[0] and x[t] = a[t] + b[t] x[t - 1], or else a[t] + b[t] / x[t - 1]."""

    out: int
    size: int
    terms: Ints  # the cells of a
    factors: Ints  # and of b
    divides: int


@register_jitable(**BARE)
def _recurrence(stage: Recurrence, values: Any, adjoints: Any, forward: bool) -> None:
    x = shifted(values, stage.out)
    if forward:
        x[0] = last = values[stage.terms[0]]
        for t in range(1, stage.size):
            b = values[stage.factors[t]]
            x[t] = last = values[stage.terms[t]] + (b / last if stage.divides else b * last)
    else:
        adjoint = adjoints[stage.out + stage.size - 1]
        for t in range(stage.size - 1, 0, -1):
            b, by_factor = values[stage.factors[t]], 1 / x[t - 1] if stage.divides else x[t - 1]
            adjoints[stage.terms[t]] += adjoint
            adjoints[stage.factors[t]] += adjoint * by_factor
            adjoint = adjoints[stage.out + t - 1] + adjoint * (-b * by_factor**2 if stage.divides else b)
        adjoints[stage.terms[0]] += adjoint


class Largest(NamedTuple):
    """Each of `size` cells from `out` on is the largest of the next `width` consecutive cells from `first` on."""

    out: int
    size: int
    first: int
    width: int


@register_jitable(**BARE)
def _largest(stage: Largest, values: Any, adjoints: Any, forward: bool) -> None:
    for k in range(stage.size):
        best = first = stage.first + k * stage.width
        for cell in range(first, first + stage.width):
            if values[cell] > values[best]:
                best = cell
        if forward:
            values[stage.out + k] = values[best]
        else:
            adjoints[best] += adjoints[stage.out + k]


class Elementwise(NamedTuple):
    """A kernel on each of `size` elements, which gives `outputs` x `size` cells from `out` on, and a log density.

    The kernel's tile has a run of TILE numbers for each of these, in order:

        what it reads    the inputs, the outputs' adjoints, the data columns
        what it writes   the outputs, the log density, the inputs' adjoints
    """

    out: int
    size: int
    kernel: int  # its address
    inputs: int
    outputs: int
    columns: int
    cells: Ints  # inputs x size
    data: Floats  # columns x size


@register_jitable(**BARE)
def _elementwise(stage: Elementwise, values: Any, adjoints: Any, forward: bool, tile: Any) -> float:
    out, size, inputs, outputs = stage.out, stage.size, stage.inputs, stage.outputs
    if forward and outputs == 0:
        return 0.0
    output_adjoints = shifted(tile, inputs * TILE)
    data = shifted(output_adjoints, outputs * TILE)
    results = shifted(data, stage.columns * TILE)
    log_density = shifted(results, outputs * TILE)
    input_adjoints = shifted(log_density, TILE)
    total = 0.0
    for start in range(0, size, TILE):
        count = min(TILE, size - start)
        for i in range(count):
            for k in range(inputs):
                tile[k * TILE + i] = values[stage.cells[k * size + start + i]]
            for k in range(outputs):
                output_adjoints[k * TILE + i] = adjoints[out + k * size + start + i]
            for k in range(stage.columns):
                data[k * TILE + i] = stage.data[k * size + start + i]
        call(stage.kernel, (count, tile))
        for i in range(count):
            if forward:
                for k in range(outputs):
                    values[out + k * size + start + i] = results[k * TILE + i]
            else:
                total += log_density[i]
                for k in range(inputs):
                    adjoints[stage.cells[k * size + start + i]] += input_adjoints[k * TILE + i]
    return total


type Fields = Dense | Sparse | Recurrence | Largest | Elementwise | Conditional | Rows

_KINDS = (Dense, Sparse, Recurrence, Largest, Elementwise, Conditional, Rows)
_DENSE, _SPARSE, _RECURRENCE, _LARGEST, _ELEMENTWISE, _CONDITIONAL, _ROWS = range(len(_KINDS))


class Stage(NamedTuple):
    """One record of any kind, with the number that tells which."""

    kind: int
    fields: Sequence[Fields]


def stage_of(fields: Fields) -> Stage:
    return Stage(_KINDS.index(type(fields)), [fields])


class Listing(NamedTuple):
    """A whole program. The machine's C functions take its address."""

    length: int
    stages: Sequence[Stage]
    cells: int
    runs: int  # in the largest tile of an elementwise stage
    reported: int
    reported_cells: Ints
    run: int  # the address of `run()`
    spread: int = 0  # the address of a function that hands shards to threads, or 0: see `shards.sum_rows`


def _run(size: int, point: Any, out: Any, log_density: int, address: int) -> int:
    program = read(Listing, address, 0)
    length, cells = program.length, program.cells
    memory = malloc(8 * (2 * cells + program.runs * TILE))
    values = doubles_at(memory)
    adjoints, tile = shifted(values, cells), shifted(values, 2 * cells)
    for i in range(cells + program.runs * TILE):  # and the tile, which follows
        adjoints[i] = 0.0
    for i in range(size):
        values[i] = point[i]
    total = 0.0
    for step in range(2 * length if log_density else length):
        forward = step < length
        kind, fields = read(Stage, program.stages, step if forward else 2 * length - 1 - step)
        if kind == _DENSE:
            _dense(read(Dense, fields, 0), values, adjoints, forward)
        elif kind == _SPARSE:
            _sparse(read(Sparse, fields, 0), values, adjoints, forward)
        elif kind == _RECURRENCE:
            _recurrence(read(Recurrence, fields, 0), values, adjoints, forward)
        elif kind == _LARGEST:
            _largest(read(Largest, fields, 0), values, adjoints, forward)
        elif kind == _ELEMENTWISE:
            total += _elementwise(read(Elementwise, fields, 0), values, adjoints, forward, tile)
        elif kind == _CONDITIONAL and forward:
            condition_forwards(read(Conditional, fields, 0), values)
        elif kind == _CONDITIONAL:
            total += condition_backwards(read(Conditional, fields, 0), values, adjoints)
        elif kind == _ROWS and not forward:
            total += sum_rows(fields, values, adjoints, program.spread)
    if log_density:
        doubles_at(log_density)[0] = total if math.isfinite(total + sum_of(adjoints, size)) else -math.inf
        for i in range(size):
            out[i] = adjoints[i]
    else:
        for i in range(program.reported):
            out[i] = values[program.reported_cells[i]]
    free(memory)
    return 0


def _report(size: int, reported: int, point: Any, out: Any, address: int) -> int:
    call(read(Listing, address, 0).run, (size, point, out, reported * 0, address))
    return 0


def run() -> Native:
    """`run(size, point, out, log_density, listing)`, as nutpie calls a log density.

    `out` gets the gradient or, if the address `log_density` is 0, the reported cells. Where the log density or its
    gradient is not finite it gives -inf, and no error code, on which nutpie would not record the point.
    """
    return native("run", types.int64(types.int64, DOUBLES, DOUBLES, types.int64, types.int64), lambda: _run)


def report() -> Native:
    """`report(size, reported, point, out, listing)`, which is nutpie's "expand"."""
    return native("report", types.int64(types.int64, types.int64, DOUBLES, DOUBLES, types.int64), lambda: _report)
