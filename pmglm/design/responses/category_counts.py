"""Counts of three or more categories: `cbind(a, b, c)`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from pmglm.arrays import Floats, Real
from pmglm.design.responses.base import Columns, Data, RowData, counts
from pmglm.errors import PmglmError, listing
from pmglm.formula.scope import Scope
from pmglm.formula.syntax import Node

_COUNT_OF = "count of "


@dataclass(frozen=True)
class CategoryCounts(RowData):
    """The row's value is its total. Each category's count comes with it, as a column that is named for it."""

    categories: tuple[Node, ...]

    columns = ("total",)
    unit = "trial"
    unit_row: ClassVar[Mapping[str, float]] = {"total": 1.0}

    @classmethod
    def parse(cls, call: Node) -> tuple[Node, tuple[RowData, ...]]:
        names = [_name(node) for node in call.args]
        if repeated := [repr(name) for name in dict.fromkeys(names) if names.count(name) > 1]:
            raise PmglmError(f"{call.text} has {listing(repeated)} more than once. Give each category one column.")
        return call, (cls(call.args),)

    def known(self) -> tuple[Node, ...]:
        return self.categories

    def read_known(self, scope: Scope) -> Columns:
        found = {_COUNT_OF + _name(node): counts(node, "columns of cbind()", scope) for node in self.categories}
        return {"total": np.sum(list(found.values()), axis=0), **found}

    def read_value(self, value: Node, scope: Scope) -> tuple[Floats, Columns]:
        return self.read_known(scope)["total"], {}

    @staticmethod
    def by_category(columns: Mapping[str, Floats]) -> Columns:
        """The counts among a response's columns, in the order written."""
        return {name.removeprefix(_COUNT_OF): x for name, x in columns.items() if name.startswith(_COUNT_OF)}

    @staticmethod
    def not_taken(response: str, family: str) -> str:
        return (
            f"The response {response} has counts of several categories, which the {family} family does not take. "
            "Use family='multinomial'; or, for successes in trials, write cbind(successes, failures)."
        )

    @staticmethod
    def lacking(family: str) -> str:
        return (
            f"The {family} family needs a count of each of three or more categories, written as cbind(a, b, c). "
            "For one category on each row use family='categorical', and for two counts family='binomial'."
        )

    @staticmethod
    def units(data: Data) -> Real:
        return data["total"]

    @staticmethod
    def event_columns(data: Data) -> Data:
        return {name: column for name, column in data.items() if name.startswith(_COUNT_OF)}


def _name(node: Node) -> str:
    return node.value if node.kind == "name" else node.text
