"""A left-hand side, parsed, and its evaluation on one set of rows."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from typing import Self

import numpy as np

from pmglm.arrays import Bools
from pmglm.design.layouts import Response
from pmglm.design.responses.base import Columns, RowData
from pmglm.design.responses.registry import KINDS
from pmglm.errors import PmglmError
from pmglm.formula.algebra import column_names
from pmglm.formula.expressions import as_numbers, evaluate, finite
from pmglm.formula.factors import Factor, label
from pmglm.formula.scope import Scope
from pmglm.formula.syntax import Node
from pmglm.formula.table import Values


@dataclass(frozen=True)
class Outcome:
    """The value's expression, and the per-row data that go with it, innermost first."""

    value: Node
    parts: tuple[RowData, ...] = ()

    @classmethod
    def parse(cls, left: Node, kinds: Iterable[type[RowData]] = KINDS) -> Self:
        for kind in kinds:
            if left.calls(*kind.functions):
                value, parts = kind.parse(left)
                inner = cls.parse(value, kind.encloses)
                return cls(inner.value, (*inner.parts, *parts))
        if left.kind == "|" and left.args[1].calls("trials", "cens", "weights"):
            raise PmglmError(
                f"{left.text} is brms's notation. Write prop(y, n) for trials, censored(y, status) for "
                "censoring, or pass weights='column'."
            )
        if left.kind == "|" and left.args[1].calls("trunc"):
            raise PmglmError(f"{left.text} is brms's notation. Write truncated(y, lb=, ub=).")
        if left.kind == "|" and left.args[1].calls("se"):
            raise PmglmError(f"{left.text} is brms's notation. Write se(y, s), or se(y, s, sigma=True).")
        return cls(left)

    def always_read(self) -> list[Node]:
        """The expressions without which a row has no response."""
        return [self.value, *(node for part in self.parts for node in (*part.known(), *part.observed()))]

    def optional(self) -> list[Node]:
        """The expressions that only some rows need."""
        return [node for part in self.parts for node in part.optional()]

    def needs_optional(self, table: Mapping[str, Values]) -> Bools:
        """The rows that do."""
        return reduce(np.logical_or, (part.needs_optional(table) for part in self.parts), np.array(False))

    def known_columns(self) -> tuple[str, ...]:
        """The table's columns that a prediction reads."""
        return column_names(node for part in self.parts for node in part.known())

    def staying_columns(self) -> tuple[str, ...]:
        """Those of them that effects and curves read too."""
        return column_names(node for part in self.parts if part.stays for node in part.known())

    def read_staying(self, scope: Scope) -> Response:
        """No response, and only the per-row data that stay."""
        blank = self.read(replace(scope, columns={}))
        kept = (part for part in self.parts if part.stays and set(column_names(part.known())) <= set(scope.columns))
        return replace(blank, columns={k: v for part in kept for k, v in part.read_known(scope).items()})

    def holds_keywords(self, node: Node) -> bool:
        """Whether this very expression is a bare column of some kind's own words."""
        return node.kind == "name" and any(node is other for part in self.parts for other in part.keywords())

    def read(self, scope: Scope) -> Response:
        """As much of the response as the rows' columns give."""

        def given(nodes: Iterable[Node]) -> bool:
            return all(name in scope.columns for name in column_names(nodes))

        known: Columns = {}
        for part in self.parts:
            if given(part.known()):
                known |= part.read_known(scope)
        if not given(self.always_read()):
            levels, ordered = scope.learnt.get("response", (None, False))
            return Response(self.value.text, scope.index, None, levels and tuple(levels), ordered, known, self.parts)
        response = self._values(scope)
        for part in self.parts:
            known |= part.read_observed(scope)
        response = replace(response, columns={**response.columns, **known}, declared=self.parts)
        for part in self.parts:
            part.check(response, scope)
        return response

    def _values(self, scope: Scope) -> Response:
        for part in self.parts:
            if found := part.read_value(self.value, scope):
                return Response(self.value.text, scope.index, found[0], columns=found[1])
        return _plain(self.value, scope)


def _plain(node: Node, scope: Scope) -> Response:
    """Numbers, or the codes of categories."""
    name = node.text
    value = evaluate(node, scope)
    if isinstance(value, Factor):
        values, levels, ordered = value.codes.astype(np.float64), value.levels, value.order != "text"
        ordered &= len(levels) < 3 or not value.only_alphabetical
    elif value.dtype == bool:
        level = label(node.value)
        levels = (f"not {level}", level) if node.kind == "level" else ("False", "True")
        values, ordered = value.astype(np.float64), True
    else:
        return Response(name, scope.index, finite(as_numbers(value, node), name, scope))
    _, ordered = scope.learn("response", lambda: [list(levels), ordered])
    return Response(name, scope.index, values, levels, ordered)
