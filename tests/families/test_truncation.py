"""Truncated families, against mpmath, SciPy and quadrature."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, optimize, special, stats

import pmglm
from pmglm.families.bounded import Truncated
from pmglm.families.incomplete import beta_tails, gamma_tails
from tests.families.points import at_of, family_of, typical
from tests.families.references import value_and_gradient
from tests.posterior.checks.helpers import case

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def rows_of(name):
    """Cut below, above and on both sides, with a value inside each range."""
    low, y, high = {"beta": (0.2, 0.3, 0.6)}.get(name, (2.0, 3.0, 6.0))
    return {"y": np.full(3, y), "lb": np.array([low, -np.inf, low]), "ub": np.array([np.inf, high, high])}


def law(name):
    """The family, and its argument on those rows."""
    family = replace(Truncated.around(family_of(name), "y"), capped=True)
    etas = typical(family, 3)
    etas[1:] += 2 * (name == "beta")  # quadrature in doubles cannot reach the mass of a density that is infinite at 1
    return family, at_of(family, etas, rows_of(name))


@pytest.mark.parametrize("name", Truncated.wraps)
def test_the_density_is_the_textbooks_where_the_range_is_far_into_a_tail(name):
    family, data = law(name)[0], {key: np.tile(column, 3) for key, column in rows_of(name).items()}
    etas = typical(family, 9)
    etas[0, 3:] = np.repeat([-40, 40] if family.link == "identity" else [-6, 6], 3)
    rows = ({key: column[i] for key, column in data.items()} for i in range(9))
    expected = np.transpose([value_and_gradient(family, eta, row) for eta, row in zip(etas.T, rows, strict=True)])
    assert_allclose(family.log_density(at_of(family, etas, data)), expected[0], rtol=1e-7, atol=1e-7)
    if name in ("gaussian", "negative_binomial"):
        kernel = family.likelihood_kernel(tuple(data))
        assert_allclose(kernel(list(etas), data | {"weight": 1.0, "barrier": 0.0}), expected, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("name", Truncated.wraps)
def test_moments_draws_and_the_cdf_follow_the_density(name):
    family, at = law(name)
    ends = np.clip([at.data["lb"], at.data["ub"]], max(family.support.low, -300), min(family.support.high, 300))
    if family.support.discrete:
        y = np.arange(300.0)[:, None] + np.zeros(3)
        mass = np.exp(family.log_density(at.given(y=y)))
    else:
        nodes, weights = special.roots_legendre(1500)
        share = (1 + nodes[:, None]) / 2
        y = ends[0] + (ends[1] - ends[0]) * special.betainc(3, 3, share)  # the nodes crowd at the ends
        widths = (ends[1] - ends[0]) * stats.beta.pdf(share, 3, 3) * weights[:, None] / 2
        mass = np.exp(family.log_density(at.given(y=y))) * widths
    mean = (mass * y).sum(axis=0)
    assert_allclose([mass.sum(axis=0), family.mean(at)], [np.ones(3), mean], rtol=1e-4)
    assert_allclose(family.variance(at), (mass * (y - mean) ** 2).sum(axis=0), rtol=2e-3)
    draws = family.simulate(at.map(lambda column: column[:, None] + np.zeros(3000)), np.random.default_rng(0)).T
    assert ((at.data["lb"] <= draws) & (draws <= at.data["ub"])).all()
    assert_allclose(family.cdf(at), (mass * (y <= at.y)).sum(axis=0), atol=0.03)
    assert_allclose(family.cdf(at), (draws <= at.y).mean(axis=0), atol=0.04)


@pytest.mark.usefixtures("uncompiled")
@pytest.mark.parametrize("name", ["gaussian", "gamma", "negative_binomial"])
def test_pymc_has_the_same_density_and_draws_within_the_bounds(name):
    family, at = law(name)
    variable = family.distribution(at.map(pt.as_tensor))
    assert_allclose(pm.logp(variable, at.y).eval(), family.log_density(at), rtol=1e-9)
    draws = pm.draw(variable, 5, random_seed=1, mode="FAST_COMPILE")
    assert ((at.data["lb"] <= draws) & (draws <= at.data["ub"])).all()


@pytest.mark.parametrize("a", [0.01, 3, 249, 251, 1e4])
def test_the_tails_are_scipys_for_small_and_large_shapes(a):
    z = np.linspace(-8, 8, 201)
    x = np.maximum(a + z * a**0.5, 1e-3)
    assert_allclose(np.exp(gamma_tails(a, np.log(x))), [special.gammainc(a, x), special.gammaincc(a, x)], rtol=1e-5)
    for b in (0.5, 249, 251, 1e5):
        x = special.expit(np.clip(np.log(a / b) + z * np.sqrt(1 / a + 1 / b), -15, 15))
        expected = [special.betainc(a, b, x), special.betaincc(a, b, x)]
        assert_allclose(np.exp(beta_tails(a, b, special.logit(x))), expected, rtol=1e-5, atol=1e-250)


def test_the_gamma_tail_of_a_huge_shape_is_the_integral_of_its_density():
    """SciPy's is off by half a percent here."""
    a, x = 1e7, 1e7 - 8 * 1e7**0.5
    area = integrate.quad(stats.gamma(a).pdf, x - 20_000, x, epsabs=0, epsrel=1e-6)[0]
    assert np.exp(gamma_tails(a, np.log(x))[0]) == pytest.approx(area, rel=1e-5, abs=0)


@pytest.mark.parametrize(
    ("name", "letter"),
    [("negative_binomial", "e"), ("negative_binomial_1", "e"), ("student_t", "w")]
    + [("zero_inflated_negative_binomial", letter) for letter in "ez"],
)
def test_a_multiplier_without_a_response_is_that_of_the_rows_that_are_kept(name, letter):
    family, at = law(name)
    latent, many = family.require_latent(letter), at.map(lambda column: column[:, None] + np.zeros(4000)).unobserved()
    draws, (mean, variance) = latent.draw(many, np.random.default_rng(0)), latent.moments(at.unobserved())
    assert (abs(draws.mean(axis=1) - mean) <= 4 * np.sqrt(variance / 4000)).all()
    assert_allclose(draws.var(axis=1), variance, rtol=0.15)


def test_truncation_and_censoring_together():
    rng = np.random.default_rng(0)
    y = rng.normal(1, 1.5, 600)
    y = y[(y > 0) & (y < 4)]
    table = {"y": np.clip(y, 0.5, 3), "status": 1 * (y > 3) - (y < 0.5)}

    def loss(p):
        own = stats.truncnorm(-p[0] / p[1], (4 - p[0]) / p[1], *p)
        return -np.select([y > 3, y < 0.5], [own.logsf(3), own.logcdf(0.5)], own.logpdf(y)).sum()

    best = optimize.minimize(loss, [1, 1.5])
    model = pmglm.Model("truncated(censored(y, status), lb=0, ub=4) ~ 1", table)
    mle = model.mle()
    assert_allclose([*mle.coef, mle.loglik], [*best.x, -best.fun], atol=1e-3)
    at = model._spec.at({"mu": 1.0, "sigma": 0.0}, model._spec.data)
    hidden = model.family.require_latent().mean(at)
    assert_allclose(hidden[y > 3], 1 + stats.truncnorm(2, 3).mean())
    assert_allclose(hidden[y < 0.5], integrate.quad(lambda u: u * stats.truncnorm(-1, -0.5, 1).pdf(u), 0, 0.5)[0])


def test_predictions_and_effects_are_of_the_truncated_response_and_say_so():
    fit, new = case("truncated_gaussian"), pd.DataFrame({"x": [1.0], "f": "a", "least": 0.5})
    mu, sigma = fit.draws("mu", new, draws=50).values.ravel(), fit.draws("sigma", new, draws=50).values.ravel()
    own, slope = stats.truncnorm((0.5 - mu) / sigma, (3 - mu) / sigma, mu, sigma), fit.draws("x", draws=50).values
    for table in (fit.predict(new, draws=50), fit.means(data=new, draws=50)):
        assert table["mean"].item() == pytest.approx(own.mean().mean())
        assert "truncated response" in repr(table)
    assert fit.effects("x", data=new, draws=50)["mean"].item() == pytest.approx(np.mean(slope * own.var() / sigma**2))
    assert fit.means()["mean"].item() == pytest.approx(fit.predict()["mean"].mean())
    assert "note" not in fit.means(parameter="mu").attrs
    with pytest.raises(pmglm.PmglmError, match="needs its bounds"):
        fit.predict(new.drop(columns="least"))


@pytest.mark.parametrize(
    ("left", "family", "message"),
    [
        ("truncated(y, lb=2)", "gaussian", "y is below its lower bound, 2, in row a"),
        ("truncated(y, ub=3)", "poisson", "y is above its upper bound, 3, in row c"),
        ("truncated(y, lb=low, ub=4)", "gaussian", "lower bound is above the upper in row b"),
        ("truncated(y, lb=y, ub=4)", "gaussian", "no range of values in row c"),
        ("truncated(censored(y, y > 3), ub=4)", "weibull", "censored to values beyond its bounds in row c"),
        ("truncated(y)", "gaussian", "has no bound"),
        ("censored(truncated(y, lb=0), y > 3)", "gaussian", "put the truncation outside"),
        ("truncated(y, lb=1)", "zero_inflated_poisson", "No row's bounds allow a 0"),
        ("truncated(y, lb=0)", "hurdle_gamma", "needs one of these families"),
    ],
)
def test_refusals(left, family, message):
    table = pd.DataFrame({"y": [1.0, 2, 4], "low": [0, 5, 0]}, index=list("abc"))
    with pytest.raises(pmglm.PmglmError, match=message):
        pmglm.Model(f"{left} ~ 1", table, family)
