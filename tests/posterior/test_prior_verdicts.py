"""Each limit of the verdicts on priors, from both sides, on posteriors that are exactly normal or gamma."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from pmglm import Model, Prior
from pmglm.inference.sampling.options import Options
from pmglm.posterior import influence
from pmglm.posterior.draws import Posterior
from pmglm.posterior.prior_draws import log_priors
from tests.invented import invented, repeated, table, weighted

SHARES = (np.arange(4000) + 0.5) / 4000
Z = stats.zscore(stats.norm.ppf(SHARES))


def posterior_of(spec, draws):
    """With every other label at 1."""
    values = {v.name: np.stack([draws.get(label, 1 + 0 * Z) for label in v.labels], axis=1) for v in spec.variables}
    return Posterior(spec, {v.name: values[v.name][None] if v.dim else values[v.name].T for v in spec.variables}, 0)


def conflicts(monkeypatch, priors, key, ours, theirs):
    spec = Model("y ~ x + z + t + f * n", table("gaussian"), priors=priors)._spec
    monkeypatch.setattr(influence, "_without", lambda *_: posterior_of(spec, {key: theirs}))
    return influence._conflicts(posterior_of(spec, {key: ours}), Options())


@pytest.mark.parametrize("side", [-1, 1])
@pytest.mark.parametrize(("others", "tail"), [(0, 0.002), (9, 0.001)])
def test_a_conflict_is_an_estimate_in_the_tail_of_its_prior_predictive(monkeypatch, side, others, tail):
    """Under a prior of sd 1, an estimate with an error of 2 has an sd of the root of 5."""
    priors = {"x": Prior("Normal", mu=3, sigma=1)}
    if others:
        priors |= {"coefficients": Prior("Flat"), "Intercept": Prior("Flat"), "sigma": Prior("HalfFlat")}
    for beyond in (-0.05, 0.05):
        centre = 3 + side * 5**0.5 * (stats.norm.isf(tail / 2) + beyond)
        found = conflicts(monkeypatch, priors, "x", 3 + side + 0.9 * Z, centre + 2 * Z)
        assert found == [f"x (the data alone say about {centre:.3g})"] * (beyond > 0)


@pytest.mark.parametrize("side", [-1, 1])
@pytest.mark.parametrize(("reach", "suspected"), [(2.3, False), (2.9, True)])
def test_only_a_posterior_that_reaches_its_priors_tail_is_tried_without_it(monkeypatch, side, reach, suspected):
    ours = side * (reach - 1.5) + 0.5 * Z
    assert bool(conflicts(monkeypatch, {"x": Prior("Normal")}, "x", ours, 50 + Z)) == suspected


@pytest.mark.parametrize(("sd", "conflict"), [(0.25, True), (0.4, False)])
def test_a_vague_estimate_of_a_scale_is_no_conflict_however_far_off(monkeypatch, sd, conflict):
    """The gap counts for at most 1 on the log scale, which is 4 or 2.5 of these sds."""
    priors = {"sigma": Prior("LogNormal", mu=0, sigma=0.1)}
    found = conflicts(monkeypatch, priors, "sigma", np.exp(0.1 * Z), np.exp(5 + sd * Z))
    assert found == ["sigma (the data alone say about 148)"] * conflict


@pytest.mark.parametrize(("centre", "moved", "conflict"), [(-9, 0.08, False), (-9, 0.12, True), (3, 0.08, True)])
def test_data_by_a_priors_bound_are_harmless_unless_it_moves_them(monkeypatch, centre, moved, conflict):
    theirs = np.exp(centre + 0.1 * Z)
    found = conflicts(monkeypatch, {"sigma": Prior("HalfNormal")}, "sigma", theirs * np.exp(moved), theirs)
    assert bool(found) == conflict


def test_the_run_without_a_prior_keeps_the_other_priors_and_the_weights(monkeypatch):
    own = {"x": Prior("Normal", mu=7, sigma=1), "z": Prior("Normal", mu=-7, sigma=1)}
    fit, data = weighted("poisson", "x + z", priors=own)
    monkeypatch.setattr(influence, "sample", lambda *_: fit._run)
    free = influence._without(fit._spec, ["x"], Options()).spec
    assert (free.priors["z"], free.priors["x"].values["mu"]) == (own["z"], 0)
    assert_allclose(free.weights, data.w)


@pytest.mark.parametrize(("width", "decided"), [(0.75, False), (0.85, True)])
def test_an_sd_that_stays_as_wide_as_its_prior(width, decided):
    spec = Model("y ~ (1 | g)", table("poisson").assign(y=lambda rows: 50 * rows.y), "poisson")._spec
    draws = {"sd(1|g)": width * stats.expon.ppf(SHARES) / spec.priors["sd(1|g)"].values["lam"]}
    assert influence._decided_scalars(posterior_of(spec, draws)) == ["sd(1|g)"] * decided
    chosen = Model("y ~ (1 | g)", table("poisson"), "poisson", priors={"sd(1|g)": spec.priors["sd(1|g)"]})._spec
    assert not influence._decided_scalars(posterior_of(chosen, draws))


@pytest.mark.parametrize(("sd", "decided"), [(0.16, False), (0.19, True)])
def test_a_strong_pull_counts_only_if_it_moves_the_posterior(sd, decided):
    """The log prior's slope by log shape is 4, and the limit is a shift of 0.7 sds."""
    spec = Model("y ~ 1", {"y": [1.0, 2.0, 4.0]}, "weibull")._spec
    prior = spec.priors["shape"].values
    draws = {"shape": np.exp(prior["mu"] - 4 * prior["sigma"] ** 2 + sd * Z)}
    assert influence._decided_scalars(posterior_of(spec, draws)) == ["shape"] * decided


@pytest.mark.parametrize(("shift", "share"), [(0.5, 0.04), (-0.5, 0.04), (0, 0.4)])
def test_a_coefficient_must_pass_its_limit_by_twice_its_monte_carlo_error(shift, share):
    """The log prior is -(a + z sqrt(share))^2 / 2, whose variance is shift^2 + share^2 / 2."""
    spec = Model("y ~ 1", table("poisson"), "poisson")._spec
    centre, scale = (spec.priors["Intercept"].values[key] for key in ("mu", "sigma"))
    posterior = posterior_of(spec, {"Intercept": centre + scale * (shift / share**0.5 + share**0.5 * Z)})
    margin = abs(shift) - 0.35 if shift else (share - 0.3) / 2
    needed = 4 * (shift**2 + share**2 / 2) / margin**2
    found = [
        influence._decided_coefficients(posterior, log_priors(posterior), {"Intercept": k * needed})
        for k in (0.8, 1.25)
    ]
    assert found == [[], ["Intercept"]]


def test_decided_coefficients_come_worst_first_and_are_never_the_users_own():
    priors = {"Intercept": Prior("Flat"), "t": Prior("Normal")}
    spec, rng = Model("y ~ x + z + t", table("poisson"), "poisson", priors=priors)._spec, np.random.default_rng(0)
    shifts = {"x": 0.6, "z": -1.2, "t": 2}
    draws = {k: spec.priors[k].values["sigma"] * (5 * shift + 0.2 * rng.permutation(Z)) for k, shift in shifts.items()}
    posterior = posterior_of(spec, draws)
    assert influence._decided_coefficients(posterior, log_priors(posterior), dict.fromkeys(shifts, 1e9)) == ["z", "x"]


@pytest.mark.usefixtures("small_batches")
def test_the_sensitivity_to_the_likelihood_counts_each_row_by_its_weight():
    fit, data = weighted("poisson", "x + offset(z)")
    long = invented(fit.model.replace(data=repeated(data), weights=None))
    assert_allclose(*(each.prior_sensitivity()[["prior", "likelihood"]] for each in (fit, long)), rtol=1e-6)
