"""The left-hand side: a value for each row, with its trials or its censoring."""

from dataclasses import dataclass

import numpy as np

from pmglm.arrays import Bools, Floats, Ints
from pmglm.design.records import EXACT, INTERVAL, LEFT, RIGHT, Response
from pmglm.errors import PmglmError
from pmglm.formula.algebra import column_names
from pmglm.formula.expressions import as_numbers, evaluate, finite, numbers, unchecked
from pmglm.formula.factors import Factor, label
from pmglm.formula.scope import Scope
from pmglm.formula.syntax import Node, bind
from pmglm.formula.tables import Values

_STATUS = {"left": LEFT, "none": EXACT, "right": RIGHT, "interval": INTERVAL}
_STATUS |= {str(code): code for code in _STATUS.values()} | {"false": EXACT, "true": RIGHT}
_UNKNOWN = 9


@dataclass(frozen=True)
class Outcome:
    """The expressions that a left-hand side is made of."""

    value: Node
    trials: Node | None = None
    failures: Node | None = None
    status: Node | None = None
    upper: Node | None = None
    event: Node | None = None

    def always_read(self) -> list[Node]:
        """All but the upper end, which only interval rows need."""
        return [node for node in (self.value, self.trials, self.failures, self.status, self.event) if node]


def outcome(left: Node) -> Outcome:
    if left.calls("prop", "p", "proportion"):
        successes, trials = bind(left, "successes", "trials", required=2)
        return Outcome(successes, trials=trials)
    if left.calls("cbind"):
        successes, failures = bind(left, "successes", "failures", required=2)
        return Outcome(successes, failures=failures)
    if left.calls("censored") and len(left.args) > 2:
        lower, upper, status = bind(left, "lower", "upper", "status", required=3)
        return Outcome(lower, status=status, upper=upper)
    if left.calls("censored"):
        value, status = bind(left, "y", "status", required=2)
        return Outcome(value, status=status)
    if left.calls("Surv"):
        time, event = bind(left, "time", "event", required=2)
        return Outcome(time, event=event)
    if left.kind == "|" and left.args[1].calls("trials", "cens", "weights"):
        raise PmglmError(
            f"{left.text} is brms's notation. Write prop(y, n) for trials, censored(y, status) for "
            "censoring, or pass weights='column'."
        )
    return Outcome(left)


def response(parts: Outcome, scope: Scope) -> Response:
    """As much of the response as the rows' columns give."""

    def given(*nodes: Node) -> bool:
        return all(name in scope.columns for name in column_names(nodes))

    name = parts.value.text
    trials = counts(parts.trials, "trials", scope) if parts.trials and given(parts.trials) else None
    if not given(*parts.always_read()):
        levels, ordered = scope.learnt.get("response", (None, False))
        return Response(name, scope.index, None, levels and tuple(levels), ordered, trials)
    if parts.failures:
        successes = counts(parts.value, "successes", scope)
        return Response(name, scope.index, successes, trials=successes + counts(parts.failures, "failures", scope))
    if trials is not None:
        successes = counts(parts.value, "successes", scope)
        way_out = "Write prop(successes, trials), or cbind(successes, failures)."
        scope.refuse(successes > trials, f"{name} exceeds the number of trials", way_out)
        return Response(name, scope.index, successes, trials=trials)
    if parts.status:
        return _censored(parts, _status(parts.status, scope), scope)
    if parts.event:
        return _censored(parts, _event_status(parts.event, scope), scope)
    value = evaluate(parts.value, scope)
    if isinstance(value, Factor):
        values, levels, ordered = value.codes.astype(np.float64), value.levels, value.order != "text"
    elif value.dtype == bool:
        level = label(parts.value.value)
        levels = (f"not {level}", level) if parts.value.kind == "level" else ("False", "True")
        values, ordered = value.astype(np.float64), True
    else:
        return Response(name, scope.index, finite(as_numbers(value, parts.value), name, scope))
    scope.learn("response", lambda: [list(levels), ordered])
    return Response(name, scope.index, values, levels, ordered)


def counts(node: Node, what: str, scope: Scope) -> Floats:
    """Whole numbers from 0 up. Rounding error, as in a proportion times its trials, is forgiven."""
    values = numbers(node, scope)
    whole = np.rint(values) + 0.0
    scope.refuse(
        (whole < 0) | (np.abs(values - whole) > 1e-9),
        f"{node.text} is negative or not a whole number",
        f"The {what} must be counts: 0, 1, 2 and so on.",
    )
    return whole


def interval_rows(status: Values) -> Bools:
    return _status_codes(status) == INTERVAL


def _status_codes(status: Values) -> Ints:
    if isinstance(status, Factor):
        codes = [_STATUS.get(level.strip().lower(), _UNKNOWN) for level in status.levels + status.unseen]
        return np.array([*codes, _UNKNOWN])[status.codes]
    return np.where(np.isin(status, (LEFT, EXACT, RIGHT, INTERVAL)), status, _UNKNOWN).astype(np.int64)


def _censored(parts: Outcome, censoring: Ints, scope: Scope) -> Response:
    name, interval = parts.value.text, censoring == INTERVAL
    upper = parts.upper if parts.upper and set(column_names([parts.upper])) <= set(scope.columns) else None
    if upper is None or not interval.any():
        scope.refuse(interval, "An interval has no upper end", "Write censored(lower, upper, status).")
        values = numbers(parts.value, scope)
        return Response(name, scope.index, values, censoring=censoring, upper=values)
    low, high = unchecked(parts.value, scope), unchecked(upper, scope)
    left, right = interval & (low == -np.inf), interval & (high == np.inf)
    scope.refuse(left & right, "An interval is infinite at both ends", "It says nothing: leave those rows out.")
    censoring, interval = np.select([left, right], [LEFT, RIGHT], censoring), interval & ~left & ~right
    values = finite(np.where(left, high, low), name, scope)
    ends = finite(np.where(interval, high, values), upper.text, scope)
    scope.refuse(
        interval & (ends <= values),
        f"{upper.text} is not above {name}",
        "An interval needs its lower end first; an exact value has the status 'none'.",
    )
    return Response(name, scope.index, values, censoring=censoring, upper=ends)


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
