"""Where the graph's free coordinates lie, and where its intercept's prior applies."""

import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import pmglm
from pmglm.graph.guesses import guesses
from pmglm.graph.ordered import tails
from tests.families.points import at_of, family_of
from tests.invented import table

pytestmark = pytest.mark.usefixtures("uncompiled")


def test_a_normal_posterior_is_standard_in_the_free_coordinates():
    model = pmglm.Model("y ~ x + t + offset(z)", table("gaussian"), weights="w")
    graph = model.to_pymc()
    gradient, start = graph.compile_dlogp(), graph.initial_point()
    assert abs(gradient(start)).max() < 0.2
    for k, step in enumerate(np.eye(4)):
        moved = [{"beta_free__": h * step[:3], "sigma_free__": h * step[3]} for h in (-0.01, 0.01)]
        assert_allclose((gradient(moved[0]) - gradient(moved[1])) / 0.02, step, atol=0.1 if k == 3 else 0.05)


def test_the_guessed_information_counts_weights_offsets_and_effects():
    data = table("poisson")
    spec = pmglm.Model("y ~ x + offset(z) + (1 | f)", data, "poisson", weights="w")._spec
    near = {"beta": np.array([0.2, 0.5]), "1|f": np.array([-1.0, 0, 1])}
    mu = np.exp(0.2 + 0.5 * data.x + data.z + data.f.map({"a": -1, "b": 0, "c": 1}))
    right = data.w * (0.8 * mu + 0.2 * np.average(mu, weights=data.w))
    assert_allclose(guesses(spec, near)["mu"].information, right, rtol=1e-6)


def test_a_tensors_mean_goes_by_weights_and_trials():
    data = table("binomial", 10)
    with pm.Model() as graph:
        columns = {**data, "x": pm.Deterministic("x", pm.math.constant(data.x.to_numpy()))}
        part = pmglm.regression("r", "prop(y, n) ~ x", columns, "binomial", weights="w", priors={"x": 0.5})
    level, own = 0.3 + 0.5 * np.average(data.x, weights=data.w * data.n), part._spec.priors["Intercept"].values
    found = pm.logp(graph["r::beta_rest"], [0.3]).eval()
    assert_allclose(found, stats.norm.logpdf(level, own["mu"], own["sigma"]))


def test_the_tails_of_equal_priors_are_those_of_order_statistics():
    for count, tail in zip((3, 2, 1), tails([pmglm.Prior("Normal", mu=1, sigma=2)] * 3), strict=True):
        near = abs(tail.grid) < 5
        right = -count * stats.norm.logsf(tail.grid[near], 1, 2) + np.log([1, 2, 6][count - 1])
        assert_allclose(tail.depth[near], right, atol=2e-3)


def test_a_density_of_our_own_has_no_mass_beyond_the_trials_or_below_zero():
    family = family_of("zero_inflated_binomial")
    law = family.distribution(at_of(family, [np.zeros(4), 1.0], {"trials": np.full(4, 3.0)}))
    assert np.isfinite(pm.logp(law, np.array([-1, 0, 3, 4])).eval()).tolist() == [False, True, True, False]


def test_group_effects_are_standard_given_all_else():
    graph = pmglm.Model("y ~ 1 + (0 + t | f)", table("gaussian"), weights="w").to_pymc()
    gradient, start = graph.compile_dlogp([graph["t|f"]]), graph.initial_point()
    assert_allclose(gradient(start) - gradient(start | {"t|f_free__": np.ones(3)}), 1, rtol=1e-4)
