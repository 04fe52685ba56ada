"""Posteriors that are far from normal, against quadrature, with every automatic choice open to them."""

import numpy as np
import pytest
from scipy import special, stats

import pmglm
from pmglm import Prior
from pmglm.inference.sampling import settings

pytestmark = pytest.mark.filterwarnings("ignore:The data are separated")
NORMAL = {"coefficients": Prior("Normal", mu=0, sigma=5)}


@pytest.fixture(autouse=True)
def as_if_large(monkeypatch):
    monkeypatch.setattr(settings, "_WORTH_CURVING", 0)


def grid(low, high, count=600):
    return low + (np.arange(count) + 0.5) * (high - low) / count


def assert_matches(model, log_density, axes, transforms=None):
    """Means, sds and the 1% and 99% quantiles, each within four Monte Carlo errors."""
    fit = model.fit(draws=10_000, random_seed=0, progressbar=False)
    assert fit.diagnosis.divergences == 0
    logs = log_density(*np.meshgrid(*axes.values(), indexing="ij", sparse=True))
    mass = np.exp(logs - special.logsumexp(logs))
    for k, (label, points) in enumerate(axes.items()):
        draws = (transforms or {}).get(label, np.asarray)(fit._posterior.by_label[label])
        margin, ess = mass.sum(axis=1 - k), fit.summary().loc[label, ["ess_bulk", "ess_tail"]].min()
        mean = margin @ points
        variance, fourth = (margin @ (points - mean) ** power for power in (2, 4))
        assert abs(draws.mean() - mean) < 4 * np.sqrt(variance / ess)
        assert abs(draws.var() - variance) < 4 * np.sqrt((fourth - variance**2) / ess)
        edges = points[0] + (points[1] - points[0]) * (np.arange(len(points) + 1) - 0.5)
        quantiles = np.interp([0.01, 0.99], np.cumsum([0, *margin]), edges)
        assert [np.mean(draws < q) for q in quantiles] == pytest.approx([0.01, 0.99], abs=4 * np.sqrt(0.01 / ess))
    return fit


def binomial(cases, trials, x, probability):
    return lambda a, b: sum(
        stats.binom.logpmf(*row, probability(a + b * at)) for *row, at in zip(cases, trials, x, strict=True)
    )


def with_normal_priors(likelihood):
    return lambda a, b: likelihood(a, b) + stats.norm.logpdf(a, 0, 5) + stats.norm.logpdf(b, 0, 5)


def test_a_near_normal_posterior_takes_one_step():
    table = pmglm.datasets.snoring()
    model = pmglm.Model("prop(cases, n) ~ snoring", table * [1, 20, 20], "binomial", priors=NORMAL)
    likelihood = binomial(20 * table.cases, 20 * table.n, table.snoring, special.expit)
    axes = {"Intercept": grid(-4.2, -3.5), "snoring": grid(0.3, 0.5)}
    assert assert_matches(model, with_normal_priors(likelihood), axes).diagnosis.method == settings.ONE_STEP.name


def test_separated():
    x = np.linspace(-2, 2, 12)
    model = pmglm.Model("y ~ x", {"x": x, "y": x > 0}, "bernoulli", priors=NORMAL)
    log_density = with_normal_priors(binomial(x > 0, np.ones(12), x, special.expit))
    fit = assert_matches(model, log_density, {"Intercept": grid(-14, 14), "x": grid(-1, 30)})
    assert "the prior decides" in fit.diagnosis.problems[0]


def test_an_empty_cell_in_a_large_table():
    table = {"cases": [30_000, 0], "n": [100_000, 40], "x": [0, 1]}
    model = pmglm.Model("prop(cases, n) ~ x", table, "binomial", priors=NORMAL)
    log_density = with_normal_priors(binomial(*table.values(), special.expit))
    fit = assert_matches(model, log_density, {"Intercept": grid(-0.9, -0.8), "x": grid(-30, 1)})
    assert fit.diagnosis.method != settings.ONE_STEP.name


def test_m_near_the_poisson_limit():
    values, counts = np.unique(np.random.default_rng(0).poisson(3, 2000), return_counts=True)
    model = pmglm.Model("y ~ 1", {"y": values, "w": counts}, "negative_binomial", weights="w", priors=NORMAL)

    def log_density(a, log_m):
        m, mu = np.exp(log_m), np.exp(a)
        rows = (
            w * (sum(np.log1p(i / m) for i in range(y)) + y * a - (m + y) * np.log1p(mu / m))
            for y, w in zip(values, counts, strict=True)
        )
        return sum(rows) + stats.norm.logpdf(a, 0, 5) + stats.invgamma.logpdf(m, 0.5, scale=0.125) + log_m

    assert_matches(model, log_density, {"Intercept": grid(1, 1.2), "m": grid(1, 40)}, {"m": np.log})


def test_pi_near_one():
    values, counts = np.unique(np.random.default_rng(0).poisson(2, 2000), return_counts=True)
    model = pmglm.Model("y ~ 1", {"y": values, "w": counts}, "zero_inflated_poisson", weights="w", priors=NORMAL)

    def log_density(a, pi):
        masses = (pi * stats.poisson.pmf(y, np.exp(a)) + (1 - pi) * (y == 0) for y in values)
        return sum(w * np.log(mass) for w, mass in zip(counts, masses, strict=True)) + stats.norm.logpdf(a, 0, 5)

    assert_matches(model, log_density, {"Intercept": grid(0.55, 0.9), "pi": grid(0.9, 1)})


@pytest.mark.parametrize("cases", [[0, 1, 9, 16], [1, 3, 9, 14], [0, 8, 17, 20]])
def test_a_probability_at_its_boundary(cases):
    table = {"cases": cases, "n": [60, 20, 20, 20], "x": [0, 1, 2, 3]}
    model = pmglm.Model("prop(cases, n) ~ x", table, "binomial", "identity", priors={"coefficients": Prior("Flat")})
    likelihood = binomial(*table.values(), np.asarray)
    axes = {"Intercept": grid(0, 0.25, 1200), "x": grid(0, 1 / 3, 1200)}
    assert_matches(model, lambda a, b: np.nan_to_num(likelihood(a, b), nan=-np.inf), axes)


@pytest.mark.parametrize(("groups", "size", "sd"), [(30, 2, 0.4), (5, 500, 1.0), (10, 20, 0.0)])
def test_a_group_sd_with_few_rows_and_with_many(groups, size, sd):
    rng = np.random.default_rng(groups)
    y = rng.normal(size=(groups, size)) + rng.normal(0, sd, (groups, 1))
    priors = {
        "Intercept": Prior("Flat"),
        "sigma": Prior("HalfNormal", sigma=2),
        "sd(1|g)": Prior("HalfNormal", sigma=2),
    }
    model = pmglm.Model("y ~ (1 | g)", {"y": y.ravel(), "g": np.repeat(np.arange(groups), size)}, priors=priors)
    within, between = np.sum((y.T - y.mean(axis=1)) ** 2), np.var(y.mean(axis=1)) * groups

    def log_density(sigma, tau):
        total = tau**2 + sigma**2 / size
        inside = -groups * (size - 1) * np.log(sigma) - within / (2 * sigma**2)
        return inside - (groups - 1) / 2 * np.log(total) - between / (2 * total) - (sigma**2 + tau**2) / 8

    assert_matches(model, log_density, {"sigma": grid(0.4, 2, 1500), "sd(1|g)": grid(0, 9 if sd == 1 else 2, 1500)})


def test_more_columns_than_rows():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(15, 30)), rng.normal(size=15) * 2
    priors = {"coefficients": Prior("Normal", mu=0, sigma=0.3), "sigma": Prior("HalfNormal", sigma=1)}
    model = pmglm.Model("y ~ 0 + .", {"y": y, **{f"x{j}": x[:, j] for j in range(30)}}, priors=priors)
    sizes, axes = np.linalg.eigh(0.09 * x[:, 1:] @ x[:, 1:].T)

    def log_density(sigma, b):
        rows = zip(axes.T @ y, axes.T @ x[:, 0], sizes, strict=True)
        likelihood = sum(stats.norm.logpdf(value, b * first, np.sqrt(size + sigma**2)) for value, first, size in rows)
        return likelihood - sigma**2 / 2 - b**2 / 0.18

    assert_matches(model, log_density, {"sigma": grid(0, 5), "x0": grid(-1.6, 1.6)})


@pytest.mark.parametrize(
    ("prior", "reference"),
    [
        (Prior("Uniform", lower=0.35, upper=0.6), stats.uniform(0.35, 0.25)),
        (Prior("HalfNormal", sigma=0.1), stats.halfnorm(0, 0.1)),
    ],
)
def test_a_bounded_prior_on_a_coefficient(prior, reference):
    table = pmglm.datasets.snoring()
    model = pmglm.Model("prop(cases, n) ~ snoring", table, "binomial", priors={"snoring": prior, **NORMAL})
    likelihood = binomial(table.cases, table.n, table.snoring, special.expit)
    axes = {"Intercept": grid(-5, -2.7), "snoring": grid(0, 0.6)}
    assert_matches(model, lambda a, b: likelihood(a, b) + reference.logpdf(b) + stats.norm.logpdf(a, 0, 5), axes)
