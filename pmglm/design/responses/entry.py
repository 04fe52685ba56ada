"""Late entry, `Surv(start, stop, event)`: a row is in the table only because its time exceeded `start`."""

from dataclasses import dataclass

import numpy as np

from pmglm.arrays import Floats, Real
from pmglm.design.layouts import Response
from pmglm.design.responses.base import Columns, Data, RowData
from pmglm.formula.expressions import numbers
from pmglm.formula.scope import Scope
from pmglm.formula.syntax import Node


@dataclass(frozen=True)
class Entry(RowData):
    """It says how a time was seen, so a row that is to be predicted has none, and starts from the beginning."""

    start: Node

    columns = ("entry",)
    hides_value = True

    def observed(self) -> tuple[Node, ...]:
        return (self.start,)

    def read_observed(self, scope: Scope) -> Columns:
        return {"entry": numbers(self.start, scope)}

    def check(self, response: Response, scope: Scope) -> None:
        scope.refuse(
            response.columns["entry"] >= np.asarray(response.values),
            f"{self.start.text} is not before {response.name}",
            "Write Surv(start, stop, event). A row with no time at risk says nothing: lengthen it or leave it out.",
        )

    @staticmethod
    def lacking(family: str) -> str:
        return "A model with late entry needs the response Surv(start, stop, event)."

    @staticmethod
    def floor(data: Data) -> Real:
        return data["entry"]

    @staticmethod
    def event_columns(data: Data) -> Data:
        return {"entry": data["entry"]}

    @staticmethod
    def tallies(data: Data, weights: Floats) -> dict[str, float]:
        return {"Entered late": float(weights @ (data["entry"] != 0))}
