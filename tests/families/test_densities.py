"""The contract on densities: every form of every family, under every link, is the textbook's."""

import functools

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import stats

from pmglm.families.at import At, Linked
from pmglm.links import FREE_LINK, LINKS
from tests.families.points import EVERY, NAMES, at_of, family_of, points, typical
from tests.families.references import value_and_gradient

STABLE = pytensor.compile.get_mode("FAST_COMPILE").including("stabilize")  # as every real mode does

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@functools.cache
def textbook(name, link, tails):
    family, etas, data = points(name, link, tails)
    rows = ({key: column[i] for key, column in data.items()} for i in range(etas.shape[1]))
    return np.transpose([value_and_gradient(family, eta, row) for eta, row in zip(etas.T, rows, strict=True)])


def assert_agrees(found, expected, etas, data, tolerance):
    wrong = ~np.isclose(found, expected, rtol=tolerance, atol=tolerance)
    report = [
        (k, etas[:, i].round(2).tolist(), data["y"][i], found[k, i], expected[k, i]) for k, i in np.argwhere(wrong)
    ]
    assert not report, f"{len(report)} of (output, etas, y, found, expected): {report[:3]}"


def kernel_outputs(family, etas, data, weight=1.0):
    return np.array(family.likelihood_kernel(tuple(data))(list(etas), {**data, "weight": weight, "barrier": 0.0}))


@pytest.mark.parametrize(("name", "link"), EVERY)
def test_kernel_and_arrays_are_the_textbook_density(name, link):
    for tails, tolerance in ((False, 1e-11), (True, 1e-6)):
        family, etas, data = points(name, link, tails)
        expected = textbook(name, link, tails)
        assert_agrees(kernel_outputs(family, etas, data), expected, etas, data, tolerance)
        assert_agrees(family.log_density(at_of(family, etas, data))[None], expected[:1], etas, data, tolerance)


def _enough_for_pymc():
    """Graphs are slow to build. So each family takes its first link and its last, and each link at least one family."""
    by_family = {name: [link for other, link in EVERY if other == name] for name in NAMES}
    whole = ("bernoulli", "ordinal", "poisson", "gamma")
    return [(n, link) for n, link in EVERY if n in whole or link in (by_family[n][0], by_family[n][-1])]


@pytest.mark.parametrize(("name", "link"), _enough_for_pymc())
def test_pymc_has_the_textbook_density(name, link):
    family, _, data = points(name, link, False)
    etas, columns = [pt.dvector() for _ in family.parameters], {key: pt.dvector() for key in data}
    value = pt.stack([columns[key] for key in data if "count" in key], axis=-1) if family.cells else columns["y"]
    logp = pm.logp(family.distribution(at_of(family, etas, columns)), value)
    outputs, inputs = [logp, *pt.grad(logp.sum(), etas)], [*etas, *columns.values()]
    function = pm.compile(inputs, outputs, mode=STABLE, on_unused_input="ignore")
    for tails, tolerance in ((False, 1e-9), (True, 1e-5)):
        _, values, data = points(name, link, tails)
        assert_agrees(np.array(function(*values, *data.values())), textbook(name, link, tails), values, data, tolerance)


@pytest.mark.parametrize("name", NAMES)
def test_compiled_methods_match_the_arrays(name):
    family, etas, data = points(name, None, False)
    at = at_of(family, etas, data)
    for method in ("log_density", "mean"):
        np.testing.assert_allclose(family.compiled(method, at), getattr(family, method)(at), rtol=1e-11)


@pytest.mark.parametrize("name", NAMES)
def test_weights_multiply_and_a_weight_of_zero_leaves_nothing(name):
    family, etas, data = points(name, None, False)
    np.testing.assert_allclose(kernel_outputs(family, etas, data, 3.0), 3 * kernel_outputs(family, etas, data))
    for eta in (-1e4, 1e4):
        etas[0] = eta
        assert not kernel_outputs(family, etas, data, 0.0).any()


@pytest.mark.parametrize(("name", "link"), [pair for pair in EVERY if family_of(*pair).constraints])
def test_nothing_lies_beyond_a_constraint(name, link):
    family, etas, data = points(name, link, False)
    for constraint in family.constraints:
        (key, weight), moved = constraint.weights[0], etas.copy()
        k = [parameter.name for parameter in family.parameters].index(key)
        moved[k] -= (constraint.slack(at_of(family, etas, data)) + 0.01) / weight
        assert (kernel_outputs(family, moved, data)[0] == -np.inf).all()


@pytest.mark.parametrize("name", NAMES)
def test_saturated_is_the_greatest_density(name):
    family, etas, data = points(name, None, False)
    at, grid = at_of(family, etas, data), np.sinh(np.linspace(-4.3, 4.3, 20_001))[:, None]
    if family.cells:
        counts = family.as_response(data)
        np.testing.assert_allclose(family.saturated(at), stats.multinomial.logpmf(counts, at.y, counts / at.y[:, None]))
        return
    if family.categories:
        assert not family.saturated(at).any()
        return
    tried = at.having(mu=Linked(grid, FREE_LINK[family.parameters[0].domain]))
    if "pi" in at.parameters:
        tried = tried.having(pi=Linked(np.where(data["y"] > 0, 40.0, -40.0), LINKS["logit"]))
    gap = family.saturated(at) - np.nanmax(family.log_density(tried), axis=0)
    assert gap.min() > -1e-7
    assert gap.max() < 1e-4


def test_the_references_are_scipys():
    laws = {
        "gaussian": lambda mu, sigma: stats.norm(mu, sigma).logpdf,
        "student_t": lambda mu, sigma, nu: stats.t(nu, mu, sigma).logpdf,
        "lognormal": lambda mu, sigma: stats.lognorm(sigma, scale=mu).logpdf,
        "gamma": lambda mu, shape: stats.gamma(shape, scale=mu / shape).logpdf,
        "inverse_gaussian": lambda mu, lam: stats.invgauss(mu / lam, scale=lam).logpdf,
        "exponential": lambda mu: stats.expon(scale=mu).logpdf,
        "weibull": lambda mu, k: stats.weibull_min(k, scale=mu / stats.weibull_min(k).mean()).logpdf,
        "beta": lambda mu, phi: stats.beta(mu * phi, (1 - mu) * phi).logpdf,
        "bernoulli": lambda mu: stats.bernoulli(mu).logpmf,
        "binomial": lambda mu, n: stats.binom(n, mu).logpmf,
        "beta_binomial": lambda mu, phi, n: stats.betabinom(n, mu * phi, (1 - mu) * phi).logpmf,
        "poisson": lambda mu: stats.poisson(mu).logpmf,
        "negative_binomial": lambda mu, m: stats.nbinom(m, m / (m + mu)).logpmf,
    }
    for name, law in laws.items():
        family, etas, data = points(name, None, False)
        values = [p.value for p in at_of(family, etas, data).parameters.values()]
        log_density = law(*values, *[data["trials"]] if "trials" in data else [])
        np.testing.assert_allclose(textbook(name, None, False)[0], log_density(data["y"]), rtol=1e-10)


def test_the_probit_tail_is_not_flat():
    family = family_of("bernoulli", "probit")
    found = kernel_outputs(family, np.array([[-12.0]]), {"y": np.ones(1)})[:, 0]
    np.testing.assert_allclose(found, [stats.norm.logcdf(-12), stats.norm.pdf(12) / stats.norm.sf(12)])


@pytest.mark.parametrize("name", NAMES)
def test_the_declared_dispersion_is_the_parameter_that_takes_the_variance_to_zero(name):
    family, found = family_of(name), []
    etas = typical(family, 1)
    at = At(
        {p.name: Linked(eta, p.link) for p, eta in zip(family.parameters, etas, strict=True)},
        {"precision": 2.0, "se": 0.5},
    )
    for parameter in () if family.support.discrete else family.parameters[1:]:
        for end in (-7.0, 6.0) if parameter.link.name == "log" else ():
            variance = family.variance(at.having(**{parameter.name: Linked(end + np.arange(2.0), parameter.link)}))
            power = np.log(variance[0] / variance[1])
            if power * end > 0 and abs(power) > 0.1:
                found.append((parameter.name, pytest.approx(power, abs=0.01)))
    assert found == ([(family.dispersion.parameter, family.dispersion.power)] if family.dispersion else [])
