"""The step method for z, against enumeration."""

import itertools

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from pymc.sampling.mcmc import assign_step_methods
from scipy import special, stats

import pmglm
from pmglm.graph import IndicatorGibbs

pytestmark = [pytest.mark.usefixtures("uncompiled"), pytest.mark.filterwarnings("ignore::RuntimeWarning")]

DATA = pd.DataFrame({"y": [0, 0, 2, 0], "t": [-1.0, 0.0, 0.0, -0.5]})
SEEN = np.array([0.9, -0.2, 1.0, 0.4])

# The mean of a further normal observation, and whether it ties rows together.
FURTHER = {
    "none": (None, False),
    "by row": (lambda z: 2.0 * z - 0.5, False),
    "a total": (lambda z: z.sum() - 3.0 + 0 * SEEN, True),
    "reversed": (lambda z: 2.0 * z * z[::-1], True),
}


@pytest.mark.parametrize("further", FURTHER)
def test_draws_follow_the_exact_conditional(further):
    mean, tied = FURTHER[further]
    with pm.Model() as model:
        priors = {"Intercept": pm.math.constant(0.0), "pi": pm.math.constant(0.6)}
        counts = pmglm.regression("c", "y ~ offset(t)", DATA, "zero_inflated_poisson", priors=priors, latent="explicit")
        if mean:
            pm.Normal("seen", mean(counts.latent), 1.0, observed=SEEN)
        step = IndicatorGibbs([counts.latent], rng=1)
    assert (step._tied is not None) == tied
    states = np.array([(a, b, 1, c) for a, b, c in itertools.product((0, 1), repeat=3)])
    heights = stats.bernoulli.logpmf(states, 0.6) + stats.poisson.logpmf(DATA.y, states * np.exp(DATA.t.values))
    heights += [stats.norm.logpdf(SEEN, mean(z)) for z in states] if mean else 0
    point, seen = model.initial_point(), np.zeros(8)
    for k in range(800 * (4 if tied else 1)):
        point, _ = step.step(point)
        if not tied or k % 4 == 0:
            seen += (states == point["c::z"]).all(axis=1)
    assert stats.chisquare(seen, 800 * special.softmax(heights.sum(axis=1))).pvalue > 1e-3


def test_pymc_chooses_it_for_z_and_for_nothing_else():
    with pm.Model() as model:
        for name in "ab":
            pmglm.regression(name, "y ~ 1", DATA, "zero_inflated_poisson", latent="explicit")
        pm.Bernoulli("coin", 0.5)
    chosen = {kind: [x.name for x in found] for kind, found in assign_step_methods(model)[1].items()}
    assert chosen[IndicatorGibbs] == ["a::z", "b::z"]
    assert chosen[pm.BinaryGibbsMetropolis] == ["coin"]
