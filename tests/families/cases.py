"""A small simulated table for every family, made by NumPy and SciPy alone.

`CASES[name](seed=0, rows=120)` gives `Model`'s keyword arguments. Every table has a numeric `x`, a factor
`f`, a grouping column `g` and the response `y`; the truth is eta = 0.4 + 0.5 x + 0.4 [f = b] - 0.3 [f = c].
"""

import functools

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit, gamma, gammaln, softmax

from pmglm.families import ProportionalHazards

_SMALL = {"proportional_hazards": ProportionalHazards(knots=3)}  # quicker to compile


def _negative_binomial(eta):
    return stats.nbinom(2.0, 2.0 / (2.0 + np.exp(eta)))


def _law(distribution):
    return lambda eta, n, rng: distribution(eta).rvs(random_state=rng)


def _above_zero(distribution):
    def draw(eta, n, rng):
        law = distribution(eta)
        return law.ppf(rng.uniform(law.cdf(0), 1))

    return draw


def _or_zero(part):
    return lambda eta, n, rng: part(eta, n, rng) * (rng.random(len(eta)) < 0.7)


def _ordinal(eta, n, rng):
    codes = np.digitize(eta + rng.logistic(size=len(eta)), [-0.7, 0.4, 1.6])
    return pd.Categorical.from_codes(codes, ["none", "mild", "moderate", "severe"], ordered=True)


def _categorical(eta, n, rng):
    shares = softmax(np.stack([0 * eta, eta, 0.5 - eta], axis=1), axis=1)
    return np.array(["bus", "car", "train"])[rng.multinomial(1, shares).argmax(axis=1)]


def _tweedie(eta, n, rng, phi=1.2, power=1.4):
    claims = rng.poisson(np.exp((2 - power) * eta) / (phi * (2 - power)))
    return rng.gamma(claims * (2 - power) / (power - 1), phi * (power - 1) * np.exp((power - 1) * eta))


def _ordered_beta(eta, n, rng):
    u = eta + rng.logistic(size=len(eta))
    return np.select([u < -1.5, u > 2], [0.0, 1.0], rng.beta(8 * expit(eta), 8 * expit(-eta)))


def _com_poisson(eta, n, rng, nu=2.0):
    counts, log_rate = np.arange(60), np.zeros((len(eta), 1))
    for step in 8 * 0.5 ** np.arange(40):
        shares = softmax(log_rate * counts - nu * gammaln(counts + 1), axis=1)
        log_rate += np.where(shares @ counts < np.exp(eta), step, -step)[:, None]
    return rng.multinomial(1, shares).argmax(axis=1)


_RESPONSES = {
    "gaussian": _law(lambda eta: stats.norm(eta, 0.8)),
    "student_t": _law(lambda eta: stats.t(4, eta, 0.8)),
    "lognormal": _law(lambda eta: stats.lognorm(0.6, scale=np.exp(eta))),
    "gamma": _law(lambda eta: stats.gamma(3, scale=np.exp(eta) / 3)),
    "inverse_gaussian": _law(lambda eta: stats.invgauss(np.exp(eta) / 5, scale=5)),
    "exponential": _law(lambda eta: stats.expon(scale=np.exp(eta))),
    "weibull": _law(lambda eta: stats.weibull_min(1.6, scale=np.exp(eta) / gamma(1 + 1 / 1.6))),
    "loglogistic": _law(lambda eta: stats.fisk(5, scale=np.exp(eta))),
    "proportional_hazards": _law(lambda eta: stats.gompertz(0.5 * np.exp(-eta))),
    "beta": _law(lambda eta: stats.beta(8 * expit(eta), 8 * expit(-eta))),
    "bernoulli": _law(lambda eta: stats.bernoulli(expit(eta))),
    "binomial": lambda eta, n, rng: rng.binomial(n, expit(eta)),
    "beta_binomial": lambda eta, n, rng: rng.binomial(n, rng.beta(5 * expit(eta), 5 * expit(-eta))),
    "poisson": _law(lambda eta: stats.poisson(np.exp(eta))),
    "negative_binomial": _law(_negative_binomial),
    "negative_binomial_1": _law(lambda eta: stats.nbinom(0.8 * np.exp(eta), 0.8 / 1.8)),
    "com_poisson": _com_poisson,
    "tweedie": _tweedie,
    "ordered_beta": _ordered_beta,
    "ordinal": _ordinal,
    "categorical": _categorical,
    "zero_truncated_poisson": _above_zero(lambda eta: stats.poisson(np.exp(eta))),
    "zero_truncated_negative_binomial": _above_zero(_negative_binomial),
}
for _base in ("poisson", "negative_binomial", "binomial"):
    _RESPONSES[f"zero_inflated_{_base}"] = _or_zero(_RESPONSES[_base])
for _base in ("poisson", "negative_binomial", "gamma", "lognormal"):
    _RESPONSES[f"hurdle_{_base}"] = _or_zero(_RESPONSES.get(f"zero_truncated_{_base}", _RESPONSES[_base]))


def _eta(data):
    return (0.4 + 0.5 * data.x + 0.4 * (data.f == "b") - 0.3 * (data.f == "c")).to_numpy()


def _case(family, seed=0, rows=120):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(
        {
            "x": rng.normal(size=rows),
            "f": rng.permutation(np.resize(["a", "b", "c"], rows)),
            "g": rng.permutation(np.resize([f"g{k}" for k in range(8)], rows)),
            "n": rng.integers(4, 13, rows),
        }
    )
    eta = _eta(data)
    data["y"] = _RESPONSES[family](eta, data.n.to_numpy(), rng)
    left = "prop(y, n)" if family.endswith("binomial") and "negative" not in family else "y"
    return {"formula": f"{left} ~ x + f", "data": data, "family": _SMALL.get(family, family)}


def _multinomial(seed=0, rows=120):
    """`y` is the count of the first category."""
    data = _case("gaussian", seed, rows)["data"]
    eta = _eta(data)
    shares = softmax(np.stack([0 * eta, eta, 0.5 - eta], axis=1), axis=1)
    data["y"], data["car"], data["train"] = np.random.default_rng([seed, 1]).multinomial(data.n, shares).T
    return {"formula": "cbind(y, car, train) ~ x + f", "data": data, "family": "multinomial"}


def _censored(family, seed=0, rows=120):
    """Left, right and interval censoring at fixed quantiles. `truth` keeps the values that were hidden."""
    data = _case(family, seed, rows)["data"]
    truth = data.y.to_numpy()
    low, start, stop, high = np.quantile(truth, [0.1, 0.4, 0.55, 0.8])
    hidden = [truth < low, truth > high, (start < truth) & (truth <= stop)]
    data = data.assign(
        truth=truth,
        y=np.select(hidden, [low, high, start], truth),
        upper=np.select(hidden, [low, high, stop], truth),
        status=np.select(hidden, ["left", "right", "interval"], "none"),
    )
    return {"formula": "censored(y, upper, status) ~ x + f", "data": data, "family": _SMALL.get(family, family)}


def _truncated(seed=0, rows=120):
    """Between a lower bound that is a column, and 3."""
    data = _case("gaussian", seed, 3 * rows)["data"].assign(least=lambda d: -d.n / 10)
    data = data[data.y.between(data.least, 3)].head(rows).reset_index(drop=True)
    return {"formula": "truncated(y, lb=least, ub=3) ~ x + f", "data": data, "family": "gaussian"}


def _late_entry(seed=0, rows=120):
    """Followed from a start that is a column, until 4."""
    data = _case("weibull", seed, 3 * rows)["data"].assign(start=lambda d: (d.n - 4) / 10)
    data = data[data.y > data.start].head(rows).reset_index(drop=True)
    data = data.assign(y=np.minimum(data.y, 4), event=data.y < 4)
    return {"formula": "Surv(start, y, event) ~ x + f", "data": data, "family": "weibull"}


CASES = {name: functools.partial(_case, name) for name in _RESPONSES} | {
    f"censored_{name}": functools.partial(_censored, name)
    for name in ("gaussian", "lognormal", "weibull", "exponential", "loglogistic", "proportional_hazards")
}
CASES["multinomial"] = _multinomial


def _precise_gamma(seed=0, rows=120):
    """Each y is the mean of n / 4 gamma values."""
    case = _case("gamma", seed, rows)
    data = case["data"].assign(n=case["data"].n / 4)
    data["y"] = np.random.default_rng([seed, 1]).gamma(3 * data.n, np.exp(_eta(data)) / (3 * data.n))
    return case | {"data": data, "precision": "n"}


def _known_errors(seed=0, rows=120):
    case = _case("gaussian", seed, rows)
    data = case["data"].assign(s=2 / case["data"].n)
    data["y"] = np.random.default_rng([seed, 1]).normal(data.y, data.s)
    return case | {"formula": "se(y, s, sigma=True) ~ x + f", "data": data}


def _free_ordinal(seed=0, rows=120):
    return _case("ordinal", seed, rows) | {"formula": "y ~ cs(x) + f", "formulas": {"sigma": "~ f"}}


VARIANTS = {"precise_gamma": _precise_gamma, "se_sigma_gaussian": _known_errors, "ordinal_cs_sigma": _free_ordinal}
"""Families as a model's further arguments complete them. They are tried under their usual links."""

CASES |= VARIANTS
CASES |= {"truncated_gaussian": _truncated, "late_entry": _late_entry}
