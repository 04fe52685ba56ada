"""Quantities that follow from the draws, worked out again from their definitions."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import pmglm
from pmglm import LKJ, Model, Prior
from pmglm.posterior import influence, population
from pmglm.posterior.checks import residuals
from pmglm.posterior.draws import Posterior
from pmglm.posterior.predictions import predictive
from pmglm.posterior.prior_draws import log_priors
from pmglm.posterior.scoring import held_out, psis, validation
from tests.invented import drawn, invented, repeated, table, weighted

pytestmark = [pytest.mark.usefixtures("small_batches"), pytest.mark.filterwarnings("ignore::pmglm.PmglmWarning")]


def summary(draws, prob=0.95):
    return [draws.mean(axis=-1), draws.std(axis=-1, ddof=1), *np.quantile(draws, [0.5 - prob / 2, 0.5 + prob / 2], -1)]


def test_the_summary_and_the_ratios():
    fit, _ = weighted("zero_inflated_poisson", "x", formulas={"pi": "~ z"})
    assert_allclose(fit.summary(0.8).loc["pi_z"].iloc[:4], summary(drawn(fit, "pi_z"), 0.8))
    ratios = fit.ratios(0.8)
    right = np.quantile(np.exp([drawn(fit, "x"), drawn(fit, "pi_z")]), [0.5, 0.1, 0.9], axis=1).T
    assert ratios["kind"].to_dict() == {"x": "rate ratio", "pi_z": "odds ratio"}
    assert_allclose(ratios.iloc[:, 1:], np.hstack([right, 100 * (right - 1)]))


def test_every_function_and_operator_of_an_expression():
    fit, _ = weighted("gaussian", "x + z")
    x, z = drawn(fit, "x"), drawn(fit, "z")
    text = "sqrt(abs(x)) - log(expit(z)) * 3 + logit(0.2) / exp(-x) + z^2"
    right = np.sqrt(abs(x)) - 3 * special.log_expit(z) + np.log(0.25) * np.exp(x) + z**2
    assert_allclose(fit.estimate(text, 0.8).iloc[0], [*summary(right, 0.8), np.median(right)])
    assert [fit.probability(f"x {sign} x") for sign in ("<", "<=", ">", ">=")] == [0, 1, 0, 1]


def test_r2_of_proportions():
    fit, data = weighted("binomial")
    long = repeated(data)
    p = drawn(fit, "mu", long)
    noise = np.mean(p * (1 - p) / long[["n"]].to_numpy(), axis=0)
    assert_allclose(fit.r2(0.8), summary(p.var(axis=0) / (p.var(axis=0) + noise), 0.8))


def test_residuals_are_at_the_mean_of_each_parameter_on_its_links_scale():
    fit, data = weighted("negative_binomial", "x + offset(z)")
    mu, m = np.exp(drawn(fit, "eta").mean(axis=1)), stats.gmean(drawn(fit, "`m`"))
    law, best = stats.nbinom(m, m / (m + mu)), stats.nbinom(m, m / (m + data.y))
    assert_allclose(fit.residuals("pearson"), (data.y - mu) / law.std())
    deviance = np.sign(data.y - mu) * np.sqrt(2 * (best.logpmf(data.y) - law.logpmf(data.y)))
    assert_allclose(fit.residuals("deviance"), deviance, atol=1e-6)


def test_residuals_of_unordered_categories():
    fit, data = weighted("categorical")
    scores = np.insert(drawn(fit, "eta").mean(axis=2), 0, 0, axis=0)
    p = special.softmax(scores, axis=0)[pd.factorize(data.y, sort=True)[0], np.arange(40)]
    assert_allclose([fit.residuals("pearson"), fit.residuals("deviance")], np.sqrt([(1 - p) / p, -2 * np.log(p)]))


def test_the_pit_leaves_its_own_row_out():
    fit, data = weighted("poisson", centres={"Intercept": 0.4, "x": 0.5})
    law, y = stats.poisson(drawn(fit, "mu")), data[["y"]].to_numpy()
    ends = np.array([law.cdf(y - 1), law.cdf(y)])
    weights = np.exp(psis.loo_weights(law.logpmf(y), psis.tail_length(120, 1.0))[0])
    assert_allclose(residuals.pit_ranges(fit._posterior), ends.mean(axis=2), atol=1e-12)
    assert_allclose(residuals.pit_ranges(fit._posterior, leave_out=True), (weights * ends).sum(axis=2), atol=1e-12)


def test_a_binary_rows_predictive_interval():
    fit = invented(Model("y ~ x", table("bernoulli"), "bernoulli"), {"Intercept": 0, "x": 1}, spread=0)
    found = fit.predict({"x": special.logit([0.05, 0.15, 0.85, 0.95])}, prob=0.8)
    assert found[["y_lower", "y_upper"]].to_numpy().tolist() == [[0, 0], [0, 1], [0, 1], [1, 1]]


def test_a_few_components_keep_the_mean_and_sd_of_all_the_draws():
    fit, _ = weighted("gaussian")
    at = fit._posterior.at(fit._spec.rows, {})
    few = predictive.components(at, 16)
    for name in ("mu", "sigma"):
        assert few[name].eta.shape[1] == 16
        assert_allclose(*([each[name].eta.mean(axis=1), each[name].eta.std(axis=1)] for each in (few, at)))


def test_a_new_groups_effects_have_the_fitted_covariance():
    centres = {"Intercept": 0, "sd(1|g)": 0.5, "sd(x|g)": 2, "cor(1,x|g)": -0.6}
    fit = invented(Model("y ~ (1 + x | g)", table("gaussian")), centres, spread=0, draws=2000)
    at_0, at_1 = drawn(fit, "eta", {"x": [0, 1], "g": "new"})
    assert_allclose(np.cov(at_0, at_1 - at_0), [[0.25, -0.6], [-0.6, 4]], rtol=0.1)


def test_a_new_group_is_independent_between_two_formulas():
    fit = invented(Model("y ~ (1 | g)", table("gaussian"), formulas={"sigma": "~ (1 | g)"}), spread=0, draws=500)
    mu, sigma = (drawn(fit, name, {"g": ["new"]})[0] for name in ("mu", "sigma"))
    assert abs(np.corrcoef(mu, np.log(sigma))[0, 1]) < 0.15


@pytest.mark.parametrize(("sd", "dimensions"), [(0.5, 1), (3.0, 1), (1.0, 2)])
@pytest.mark.parametrize("power", [1, 2])
def test_the_rule_over_a_population_has_the_lognormals_moments(sd, dimensions, power):
    points, weights = population._rule(sd, dimensions, power)
    assert weights @ np.exp(power * sd * points[:, -1]) == pytest.approx(np.exp((power * sd) ** 2 / 2), rel=1e-3)


def test_the_log_priors_are_scipys_where_each_applies():
    priors = {"x": Prior("Normal", mu=1, sigma=2), "sigma": Prior("HalfNormal", sigma=3), "cor(g)": LKJ(3)}
    fit, data = weighted("gaussian", "x + (1 + z | g)", priors=priors)
    own, b = fit.model.priors, drawn(fit, "x")
    level = drawn(fit, "Intercept") + b * np.average(data.x, weights=data.w)
    right = {
        "Intercept": stats.norm.logpdf(level, own["Intercept"].values["mu"], own["Intercept"].values["sigma"]),
        "x": stats.norm.logpdf(b, 1, 2),
        "sigma": stats.halfnorm.logpdf(drawn(fit, "`sigma`"), scale=3),
        **{k: stats.expon.logpdf(drawn(fit, k), scale=1 / own[k].values["lam"]) for k in ("sd(1|g)", "sd(z|g)")},
        "cor(1,z|g)": 2 * np.log1p(-(drawn(fit, "cor(1,z|g)") ** 2)),
    }
    exported = fit.to_arviz(log_prior=True).log_prior["prior"]
    assert set(exported.label.values) == set(right)
    for label, values in right.items():
        assert_allclose(exported.sel(label=label).values.ravel(), values, err_msg=label)


def test_the_tree_holds_each_observations_trials_and_moments():
    fit, data = weighted("binomial")
    tree, long = fit.to_arviz(mean=True), repeated(data)
    p, n = drawn(fit, "mu", long), long[["n"]].to_numpy()
    assert_allclose([tree.constant_data[name] for name in ("trials", "x")], [long.n, long.x])
    assert_allclose(tree.posterior["mean"].values.reshape(120, -1).T, n * p)
    assert_allclose(tree.posterior["variance"].values.ravel(), np.mean(n * p * (1 - p), axis=0))


@pytest.mark.parametrize(
    ("shift", "share", "decided"),
    [(0.3, 0.04, False), (0.4, 0.04, True), (-0.4, 0.04, True), (0, 0.27, False), (0, 0.33, True), (0.32, 0.25, True)],
)
def test_a_default_prior_decides_by_its_shift_or_its_share_of_the_precision(shift, share, decided):
    """A Normal(m, s) posterior under a Normal(c, t) prior is shifted by (m - c) s / t^2 sds, with a share s^2 / t^2."""
    spec = Model("y ~ 1", table("poisson"), "poisson")._spec
    centre, scale = (spec.priors["Intercept"].values[key] for key in ("mu", "sigma"))
    z = stats.zscore(stats.norm.ppf((np.arange(4000) + 0.5) / 4000))
    posterior = Posterior(spec, {"beta": (centre + scale * (shift / share**0.5 + share**0.5 * z))[None, :, None]}, 0)
    assert bool(influence._decided_coefficients(posterior, log_priors(posterior), {"Intercept": 1e9})) == decided
    assert not influence._decided_coefficients(posterior, log_priors(posterior), {"Intercept": 4})


def test_folds_are_even_and_deal_every_observation_once():
    counts = np.array([5, 0, 1, 9, 2, 6])
    folds = np.array(list(validation._deal(counts, 4, np.random.default_rng(0))))
    assert folds.sum(axis=0).tolist() == counts.tolist()
    assert sorted(folds.sum(axis=1)) == [5, 6, 6, 6]


def test_each_refit_lacks_its_fold_and_scores_it(monkeypatch):
    fit, data = weighted("poisson")
    seen = []
    monkeypatch.setattr("pmglm.posterior.enlarging.sample", lambda spec, _: seen.append(spec.weights) or fit._run)
    result, within = fit.kfold(4), np.log(np.exp(drawn(fit, "log_likelihood")).mean(axis=1))
    assert_allclose(np.sum(seen, axis=0), 3 * data.w)
    each = np.repeat(within, data.w)
    assert_allclose([result.elpd, result.se, result.p], [each.sum(), each.std(ddof=1) * len(each) ** 0.5, 0], atol=1e-9)


def test_only_an_observation_alone_in_its_group_has_its_effect_integrated_out():
    data = table("gaussian", 6).assign(g=list("abcdde"), w=[1, 2, 1, 1, 0, 3])
    centres = {"Intercept": 0.2, "sigma": 0.7, "sd(1|g)": 1.1}
    fit = invented(Model("y ~ offset(z) + (1 | g)", data, weights="w"), centres, spread=0)
    apart = stats.norm.logpdf(data.y, 0.2 + data.z, np.hypot(0.7, 1.1))
    right = np.where([1, 0, 1, 1, 0, 0], apart, drawn(fit, "log_likelihood")[:, 0])
    assert_allclose(fit.loo().pointwise["elpd"][data.w > 0], right[data.w > 0], atol=1e-5)


def test_a_comparison_says_when_a_difference_is_in_doubt():
    data = pd.DataFrame({"y": [2, 3, 4], "w": 40})
    model = Model("y ~ 1", data, "poisson", weights="w")
    fits = {mean: invented(model, {"Intercept": np.log(mean)}, 1e-4) for mean in (3, 3.4, 3.6)}
    assert pmglm.compare(fits)["diag_diff"].tolist() == ["", "|elpd_diff| < 4", ""]


@pytest.mark.parametrize(
    ("family", "centres", "quantile"),
    [
        ("student_t", {"sigma": 2, "nu": 3}, lambda q, eta, n: stats.t.ppf(q, 3, eta, 2)),
        ("gamma", {"shape": 2}, lambda q, eta, n: stats.gamma.ppf(q, 2, scale=np.exp(eta) / 2)),
        ("beta", {"phi": 4}, lambda q, eta, n: stats.beta.ppf(q, 4 * special.expit(eta), 4 * special.expit(-eta))),
        ("binomial", {}, lambda q, eta, n: stats.binom.ppf(q, n, special.expit(eta))),
        ("negative_binomial", {"m": 2}, lambda q, eta, n: stats.nbinom.ppf(q, 2, 2 / (2 + np.exp(eta)))),
        ("censored_lognormal", {"sigma": 0.5}, lambda q, eta, n: stats.lognorm.ppf(q, 0.5, scale=np.exp(eta))),
        (
            "hurdle_gamma",
            {"shape": 2, "pi": 0.7},
            lambda q, eta, n: stats.gamma.ppf(np.maximum(q - 0.3, 0) / 0.7, 2, scale=np.exp(eta) / 2),
        ),
    ],
)
def test_with_known_parameters_a_predictive_interval_is_the_familys_own(family, centres, quantile):
    fit, data = weighted(family, "x + offset(z)")
    fit = invented(fit.model, centres, spread=0)
    right = quantile(np.array([[0.1], [0.9]]), drawn(fit, "eta")[:, 0], data.n.to_numpy())
    assert_allclose(fit.predict(prob=0.8)[["y_lower", "y_upper"]].T, right, rtol=2e-3, atol=2e-3)


@pytest.mark.parametrize("family", ["gaussian", "gamma", "beta"])
def test_the_search_for_a_quantile_takes_newtons_steps_in_the_normal_score(family):
    posterior = weighted(family)[0]._posterior
    mixtures, t = predictive.Mixtures(posterior, posterior.at(posterior.spec.rows, {})), np.full(40, 0.7)
    (below, _), (cdf, density), (above, _) = (
        np.mean(mixtures._evaluate(np.arange(40), mixtures.scale.inverse(t + h)), axis=2) for h in (-1e-6, 0, 1e-6)
    )
    slope = (special.ndtri(above) - special.ndtri(below)) / 2e-6
    assert_allclose(mixtures._newton(0.1, t, cdf, density), t + (special.ndtri(0.1) - special.ndtri(cdf)) / slope, 1e-5)


def test_simulated_ends_leave_as_many_draws_on_either_side(monkeypatch):
    posterior = weighted("gaussian")[0]._posterior
    monkeypatch.setattr(predictive, "_simulate", lambda *_: np.arange(120.0, 0, -1)[None])
    assert predictive.from_all_draws(posterior, None, (0.25, 0.75), None).tolist() == [[30], [91]]


def test_an_unseen_group_is_drawn_from_where_the_link_allows():
    data = pd.DataFrame({"y": [1, 3, 2, 0], "g": list("aabb"), "w": [1, 1, 0, 0]})
    model = Model("y ~ (1 | g)", data, "poisson", "identity", weights="w")
    fit = invented(model, {"Intercept": 1, "sd(1|g)": 2}, spread=0, draws=5000)
    mu = stats.truncnorm.ppf((np.arange(2000) + 0.5) / 2000, -0.5, np.inf, 1, 2)
    right = np.log(stats.poisson.pmf([[2], [0]], mu).mean(axis=1))
    assert_allclose(held_out.log_predictive(fit._posterior, np.array([2, 3])), right, atol=0.05)
