import numpy as np
import pandas as pd
import pytest
from scipy import stats

import pmglm
from pmglm import Model, PmglmError, Prior
from pmglm.priors import from_pymc
from pmglm.priors.common import COMMON
from tests.families.cases import CASES


def summary(model):
    return model.fit(random_seed=0, progressbar=False).summary()


@pytest.mark.parametrize("name", COMMON)
def test_the_common_priors_are_pymcs(name):
    prior = Prior(name, **dict(zip(COMMON[name].arguments, [1.7, 0.6, 2.2], strict=False)))
    x = np.array([0.01, 0.4, 0.93])
    np.testing.assert_allclose(prior.log_density(x), from_pymc.log_density(prior.distribution(), x), rtol=1e-7)
    assert prior.support == from_pymc.support(prior.distribution())
    if prior.proper:
        np.testing.assert_allclose(prior.log_density(x), COMMON[name].scipy(**prior.values).logpdf(x))


@pytest.mark.parametrize("unit", [1, 1e5])
def test_a_rate_does_not_depend_on_the_exposures_units(unit):
    model = Model("y ~ offset(log(t))", {"y": [2, 3], "t": np.array([2e5, 3e5]) / unit}, "poisson")
    rate = np.exp(model.fit(draws=5000, random_seed=0, progressbar=False).idata.posterior.beta) * 1e5 / unit
    assert rate.mean().item() == pytest.approx(1.0, abs=0.03)


@pytest.mark.parametrize("formula", ["y ~ x + offset(log(t))", "y ~ s(x) + (x | g)", "y ~ 0 + f + x + offset(log(t))"])
def test_the_prior_predictive_does_not_depend_on_units(formula):
    data = CASES["zero_inflated_poisson"]()["data"].assign(t=lambda d: d.n)
    first, second = (
        Model(formula, table, "zero_inflated_poisson", formulas={"pi": "x"}).prior_predictive(50, random_seed=0)
        for table in (data, data.assign(x=data.x * 1024, t=data.t / 4096))
    )
    np.testing.assert_allclose(first.prior.pi_beta[..., 1], second.prior.pi_beta[..., 1] * 1024)
    assert np.mean(first.prior_predictive.y == second.prior_predictive.y) > 0.99


def test_the_intercepts_prior_sits_at_the_means():
    data = {"y": [1010, 990, 1020, 1001], "year": [2000, 2001, 2002, 2003]}
    beta = Model("y ~ year", data).prior_predictive(4000, random_seed=0).prior.beta.values[0]
    law = stats.norm(np.mean(data["y"]), 2.5 * np.std(data["y"]))
    assert stats.kstest(beta @ [1, 2001.5], law.cdf).pvalue > 1e-3


@pytest.mark.parametrize("formula", ["y ~ 0 + g", "y ~ 0 + g + x", "y ~ 0 + x"])
def test_without_an_intercept_the_priors_still_reach_the_response(formula):
    rng = np.random.default_rng(0)
    x = rng.normal(2000, 1, 200)
    model = Model(formula, {"y": rng.normal(5 * x), "x": x, "g": ["a", "b"] * 100})
    table = summary(model)
    assert np.all(abs(table["mean"] - model.mle().coef) < 0.3 * table["sd"])


def test_grouped_ungrouped_and_weighted_rows_give_one_posterior():
    table = pmglm.datasets.snoring()
    weighted = pd.concat(
        [table.assign(y=1, w=table.cases), table.assign(y=0, w=table.n - table.cases)], ignore_index=True
    )
    models = [
        Model("prop(cases, n) ~ snoring", table, "binomial"),
        Model("y ~ snoring", weighted, "bernoulli", weights="w"),
        Model("y ~ snoring", weighted.loc[weighted.index.repeat(weighted.w)], "binomial"),
    ]
    first = summary(models[0])
    for model in models[1:]:
        assert repr(model.priors) == repr(models[0].priors)
        assert np.all(abs(summary(model)["mean"] - first["mean"]) < 0.1 * first["sd"])


def test_m_reaches_the_poisson_limit():
    poisson = Model(**CASES["poisson"](rows=2000))
    simple, wider = summary(poisson), summary(poisson.replace(family="negative_binomial"))
    assert wider.loc["m", "lower"] > 10
    assert wider.loc["m", "upper"] > 1000
    np.testing.assert_allclose(wider["sd"][:-1], simple["sd"], rtol=0.1)


def test_a_label_beats_a_term_which_beats_all_coefficients():
    a, b, c = (Prior("Normal", mu=k, sigma=1) for k in range(3))
    arguments = CASES["zero_inflated_poisson"]() | {"formula": "y ~ x + f", "formulas": {"pi": "~ f"}}
    model = Model(**arguments, priors={"coefficients": a, "f": b, "f[c]": c, "pi_f": c})
    assert list(model.priors.values()) == [a, a, b, c, a, c, c]


def test_a_users_prior_is_on_the_coefficient_as_reported():
    data = {"y": [1, 3, 2, 5], "x": [100, 101, 102, 103]}
    table = summary(Model("y ~ x", data, priors={"Intercept": Prior("Normal", mu=7, sigma=0.001)}))
    assert list(table.loc["Intercept", ["mean", "sd"]]) == pytest.approx([7, 0.001], abs=1e-4)


@pytest.mark.parametrize("name", CASES)
def test_the_prior_predictive_is_inside_the_support(name):
    model = Model(**CASES[name]())
    (y,) = model.prior_predictive(random_seed=0).prior_predictive.data_vars.values()
    assert y.shape[:3] == (1, 500, 120)
    assert np.all((model.family.support.low <= y) & (y <= model.family.support.high) & np.isfinite(y))


def test_the_prior_of_a_linear_probability_stays_inside_its_constraints():
    model = Model("prop(cases, n) ~ snoring", pmglm.datasets.snoring(), "binomial", "identity")
    p = model.prior_predictive(random_seed=0).prior.beta.values[0] @ [[1, 1], [0, 5]]
    assert 0 < p.min() < 0.02
    assert 0.5 < p.max() < 1


@pytest.mark.parametrize(
    ("priors", "message"),
    [
        (lambda: {"xx": Prior("Flat")}, "Did you mean 'x'.*valid keys are Intercept, coefficients, x"),
        (lambda: {"x": "normal"}, "must be a pmglm.Prior"),
        (lambda: {"x": Prior("Normall")}, "Did you mean 'Normal'"),
        (lambda: {"x": Prior("Poisson", mu=1)}, "not a continuous"),
        (lambda: {"x": Prior("Normal", sd=1)}, "it takes mu, sigma, tau"),
        (lambda: {"x": Prior("Normal", sigma=-1)}, "sigma must be positive"),
        (lambda: {"x": Prior("Normal", sigma=0)}, "sigma must be positive"),
        (lambda: {"x": Prior("Laplace", mu=0, b=-1)}, "Laplace"),
        (lambda: {"x": Prior("Uniform", lower=2, upper=1)}, "Uniform"),
        (lambda: {"x": Prior("Normal", mu=[0, 1])}, "one finite number"),
        (lambda: {"m": Prior("Uniform", lower=-2, upper=-1)}, "no mass"),
        (lambda: {"m": Prior("Flat")}, "do not bound m"),
        (lambda: {"Intercept": pmglm.Horseshoe()}, "for slopes"),
    ],
)
def test_bad_priors_are_refused(priors, message):
    with pytest.raises(PmglmError, match=message):
        Model(**CASES["negative_binomial"](), priors=priors())


def test_a_flat_prior_on_separated_data_is_refused():
    with pytest.raises(PmglmError, match=r"do not bound .*x"):
        Model("y ~ x", {"y": [0, 0, 1, 1], "x": range(4)}, "bernoulli", priors={"coefficients": Prior("Flat")})
