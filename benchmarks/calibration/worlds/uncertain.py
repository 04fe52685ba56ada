"""Predictors that are missing, or measured with error."""

import numpy as np
from scipy import special

from benchmarks.calibration.worlds.core import SD, world
from pmglm import Prior


def _true(w, name, term, **parents):
    """Draws an uncertain predictor from its own model, given the columns behind these labels, and adds it to eta."""
    mean = 0.0
    for label, column in {"Intercept": 1.0, "x": w.data.x.to_numpy(), **parents}.items():
        w.priors[f"{name}_{label}"], w.truth[f"{name}_{label}"] = Prior("Normal", mu=0, sigma=SD), w.rng.normal(0, SD)
        mean = mean + w.truth[f"{name}_{label}"] * column
    true = w.latent(name, w.rng.normal(mean, w(f"{name}_sigma")))
    w.truth[term] = w.rng.normal(0, SD)
    w.formula, w.eta = f"{w.formula} + {term}", w.eta + w.truth[term] * true
    return true


def _noisy(w, name, **parents):
    true, w.data["s"] = _true(w, name, f"me({name}, s)", **parents), w.rng.uniform(0.1, 0.7, w.rows)
    w.data[name] = w.rng.normal(true, w.data.s)
    return true


def _hide(w, name, true, y):
    """Values are missing more often where y is large. The first, which is ranked, always is, and the last few never."""
    lost = w.rng.random(w.rows) < np.where(y > np.median(y), 0.7, 0.2)
    lost[0], lost[-5:] = True, False
    w.data[name] = np.where(lost, np.nan, true)
    return y


def missing_and_noisy(w):
    first = _true(w, "a", "mi(a)")
    _noisy(w, "b", **{"mi(a)": first})
    return _hide(w, "a", first, w.rng.normal(w.eta, w("sigma")))


def missing_in_a_logit(w):
    true = _true(w, "a", "mi(a)")
    return _hide(w, "a", true, 1 * (w.rng.random(w.rows) < special.expit(w.eta)))


def noisy_in_a_poisson(w):
    _noisy(w, "a")
    return w.rng.poisson(np.exp(w.eta))


WORLDS = {
    "mi() and me()": world("gaussian", missing_and_noisy, rows=30),
    "mi(), logit": world("bernoulli", missing_in_a_logit),
    "me(), poisson": world("poisson", noisy_in_a_poisson, rows=30),
}
