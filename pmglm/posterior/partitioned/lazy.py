"""Tables with a row for each row, which are lazy if the rows are partitioned."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from pmglm.design.partitioned.passes import Partitions, is_partitioned
from pmglm.errors import held_warnings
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


def _of_fitted(
    function: Rowwise, posterior: Posterior, drop: bool, independent: bool, frame: pd.DataFrame, number: int
) -> Any:
    found = []
    for rows, keys in slices_of(posterior.spec, frame, number, drop):
        seed = int(posterior.rng("slice", int(keys[0])).integers(2**56)) if independent else posterior.seed
        found.append(function(replace(posterior, spec=rows, seed=seed), None))
    return _joined(found)


def _of_new(function: Rowwise, posterior: Posterior, frame: pd.DataFrame, _: int) -> Any:
    return _joined(function(posterior, frame.iloc[rows]) for rows in cuts(len(frame), posterior.spec))


def _joined(pieces: Iterable[Any]) -> Any:
    """As one of pandas' own classes, or None if there are none."""
    plain = [pd.DataFrame(piece) if piece.ndim > 1 else piece for piece in pieces]
    return pd.concat(plain) if plain else None
