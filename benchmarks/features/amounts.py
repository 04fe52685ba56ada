"""Tweedie, two further families of counts, the ordered beta and the multinomial, at 5,000 rows and at 100,000."""

import functools

import numpy as np

from benchmarks.features.race import Race, model, real


def resampled(table, rows, jittered):
    """So many rows of a table. The jitter, a tenth of each column's sd, keeps any two from being merged."""
    rng = np.random.default_rng(1)
    table = table.sample(rows, replace=rows > len(table), random_state=1).reset_index(drop=True)
    return table.assign(**{name: table[name] + rng.normal(0, table[name].std() / 10, rows) for name in jittered})


def spending(rows):
    table = resampled(real("sampleSelection/RandHIE"), rows, ["disea", "xage"])
    table["meddol"] *= np.random.default_rng(2).lognormal(0, 0.01, rows)
    return table[["meddol", "mdvis", "logc", "disea", "xage", "female"]]


def bids(rows):
    return resampled(real("Ecdat/Bids"), rows, ["bidprem", "insthold"])[["numbids", "bidprem", "insthold", "whtknght"]]


def plans(rows):
    table = resampled(real("wooldridge/k401k"), rows, ["mrate", "age"])
    return table.assign(share=table.prate / 100)[["share", "mrate", "age", "sole"]]


def votes(rows):
    """Simulated, since no table of counts is so long."""
    import pandas as pd

    rng = np.random.default_rng(1)
    x = rng.normal(size=(rows, 3))
    odds = np.exp(np.column_stack([np.zeros(rows), 0.3 + x @ rng.normal(0, 0.4, (3, 2))]))
    counts = rng.multinomial(rng.integers(5, 60, rows), odds / odds.sum(axis=1, keepdims=True))
    return pd.DataFrame(x, columns=["x1", "x2", "x3"]).assign(**dict(zip("abc", counts.T, strict=True)))


def against_glmmtmb(table, formula, family, theirs):
    return lambda rows: Race(
        functools.partial(table, rows),
        model(formula, family),
        point=f"glmmTMB::glmmTMB({formula}, table, family = glmmTMB::{theirs})",
    )


_AT_A_SIZE = {
    "tweedie": against_glmmtmb(spending, "meddol ~ logc + disea + xage + female", "tweedie", "tweedie"),
    "negative_binomial_1": against_glmmtmb(
        spending, "mdvis ~ logc + disea + xage + female", "negative_binomial_1", "nbinom1"
    ),
    "com_poisson": against_glmmtmb(bids, "numbids ~ bidprem + insthold + whtknght", "com_poisson", "compois"),
    "ordered_beta": against_glmmtmb(plans, "share ~ mrate + age + sole", "ordered_beta", "ordbeta"),
    "multinomial": lambda rows: Race(
        functools.partial(votes, rows),
        model("cbind(a, b, c) ~ x1 + x2 + x3", "multinomial"),
        bambi=model("c(a, b, c) ~ x1 + x2 + x3", library="bambi", family="multinomial"),
        options={"inference_method": "pymc"},  # under nutpie, Bambi 0.21 fails as it labels this model's draws
    ),
}
RACES = {f"{name}, {rows:,} rows": race(rows) for name, race in _AT_A_SIZE.items() for rows in (5_000, 100_000)}
