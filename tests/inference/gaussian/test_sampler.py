"""Gaussian rows with the effects integrated out, against the closed form on a grid and against plain NUTS."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import pmglm
from pmglm import Prior
from pmglm.inference.gaussian import turns
from pmglm.inference.gaussian.products import CrossProducts
from pmglm.inference.gaussian.proposals import Proposal
from pmglm.inference.gaussian.scales import Scales
from tests.inference.agreement import assert_agrees_with_nuts, assert_follows

GIBBS = "Gibbs sampling"


def grouped(sd, rows=360, seed=0):
    """120 groups g, of which group 0 has one row, nested in 10 of k and crossed with 15 of h."""
    rng = np.random.default_rng(seed)
    g = np.append(np.arange(120), rng.integers(1, 120, rows - 120))
    table = pd.DataFrame({"g": g, "k": g % 10, "h": rng.integers(15, size=rows), "x": rng.normal(2, 1, rows)})
    effects = sd * rng.normal(size=120)[g] + 0.5 * rng.normal(size=15)[table.h] * (sd > 0)
    return table.assign(y=1 + effects + rng.normal(size=rows), w=rng.integers(1, 3, rows), o=rng.normal(size=rows))


@pytest.mark.parametrize("sd", [0.0, 3.0])
def test_the_posterior_is_that_of_the_closed_form(sd):
    table, half = grouped(sd), Prior("HalfNormal", sigma=2)
    priors = {"Intercept": Prior("Normal", mu=0, sigma=2), "sd(1|g)": half, "sigma": half}
    fit = pmglm.Model("y ~ 1 + (1 | g)", table, priors=priors).fit(5000, random_seed=0, progressbar=False)
    assert GIBBS in fit.diagnosis.method
    means, sizes = table.groupby("g").y.agg(["mean", "size"]).to_numpy().T
    within = ((table.y - means[table.g]) ** 2).sum()
    s, sigma = (np.arange(200) + 0.5) / 200 * (4.5 if sd else 0.8), np.linspace(0.7, 1.5, 160)
    variances = s[:, None, None] ** 2 + sigma[:, None] ** 2 / sizes  # of each group's mean about the intercept
    precision, pull = (1 / variances).sum(axis=2) + 1 / 4, (means / variances).sum(axis=2)
    logs = -(np.log(variances) + means**2 / variances).sum(axis=2) - np.log(precision) + pull**2 / precision
    logs += -2 * (len(table) - 120) * np.log(sigma) - within / sigma**2 - (s[:, None] ** 2 + sigma**2) / 4
    mass = special.softmax(logs / 2)
    assert_follows(fit, "sd(1|g)", s, mass.sum(axis=1))
    assert_follows(fit, "sigma", sigma, mass.sum(axis=0))
    centre, share = pull / precision, s[:, None] ** 2 / variances[:, :, 0]
    normals = {
        "Intercept": (centre, 1 / precision),
        "1|g[0]": (share * (means[0] - centre), share * sigma**2 + share**2 / precision),
    }
    for label, (mean, variance) in normals.items():
        edges, some = np.linspace(-12, 12, 601) * np.sqrt(np.sum(mass * variance)) + np.sum(mass * mean), mass > 1e-7
        below = stats.norm.cdf(edges[:, None], mean[some], np.sqrt(variance[some])) @ mass[some]
        assert_follows(fit, label, (edges[1:] + edges[:-1]) / 2, np.diff(below))


@pytest.mark.parametrize("apart", [False, True], ids=["together", "by turns"])
def test_nested_and_crossed_terms_with_slopes_weights_and_an_offset_agree_with_plain_nuts(apart, monkeypatch):
    if apart:
        monkeypatch.setattr(turns, "_CHEAP", 1500)
    table = grouped(1.0)
    formula = "I(y + o) ~ x + offset(o) + (1 | g) + (1 | k) + (1 + x | h)"
    model = pmglm.Model(formula, table, weights="w", priors={"x": Prior("Normal", mu=0.3, sigma=0.1)})
    spec = model._spec
    assert (len(turns.plan_turns(spec, CrossProducts.of(spec), Scales(spec, spec.blocks))) > 1) == apart
    scales = ["sigma", "sd(1|g)", "sd(1|k)", "sd(1|h)", "sd(x|h)", "cor(1,x|h)"]
    assert_agrees_with_nuts(model, GIBBS, ["Intercept", "x", *scales, "1|g[0]", "1|k[3]", "1|h[2]", "x|h[2]"])


def test_the_draws_do_not_depend_on_the_cores():
    model = pmglm.Model("y ~ x + (1 | g) + (1 | h)", grouped(1.0))
    one, two = (model.fit(cores=cores, random_seed=0, progressbar=False) for cores in (1, 2))
    assert GIBBS in one.diagnosis.method
    assert one.idata.posterior.equals(two.idata.posterior)


def test_scales_that_do_not_move_are_left_to_nuts(monkeypatch):
    monkeypatch.setattr(Proposal, "refitted", lambda self, x: replace(self, root=3 * self.root))
    fit = pmglm.Model("y ~ x + (1 | g)", grouped(1.0)).fit(random_seed=0, progressbar=False)
    assert fit.diagnosis.method.startswith("NUTS")
