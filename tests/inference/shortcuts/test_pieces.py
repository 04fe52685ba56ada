"""The rules, quadratics and probes that shortcuts are made of. A fit corrects for their errors, and so hides them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats

from pmglm import Model
from pmglm.compiler.program import Program
from pmglm.inference.coordinates.target import Target
from pmglm.inference.modes.mode import find_mode
from pmglm.inference.shortcuts import error, integral, summary
from pmglm.inference.shortcuts.probes import log_likelihood, probes
from pmglm.inference.shortcuts.slabs import FINE, Slabs, hermite, trapezoid
from tests.invented import table


@pytest.mark.parametrize("rule", [hermite(20), trapezoid(25), FINE])
def test_a_rule_integrates_a_normal_that_is_off_its_centre(rule):
    masses = np.exp(rule.log_weights) * stats.norm.pdf(rule.z, 0.4, 1.1)
    assert_allclose([masses.sum(), masses @ rule.z], [1, 0.4], rtol=1e-5)


def test_one_node_is_exact_for_normal_groups_wherever_the_rest_moves():
    data = table("gaussian")
    target = Target(Model("y ~ t + offset(z) + (0 + x | g)", data, weights="w")._spec)
    slabs = Slabs.of(target.likelihood, target.spec.parts[0], target.spec.blocks[0])
    slabs = slabs.refined(np.array([0.2, 0.1, 0.8, 0.0])).refined(np.array([0.2, 0.1, 0.8, 0.0]))
    vectors = np.array([[0.2, 0.1, 0.8, 0], [1.5, -0.6, 0.8, 0], [-1, 0.4, 0.3, 0], [0.5, 0.5, 2, 0]])
    assert_allclose(slabs.heights(vectors, hermite(1), 1), slabs.heights(vectors, FINE, 1), atol=1e-5)


def test_a_summary_beside_its_kept_rows_is_a_quadratic_likelihood_itself():
    """With sigma held, a Gaussian likelihood is quadratic."""
    spec = Model("y ~ x + offset(z) + (1 | f)", table("gaussian"), weights="w")._spec
    likelihood = Target(spec).likelihood
    points = np.random.default_rng(0).normal(size=(4, likelihood.size)) * (np.arange(likelihood.size) < 5)
    points = 0.3 + np.vstack([np.zeros(likelihood.size), points, -points])
    kept = likelihood.summand.take(np.arange(7))
    (whole, beyond), (own, _) = (summary.fitted(rows, points, 1) for rows in (likelihood.summand, kept))
    assert np.ptp(beyond) < 1e-4

    program, shortcut = Program(likelihood.size), summary.Summary(likelihood, whole - own, kept.tiles)
    density = program.finish(shortcut.add_to(program, np.arange(likelihood.size), {}))
    truth = log_likelihood(likelihood.tiles.stage(np.arange(likelihood.size + 2), {}))
    assert np.ptp([density(point)[0] - truth(point)[0] for point in points]) < 1e-4
    assert "an error under" in shortcut.completed(points[None], np.tile(points, (1, 5, 1)), None, 1).how


def test_draws_from_a_rough_summary_are_resampled_towards_the_truth():
    y = table("gaussian").y
    likelihood, rng = Target(Model("y ~ 1", {"y": y})._spec).likelihood, np.random.default_rng(0)
    off = summary.Quadratic(np.array([y.mean() + 0.06, 0]), np.zeros(2), sparse.csr_array(np.diag([40.0, 0])))
    vectors = np.stack([rng.normal(off.centre[0], 40**-0.5, (2, 2000)), np.zeros((2, 2000))], axis=2)
    cells = summary.Summary(likelihood, off, None).completed(vectors, vectors, rng, 1).cells
    assert cells[..., 0].mean() == pytest.approx(y.mean(), abs=0.01)


def test_probes_are_the_mode_and_then_opposite_pairs_from_its_normal():
    target = Target(Model("y ~ x", table("poisson"), "poisson")._spec)
    peak = (mode := find_mode(target, 1)).peak
    centre, *others = probes(target, mode, 200)
    gaps = np.linalg.solve(peak.root, (others - centre).T)
    assert_allclose(centre, peak.point)
    assert_allclose(gaps[:, ::2], -gaps[:, 1::2], atol=1e-9)
    assert_allclose(np.cov(gaps), np.eye(2), atol=0.25)


def test_the_error_allowed_and_the_error_stated():
    assert [error.most_error(draws) for draws in (100, 40_000)] == pytest.approx([4000**-0.5 / 3, 1 / 600])
    assert error.stated(0.0042) == "an error under 0.005 sd"


def test_the_likelihood_at_many_draws_at_once():
    data = table("gaussian", 300).assign(h=np.arange(300) % 13)
    formulas = {"sigma": "~ x * z + t + offset(t / 9)"}
    likelihood = Target(
        Model("y ~ x * f + t + offset(z) + C(h)", data, formulas=formulas, weights="w")._spec
    ).likelihood
    points = np.random.default_rng(0).normal(0, 0.1, (7, likelihood.size))
    rows = likelihood.rows
    right = [rows.weights @ stats.norm.logpdf(rows.data["y"], mu, np.exp(s)) for mu, s in map(likelihood.etas, points)]
    assert_allclose(likelihood.tiles.heights(points), right)


@pytest.fixture(scope="module")
def pairs():
    """140 groups of two normal rows, with the nodes placed for other values than those that are asked about."""
    data = table("gaussian", 280).assign(g=np.arange(280) * 3 % 140)
    target = Target(Model("y ~ 1 + (1 | g)", data, weights="w")._spec)
    slabs = Slabs.of(target.likelihood, target.spec.parts[0], target.spec.blocks[0])
    return data, target, slabs.refined(np.array([0.5, 1.0, 0.3]))


def test_the_effects_are_drawn_from_their_exact_conditionals(pairs):
    data, _, slabs = pairs
    intercepts, out = np.random.default_rng(0).normal(0.3, 0.3, 400), np.empty((400, 140))
    slabs.draw(np.column_stack([intercepts, np.full(400, 0.7), np.zeros(400)]), out, 3, 1)
    sizes, sums = (np.bincount(data.g, data.w * values) for values in (1, data.y))
    precision = sizes + 0.7**-2
    z = (out - (sums - np.outer(intercepts, sizes)) / precision) * np.sqrt(precision)
    assert_allclose([z.mean(), z.std()], [0, 1], atol=0.02)
    assert abs(z.mean(axis=0)).max() < 0.3


def test_draws_under_a_rough_rule_are_weighted_by_the_finer_over_the_rough(pairs, monkeypatch):
    _, target, slabs = pairs
    vectors, seen = np.array([0.4, 0.8, 0]) + np.random.default_rng(0).normal(0, 0.05, (1, 50, 3)), []
    monkeypatch.setattr(integral, "resampled", lambda logs, _: seen.append(logs[0]) or (slice(None), 1.0))
    integral.Integral(target, target.spec.blocks[0], slabs, hermite(1)).completed(
        vectors, vectors, np.random.default_rng(0), 1
    )
    right = slabs.heights(vectors[0], FINE, 1) - slabs.heights(vectors[0], hermite(1), 1)
    assert np.std(seen[0] - right) < 0.01 < np.std(right)
