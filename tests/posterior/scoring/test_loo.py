import warnings

import arviz as az
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import special, stats

import pmglm
from pmglm import PmglmError, PmglmWarning, Prior
from pmglm.posterior.draws import Posterior
from pmglm.posterior.scoring import psis
from pmglm.posterior.scoring.held_out import log_predictive
from tests.families.cases import CASES
from tests.posterior.checks.helpers import case, fitted, tallied

pytestmark = pytest.mark.usefixtures("no_warnings")


@pytest.mark.parametrize(("draws", "efficiency"), [(4000, 1.0), (1000, 0.3), (100, 1.0), (30, 1.4)])
def test_psis_is_arvizs(draws, efficiency):
    rng = np.random.default_rng(0)
    log_likelihood = -(rng.standard_t(4, (30, draws)) ** 2) * np.geomspace(1e-3, 2, 30)[:, None]
    log_weights, k = psis.loo_weights(log_likelihood, psis.tail_length(draws, efficiency))
    theirs = xr.DataArray(log_likelihood, dims=["row", "draw"]).azstats.psislw(r_eff=efficiency, dim="draw")
    np.testing.assert_allclose(log_weights, theirs[0], atol=1e-9)
    np.testing.assert_allclose(k, theirs[1].fillna(np.inf), atol=1e-9)  # ArviZ's NaN is a tail that underflows


def test_a_constant_likelihood_needs_no_smoothing():
    with np.errstate(all="ignore"):
        log_weights, k = psis.loo_weights(np.zeros((1, 100)), 20)
    np.testing.assert_allclose(np.exp(log_weights), 1 / 100)
    assert k[0] == 0


def test_loo_is_arvizs_on_the_marginal_likelihood():
    fit, data = case("negative_binomial"), CASES["negative_binomial"]()["data"]
    tree, x = fit.to_arviz(), np.column_stack([np.ones(120), data.x, data.f == "b", data.f == "c"])
    mu, m = np.exp(tree.posterior["beta"].values @ x.T), tree.posterior["m"].values[..., None]
    np.testing.assert_allclose(tree.log_likelihood["y"], stats.nbinom.logpmf(data.y, m, m / (m + mu)))
    ours, theirs = fit.loo(), az.loo(tree, pointwise=True, reff=fit.diagnosis.ess_bulk.mean() / 1000)
    for name in ("elpd", "se", "p", "elpd_i", "pareto_k", "good_k", "n_data_points"):
        np.testing.assert_allclose(ours[name], theirs[name], atol=1e-9)
    assert str(ours) == str(theirs)


def regression(outlier):
    """A fit under Jeffreys's prior, and each row's exact leave-one-out density, which is Student's t."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=25)}, index=[f"r{k}" for k in range(25)])
    data["y"] = data.x + rng.normal(size=25)
    if outlier:
        data.iloc[4] = [7.0, -2.0]
    priors = {"coefficients": Prior("Flat"), "sigma": Prior("LogNormal", mu=0, sigma=100)}
    x, y, exact = np.column_stack([np.ones(25), data.x]), data.y.to_numpy(), []
    for i in range(25):
        rest = np.delete(x, i, axis=0)
        beta, squares, *_ = np.linalg.lstsq(rest, np.delete(y, i))
        scale = np.sqrt(squares[0] / 22 * (1 + x[i] @ np.linalg.solve(rest.T @ rest, x[i])))
        exact.append(stats.t.logpdf(y[i], 22, x[i] @ beta, scale))
    return fitted("y ~ x", data, priors=priors, draws=10_000), np.array(exact)


def test_loo_and_n_folds_match_exact_leave_one_out():
    fit, exact = regression(outlier=False)
    np.testing.assert_allclose(fit.loo().pointwise["elpd"], exact, atol=0.05)
    assert fit.loo().elpd == pytest.approx(exact.sum(), abs=0.15)
    np.testing.assert_allclose(fit.kfold(25).pointwise["elpd"], exact, atol=0.05)


def test_a_bad_row_is_named_and_can_be_refitted():
    fit, exact = regression(outlier=True)
    with pytest.warns(PmglmWarning, match="unreliable on row r4"):
        rough = fit.loo()
    mended = fit.loo(refit=True)
    assert rough.warning
    assert not mended.warning
    assert mended.pointwise.query("refit").index.tolist() == ["r4"]
    assert abs(mended.pointwise.loc["r4", "elpd"] - exact[4]) < abs(rough.elpd_i.sel(obs="r4") - exact[4])
    assert mended.elpd == pytest.approx(exact.sum(), abs=0.7)


def test_one_observation_of_a_weighted_row_is_left_out():
    single, tally = tallied()
    a, b = (fitted("y ~ x", single, "poisson", draws=2000), fitted("y ~ x", tally, "poisson", weights="w", draws=2000))
    one, other = a.loo(), b.loo()
    for name in ("elpd", "se", "p", "n_data_points"):
        assert other[name] == pytest.approx(one[name], abs=0.5)
    np.testing.assert_allclose(other.elpd_i, one.elpd_i, atol=0.05)
    assert other.pointwise["elpd"].isna().tolist() == (tally.w == 0).tolist()
    folds = b.kfold()
    assert folds.elpd == pytest.approx(one.elpd, abs=2 * one.p)
    assert folds.se == pytest.approx(one.se, rel=0.05)


def test_weights_too_large_to_repeat():
    data = {"x": [0, 0, 1, 1], "y": [0, 1, 0, 1], "w": [9e8, 1e8, 5e8, 5e8]}
    fit = fitted("y ~ x", data, "bernoulli", weights="w")
    entropy = 1e9 * (stats.bernoulli(0.1).entropy() + stats.bernoulli(0.5).entropy())
    assert fit.loo().elpd == pytest.approx(-entropy, abs=10)
    assert fit.kfold(3).elpd == pytest.approx(-entropy, abs=20)
    with pytest.raises(PmglmError, match="too large"):
        fit.to_arviz()


def grouped(noise, seed=0):
    rng = np.random.default_rng(seed)
    g, x = np.repeat(np.arange(12), 8), rng.normal(size=96)
    effects = rng.multivariate_normal([0, 0], [[1, 0.3], [0.3, 0.3]], 12)[g]
    return pd.DataFrame({"g": g, "x": x, "y": effects[:, 0] + (1 + effects[:, 1]) * x + rng.normal(0, noise, 96)})


def without(fit, held):
    """The fit's own draws, as if these rows had no weight."""
    return Posterior(fit._spec.reweighted(1.0 - held), fit._posterior.values, 0)


@pytest.mark.parametrize("noise", [2.0, 0.01])
def test_an_unseen_groups_effects_are_integrated_however_narrow_the_likelihood(noise):
    data = grouped(noise)
    fit, held = fitted("y ~ x + (1 + x|g)", data, draws=1000), (data.g < 4).to_numpy()
    draws, x = fit._posterior.by_label, data.x.to_numpy()[held, None]
    a, b, r = draws["sd(1|g)"], draws["sd(x|g)"], draws["cor(1,x|g)"]
    sd = np.sqrt(draws["sigma"] ** 2 + a**2 + 2 * r * a * b * x + (b * x) ** 2)
    exact = stats.norm.pdf(data.y.to_numpy()[held, None], draws["Intercept"] + draws["x"] * x, sd).mean(axis=1)
    np.testing.assert_allclose(log_predictive(without(fit, held), np.flatnonzero(held)), np.log(exact), atol=0.06)


def test_large_counts_with_a_seen_factor_and_an_unseen_one_match_quadrature():
    rng = np.random.default_rng(0)
    g, h = np.repeat(np.arange(10), 6), np.tile(np.arange(6), 10)
    y = rng.poisson(np.exp(6 + rng.normal(size=10)[g] + rng.normal(0, 0.3, 6)[h]))
    fit, held = fitted("y ~ (1|g) + (1|h)", {"g": g, "h": h, "y": y}, "poisson", draws=1000), g == 0
    draws, exact = fit._posterior.by_label, []
    for count, level in zip(y[held], h[held], strict=True):
        eta = np.log(count) + np.linspace(-8, 8, 101)[:, None] / count**0.5
        population = stats.norm.pdf(eta, draws["Intercept"] + draws[f"1|h[{level}]"], draws["sd(1|g)"])
        exact.append(np.trapezoid(stats.poisson.pmf(count, np.exp(eta)) * population, eta, axis=0).mean())
    np.testing.assert_allclose(log_predictive(without(fit, held), np.flatnonzero(held)), np.log(exact), atol=0.06)


def test_grouped_kfold_matches_fits_to_the_other_groups():
    data = grouped(0.3).query("g < 6")
    priors = {"coefficients": Prior("Normal", mu=0, sigma=2), "sigma": Prior("HalfNormal", sigma=1)}
    priors["sd(1|g)"] = Prior("HalfNormal", sigma=1)
    result = fitted("y ~ x + (1|g)", data, priors=priors, draws=2000).kfold(groups="g")
    draws = fitted("y ~ x + (1|g)", data[data.g != 2], priors=priors, draws=2000)._posterior.by_label
    x, y = (data[name].to_numpy()[data.g == 2, None] for name in "xy")
    law = stats.norm(draws["Intercept"] + draws["x"] * x, np.hypot(draws["sigma"], draws["sd(1|g)"]))
    exact = special.logsumexp(law.logpdf(y), axis=1, b=1 / 4000)
    np.testing.assert_allclose(result.pointwise["elpd"][data.g == 2], exact, atol=0.1)
    sums = result.pointwise["elpd"].groupby(data.g).sum()
    assert result.n_folds == 6
    np.testing.assert_allclose(result.elpd_i, sums)
    assert result.se == pytest.approx(sums.std() * 6**0.5)


def test_a_held_out_group_counts_each_row_by_its_weight():
    data = pd.DataFrame({"y": [1, 4, 2, 3, 0, 5], "w": [3, 1, 2, 5, 1, 4], "g": list("aabbcc")})
    priors = {"Intercept": Prior("Normal", mu=np.log(3), sigma=1e-4)}
    result = fitted("y ~ 1", data, "poisson", weights="w", priors=priors).kfold(groups="g")
    exact = (data.w * stats.poisson.logpmf(data.y, 3)).groupby(data.g).sum()
    np.testing.assert_allclose(result.elpd_i, exact, atol=1e-3)


@pytest.mark.parametrize("formulas", [{}, {"pi": "~ (1|row)"}])
def test_observations_alone_in_a_group_match_refits(formulas):
    rng = np.random.default_rng(0)
    y = rng.poisson(np.exp(rng.normal(2.5, 1, 12))) * (np.arange(12) % 4 > 0)
    data = {"row": np.minimum(np.arange(12), 9), "y": y}
    fit = fitted("y ~ (1|row)", data, "zero_inflated_poisson", formulas=formulas, draws=1000)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", PmglmWarning)
        ours, exact = (result.pointwise["elpd"][:9] for result in (fit.loo(), fit.kfold(12)))
    np.testing.assert_allclose(ours, exact, atol=0.15)


def test_kfold_under_the_identity_link_gives_probabilities():
    fit = fitted("prop(cases, n) ~ snoring", pmglm.datasets.snoring(), "binomial", link="identity")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", PmglmWarning)
        assert fit.kfold().pointwise["elpd"].between(-10, 0).all()


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda fit: fit.kfold(1), "k must be a whole number, 2 or more"),
        (lambda fit: fit.kfold(5, "f"), "more folds than the 3 groups. Use k=3"),
        (lambda fit: fit.kfold(groups=np.ones(120)), "At least 2"),
        (lambda fit: fit.loo("yes"), "True or False"),
        (lambda fit: fitted("y ~ 1", {"y": [1, 2]}, "poisson", draws=10).loo(), "at least 30 draws"),
    ],
)
def test_bad_arguments_are_refused(call, words):
    with pytest.raises(PmglmError, match=words):
        call(case("poisson"))
