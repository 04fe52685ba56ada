"""None of this changes a posterior, so only its own equations can show that it is right."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from pmglm import Model, Prior
from pmglm.geometry.centring import centre_and_scale, partly_centred
from pmglm.geometry.curvature import coefficient_root, row_curvature
from pmglm.geometry.ranges import Range
from pmglm.geometry.start import starting_coefficients
from tests.invented import table


def lower(matrix):
    return [list(row[: i + 1]) for i, row in enumerate(matrix)]


def test_partial_centring_standardises_the_normal_conditional():
    rng = np.random.default_rng(0)
    prior, information = (x @ x.T for x in rng.normal(size=(2, 3, 5)))
    factor, pull = np.linalg.cholesky(prior), rng.normal(size=3)
    b, u, log_jacobian = partly_centred(
        lower(factor), lower(information), pull, np.column_stack([np.zeros(3), np.eye(3)])
    )
    b, covariance = np.array(b), np.linalg.inv(np.linalg.inv(prior) + information)
    root = b[:, 1:] - b[:, :1]
    assert_allclose(b[:, 0], covariance @ pull)
    assert_allclose(root @ root.T, covariance)
    assert_allclose(factor @ u, b)
    assert log_jacobian == pytest.approx(np.linalg.slogdet(np.linalg.solve(factor, root))[1])


def test_one_coefficient_is_centred_between_its_prior_and_its_peak():
    assert centre_and_scale(1.0, 0.5, 12.0, 3.0) == pytest.approx(((4 * 1 + 12 * 3) / 16, 0.25))


@pytest.mark.parametrize("bounds", [(-np.inf, np.inf), (2, np.inf), (-np.inf, 2), (-1, 3)])
def test_a_range_has_its_inverse_and_its_jacobian(bounds):
    interval, t = Range.of(bounds), np.array([-2.0, 0.3, 1.5])
    x, log_jacobian = interval.from_line(t)
    slope = (interval.from_line(t + 1e-6)[0] - interval.from_line(t - 1e-6)[0]) / 2e-6
    assert interval.holds(x).all()
    assert_allclose([interval.to_line(x), log_jacobian], [t, np.log(abs(slope))], atol=1e-8)


def test_the_curvature_and_the_normal_that_it_gives():
    data = table("gaussian", 12)
    spec = Model("y ~ x + t + I(x + t**2)", data, weights="w")._spec
    main, etas = spec.parts[0], [data.z.to_numpy(), np.log(0.7)]
    found = [row_curvature(spec, part, etas, spec.data, spec.weights) for part in spec.parts]
    assert_allclose(found, [data.w / 0.49, 2 * data.w * (data.y - data.z) ** 2 / 0.49], rtol=1e-6)

    x, sds = main.predictor(spec.rows).x[:, 1:], np.array([prior.values["sigma"] for prior in main.priors[1:]])
    root, whitening = coefficient_root(main, [1, 2, 3], x, found[0]), main.joint.mixing / sds[:, None]
    assert_allclose(np.linalg.inv(root @ root.T), x.T * found[0] @ x + whitening.T @ whitening)


def test_the_start_has_the_typical_level_at_the_means():
    data = table("poisson")
    spec = Model(
        "y ~ x + t + offset(z)", data, "poisson", weights="w", priors={"t": 0.5, "x": Prior("HalfNormal")}
    )._spec
    intercept, slope, fixed = starting_coefficients(spec, spec.parts[0])
    assert (slope > 0, fixed) == (True, 0.5)
    assert data.w @ np.exp(intercept + 0.5 * data.t + data.z) == pytest.approx(data.w @ data.y, rel=0.02)
