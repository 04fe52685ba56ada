"""The normal of a row's true predictors, and the shapes of rows' likelihoods, against dense algebra and quadrature."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, special, stats

from pmglm import Model
from pmglm.geometry.centring import centred_in_turn
from pmglm.geometry.deviations import Deviations, Factor, curvatures, free_and_precisions, given_response
from pmglm.geometry.row_shapes import Shape, shape_of
from tests.invented import table


def affine(function, size):
    """The value at 0, and the matrix."""
    centre = np.array(function(np.zeros(size)))
    return centre, np.column_stack([function(step) - centre for step in np.eye(size)])


@pytest.mark.parametrize("errors", [[0.5, 2, np.inf], [0.5, 0, 1], [0, np.inf, 0]])
def test_deviations_have_the_precision_and_the_pull_of_their_factors(errors):
    rng, errors = np.random.default_rng(0), np.array(errors)
    a, information, pull, free = rng.normal(size=(4, 3)), rng.uniform(1, 3, 4), rng.normal(size=4), errors > 0
    factors = [Factor(dict(enumerate(row)), i, r) for row, i, r in zip(a, information, pull, strict=True)]
    normal, covariance = Deviations.given(factors, *free_and_precisions(errors)), np.zeros((3, 3))
    own = np.linalg.inv(a[:, free].T * information @ a[:, free] + np.diag(errors[free] ** -2))
    covariance[np.ix_(free, free)] = own
    mean, root = affine(normal.at, 3)
    assert_allclose(mean, covariance @ (pull @ a), atol=1e-12)
    assert_allclose(root @ root.T, covariance, atol=1e-12)
    assert normal.log_jacobian == pytest.approx(np.linalg.slogdet(own)[1] / 2)
    loadings = np.array([normal.loadings(factor.slopes) for factor in factors])
    assert_allclose(loadings @ loadings.T, a @ covariance @ a.T, atol=1e-12)


@pytest.mark.parametrize("shape", [Shape(2.0, 1.2, 0.0, 0.0), Shape(0.0, 0.0, 1.7, 0.9), Shape(0.0, 0.0, -3.0, -1.0)])
def test_the_response_moves_a_true_value_to_its_exact_mean_and_variance(shape):
    d, gain = np.linspace(-10, 10, 4001), 1.8
    eta, prior = 0.3 - 1.4 * d, stats.norm.logpdf(d, 0, 2) + stats.norm.logpdf(d, -0.6, np.exp(0.2))
    height = gain * (shape.shift * eta - shape.information * eta**2 / 2)
    mass = special.softmax(prior + height + special.log_ndtr(gain**0.5 * shape.rate * (eta - shape.middle)))
    rows = [({0: -1.4}, 0.3, shape.sharpened(np.log(gain)), bool(shape.rate))]
    normal = given_response([Factor.of_model(0, {}, 0.6, 0.2)], rows, [1.0], [0.25])
    assert_allclose([*normal.mean, normal.variance({0: 1.0})], [mass @ d, mass @ d**2 - (mass @ d) ** 2], rtol=1e-6)


def test_a_normal_row_is_a_parabola_and_a_binary_one_a_step():
    data, rows = table("gaussian", 12), np.array([0, 3, 5])
    spec, some = Model("y ~ x", data, weights="w")._spec, data.iloc[rows]
    found = shape_of(spec, spec.parts[0], {"mu": data.z.to_numpy(), "sigma": np.full(12, np.log(0.5))}, rows)
    assert_allclose(found[:3], [4 * some.w, 4 * some.w * some.y, 0 * some.w], rtol=1e-5)
    data = table("bernoulli", 12)
    spec = Model("y ~ x", data, "bernoulli")._spec
    found, (low, high) = shape_of(spec, spec.parts[0], {"mu": data.z.to_numpy()}), special.logit(special.ndtr([-1, 1]))
    assert_allclose(found, np.outer([0, 0, 2 / (high - low), 0], 2 * data.y - 1), atol=1e-4)


def test_a_rows_information_is_that_left_with_its_true_predictor_integrated_out():
    data = table("gaussian", 12).assign(s=lambda rows: rows.t / 3)
    spec, zero = Model("y ~ me(x, s)", data)._spec, np.zeros(12)
    (true,), etas = spec.uncertain, {"mu": zero, "sigma": zero + np.log(0.5), "x": zero, "x_sigma": zero + np.log(0.8)}
    found = curvatures(spec, etas, lambda part, j: 1.5)
    assert_allclose(found[spec.parts[0]], 1 / (0.25 + 1.5**2 / (data.s**-2 + 0.8**-2)), rtol=1e-5)
    own = 1 / (0.64 + 1 / (data.s**-2 + 1.5**2 / 0.25))
    assert_allclose([found[true.mean], found[true.sd]], [own, 2 * (0.64 * own) ** 2], rtol=1e-5)


def test_effects_in_turn_are_a_marginal_and_then_a_conditional_under_its_gain():
    rng = np.random.default_rng(0)
    prior, pull, z = np.cov(rng.normal(size=(4, 7))), rng.normal(size=4), rng.normal(size=4)
    information = linalg.block_diag(*(x @ x.T for x in rng.normal(size=(2, 2, 3))))
    factor, precision = np.linalg.cholesky(prior), np.linalg.inv(prior)
    triangles = [[list(row[: i + 1]) for i, row in enumerate(matrix)] for matrix in (factor, information)]

    def centred(z):
        return centred_in_turn(*triangles, pull, z, 2, lambda others: np.exp(others[0] - others[1]))

    b, u, log_jacobian = centred(z)
    covariance, gain = np.linalg.inv(precision + information), np.exp(b[2] - b[3])
    mean, root = affine(lambda last: centred([*z[:2], *last])[0][2:], 2)
    assert_allclose([mean, *(root @ root.T)], [(covariance @ pull)[2:], *covariance[2:, 2:]])
    given = np.linalg.inv((precision + gain * information)[:2, :2])
    mean, first = affine(lambda own: centred([*own, *z[2:]])[0][:2], 2)
    assert_allclose([mean, *(first @ first.T)], [given @ (gain * pull[:2] - precision[:2, 2:] @ b[2:]), *given])
    assert_allclose(factor @ u, b)
    assert np.exp(log_jacobian) == pytest.approx(np.linalg.det(root) * np.linalg.det(first) / np.linalg.det(factor))
