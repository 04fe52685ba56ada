"""Each change of variables has its exact Jacobian, and makes a normal posterior a standard one."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from pmglm import Model, Prior
from pmglm.compiler.program import Program
from pmglm.inference.coordinates import constraints
from pmglm.inference.coordinates.approximating import approximations_at, first_approximations
from pmglm.inference.coordinates.target import Target
from pmglm.inference.coordinates.whitening import Whitening, find_bends
from pmglm.inference.density.likelihood import Likelihood
from pmglm.inference.density.stages import Freed
from pmglm.inference.modes.mode import find_mode
from pmglm.links import IDENTITY, LOG, LOGIT
from tests.invented import table


def jacobian(function, point):
    steps = 1e-5 * np.eye(len(point))
    return np.column_stack([function(point + step) - function(point - step) for step in steps]) / 2e-5


@pytest.mark.parametrize("bent", [False, True])
@pytest.mark.parametrize("squeezed", [False, True])
def test_whitening(bent, squeezed):
    rng = np.random.default_rng(0)
    centre, root, limits = rng.normal(size=4), np.tril(rng.normal(size=(3, 3))), rng.normal(size=(9, 3))
    whitening = Whitening(centre, root, limits if squeezed else None, rng.uniform(0.5, 2, (2, 3)) if bent else None)
    program = Program(4)
    density = program.finish(whitening.add_to(program))
    assert_allclose(density.report(whitening.origin), centre, atol=1e-12)
    for z in 0.6 * rng.normal(size=(4, 4)):
        right = np.linalg.slogdet(jacobian(density.report, z))[1] - np.linalg.slogdet(root)[1]
        assert density(z)[0] == pytest.approx(right, abs=1e-5)
        assert not squeezed or (limits @ np.linalg.solve(root, (density.report(3 * z) - centre)[:3])).max() <= 1 + 1e-12


def test_bends_give_each_side_of_an_axis_its_own_sd():
    def density(z):
        return -0.5 * np.sum((z / np.where(z < 0, [0.8, 1], [1.5, 1])) ** 2), None

    bends = find_bends(density, Whitening(np.zeros(2), np.eye(2)), 2)
    program = Program(2)
    bent = program.finish(Whitening(np.zeros(2), np.eye(2), bends=bends).add_to(program)).report
    assert_allclose([bent(np.full(2, z)) for z in (-3.0, 3.0)], [[-2.4, -3], [4.5, 3]])


def test_whitened_constraints_are_met_where_the_probability_is_0_or_1():
    data = {"y": [0, 0, 1, 1, 0, 1], "x": [0.0, 0, 0, 1, 1, 1]}
    target = Target(Model("y ~ x", data, "bernoulli", "identity")._spec)
    peak, report = find_mode(target, 1).peak, target.density({}).report
    limits = constraints.near(target, peak.point, peak.root)
    assert len(limits) == 4
    for row in limits:
        p = report(peak.point + peak.root @ row / (row @ row)) @ [[1, 1], [0, 1], [0, 0], [0, 0]]
        assert abs(p * (1 - p)).min() < 1e-9


@pytest.mark.parametrize(
    ("link", "prior"),
    [
        (LOG, Prior("HalfNormal")),
        (LOG, Prior("Beta", alpha=2, beta=2)),
        (LOGIT, Prior("Normal")),
        (IDENTITY, Prior("HalfNormal")),
        (IDENTITY, Prior("Beta", alpha=2, beta=2)),
    ],
)
def test_a_freed_parameter(link, prior):
    freed, program = Freed.under(link, prior), Program(1)
    density, x = program.finish(freed.add_to(program, np.arange(1)).ravel()), np.array([0.7])
    eta, value = density.report(x)
    assert density(x)[0] == pytest.approx(np.log(abs(jacobian(density.report, x)[1, 0])), abs=1e-8)
    assert (link.forward(value), freed.start(eta, 0.1)) == pytest.approx((eta, 0.7))


def test_the_information_is_minus_the_hessian_of_the_likelihood(monkeypatch):
    data = table("poisson")
    spec = Model("y ~ x + t + offset(z) + (1 + x | f) + (1 | g)", data, "poisson", weights="w")._spec
    likelihood, (part,) = Likelihood(spec), spec.parts
    monkeypatch.setattr(likelihood, "batches", lambda _: [slice(0, 15), slice(15, None)])
    b = np.random.default_rng(0).normal(0, 0.2, likelihood.size)
    program = Program(len(b))
    program.rows(likelihood.tiles.stage(program.gather(np.arange(len(b))), {}))
    density, (eta,) = program.finish(np.arange(1)), likelihood.etas(b)
    assert density(b)[0] == pytest.approx(
        likelihood.rows.weights @ stats.poisson.logpmf(likelihood.rows.data["y"], np.exp(eta))
    )
    assert_allclose(likelihood.information(part, b).toarray(), -jacobian(lambda b: density(b)[1], b), atol=1e-5)


def centred(model):
    """The target, and its gradient and Hessian away from where its approximations were taken, with z = 0."""
    target, rng = Target(model._spec), np.random.default_rng(0)
    mode = find_mode(target, 1)
    point, z = mode.peak.point.copy(), np.arange(target.named, len(target.start))
    approximations = approximations_at(target, mode.approximations, point)
    point[z] = 0
    density, moved = target.density(approximations), point.copy()
    moved[: target.named] += rng.normal(0, 0.3, target.named)
    return z, density(point)[1], density(moved)[1], -jacobian(lambda x: density(x)[1], moved)


@pytest.mark.parametrize("right", ["x + t + (1 + x | g)", "t + offset(z) + (1 | g)"])
def test_one_normal_block_is_standard_whatever_its_scales_and_the_coefficients(right):
    z, _, slope, curvature = centred(Model(f"y ~ {right}", table("gaussian"), weights="w"))
    assert_allclose(curvature[np.ix_(z, z)], np.eye(len(z)), atol=1e-5)
    assert abs(slope[z]).max() < 0.1


def test_crossed_blocks_are_centred_on_their_modes_given_the_coefficients():
    priors = {"sigma": 0.8, "sd(1|g)": 0.7, "sd(1|f)": 1.2, "sd(x|f)": 0.4, "cor(f)": 0.3}
    model = Model("y ~ x + t + (1 | g) + (1 + x | f)", table("gaussian"), weights="w", priors=priors)
    z, before, after, curvature = centred(model)
    assert_allclose(np.diag(curvature)[z], 1, atol=1e-5)
    assert_allclose(after[z], before[z], atol=1e-6)
    assert abs(before[z]).max() < 0.05


@pytest.mark.parametrize("own", [{}, {"Intercept": Prior("Normal", mu=-1, sigma=0.5)}])
def test_many_columns_are_standard_whatever_sigma(own):
    data = table("gaussian", 12)
    target = Target(
        Model("y ~ x + z + t + f", data, weights="w", priors={"t": Prior("Normal", mu=1, sigma=0.3), **own})._spec
    )
    assert target.blocks
    mode = find_mode(target, 1)
    density, point = target.density(mode.approximations), np.zeros(7)
    point[0] = mode.peak.point[0] + 0.5
    assert_allclose(-jacobian(lambda x: density(x)[1], point)[1:, 1:], np.eye(6), atol=1e-5)
    assert abs(density(point)[1][1:]).max() < 0.1


def test_the_first_step_starts_from_the_typical_level():
    data = table("gaussian")
    target = Target(Model("y ~ x + t + offset(z) + (1 | g)", data, weights="w", priors={"t": 2})._spec)
    intercept, *slopes = target.density(first_approximations(target, target.start)).report(target.start)[:3]
    assert slopes == [0, 2]
    assert intercept == pytest.approx(np.average(data.y - data.z - 2 * data.t, weights=data.w))


def test_the_limits_allow_for_a_fixed_coefficient():
    data = table("bernoulli", 12)
    target = Target(Model("y ~ x + t", data, "bernoulli", "identity", priors={"t": 0.05})._spec)
    point, (matrix, constant) = find_mode(target, 1).peak.point, constraints.limits(target)
    intercept, slope = target.density({}).report(point)[:2]
    p = intercept + slope * data.x + 0.05 * data.t
    assert_allclose(np.sort(matrix @ point + constant), np.sort([*p, *(1 - p)]), atol=1e-12)


def test_slopes_by_a_wide_factor_keep_their_values_when_they_are_coded():
    data = table("poisson", 60).assign(h=np.arange(60) % 13)
    target = Target(Model("y ~ t + x:C(h)", data, "poisson")._spec, priors=False)
    density, point = target.density({}), np.random.default_rng(0).normal(0, 0.3, 15)
    b = density.report(point)
    assert target.likelihood.sums[0].coded
    mu = np.exp(b[0] + b[1] * data.t + b[2 + data.h] * data.x)
    assert density(point)[0] == pytest.approx(stats.poisson.logpmf(data.y, mu).sum())
