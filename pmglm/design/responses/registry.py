"""The kinds of per-row response data."""

from collections.abc import Container

from pmglm.design.responses.base import RowData
from pmglm.design.responses.bounds import Bounds, UpperBound
from pmglm.design.responses.category_counts import CategoryCounts
from pmglm.design.responses.censoring import Censoring
from pmglm.design.responses.entry import Entry
from pmglm.design.responses.precision import Precision
from pmglm.design.responses.standard_errors import StandardErrors
from pmglm.design.responses.trials import Trials

KINDS: list[type[RowData]] = [Trials, CategoryCounts, StandardErrors, Precision, Censoring, Entry, Bounds, UpperBound]


def kinds_in(columns: Container[str]) -> list[type[RowData]]:
    """The kinds that these data columns hold."""
    return [kind for kind in KINDS if all(name in columns for name in kind.columns)]


def functions() -> tuple[str, ...]:
    """Every function that a left-hand side can be written with."""
    return tuple(name for kind in KINDS for name in kind.functions)
