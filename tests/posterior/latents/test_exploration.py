"""What a fit says of its latent variables."""

import functools
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

import pmglm
from tests.families.cases import CASES
from tests.families.points import NAMES, family_of

pytestmark = pytest.mark.filterwarnings("error", "ignore::pmglm.PmglmWarning")


def fit(*args, **arguments):
    return pmglm.Model(*args, **arguments).fit(draws=250, random_seed=1, progressbar=False)


@functools.cache
def fitted(name, **changes):
    arguments = CASES[name]()
    arguments["data"].index = [f"r{k // 2}" for k in range(120)]
    return fit(**{**arguments, **changes}), arguments["data"]


def matrix(draws):
    return draws.to_numpy().reshape(-1, draws.shape[-1])


@pytest.mark.parametrize(("name", "letter"), [(n, v.name) for n in NAMES for v in family_of(n).latents])
def test_tables_summarise_the_draws(name, letter):
    result, data = fitted(name)
    table, draws = result.latent(letter, prob=0.8), matrix(result.draws(letter))
    assert table.index.equals(data.index)
    assert list(table)[:4] == ["mean", "sd", "lower", "upper"]
    assert (abs(table["mean"] - draws.mean(axis=0)) <= 5.5 * table["sd"] / np.sqrt(len(draws)) + 2e-3).all()
    np.testing.assert_allclose((table["sd"] ** 2).mean(), draws.var(axis=0).mean(), rtol=0.08)
    if letter != "z":
        np.testing.assert_allclose(table[["lower", "upper"]].T, np.quantile(draws, [0.1, 0.9], axis=0))
    pd.testing.assert_frame_equal(table, result.latent(letter, data, prob=0.8))
    assert result.surprising(3, letter, draws=50)["tail_probability"].is_monotonic_increasing
    ax = result.plot_latent(name=letter, draws=50)
    assert all([ax.get_xlabel(), ax.get_ylabel(), ax.get_legend().get_texts()])


def simulated(kind, rng, size=1500):
    x = rng.normal(size=size)
    eta, columns = 0.3 + 0.7 * x, {"formula": "y ~ x"}
    if kind in ("probit", "cloglog", "cauchit"):
        truth = eta + {"probit": stats.norm, "cloglog": stats.gumbel_r, "cauchit": stats.cauchy}[kind].rvs(
            size=size, random_state=rng
        )
        y, columns = truth > 0, {**columns, "family": "bernoulli", "link": kind}
    elif kind == "ordinal":
        truth = eta - 0.3 + rng.logistic(size=size)
        y = np.digitize(truth, [-1, 0, 2])
    elif kind == "student_t":
        truth = rng.gamma(2, 1 / 2, size)
        y = eta + rng.normal(size=size) / np.sqrt(truth)
    elif kind == "beta_binomial":
        truth = rng.beta(5 * expit(eta), 5 * expit(-eta))
        y, columns = rng.binomial(12, truth), {"formula": "prop(y, n) ~ x"}
    elif kind == "weibull":
        truth = np.exp(eta) * rng.weibull(1.5, size)
        y, columns = np.minimum(truth, 1.0), {"formula": "Surv(y, y < 1) ~ x"}
    else:
        truth = rng.gamma(2, 1 / 2, size)
        y = rng.poisson(np.exp(eta + 1) * truth) * (rng.random(size) < (0.7 if "zero" in kind else 1))
    return {"family": kind, **columns, "data": pd.DataFrame({"x": x, "y": y, "n": 12})}, truth


@pytest.mark.parametrize(
    "kind",
    [
        "probit",
        "cloglog",
        "cauchit",
        "ordinal",
        "student_t",
        "beta_binomial",
        "weibull",
        "negative_binomial",
        "zero_inflated_negative_binomial",
    ],
)
def test_intervals_cover_the_true_latents(kind):
    arguments, truth = simulated(kind, np.random.default_rng(0))
    table = fit(**arguments).latent("e" if "negative" in kind else None, prob=0.9)
    hidden = (table["lower"] < table["upper"]).to_numpy()
    covered = ((table["lower"] <= truth) & (truth <= table["upper"]))[hidden]
    assert abs(covered.mean() - 0.9) < 0.04  # sampling gives an sd of 0.01, and the parameters' error as much


def test_z_is_calibrated_and_its_zeros_are_counted():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=1500), "g": rng.choice(["a", "b"], 1500)})
    z = rng.random(1500) < np.where(data.g == "a", 0.8, 0.5)
    data["y"] = z * rng.poisson(np.exp(1 + 0.6 * data.x))
    result = fit("y ~ x", data, "zero_inflated_poisson", formulas={"pi": "~ g"})
    table, draws = result.latent(prob=0.9), matrix(result.draws("z"))
    mu, pi = matrix(result.draws("mu")), matrix(result.draws("pi"))
    exact = np.where(data.y > 0, 1, pi * np.exp(-mu) / (1 - pi + pi * np.exp(-mu)))
    np.testing.assert_allclose(table["mean"], exact.mean(axis=0), rtol=1e-9)
    np.testing.assert_allclose(table["probability_upper"], np.quantile(exact, 0.95, axis=0), rtol=1e-9)
    assert 0 < table["mean"].min() < 1e-4
    assert ((table["lower"] <= z) & (z <= table["upper"])).mean() > 0.9
    overall, groups = result.structural_zeros().loc["all"], result.structural_zeros("g")
    assert overall["zeros"] == (data.y == 0).sum()
    np.testing.assert_allclose([overall["mean"], groups["mean"].sum()], (1 - table["mean"]).sum())
    np.testing.assert_allclose(overall["sd"], (1 - draws).sum(axis=1).std())
    assert (abs(groups["mean"] - pd.Series(~z).groupby(data.g).sum()) < 4 * groups["sd"]).all()


def test_weights_count_as_rows_do():
    data = CASES["zero_inflated_poisson"](rows=600)["data"]
    counts = data.groupby(["f", "y"]).size().rename("w").reset_index()
    counts.loc[len(counts)] = ["a", 0, 0]
    long = fit("y ~ f", data, "zero_inflated_poisson").structural_zeros("f")
    short = fit("y ~ f", counts, "zero_inflated_poisson", weights="w").structural_zeros("f")
    assert short["zeros"].equals(long["zeros"])
    np.testing.assert_allclose(short["sd"], long["sd"], rtol=0.15)
    assert (abs(short["mean"] - long["mean"]) < 0.3 * long["sd"]).all()


def test_a_binomial_row_reports_its_cases_and_the_rest():
    grouped = pmglm.datasets.snoring()
    result = fit("prop(cases, n) ~ snoring", grouped, "binomial", "probit")
    table, eta = result.latent(), matrix(result.draws("eta"))
    np.testing.assert_allclose(table["cases_mean"], (eta + stats.norm.pdf(eta) / stats.norm.cdf(eta)).mean(axis=0))
    np.testing.assert_allclose(table["rest_mean"], (eta - stats.norm.pdf(eta) / stats.norm.sf(eta)).mean(axis=0))
    assert (table["cases_lower"] > 0).all()
    assert (table["rest_upper"] < 0).all()
    explained = np.var(np.repeat(eta, grouped.n, axis=1), axis=1)
    np.testing.assert_allclose(result.latent_r2()["mean"], np.mean(explained / (explained + 1)))
    x, y = result.plot_latent_residuals(draws=40).lines[-1].get_data()
    assert len(x) == grouped.n.sum()
    assert abs(x - y)[50:-50].max() < 0.1


def test_residuals_are_u_less_eta():
    result, data = fitted("bernoulli")
    residuals = matrix(result.draws("u")) - matrix(result.draws("eta"))
    table = result.latent_residuals()
    np.testing.assert_allclose(table["upper"], np.quantile(residuals, 0.975, axis=0))
    np.testing.assert_allclose(table["mean"], result.latent()["mean"] - matrix(result.draws("eta")).mean(axis=0))
    chance = abs(1 - data.y - matrix(result.draws("mean")).mean(axis=0))
    np.testing.assert_allclose(result.surprising(5)["tail_probability"], np.sort(chance)[:5])


def test_an_outlier_is_the_most_surprising_row_and_has_the_least_weight():
    arguments = CASES["student_t"]()
    arguments["data"].loc[17, "y"] = 15.0
    result = fit(**arguments)
    assert result.surprising(1).index[0] == result.latent()["mean"].idxmin() == 17


def test_a_cauchit_latent_has_a_median_and_no_mean():
    result, data = fitted("bernoulli", link="cauchit")
    table = result.latent()
    assert table[["mean", "sd"]].isna().all(axis=None)
    assert ((table["median"] > 0) == (data.y == 1)).all()
    assert "medians" in result.plot_latent().get_legend().get_title().get_text()
    with pytest.raises(pmglm.PmglmError, match="no variance"):
        result.latent_r2()


def test_new_rows_are_conditional_on_the_responses_that_they_have():
    result, _ = fitted("negative_binomial")
    new = pd.DataFrame({"x": 0.0, "f": "a", "y": [0, np.nan, 12]}, index=list("pqr"))
    mu, m = matrix(result.draws("mu", new)), matrix(result.draws("m", new))
    expected = np.where(new.y.isna(), 1, ((m + new.y.to_numpy()) / (m + mu)).mean(axis=0))
    np.testing.assert_allclose(result.latent(data=new)["mean"], expected)
    np.testing.assert_allclose(result.latent(data=new.drop(columns="y"))["mean"], 1)


def test_new_rows_beyond_a_constraint_get_no_answer():
    result, _ = fitted("negative_binomial", link="identity")
    with pytest.warns(pmglm.PmglmWarning, match="row 1 outside the valid range"):
        table = result.latent(data={"x": [1.0, -50.0], "f": ["b", "b"], "y": [1, 1]})
    assert table.isna().all(axis=1).tolist() == [False, True]


def test_separate_draws_of_z_and_e_are_joint():
    result, data = fitted("zero_inflated_negative_binomial")
    z, e, m, mu = (matrix(result.draws(name))[:, data.y == 0] for name in ("z", "e", "m", "mu"))
    assert stats.kstest(stats.gamma.cdf(e, m, scale=1 / (m + z * mu)).ravel(), "uniform").pvalue > 1e-4


def test_sampled_latents_are_the_ones_that_are_shown():
    data = CASES["zero_inflated_poisson"](rows=40)["data"]
    result = fit("y ~ x", data, "zero_inflated_poisson")
    sampled = np.random.default_rng(0).integers(0, 2, (4, 250, 40)) | (data.y > 0).to_numpy()
    explicit = pmglm.Fit(result._spec, replace(result._run, latents={"z": sampled}), result._options)
    np.testing.assert_array_equal(explicit.draws("z"), sampled)
    np.testing.assert_array_equal(matrix(explicit.draws("z", draws=100)), sampled.reshape(-1, 40)[::10])
    np.testing.assert_allclose(explicit.structural_zeros()["sd"], (1 - sampled).sum(axis=2).std())
    pd.testing.assert_frame_equal(explicit.latent(data=data), result.latent(data=data))


@pytest.mark.parametrize("name", ["ordinal", "negative_binomial", "zero_inflated_poisson", "censored_gaussian"])
def test_plots_take_any_kind_of_by(name):
    result, data = fitted(name)
    for by, label in (
        ("x", "x"),
        ("f", "f"),
        ("eta", "eta"),
        (data.g.rename("$g$"), r"\$g\$"),
        (data.n.to_numpy(), "by"),
    ):
        assert result.plot_latent(by, draws=40).get_xlabel().endswith(label)


def test_refusals():
    counts, binary = fitted("negative_binomial")[0], fitted("bernoulli")[0]
    for call, words in (
        (counts.latent_r2, "needs the u of"),
        (counts.structural_zeros, "no latent variable 'z'"),
        (lambda: binary.plot_latent("xx"), "Did you mean 'x'"),
        (lambda: binary.latent(prob=95), "prob must be"),
        (lambda: binary.surprising(0), "n must be"),
        (fitted("poisson")[0].latent, "no latent variable"),
    ):
        with pytest.raises(pmglm.PmglmError, match=words):
            call()


def test_draws_on_new_rows_are_conditional_on_whichever_have_a_response():
    fit = pmglm.Model(**CASES["bernoulli"]()).fit(random_seed=0, progressbar=False)
    u = fit.draws("u", pd.DataFrame({"x": 0.0, "f": "a", "y": [1, np.nan, 0]}))
    assert list((u > 0).mean(("chain", "draw"))) == [1, pytest.approx(0.6, abs=0.2), 0]
