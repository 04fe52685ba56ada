"""The integrated density and the conditional draws, against dense matrices."""

from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, special, stats

from pmglm import Model, Prior
from pmglm.inference.gaussian import spectral, turns
from pmglm.inference.gaussian.dense import DenseTurn, _ByColumns, _ByRows, _fewest_rows
from pmglm.inference.gaussian.products import CrossProducts
from pmglm.inference.gaussian.proposals import Mixture, Proposal
from pmglm.inference.gaussian.scales import Scales
from tests.invented import repeated, table

HALF = Prior("HalfNormal", sigma=2)
PRIORS = {"coefficients": Prior("Normal", mu=0.3, sigma=0.8)}
PRIORS |= dict.fromkeys(["sigma", "sd(s(t))", "sd(1|g)", "sd(1|f)", "sd(x|f)"], HALF)


class Dense:
    """y - z = D b + noise, where b holds g's effects, f's two, and the coefficients."""

    def __init__(self):
        data = table("gaussian")
        formula = "y ~ x + s(t, k=4) + offset(z) + (1 | g) + (1 + x | f)"
        self.spec, long = Model(formula, data, weights="w", priors=PRIORS)._spec, repeated(data)
        x = np.repeat(self.spec.rows.predictors["mu"].x, data.w, axis=0)
        g, f = (long[[name]].to_numpy() == np.unique(long[name]) for name in "gf")
        self.d, self.y = np.hstack([g, f, f * long[["x"]].to_numpy(), x]), (long.y - long.z).to_numpy()
        self.mean = np.r_[np.zeros(14), np.full(3, 0.3), np.zeros(2)]
        self.products, self.scales = CrossProducts.of(self.spec), Scales(self.spec, self.spec.blocks)

    def covariance(self, point):
        (_, smooth, g, a, b), r = np.exp(point[:5]), 2 * special.expit(point[5]) - 1
        pair = np.kron([[a * a, r * a * b], [r * a * b, b * b]], np.eye(3))
        return linalg.block_diag(g**2 * np.eye(8), pair, 0.64 * np.eye(3), smooth**2 * np.eye(2))

    def log_density(self, point, kept, y):
        """With the elements `kept` integrated out of this response."""
        d, share = self.d[:, kept], special.expit(point[5])
        covariance = d @ self.covariance(point)[np.ix_(kept, kept)] @ d.T + np.exp(2 * point[0]) * np.eye(len(y))
        prior = np.sum(stats.halfnorm.logpdf(np.exp(point[:5]), scale=2) + point[:5]) + 2 * np.log(share * (1 - share))
        return prior + stats.multivariate_normal.logpdf(y, d @ self.mean[kept], covariance)


@pytest.mark.parametrize("apart", [False, True], ids=["together", "by turns"])
def test_each_turn_has_the_density_and_the_draws_of_the_dense_model(apart, monkeypatch):
    monkeypatch.setattr(turns, "_CHEAP", -1e9 if apart else 1e9)
    dense, rng = Dense(), np.random.default_rng(0)
    planned, effects = turns.plan_turns(dense.spec, dense.products, dense.scales), rng.normal(size=14)
    assert len(planned) == 1 + apart
    for turn in planned:
        solver, points = turns.Solver(turn), np.tile(rng.normal(0, 0.5, 6), (3, 1))
        points[:, turn.moved] = rng.normal(0, 0.5, (3, len(turn.moved)))
        kept, y = np.r_[turn.own, 14:19], dense.y - dense.d[:, turn.others] @ effects[turn.others]
        solver.given(effects)
        for first, second in pairwise(points):
            right = dense.log_density(first, kept, y) - dense.log_density(second, kept, y)
            assert solver.log_density(first) - solver.log_density(second) == pytest.approx(right, abs=1e-7)

        solver.keep()
        draws = np.vstack([np.zeros(turn.size), np.eye(turn.size)])
        for normals in draws:
            solver.draw(normals)
        draws[:, -5:] = dense.products.centre + draws[:, -5:] @ dense.products.root.T
        d, variance = dense.d[:, kept], np.exp(2 * points[-1, 0])
        prior = np.linalg.inv(dense.covariance(points[-1])[np.ix_(kept, kept)])
        covariance, root = np.linalg.inv(d.T @ d / variance + prior), draws[1:] - draws[0]
        assert_allclose(draws[0], covariance @ (d.T @ y / variance + prior @ dense.mean[kept]), atol=1e-8)
        assert_allclose(root.T @ root, covariance, atol=1e-8)


@pytest.mark.parametrize("nu", [4, 10])
def test_a_proposal_draws_from_its_own_density(nu):
    powers, centre, root = np.array([0.3, -0.2]), np.array([0.1, -0.3]), np.array([[0.3, 0], [0.2, 0.25]])
    proposal = Proposal(np.array([1.0, -2]), powers, centre, root, nu)
    law = stats.multivariate_t(centre, root @ root.T, nu)
    x = proposal.draw(40_000, np.random.default_rng(0))
    y = np.expm1(powers * (x - proposal.origin)) / powers
    gaps = proposal.log_density(x) - law.logpdf(y) - np.log1p(powers * y).sum(axis=1)
    assert np.ptp(gaps) < 1e-8
    distances = np.sum(np.linalg.solve(root, (y - centre).T) ** 2, axis=0) / 2
    assert stats.kstest(distances, stats.f(2, nu).cdf).pvalue > 1e-3


def test_a_refit_finds_the_proposal_that_made_the_draws():
    powers, centre, root = np.array([0.3, -0.2]), np.array([0.1, -0.3]), np.array([[0.3, 0], [0.2, 0.25]])
    proposal = Proposal(np.array([1.0, -2]), powers, centre, root, 10)
    x = proposal.draw(40_000, np.random.default_rng(0))
    refitted = Proposal.around(np.zeros(2), np.eye(2)).refitted(x)
    assert_allclose(refitted.powers, powers, atol=0.11)
    assert np.std(refitted.log_density(x) - proposal.log_density(x)) < 0.4


def test_a_few_rows_have_the_sums_of_squares_of_all():
    data = table("gaussian")
    few, long = spectral.few_rows(Model("y ~ x + offset(z)", data, weights="w")._spec), repeated(data)
    whole = np.column_stack([np.ones(len(long)), long.x, long.y - long.z])
    assert_allclose(few.T @ few, whole.T @ whole)


@pytest.mark.parametrize("sd", [0.5, 1e-12])
def test_more_effects_than_one_run_holds_and_pivots_whose_product_underflows(sd):
    y, flat = np.random.default_rng(0).normal(size=(600, 2)), Prior("HalfFlat")
    priors = {"Intercept": Prior("Normal"), "sigma": flat, "sd(1|g)": flat}
    spec = Model("y ~ (1 | g)", {"y": y.ravel(), "g": np.arange(1200) // 2}, priors=priors)._spec
    solver = turns.Solver(*turns.plan_turns(spec, CrossProducts.of(spec), Scales(spec, spec.blocks)))
    solver.given(np.zeros(600))

    def right(sigma, sd):
        variance, means = sd**2 + sigma**2 / 2, y.mean(axis=1)
        between = stats.norm.logpdf(means, means.mean(), variance**0.5).sum() + np.log(variance) / 2
        level = stats.norm.logpdf(means.mean(), 0, np.sqrt(1 + variance / 600))
        return stats.norm.logpdf(y[:, 0] - y[:, 1], 0, 2**0.5 * sigma).sum() + between + level + np.log(sigma * sd)

    found = solver.log_density(np.log([0.9, sd])) - solver.log_density(np.log([1.1, 1.0]))
    assert found == pytest.approx(right(0.9, sd) - right(1.1, 1.0))


@pytest.mark.parametrize("by_rows", [False, True])
@pytest.mark.parametrize("smooth", [-0.3, -15.0], ids=["informed", "idle"])
def test_a_dense_turn_has_the_density_and_the_draws_of_the_dense_model(by_rows, smooth):
    dense, points = Dense(), np.random.default_rng(0).normal(0, 0.5, (2, 6))
    turn, points[1, 1] = DenseTurn(dense.spec, dense.products, dense.scales), smooth
    solver = _ByRows(turn, _fewest_rows(turn.gram)) if by_rows else _ByColumns(turn)
    assert np.ptp([solver.log_density(x) - dense.log_density(x, np.arange(19), dense.y) for x in points]) < 1e-6
    solver.keep()
    draws = np.eye(20, 19, -1)
    for normals in draws:
        solver.draw(normals)
    draws[:, -5:] = dense.products.centre + draws[:, -5:] @ dense.products.root.T
    prior, variance, root = np.linalg.inv(dense.covariance(points[1])), np.exp(2 * points[1, 0]), draws[1:] - draws[0]
    covariance = np.linalg.inv(dense.d.T @ dense.d / variance + prior)
    sds = np.sqrt(covariance.diagonal())
    assert_allclose(draws[0] / sds, covariance @ (dense.d.T @ dense.y / variance + prior @ dense.mean) / sds, atol=1e-4)
    assert_allclose(root.T @ root / np.outer(sds, sds), covariance / np.outer(sds, sds), atol=1e-4)


def test_a_mixture_draws_each_peak_by_its_share_in_no_order():
    parts = tuple(Proposal.around(np.array([centre]), np.array([[sd]])) for centre, sd in ((-5.0, 0.2), (5.0, 1.0)))
    mixture = Mixture(parts, np.array([0.2, 0.8]))
    x = mixture.draw(10_000, np.random.default_rng(0))
    right = 0.2 * stats.t.pdf(x[:, 0], 10, -5, 0.24) + 0.8 * stats.t.pdf(x[:, 0], 10, 5, 1.2)
    assert np.ptp(mixture.log_density(x) - np.log(right)) < 1e-3
    assert_allclose(np.mean(x.reshape(2, -1) < -3, axis=1), 0.2, atol=0.02)
    refitted = mixture.refitted(x)
    assert_allclose([part.origin[0] for part in refitted.parts], [-5, 5], atol=0.05)
    assert_allclose(refitted.shares, [0.26, 0.74], atol=0.02)
