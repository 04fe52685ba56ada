"""The commonest priors, under PyMC's names and arguments, which fit without importing or compiling PyMC."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from scipy import stats

from pmglm.arrays import Real
from pmglm.links import POSITIVE, PROBABILITY, REAL, Interval
from pmglm.numerics import ops


@dataclass(frozen=True)
class Common:
    """A distribution: its arguments with any defaults, its support, its log density and SciPy's twin."""

    arguments: Mapping[str, float | None]
    support: Interval
    log_density: Callable[..., Real]
    scipy: Callable[..., Any] | None  # None for an improper prior


def normal(x: Real, mu: Real, sigma: Real) -> Real:
    """The normal log density."""
    return -0.5 * ((x - mu) * (1 / sigma)) ** 2 - ops.log(sigma) - ops.LOG_ROOT_2PI


def student_t(x: Real, nu: Real, mu: Real, sigma: Real) -> Real:
    """Student's log density, accurate however large `nu` is."""
    constant = ops.log_rising_ratio(nu * 0.5, 0.5) - ops.LOG_ROOT_2PI - ops.log(sigma)
    return constant - (nu + 1) * 0.5 * ops.log1p(((x - mu) / sigma) ** 2 / nu)


def gamma(x: Real, alpha: Real, beta: Real) -> Real:
    """The gamma log density, by shape and rate."""
    return alpha * ops.log(beta) - ops.gammaln(alpha) + (alpha - 1) * ops.log(x) - beta * x


def _beta(x: Real, alpha: Real, beta: Real) -> Real:
    constant = ops.gammaln(alpha + beta) - ops.gammaln(alpha) - ops.gammaln(beta)
    return constant + ops.times(alpha - 1, ops.log(x)) + ops.times(beta - 1, ops.log1p(-x))


COMMON = {
    "Flat": Common({}, REAL, lambda x: 0.0 * x, None),
    "HalfFlat": Common({}, POSITIVE, lambda x: 0.0 * x, None),
    "Normal": Common({"mu": 0, "sigma": 1}, REAL, normal, lambda mu, sigma: stats.norm(mu, sigma)),
    "StudentT": Common(
        {"nu": None, "mu": 0, "sigma": 1}, REAL, student_t, lambda nu, mu, sigma: stats.t(nu, mu, sigma)
    ),
    "Cauchy": Common(
        {"alpha": None, "beta": None},
        REAL,
        lambda x, alpha, beta: -ops.log1p(((x - alpha) / beta) ** 2) - ops.log(math.pi * beta),
        lambda alpha, beta: stats.cauchy(alpha, beta),
    ),
    "HalfNormal": Common(
        {"sigma": 1},
        POSITIVE,
        lambda x, sigma: normal(x, 0, sigma) + math.log(2),
        lambda sigma: stats.halfnorm(0, sigma),
    ),
    "HalfCauchy": Common(
        {"beta": None},
        POSITIVE,
        lambda x, beta: -ops.log1p((x / beta) ** 2) - ops.log(math.pi / 2 * beta),
        lambda beta: stats.halfcauchy(0, beta),
    ),
    "Exponential": Common(
        {"lam": None}, POSITIVE, lambda x, lam: ops.log(lam) - lam * x, lambda lam: stats.expon(0, 1 / lam)
    ),
    "Gamma": Common(
        {"alpha": None, "beta": None}, POSITIVE, gamma, lambda alpha, beta: stats.gamma(alpha, 0, 1 / beta)
    ),
    "InverseGamma": Common(
        {"alpha": None, "beta": None},
        POSITIVE,
        lambda x, alpha, beta: gamma(1 / x, alpha, beta) - 2 * ops.log(x),
        lambda alpha, beta: stats.invgamma(alpha, 0, beta),
    ),
    "LogNormal": Common(
        {"mu": 0, "sigma": 1},
        POSITIVE,
        lambda x, mu, sigma: normal(ops.log(x), mu, sigma) - ops.log(x),
        lambda mu, sigma: stats.lognorm(sigma, 0, math.exp(mu)),
    ),
    "Beta": Common({"alpha": None, "beta": None}, PROBABILITY, _beta, lambda alpha, beta: stats.beta(alpha, beta)),
}
