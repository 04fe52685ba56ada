"""Each latent against quadrature of its textbook joint density with the response."""

import math

import mpmath as mp
import numpy as np
import pytest
from scipy import integrate, stats
from scipy.special import ndtri_exp

import pmglm
from pmglm.design.responses.censoring import INTERVAL, LEFT, RIGHT
from pmglm.families.latents.noise import NOISES, Cut
from tests.families.points import EVERY, at_of, family_of, points

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

NOISE = {"probit": stats.norm, "logit": stats.logistic, "cloglog": stats.gumbel_l, "cauchit": stats.cauchy}
NOISE |= {"loglog": stats.gumbel_r, "robit": stats.t(7)}
WITH_LATENTS = [
    (name, link, latent.name)
    for name, link in EVERY
    for latent in family_of(name, link).latents
    if link == family_of(name).link
    or name in ("bernoulli", "ordinal")
    or link == "identity"
    or (name, link) == ("binomial", "cloglog")
]


class SplineHazard:
    """The law of three knots, with its hazard integrated on a fine grid."""

    def __init__(self, p):
        self.knots = family_of("censored_proportional_hazards").base.times
        self.grid = np.unique(np.r_[np.geomspace(1e-9, 500, 200_000), self.knots])
        x = [np.log(self.grid.clip(self.knots[0], self.knots[-1]) / knot) for knot in self.knots]
        hazard = p["mu"] * np.exp(p["trend"] * x[1] + p["bend[1]"] * np.maximum(-x[1], 0))
        self.heights = hazard * np.exp(-integrate.cumulative_trapezoid(hazard, self.grid, initial=0))

    def pdf(self, u):
        return np.interp(u, self.grid, self.heights, right=0)

    def support(self):
        return 0, np.inf


def true_law(name, p):
    if name == "proportional_hazards":
        return SplineHazard(p)
    if name == "gaussian":
        return stats.norm(p["mu"], p["sigma"])
    if name == "lognormal":
        return stats.lognorm(p["sigma"], scale=p["mu"])
    if name == "loglogistic":
        return stats.fisk(p["shape"], scale=p["mu"])
    return stats.weibull_min(p.get("shape", 1), scale=p["mu"] / math.gamma(1 + 1 / p.get("shape", 1)))


def model_of(name, link, p, eta):
    """The latent's own density, the response's probability given it, and the points where either breaks."""
    y = p["y"]
    if name == "bernoulli":
        return lambda u: NOISE[link].pdf(eta - u), lambda u: (u > 0) == y, [-np.inf, 0, np.inf]
    if name == "binomial":
        share = y / p["trials"]  # a trial taken at random, and the rest of the row
        chance = stats.binom.pmf(y, p["trials"], p["mu"])
        given = chance * share / p["mu"], chance * (1 - share) / (1 - p["mu"])
        return lambda u: NOISE[link].pdf(eta - u), lambda u: np.where(u > 0, *given), [-np.inf, 0, np.inf]
    if name == "se_sigma_gaussian":
        return stats.norm(eta, p["sigma"]).pdf, lambda u: stats.norm.pdf(y, u, p["se"]), [-np.inf, y, np.inf]
    if name.startswith("ordinal"):
        cuts = [v - p.get(key.replace("cutpoint", "cs"), 0) for key, v in p.items() if key.startswith("cutpoint")]
        scale = p.get("sigma", 1)
        return (
            lambda u: NOISE[link].pdf((u - eta) / scale) / scale,
            lambda u: np.digitize(u, cuts) == y,
            [-np.inf, *cuts, np.inf],
        )
    if name == "student_t":
        own = stats.gamma(p["nu"] / 2, scale=2 / p["nu"]).pdf
        return own, lambda w: stats.norm.pdf(y, p["mu"], p["sigma"] / np.sqrt(w)), [0, 1, np.inf]
    if name == "beta_binomial":
        own = stats.beta(p["mu"] * p["phi"], (1 - p["mu"]) * p["phi"]).logpdf
        return lambda q: np.exp(own(q)), lambda q: np.exp(stats.binom.logpmf(y, p["trials"], q)), [0, 0.5, 1]
    if base := name.partition("censored_")[2]:
        law = true_law(base, p)
        low, high = {LEFT: (-np.inf, y), RIGHT: (y, np.inf), INTERVAL: (y, p["upper"])}[p["censoring"]]
        return (
            law.pdf,
            lambda u: (low < u) & (u < high),
            sorted({law.support()[0], *getattr(law, "knots", ()), y, p["upper"], np.inf}),
        )
    mu, m, pi = p["mu"], p["m"] * (p["mu"] if name == "negative_binomial_1" else 1), p.get("pi", 1.0)
    gamma = stats.gamma(m, scale=1 / m).pdf
    if name.startswith(("hurdle", "zero_truncated")):

        def selected(e):
            return gamma(e) * -np.expm1(-mu * e) / (1 - (m / (m + mu)) ** m)

        def given(e):
            return pi * stats.poisson.pmf(y, mu * e) / -np.expm1(-mu * e) if y else 1 - pi

        return selected, given, [0, 1, np.inf]
    return gamma, lambda e: pi * stats.poisson.pmf(y, mu * e) + (1 - pi) * (y == 0), [0, 1, np.inf]


def integral(function, breaks, upto=np.inf):
    ends = np.minimum(breaks, upto)
    return integrate.tanhsinh(
        lambda x: np.nan_to_num(function(x)), ends[:-1], ends[1:], minlevel=5, maxlevel=6
    ).integral.sum()


def check(latent, at, density, breaks):
    """The latent's moments and draws are those of this density. Returns the density's total."""
    total, size = integral(density, breaks), 40_000
    if latent.has_mean:
        mean = integral(lambda x: x * density(x), breaks) / total
        variance = integral(lambda x: (x - mean) ** 2 * density(x), breaks) / total
        np.testing.assert_allclose(np.ravel(latent.moments(at)), [mean, variance], rtol=1e-4, atol=1e-8)
    draws = latent.draw(at.map(lambda value: np.full(size, value)), np.random.default_rng(0))
    for share in (0.1, 0.6):
        below = integral(density, breaks, np.quantile(draws, share)) / total
        assert abs(below - share) < 5 * np.sqrt(share * (1 - share) / size)
    return total


def single_rows(name, link, most=4):
    family, etas, data = points(name, link, False)
    if name == "beta_binomial":
        etas[1] += 2  # quadrature in doubles cannot reach the mass of a beta density that is infinite at 1
    kinds = data.get("censoring", np.minimum(data["y"], 3).round())
    for i in np.unique(kinds, return_index=True)[1][:most]:
        at = at_of(family, etas[:, i], {key: column[i] for key, column in data.items()})
        yield family, at, {**{key: float(p.value) for key, p in at.parameters.items()}, **at.data}


@pytest.mark.parametrize(("name", "link", "letter"), [case for case in WITH_LATENTS if case[2] not in "zn"])
def test_against_quadrature(name, link, letter):
    for k, (family, at, p) in enumerate(single_rows(name, link)):
        latent = family.require_latent(letter)
        if p.get("censoring") == 0:
            assert (latent.mean(at), latent.variance(at), latent.draw(at, np.random.default_rng(0))) == (at.y, 0, at.y)
            continue
        own, given, breaks = model_of(name, link, p, at["mu"].eta)
        marginal = check(latent, at, lambda x, own=own, given=given: own(x) * given(x), breaks)
        np.testing.assert_allclose(marginal, np.exp(family.log_density(at)), rtol=1e-4)
        if k == 0:
            np.testing.assert_allclose(check(latent, at.unobserved(), own, breaks), 1, rtol=1e-4)


@pytest.mark.parametrize(("name", "link"), [case[:2] for case in WITH_LATENTS if case[2] == "z"])
def test_z_by_bayes_rule(name, link):
    for family, at, p in single_rows(name, link):
        if "trials" in p:
            base = stats.binom(p["trials"], p["mu"])
        else:
            base = stats.nbinom(p["m"], p["m"] / (p["m"] + p["mu"])) if "m" in p else stats.poisson(p["mu"])
        counted, structural = p["pi"] * base.pmf(at.y), (1 - p["pi"]) * (at.y == 0)
        np.testing.assert_allclose(counted + structural, np.exp(family.log_density(at)))
        z = family.require_latent("z")
        for here, share in ((at, counted / (counted + structural)), (at.unobserved(), p["pi"])):
            np.testing.assert_allclose(z.moments(here), [share, share * (1 - share)], atol=1e-14)
            draws = z.draw(here.map(lambda value: np.full(40_000, value)), np.random.default_rng(0))
            assert abs(draws.mean() - share) <= 5 * np.sqrt(share * (1 - share) / 40_000)


def test_z_and_e_are_one_joint_draw():
    family, (mu, m) = family_of("zero_inflated_negative_binomial"), (4.0, 1.5)
    at = at_of(family, [np.full(40_000, np.log(mu)), 2.0, np.log(m)], {"y": 0.0})
    z, e = (latent.draw(at, np.random.default_rng(0)) for latent in family.latents)
    assert stats.kstest(e[z == 0], stats.gamma(m, scale=1 / m).cdf).pvalue > 1e-4
    assert stats.kstest(e[z == 1], stats.gamma(m, scale=1 / (m + mu)).cdf).pvalue > 1e-4


@pytest.mark.parametrize(("name", "link"), [case[:2] for case in WITH_LATENTS if case[0] in ("bernoulli", "ordinal")])
def test_u_is_finite_and_in_its_range_far_out(name, link):
    family, cuts = family_of(name, link), [0.0] if name == "bernoulli" else [-1.0, 0.0, 1.5]
    ends, y = np.array([-np.inf, *cuts, np.inf]), np.arange(len(cuts) + 1)
    u = family.require_latent()
    for eta in (-1000.0, -40.0, 40.0, 1000.0):
        at = at_of(family, [np.full((1, 2000), eta), *cuts][: len(family.parameters)], {"y": 1.0 * y[:, None]})
        for values in (u.draw(at, np.random.default_rng(0)), *([u.mean(at)] if u.has_mean else [])):
            assert np.isfinite(values).all()
            assert ((ends[y, None] <= values) & (values <= ends[y + 1, None])).all()
            assert name == "ordinal" or ((values > 0) == at.y).all()
        assert not u.has_mean or (u.variance(at) >= 0).all()


@pytest.mark.parametrize("link", ["probit", "logit", "cloglog"])
@mp.workdps(30)
def test_the_noises_moments_from_the_centre_to_the_far_tails(link):
    log_density = {
        "probit": lambda v: -v * v / 2,
        "logit": lambda v: -v - 2 * mp.log1p(mp.exp(-v)),
        "cloglog": lambda v: v - mp.exp(v),
    }[link]
    for edge in (-40.0, -29.0, -3.0, 1.38, 1.39, 5.0, 31.0):
        side = 1.0 if edge > 0 else -1.0
        for width in (1e-6, 0.3, np.inf):
            unit = min(width, 1 / abs(mp.diff(log_density, edge)))
            nodes, weights = np.polynomial.legendre.leggauss(80)
            d = (nodes + 1) / 2 * float(min(width, 45 * unit))
            weights = weights * [
                float(mp.exp(log_density(mp.mpf(edge) + side * x) - log_density(mp.mpf(edge)))) for x in d
            ]
            mean = np.average(d, weights=weights)
            found = Cut(NOISES[link], np.float64(edge), side, width).moments()
            np.testing.assert_allclose(
                found, [mean, np.average((d - mean) ** 2, weights=weights)], rtol=2e-3 if width < 0.1 else 1e-6
            )


def test_the_normal_quantile():
    log_tail = -np.geomspace(1e-14, 1e12, 2000)
    np.testing.assert_allclose(NOISES["probit"].edge(log_tail, -1.0), ndtri_exp(log_tail), rtol=1e-11, atol=1e-13)


def test_far_censoring():
    family = family_of("censored_exponential")
    limit = np.array([1.0, 400.0, 900.0, 1e5, 1e9])
    at, u = (at_of(family, [np.log(2.0)], {"y": limit, "upper": limit, "censoring": 1.0}), family.require_latent())
    np.testing.assert_allclose(u.mean(at) - limit, 2, rtol=1e-3)  # the exponential has no memory
    np.testing.assert_allclose(u.variance(at), 4, rtol=5e-3)
    assert (u.draw(at, np.random.default_rng(0)) >= limit).all()


def test_asking_for_a_latent_that_is_not_there():
    for family in (family_of("poisson"), family_of("bernoulli", "log"), family_of("binomial", "identity")):
        with pytest.raises(pmglm.PmglmError, match=r"has no latent variable\. These have one"):
            family.require_latent()
    with pytest.raises(pmglm.PmglmError, match="no latent variable 'u'; it has 'z' and 'e'"):
        family_of("zero_inflated_negative_binomial").require_latent("u")
