"""Simulated tables, and the same model of each in every tool's words."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit


@dataclass(frozen=True)
class Workload:
    family: str
    rows: int
    columns: int = 5
    link: str | None = None
    intercept: float = 0.5
    dispersion: float = 3.0
    levels: int = 0  # of a factor
    groups: tuple[int, ...] = ()  # the levels of each crossed group term
    second: str | None = None  # a further parameter, which gets the formula ~ x0

    @property
    def formula(self):
        terms = [f"x{j}" for j in range(self.columns)] + ["f"] * bool(self.levels)
        response = "prop(y, n)" if self.family.endswith("binomial") and "negative" not in self.family else "y"
        return f"{response} ~ " + " + ".join(terms + [f"(1|g{k})" for k in range(len(self.groups))])

    def table(self, seed=0, rows=None):
        """Predictors are correlated, uncentred and on unlike scales."""
        rng, rows = np.random.default_rng(seed), rows or self.rows
        slopes, scales, means = rng.normal(size=(3, self.columns))
        shared, eta, columns = rng.normal(size=rows), np.full(rows, float(self.intercept)), {}
        for j in range(self.columns):
            z = 0.6 * shared + 0.8 * rng.normal(size=rows)
            eta += z * slopes[j] * 0.6 / np.sqrt(self.columns)
            columns[f"x{j}"] = (z + 2 * means[j]) * np.exp(scales[j])
        factors = {f"g{k}": levels for k, levels in enumerate(self.groups)} | (
            {"f": self.levels} if self.levels else {}
        )
        for name, levels in factors.items():
            codes = rng.integers(levels, size=rows)
            eta += rng.normal(0, 0.7, levels)[codes]
            columns[name] = np.array([f"level{k}" for k in range(levels)], dtype=object)[codes]
        n, k = rng.integers(5, 20, rows), self.dispersion * np.exp(0.5 * shared * (self.second == "m"))
        y = _response(self.family, self.link, eta, n, k, rng)
        return pd.DataFrame({**columns, "n": n, "y": y}, copy=False)


def _response(family, link, eta, n, k, rng):
    mu, p, size = np.exp(eta), expit(eta), len(eta)
    if family.startswith(("zero_inflated_", "hurdle_")):
        base = family.removeprefix("zero_inflated_").removeprefix("hurdle_")
        return _response(base, link, eta, n, k, rng) * (rng.random(size) < 0.7)
    return {
        "gaussian": lambda: rng.normal(eta),
        "student_t": lambda: eta + rng.standard_t(4, size),
        "lognormal": lambda: rng.lognormal(eta, 0.6),
        "gamma": lambda: rng.gamma(k, mu / k),
        "inverse_gaussian": lambda: rng.wald(mu, k),
        "exponential": lambda: rng.exponential(mu),
        "weibull": lambda: mu * rng.weibull(1.5, size),
        "beta": lambda: rng.beta(10 * p, 10 * (1 - p)).clip(1e-9, 1 - 1e-9),
        "bernoulli": lambda: 1 * (eta + (rng.normal if link == "probit" else rng.logistic)(size=size) > 0),
        "binomial": lambda: rng.binomial(n, p),
        "beta_binomial": lambda: rng.binomial(n, rng.beta(10 * p, 10 * (1 - p))),
        "poisson": lambda: rng.poisson(mu),
        "negative_binomial": lambda: rng.poisson(mu * rng.gamma(k, 1 / k)),
        "ordinal": lambda: pd.cut(eta + rng.logistic(size=size), [-99, -1, 0.3, 1.5, 99], labels=list("abcd")),
        "categorical": lambda: np.array(list("abc"))[np.argmax(rng.gumbel([0 * eta, eta, -eta]), 0)],
    }[family]()


SHAPES = {
    "logit, 50 rows": Workload("bernoulli", 50, 3),
    "probit, 2,000 rows": Workload("bernoulli", 2000, link="probit"),
    "logit, rare events, 10,000 rows": Workload("bernoulli", 10_000, intercept=-5.5),
    "logit, 200 columns, 2,000 rows": Workload("bernoulli", 2000, 200),
    "Poisson, 100 levels, 3,000 rows": Workload("poisson", 3000, 2, levels=100),
    "negative binomial, m = 0.1, 500 rows": Workload("negative_binomial", 500, intercept=2, dispersion=0.1),
    "negative binomial, formula on m, 1,000 rows": Workload("negative_binomial", 1000, second="m"),
    "logit, 200 x 20 crossed groups, 4,000 rows": Workload("bernoulli", 4000, 3, groups=(200, 20)),
    "logit, 40,000 rows": Workload("bernoulli", 40_000, 8),
}
FAMILIES = {
    family: Workload(family, 5000, 3, link={"gamma": "log", "inverse_gaussian": "log"}.get(family))
    for family in (
        *("student_t", "lognormal", "inverse_gaussian", "exponential", "weibull", "beta", "beta_binomial"),
        *("ordinal", "categorical", "zero_inflated_negative_binomial", "zero_inflated_binomial"),
        *("hurdle_poisson", "hurdle_negative_binomial", "hurdle_gamma", "hurdle_lognormal"),
    )
}
WORKLOADS = SHAPES | FAMILIES

_IN_BAMBI = {"student_t": "t", "inverse_gaussian": "wald", "ordinal": "cumulative", "m": "alpha", "pi": "psi"}


def fit_pmglm(workload, table, seed, **options):
    import pmglm

    formulas = {workload.second: "~ x0"} if workload.second else None
    model = pmglm.Model(workload.formula, table, workload.family, workload.link, formulas=formulas)
    return model.fit(random_seed=seed, progressbar=False, **options)


def fit_bambi(workload, table, seed, **options):
    """The model and its draws, by nutpie, which is Bambi's quickest sampler on these."""
    import bambi

    family = _IN_BAMBI.get(workload.family, workload.family.replace("negative_binomial", "negativebinomial"))
    formula = bambi.Formula(workload.formula, *[f"{_IN_BAMBI.get(workload.second)} ~ x0"] * bool(workload.second))
    link = {"mu" if family in ("wald", "gamma") else "p": workload.link} if workload.link else None
    model = bambi.Model(formula, table, family=family, link=link)
    return model, model.fit(chains=4, random_seed=seed, progressbar=False, inference_method="nutpie", **options)
