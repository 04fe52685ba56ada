"""The likelihood's stage: one pass over the tiles of rows gives predictors, log-likelihood and gradient.

On each tile, eta = X b for each linear predictor. The kernel turns the etas into each row's log-likelihood l and
dl/d eta, and the gradient by b gains X' dl/d eta while X is still in the cache. A *shard* is a range of tiles with
a gradient of its own, so that a thread can take it.
"""

from collections.abc import Sequence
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


@register_jitable(**FAST)
def _predict(plan: PredictorPlan, columns: Any, codes: Any, coefficients: Any, eta: Any, count: int) -> None:
    """eta = X b. Dense columns go four at a time, so that eta is stored less often."""
    slopes, intercept = plan.slopes, coefficients[plan.intercept]
    for i in range(count):
        eta[i] = intercept
    for j in range(0, plan.dense - 3, 4):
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


def _shard(address: int, coefficients: Any, sums: Any, number: int) -> None:
    rows = read(Rows, address, 0)
    memory = malloc(8 * TILE * (2 * rows.predictors + rows.data + 1) + 64)
    etas = doubles_at((memory + 63) & -64)  # whole cache lines
    data = shifted(etas, rows.predictors * TILE)
    log_likelihood = shifted(data, rows.data * TILE)
    by_etas = shifted(log_likelihood, TILE)
    for i in range(rows.predictors * TILE):
        etas[i] = 0.0
    for k in range(rows.data):
        constant = rows.constants[k]
        for i in range(TILE):
            data[k * TILE + i] = constant
    for i in range(rows.width + 1):
        sums[i] = 0.0
    tiles = (rows.size + TILE - 1) // TILE
    for t in range(tiles * number // rows.shards, tiles * (number + 1) // rows.shards):
        count = min(TILE, rows.size - t * TILE)
        for forward in (True, False):
            columns, codes = shifted(rows.columns, t * rows.stored * TILE), shifted(rows.codes, t * rows.coded * TILE)
            for k in range(rows.predictors):
                plan = read(PredictorPlan, rows.plans, k)
                if forward:
                    _predict(plan, columns, codes, coefficients, shifted(etas, k * TILE), count)
                else:
                    _add_gradient(plan, columns, codes, shifted(by_etas, k * TILE), sums, count, rows.stored)
                columns, codes = shifted(columns, (plan.dense + plan.coded) * TILE), shifted(codes, plan.coded * TILE)
            if forward:
                for k in range(rows.varying):
                    run = shifted(data, rows.places[k] * TILE)
                    for i in range(TILE):
                        run[i] = columns[k * TILE + i]
                call(rows.kernel, (count, etas))
                sums[rows.width] += sum_of(log_likelihood, count)
    free(memory)


def shard() -> Native:
    """`shard(rows, coefficients, sums, number)` fills `sums` with one shard's gradient and then its log-likelihood."""
    return native("shard", types.void(types.int64, DOUBLES, DOUBLES, types.int64), lambda: _shard)


@register_jitable(**BARE)
def sum_rows(address: int, values: Any, adjoints: Any, spread: int) -> float:
    """The log-likelihood of the `Rows` at this address, whose gradient is added to the adjoints.

    `spread(rows, coefficients, memory, shards, stride)`, unless it is 0, has threads put each shard's sums in the
    memory, `stride` bytes apart. They are added in order, so the result does not depend on the threads.
    """
    rows = read(Rows, address, 0)
    coefficients, stride, total = shifted(values, rows.first), 8 * (rows.width + 1), 0.0
    memory = malloc(rows.shards * stride)
    if spread:
        call(spread, (address, coefficients, memory, rows.shards, stride))
    for number in range(rows.shards):
        sums = doubles_at(memory + number * stride)
        if not spread:
            call(rows.shard, (address, coefficients, sums, number))
        add_multiple(shifted(adjoints, rows.first), 1.0, sums, rows.width)
        total += sums[rows.width]
    free(memory)
    return total
