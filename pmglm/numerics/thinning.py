"""Choosing a few rows to stand for many, so that choices among parts of a table can be merged.

Each row has a fixed uniform u, from its key. A row that is to stand for m rows is kept if u < 1 / m, so a sum over the
kept rows, each counted m times, is unbiased for the whole (Horvitz and Thompson 1952). Several reasons to keep rows
combine as the least m. A choice can be thinned again without a second look at the rows that it left out.
"""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from pmglm.arrays import Bools, Floats, Ints

SIZE = 30_000  # the rows that are taken at random
MOST_ROWS = 1_000_000  # that may be kept for all reasons
MOST_CELLS = 10_000  # of one classification
MOST_CATEGORIES = 200  # distinct numbers in a response, each of which is then an outcome
FROM_A_CELL = 30  # the fewest rows that a sample is expected to have from each
_FOR_OUTCOMES = 0.2  # of `SIZE`, shared equally among them
_FROM_AN_END = 30
_MOST_COPIES = 2.0**50


def is_kept(keys: Ints, copies: Floats) -> Bools:
    """The uniforms are SplitMix64's (Steele, Lea and Flood 2014)."""
    z = (keys.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        z ^= z >> np.uint64(shift)
        z *= np.uint64(factor)
    return z * copies < 2.0**64


def copies_for(chances: Floats) -> Floats:
    """Whole numbers, under which rows are kept with at least these chances."""
    return np.floor(1 / np.clip(chances, 1 / _MOST_COPIES, 1.0))


def cells_of(values: np.ndarray, most: int) -> Ints | None:
    """A code for each distinct value; None if they are more than this."""
    if len(pd.unique(values[:: max(len(values) // (50 * most), 1)])) > most:
        return None
    codes, found = pd.factorize(values, use_na_sentinel=False)
    return codes if len(found) <= most else None


def crossed(cells: Sequence[Ints]) -> Ints:
    """A code for each combination that occurs."""
    codes, *others = cells
    for other in others:
        codes = codes * (other.max(initial=0) + 1) + other
        codes = pd.factorize(codes)[0] if codes.max(initial=0) >= MOST_CELLS else codes
    return codes


def thinned(
    copies: Floats, masses: Floats, outcomes: Iterable[Ints], cells: Iterable[Ints], ends: Iterable[Floats]
) -> Floats:
    """How many rows each would stand for, from how many it does so far. A row's chance follows its mass.

    Besides `SIZE` rows at random, there are some from each cell of every classification in `cells`, more from each of
    the `outcomes`, and the lowest and highest in each of `ends`.
    """
    masses = np.maximum(masses, 1e-9)
    totals = masses * copies
    rates = np.full(len(copies), SIZE / max(totals.sum(), 1e-300))
    for share, classifications in ((_FOR_OUTCOMES, outcomes), (0.0, cells)):
        for codes in classifications:
            sizes = np.maximum(np.bincount(codes, totals), 1e-300)
            np.maximum(rates, (max(FROM_A_CELL, share * SIZE / len(sizes)) / sizes)[codes], out=rates)
    chances = rates * masses
    for values in ends:
        chances[_extremes(values)] = 1.0
    return np.maximum(copies, copies_for(chances))


def _extremes(values: Floats) -> Ints:
    """A few of the rows give bounds within which no extreme can lie, which spares a search among the others."""
    some = np.sort(values[:: max(len(values) // (1000 * _FROM_AN_END), 1)])
    if len(some) <= 2 * _FROM_AN_END:
        return np.arange(len(values))
    rows = np.flatnonzero(~((values > some[_FROM_AN_END]) & (values < some[-_FROM_AN_END - 1])))
    order = np.argpartition(values[rows], [_FROM_AN_END, len(rows) - _FROM_AN_END - 1])
    return rows[np.r_[order[:_FROM_AN_END], order[-_FROM_AN_END:]]]
