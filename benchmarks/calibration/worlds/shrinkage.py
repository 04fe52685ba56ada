"""Monotonic effects and the R2-D2 prior."""

import functools

import numpy as np
from scipy import special

from benchmarks.calibration.worlds.core import world
from pmglm import R2D2, Dirichlet, Prior


def monotonic(w):
    """The levels are far from equally common."""
    alpha, level = [1, 2, 1, 1], np.append(np.arange(5), w.rng.choice(5, w.rows - 5, p=[0.05, 0.4, 0.05, 0.4, 0.1]))
    total, shares = w.rng.normal(0, 1), w.rng.dirichlet(alpha)
    effects = total * np.append(0, shares.cumsum())[level]
    w.data["k"], w.formula = level, "y ~ x + mo(k)"
    w.priors |= {"mo(k)": Prior("Normal", mu=0, sigma=1), "share(mo(k))": Dirichlet(alpha)}
    w.truth |= {"mo(k)": total, **{f"share(mo(k))[{k}]": shares[k - 1] for k in (1, 3, 4)}}
    return w.rng.poisson(np.exp(w.eta + effects - effects.mean()))


def _divided(w, count, noise, concentration):
    """What some correlated columns add to the predictor."""
    x = (w.rng.normal(size=(w.rows, count)) + 0.7 * w.rng.normal(size=(w.rows, 1))) * w.rng.uniform(0.5, 2, count)
    names, r2 = [f"v{j}" for j in range(count)], w.rng.beta(2, 3)
    b = w.rng.normal(0, noise * np.sqrt(w.rng.dirichlet([concentration] * count) * r2 / (1 - r2))) / x.std(axis=0)
    w.data[names], w.formula = x, " + ".join([w.formula, *names])
    w.priors |= dict.fromkeys(names, R2D2(0.4, 5, concentration))
    w.truth |= {"r2d2_R2": r2, "v0": b[0], "v1": b[1]}
    return x @ b


def gaussian_r2d2(w, count, concentration=0.5):
    sigma = w("sigma")
    return w.rng.normal(w.eta + _divided(w, count, sigma, concentration), sigma)


def binary_r2d2(w):
    return w.rng.binomial(1, special.expit(w.eta + _divided(w, 6, np.pi / np.sqrt(3), 0.5)))


WORLDS = {
    "monotonic": world("poisson", monotonic),
    "R2D2": world("gaussian", functools.partial(gaussian_r2d2, count=6)),
    "R2D2, wide": world("gaussian", functools.partial(gaussian_r2d2, count=12, concentration=1.0), rows=40),
    "R2D2, binary": world("bernoulli", binary_r2d2),
}
