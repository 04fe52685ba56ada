"""Priors and data-generating processes, written with NumPy and SciPy alone.

A world takes a generator and returns `Model`'s arguments and the true values, by label. A latent
variable's true values are an array with a value for each row.
"""

import functools

import numpy as np
import pandas as pd
from scipy import special, stats

from pmglm import LKJ, Horseshoe, Prior

ROWS = 60
SD = 0.7
COEFFICIENTS = {"coefficients": Prior("Normal", mu=0, sigma=SD)}
# Shapes and rates of gamma priors; pi is Beta(4, 2).
GAMMAS = {"sigma": (4, 4), "m": (3, 1), "shape": (6, 3), "lam": (6, 1), "phi": (6, 0.5), "nu": (4, 0.6)}
NOISE = {"probit": stats.norm, "logit": stats.logistic, "cloglog": stats.gumbel_r, "cauchit": stats.cauchy}
NOISE |= {"loglog": stats.gumbel_l, "robit(4)": stats.t(4)}


class World:
    """A regression on one predictor, whose other parameters are drawn as they are asked for."""

    def __init__(self, rng, rows=ROWS):
        self.rng, self.rows = rng, rows
        self.data = pd.DataFrame({"x": rng.normal(1, 1, rows), "n": rng.integers(3, 12, rows)})
        self.truth = {"Intercept": rng.normal(0, SD), "x": rng.normal(0, SD)}
        self.priors, self.formula, self.options = dict(COEFFICIENTS), "y ~ x", {}
        self.eta = self.truth["Intercept"] + self.truth["x"] * self.data.x.to_numpy()

    def __call__(self, name):
        if name == "pi":
            self.priors[name], self.truth[name] = Prior("Beta", alpha=4, beta=2), self.rng.beta(4, 2)
        else:
            shape, rate = GAMMAS.get(name, (3, 5))
            self.priors[name], self.truth[name] = (Prior("Gamma", alpha=shape, beta=rate), self.rng.gamma(shape) / rate)
        return self.truth[name]

    def latent(self, name, values):
        self.truth[name] = values
        return values

    def draw(self, law):
        return law.rvs(size=self.rows, random_state=self.rng)

    def finish(self, family, y):
        arguments = {"formula": self.formula, "data": self.data.assign(y=y), "family": family, "priors": self.priors}
        return arguments | self.options, self.truth


def trials(w, p):
    w.formula = "prop(y, n) ~ x"
    return w.rng.binomial(w.data.n, p)


def threshold(w, link):
    w.options["link"] = link
    return w.latent("u", w.eta + w.draw(NOISE[link])) > 0


def gamma_mixed(w):
    m = w("m")
    return w.rng.poisson(np.exp(w.eta) * w.latent("e", w.rng.gamma(m, 1 / m, w.rows)))


def negative_binomial(w):
    m = w("m")
    return stats.nbinom(m, m / (m + np.exp(w.eta)))


def above_zero(w, law):
    return law.isf(w.rng.uniform(0, law.sf(0)))


def weibull(w):
    shape = w("shape")
    return w.rng.weibull(shape, w.rows) * np.exp(w.eta) / special.gamma(1 + 1 / shape)


def beta(w):
    phi = w("phi")
    return w.rng.beta(phi * special.expit(w.eta), phi * special.expit(-w.eta))


def ordinal(w):
    cuts = np.sort(w.rng.normal(0, 1.5, 3))
    w.priors["cutpoint"] = Prior("Normal", mu=0, sigma=1.5)
    w.truth |= {f"cutpoint[{k}]": cut for k, cut in enumerate(cuts)}
    return np.digitize(w.latent("u", w.eta - w.truth.pop("Intercept") + w.rng.logistic(size=w.rows)), cuts)


def categorical(w):
    a, b = w.rng.normal(0, SD, 2)
    w.truth = {"1_Intercept": w.truth["Intercept"], "1_x": w.truth["x"], "2_Intercept": a, "2_x": b}
    return np.argmax(np.column_stack([0 * w.eta, w.eta, a + b * w.data.x]) + w.rng.gumbel(size=(w.rows, 3)), axis=1)


def censored(w, y):
    """Values below 0.3 or above 4 are known only to be so, and those from 1 to 2 only to be there."""
    w.formula = "censored(y, upper, status) ~ x"
    cases = [y < 0.3, y > 4, (y > 1) & (y < 2)]
    w.data = w.data.assign(upper=2.0, status=np.select(cases, ["left", "right", "interval"], "none"))
    return np.select(cases, [0.3, 4, 1], y)


RESPONSES = {
    "gaussian": lambda w: w.rng.normal(w.eta, w("sigma")),
    "student_t": lambda w: w.eta + w("sigma") * w.rng.standard_t(w("nu"), w.rows),
    "lognormal": lambda w: w.rng.lognormal(w.eta, w("sigma")),
    "gamma": lambda w: w.rng.gamma(shape := w("shape"), np.exp(w.eta) / shape),
    "inverse_gaussian": lambda w: w.rng.wald(np.exp(w.eta), w("lam")),
    "exponential": lambda w: w.rng.exponential(np.exp(w.eta)),
    "weibull": weibull,
    "beta": beta,
    "bernoulli": lambda w: threshold(w, "logit"),
    "binomial": lambda w: trials(w, special.expit(w.eta)),
    "beta_binomial": lambda w: trials(w, w.latent("p", beta(w))),
    "poisson": lambda w: w.rng.poisson(np.exp(w.eta)),
    "negative_binomial": gamma_mixed,
    "ordinal": ordinal,
    "categorical": categorical,
    "zero_truncated_poisson": lambda w: above_zero(w, stats.poisson(np.exp(w.eta))),
    "zero_truncated_negative_binomial": lambda w: above_zero(w, negative_binomial(w)),
}


def inflated(w, base):
    return RESPONSES[base](w) * w.latent("z", 1 * (w.rng.random(w.rows) < w("pi")))


def hurdle(w, base):
    return RESPONSES.get(f"zero_truncated_{base}", RESPONSES[base])(w) * (w.rng.random(w.rows) < w("pi"))


for _base in ("poisson", "negative_binomial", "binomial"):
    RESPONSES[f"zero_inflated_{_base}"] = functools.partial(inflated, base=_base)
for _base in ("poisson", "negative_binomial", "gamma", "lognormal"):
    RESPONSES[f"hurdle_{_base}"] = functools.partial(hurdle, base=_base)


def world(family, response=None, rows=ROWS):
    def make(rng):
        w = World(rng, rows)
        return w.finish(family, (response or RESPONSES[family])(w))

    return make


def linear_probability(w):
    w.options["link"], w.data["x"] = "identity", w.rng.uniform(size=w.rows)
    w.eta = np.zeros(w.rows)
    while not ((w.eta > 0) & (w.eta < 1)).all():  # the prior is cut to where every row has a probability
        w.truth = {"Intercept": w.rng.normal(0, SD), "x": w.rng.normal(0, SD)}
        w.eta = w.truth["Intercept"] + w.truth["x"] * w.data.x.to_numpy()
    return w.rng.random(w.rows) < w.eta


def groups_at_limits(w):
    w.options["link"], w.data["x"], w.data["g"] = "identity", w.rng.uniform(size=w.rows), np.arange(w.rows) % 6
    w.eta = np.zeros(w.rows)
    while not ((w.eta > 0) & (w.eta < 1)).all():
        w.truth = {"Intercept": w.rng.normal(0, SD), "x": w.rng.normal(0, SD)}
        effects = w.rng.normal(0, w("sd(1|g)"), 6)
        w.eta = w.truth["Intercept"] + w.truth["x"] * w.data.x.to_numpy() + effects[w.data.g]
    w.truth["1|g[0]"], w.formula = effects[0], "prop(y, n) ~ x + (1 | g)"
    return w.rng.binomial(w.data.n, w.eta)


def formula_for_pi(w):
    a, b = w.rng.normal(0, SD, 2)
    w.truth |= {"pi_Intercept": a, "pi_x": b}
    w.options["formulas"], w.formula = {"pi": "~ x"}, "y ~ x + offset(log(n))"
    return w.rng.poisson(w.data.n * np.exp(w.eta)) * (w.rng.random(w.rows) < special.expit(a + b * w.data.x))


def correlated_groups(w):
    w.formula, w.data["g"], w.priors["cor(g)"] = "y ~ x + (1 + x | g)", np.arange(w.rows) % 12, LKJ(2)
    sds, w.truth["cor(1,x|g)"] = np.array([w("sd(1|g)"), w("sd(x|g)")]), (rho := 2 * w.rng.beta(2, 2) - 1)
    a, b = (w.rng.multivariate_normal([0, 0], [[1, rho], [rho, 1]], 12) * sds)[w.data.g].T
    w.truth |= {"1|g[0]": a[0], "x|g[0]": b[0]}
    return w.rng.normal(w.eta + a + b * w.data.x, w("sigma"))


def crossed_groups(w):
    w.formula, w.data["g"], w.data["h"] = ("y ~ x + (1 | g) + (1 | h)", np.arange(w.rows) % 15, np.arange(w.rows) % 8)
    a, b = w.rng.normal(0, w("sd(1|g)"), 15), w.rng.normal(0, w("sd(1|h)"), 8)
    w.truth |= {"1|g[0]": a[0], "1|h[0]": b[0]}
    return w.eta + a[w.data.g] + b[w.data.h] + w.rng.logistic(size=w.rows) > 0


def many_groups(w, other):
    """150 groups of one to three rows, and fewer of another kind, as a predictor without noise."""
    w.data["g"], w.data["h"] = np.resize(np.arange(150), w.rows), w.rng.permutation(w.rows) % other
    w.formula, w.priors["sd(1|g)"] = "y ~ x + (1 | g) + (1 | h)", Prior("HalfNormal", sigma=1.5)
    w.truth["sd(1|g)"] = abs(w.rng.normal(0, 1.5))
    a, b = w.rng.normal(0, w.truth["sd(1|g)"], 150), w.rng.normal(0, w("sd(1|h)"), other)
    w.truth |= {"1|g[0]": a[0], "1|g[149]": a[149], "1|h[0]": b[0]}
    return w.eta + a[w.data.g] + b[w.data.h]


def fixed_parameters(w):
    w.formula, w.data["g"] = "y ~ x + log(n) + (1 | g)", np.arange(w.rows) % 12
    w.priors |= {"m": 3, "sd(1|g)": 0.5, "log(n)": 1}
    effects = w.rng.normal(0, 0.5, 12)
    w.truth["1|g[0]"] = effects[0]
    return w.rng.poisson(w.data.n * np.exp(w.eta + effects[w.data.g]) * w.latent("e", w.rng.gamma(3, 1 / 3, w.rows)))


def many_columns(w, shrunk=False, count=20):
    names, x = [f"v{j}" for j in range(count)], w.rng.normal(size=(w.rows, count))
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    w.formula, w.data, scales = ("y ~ x + " + " + ".join(names), w.data.join(pd.DataFrame(x, columns=names)), SD)
    if shrunk:
        w.priors |= dict.fromkeys(names, Horseshoe())
        raw = w("horseshoe_tau") * abs(w.rng.standard_cauchy(20))
        scales = (1 / raw**2 + 1 / w("horseshoe_c2")) ** -0.5
    b = w.rng.normal(0, scales, count)
    w.truth |= {"v0": b[0], "v1": b[1]}
    return w.rng.normal(w.eta + x @ b, w("sigma"))


WORLDS = {
    **{family: world(family) for family in RESPONSES},
    **{
        f"censored {base}": world(base, lambda w, base=base: censored(w, RESPONSES[base](w)))
        for base in ("gaussian", "lognormal", "weibull", "exponential")
    },
    **{link: world("bernoulli", functools.partial(threshold, link=link)) for link in NOISE if link != "logit"},
    "linear probability": world("bernoulli", linear_probability),
    "formula for pi, offset": world("zero_inflated_poisson", formula_for_pi),
    "correlated groups": world("gaussian", correlated_groups),
    "crossed groups, binary": world("bernoulli", crossed_groups, rows=120),
    "effects integrated out": world("gaussian", lambda w: w.rng.normal(many_groups(w, 20), w("sigma")), rows=310),
    "effects by quadrature": world("bernoulli", lambda w: many_groups(w, 6) > w.rng.logistic(size=w.rows), rows=310),
    "a summary of the rows": world("poisson", rows=10_000),
    "fixed parameters": world("negative_binomial", fixed_parameters),
    "more columns than rows": world("gaussian", many_columns, rows=15),
    "independent sampling": world("gaussian", functools.partial(many_columns, count=200), rows=230),
    "linear probability, groups": world("binomial", groups_at_limits, rows=12),
    "horseshoe": world("gaussian", functools.partial(many_columns, shrunk=True), rows=40),
    "probit, 2,000 rows": world("bernoulli", functools.partial(threshold, link="probit"), rows=2000),
}


def each_trial(w):
    """A row's cases come first among its trials."""
    w.formula, w.options["link"] = "prop(y, n) ~ x", "probit"
    u = [eta + w.rng.normal(size=n) for eta, n in zip(w.eta, w.data.n, strict=True)]
    w.latent("u", sorted(u[0], key=lambda value: value <= 0))
    return [np.sum(row > 0) for row in u]


def tallied(rng):
    """Equal observations are merged into weighted rows. The first observation is the first of the first row."""
    w = World(rng, 90)
    w.data = pd.DataFrame({"x": np.resize([0.0, 1.0, 2.0], w.rows)})
    w.eta = w.truth["Intercept"] + w.truth["x"] * w.data.x.to_numpy()
    arguments, truth = w.finish("zero_inflated_negative_binomial", inflated(w, "negative_binomial"))
    table = arguments["data"].groupby(["x", "y"], sort=False).size().reset_index(name="k")
    return arguments | {"data": table, "weights": "k"}, truth


UNIT_WORLDS = {
    "u, trials": world("binomial", each_trial, rows=20),
    "z and e, weights": tallied,
    "u, censored": world("weibull", lambda w: censored(w, w.latent("u", weibull(w)))),
}
"""Worlds whose true latent values run along trials or observations, as those of the explicit route do."""
