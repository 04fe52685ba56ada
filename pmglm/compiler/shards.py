"""The likelihood's stage: one pass over the tiles of rows gives predictors, log-likelihood and gradient.

On each tile, eta = X b for each linear predictor. The kernel turns the etas into each row's log-likelihood l and
dl/d eta, and the gradient by b gains X' dl/d eta while X is still in the cache. A *shard* is a range of tiles with
a gradient of its own, so that a thread can take it.
"""

import ctypes
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from numba import types
from numba.extending import register_jitable

from pmglm.arrays import Floats, Ints
from pmglm.compiler.loops import FAST, add_multiple, dot, sum_of
from pmglm.compiler.native import BARE, Native, native
from pmglm.compiler.pointers import DOUBLES, call, doubles_at, free, malloc, prefetch, shifted
from pmglm.compiler.records import Codes, read
from pmglm.compiler.vector import TILE


class PredictorPlan(NamedTuple):
    """How one linear predictor is made from its columns in a tile. It numbers the coefficients b from 0.

    eta = b[intercept] + sum_j b[slopes[j]] * dense column j + sum_j b[firsts[j] + code j] * coded column j
    """

    intercept: int
    dense: int
    slopes: Ints
    coded: int
    firsts: Ints


class Rows(NamedTuple):
    """The sum of a kernel over `size` rows, given `width` consecutive cells of coefficients from `first` on.

    A stored tile has a run of TILE numbers for each predictor's dense and then coded columns, and then for each of
    the kernel's data that varies by row. The kernel's own tile has a run for each of these, in order:

        what it reads    the etas, the data
        what it writes   the log-likelihood, its derivative by each eta
    """

    size: int
    first: int
    width: int
    kernel: int  # its address
    shard: int  # the address of `shard()`
    shards: int
    predictors: int
    plans: Sequence[PredictorPlan]
    stored: int
    columns: Floats  # tiles x stored x TILE
    coded: int
    codes: Codes  # tiles x coded x TILE
    data: int
    constants: Floats  # for each of the data, its value if that is the same on every row
    varying: int
    places: Ints  # for each of the others, its place among the data
    more: Sequence[Any] = ()  # a record for another kind of `shard` to read


@register_jitable(**FAST)
def _predict(plan: PredictorPlan, columns: Any, codes: Any, coefficients: Any, eta: Any, count: int, done: int) -> None:
    """eta = X b. Dense columns go four at a time, so that eta is stored less often."""
    slopes, intercept = plan.slopes, coefficients[plan.intercept]
    for i in range(count):
        eta[i] = intercept
    for j in range(done, plan.dense - 3, 4):
        x = shifted(columns, j * TILE)
        a, b = coefficients[slopes[j]], coefficients[slopes[j + 1]]
        c, d = coefficients[slopes[j + 2]], coefficients[slopes[j + 3]]
        for i in range(count):
            eta[i] += a * x[i] + b * x[TILE + i] + c * x[2 * TILE + i] + d * x[3 * TILE + i]
    for j in range(plan.dense - plan.dense % 4, plan.dense):
        add_multiple(eta, coefficients[slopes[j]], shifted(columns, j * TILE), count)
    _look_up(plan, shifted(columns, plan.dense * TILE), codes, coefficients, eta, count)


@register_jitable(**BARE)
def _look_up(plan: PredictorPlan, columns: Any, codes: Any, coefficients: Any, eta: Any, count: int) -> None:
    for j in range(plan.coded):
        x, code, levels = shifted(columns, j * TILE), shifted(codes, j * TILE), shifted(coefficients, plan.firsts[j])
        for i in range(count):
            eta[i] += levels[code[i]] * x[i]


@register_jitable(**BARE)
def _add_gradient(
    plan: PredictorPlan, columns: Any, codes: Any, by_eta: Any, gradient: Any, count: int, stored: int
) -> None:
    """gradient += X' dl/d eta."""
    gradient[plan.intercept] += sum_of(by_eta, count)
    for j in range(plan.dense):
        gradient[plan.slopes[j]] += dot(by_eta, shifted(columns, j * TILE), count)
        for i in range(0, TILE, 8):  # the next tile comes from memory while this one is worked on
            prefetch(shifted(columns, (stored + j) * TILE + i))
    for j in range(plan.coded):
        x, code = shifted(columns, (plan.dense + j) * TILE), shifted(codes, j * TILE)
        levels = shifted(gradient, plan.firsts[j])
        for i in range(count):
            levels[code[i]] += by_eta[i] * x[i]


@register_jitable(**BARE)
def kernel_tile(rows: Rows, further: int) -> tuple[int, Any]:
    """Memory to free, and in it the kernel's tile, with its constant data, followed by this many further runs."""
    memory = malloc(8 * TILE * (2 * rows.predictors + rows.data + 1 + further) + 64)
    tile = doubles_at((memory + 63) & -64)  # whole cache lines
    for i in range(rows.predictors * TILE):
        tile[i] = 0.0
    for k in range(rows.data):
        constant, run = rows.constants[k], shifted(tile, (rows.predictors + k) * TILE)
        for i in range(TILE):
            run[i] = constant
    return memory, tile


@register_jitable(**BARE)
def predict(rows: Rows, t: int, coefficients: Any, etas: Any, count: int, done: int = 0) -> None:
    """Each predictor on tile t, less the first one's dense columns that are `done`."""
    columns, codes = shifted(rows.columns, t * rows.stored * TILE), shifted(rows.codes, t * rows.coded * TILE)
    for k in range(rows.predictors):
        plan = read(PredictorPlan, rows.plans, k)
        _predict(plan, columns, codes, coefficients, shifted(etas, k * TILE), count, done if k == 0 else 0)
        columns, codes = shifted(columns, (plan.dense + plan.coded) * TILE), shifted(codes, plan.coded * TILE)


@register_jitable(**BARE)
def load_data(rows: Rows, t: int, data: Any) -> None:
    """Copy the data that vary by row from tile t."""
    columns = shifted(rows.columns, ((t + 1) * rows.stored - rows.varying) * TILE)
    for k in range(rows.varying):
        run = shifted(data, rows.places[k] * TILE)
        for i in range(TILE):
            run[i] = columns[k * TILE + i]


@register_jitable(**BARE)
def add_gradients(rows: Rows, t: int, by_etas: Any, gradient: Any, count: int) -> None:
    """Add what tile t gives, from the derivatives by each predictor."""
    columns, codes = shifted(rows.columns, t * rows.stored * TILE), shifted(rows.codes, t * rows.coded * TILE)
    for k in range(rows.predictors):
        plan = read(PredictorPlan, rows.plans, k)
        _add_gradient(plan, columns, codes, shifted(by_etas, k * TILE), gradient, count, rows.stored)
        columns, codes = shifted(columns, (plan.dense + plan.coded) * TILE), shifted(codes, plan.coded * TILE)


def _shard(address: int, coefficients: Any, sums: Any, number: int) -> None:
    rows = read(Rows, address, 0)
    memory, etas = kernel_tile(rows, 0)
    log_likelihood = shifted(etas, (rows.predictors + rows.data) * TILE)
    for i in range(rows.width + 1):
        sums[i] = 0.0
    tiles = (rows.size + TILE - 1) // TILE
    for t in range(tiles * number // rows.shards, tiles * (number + 1) // rows.shards):
        count = min(TILE, rows.size - t * TILE)
        predict(rows, t, coefficients, etas, count)
        load_data(rows, t, shifted(etas, rows.predictors * TILE))
        call(rows.kernel, (count, etas))
        sums[rows.width] += sum_of(log_likelihood, count)
        add_gradients(rows, t, shifted(log_likelihood, TILE), sums, count)
    free(memory)


@register_jitable(**FAST)
def _add_for_four(plan: PredictorPlan, columns: Any, coefficients: Any, width: int, etas: Any) -> None:
    """Add whole fours of dense columns for four draws at once, which loads each column a quarter as often."""
    for j in range(0, plan.dense - 3, 4):
        x = shifted(columns, j * TILE)
        a, b = _four(coefficients, plan.slopes[j], width), _four(coefficients, plan.slopes[j + 1], width)
        c, d = _four(coefficients, plan.slopes[j + 2], width), _four(coefficients, plan.slopes[j + 3], width)
        for i in range(TILE):
            p, q, r, s = x[i], x[TILE + i], x[2 * TILE + i], x[3 * TILE + i]
            etas[i] += a[0] * p + b[0] * q + c[0] * r + d[0] * s
            etas[TILE + i] += a[1] * p + b[1] * q + c[1] * r + d[1] * s
            etas[2 * TILE + i] += a[2] * p + b[2] * q + c[2] * r + d[2] * s
            etas[3 * TILE + i] += a[3] * p + b[3] * q + c[3] * r + d[3] * s


@register_jitable(**BARE)
def _four(coefficients: Any, j: int, width: int) -> tuple[float, float, float, float]:
    return coefficients[j], coefficients[width + j], coefficients[2 * width + j], coefficients[3 * width + j]


@register_jitable(**FAST)
def _heights_of_four(rows: Rows, t: int, coefficients: Any, tile: Any, out: Any) -> None:
    """The main predictor's whole fours of dense columns are worked out first, and then left out of its plan."""
    count, plan = min(TILE, rows.size - t * TILE), read(PredictorPlan, rows.plans, 0)
    shared, done = shifted(tile, (2 * rows.predictors + rows.data + 1) * TILE), plan.dense - plan.dense % 4
    for i in range(4 * TILE):
        shared[i] = 0.0
    _add_for_four(plan, shifted(rows.columns, t * rows.stored * TILE), coefficients, rows.width, shared)
    for draw in range(4):
        predict(rows, t, shifted(coefficients, draw * rows.width), tile, count, done)
        add_multiple(tile, 1.0, shifted(shared, draw * TILE), count)
        call(rows.kernel, (count, tile))
        out[draw] += sum_of(shifted(tile, (rows.predictors + rows.data) * TILE), count)


def _heights(address: int, draws: int, coefficients: Any, out: Any) -> None:
    rows = read(Rows, address, 0)
    memory, tile = kernel_tile(rows, 4)
    for t in range((rows.size + TILE - 1) // TILE):
        load_data(rows, t, shifted(tile, rows.predictors * TILE))
        for draw in range(0, draws, 4):
            _heights_of_four(rows, t, shifted(coefficients, draw * rows.width), tile, shifted(out, draw))
    free(memory)


@functools.cache
def heights() -> Callable[[int, int, int, int], None]:
    """`heights(rows, draws, coefficients, out)` adds the log-likelihood at each draw, for a multiple of 4 draws."""
    code = native("heights", types.void(types.int64, types.int64, DOUBLES, DOUBLES), lambda: _heights)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 4)(code.address)


def shard() -> Native:
    """`shard(rows, coefficients, sums, number)` fills `sums` with one shard's gradient and then its log-likelihood."""
    return native("shard", types.void(types.int64, DOUBLES, DOUBLES, types.int64), lambda: _shard)


@register_jitable(**BARE)
def sum_rows(address: int, values: Any, adjoints: Any, spread: int) -> float:
    """The log-likelihood of the `Rows` at this address, whose gradient is added to the adjoints.

    `spread(shard, rows, coefficients, memory, shards, stride)`, unless it is 0, has threads put each shard's sums in
    the memory, `stride` bytes apart. They are added in order, so the result does not depend on the threads.
    """
    rows = read(Rows, address, 0)
    coefficients, stride, total = shifted(values, rows.first), 8 * (rows.width + 1), 0.0
    memory = malloc(rows.shards * stride)
    if spread:
        call(spread, (rows.shard, address, coefficients, memory, rows.shards, stride))
    for number in range(rows.shards):
        sums = doubles_at(memory + number * stride)
        if not spread:
            call(rows.shard, (address, coefficients, sums, number))
        add_multiple(shifted(adjoints, rows.first), 1.0, sums, rows.width)
        total += sums[rows.width]
    free(memory)
    return total
