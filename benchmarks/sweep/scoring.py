"""Fit small samples with the defaults, and score them on the other rows.

As a program it reads samples as JSON and writes their scores, which is how another commit is asked for its own.
"""

import json
import re
import sys
import warnings
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

import pmglm
from benchmarks.sweep.models import MODELS
from benchmarks.sweep.scarce import SCARCE

CASES = {case.name: case for case in [*MODELS, *(case for case, _, _ in SCARCE)]}
MOST_HELD_OUT = 500
DRAWS = 250  # in each of four chains


class Sample(NamedTuple):
    model: str
    rows: int
    seed: int

    @property
    def key(self) -> str:
        return f"{self.model}/{self.rows}/{self.seed}"


@cache
def observations(name: str) -> pd.DataFrame:
    """A model's table, with each weighted row written out."""
    case = CASES[name]
    data = case.data()
    return data.loc[data.index.repeat(data[case.weights])].reset_index(drop=True) if case.weights else data


def split(sample: Sample) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The rows to fit, and other rows whose levels are all among them."""
    case, data = CASES[sample.model], observations(sample.model).sample(frac=1, random_state=sample.seed)
    few, others = data.iloc[: sample.rows], data.iloc[sample.rows :]
    coded = re.findall(r"\bC\((\w+)", " ".join([case.formula, *case.formulas.values()]))
    for name in {*coded, *data.select_dtypes(exclude="number")}:
        others = others[others[name].isin(few[name])]
    return few, others.head(MOST_HELD_OUT)


def score(sample: Sample) -> float | None:
    """The mean log predictive density of the held-out rows, or None if pmglm refuses the sample or those rows."""
    few, others = split(sample)
    try:
        with warnings.catch_warnings(action="ignore"):
            model = CASES[sample.model].model(few, weights=None)
            fit = model.fit(draws=DRAWS, cores=1, random_seed=sample.seed, progressbar=False)
            log = fit.draws("log_likelihood", others).to_numpy().reshape(-1, len(others))
    except pmglm.PmglmError:
        return None
    # A draw that puts a new row outside its link's range gives that row no density.
    log = np.where(np.isnan(log), -np.inf, log)
    return float(np.mean(special.logsumexp(log, axis=0) - np.log(len(log))))


def scores(samples: list[Sample]) -> dict[str, float | None]:
    """Each sample's score, by its key."""
    return {sample.key: score(sample) for sample in samples}


if __name__ == "__main__":
    json.dump(scores([Sample(*sample) for sample in json.load(sys.stdin)]), sys.stdout)
