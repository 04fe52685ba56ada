"""Averages of E[y] over a table's rows, with some columns set to chosen values."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from pmglm.arrays import Bools, Floats, Ints
from pmglm.design import Readings, responses
from pmglm.errors import PmglmError, did_you_mean, listing, name_rows
from pmglm.formula.drawn import is_drawn, require_known
from pmglm.formula.factors import label
from pmglm.formula.table import Table
from pmglm.numerics.cores import in_parallel
from pmglm.numerics.distinct import distinct
from pmglm.posterior.draws import Posterior
from pmglm.posterior.labels import fitted_column, row_values
from pmglm.posterior.scenario import (
    GROUPS,
    Groups,
    Scenario,
    Slab,
    as_frame,
    code_predictors,
    code_rows,
    require_choice,
)
from pmglm.spec import Spec

ROWS = 200
"""The rows that stand for the data in an average that would be too slow over them all."""


class NoRowsError(PmglmError):
    """It is no fault in one slice of a table."""

    def __str__(self) -> str:
        return "There are no rows, or none with any weight, to average over."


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


def checked_at(spec: Spec, at: Any) -> dict[str, list[Any]]:
    """The values at which to hold each of some columns."""
    if not isinstance(at, Mapping | None):
        raise PmglmError(f"at must be a dict from a column to its values, as in {{'x': [0, 1]}}, not {at!r}.")
    for name in at or {}:
        require_predictor(spec, name, "Each key of at")
    return {name: list(dict.fromkeys(checked_values(spec, name, values))) for name, values in (at or {}).items()}


@dataclass(frozen=True, eq=False)
class Cohort:
    """The rows to average over, in order of the cell of `by` that each is in."""

    posterior: Posterior
    frame: pd.DataFrame
    weights: Floats  # frequencies times units, all above 0
    cells: Ints
    names: pd.DataFrame  # a row for each cell, with a column for each of `by`
    groups: Groups
    readings: Readings | None = None  # as the rows came, so that no change to another column moves a true value

    @classmethod
    def of(
        cls, posterior: Posterior, data: Any, by: Sequence[Any], groups: Groups, given: Mapping, weights: Any = None,
        own: Readings | None = None,
    ) -> "Cohort":  # fmt: skip
        """From the user's table, or else the fitted rows. The columns `given` are yet to be set, and may be absent.

        `weights`, a column or its name, take the place of the rows' frequencies and units. If the table is of some
        fitted rows, `own` are their readings.
        """
        require_choice("groups", groups, GROUPS)
        spec, fitted = posterior.spec, data is None
        frame = spec.design.table if fitted else as_frame(data)
        keys = [_column(spec, frame, fitted, each, "by") for each in by]
        sizes = None if weights is None else _checked_weights(_column(spec, frame, fitted, weights, "weights"))
        frame = _set(frame, {name: value for name, value in given.items() if name not in frame})
        if not fitted and sizes is None and (weight := spec.design.schema.weights) is not None:
            way_out = "Rows count by their weights: fill them in, leave those rows out, or drop the column."
            Table(frame).require_filled([weight], way_out)
        rows = spec.rows if fitted else (code_rows if sizes is None else code_predictors)(spec, frame, groups)
        if sizes is None:
            frequencies = np.ones(len(frame)) if rows.weights is None else rows.weights
            sizes = frequencies * responses.units(rows.response.columns)
        if not (used := sizes > 0).any():
            raise NoRowsError
        if readings := own or rows.readings:
            frame = frame.drop(columns=list(spec.design.schema.plan.may_lack()), errors="ignore")
            frame = _set(frame, dict(zip(readings.names, readings.values.T, strict=True)))
            readings = readings.take(np.flatnonzero(used))
        frame, locality = frame[used], Scenario(posterior, rows, {}, groups).locality()[used]
        cells, names = cells_of([key[used] for key in keys], len(frame))
        columns = (frame[name] for name in _read(spec, groups) if name in frame and name not in given)
        codes = [column.to_numpy() if column.dtype == float else pd.factorize(column)[0] for column in columns]
        first, which = distinct([cells, *codes, *([readings.identities] if readings else [])], len(frame))
        order = np.lexsort((locality[first], cells[first]))
        merged, first = np.bincount(which, sizes[used])[order], first[order]
        return cls(posterior, frame.iloc[first], merged, cells[first], names, groups, readings and readings.take(first))

    def take(self, positions: Ints, weights: Floats) -> "Cohort":
        frame, readings = self.frame.iloc[positions], self.readings and self.readings.take(positions)
        return replace(self, frame=frame, weights=weights, cells=self.cells[positions], readings=readings)

    def setting(self, values: Mapping[str, Any]) -> "Cohort":
        """The same with some columns set, each to one value or to an array."""
        return replace(self, frame=_set(self.frame, values), readings=self.readings and self.readings.holding(values))

    def stepped(self, name: str, change: float) -> "Cohort":
        """The same with something added to a column: to numbers, a tensor's cells, or an uncertain true value."""
        values = Table(self.frame).read(name)[0]
        moved = np.asarray(values, dtype=object if is_drawn(values) else float) + change
        return replace(self, frame=_set(self.frame, {name: moved}))

    def scenario(self) -> Scenario:
        scenario = Scenario.per_unit(self.posterior, self.frame, self.groups)
        return replace(scenario, rows=scenario.rows.with_readings(lambda coded: self.readings or coded))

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
        if (note := self.posterior.spec.family.note) and not (
            np.isfinite(totals).all() or np.concatenate(beyond).any()
        ):
            raise PmglmError(
                f"Under some draws this is infinite, so it has no average. {note} "
                "survival(), ratios() and plot_effect(scale='link') need no mean."
            )
        return totals, np.concatenate(beyond)


def stratified(sample: Cohort, predict: Callable[[Slab], list[Floats]] = Slab.means) -> Cohort:
    """`ROWS` rows that stand for all of one cell: the middle one of each equally heavy stratum of the prediction."""
    if len(sample.frame) <= ROWS:
        return sample
    groups: Groups = "typical" if sample.groups == "average" else sample.groups
    rough = replace(sample, posterior=sample.posterior.thinned(16), groups=groups).scenario()
    with np.errstate(all="ignore"):
        order = np.argsort(np.concatenate([predict(rough.slab(rows))[-1].mean(axis=1) for rows in rough.slices()]))
    total = np.cumsum(sample.weights[order])
    middles = np.arange(ROWS) + 0.5 + 1e-6 * (-1) ** np.arange(ROWS)  # a tie between two rows goes to each in turn
    chosen, counts = np.unique(np.searchsorted(total, middles / ROWS * total[-1]), return_counts=True)
    return sample.take(order[chosen], counts.astype(float))


def _read(spec: Spec, groups: Groups) -> list[str]:
    """The columns on which a prediction depends."""
    columns = spec.design.schema.columns
    read = [name for name, column in columns.items() if column.predictor or (column.group and groups in ("own", "new"))]
    return [*read, *spec.design.schema.plan.outcome.staying_columns()]


def _set(frame: pd.DataFrame, values: Mapping[str, Any]) -> pd.DataFrame:
    frame = frame.copy(deep=False)
    for name, value in values.items():
        text = isinstance(value, str)
        frame[name] = pd.Categorical.from_codes(np.zeros(len(frame), np.int8), [value]) if text else value
    return frame


def _column(spec: Spec, frame: pd.DataFrame, fitted: bool, given: Any, argument: str) -> pd.Series:
    """A named column on the frame's rows, from its name or from the values themselves."""
    if fitted and isinstance(given, str):
        return fitted_column(spec, given, argument)
    if fitted:
        return row_values(spec, given, argument).set_axis(frame.index)
    if isinstance(given, str):
        if given not in frame:
            raise PmglmError(
                f"{argument}={given!r} is not among the columns ({listing(frame.columns, 20)})."
                + did_you_mean(given, frame.columns)
            )
        return frame[given]
    if np.shape(given) != (len(frame),) or (isinstance(given, pd.Series) and not given.index.equals(frame.index)):
        raise PmglmError(f"{argument} must name a column of data, or have a value for each of its rows, in order.")
    return pd.Series(given, frame.index, name=getattr(given, "name", None) or argument)


def _checked_weights(column: pd.Series) -> Floats:
    numbers = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
    if (bad := ~(np.isfinite(numbers) & (numbers >= 0))).any():
        raise PmglmError(
            f"weights must be numbers from 0 up, but {column.name!r} is not in {name_rows(column.index[bad])}. "
            "Mend those rows, or leave them out."
        )
    return numbers


def cells_of(keys: Sequence[pd.Series], count: int) -> tuple[Ints, pd.DataFrame]:
    """Each row's combination of these columns, and the combinations that occur, in order."""
    for key in keys:
        if (missing := require_known(key).isna().to_numpy()).any():
            raise PmglmError(f"by={key.name!r} is missing in {name_rows(key.index[missing])}. Fill it in.")
    if not keys:
        return np.zeros(count, int), pd.DataFrame(index=[0])
    table = pd.DataFrame({key.name: key.array for key in keys})
    if table.shape[1] < len(keys):
        raise PmglmError("The columns of by= must have different names. Name each, as with Series.rename.")
    cells = table.groupby(list(table), observed=True).ngroup().to_numpy()
    return cells, table.iloc[np.unique(cells, return_index=True)[1]].reset_index(drop=True)
