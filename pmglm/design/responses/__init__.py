"""The left-hand side: a value for each row, and a file for each kind of data that can go with it.

Only a kind's own file, and the families that take it, name the kind. Other code asks the functions here.
"""

from pmglm.design.responses.base import RowData, counts
from pmglm.design.responses.meaning import (
    assumptions,
    ceilings,
    event_columns,
    exact,
    floor,
    hides_values,
    per_unit,
    position,
    recorded,
    seen_exactly,
    staying,
    tallies,
    unit,
    unit_rows,
    units,
)
from pmglm.design.responses.outcome import Outcome
from pmglm.design.responses.registry import functions, kinds_in

__all__ = [
    "Outcome",
    "RowData",
    "assumptions",
    "ceilings",
    "counts",
    "event_columns",
    "exact",
    "floor",
    "functions",
    "hides_values",
    "kinds_in",
    "per_unit",
    "position",
    "recorded",
    "seen_exactly",
    "staying",
    "tallies",
    "unit",
    "unit_rows",
    "units",
]
