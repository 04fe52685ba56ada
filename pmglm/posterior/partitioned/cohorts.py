"""Averages over some rows and a sample of those rows, in a form that adds over slices."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from pmglm.arrays import Floats, Ints
from pmglm.design.partitioned.passes import joined, total
from pmglm.design.partitioned.whole import keys_of, refusal
from pmglm.numerics import thinning
from pmglm.posterior.draws import Posterior
from pmglm.posterior.partitioned.lazy import new_rows, new_slices
from pmglm.posterior.predictions.averages import Cohort, NoRowsError, cells_of
from pmglm.posterior.predictions.grid import Grid
from pmglm.spec import Spec
from pmglm.spec.slices import reading, summed


@dataclass(frozen=True, eq=False)
class Averaged:
    names: pd.DataFrame  # of the cells
    sizes: Floats  # their weights
    values: Floats  # of all the rows, as from `Grid.averages`
    size: int  # that the sample is to have, shared equally among the cells
    frame: pd.DataFrame  # the sample
    rows: pd.DataFrame  # and the `cell`, `weight`, `key` and `copies` of each of its rows: see `numerics.thinning`

    @classmethod
    def of(cls, grid: Grid, cohort: Cohort, size: int, first_key: int = 0) -> "Averaged":
        keys = first_key + np.arange(len(cohort.frame))
        rows = pd.DataFrame({"cell": cohort.cells, "weight": cohort.weights, "key": keys, "copies": 1.0})
        sizes = np.bincount(cohort.cells, cohort.weights).astype(float)
        return cls(cohort.names, sizes, grid.averages(cohort), size, cohort.frame, rows)._thinned()

    def __add__(self, other: "Averaged") -> "Averaged":
        both = joined([self.names, other.names])
        cells, names = cells_of([both[name] for name in both], len(self.names) + len(other.names))
        _require_few(names)
        places = np.split(cells, [len(self.names)])
        sizes = np.bincount(cells, np.r_[self.sizes, other.sizes]).astype(float)
        values, rows = np.zeros((*self.values.shape[:2], len(names), *self.values.shape[3:])), []
        for each, own in zip((self, other), places, strict=True):
            values[:, :, own] += each.values * (each.sizes / sizes[own])[:, None, None]
            rows.append(each.rows.assign(cell=own[each.rows["cell"]]))
        return Averaged(names, sizes, values, self.size, joined([self.frame, other.frame]), pd.concat(rows))._thinned()

    def _thinned(self) -> "Averaged":
        cells, weights, keys, copies = (column.to_numpy() for _, column in self.rows.items())
        each = max(self.size / len(self.names), thinning.FROM_A_CELL)
        copies = np.maximum(copies, thinning.copies_for(each * weights / self.sizes[cells]))
        kept = thinning.is_kept(keys, copies)
        return replace(self, frame=self.frame[kept], rows=self.rows.assign(copies=copies)[kept])

    def sample(self, grid: Grid, posterior: Posterior) -> Cohort:
        order = np.argsort(cells := self.rows["cell"].to_numpy(), kind="stable")
        weights = (self.rows["weight"] * self.rows["copies"]).to_numpy()
        return Cohort(posterior, self.frame.iloc[order], weights[order], cells[order], self.names, grid.groups)


def in_one_pass(grid: Grid, data: Any, posterior: Posterior, size: int) -> Averaged:
    """Over a partitioned table: `data`, or else the fitted one."""
    names = [*grid.by, *([] if grid.weights is None else [grid.weights])]
    if not all(isinstance(name, str) for name in names):
        raise refusal("A column of values as by= or weights=", "Put it in the table, and give its name.")
    spec, posterior, title = posterior.spec, posterior.portable(), f"Averaging {posterior.size:,} draws over"
    grid = replace(grid, target=replace(grid.target, spec=posterior.spec))
    if data is None:
        found = summed(reading(spec, names), partial(_of_fitted, grid, posterior, size), title)
    else:
        found = new_rows(spec, data).reading(names).summed(partial(_of_new, grid, posterior, size), title)
    if found is None:
        raise NoRowsError
    return found


def _of_fitted(grid: Grid, posterior: Posterior, size: int, rows: Spec, keys: Ints) -> Averaged | None:
    return _of_slice(grid, replace(posterior, spec=rows), None, size, int(keys[0]))


def _of_new(grid: Grid, posterior: Posterior, size: int, frame: pd.DataFrame, number: int) -> Averaged | None:
    found, weight = None, posterior.spec.design.schema.weights
    for start, rows in new_slices(posterior.spec, frame, [weight] if weight and grid.weights is None else []):
        found = total(found, _of_slice(grid, posterior, rows, size, int(keys_of(number, np.array(start)))))
    return found


def _of_slice(grid: Grid, posterior: Posterior, data: Any, size: int, first_key: int) -> Averaged | None:
    try:
        cohort = grid.cohort(posterior, data)
    except NoRowsError:
        return None
    _require_few(cohort.names)
    return Averaged.of(grid, cohort, size, first_key)


def _require_few(names: pd.DataFrame) -> None:
    if len(names) > thinning.MOST_CELLS:
        raise refusal(f"by= with over {thinning.MOST_CELLS:,} values", "Cut the column into ranges first.")
