"""Amounts with zeros, counts of other spreads, proportions with 0s and 1s, and counts of categories."""

import numpy as np
from scipy import special, stats

from benchmarks.calibration.worlds.core import SD, world
from pmglm import Prior


def tweedie(w):
    """A constant parameter's prior is cut to its range, so the power's is cut to (1, 2)."""
    w.priors |= {"phi": Prior("Gamma", alpha=6, beta=5), "power": Prior("Normal", mu=1.5, sigma=0.12)}
    phi, power = w.rng.gamma(6) / 5, stats.truncnorm(-0.5 / 0.12, 0.5 / 0.12, 1.5, 0.12).rvs(random_state=w.rng)
    w.truth |= {"phi": phi, "power": power}
    n = w.latent("n", w.rng.poisson(np.exp((2 - power) * w.eta) / (phi * (2 - power))))
    return w.rng.gamma(n * (2 - power) / (power - 1), phi * (power - 1) * np.exp((power - 1) * w.eta))


def negative_binomial_1(w):
    size = w("m") * np.exp(w.eta)
    return w.rng.poisson(np.exp(w.eta) * w.latent("e", w.rng.gamma(size, 1 / size)))


def com_poisson(w):
    """lambda is found by bisection."""
    w.priors["nu"], w.truth["nu"] = Prior("Gamma", alpha=6, beta=3), w.rng.gamma(6) / 3
    mu, log_rate = np.exp(w.eta), np.zeros((w.rows, 1))
    counts = np.arange(int(2 * mu.max()) + 60)
    for step in 32 * 0.5 ** np.arange(32):
        shares = special.softmax(log_rate * counts - w.truth["nu"] * special.gammaln(counts + 1), axis=1)
        log_rate += np.where(shares @ counts < mu, step, -step)[:, None]
    return w.rng.multinomial(1, shares).argmax(axis=1)


def ordered_beta(w):
    """The priors of the cuts are cut to where they are in order."""
    w.priors |= {"cut_zero": Prior("Normal", mu=-2, sigma=SD), "cut_one": Prior("Normal", mu=2, sigma=SD)}
    zero = one = 0
    while zero >= one:
        zero, one = w.rng.normal([-2, 2], SD)
    w.truth |= {"cut_zero": zero, "cut_one": one}
    phi, u = w("phi"), w.eta + w.rng.logistic(size=w.rows)
    between = w.rng.beta(phi * special.expit(w.eta), phi * special.expit(-w.eta)).clip(1e-300, 1 - 2.0**-53)
    return np.select([u < zero, u > one], [0.0, 1.0], between)


def multinomial(w):
    a, b = w.rng.normal(0, SD, 2)
    w.truth = {"b_Intercept": w.truth["Intercept"], "b_x": w.truth["x"], "c_Intercept": a, "c_x": b}
    shares = special.softmax(np.column_stack([0 * w.eta, w.eta, a + b * w.data.x]), axis=1)
    first, w.data["b"], w.data["c"] = w.rng.multinomial(w.data.n, shares).T
    w.formula = "cbind(y, b, c) ~ x"
    return first


WORLDS = {
    **{f.__name__: world(f.__name__, f) for f in (tweedie, negative_binomial_1, ordered_beta, multinomial)},
    "com_poisson": world("com_poisson", com_poisson, rows=32),
    "tweedie, 400 rows": world("tweedie", tweedie, rows=400),
}
