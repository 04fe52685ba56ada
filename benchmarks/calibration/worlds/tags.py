"""Group effects that are correlated across formulas."""

import numpy as np
from scipy import special, stats

from benchmarks.calibration.worlds.core import SD, above_zero, world
from pmglm import LKJ

GROUPS = 12


def _effects(w, first, second):
    """Each row's two effects, for the parameters with these prefixes."""
    w.formula, w.data["g"], w.priors["cor(g)"] = "y ~ x + (1 | p | g)", np.arange(w.rows) % GROUPS, LKJ(2)
    sds, rho = np.array([w(f"{first}sd(1|g)"), w(f"{second}sd(1|g)")]), 2 * w.rng.beta(2, 2) - 1
    a, b = (w.rng.multivariate_normal([0, 0], [[1, rho], [rho, 1]], GROUPS) * sds)[w.data.g].T
    w.truth |= {f"cor({first}1,{second}1|g)": rho, f"{first}1|g[0]": a[0], f"{second}1|g[0]": b[0]}
    return a, b


def _with_formula(w, name):
    """The main predictor, and that of this parameter."""
    (a, b), w.options["formulas"] = _effects(w, "", f"{name}_"), {name: "~ (1 | p | g)"}
    w.truth[f"{name}_Intercept"] = w.rng.normal(0, SD)
    return w.eta + a, w.truth[f"{name}_Intercept"] + b


def location_and_scale(w):
    mu, log_sigma = _with_formula(w, "sigma")
    return w.rng.normal(mu, np.exp(log_sigma))


def hurdle(w):
    log_mu, logit_pi = _with_formula(w, "pi")
    return above_zero(w, stats.poisson(np.exp(log_mu))) * (w.rng.random(w.rows) < special.expit(logit_pi))


WORLDS = {
    "groups across mu and sigma": world("gaussian", location_and_scale),
    "groups across mu and pi": world("hurdle_poisson", hurdle),
}
