"""Quick fits, and tables with known faults."""

import functools
import warnings

import numpy as np
import pandas as pd

import pmglm
from tests.families.cases import CASES


def fitted(*args, draws=500, seed=1, **arguments):
    """A fit whose diagnosis, which few draws can upset, is not what is under test."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", pmglm.PmglmWarning)
        return pmglm.Model(*args, **arguments).fit(draws, chains=2, random_seed=seed, progressbar=False)


@functools.cache
def case(name, rows=120):
    return fitted(**CASES[name](rows=rows))


def faults(table):
    """By statistic, each verdict that is not "ok"."""
    return table["verdict"][table["verdict"] != "ok"].to_dict()


def tallied(rows=600, seed=0):
    """Over-dispersed counts, and the same as distinct rows with weights, one of which is 0."""
    rng = np.random.default_rng(seed)
    x = rng.integers(0, 3, rows)
    single = pd.DataFrame({"x": x, "y": rng.negative_binomial(2, 2 / (2 + np.exp(0.5 * x)))})
    tally = single.value_counts().sort_index().rename("w").reset_index()
    tally.loc[len(tally)] = [0, 500, 0]
    return tally.loc[tally.index.repeat(tally.w)].reset_index(drop=True), tally
