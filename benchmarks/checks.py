"""The power and the false alarms of `check()`, and its time.

The predictors are correlated, skewed, bounded and discrete, as real ones are. Run with the number of tables for each
model, as in `python -m benchmarks.checks 50`.
"""

import sys
import time
import warnings
from collections import Counter

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.special import expit

import pmglm
from benchmarks.measure import figure, row
from pmglm.posterior.checks.suspects import KINDS

ROWS = 500
TERMS = "age + income + visits + treated + region"
NOISE = [f"x{k}" for k in range(40)]
WORDS = {  # by which a failing row of each kind is known
    "curves": "curve in",
    "interactions": "interaction of",
    "spread by predictor": "spread by",
    "zeros by predictor": "zeros by",
    "slopes by group": "slope of",
    "proportional odds": "proportional odds",
    "group left out": "left out",
    "serial correlation": "serial correlation",
}


def table(rng):
    shared, place = rng.normal(size=ROWS), np.arange(ROWS)
    data = pd.DataFrame(rng.normal(size=(ROWS, len(NOISE))), columns=NOISE).assign(
        age=4 * expit(shared + rng.normal(size=ROWS)) - 2,
        income=np.exp(0.35 * shared + 0.35 * rng.normal(size=ROWS)),
        visits=rng.poisson(2, ROWS),
        treated=1 * (shared + rng.logistic(size=ROWS) > 0.5),
        region=rng.choice(list("nesw"), ROWS, p=[0.4, 0.3, 0.2, 0.1]),
        clinic=rng.choice(25, ROWS, p=rng.dirichlet(np.full(25, 3))),
        home=place * 2 // 5,  # two or three rows each
        week=place,
        trials=rng.integers(1, 12, ROWS),
    )
    return data, (0.4 * data.age + 0.3 * data.income - 0.4 * data.treated + 0.2 * (data.region == "s")).to_numpy()


def timed_out(eta, rng):
    life, limit = np.exp(eta) * rng.weibull(1.5, ROWS), rng.exponential(2, ROWS)
    return {"y": np.minimum(life, limit), "seen": life < limit}


def spread_cutpoints(eta, data, rng):
    cuts = np.outer(data.treated, [0.6, 0, -0.6]) + np.array([-1, 0.3, 1.5])
    return {"y": ((eta + rng.logistic(size=ROWS))[:, None] > cuts).sum(axis=1)}


# By family: the left-hand side, and its columns for a linear predictor.
RESPONSES = {
    "gaussian": ("y", lambda eta, d, r: {"y": eta + r.normal(size=ROWS)}),
    "gamma": ("y", lambda eta, d, r: {"y": np.exp(eta) * r.gamma(2, 0.5, ROWS)}),
    "bernoulli": ("y", lambda eta, d, r: {"y": r.binomial(1, expit(eta - 0.7))}),
    "binomial": ("prop(y, trials)", lambda eta, d, r: {"y": r.binomial(d.trials, expit(eta))}),
    "poisson": ("y", lambda eta, d, r: {"y": r.poisson(np.exp(eta))}),
    "negative_binomial": ("y", lambda eta, d, r: {"y": r.poisson(np.exp(eta + 1) * r.gamma(2, 0.5, ROWS))}),
    "hurdle_gamma": ("y", lambda eta, d, r: {"y": np.exp(eta) * r.gamma(2, 0.5, ROWS) * r.binomial(1, 0.6, ROWS)}),
    "ordinal": ("y", lambda eta, d, r: {"y": np.digitize(eta + r.logistic(size=ROWS), [-1, 0.3, 1.5])}),
    "categorical": ("y", lambda eta, d, r: {"y": (np.outer(eta, [0, 1, -1]) + r.gumbel(size=(ROWS, 3))).argmax(1)}),
    "weibull": ("Surv(y, seen)", lambda eta, d, r: timed_out(eta, r)),
}


def by_level(codes, rng):
    return rng.normal(size=codes.max() + 1)[codes]


def plus(family, more=lambda d, r: 0.0):
    """The family's response, with something added to the linear predictor."""
    return lambda eta, d, r: RESPONSES[family][1](eta + np.asarray(more(d, r)), d, r)


def right(family, terms=TERMS, more=lambda d, r: 0.0, **arguments):
    return family, terms, plus(family, more), arguments


def wrong(label, family, more, terms=TERMS, **arguments):
    return label, right(family, terms, more, **arguments)


RIGHT = {family: right(family) for family in RESPONSES} | {
    "gaussian, by and order": right("gaussian", by="clinic", order="week"),
    "poisson, by small groups": right("poisson", by="home", order="week"),
    "gaussian, 45 predictors": right("gaussian", " + ".join([TERMS, *NOISE])),
    "bernoulli, 45 predictors": right("bernoulli", " + ".join([TERMS, *NOISE])),
    "gaussian, groups of 2 or 3": right("gaussian", f"{TERMS} + (1|home)", lambda d, r: by_level(d.home, r)),
    "bernoulli, groups of 2 or 3": right("bernoulli", f"{TERMS} + (1|home)", lambda d, r: 1.5 * by_level(d.home, r)),
    "poisson, groups of 2 or 3": right("poisson", f"{TERMS} + (1|home)", lambda d, r: 0.7 * by_level(d.home, r)),
    "gaussian, a smooth": right(
        "gaussian", "s(age) + income + treated", lambda d, r: np.sin(2 * d.age) - 0.2 * (d.region == "s")
    ),
}
WRONG_FAMILY = {
    "poisson for negative binomial": ("poisson", TERMS, plus("negative_binomial"), {}),
    "poisson for zero-inflated": (
        "poisson",
        TERMS,
        lambda eta, d, r: {"y": r.poisson(np.exp(eta + 1)) * r.binomial(1, 0.7, ROWS)},
        {},
    ),
    "gaussian for Student-t": ("gaussian", TERMS, lambda eta, d, r: {"y": eta + r.standard_t(3, ROWS)}, {}),
}
WRONG = [
    wrong("curve in age", "gaussian", lambda d, r: 0.5 * np.sin(3 * d.age)),
    wrong("curve in income", "gamma", lambda d, r: 1.5 * np.log(d.income) - 1.2 * d.income),
    wrong("curve in age", "ordinal", lambda d, r: 0.6 * d.age**2),
    wrong("curve in age", "weibull", lambda d, r: -0.3 * d.age**2),
    wrong("interaction of age and treated", "poisson", lambda d, r: 0.5 * d.age * d.treated),
    wrong("interaction of visits and region", "binomial", lambda d, r: 0.4 * (d.visits - 2) * (d.region == "e")),
    wrong("interaction of age and treated", "categorical", lambda d, r: 0.9 * d.age * d.treated),
    ("proportional odds in treated", ("ordinal", TERMS, spread_cutpoints, {})),
    ("spread by income", ("gaussian", TERMS, lambda eta, d, r: {"y": eta + r.normal(0, d.income**0.5)}, {})),
    (
        "spread by treated",
        (
            "negative_binomial",
            TERMS,
            lambda eta, d, r: {"y": r.negative_binomial(m := 5 - 4 * d.treated, m / (m + np.exp(eta + 1.5)))},
            {},
        ),
    ),
    (
        "zeros by age",
        (
            "zero_inflated_poisson",
            TERMS,
            lambda eta, d, r: {"y": r.poisson(np.exp(eta + 1)) * r.binomial(1, expit(0.5 + 0.7 * d.age))},
            {},
        ),
    ),
    (
        "zeros by visits",
        (
            "poisson",
            TERMS,
            lambda eta, d, r: {"y": r.poisson(np.exp(eta + 1)) * r.binomial(1, expit(3 - 0.8 * d.visits))},
            {},
        ),
    ),
    wrong(
        "slope of age by clinic", "gaussian", lambda d, r: 0.4 * d.age * by_level(d.clinic, r), f"{TERMS} + (1|clinic)"
    ),
    wrong("clinic left out", "bernoulli", lambda d, r: 0.9 * by_level(d.clinic, r), by="clinic"),
    wrong("home left out", "gaussian", lambda d, r: 0.6 * by_level(d.home, r), by="home"),
    wrong(
        "serial correlation along week",
        "poisson",
        lambda d, r: lfilter([0.35], [1, -0.7], r.normal(size=ROWS)),
        order="week",
    ),
]


def fitted(*arguments, seed=0):
    with warnings.catch_warnings(action="ignore"):  # few draws upset the diagnosis
        return pmglm.Model(*arguments).fit(200, chains=1, random_seed=seed, progressbar=False)


def outcomes(case, tables):
    """For each table, the labels of all rows, of the failing rows, and of the failing tests of terms."""
    family, terms, response, arguments = case
    for seed in range(tables):
        rng = np.random.default_rng([seed, *repr((family, terms, arguments)).encode()])
        data, eta = table(rng)
        formula = f"{RESPONSES.get(family, 'y')[0]} ~ {terms}"
        checked = fitted(formula, data.assign(**response(eta, data, rng)), family, seed=seed).check(**arguments)
        labels = checked.index.get_level_values("statistic")
        failing = list(labels[checked["verdict"] != "ok"])
        yield list(labels), failing, [label for label in failing if any(words in label for words in WORDS.values())]


def main(tables):
    tested, alarms = Counter(), Counter()
    row("right model", "any row fails", "a term is named", header=True)
    for name, case in RIGHT.items():
        found = list(outcomes(case, tables))
        row(name, *(f"{np.mean([bool(one[k]) for one in found]):.0%}" for k in (1, 2)))
        for labels, failing, named in found:
            failed = [kind for kind in KINDS if any(WORDS[kind] in label for label in named)]
            tested.update([*failed, *(set(labels) & set(KINDS)), "any row"])
            alarms.update(failed + ["any row"] * bool(failing))
    row("test", "right models", "false alarms", header=True)
    for kind in (*KINDS, "any row"):
        row(kind, tested[kind], f"{alarms[kind] / tested[kind]:.1%}")
    row("wrong family", "any row fails", "a term is named", header=True)
    for name, case in WRONG_FAMILY.items():
        found = list(outcomes(case, tables))
        row(name, *(f"{np.mean([bool(one[k]) for one in found]):.0%}" for k in (1, 2)))
    row("fault", "family", "named", "named first", "another term is named", header=True)
    for label, case in WRONG:
        found = [(label in own, own[:1] == [label], bool(set(own) - {label})) for *_, own in outcomes(case, tables)]
        row(label, case[0], *(f"{share:.0%}" for share in np.mean(found, axis=0)))
    row("rows", "columns", "CPU seconds", header=True)
    for rows, columns in ((1000, 10), (10_000, 10), (100_000, 10), (10_000, 200)):
        data = pd.DataFrame(np.random.default_rng(0).normal(size=(rows, columns + 1))).add_prefix("x")
        fit, start = fitted("x0 ~ .", data), time.process_time()
        fit.check()
        row(f"{rows:,}", columns, figure(time.process_time() - start))


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 30)
