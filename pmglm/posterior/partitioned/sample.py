"""Rows of a partitioned table that each had the same chance, for checks and pictures.

Those that the model itself holds would not do: they are weighted, and favour extremes and rare outcomes.
"""

from collections.abc import Iterable
from functools import partial

import numpy as np
import pandas as pd

from pmglm.arrays import Ints
from pmglm.design.partitioned.passes import joined
from pmglm.numerics.thinning import is_kept
from pmglm.spec import Spec
from pmglm.spec.slices import on_rows, reading, summed


def uniform(spec: Spec, size: int, columns: Iterable[str] = (), shown: bool = True) -> Spec:
    """The model on about this many rows, with these further columns. The rows are the same in every call."""
    copies = max(spec.totals.rows / size, 1.0)
    frames = summed(reading(spec, columns), partial(_kept, copies), "Sampling", shown=shown)
    return on_rows(spec, joined(frames), drop=False)[1]


def _kept(copies: float, rows: Spec, keys: Ints) -> list[pd.DataFrame]:
    assert rows.design.source is not None
    return [rows.design.source.frame()[is_kept(keys, np.array(copies))]]


def described(sample: Spec, spec: Spec) -> str:
    count, total = len(sample.rows), spec.totals.rows
    return f"all {total:,} rows" if count == total else f"a random {count:,} of the {total:,} rows"
