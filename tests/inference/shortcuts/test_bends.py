"""A summary in which a parameter near its limit stands as the exponential of its predictor."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats

from pmglm import Model
from pmglm.compiler.program import Program
from pmglm.inference.density.likelihood import Likelihood
from pmglm.inference.shortcuts import summary
from tests.invented import table

DATA = table("negative_binomial")


def log_likelihood(points):
    mu, m = np.exp(points[:, :1] + DATA.z.to_numpy()), np.exp(points[:, 1:])
    return stats.nbinom.logpmf(DATA.y.to_numpy(), m, m / (m + mu)) @ DATA.w.to_numpy()


@pytest.fixture(scope="module")
def likelihood():
    return Likelihood(Model("y ~ offset(z)", DATA, "negative_binomial", weights="w")._spec)


@pytest.mark.parametrize("sign", [-1.0, 1.0])
def test_a_bent_quadratic_follows_the_likelihood_and_its_stage_is_the_same_function(likelihood, sign):
    gaps, bends = np.random.default_rng(0).normal(0, 0.003, (6, 2)), np.array([0, sign])
    points = np.vstack([np.zeros(2), gaps, -gaps]) + np.array([0.3, 0.8])
    quadratic, beyond = summary.fitted(likelihood.summand, points, 1, bends)
    assert_allclose(beyond, log_likelihood(points[1:]) - quadratic(points[1:]))
    assert np.ptp(beyond) < 1e-5
    assert quadratic.centre[1] == pytest.approx(np.exp(0.8 * sign))
    program = Program(2)
    density = program.finish(summary.Summary(likelihood, quadratic, None).add_to(program, np.arange(2), {}))
    assert_allclose([density(point)[0] for point in 2 * points], quadratic(2 * points))


def test_a_cubics_weights_are_the_likelihood_over_the_summary_with_its_kept_rows(likelihood):
    points, bends = np.random.default_rng(0).normal([0.3, 0.8], 0.02, (400, 2)), np.array([0, -1.0])
    kept = likelihood.tiles_of(np.arange(5))
    rough = summary.Quadratic(np.array([0.3, 0.45]), np.array([3.0, -2]), sparse.csr_array(np.diag([50.0, 20])), bends)
    shortcut, right = (
        summary.Summary(likelihood, rough, kept),
        log_likelihood(points) - rough(points) - kept.heights(points),
    )
    logs, error = shortcut._cubic_log_weights(points, right[summary.measured_among(400)], 1)
    assert_allclose(shortcut._log_weights(points), right)
    assert np.std(logs - right) < error < 1e-4
