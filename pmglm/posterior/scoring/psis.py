"""Pareto-smoothed importance sampling (Vehtari, Simpson, Gelman, Yao and Gabry 2024), for many rows at once.

The results are ArviZ's, which takes one row at a time and so spends most of its time in Python.
"""

import functools
import math

import numpy as np
from scipy import special

from pmglm.arrays import Floats
from pmglm.errors import PmglmError

_LEAST_TAIL = 6


def good_k(draws: int) -> float:
    """The largest Pareto k at which this many draws give a reliable estimate."""
    return min(1 - 1 / math.log10(draws), 0.7)


def log_sum_exp(values: Floats) -> Floats:
    """Along the last axis. SciPy's takes several times as long."""
    largest = np.nan_to_num(values.max(axis=-1, keepdims=True), neginf=0.0)
    shifted = values - largest
    return np.log(np.exp(shifted, out=shifted).sum(axis=-1)) + largest[..., 0]


def tail_length(draws: int, efficiency: float) -> int:
    """How many of the largest ratios to smooth, where `efficiency` is effective draws per draw."""
    if draws < 5 * _LEAST_TAIL:
        raise PmglmError(
            f"Leaving one out needs at least {5 * _LEAST_TAIL} draws, but there are {draws}. Use more draws."
        )
    return int(min(3 * math.sqrt(draws / efficiency), draws / 2) if draws * efficiency > 225 else draws / 5)


def loo_weights(log_likelihood: Floats, length: int) -> tuple[Floats, Floats]:
    """Normalised log weights that take each row's observation out of the posterior, and each row's Pareto k.

    The ratios are 1 / likelihood. The `length` largest give way to the quantiles of a generalised Pareto
    distribution fitted to them. Where ties leave nothing to fit they stay, and k is 0 if they are all
    within twice the next largest, and infinite otherwise.
    """
    log_ratios = log_likelihood.min(axis=1, keepdims=True) - log_likelihood
    rows = np.arange(len(log_ratios))[:, None]
    top = np.argpartition(log_ratios, -length - 1, axis=1)[:, -length - 1 :]
    top = top[rows, np.argsort(log_ratios[rows, top], axis=1)]
    largest = log_ratios[rows, top]
    cutoff, tail = np.exp(largest[:, :1]), np.exp(largest[:, 1:])
    k, sigma = _generalised_pareto(tail - cutoff)
    exponentials = -np.log1p(-np.arange(0.5, length) / length)
    smoothed = np.minimum(np.log(cutoff + sigma * np.expm1(k * exponentials) / k), 0.0)
    fitted = np.isfinite(k) & (sigma > 0)
    log_ratios[rows, top[:, 1:]] = np.where(fitted, smoothed, largest[:, 1:])
    log_ratios -= log_sum_exp(log_ratios)[:, None]
    return log_ratios, np.where(fitted, k, np.where(cutoff > 0.5, 0.0, np.inf))[:, 0]


def lognormal_k(sd: Floats, draws: int, length: int) -> Floats:
    """The Pareto k of `loo_weights` where the log-likelihood is normal with a small sd, free of the draws' noise."""
    intercept, slope = _k_line(draws, length)
    return intercept + slope * sd


@functools.cache
def _k_line(draws: int, length: int) -> tuple[float, float]:
    scores = special.ndtri(np.arange(0.5, draws) / draws)
    low, high = loo_weights(np.outer([1e-6, 0.1], scores), length)[1]
    return low, (high - low) / 0.1


def _mean_log1p(grid: Floats, excess: Floats) -> Floats:
    """For each row and each t of its grid, the mean of log(1 + t x) over the row's x.

    Logarithms are the cost, so one serves four x: the product of their 1 + t x is a quartic in t.
    """
    rows, n = excess.shape
    largest = excess[:, -1:]  # the unit, which keeps the powers in range
    fours = np.pad(excess / largest, ((0, 0), (0, -n % 4))).reshape(rows, 4, -1)
    coefficients = np.zeros((rows, 5, fours.shape[2]))
    coefficients[:, 0] = 1
    for x in fours.swapaxes(0, 1):
        coefficients[:, 1:] += coefficients[:, :-1] * x[:, None]
    t = grid * largest
    huge = (abs(t) > 1e70).any(axis=1)  # their fourth powers would overflow
    terms = np.cumprod(np.repeat(np.where(huge[:, None], 0.0, t)[:, :, None], 4, axis=2), axis=2) @ coefficients[:, 1:]
    found = np.log1p(terms, out=terms).sum(axis=2) / n
    found[huge] = np.log1p(grid[huge, :, None] * excess[huge, None, :]).mean(axis=2)
    return found


def _generalised_pareto(excess: Floats) -> tuple[Floats, Floats]:
    """Columns of k and sigma for sorted rows, by Zhang and Stephens (2009), with k pulled a little to 0.5."""
    n = excess.shape[1]
    points, quartile = 30 + math.isqrt(n), excess[:, int(n / 4 - 0.5), None]
    quartile = np.where(quartile > excess[:, :1], quartile, np.nan)
    grid = 1 / excess[:, -1:] + (1 - np.sqrt(points / np.arange(0.5, points))) / (3 * quartile)
    shapes = _mean_log1p(-grid, excess)
    profile = n * (np.log(-grid / shapes) - shapes - 1)
    theta = (grid * special.softmax(profile, axis=1)).sum(axis=1, keepdims=True)
    k = np.log1p(-theta * excess).mean(axis=1, keepdims=True)
    return (n * k + 5) / (n + 10), -k / theta
