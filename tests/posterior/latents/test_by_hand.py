"""What a fit says of its latent variables, worked out again from their conditional distributions."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import pmglm
from pmglm.posterior.latents import observations, questions
from pmglm.posterior.latents.recovery import Recovered
from tests.invented import drawn, invented, repeated, table, weighted

pytestmark = pytest.mark.usefixtures("small_batches")


def recovered(fit, name=None):
    return Recovered(fit.model.family.require_latent(name), fit._posterior)


def test_the_sd_holds_both_parts_of_the_variance():
    fit, data = weighted("negative_binomial", "x + offset(z)")
    m = drawn(fit, "`m`")
    law = stats.gamma(m + data[["y"]].to_numpy(), scale=1 / (m + drawn(fit, "mu")))
    right = [law.mean().mean(axis=1), np.sqrt(law.var().mean(axis=1) + law.mean().var(axis=1))]
    assert_allclose(fit.latent()[["mean", "sd"]].T, right)


def test_an_indicators_table_and_its_count():
    fit, data = weighted("zero_inflated_poisson", centres={"x": 1.5, "pi": 0.93})
    pi, zero = drawn(fit, "`pi`"), np.exp(-drawn(fit, "mu"))
    p = np.where(data[["y"]] > 0, 1, pi * zero / (1 - pi + pi * zero))
    law = stats.bernoulli(p.mean(axis=1))
    right = [law.mean(), law.std(), *law.ppf([[0.2], [0.8]]), *np.quantile(p, [0.2, 0.8], axis=1)]
    assert_allclose(fit.latent(prob=0.6).T, right, atol=1e-7)

    plain = invented(fit.model.replace(weights=None))
    totals = (1 - drawn(plain, "z")).sum(axis=0)
    ends = np.quantile(totals, [(1 - 0.5) / 2, (1 + 0.5) / 2], method="inverted_cdf")
    assert_allclose(plain.structural_zeros(prob=0.5).loc["all", ["lower", "upper"]], ends)


def test_a_weighted_zero_is_structural_as_often_as_its_copies():
    data = {"y": [0, 3], "w": [400, 1]}
    model = pmglm.Model("y ~ 1", data, "zero_inflated_poisson", weights="w")
    found = invented(model, {"Intercept": np.log(2), "pi": 0.7}, spread=0, draws=1000).structural_zeros().loc["all"]
    law = stats.binom(400, 0.3 / (0.3 + 0.7 * np.exp(-2)))
    assert_allclose(found[["lower", "upper"]], law.interval(0.95), atol=2)


@pytest.mark.parametrize(("link", "variance"), [("logit", np.pi**2 / 3), ("cloglog", np.pi**2 / 6)])
def test_the_latent_r2_counts_each_trial_and_the_links_noise(link, variance):
    fit, data = weighted("binomial", "x + offset(z)", link=link)
    explained = np.repeat(drawn(fit, "eta"), data.w * data.n, axis=0).var(axis=0)
    r2 = explained / (explained + variance)
    assert_allclose(fit.latent_r2(0.8), [r2.mean(), r2.std(ddof=1), *np.quantile(r2, [0.1, 0.9])])


def test_surprise_is_the_nearer_tail_of_rows_that_count():
    fit, data = weighted("negative_binomial")
    m, y = drawn(fit, "`m`"), data[["y"]].to_numpy()
    law = stats.nbinom(m, m / (m + drawn(fit, "mu")))
    right = data.assign(tail=np.minimum(law.cdf(y).mean(axis=1), law.sf(y - 1).mean(axis=1)))[data.w > 0]
    right, found = right.sort_values("tail"), fit.surprising(40)
    assert found.index.equals(right.index)
    assert_allclose(found[["observed", "tail_probability"]], right[["y", "tail"]])


def test_each_trial_of_each_observation_has_a_residual_on_its_own_side():
    data = table("binomial")
    model = pmglm.Model("prop(y, n) ~ 1", data, "binomial", weights="w")
    fit = invented(model, {"Intercept": 0.8}, spread=0, draws=4)
    ordered = questions.ordered_residuals(recovered(fit).latent, fit._posterior)
    assert len(ordered) == data.w @ data.n
    assert (ordered > -0.8).sum(axis=0).tolist() == [data.w @ data.y] * 8


def test_sorted_latents_hold_every_observation():
    fit, data = weighted("negative_binomial", centres={"Intercept": -1, "m": 2})
    given, own = observations.ordered(recovered(fit))
    assert given.shape == own.shape == (data.w.sum(), 120)
    assert given.mean() == pytest.approx(np.average(fit.latent()["mean"], weights=data.w), rel=0.03)
    assert own.mean() == pytest.approx(1, abs=0.03)
    assert (np.diff(given, axis=0) > 0).all()


def test_the_latents_own_distribution_is_pooled_by_weight():
    data = table("negative_binomial", 2).assign(z=[0.0, 6.0], w=[1, 9])
    model = pmglm.Model("y ~ 1", data, "negative_binomial", formulas={"m": "~ 0 + offset(z)"}, weights="w")
    fit = invented(model)
    assert questions.own_draws(recovered(fit).latent, fit._posterior).var() == pytest.approx(0.1, abs=0.07)


def test_imported_latents_stay_with_their_own_observations():
    fit, data = weighted("bernoulli", "x + offset(z)")
    long = repeated(data)
    u = np.random.default_rng(0).normal(size=(2, 60, len(long)))
    imported = pmglm.Fit(fit._spec, replace(fit._run, latents={"u": u}), replace(fit._options, imported=True))
    found, flat = Recovered(recovered(fit).latent, imported._posterior, None, {"u": u}), u.reshape(120, -1).T
    assert_allclose(found.sampled_residuals(fit._spec.family.latents[0], 1000), flat - drawn(fit, "eta", long))
    assert_allclose(observations.ordered(found)[0], np.sort(flat, axis=0))
    assert_allclose(imported.latent(by="f")["mean"], long.assign(u=flat.mean(axis=1)).groupby("f").u.mean())
    rows = np.repeat(np.arange(40), data.w)
    right = [np.quantile(flat[rows == k], [0.1, 0.9]) for k in np.unique(rows)]
    assert_allclose(imported.latent(prob=0.8)[data.w > 0][["lower", "upper"]], right)


def test_a_latent_follows_the_choice_of_groups():
    model = pmglm.Model("y ~ (1 | f)", table("bernoulli"), "bernoulli", "probit")
    fit = invented(model, {"Intercept": 0, "1|f[a]": 6}, spread=0, draws=500)
    own, typical = (drawn(fit, "u", {"f": ["a"]}, groups=groups).mean() for groups in ("own", "typical"))
    assert [own, typical] == pytest.approx([6, 0], abs=0.15)
