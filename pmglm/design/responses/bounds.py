"""Samples cut by design, `truncated(y, lb=, ub=)`: a value outside its bounds would have left no row."""

from dataclasses import dataclass

import numpy as np

from pmglm.arrays import Floats, Real
from pmglm.design.layouts import Response
from pmglm.design.responses.base import Columns, Data, RowData
from pmglm.design.responses.censoring import LEFT, RIGHT, Censoring
from pmglm.errors import PmglmError
from pmglm.formula.expressions import unchecked
from pmglm.formula.scope import Scope
from pmglm.formula.syntax import Node, bind

_NO_ROW = "Truncation means that such a row could not be in the table. Mend the bound, or leave those rows out."


def _bound(node: Node | None, missing: float, scope: Scope) -> Floats:
    if node is None:
        return np.full(len(scope.index), missing)
    values = np.array(unchecked(node, scope), dtype=float)
    way_out = f"Where a row has no such bound, give it {missing}."
    scope.refuse(np.isnan(values) | (values == -missing), f"The bound {node.text} is undefined", way_out)
    return values


@dataclass(frozen=True)
class Bounds(RowData):
    """The column "lb" is minus infinity where there is no lower bound. Both bounds are values that y can take."""

    lower: Node | None
    upper: Node | None

    columns = ("lb",)
    functions = ("truncated",)
    encloses = (Censoring,)
    stays = True

    @classmethod
    def parse(cls, call: Node) -> tuple[Node, tuple[RowData, ...]]:
        value, lower, upper = bind(call, "y", "lb", "ub")
        if lower is None and upper is None:
            raise PmglmError(f"{call.text} has no bound. Give lb=, ub= or both, as in truncated({value.text}, lb=0).")
        if value.calls("Surv") and len(value.args) > 2:
            raise PmglmError(f"{call.text} is truncated twice. Write truncated(Surv(stop, event), lb=start, ub=...).")
        return value, (cls(lower, upper), *([] if upper is None else [UpperBound()]))

    def known(self) -> tuple[Node, ...]:
        return tuple(node for node in (self.lower, self.upper) if node is not None)

    def read_known(self, scope: Scope) -> Columns:
        low = _bound(self.lower, -np.inf, scope)
        if self.upper is None:
            return {"lb": low}
        high = _bound(self.upper, np.inf, scope)
        scope.refuse(low > high, "The lower bound is above the upper", "Write truncated(y, lb=least, ub=greatest).")
        return {"lb": low, "ub": high}

    def check(self, response: Response, scope: Scope) -> None:
        if response.levels is not None:  # the family refuses categories
            return
        y, columns, name = np.asarray(response.values), response.columns, response.name
        low, high, how = columns["lb"], columns.get("ub", np.inf), columns.get("censoring", 0)
        if self.lower is not None:
            scope.refuse(y < low, f"{name} is below its lower bound, {self.lower.text},", _NO_ROW)
        if self.upper is not None:
            scope.refuse(y > high, f"{name} is above its upper bound, {self.upper.text},", _NO_ROW)
        beyond = (y == low) & (how == LEFT) | (y == high) & ((how == RIGHT) | (columns.get("upper", y) > y))
        scope.refuse(beyond, f"{name} is censored to values beyond its bounds", _NO_ROW)

    @staticmethod
    def lacking(family: str) -> str:
        return (
            "A truncated response needs its bounds on every row, new rows too. Add those columns, "
            "with -inf and inf to ask about the response before truncation."
        )

    @staticmethod
    def floor(data: Data) -> Real:
        return data["lb"]


@dataclass(frozen=True)
class UpperBound(RowData):
    """The column "ub", which `Bounds` reads. It is a kind apart so that a model without it does not pay for it."""

    columns = ("ub",)
    stays = True

    @staticmethod
    def ceiling(data: Data) -> Real:
        return data["ub"]
