"""Moments, roots and splines against NumPy and SciPy, on tables long enough to be read in blocks."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.interpolate import make_interp_spline

from pmglm.numerics.distinct import distinct
from pmglm.numerics.moments import covariance_root, moments
from pmglm.numerics.splines import Spline
from pmglm.numerics.triangles import cholesky, products


@pytest.mark.parametrize(("rows", "noise"), [(8, 1), (50_000, 1), (50_000, 1e-5)])
def test_weighted_moments_and_the_root_of_the_covariance(rows, noise):
    rng = np.random.default_rng(0)
    x, weights = rng.normal(size=(rows, 4)) * [1, 10, noise, 3] + [5, -2, 0, 1], 1.0 * rng.integers(4, size=rows)
    x[:, 2] += x[:, 0]
    covariance = np.cov(x.T, fweights=weights.astype(int), ddof=0)
    means, sds = moments(x, weights)
    assert_allclose([means, sds], [np.average(x, axis=0, weights=weights), np.sqrt(np.diag(covariance))])
    root = covariance_root(x, [0, 1, 2], means, weights)
    assert_allclose(root.T @ root, covariance[:3, :3], atol=1e-9)


def test_small_triangles():
    x = np.random.default_rng(0).normal(size=(4, 9))
    matrix = x @ x.T
    root = cholesky([list(row[: i + 1]) for i, row in enumerate(matrix)])
    assert_allclose(np.concatenate(root), np.linalg.cholesky(matrix)[np.tril_indices(4)])
    assert_allclose(products(root), matrix[np.tril_indices(4, -1)])


def test_each_set_of_identical_rows_is_named_by_its_first():
    first, sets = distinct([np.array([1, 2, 1, 2, 1, 2.0]), np.array([2, 1, 2, 1, 1, 1.0])], 6)
    assert (first.tolist(), sets.tolist()) == ([0, 1, 4], [0, 1, 0, 1, 2, 1])


def test_a_spline_goes_on_along_its_tangents():
    knots, x = np.linspace(-1, 2, 13), np.linspace(-3, 4, 30)
    ours, theirs, near = (
        Spline.through(knots, np.sin(knots)),
        make_interp_spline(knots, np.sin(knots), 5),
        x.clip(-1, 2),
    )
    assert_allclose([ours(x), ours.slope(x)], [theirs(near) + theirs(near, 1) * (x - near), theirs(near, 1)])
