"""Fits of one table in partitions and in memory, with the same invented draws."""

from functools import cache

import dask.dataframe as dd
import numpy as np
import pandas as pd

import pmglm
from tests.invented import invented

ROWS, SIZE = 3000, 200


@cache
def table():
    """Sorted by x. Only its end has kind a, its second partition is incomplete, and group 7 has one observation."""
    rng = np.random.default_rng(3)
    x, g = np.sort(rng.normal(size=ROWS)), rng.integers(5, size=ROWS)
    g[[5, ROWS - 5, 40]] = 6, 6, 7
    data = pd.DataFrame(
        {"x": x, "z": rng.normal(size=ROWS), "g": g, "w": np.where(g > 5, 1, rng.integers(3, size=ROWS))}
    )
    data["kind"] = np.r_[rng.choice(["b", "c"], ROWS - 12), ["a"] * 12]
    data["region"] = np.r_[["west"] * 4, rng.choice(["north", "east"], ROWS - 4)]
    data["y"], data["grade"] = 1 * (x + rng.logistic(size=ROWS) > 0), np.digitize(x + rng.logistic(size=ROWS), [-1, 1])
    data["size"] = rng.uniform(size=ROWS)
    data.loc[np.r_[7, 1000:1010, 2000], "z"] = np.nan
    return data.set_axis(10 + 2 * np.arange(ROWS))


def partitioned(data):
    return dd.from_pandas(data, npartitions=1).repartition(divisions=[10, 2010, 2030, 4000, data.index[-1]])


def pair(formula, family, draws=200, data=None, centres=None, **arguments):
    data = table() if data is None else data
    models = (pmglm.Model(formula, each, family, missing="drop", **arguments) for each in (partitioned(data), data))
    return [invented(model, centres, draws=draws) for model in models]


def counting_passes(monkeypatch):
    """The title of each pass that is made from now on."""
    from pmglm.design.partitioned.passes import Partitions

    titles, summed = [], Partitions.summed

    def counted(self, function, title, *arguments, **options):
        titles.append(title)
        return summed(self, function, title, *arguments, **options)

    monkeypatch.setattr(Partitions, "summed", counted)
    return titles
