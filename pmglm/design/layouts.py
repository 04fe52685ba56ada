"""What a design hands to the rest of the package: layouts, which describe, and matrices, which hold rows."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from pmglm.arrays import Floats, Ints
from pmglm.design.readings import Readings
from pmglm.design.varying import Varying
from pmglm.formula.matrices import Span
from pmglm.terms import Levels, Lookup, Term

MAIN = "mu"
"""The key of the main formula, beside those of `formulas=`."""

SPECIFIC = "cs"
"""The key of the main formula's terms that have a coefficient for each cutpoint."""


@dataclass(frozen=True)
class Layout:
    """The meaning of one formula's matrices. The intercept, if there is one, is column 0."""

    formula: str  # the right-hand side as typed
    labels: tuple[str, ...]
    terms: tuple[Term, ...]
    spans: tuple[Span, ...]
    lookups: tuple[Levels, ...] = ()
    owners: tuple[int, ...] = ()  # for each of `lookups`, the place of its term
    offsets: tuple[str, ...] = ()  # as typed: "log(hours)"
    intercept: bool = True

    @property
    def stepwise(self) -> dict[str, str]:
        """The columns that choose a level which is not a sample of groups, each with its term's text.

        They are predictors: no choice of `groups=` sets them aside, and a change in one moves a row to another level.
        """
        pairs = zip(self.lookups, self.owners, strict=True)
        return {
            name: levels.text for levels, k in pairs if not levels.population for name in self.terms[k].level_columns
        }

    @property
    def uncertain(self) -> dict[str, int]:
        """By the name of each uncertain predictor, the column of its readings."""
        names = {(term.measurement.column,) for term in self.terms if term.measurement}
        return {span.variables[0]: span.start for span in self.spans if span.variables in names}

    def penalised_by(self, owner: int) -> tuple[Span, ...]:
        """The penalised columns of the term at this place."""
        return tuple(span for span in self.spans if span.owner == owner)


@dataclass(frozen=True, eq=False)
class Predictor:
    """One formula on some rows."""

    x: Floats  # rows x labels, column-major
    offset: Floats | None = None  # the sum of all offsets
    lookups: tuple[Lookup, ...] = ()
    varying: Varying | None = None  # the terms that read a tensor column, which `x` and `offset` leave out
    readings: Readings | None = None  # if any of its columns is an uncertain predictor's

    def columns(self) -> list[np.ndarray]:
        """Every array that has a value for each row. Rows in the typical group have no codes."""
        found: list[np.ndarray] = [*self.x.T, *([] if self.offset is None else [self.offset])]
        found += [np.arange(len(self.x))] if self.varying else []  # under a draw, no two such rows are alike
        found += [self.readings.identities] if self.readings else []
        return found + [column for rows in self.lookups for column in (*rows.x.T, *[rows.codes] * (not rows.typical))]

    def take(self, positions: slice | Ints) -> "Predictor":
        """The rows at these positions; a slice copies nothing."""
        lookups = tuple(
            Lookup(r.codes[positions], r.x[positions], r.new_levels, r.typical, r.fresh) for r in self.lookups
        )
        offset = None if self.offset is None else self.offset[positions]
        varying, readings = (
            self.varying and self.varying.take(positions),
            self.readings and self.readings.take(positions),
        )
        return Predictor(self.x[positions], offset, lookups, varying, readings)


@dataclass(frozen=True, eq=False)
class Response:
    """The left-hand side on some rows, before a family has checked it."""

    name: str  # "y", "log(y)"; "cases" for prop(cases, n)
    index: pd.Index  # the rows' own labels, for messages
    values: Floats | None  # numbers, or codes into `levels`; None on new rows that have no response
    levels: tuple[str, ...] | None = None  # text, categorical, C(y); ("False", "True") for booleans
    ordered: bool = False  # the order of `levels` was declared, not found by sorting text
    columns: Mapping[str, Floats] = field(default_factory=dict)  # the per-row data of `design.responses`
    declared: tuple[object, ...] = ()  # the `RowData` that gave them


@dataclass(frozen=True, eq=False)
class Matrices:
    """Every part of a model on the same rows."""

    index: pd.Index
    response: Response
    predictors: Mapping[str, Predictor]  # by MAIN and the keys of `formulas=`
    weights: Floats | None = None

    def __len__(self) -> int:
        return len(self.index)

    def take(self, rows: slice | Ints) -> Self:
        """The rows at these positions; a slice copies nothing."""
        return _take(self, rows)

    @property
    def readings(self) -> Readings | None:
        """Of the uncertain predictors, if the model has any."""
        return next((rows.readings for rows in self.predictors.values() if rows.readings), None)

    def with_readings(self, change: Callable[[Readings], Readings]) -> Self:
        """The same with this change to its readings."""
        if self.readings is None:
            return self
        new = change(self.readings)
        return replace(
            self, predictors={k: replace(p, readings=p.readings and new) for k, p in self.predictors.items()}
        )


def _take(item: Any, rows: slice | Ints) -> Any:
    if isinstance(item, np.ndarray | pd.Index):
        return item[rows]
    if isinstance(item, Matrices | Response):
        return replace(item, **{f.name: _take(getattr(item, f.name), rows) for f in fields(item)})
    if isinstance(item, Mapping):
        return {key: _take(value, rows) for key, value in item.items()}
    if isinstance(item, Predictor):
        return item.take(rows)
    return item
