"""Each kind of stage against NumPy and SciPy, and programs as values that never change."""

import threading

import numpy as np
import pytest
from scipy import optimize, sparse, stats

from pmglm.compiler import tiles
from pmglm.compiler.derivatives import gradient
from pmglm.compiler.kernel import compile_kernel
from pmglm.compiler.program import Program, traced
from pmglm.compiler.tiles import Sum, Tiles
from pmglm.numerics import ops
from pmglm.numerics.expression import symbol


def assert_density(density, expected, point):
    value, slopes = density(point)
    assert value == pytest.approx(expected(point), rel=1e-12)
    np.testing.assert_allclose(slopes, optimize.approx_fprime(point, expected, 1e-7), rtol=1e-4, atol=1e-3)


def scaled(option, inputs, data):
    x, log_scale = inputs
    return [x * ops.exp(log_scale), x + data["shift"]], -0.5 * x * x


def squared(option, inputs, data):
    return [], -inputs[0] * inputs[0]


@pytest.mark.parametrize("size", [1, 128, 131])
def test_a_chain_of_every_small_stage(size):
    rng = np.random.default_rng(size)
    matrix, shift, point = rng.normal(size=(5, size)).T, rng.normal(size=size), rng.normal(size=5) / 3
    mixing = sparse.random_array((3, 2 * size), density=0.6, format="csr", rng=rng)
    program = Program(5)
    x = program.dense(matrix, np.arange(5), 0.5)
    outputs = program.map(traced(scaled, None, 2, ("shift",)), [x, program.largest(np.arange(1, 5))], {"shift": shift})
    mixed = program.sparse(mixing, outputs.ravel(), 0.25)
    program.map(traced(squared, None, 1), [mixed], {})

    def by_hand(point):
        x = matrix @ point + 0.5
        mixed = mixing @ np.concatenate([x * np.exp(point[1:].max()), x + shift]) + 0.25
        return -0.5 * x @ x - mixed @ mixed, mixed

    density = program.finish(mixed)
    assert_density(density, lambda point: by_hand(point)[0], point)
    np.testing.assert_allclose(density.report(point), by_hand(point)[1])


def regression(size):
    """Normal rows: the mean has 5 columns and a slope for each of 3 levels, and the log sd has an effect of 2."""
    rng = np.random.default_rng(size)
    x, y, g, h = rng.normal(size=(size, 6)), rng.normal(size=size), rng.integers(3, size=size), np.arange(size) % 2
    etas = mean, log_sd = symbol("mean"), symbol("log sd")
    total = symbol("power") * (-0.5 * ((symbol("y") - mean) / ops.exp(log_sd)) ** 2 - log_sd - ops.LOG_ROOT_2PI)
    sums = [
        Sum(0, [(1 + j, x[:, j], 0.1) for j in range(5)], [(6, g, x[:, 5])]),
        Sum(9, [], [(10, h, np.ones(size))]),
    ]
    rows = Tiles(size, sums, compile_kernel(etas, [total, *gradient(total, etas)]), {"y": y, "power": 1.0})

    def density(**constants):
        program = Program(12)
        program.rows(rows.stage(program.gather(np.arange(12)), constants))
        return program.finish(np.arange(12))

    def expected(b):
        return stats.norm.logpdf(
            y, b[0] + (x[:, :5] - 0.1) @ b[1:6] + b[6 + g] * x[:, 5], np.exp(b[9] + b[10 + h])
        ).sum()

    return density, expected, rng.normal(size=12) / 5


@pytest.mark.parametrize("size", [1, 128, 300])
def test_rows_with_dense_and_coded_columns(size):
    density, expected, point = regression(size)
    assert_density(density(), expected, point)


def test_programs_on_the_same_tiles_keep_their_own_constants():
    density, expected, point = regression(200)
    halved, plain = density(power=0.5), density()
    assert_density(halved, lambda b: 0.5 * expected(b), point)
    assert_density(plain, expected, point)


def test_threads_change_no_digit_and_end_with_their_density(monkeypatch):
    monkeypatch.setattr(tiles, "_SHARD", 1000)
    density, expected, point = regression(700)
    alone, before = density(), set(threading.enumerate())
    threaded = alone.on_threads(3)
    assert_density(threaded, expected, point)
    assert all(np.array_equal(a, b) for a, b in zip(alone(point), threaded(point), strict=True))
    started = set(threading.enumerate()) - before
    assert len(started) > 1
    del threaded
    for thread in started:
        thread.join(30)
    assert not any(thread.is_alive() for thread in started)
