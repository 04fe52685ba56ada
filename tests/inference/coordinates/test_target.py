"""The compiled log posterior: its gradient through every kind of stage, and its shortcuts."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from pmglm import Horseshoe, Model, Prior
from pmglm.inference.coordinates import constraints
from pmglm.inference.coordinates.target import Target
from pmglm.inference.coordinates.whitening import Whitening
from pmglm.inference.density.reduction import reduced_rows
from pmglm.inference.modes.mode import find_mode
from pmglm.spec import specify


def table(rows, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.normal(5, 2, rows), "z": rng.uniform(size=rows), "t": rng.uniform(1, 2, rows)})
    data = data.assign(g=rng.integers(7, size=rows), h=rng.integers(20, size=rows), w=rng.integers(4, size=rows))
    return data.assign(y=rng.normal(data.x, 1), k=rng.poisson(2, rows), b=rng.random(rows) < data.z)


MODELS = {
    "constraints": ("b ~ z + x", {"family": "bernoulli", "link": "identity"}),
    "cutpoints": ("w ~ x + (1 | g)", {"family": "ordinal"}),
    "coded factor": ("k ~ x + C(h) + offset(log(t))", {"family": "negative_binomial", "weights": "w"}),
    "correlated and crossed": ("y ~ x + (1 + x + z | g) + (1 | h)", {"family": "gaussian"}),
    "blocks in two parts": ("k ~ s(x) + (z || g)", {"family": "hurdle_poisson", "formulas": {"pi": "~ (1 | h)"}}),
    "horseshoe": ("y ~ x + z + t", {"family": "gaussian", "priors": {"coefficients": Horseshoe(1)}}),
    "wide": ("y ~ C(h) + x:C(h) + (1 | g)", {"family": "student_t"}),
    "bounded": ("y ~ x", {"family": "gaussian", "priors": {"coefficients": Prior("Beta", alpha=2, beta=2)}}),
}


@pytest.mark.parametrize("name", MODELS)
def test_the_gradient_is_that_of_the_density(name):
    formula, options = MODELS[name]
    target, rng = Target(specify(formula, table(150), **options)), np.random.default_rng(0)
    mode = find_mode(target, cores=1)
    centre, root = mode.peak.point, mode.peak.root
    whitening = Whitening(centre, root, constraints.near(target, centre, root), rng.uniform(0.7, 1.3, (2, target.head)))
    density = target.density(mode.approximations, whitening)
    point = whitening.origin + 0.5 * rng.standard_normal(density.size)
    differences = [(density(point + step)[0] - density(point - step)[0]) / 2e-5 for step in 1e-5 * np.eye(density.size)]
    np.testing.assert_allclose(density(point)[1], differences, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("rows", [1, 15, 16, 17, 127, 128, 129, 700])
@pytest.mark.parametrize("formula", ["k ~ 1", "k ~ x + z + t + x:z + x:t + offset(z)", "k ~ 0 + C(h) + x"])
def test_the_likelihood_is_scipys_for_any_number_of_rows(rows, formula):
    data = table(700)
    spec = specify(formula, data, "poisson").reweighted(
        data.w.to_numpy() * (data.index < rows) + 1.0 * (data.index == 0)
    )
    target = Target(spec, priors=False)
    density, point = target.density({}), np.random.default_rng(rows).normal(0, 0.05, len(target.slots))
    predictor = spec.rows.predictors["mu"]
    eta = predictor.x @ density.report(point)[: len(point)] + (0 if predictor.offset is None else predictor.offset)
    assert density(point)[0] == pytest.approx(spec.weights @ stats.poisson.logpmf(data.k, np.exp(eta)), rel=1e-12)


def test_least_squares_needs_only_a_triangle():
    data = table(5000)
    spec = specify("y ~ x + C(g) + offset(z)", data, "gaussian", weights="w")
    target = Target(spec, priors=False)
    density, point = target.density({}), np.random.default_rng(0).normal(size=len(target.slots))
    *beta, sigma = density.report(point)[: len(point)]
    assert len(target.likelihood.rows) == len(beta) + 1
    expected = data.w @ stats.norm.logpdf(data.y, spec.rows.predictors["mu"].x @ beta + data.z, sigma)
    assert density(point)[0] == pytest.approx(expected, rel=1e-12)


def test_identical_rows_are_merged():
    data = table(3000)
    rows = reduced_rows(specify("b ~ C(g)", data, "bernoulli", weights="w"))
    assert len(rows) == 14
    assert sorted(rows.weights) == sorted(data.groupby(["b", "g"]).w.sum())


def test_threads_do_not_change_a_digit():
    target = Target(specify("k ~ x + z + t + x:z + (1 | h)", table(150_000), "poisson"))
    mode = find_mode(target, cores=2)
    density = target.density(mode.approximations)
    assert target.likelihood.tiles.shards > 1
    alone = density(mode.peak.point)
    shared = density.on_threads(3)(mode.peak.point)
    assert alone[0] == shared[0]
    assert np.array_equal(alone[1], shared[1])


def test_the_limits_of_a_linear_probability_are_0_and_1_with_its_offset():
    data = table(30)
    spec = specify("b ~ z + offset(t / 10)", data, family="bernoulli", link="identity")
    target = Target(spec)
    point, (matrix, constant) = find_mode(target, cores=1).peak.point, constraints.limits(target)
    intercept, slope = target.density({}).report(point)[:2]
    p = intercept + slope * data.z + data.t / 10
    np.testing.assert_allclose(np.sort(matrix @ point + constant), np.sort([*p, *(1 - p)]), atol=1e-12)


def test_many_ordered_categories_read_only_their_own_cutpoints():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=90), "y": np.arange(90) % 9})
    target = Target(Model("y ~ x", data, "ordinal")._spec, priors=False)
    assert len(target.likelihood.sums) == 3
    density = target.density({})
    for point in target.start + rng.normal(0, 0.05, (3, len(target.start))):
        slope, *cuts = density.report(point)[:9]
        edges = np.array([-np.inf, *cuts, np.inf])
        upper, lower = (stats.logistic.cdf(edges[data.y + side] - slope * data.x) for side in (1, 0))
        assert density(point)[0] == pytest.approx(np.log(upper - lower).sum())
