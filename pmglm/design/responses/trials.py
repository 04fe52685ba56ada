"""Successes out of a number of trials: `prop(successes, trials)` and `cbind(successes, failures)`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from pmglm.arrays import Floats, Real
from pmglm.design.layouts import Response
from pmglm.design.responses.base import Columns, Data, RowData, counts
from pmglm.design.responses.category_counts import CategoryCounts
from pmglm.formula.scope import Scope
from pmglm.formula.syntax import Node, bind


@dataclass(frozen=True)
class Trials(RowData):
    addends: tuple[tuple[Node, str], ...]  # the counts whose sum is the trials, each with what it counts

    columns = ("trials",)
    functions = ("prop", "p", "proportion", "cbind")
    unit = "trial"
    unit_row: ClassVar[Mapping[str, float]] = {"trials": 1.0}

    @classmethod
    def parse(cls, call: Node) -> tuple[Node, tuple[RowData, ...]]:
        if call.calls("cbind") and len(call.args) > 2:
            return CategoryCounts.parse(call)
        if call.calls("cbind"):
            successes, failures = bind(call, "successes", "failures", required=2)
            return successes, (cls(((successes, "successes"), (failures, "failures"))),)
        successes, trials = bind(call, "successes", "trials", required=2)
        return successes, (cls(((trials, "trials"),)),)

    def known(self) -> tuple[Node, ...]:
        return tuple(node for node, _ in self.addends)

    def read_known(self, scope: Scope) -> Columns:
        first, *others = (counts(node, what, scope) for node, what in self.addends)
        return {"trials": sum(others, first)}

    def read_value(self, value: Node, scope: Scope) -> tuple[Floats, Columns]:
        return counts(value, "successes", scope), {}

    def check(self, response: Response, scope: Scope) -> None:
        scope.refuse(
            np.less(response.columns["trials"], np.asarray(response.values)),
            f"{response.name} exceeds the number of trials",
            "Write prop(successes, trials), or cbind(successes, failures).",
        )

    @staticmethod
    def not_taken(response: str, family: str) -> str:
        return (
            f"The response {response!r} has trials, which the {family} family does not take. "
            "Use family='binomial' or 'beta_binomial'."
        )

    @staticmethod
    def lacking(family: str) -> str:
        return (
            f"The {family} family needs the trials on every row, new rows too: "
            "write the response as prop(successes, trials) or cbind(successes, failures)."
        )

    @staticmethod
    def units(data: Data) -> Real:
        return data["trials"]

    @staticmethod
    def ceiling(data: Data) -> Real:
        return data["trials"]
