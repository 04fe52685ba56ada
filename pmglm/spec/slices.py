"""A table's rows, a slice at a time, whether they are in memory or in partitions."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pandas as pd

from pmglm.arrays import Ints
from pmglm.design import responses
from pmglm.design.excerpt import Excerpt
from pmglm.design.partitioned.passes import total
from pmglm.design.partitioned.whole import keys_of
from pmglm.formula.table import Table
from pmglm.numerics import thinning
from pmglm.numerics.cores import in_parallel
from pmglm.spec.specification import Spec

_ROWS, _CELLS = 2**17, 2**22  # the most in a slice


def summed[T](
    spec: Spec, function: Callable[[Spec, Ints], T], title: str, cores: int | None = None, shown: bool = True
) -> T:
    """One pass: the sum, over the slices in order, of a function of the model on a slice and of its rows' keys.

    On a partitioned table the function is pickled, and runs where the partitions are.
    """
    if not (whole := spec.design.whole):

        def one(rows: slice) -> T:
            return function(spec.take(rows), np.arange(rows.start, rows.stop))

        return total(*in_parallel(one, cuts(len(spec.rows), spec), cores))
    found = whole.partitions.summed(_Sliced(spec.take(np.arange(0)), function, whole.dropped > 0), title, shown)
    whole.require_rows(found.rows if found else 0)
    assert found is not None
    return found.result


def reading(spec: Spec, names: Iterable[str]) -> Spec:
    """A model on a partitioned table, whose slices have these further columns in their design's `source`."""
    whole = spec.design.whole
    assert whole is not None
    return replace(spec, design=replace(spec.design, whole=replace(whole, source=whole.partitions.reading(names))))


def slices_of(spec: Spec, frame: pd.DataFrame, number: int, drop: bool) -> Iterator[tuple[Spec, Ints]]:
    """The model on each slice of a partition's complete rows, and their keys."""
    for rows in cuts(len(frame), spec):
        positions, model = on_rows(spec, frame.iloc[rows], drop)
        if len(positions):
            yield model, keys_of(number, rows.start + positions)


def on_rows(spec: Spec, frame: pd.DataFrame, drop: bool) -> tuple[Ints, Spec]:
    """The positions of the complete rows in some of a partitioned table and, if there are any, the model on those."""
    positions, design = spec.design.on_complete_rows(frame, drop)
    if not len(positions):
        return positions, spec
    return positions, spec.on(replace(design, source=Table(frame.iloc[positions] if drop else frame)))


def cuts(count: int, *specs: Spec) -> list[slice]:
    """This many rows in slices of about one length, whose matrices are small under each of the models."""
    width = sum(max(len(part.labels), 1) for spec in specs for part in spec.parts)
    slices = -(-count // min(_ROWS, max(_CELLS // width, 4096)))
    return [slice(*ends) for ends in pairwise(np.linspace(0, count, slices + 1, dtype=int).tolist())]


@dataclass(frozen=True, eq=False)
class _Counted[T]:
    result: T
    rows: int

    def __add__(self, other: "_Counted[T]") -> "_Counted[T]":
        return _Counted(total(self.result, other.result), self.rows + other.rows)


@dataclass(frozen=True, eq=False)
class _Sliced[T]:
    spec: Spec
    function: Callable[[Spec, Ints], T]
    drop: bool

    def __call__(self, frame: pd.DataFrame, number: int) -> _Counted[T] | None:
        found = None
        for rows, keys in slices_of(self.spec, frame, number, self.drop):
            found = total(found, _Counted(self.function(rows, keys), len(keys)))
        return found


def first_excerpt(spec: Spec) -> Excerpt:
    """Rows at random, with some of each outcome and of each group, and the lowest and highest responses."""
    if whole := spec.design.whole:
        return Excerpt(whole.keys, whole.copies, spec.weights / whole.copies, spec.design.scope.columns)
    keys, y = np.arange(len(spec.rows)), spec.data["y"]
    outcomes = [thinning.cells_of(column, thinning.MOST_CATEGORIES) for column in (*spec.data.values(), y != 0)]
    groups, masses = [rows.codes for *_, rows in spec.looked_up()], spec.weights * responses.units(spec.data)
    copies = thinning.thinned(np.ones(len(y)), masses, [codes for codes in outcomes if codes is not None], groups, [y])
    return spec.excerpt(keys, copies)
