"""What a design hands to the rest of the package: layouts, which describe, and matrices, which hold rows."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from pmglm.arrays import Floats, Ints

MAIN = "mu"
"""The key of the main formula, beside those of `formulas=`."""


@dataclass(frozen=True)
class Term:
    """A run of columns in a predictor's dense matrix."""

    name: str  # "Intercept", "x", "a:b", "s(x)"
    start: int
    stop: int
    variables: tuple[str, ...] = ()  # the table's columns that it reads
    penalised: bool = False  # a smooth's wiggly part: independent coefficients with one learned sd


@dataclass(frozen=True)
class GroupTerm:
    """Effects that vary by the levels of a grouping factor, as in `(1 + x | g)`."""

    factor: str  # "g", or "a:b" for the inner factor of (1 | a/b)
    effects: tuple[str, ...]  # "1" or "1 at year=2005" for the intercept, which comes first; "x", "f[b]"
    levels: tuple[str, ...]  # only those that occur
    correlated: bool  # False for ||
    variables: tuple[str, ...] = ()  # the table's columns that make up the factor
    terms: tuple[Term, ...] = ()  # the runs of `effects`


@dataclass(frozen=True)
class Layout:
    """The meaning of one formula's columns. The intercept, if there is one, is column 0."""

    formula: str  # the right-hand side as typed
    labels: tuple[str, ...]
    terms: tuple[Term, ...]
    groups: tuple[GroupTerm, ...] = ()
    offsets: tuple[str, ...] = ()  # as typed: "log(hours)"
    intercept: bool = True


@dataclass(frozen=True, eq=False)
class GroupRows:
    """One group term on some rows."""

    codes: Ints  # into GroupTerm.levels; len(levels) + i stands for new_levels[i]
    x: Floats  # rows x effects
    new_levels: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Predictor:
    """One formula on some rows."""

    x: Floats  # rows x labels, column-major
    offset: Floats | None = None  # the sum of all offsets
    groups: tuple[GroupRows, ...] = ()

    def columns(self, codes: bool = True) -> list[np.ndarray]:
        """Every array that has a value for each row, with or without the groups' codes."""
        found: list[np.ndarray] = [*self.x.T, *([] if self.offset is None else [self.offset])]
        return found + [column for group in self.groups for column in (*group.x.T, *[group.codes] * codes)]


@dataclass(frozen=True, eq=False)
class Response:
    """The left-hand side on some rows, before a family has checked it."""

    name: str  # "y", "log(y)"; "cases" for prop(cases, n)
    index: pd.Index  # the rows' own labels, for messages
    values: Floats | None  # numbers, or codes into `levels`; None on new rows that have no response
    levels: tuple[str, ...] | None = None  # text, categorical, C(y); ("False", "True") for booleans
    ordered: bool = False  # the order of `levels` was declared, not found by sorting text
    columns: Mapping[str, Floats] = field(default_factory=dict)  # the per-row data of `design.responses`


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


def _take(item: Any, rows: slice | Ints) -> Any:
    if isinstance(item, np.ndarray | pd.Index):
        return item[rows]
    if isinstance(item, Matrices | Response | Predictor | GroupRows):
        return replace(item, **{f.name: _take(getattr(item, f.name), rows) for f in fields(item)})
    if isinstance(item, Mapping):
        return {key: _take(value, rows) for key, value in item.items()}
    if isinstance(item, tuple) and item and isinstance(item[0], GroupRows):
        return tuple(_take(value, rows) for value in item)
    return item
