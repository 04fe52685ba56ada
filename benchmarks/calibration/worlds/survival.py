"""Times to an event, and truncated responses."""

import numpy as np
from scipy import integrate, special, stats

from benchmarks.calibration.worlds.core import censored, negative_binomial, world
from pmglm import Prior
from pmglm.families import ProportionalHazards

KNOTS = np.array([0.1, 0.5, 1.0, 2.0, 4.0])
GRID = np.unique(np.r_[0, np.geomspace(1e-3, 4, 2000), KNOTS, 1e12])


def within(w, law, low, high=np.inf):
    return law.isf(w.rng.uniform(law.sf(high), law.sf(low)))


def followed(w, start, time):
    """Until 2 after the start."""
    w.formula = "Surv(start, y, event) ~ x"
    w.data = w.data.assign(start=start, event=time < start + 2)
    return np.minimum(w.latent("u", time), start + 2)


def loglogistic(w):
    return stats.fisk(w("shape"), scale=np.exp(w.eta))


def late_weibull(w):
    shape, start = w("shape"), w.rng.uniform(0, 1, w.rows)
    scale = np.exp(w.eta) / special.gamma(1 + 1 / shape)
    return followed(w, start, scale * ((start / scale) ** shape + w.rng.exponential(size=w.rows)) ** (1 / shape))


def hazards(w, frailty=False):
    """The hazard is integrated on a grid, and the integral inverted there."""
    labels, x = ["trend", "bend[1]", "bend[2]", "bend[3]"], np.log(GRID.clip(KNOTS[0], KNOTS[-1]) / KNOTS[:, None])
    values = w.rng.normal(0, 0.4, len(labels))
    w.priors |= dict.fromkeys(labels, Prior("Normal", mu=0, sigma=0.4))
    w.truth |= dict(zip(labels, values, strict=True))
    w.options["family"] = ProportionalHazards(knots=KNOTS)
    hazard = np.exp(values @ [x[2], np.maximum(-x[1], 0), np.maximum(-x[2], 0), np.maximum(x[3], 0)])
    total, eta = integrate.cumulative_trapezoid(hazard, GRID, initial=0), w.eta
    if frailty:
        w.data["g"] = np.arange(w.rows) % 10
        eta = eta + w.rng.normal(0, w("sd(1|g)"), 10)[w.data.g]
    start = np.maximum(w.rng.uniform(-1, 1, w.rows), 0)
    spent = np.interp(start, GRID, total) + w.rng.exponential(size=w.rows) * np.exp(-eta)
    y = followed(w, start, np.interp(spent, total, GRID))
    w.formula += " + (1 | g)" * frailty
    return y


def truncated_gaussian(w):
    sigma, least = w("sigma"), -w.data.n.to_numpy() / 10
    w.data["least"] = least
    y = w.latent("u", w.draw(stats.truncnorm((least - w.eta) / sigma, (5 - w.eta) / sigma, w.eta, sigma)))
    y = censored(w, y)
    w.formula = "truncated(censored(y, upper, status), lb=least, ub=5) ~ x"
    return y


def truncated_counts(w):
    w.formula = "truncated(y, lb=2) ~ x"
    return within(w, negative_binomial(w), 1)


WORLDS = {
    "loglogistic": world("loglogistic", lambda w: w.draw(loglogistic(w))),
    "censored loglogistic": world("loglogistic", lambda w: censored(w, w.latent("u", w.draw(loglogistic(w))))),
    "weibull, late entry": world("weibull", late_weibull),
    "proportional_hazards, late entry": world("proportional_hazards", hazards),
    "proportional_hazards, frailty": world("proportional_hazards", lambda w: hazards(w, frailty=True)),
    "truncated and censored gaussian": world("gaussian", truncated_gaussian),
    "truncated negative_binomial": world("negative_binomial", truncated_counts),
}
