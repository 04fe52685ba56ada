"""The likelihood's stage with one effect for each level integrated out by adaptive quadrature.

A level's effect is b = sd u, with u standard normal, and adds x b to one predictor of its rows. Its rows' likelihood L
is roughly exp(r b - I b^2 / 2), where r = h - sum(pull * eta). So u is near Normal(m, s^2), with

    s^2 = 1 / (1 + I sd^2),    m = s^2 sd r,
    integral = s sum_k w_k L(sd u_k) exp(-u_k^2 / 2),    u_k = m + s z_k.

With the nodes held still, the derivative of its log is the mean E, under those weights, of that of log L. NUTS needs
that of the sum itself, whose nodes move. With S the derivative of log L by b, it gains

    by m:  sd E[S] - E[u],        by log s:  1 + sd E[S u] - E[u^2] - m (that by m),

which are 0 for an exact integral.

Levels are the lanes of a tile. A *slab* is TILE levels, sorted by size, and its j-th tile holds the j-th row of each
that has so many. Every loop then runs across levels, and vectorises.
"""

import ctypes
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from numba import types
from numba.extending import register_jitable

from pmglm.arrays import Floats, Ints
from pmglm.compiler.loops import FAST, log_product, sum_of
from pmglm.compiler.native import BARE, Native, native
from pmglm.compiler.pointers import DOUBLES, call, doubles_at, free, shifted
from pmglm.compiler.records import read
from pmglm.compiler.shards import Rows, add_gradients, kernel_tile, load_data, predict
from pmglm.compiler.streams import uniform
from pmglm.compiler.vector import TILE


class Quadrature(NamedTuple):
    """What `Rows.more` points to."""

    predictor: int  # which one the effect adds to
    sd: int  # its place among the coefficients
    levels: int
    depth: int  # the most tiles in a slab
    first_tiles: Ints  # of each slab, and then the end
    counts: Ints  # the rows in each tile
    x: Floats  # tiles x TILE
    pulls: Floats  # tiles x TILE
    information: Floats  # I, by lane
    shift: Floats  # h, by lane
    nodes: int
    z: Floats  # the first is the nearest to 0
    log_weights: Floats
    exp: int  # the address of a kernel from x to exp(x)
    moments: int  # 0, or the address of 2 x lanes for the mean of u and of its square


class _Slab(NamedTuple):
    """One slab's memory. Each member is a run of TILE numbers, or has one for each tile and predictor."""

    first: int
    depth: int
    lanes: int
    tile: Floats  # the kernel's
    etas: Floats  # without the effect
    slopes: Floats  # the log-likelihood's, by each eta, at one value of the effect
    m: Floats
    s: Floats
    u: Floats
    height: Floats


@register_jitable(**FAST)
def _enter(rows: Rows, rule: Quadrature, number: int, coefficients: Any, memory: Any) -> _Slab:
    """Work out a slab's predictors, m and s."""
    first, run, sd = rule.first_tiles[number], rows.predictors * TILE, coefficients[rule.sd]
    m = shifted(memory, (2 * rows.predictors + rows.data + 1) * TILE)
    s, u, height, etas = shifted(m, TILE), shifted(m, 2 * TILE), shifted(m, 3 * TILE), shifted(m, _OWN * TILE)
    depth, lanes = rule.first_tiles[number + 1] - first, min(TILE, rule.levels - number * TILE)
    for i in range(lanes):
        m[i] = rule.shift[number * TILE + i]
    for j in range(depth):
        predict(rows, first + j, coefficients, shifted(etas, j * run), rule.counts[first + j])
        eta, pulls = shifted(etas, j * run + rule.predictor * TILE), shifted(rule.pulls, (first + j) * TILE)
        for i in range(rule.counts[first + j]):
            m[i] -= pulls[i] * eta[i]
    for i in range(lanes):
        variance = 1 / (1 + rule.information[number * TILE + i] * sd * sd)
        m[i], s[i] = variance * sd * m[i], variance**0.5
    return _Slab(first, depth, lanes, memory, etas, shifted(etas, rule.depth * run), m, s, u, height)


_OWN = 14  # runs of a slab's memory after the kernel's tile: `_Slab`'s four, and ten for its caller


@register_jitable(**FAST)
def _evaluate(rows: Rows, rule: Quadrature, slab: _Slab, sd: float) -> None:
    """At `slab.u`: each lane's log L - u^2 / 2 into `height`, and each row's derivatives into `slopes`."""
    run, tile, u, height = rows.predictors * TILE, slab.tile, slab.u, slab.height
    results, moved = shifted(tile, run + rows.data * TILE), shifted(tile, rule.predictor * TILE)
    for i in range(slab.lanes):
        height[i] = -0.5 * u[i] * u[i]
    for j in range(slab.depth):
        count, x = rule.counts[slab.first + j], shifted(rule.x, (slab.first + j) * TILE)
        etas, slopes = shifted(slab.etas, j * run), shifted(slab.slopes, j * run)
        for i in range(run):
            tile[i] = etas[i]
        for i in range(count):
            moved[i] += sd * x[i] * u[i]
        load_data(rows, slab.first + j, shifted(tile, run))
        call(rows.kernel, (count, tile))
        for i in range(count):
            height[i] += results[i]
        for i in range(run):
            slopes[i] = results[TILE + i]


@register_jitable(**BARE)
def _memory(rows: Rows, rule: Quadrature) -> tuple[int, Any]:
    runs = _OWN + 3 * rule.depth * rows.predictors
    memory, tile = kernel_tile(rows, runs)
    for i in range((rows.predictors + rows.data) * TILE, (2 * rows.predictors + rows.data + 1 + runs) * TILE):
        tile[i] = 0.0
    return memory, tile


@register_jitable(**FAST)
def _integrate(rows: Rows, rule: Quadrature, slab: _Slab, number: int, sd: float, sums: Any) -> None:
    run, lanes = rows.predictors * TILE, slab.lanes
    exponent, weight, peak = shifted(slab.height, TILE), shifted(slab.height, 2 * TILE), shifted(slab.height, 3 * TILE)
    total, first, second = shifted(peak, TILE), shifted(peak, 2 * TILE), shifted(peak, 3 * TILE)
    by_sd, means = shifted(peak, 4 * TILE), shifted(slab.slopes, rule.depth * run)
    for i in range(4 * TILE):
        total[i] = 0.0
    for i in range(slab.depth * run):
        means[i] = 0.0
    for k in range(rule.nodes):
        for i in range(lanes):
            slab.u[i] = slab.m[i] + slab.s[i] * rule.z[k]
        _evaluate(rows, rule, slab, sd)
        for i in range(lanes if k == 0 else 0):
            peak[i] = slab.height[i]
        for i in range(lanes):
            exponent[i] = slab.height[i] - peak[i] + rule.log_weights[k]
        call(rule.exp, (lanes, exponent))
        for i in range(lanes):
            total[i] += weight[i]
            first[i] += weight[i] * slab.u[i]
            second[i] += weight[i] * slab.u[i] * slab.u[i]
        for j in range(slab.depth):
            count, x = rule.counts[slab.first + j], shifted(rule.x, (slab.first + j) * TILE)
            for p in range(rows.predictors):
                slopes, mean = shifted(slab.slopes, j * run + p * TILE), shifted(means, j * run + p * TILE)
                for i in range(count):
                    slopes[i] = weight[i] * slopes[i] if weight[i] > 0 else 0.0  # a far node's may be infinite
                    mean[i] += slopes[i]
                for i in range(count if p == rule.predictor else 0):
                    by_sd[i] += slopes[i] * x[i] * slab.u[i]
    for i in range(lanes):
        weight[i] = 1 / total[i]
        first[i], second[i], by_sd[i] = first[i] * weight[i], second[i] * weight[i], by_sd[i] * weight[i]
        total[i] *= slab.s[i]
    for j in range(slab.depth * rows.predictors):
        for i in range(lanes):
            means[j * TILE + i] *= weight[i]
    _follow_nodes(rows, rule, slab, sd, means, first, second, by_sd)
    for j in range(slab.depth):
        add_gradients(rows, slab.first + j, shifted(means, j * run), sums, rule.counts[slab.first + j])
    sums[rule.sd] += sum_of(by_sd, lanes)
    sums[rows.width] += sum_of(peak, lanes) + log_product(total, lanes)
    for i in range(lanes if rule.moments else 0):
        doubles_at(rule.moments)[number * TILE + i] = first[i]
        doubles_at(rule.moments)[rule.levels + number * TILE + i] = second[i]


@register_jitable(**FAST)
def _follow_nodes(
    rows: Rows, rule: Quadrature, slab: _Slab, sd: float, by_etas: Any, first: Any, second: Any, by_sd: Any
) -> None:
    """Add to the derivatives what comes through m and s, given E[u], E[u^2], and E[S u] in `by_sd`."""
    run, by_m = rows.predictors * TILE, slab.height
    for i in range(slab.lanes):
        by_m[i] = -first[i]
    for j in range(slab.depth):
        x, by_eta = shifted(rule.x, (slab.first + j) * TILE), shifted(by_etas, j * run + rule.predictor * TILE)
        for i in range(rule.counts[slab.first + j]):
            by_m[i] += sd * x[i] * by_eta[i]
    for i in range(slab.lanes):
        m, variance = slab.m[i], slab.s[i] * slab.s[i]
        by_log_s = 1 + sd * by_sd[i] - second[i] - m * by_m[i]
        by_sd[i] += (by_m[i] * m * (2 * variance - 1) + by_log_s * (variance - 1)) / sd
        by_m[i] *= variance * sd
    for j in range(slab.depth):
        pulls, by_eta = shifted(rule.pulls, (slab.first + j) * TILE), shifted(by_etas, j * run + rule.predictor * TILE)
        for i in range(rule.counts[slab.first + j]):
            by_eta[i] -= by_m[i] * pulls[i]


def _shard(address: int, coefficients: Any, sums: Any, number: int) -> None:
    rows = read(Rows, address, 0)
    rule = read(Quadrature, rows.more, 0)
    memory, tile = _memory(rows, rule)
    for i in range(rows.width + 1):
        sums[i] = 0.0
    for slab in range(number, (rule.levels + TILE - 1) // TILE, rows.shards):
        _integrate(rows, rule, _enter(rows, rule, slab, coefficients, tile), slab, coefficients[rule.sd], sums)
    free(memory)


def shard() -> Native:
    """In place of `shards.shard()`."""
    return native("quadrature", types.void(types.int64, DOUBLES, DOUBLES, types.int64), lambda: _shard)


class Walk(NamedTuple):
    """Draws of every level's effect, for each of `draws` rows of coefficients in turn.

    Each takes `steps` Metropolis-Hastings steps in z = (u - m) / s, from where the last one ended. The kernel `offer`
    turns two uniform numbers into an independent proposal z, minus its log density, and the log of a uniform.
    """

    draws: int
    steps: int
    offer: int
    key: int
    coefficients: Floats  # draws x width
    places: Ints  # of each lane's level in a row of `out`
    out: int  # the address of the first draw's effects
    stride: int  # from one draw's to the next
    unmoved: Floats  # gains the number of effects that refused every step
    z: Floats  # by lane, where the walk is
    offered: Floats  # and minus the proposal's log density there


@register_jitable(**FAST)
def _walk_slab(rows: Rows, rule: Quadrature, walk: Walk, slab: _Slab, number: int, draw: int, sd: float) -> None:
    z, offered, lanes = shifted(walk.z, number * TILE), shifted(walk.offered, number * TILE), slab.lanes
    uniforms, trial = shifted(slab.height, TILE), shifted(slab.height, 3 * TILE)
    trial_offered, log_uniform = shifted(trial, TILE), shifted(trial, 2 * TILE)
    height, still = shifted(trial, 3 * TILE), shifted(trial, 4 * TILE)
    for i in range(lanes):
        slab.u[i] = slab.m[i] + slab.s[i] * z[i]
    _evaluate(rows, rule, slab, sd)
    for i in range(lanes):
        height[i], still[i] = slab.height[i] + offered[i], 1.0
    for step in range(walk.steps):
        start = 2 * TILE * ((number * walk.draws + draw) * walk.steps + step)
        for i in range(2 * TILE):
            uniforms[i] = uniform(types.uint64(walk.key), start + i)
        call(walk.offer, (lanes, uniforms))
        for i in range(lanes):
            slab.u[i] = slab.m[i] + slab.s[i] * trial[i]
        _evaluate(rows, rule, slab, sd)
        for i in range(lanes):
            found = slab.height[i] + trial_offered[i]
            taken = found > height[i] + log_uniform[i]
            z[i], offered[i] = trial[i] if taken else z[i], trial_offered[i] if taken else offered[i]
            height[i], still[i] = found if taken else height[i], 0.0 if taken else still[i]
    out = shifted(doubles_at(walk.out), draw * walk.stride)
    for i in range(lanes):
        out[walk.places[number * TILE + i]] = sd * (slab.m[i] + slab.s[i] * z[i])
    walk.unmoved[0] += sum_of(still, lanes)


def _walk(address: int, walk_address: int) -> None:
    rows, walk = read(Rows, address, 0), read(Walk, walk_address, 0)
    rule = read(Quadrature, rows.more, 0)
    memory, tile = _memory(rows, rule)
    for draw in range(walk.draws):
        coefficients = shifted(walk.coefficients, draw * rows.width)
        for number in range((rule.levels + TILE - 1) // TILE):
            slab = _enter(rows, rule, number, coefficients, tile)
            _walk_slab(rows, rule, walk, slab, number, draw, coefficients[rule.sd])
    free(memory)


@functools.cache
def walker() -> Callable[[int, int], None]:
    """`walk(rows, walk)`, for a packed `Rows` and `Walk`."""
    code = native("walk", types.void(types.int64, types.int64), lambda: _walk)
    return ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64)(code.address)
