"""Tables with a row for each row, which are lazy if the rows are partitioned."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from pmglm.design.partitioned.passes import Partitions, is_partitioned
from pmglm.errors import held_warnings
from pmglm.formula.table import Table, count_missing, missing_error
from pmglm.posterior.draws import Posterior
from pmglm.spec import Spec
from pmglm.spec.slices import cuts, slices_of

type Rowwise = Callable[[Posterior, Any], Any]
"""A frame or series for a table in memory or, given None, for the posterior's own rows. It can be pickled."""


def by_row(function: Rowwise, posterior: Posterior, data: Any, independent: bool = False) -> Any:
    """The function of the data, or of the fitted rows. If those are partitioned, the result is Dask's.

    It is then tried on one row at once, which checks its arguments and gives its columns. With `independent`, each
    slice of the fitted rows has random numbers of its own.
    """
    whole = posterior.spec.design.whole
    if not (is_partitioned(data) or (whole and data is None)):
        return function(posterior, data)
    posterior, row = posterior.portable(), None
    if whole and data is None:
        source, each = whole.partitions, partial(_of_fitted, function, posterior, whole.dropped > 0, independent)
    else:
        source, each = new_rows(posterior.spec, data), partial(_of_new, function, posterior)
        row = posterior.spec.design.table.filter(list(source.header.labels))
    with held_warnings():
        return source.mapped(each, _joined([function(posterior, row)]))


def new_rows(spec: Spec, data: Any) -> Partitions:
    """Those of the model's columns that a partitioned table has."""
    source = Partitions(data, ())
    return source.reading(name for name in spec.design.schema.columns if name in source.header.labels)


def new_slices(spec: Spec, frame: pd.DataFrame, filled: Iterable[str] = ()) -> Iterator[tuple[int, pd.DataFrame]]:
    """Where each slice of a partition of new rows starts, and the slice. Any columns `filled` may have no gaps.

    In memory a wholly empty column counts as absent, and a wholly empty row is skipped. A slice of some columns cannot
    tell either, so its gaps are refused.
    """
    plan, table = spec.design.schema.plan, Table(frame)
    names = [name for name in (*plan.outcome.known_columns(), *filled) if name not in plan.may_lack()]
    gaps = {name: table.column(name).isna().to_numpy() for name in names if name in table.labels}
    if count_missing(gaps):
        raise missing_error(gaps, frame.index, "Fill them in, leave those rows out, or drop the column.")
    return ((rows.start, frame.iloc[rows].assign(**{"(not empty)": True})) for rows in cuts(len(frame), spec))


def _of_fitted(
    function: Rowwise, posterior: Posterior, drop: bool, independent: bool, frame: pd.DataFrame, number: int
) -> Any:
    found = []
    for rows, keys in slices_of(posterior.spec, frame, number, drop):
        seed = int(posterior.rng("slice", int(keys[0])).integers(2**56)) if independent else posterior.seed
        found.append(function(replace(posterior, spec=rows, seed=seed), None))
    return _joined(found)


def _of_new(function: Rowwise, posterior: Posterior, frame: pd.DataFrame, _: int) -> Any:
    return _joined(function(posterior, rows) for _, rows in new_slices(posterior.spec, frame))


def _joined(pieces: Iterable[Any]) -> Any:
    """As one of pandas' own classes, or None if there are none."""
    plain = [pd.DataFrame(piece) if piece.ndim > 1 else piece for piece in pieces]
    return pd.concat(plain) if plain else None
