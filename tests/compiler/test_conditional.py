"""The stage that standardises coefficients jointly."""

import numpy as np
import pytest
from scipy import linalg

from pmglm.compiler.program import Program


@pytest.mark.parametrize("size", [1, 2, 11])
def test_against_scipy_and_finite_differences(size):
    rng = np.random.default_rng(size)
    columns, point = rng.normal(size=(6, size)), rng.normal(size=3 * size)

    def expected(point):
        t, q, z = np.split(point, 3)
        root = linalg.cholesky(np.eye(size) + (columns * t).T @ (columns * t), lower=True)
        u = linalg.solve(root.T, linalg.solve(root, q) + z)
        return u, -u @ u / 2 - np.log(np.diag(root)).sum()

    program = Program(3 * size)
    density = program.finish(program.conditional(columns.T @ columns, *np.split(np.arange(3 * size), 3)))
    height, gradient = density(point)
    slopes = [(expected(point + step)[1] - expected(point - step)[1]) / 2e-6 for step in 1e-6 * np.eye(3 * size)]
    np.testing.assert_allclose(density.report(point), expected(point)[0])
    assert height == pytest.approx(expected(point)[1])
    np.testing.assert_allclose(gradient, slopes, atol=1e-6)
