"""The contract on laws: density, CDF, moments, our draws and PyMC's all describe one distribution."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import integrate, stats

import pmglm
from pmglm.families import variates
from pmglm.families.censored import Censored
from tests.families.cases import CASES
from tests.families.points import EVERY, NAMES, at_of, family_of, points, rows_of, typical

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

SINGLE = [name for name in NAMES if not family_of(name).cells]  # test_multinomial.py asks the same of the rest


def one_law(family, name, size, etas=None, trials=9.0):
    etas = typical(family, 1, seed=3)[:, 0] if etas is None else etas
    values = {"trials": trials, "precision": 2.5, "se": 0.4}
    data = {key: np.full(size, values.get(key, 0.0)) for key in rows_of(name) if key != "y"}
    return at_of(family, [np.full(size, float(eta)) for eta in etas], data)


def assert_follows(draws, family, name, **law):
    """By the Dvoretzky-Kiefer-Wolfowitz bound, which a right sampler exceeds once in a million runs."""
    ordered = np.sort(draws)
    y = np.unique(ordered[:: len(draws) // 200])
    expected = family.cdf(one_law(family, name, len(y), **law).given(y=y))
    gap = abs(np.searchsorted(ordered, y, side="right") / len(draws) - expected).max()
    assert gap < np.sqrt(np.log(2e6) / (2 * len(draws)))
    assert family.support.holds(draws).all()


@pytest.mark.parametrize(("name", "link"), [pair for pair in EVERY if pair[0] in SINGLE])
def test_draws_have_the_cdf_mean_and_variance(name, link):
    family, size = family_of(name, link), 100_000
    draws = family.simulate(one_law(family, name, size), np.random.default_rng(0))
    assert_follows(draws, family, name)
    at = one_law(family, name, 1)
    squares = (draws - family.mean(at)) ** 2
    assert abs(draws.mean() - family.mean(at)) < 5 * draws.std() / np.sqrt(size)
    assert abs(squares.mean() - family.variance(at)) < 5 * squares.std() / np.sqrt(size)


@pytest.mark.parametrize("name", SINGLE)
def test_the_cdf_accumulates_the_density(name):
    family, y = family_of(name), np.unique(rows_of(name)["y"])[-2:]

    def density(value):
        return np.exp(family.log_density(one_law(family, name, 1).given(y=value)))

    if family.support.discrete:
        y = np.arange(max(family.support.low, 0), min(y[-1], 9) + 1)
        lower, upper = family.cdf_range(one_law(family, name, 1).given(y=y))
        np.testing.assert_allclose(upper, np.cumsum(density(y)), rtol=1e-10)
        np.testing.assert_allclose(lower, [0, *upper[:-1]], atol=1e-12)
    else:
        atom = density(0.0)[0] if family.support.closed else 0.0
        area = integrate.quad(lambda value: density(value)[0], family.support.low, y[0])[0]
        np.testing.assert_allclose(family.cdf(one_law(family, name, 1).given(y=y[0])), atom + area, rtol=1e-7)


@pytest.mark.parametrize("name", SINGLE)
def test_pymc_draws_follow_the_same_law(name):
    """Parameters without a formula are scalars, as in a model; each row still needs its own latents."""
    family = family_of(name)
    at = one_law(family, name, 20_000)
    etas = [pt.as_tensor(at[p.name].eta if p.main else at[p.name].eta[0]) for p in family.parameters]
    variable = family.distribution(at_of(family, etas, {k: pt.as_tensor(v) for k, v in at.data.items()}))
    assert_follows(pm.draw(variable, random_seed=1, mode="FAST_COMPILE").astype(float), family, name)


@pytest.mark.parametrize(
    ("name", "values", "trials"),
    [
        *(("poisson", [mu], 0) for mu in (1e-3, 70, 80, 1e6)),
        *(("negative_binomial", pair, 0) for pair in ([5, 0.05], [60, 1e9], [300, 2], [0.5, 1e-3])),
        *(("binomial", [p], n) for p, n in ((0.999, 60), (1 - 1e-12, 50), (1e-4, 1e5), (0.5, 1e4))),
        *(("com_poisson", pair, 0) for pair in ([1e-3, 2], [2.4, 40], [30, 0.02], [1e6, 3])),
        *(("tweedie", three, 0) for three in ([1, 1e-4, 1.5], [5, 1, 1.01], [3, 0.5, 1.999], [0.1, 30, 1.7])),
        *(("zero_truncated_poisson", [mu], 0) for mu in (1e-12, 0.01, 200)),
        *(("zero_truncated_negative_binomial", pair, 0) for pair in ([1e-3, 1e-6], [1e-9, 2], [400, 0.3])),
    ],
)
def test_counts_are_exact_on_both_sides_of_the_switch_of_method(name, values, trials):
    family = family_of(name)
    law = {"etas": [p.link.forward(v) for p, v in zip(family.parameters, values, strict=True)], "trials": trials}
    draws = family.simulate(one_law(family, name, 100_000, **law), np.random.default_rng(0))
    assert_follows(draws, family, name, **law)


@pytest.mark.parametrize("name", ["poisson", "zero_truncated_poisson"])
def test_small_and_large_counts_keep_their_places(name):
    family, mu = family_of(name), np.array([[0.5], [500.0], [3.0]])
    at = at_of(family, [np.log(mu) + np.zeros(5000)], {})
    draws = family.simulate(at, np.random.default_rng(0))
    assert (abs((draws - family.mean(at)).mean(axis=1)) < 5 * np.sqrt(mu[:, 0] / 5000)).all()


@pytest.mark.parametrize("a", [0.03, 0.5, 0.999, 1.0, 2.5, 300.0, 1e11, 1e14])
def test_gamma_numbers_are_gamma(a):
    draws = variates.gamma(np.full((1, 1000), a), (400, 1000), np.random.default_rng(0)).ravel()
    law = stats.gamma(a) if a < 1e6 else stats.norm(a, a**0.5)
    cells = np.bincount(np.searchsorted(law.ppf(np.arange(1, 200) / 200), draws))
    assert stats.chisquare(cells).pvalue > 1e-4


def test_uniform_numbers_are_uniform_independent_and_seeded():
    rng = np.random.default_rng(0)
    first, second = variates.uniform((200_000,), rng), variates.uniform((200_000,), rng)
    np.testing.assert_array_equal(first, variates.uniform((200_000,), np.random.default_rng(0)))
    for a, b in ((first, second), *((first[lag:], first[:-lag]) for lag in (1, 2, 64, 4000))):
        assert stats.chisquare(np.histogram2d(a, b, 20, [(0, 1), (0, 1)])[0].ravel()).pvalue > 1e-5


@pytest.mark.parametrize("name", NAMES)
def test_draws_stay_in_the_support_under_very_wide_priors(name):
    family, rng = family_of(name), np.random.default_rng(0)
    etas = [rng.normal(0, 400 if p.main else 20, 20_000) for p in family.parameters]
    etas = [
        p.link.forward(k) if p.cutpoint else eta for k, (p, eta) in enumerate(zip(family.parameters, etas, strict=True))
    ]
    if name == "ordered_beta":
        etas[2:] = np.sort(etas[2:], axis=0)
    draws = family.simulate(at_of(family, etas, one_law(family, name, 20_000).data), rng)
    assert np.isfinite(draws).all()
    assert family.support.holds(draws).all()


def test_the_negative_binomial_cdf_keeps_its_lower_tail():
    family, y = family_of("negative_binomial"), np.array([0.0, 5, 40, 200])
    for mu, m in ((200.0, 1e4), (1e9, 3.0)):
        found = family.cdf(at_of(family, np.log([mu, m]), {"y": y}))
        np.testing.assert_allclose(found, stats.nbinom(m, m / (m + mu)).cdf(y), rtol=1e-8)


@pytest.mark.parametrize("name", Censored.wraps)
def test_a_censored_row_covers_the_probability_of_its_range(name):
    family, etas, data = points(Censored.prefix + name, None, False)
    at, censored = at_of(family, etas, data), data["censoring"] != 0
    lower, upper = family.cdf_range(at)
    np.testing.assert_allclose((upper - lower)[censored], np.exp(family.log_density(at))[censored], atol=1e-14)


def test_beta_says_what_to_do_about_zeros_and_ones():
    arguments = CASES["beta"]()
    arguments["data"].loc[[3, 7], "y"] = [0.0, 1.0]
    with pytest.raises(pmglm.PmglmError, match=r"rows 3, 7.*Exact 0s and 1s.*ordered_beta"):
        pmglm.Model(**arguments)


@pytest.mark.parametrize("name", NAMES)
def test_a_row_of_weight_zero_changes_nothing(name):
    arguments = CASES[name]()
    data = arguments.pop("data").assign(w=1)
    wild = data.iloc[:2].assign(x=[300.0, -300.0], w=0)
    padded = data.iloc[[*range(len(data)), 0, 1]].assign(x=[*data.x, *wild.x], w=[*data.w, *wild.w])
    plain, weighted = pmglm.Model(data=data, **arguments), pmglm.Model(data=padded, weights="w", **arguments)
    for ours, theirs in zip(plain._spec.parts, weighted._spec.parts, strict=True):
        np.testing.assert_allclose(ours.default.centre, theirs.default.centre, atol=1e-12)
    ours, theirs = plain.mle(), weighted.mle()
    np.testing.assert_allclose(theirs.coef, ours.coef, rtol=1e-4, atol=1e-6)
    np.testing.assert_allclose([theirs.loglik, theirs.deviance], [ours.loglik, ours.deviance], rtol=1e-6)
