"""Averages of E[y] over a table's rows, with some columns set to chosen values."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from pmglm.arrays import Bools, Floats, Ints
from pmglm.design import responses
from pmglm.errors import PmglmError, did_you_mean, listing, name_rows
from pmglm.formula.drawn import is_drawn, require_known
from pmglm.formula.factors import label
from pmglm.formula.table import Table
from pmglm.numerics.cores import in_parallel
from pmglm.numerics.distinct import distinct
from pmglm.posterior.draws import Posterior
from pmglm.posterior.scenario import GROUPS, Groups, Scenario, Slab, as_frame, code_rows, require_choice
from pmglm.spec import Spec


def require_predictor(spec: Spec, name: object, argument: str, groups_too: bool = True) -> None:
    """Refuse a name that is not a column which the model's predictors read."""
    columns = spec.design.schema.columns
    names = [key for key, column in columns.items() if column.predictor or (groups_too and column.group)]
    if not isinstance(name, str) or name not in names:
        grouping = isinstance(name, str) and name in columns and columns[name].group
        hint = " For a grouping factor, see group_effects()." if grouping else did_you_mean(str(name), names)
        raise PmglmError(
            f"{argument} must name a column that the model's predictors read "
            f"({listing(names, 20) or 'none'}), not {name!r}.{hint}"
        )


def checked_values(spec: Spec, name: str, values: Any) -> list[Any]:
    """One value or several for a column, in the form that the model's own table has."""
    column = spec.design.schema.columns[name]
    values = list(values) if pd.api.types.is_list_like(values) else [values]
    if not values:
        raise PmglmError(f"Give at least one value for {name!r}.")
    for value in values:
        if not pd.api.types.is_scalar(value) or pd.isna(value):
            raise PmglmError(f"{value!r} is not a value that {name!r} can be set to.")
        if column.kind == "number" and not (isinstance(value, Real | np.bool_) and np.isfinite(float(value))):
            raise PmglmError(f"{name!r} holds numbers, so it cannot be set to {value!r}.")
        if column.boolean and value not in (False, True):
            raise PmglmError(f"{name!r} holds True and False, so it cannot be set to {value!r}.")
    return [bool(v) if column.boolean else label(v) if column.levels else float(v) for v in values]


@dataclass(frozen=True, eq=False)
class Cohort:
    """The rows to average over, in order of the cell of `by` that each is in."""

    posterior: Posterior
    frame: pd.DataFrame
    weights: Floats  # frequencies times units, all above 0
    cells: Ints
    names: pd.DataFrame  # a row for each cell, with a column for each of `by`
    groups: Groups

    @classmethod
    def of(cls, posterior: Posterior, data: Any, by: Sequence[str], groups: Groups, given: Mapping) -> "Cohort":
        """From the user's table, or else the fitted rows. The columns `given` are yet to be set, and may be absent."""
        require_choice("groups", groups, GROUPS)
        spec = posterior.spec
        frame = spec.design.table if data is None else as_frame(data)
        if data is not None:
            frame = _set(frame, {name: value for name, value in given.items() if name not in frame})
            if (weight := spec.design.schema.weights) is not None:
                way_out = "Rows count by their weights: fill them in, leave those rows out, or drop the column."
                Table(frame).require_filled([weight], way_out)
        rows = spec.rows if data is None else code_rows(spec, frame, groups)
        weights = (np.ones(len(frame)) if rows.weights is None else rows.weights) * responses.units(
            rows.response.columns
        )
        used = weights > 0
        frame, weights = frame[used], weights[used]
        if not len(frame):
            raise PmglmError("There are no rows, or none with any weight, to average over.")
        cells, names = _cells(frame, by, data is None)
        columns = (frame[name] for name in _predictors(spec) if name in frame and name not in given)
        codes = [column.to_numpy() if column.dtype == float else pd.factorize(column)[0] for column in columns]
        first, which = distinct([cells, *codes], len(frame))
        order = np.lexsort((Scenario(posterior, rows, {}, groups).locality()[used][first], cells[first]))
        merged, first = np.bincount(which, weights)[order], first[order]
        return cls(posterior, frame.iloc[first], merged, cells[first], names, groups)

    def take(self, positions: Ints, weights: Floats) -> "Cohort":
        return replace(self, frame=self.frame.iloc[positions], weights=weights, cells=self.cells[positions])

    def setting(self, values: Mapping[str, Any]) -> "Cohort":
        """The same with some columns set, each to one value or to an array."""
        return replace(self, frame=_set(self.frame, values))

    def numbers(self, name: str) -> Floats:
        """A column to add a step to: numbers, or a tensor's cells."""
        values = Table(self.frame).read(name)[0]
        return np.asarray(values, dtype=object if is_drawn(values) else float)

    def scenario(self) -> Scenario:
        return Scenario.per_unit(self.posterior, self.frame, self.groups)

    def average(
        self, function: Callable[[Slab], list[Floats]] = Slab.means, scenario: Scenario | None = None
    ) -> tuple[Floats, Bools]:
        """Cells x categories x draws: the weighted mean of E[y] or another function; and the rows out of range."""
        scenario, count = scenario or self.scenario(), len(self.names)
        shares = self.weights / np.bincount(self.cells, self.weights)[self.cells]

        @np.errstate(all="ignore")
        def run(positions: slice) -> tuple[slice, list[Floats], Bools]:
            slab, cells = scenario.slab(positions), self.cells[positions]
            starts = np.searchsorted(cells, np.arange(cells[0], cells[-1] + 2))
            weights = sparse.csr_array((shares[positions], np.arange(len(cells)), starts))
            return slice(cells[0], cells[-1] + 1), [weights @ v for v in function(slab)], slab.rows_beyond()

        totals, beyond = None, []
        for cells, sums, crossed in in_parallel(run, list(scenario.slices())):
            if totals is None:
                totals = self.posterior.room_for(count * len(sums), "or a `by` with fewer values")
                totals = totals.reshape(count, len(sums), -1)
                totals.fill(0.0)
            for k, total in enumerate(sums):
                totals[cells, k] += total
            beyond.append(crossed)
        assert totals is not None
        return totals, np.concatenate(beyond)


def _predictors(spec: Spec) -> list[str]:
    return [name for name, column in spec.design.schema.columns.items() if column.predictor or column.group]


def _set(frame: pd.DataFrame, values: Mapping[str, Any]) -> pd.DataFrame:
    frame = frame.copy(deep=False)
    for name, value in values.items():
        text = isinstance(value, str)
        frame[name] = pd.Categorical.from_codes(np.zeros(len(frame), np.int8), [value]) if text else value
    return frame


def _cells(frame: pd.DataFrame, by: Sequence[str], fitted: bool) -> tuple[Ints, pd.DataFrame]:
    """Each row's combination of the `by` columns, and the combinations that occur, in order."""
    for name in by:
        if not isinstance(name, str) or name not in frame:
            raise PmglmError(
                f"by={name!r} is not among the columns ({listing(frame.columns, 20)})."
                + did_you_mean(str(name), frame.columns)
                + " A fit keeps only the columns that its model uses; for another, pass data=." * fitted
            )
        require_known(frame[name])
        if (missing := frame[name].isna().to_numpy()).any():
            raise PmglmError(f"by={name!r} is missing in {name_rows(frame.index[missing])}. Fill it in.")
    if not by:
        return np.zeros(len(frame), int), pd.DataFrame(index=[0])
    keys = frame[list(by)].reset_index(drop=True)
    cells = keys.groupby(list(by), observed=True).ngroup().to_numpy()
    return cells, keys.iloc[np.unique(cells, return_index=True)[1]].reset_index(drop=True)
