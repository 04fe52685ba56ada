"""Values of which only a range may be known: `censored(y, status)`, `censored(lower, upper, status)` and `Surv`."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from pmglm.arrays import Bools, Floats, Ints, Real
from pmglm.design.responses.base import Columns, Data, RowData
from pmglm.design.responses.entry import Entry
from pmglm.errors import PmglmError
from pmglm.formula.algebra import column_names
from pmglm.formula.expressions import as_numbers, evaluate, finite, numbers, unchecked
from pmglm.formula.factors import Factor
from pmglm.formula.scope import Scope
from pmglm.formula.syntax import Node, bind
from pmglm.formula.table import Values

LEFT, EXACT, RIGHT, INTERVAL = -1, 0, 1, 2
"""The codes in the column "censoring"."""

_STATUS = {"left": LEFT, "none": EXACT, "right": RIGHT, "interval": INTERVAL}
_STATUS |= {str(code): code for code in _STATUS.values()} | {"false": EXACT, "true": RIGHT}
_UNKNOWN = 9
_HEADINGS = {EXACT: "Events (uncensored)", RIGHT: "Right-censored", LEFT: "Left-censored", INTERVAL: "In an interval"}


@dataclass(frozen=True)
class Censoring(RowData):
    """The column "upper" holds the upper end on INTERVAL rows, and the value elsewhere."""

    status: Node
    upper: Node | None = None
    marks_events: bool = False  # the status is an event indicator, as in R's Surv

    columns = ("upper", "censoring")
    functions = ("censored", "Surv")
    hides_value = True

    @classmethod
    def parse(cls, call: Node) -> tuple[Node, tuple[RowData, ...]]:
        if call.calls("Surv") and len(call.args) > 2:
            start, stop, event = bind(call, "start", "stop", "event", required=3)
            return stop, (cls(event, marks_events=True), Entry(start))
        if call.calls("Surv"):
            time, event = bind(call, "time", "event", required=2)
            return time, (cls(event, marks_events=True),)
        if len(call.args) > 2:
            lower, upper, status = bind(call, "lower", "upper", "status", required=3)
            return lower, (cls(status, upper),)
        value, status = bind(call, "y", "status", required=2)
        if value.calls("truncated"):
            raise PmglmError(f"In {call.text}, put the truncation outside: truncated(censored(y, status), lb=, ub=).")
        return value, (cls(status),)

    def observed(self) -> tuple[Node, ...]:
        return (self.status,)

    def optional(self) -> tuple[Node, ...]:
        return (self.upper,) if self.upper else ()

    def needs_optional(self, table: Mapping[str, Values]) -> Bools | bool:
        return self.status.kind == "name" and _status_codes(table[self.status.value]) == INTERVAL

    def keywords(self) -> tuple[Node, ...]:
        return () if self.marks_events else (self.status,)

    def read_value(self, value: Node, scope: Scope) -> tuple[Floats, Columns]:
        codes = (_event_status if self.marks_events else _status)(self.status, scope)
        if self.upper and set(column_names([self.upper])) <= set(scope.columns) and (codes == INTERVAL).any():
            values, ends, codes = _intervals(value, self.upper, codes, scope)
        else:
            scope.refuse(codes == INTERVAL, "An interval has no upper end", "Write censored(lower, upper, status).")
            values = ends = numbers(value, scope)
        return values, {"upper": ends, "censoring": codes.astype(np.float64)}

    @staticmethod
    def lacking(family: str) -> str:
        return "A censored family needs a response such as censored(y, status) or Surv(time, event)."

    @staticmethod
    def exact(data: Data) -> Bools | bool:
        return data["censoring"] == EXACT

    @staticmethod
    def seen_exactly(y: Real) -> Data:
        return {"upper": y, "censoring": float(EXACT)}

    @staticmethod
    def event_columns(data: Data) -> Data:
        how = data["censoring"]
        return {"censoring": how, "upper": np.where(how == INTERVAL, data["upper"], 0.0)}

    @staticmethod
    def position(data: Data) -> Real:
        how = data["censoring"]
        return np.where(how == RIGHT, np.inf, np.where(how == LEFT, -np.inf, (data["y"] + data["upper"]) / 2))

    @staticmethod
    def tallies(data: Data, weights: Floats) -> dict[str, float]:
        """A reversed status shows in these."""
        counts = {code: float(weights @ (data["censoring"] == code)) for code in _HEADINGS}
        return {_HEADINGS[code]: count for code, count in counts.items() if count or code == EXACT}


def _intervals(lower: Node, upper: Node, codes: Ints, scope: Scope) -> tuple[Floats, Floats, Ints]:
    """The values, the upper ends and the codes. An interval with an infinite end is censored on that side."""
    low, high, interval = unchecked(lower, scope), unchecked(upper, scope), codes == INTERVAL
    left, right = interval & (low == -np.inf), interval & (high == np.inf)
    scope.refuse(left & right, "An interval is infinite at both ends", "It says nothing: leave those rows out.")
    codes, interval = np.select([left, right], [LEFT, RIGHT], codes), interval & ~left & ~right
    values = finite(np.where(left, high, low), lower.text, scope)
    ends = finite(np.where(interval, high, values), upper.text, scope)
    scope.refuse(
        interval & (ends <= values),
        f"{upper.text} is not above {lower.text}",
        "An interval needs its lower end first; an exact value has the status 'none'.",
    )
    return values, ends, codes


def _status_codes(status: Values) -> Ints:
    if isinstance(status, Factor):
        codes = [_STATUS.get(level.strip().lower(), _UNKNOWN) for level in status.levels + status.unseen]
        return np.array([*codes, _UNKNOWN])[status.codes]
    return np.where(np.isin(status, (LEFT, EXACT, RIGHT, INTERVAL)), status, _UNKNOWN).astype(np.int64)


def _status(node: Node, scope: Scope) -> Ints:
    if node.kind == "name":  # a status that the fitted rows lacked is still a status
        status = scope.columns[node.value]
    elif not isinstance(status := evaluate(node, scope), Factor):
        status = as_numbers(status, node)
    codes = _status_codes(status)
    scope.refuse(
        codes == _UNKNOWN,
        f"{node.text} is not a censoring status",
        "Use 'left', 'none', 'right' and 'interval'; or -1, 0, 1 and 2; or True for right-censored.",
    )
    return codes


def _event_status(node: Node, scope: Scope) -> Ints:
    """R's coding: 1 or True for an event and 0 for censoring; or, where 2 occurs, 2 and 1."""
    event = numbers(node, scope)
    event = event - scope.learn("code of censoring", lambda: int(event.min() >= 1 and event.max() == 2))
    scope.refuse(
        (event != 0) & (event != 1),
        f"{node.text} is not an event indicator",
        "Use 1 or True for an event and 0 or False for censoring, or a comparison such as status == 2.",
    )
    return np.where(event == 1, EXACT, RIGHT)
