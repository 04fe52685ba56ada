"""Finding identical rows, so that work is done once for each."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pmglm.arrays import Ints

_SAMPLE = 50_000


def distinct(columns: Sequence[np.ndarray], count: int) -> tuple[Ints, Ints]:
    """The position of the first of each set of identical rows, and each row's set.

    Rows are matched by a hash and then compared in full. Where under a tenth are repeats, none are matched.
    """
    apart = np.arange(count)
    # If a tenth of a million rows are repeats, a random sample of this size holds hundreds of pairs.
    if count > 4 * _SAMPLE:
        chosen = np.sort(np.random.default_rng(0).choice(count, _SAMPLE, replace=False))
        if len(_hashed([column[chosen] for column in columns], _SAMPLE)[1]) == _SAMPLE:
            return apart, apart
    sets, keys = _hashed(columns, count)
    if len(keys) > 0.9 * count:
        return apart, apart
    first = np.empty(len(keys), dtype=np.intp)
    first[sets[::-1]] = apart[::-1]
    twin = first[sets]
    return (first, sets) if all(np.array_equal(column[twin], column) for column in columns) else (apart, apart)


def _hashed(columns: Sequence[np.ndarray], count: int) -> tuple[Ints, Ints]:
    key = np.zeros(count, dtype=np.uint64)
    for column in columns:
        key ^= key >> np.uint64(29)
        key += np.asarray(column, dtype=np.float64).view(np.uint64)
        key *= np.uint64(0xBF58476D1CE4E5B9)
    return pd.factorize(key)
