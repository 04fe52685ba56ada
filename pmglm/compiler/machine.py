"""The compiled interpreter of a `Program`: its stages forwards for the values, then backwards for the gradient.

It is compiled once, whatever the model. A program is a table of 64-bit integers, sizes and addresses:
a header and then a row for each stage, whose fields `program.py` writes in the order they are read here.
"""

import math
from typing import Any

from numba import types
from numba.extending import register_jitable

from pmglm.compiler.native import BARE, Native, native
from pmglm.compiler.pointers import (
    DOUBLES,
    INTEGERS,
    call,
    doubles_at,
    free,
    indices_at,
    integers_at,
    malloc,
    prefetch,
    shifted,
)
from pmglm.compiler.vector import TILE

ROW = 16
"""Integers in the header and in each stage's row."""
DENSE, SPARSE, LARGEST, MAP, ROWS = range(5)

_FAST = {**BARE, "fastmath": {"reassoc", "contract", "nsz"}}


@register_jitable(**_FAST)
def _dot(a: Any, b: Any, count: int) -> float:
    total = 0.0
    for i in range(count):
        total += a[i] * b[i]
    return total


@register_jitable(**_FAST)
def _add_multiple(out: Any, factor: float, a: Any, count: int) -> None:
    for i in range(count):
        out[i] += factor * a[i]


@register_jitable(**BARE)
def _dense(stage: Any, values: Any, adjoints: Any, forward: bool) -> None:
    out, count, first, width = stage[1], stage[2], stage[3], stage[4]
    for r in range(count):
        row = shifted(doubles_at(stage[5]), r * width)
        if forward:
            values[out + r] = doubles_at(stage[6])[r] + _dot(row, shifted(values, first), width)
        elif adjoints[out + r] != 0:
            _add_multiple(shifted(adjoints, first), adjoints[out + r], row, width)


@register_jitable(**_FAST)
def _sparse(stage: Any, values: Any, adjoints: Any, forward: bool) -> None:
    out, starts, cells, weights = stage[1], integers_at(stage[3]), integers_at(stage[4]), doubles_at(stage[5])
    for r in range(stage[2]):
        if forward:
            total = doubles_at(stage[6])[r]
            for k in range(starts[r], starts[r + 1]):
                total += weights[k] * values[cells[k]]
            values[out + r] = total
        else:
            adjoint = adjoints[out + r]
            for k in range(starts[r], starts[r + 1]):
                adjoints[cells[k]] += weights[k] * adjoint


@register_jitable(**BARE)
def _largest(stage: Any, values: Any, adjoints: Any, forward: bool) -> None:
    best = stage[3]
    for cell in range(stage[3], stage[3] + stage[2]):
        if values[cell] > values[best]:
            best = cell
    if forward:
        values[stage[1]] = values[best]
    else:
        adjoints[best] += adjoints[stage[1]]


@register_jitable(**BARE)
def _map(stage: Any, values: Any, adjoints: Any, forward: bool, tile: Any) -> float:
    """The tile holds inputs, outputs' adjoints and data, and then outputs, log density and inputs' adjoints."""
    out, size, inputs, outputs, columns = stage[1], stage[2], stage[4], stage[5], stage[6]
    cells, data = integers_at(stage[7]), doubles_at(stage[8])
    results, total = shifted(tile, (inputs + outputs + columns) * TILE), 0.0
    if forward and outputs == 0:
        return total
    for start in range(0, size, TILE):
        count = min(TILE, size - start)
        for i in range(count):
            for k in range(inputs):
                tile[k * TILE + i] = values[cells[k * size + start + i]]
            for k in range(outputs):
                tile[(inputs + k) * TILE + i] = adjoints[out + k * size + start + i]
            for k in range(columns):
                tile[(inputs + outputs + k) * TILE + i] = data[k * size + start + i]
        call(stage[3], (count, tile))
        for i in range(count):
            if forward:
                for k in range(outputs):
                    values[out + k * size + start + i] = results[k * TILE + i]
            else:
                total += results[outputs * TILE + i]
                for k in range(inputs):
                    adjoints[cells[k * size + start + i]] += results[(outputs + 1 + k) * TILE + i]
    return total


@register_jitable(**_FAST)
def _combine(eta: Any, columns: Any, values: Any, cells: Any, width: int, count: int) -> None:
    """eta += columns @ coefficients, four columns at a time so that eta is stored less often."""
    for j in range(0, width - 3, 4):
        x = shifted(columns, j * TILE)
        a, b, c, d = values[cells[j]], values[cells[j + 1]], values[cells[j + 2]], values[cells[j + 3]]
        for i in range(count):
            eta[i] += a * x[i] + b * x[TILE + i] + c * x[2 * TILE + i] + d * x[3 * TILE + i]
    for j in range(width - width % 4, width):
        _add_multiple(eta, values[cells[j]], shifted(columns, j * TILE), count)


def _shard(stage: Any, values: Any, adjoints: Any, shard: int) -> None:
    """One shard of the rows, a tile at a time. The log-likelihood goes to the last of the shard's own adjoints."""
    size, shards, cells = stage[1], stage[2], stage[4]
    parts, data, stored, slots = stage[5], stage[6], stage[7], stage[8]
    memory = malloc(8 * TILE * (2 * parts + data + 2))
    tile = doubles_at((memory + 63) & -64)
    results = shifted(tile, (parts + data) * TILE)
    for i in range(TILE * (parts + data)):
        tile[i] = 0.0
    for i in range(cells):
        adjoints[i] = 0.0
    tiles = (size + TILE - 1) // TILE
    for t in range(tiles * shard // shards, tiles * (shard + 1) // shards):
        count = min(TILE, size - t * TILE)
        for forward in (True, False):
            plan = integers_at(stage[11])
            columns = shifted(doubles_at(stage[9]), t * stored * TILE)
            codes = shifted(indices_at(stage[10]), t * slots * TILE)
            for k in range(parts):
                intercept, width, coded = plan[0], plan[1], plan[2]
                run = shifted(tile, k * TILE) if forward else shifted(results, (1 + k) * TILE)
                if forward:
                    for i in range(count):
                        run[i] = values[intercept]
                    _combine(run, columns, values, shifted(plan, 3), width, count)
                else:
                    adjoints[intercept] += _total(run, count)
                    for j in range(width):
                        adjoints[plan[3 + j]] += _dot(run, shifted(columns, j * TILE), count)
                        for i in range(0, TILE, 8):  # the next tile comes from memory while this one is worked on
                            prefetch(shifted(columns, (stored + j) * TILE + i))
                columns, plan = shifted(columns, width * TILE), shifted(plan, 3 + width)
                for _ in range(coded):
                    if forward:
                        first = shifted(values, plan[0])
                        for i in range(count):
                            run[i] += first[codes[i]] * columns[i]
                    else:
                        first = shifted(adjoints, plan[0])
                        for i in range(count):
                            first[codes[i]] += run[i] * columns[i]
                    columns, codes, plan = shifted(columns, TILE), shifted(codes, TILE), shifted(plan, 1)
            if forward:
                for i in range(data * TILE):
                    tile[parts * TILE + i] = columns[i]
                call(stage[3], (count, tile))
                adjoints[cells - 1] += _total(results, count)
    free(memory)


@register_jitable(**_FAST)
def _total(a: Any, count: int) -> float:
    total = 0.0
    for i in range(count):
        total += a[i]
    return total


@register_jitable(**BARE)
def _rows(stage: Any, values: Any, adjoints: Any) -> float:
    """Shards are summed in order, so the result does not depend on which threads, if any, worked on them."""
    shards, cells, total = stage[2], stage[4], 0.0
    memory = malloc(8 * shards * cells)
    if stage[13]:
        call(stage[13], (stage, values, memory))
    for shard in range(shards):
        own = shifted(doubles_at(memory), shard * cells)
        if not stage[13]:
            call(stage[12], (stage, values, own, shard))
        _add_multiple(adjoints, 1.0, own, cells - 1)
        total += own[cells - 1]
    free(memory)
    return total


def _run(size: int, point: Any, out: Any, log_density: int, table: Any) -> int:
    """nutpie's log density and gradient; or, if `log_density` is null, the reported cells.

    Where either is not finite it gives -inf, and no error code, on which nutpie would not record the point.
    """
    stages, cells, runs = table[0], table[1], table[2]
    memory = malloc(8 * (2 * cells + runs * TILE))
    values = doubles_at(memory)
    adjoints, tile = shifted(values, cells), shifted(values, 2 * cells)
    for i in range(cells + runs * TILE):
        adjoints[i] = 0.0
    for i in range(size):
        values[i] = point[i]
    total = 0.0
    for step in range(2 * stages if log_density else stages):
        forward = step < stages
        stage = shifted(table, ROW * (1 + step if forward else 2 * stages - step))
        if stage[0] == DENSE:
            _dense(stage, values, adjoints, forward)
        elif stage[0] == SPARSE:
            _sparse(stage, values, adjoints, forward)
        elif stage[0] == LARGEST:
            _largest(stage, values, adjoints, forward)
        elif stage[0] == MAP:
            total += _map(stage, values, adjoints, forward, tile)
        elif not forward:
            total += _rows(stage, shifted(values, stage[14]), shifted(adjoints, stage[14]))
    if log_density:
        doubles_at(log_density)[0] = total if math.isfinite(total + _total(adjoints, size)) else -math.inf
        for i in range(size):
            out[i] = adjoints[i]
    else:
        for i in range(table[3]):
            out[i] = values[integers_at(table[4])[i]]
    free(memory)
    return 0


def _report(size: int, reported: int, point: Any, out: Any, table: Any) -> int:
    call(table[5], (size, point, out, reported * 0, table))
    return 0


def run() -> Native:
    """`run(size, point, gradient, log_density, table)`."""
    return native("run", types.int64(types.int64, DOUBLES, DOUBLES, types.int64, INTEGERS), lambda: _run)


def report() -> Native:
    """`report(size, reported, point, out, table)`, which is nutpie's "expand"."""
    return native("report", types.int64(types.int64, types.int64, DOUBLES, DOUBLES, INTEGERS), lambda: _report)


def shard() -> Native:
    """`shard(stage, values, adjoints, number)`."""
    return native("shard", types.void(INTEGERS, DOUBLES, DOUBLES, types.int64), lambda: _shard)
