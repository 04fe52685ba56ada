"""Tall tables through a quadratic summary, against quadrature and against plain NUTS."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import pmglm
from pmglm import Prior
from pmglm.inference.density.shortcut import Inexact
from pmglm.inference.shortcuts import summary
from pmglm.inference.shortcuts.cubic import Cubic
from pmglm.inference.shortcuts.error import overall_error
from pmglm.inference.shortcuts.resampling import resampled
from tests.inference.agreement import assert_agrees_with_nuts, assert_follows


@pytest.fixture(autouse=True)
def as_if_taller(monkeypatch):
    monkeypatch.setattr(summary, "_LEAST_SAVING", 0)


@pytest.mark.filterwarnings("ignore:The data are separated")
def test_a_rare_level_whose_rows_are_all_0_keeps_its_long_tail():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"rare": np.arange(3000) < 5, "o": rng.normal(0, 0.3, 3000)}).astype(float)
    table["y"] = rng.poisson(0.1 * np.exp(table.o)) * (1 - table.rare)
    priors = {"coefficients": Prior("Normal", mu=0, sigma=5)}
    model = pmglm.Model("y ~ rare + offset(o)", table, "poisson", priors=priors)
    fit = model.fit(5000, random_seed=0, progressbar=False)
    assert "summary" in fit.diagnosis.method
    a, b = np.linspace(-2.8, -1.9, 300), np.linspace(-30, 6, 600)
    common, rare = np.exp(table.o).groupby(table.rare).sum()
    logs = (table.y.sum() * a - common * np.exp(a) - a**2 / 50)[:, None] - rare * np.exp(a[:, None] + b) - b**2 / 50
    assert_follows(fit, "Intercept", a, special.softmax(logs).sum(axis=1))
    assert_follows(fit, "rare", b, special.softmax(logs).sum(axis=0))


def test_groups_of_every_size_and_a_dispersion_agree_with_plain_nuts():
    rng = np.random.default_rng(1)
    g = np.repeat(np.arange(8), [1, 2, 20, 200, 300, 300, 400, 500])
    table = pd.DataFrame({"g": g, "x": rng.normal(size=len(g))})
    table["y"] = rng.gamma(4, np.exp(0.3 * table.x + rng.normal(0, 0.5, 8)[g]) / 4)
    labels = ["Intercept", "x", "shape", "sd(1|g)", "1|g[0]", "1|g[2]", "1|g[7]"]
    assert_agrees_with_nuts(pmglm.Model("y ~ x + (1 | g)", table, "gamma"), "summary", labels)


def test_a_summary_whose_weights_are_uneven_is_not_kept(monkeypatch):
    for name in ("_LOOSE", "_GOOD_SPREAD", "_FAIR_SPREAD"):
        monkeypatch.setattr(summary, name, np.inf)
    table = pd.DataFrame({"x": np.linspace(-1, 1, 12), "y": [0, 0, 0, 0, 0, 1, 0, 1, 1, 1, 1, 1]})
    priors = {"coefficients": Prior("Normal", mu=0, sigma=20)}
    fit = pmglm.Model("y ~ x", table, "bernoulli", priors=priors).fit(random_seed=0, progressbar=False)
    assert "summary" not in fit.diagnosis.method


def test_resampling_moves_a_normal_by_its_weights_and_keeps_the_order():
    rng = np.random.default_rng(0)
    z = rng.normal(size=(4, 20_000))
    taken, efficiency = resampled(0.3 * z, rng)
    assert efficiency == pytest.approx(np.exp(-0.09), abs=0.005)
    assert np.quantile(z[taken], [0.01, 0.5, 0.99]) == pytest.approx(stats.norm(0.3).ppf([0.01, 0.5, 0.99]), abs=0.06)
    assert (np.diff(taken[1]) >= 0).all()
    for bad in (z, np.where(z == z.max(), 3.0, 0.0), np.where(z == z.max(), np.nan, 0.0)):
        with pytest.raises(Inexact):
            resampled(bad, rng)


def test_a_summary_that_is_good_enough_needs_no_pass_over_the_rows():
    rng = np.random.default_rng(2)
    table = pd.DataFrame({"o": rng.normal(0, 0.3, 5000)})
    table["y"] = rng.poisson(20 * np.exp(table.o))
    model = pmglm.Model("y ~ 1 + offset(o)", table, "poisson", priors={"Intercept": Prior("Flat")})
    fit = model.fit(random_seed=0, progressbar=False)
    assert "on a summary of the rows (an error under" in fit.diagnosis.method
    rate = stats.gamma(table.y.sum(), scale=1 / np.exp(table.o).sum())
    assert_follows(fit, "Intercept", np.log(rate.ppf((np.arange(5000) + 0.5) / 5000)), np.ones(5000))


def test_a_cubic_is_recovered_from_its_gradient_whatever_the_scales():
    rng = np.random.default_rng(3)
    x, points = rng.normal(size=(7, 4)) * [1e4, 1, 1, 1], rng.normal(2, [1e-4, 1, 0, 3], (600, 4))
    found = Cubic.fitted(lambda b: x.T @ (3 * (x @ b - 2 * x[:, 0]) ** 2), points, np.arange(40), 1).heights
    assert np.std(found - ((points @ x.T - 2 * x[:, 0]) ** 3).sum(axis=1)) < 1e-6
    assert Cubic.fitted(lambda b: b, points[:50], np.arange(40), 1) is None


def test_a_cubics_error_is_measured_where_it_was_not_fitted_and_in_the_tails():
    """The function is a quadratic but for a wall, which only 5 of the draws pass."""
    points, seen, sample = np.random.default_rng(0).normal(size=(4000, 3)), [], np.arange(0, 4000, 100)
    beyond = np.maximum(points[:, 1] - (wall := np.sort(points[:, 1])[-6]), 0)

    def gradient(b):
        seen.append(b[0])
        return -b - [0, 2 * max(b[1] - wall, 0), 0]

    cubic = Cubic.fitted(gradient, points, sample, 1)
    errors = cubic.heights + (points**2).sum(axis=1) / 2 + beyond**2
    tails = cubic.tails(cubic.heights)
    assert not np.isin(points[np.r_[sample, tails], 0], seen).any()
    assert errors[sample].std() < 1e-9 < errors.std()
    found = overall_error(errors[sample], errors[tails], np.full(len(tails), 1 / 4000))
    assert found == pytest.approx(errors.std(), rel=0.01)


def test_a_dispersion_at_the_poisson_limit_keeps_its_long_tail():
    rng = np.random.default_rng(5)
    table = pd.DataFrame({"o": rng.normal(0, 0.3, 3000)})
    table["y"] = rng.poisson(np.exp(table.o))
    fit = pmglm.Model("y ~ 1 + offset(o)", table, "negative_binomial").fit(random_seed=0, progressbar=False)
    assert "summary" in fit.diagnosis.method
    # The mean is orthogonal to m, so it may be held at its estimate.
    m, mu = np.geomspace(4, 1e11, 300)[:, None], np.exp(table.o.to_numpy()) * table.y.sum() / np.exp(table.o).sum()
    logs = stats.nbinom.logpmf(table.y.to_numpy(), m, m / (m + mu)).sum(axis=1, keepdims=True)
    mass = special.softmax(logs + stats.invgamma.logpdf(m, 0.5, scale=0.125) + np.log(m))
    assert_follows(fit, "m", m[:, 0], mass[:, 0], np.log)


def test_weights_from_a_cubic_give_a_skewed_posterior():
    rng = np.random.default_rng(4)
    table = pd.DataFrame({"o": rng.normal(0, 0.3, 3000)})
    table["y"] = rng.poisson(0.1 * np.exp(table.o))
    model = pmglm.Model("y ~ 1 + offset(o)", table, "poisson", priors={"Intercept": Prior("Flat")})
    fit = model.fit(random_seed=0, progressbar=False)
    assert "resampled by a cubic" in fit.diagnosis.method
    rate = stats.gamma(table.y.sum(), scale=1 / np.exp(table.o).sum())
    assert_follows(fit, "Intercept", np.log(rate.ppf((np.arange(5000) + 0.5) / 5000)), np.ones(5000))
