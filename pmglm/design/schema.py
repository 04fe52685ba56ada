"""All that a design learnt from its table: enough to code new rows, and to be saved as JSON."""

import copy
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from pmglm.arrays import Bools, Floats
from pmglm.design.layouts import Layout, Matrices, Predictor
from pmglm.design.plan import Plan, make_plan
from pmglm.design.readings import Readings
from pmglm.errors import PmglmError, listing
from pmglm.formula.algebra import column_names
from pmglm.formula.drawn import is_drawn
from pmglm.formula.factors import Factor, Known, Order, from_numbers
from pmglm.formula.relations import Relation
from pmglm.formula.scope import Scope
from pmglm.formula.spelling import matched, warn_of_lookalikes
from pmglm.formula.table import Table, Values, missing_error

_FORMAT = 1


@dataclass(frozen=True)
class Column:
    """How a model uses one column of the table."""

    kind: Literal["number", "factor"]  # booleans, and numbers used only in C() or as groups, are factors
    levels: tuple[Any, ...] = ()  # as Design.table holds them: text, or (False, True)
    order: Order = "numbers"  # where the order of the levels comes from
    predictor: bool = False  # read by a term, an offset or a group term's effects
    auxiliary: bool = False  # says something of an uncertain predictor: its error, or a column of its own formula
    group: bool = False
    response: bool = False  # its per-row data too
    weight: bool = False
    tensor: bool = False  # of the user's own PyMC model: see `formula.drawn`
    indicator: bool = False  # a tensor whose every draw is 0 or 1

    def __post_init__(self) -> None:
        object.__setattr__(self, "levels", Known.of(self.levels))

    @property
    def boolean(self) -> bool:
        return self.levels == (False, True)


@dataclass(frozen=True)
class Schema:
    formula: str
    formulas: Mapping[str, str]
    weights: str | None
    layouts: Mapping[str, Layout]  # by MAIN and the keys of `formulas`
    columns: Mapping[str, Column]
    references: Mapping[str, str]  # the reference level of each factor, as written, that has one
    learnt: dict[str, Any] = field(repr=False)
    plan: Plan = field(repr=False, compare=False)
    precision: str | None = None

    def evaluate(self, data: Any, *, predictors_only: bool = False) -> Matrices:
        """New rows, coded as the fitted rows were.

        The response and the weights are left out if a column of theirs is absent or has missing values.
        An unseen level of a grouping factor gets a code of its own. With `predictors_only`, a column that also holds
        the response's per-row data or the weights is read as a predictor alone, and need not hold counts.
        """
        index, columns = self.read(data, predictors_only=predictors_only)
        scope = Scope(columns, index, self.learnt, fitting=False)
        return self.plan.run(scope, predictors_only=predictors_only)[1]

    @np.errstate(all="ignore")  # what is not finite is refused by name
    def dense(self, data: Any, key: str) -> Floats:
        """One formula's columns on new rows. No level is looked up, so the rows may lie between an `ar`'s times."""
        index, columns = self.read(data, predictors_only=True)
        return self.plan.sides[key].evaluate(Scope(columns, index, self.learnt, fitting=False), dense_only=True)[1].x

    def slopes(self, data: Any, rows: Matrices, name: str) -> dict[str, Predictor]:
        """The derivatives, by one column, of the predictors in the `rows` that `evaluate` gave for this table."""
        index, columns = self.read(data, predictors_only=True)
        scope = Scope(columns, index, self.learnt, fitting=False)
        return {
            key: side.slopes(self.layouts[key], rows.predictors[key], name, scope)
            for key, side in self.plan.sides.items()
            if key not in self.plan.uncertain
        }

    def code(self, index: pd.Index, columns: Mapping[str, Values], copies: Floats | None = None) -> Matrices:
        """The fitted rows' matrices, for columns that `read` gave. `copies` is as in `Scope`."""
        scope = Scope(dict(columns), index, self.learnt, fitting=False, copies=copies)
        return self.plan.run(scope)[1].with_readings(Readings.as_fitted)

    def read_column(self, table: Table, name: str) -> tuple[Values, Bools]:
        """A column of other rows, and where it is missing."""
        column = self.columns[name]
        return table.read(name, as_factor=bool(column.levels) and not column.boolean)

    def read(self, data: Any, *, predictors_only: bool = False) -> tuple[pd.Index, dict[str, Values]]:
        """The index of new rows, and their columns in the form that the fitted ones had."""
        table = Table(data)
        roles = list(self.plan.variables())
        needed = column_names(node for node, role in roles if role in ("predictor", "group"))
        table.require(needed)
        values, missing = {}, {}
        unread = ("response", "weight") if predictors_only else ()
        read = column_names(node for node, role in roles if role not in unread)
        for name in dict.fromkeys((*read, *self.plan.outcome.staying_columns())):
            if name in table.labels:
                values[name], missing[name] = self.read_column(table, name)
        index = table.index
        if len(table.labels) > 1 and missing and (suspects := np.all(list(missing.values()), axis=0)).any():
            kept = ~table.empty_rows(suspects)
            if kept.any():
                index = index[kept]
                values = {name: value[kept] for name, value in values.items()}
                missing = {name: mask[kept] for name, mask in missing.items()}
        known = [name for name in self.plan.outcome.known_columns() if name in missing and not missing[name].all()]
        lacking = self.plan.may_lack()
        gaps = {name: missing[name] for name in (*needed, *known) if name not in lacking}
        if any(mask.any() for mask in gaps.values()):
            raise missing_error(gaps, index, "Fill them in, or leave those rows out.")
        optional = self.plan.optional_columns()
        columns = {
            name: conformed(name, value, self.columns[name])
            for name, value in values.items()
            if name in optional or name in lacking or not missing[name].any()
        }
        return index, columns

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON data."""
        return {
            "format": _FORMAT,
            "formula": self.formula,
            "formulas": dict(self.formulas),
            "weights": self.weights,
            "precision": self.precision,
            "absorb_intercept": self.plan.absorb_intercept,
            "dot": list(self.plan.dot),
            "columns": {name: asdict(c) | {"levels": list(c.levels)} for name, c in self.columns.items()},
            "learnt": json.loads(json.dumps(self.learnt)),
            "labels": {key: list(layout.labels) for key, layout in self.layouts.items()},
        }

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any], relations: Mapping[str, Relation] | None = None) -> Self:
        """The inverse of `to_dict`. The formulas are parsed again and tried on no rows; no code is run."""
        try:
            if saved["format"] != _FORMAT:
                raise ValueError(f"it has format {saved['format']!r} and this version reads {_FORMAT}")
            formula, formulas, weights = saved["formula"], dict(saved["formulas"]), saved["weights"]
            precision = saved.get("precision")
            plan = make_plan(
                formula, formulas, weights, saved["absorb_intercept"], saved["dot"], precision, relations or {}
            )
            columns = {name: _restored(**saved_column) for name, saved_column in saved["columns"].items()}
            if set(columns) != set(column_names(node for node, _ in plan.variables())):
                raise ValueError("its columns are not those of its formulas")
            no_rows = {name: _no_rows(column) for name, column in columns.items()}
            scope = Scope(no_rows, pd.RangeIndex(0), copy.deepcopy(dict(saved["learnt"])), fitting=False)
            layouts, _ = plan.run(scope)
            if {key: list(layout.labels) for key, layout in layouts.items()} != saved["labels"]:
                raise ValueError("its labels are not those of its formulas")
        except (LookupError, ValueError, TypeError, AttributeError, ArithmeticError) as error:
            raise PmglmError(
                f"The saved design cannot be read ({type(error).__name__}: {error}). Either the file was "
                "altered, or a library is older than pmglm requires, which `pip check` shows."
            ) from error
        return cls(formula, formulas, weights, layouts, columns, scope.references, scope.learnt, plan, precision)


def _restored(levels: list[Any], **others: Any) -> Column:
    column = Column(levels=tuple(levels), **others)
    distinct = len({level for level in column.levels if isinstance(level, str)}) == len(column.levels)
    if column.kind != ("factor" if column.levels else "number") or not (distinct or column.boolean):
        raise ValueError("a column's levels are damaged")
    return column


def _no_rows(column: Column) -> Values:
    if column.levels and not column.boolean:
        return Factor(np.empty(0, np.int64), column.levels, column.order)
    return np.empty(0, bool if column.boolean else np.float64)


def conformed(name: str, value: Values, column: Column) -> Values:
    """A new column in the form that the fitted one had."""
    if is_drawn(value):
        return value
    if column.levels and not column.boolean:
        factor = value if isinstance(value, Factor) else from_numbers(value)
        factor = matched(name, factor, column.levels, column.order)
        if column.group:
            warn_of_lookalikes(name, factor)
        return replace(factor, order=column.order)
    if isinstance(value, Factor) and not value.levels and not column.boolean:  # every cell is empty
        return np.full(len(value.codes), np.nan)
    if isinstance(value, Factor):
        found = f"text or categories ({listing(map(repr, value.levels), 5)})"
    elif not column.boolean:
        return value.astype(np.float64, copy=False)
    elif value.dtype == bool or np.isin(value, (0, 1)).all():
        return value == 1
    else:
        found = "numbers other than 0 and 1"
    expected = "True and False" if column.boolean else "numbers"
    raise PmglmError(f"Column {name!r} held {expected} in the fitted rows but now holds {found}. Convert it.")
