"""Giving a saved model its partitioned table again, once a pass has shown that it is the same."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from pmglm.arrays import Floats, Ints
from pmglm.design.partitioned.passes import Partitions, is_partitioned
from pmglm.design.partitioned.whole import Totals
from pmglm.errors import PmglmError, name_rows
from pmglm.formula.factors import Factor
from pmglm.formula.table import Values
from pmglm.spec.slices import summed
from pmglm.spec.specification import Spec


def reunited(spec: Spec, data: Any, shown: bool) -> Spec:
    """The table must have the saved totals, and each of the saved rows in its place."""
    if not (whole := spec.design.whole):
        raise PmglmError("data= is for a fit of a partitioned table, and this file holds its rows. Leave it out.")
    if not is_partitioned(data):
        raise PmglmError(f"data= must be the Dask DataFrame that was fitted, not a {type(data).__name__} in memory.")
    try:
        if data.npartitions != whole.count:
            raise PmglmError(f"It has {data.npartitions:,} partitions, and that one had {whole.count:,}.")
        source = Partitions(data, ()).reading(spec.design.schema.columns)
        found = replace(spec, design=replace(spec.design, whole=replace(whole, source=source)))
        seen = summed(found, partial(_Seen.of, whole.keys, spec.design.scope.columns), "Checking", shown=shown)
        if seen.saved != len(whole.keys) or not np.allclose(_counts(seen.totals), _counts(spec.totals), 1e-10, 0):
            raise PmglmError("Its outcomes, weights, groups or missing values differ.")
    except PmglmError as error:
        raise PmglmError(
            f"data= is not the table that was fitted. {error} Pass the same rows in the same partitions or, to use "
            "other rows, give them as data= to predict(), means() or effects()."
        ) from None
    return found


@dataclass(frozen=True, eq=False)
class _Seen:
    totals: Totals
    saved: int  # rows that the file holds too

    @classmethod
    def of(cls, saved: Ints, columns: Mapping[str, Values], rows: Spec, keys: Ints) -> "_Seen":
        _, theirs, ours = np.intersect1d(saved, keys, assume_unique=True, return_indices=True)
        for name, column in rows.design.scope.columns.items():
            same = np.isclose(_numbers(column)[ours], _numbers(columns[name])[theirs], 1e-12, 0, equal_nan=True)
            if not same.all():
                raise PmglmError(f"{name!r} has other values in {name_rows(rows.rows.index[ours[~same]])}.")
        return cls(rows.totals, len(ours))

    def __add__(self, other: "_Seen") -> "_Seen":
        return _Seen(self.totals + other.totals, self.saved + other.saved)


def _numbers(column: Values) -> np.ndarray:
    return column.codes if isinstance(column, Factor) else column


def _counts(totals: Totals) -> Floats:
    levels = (totals.levels[text] for text in sorted(totals.levels))
    return np.hstack([totals.weight, totals.units, sum(totals.outcomes.values()), *levels])
