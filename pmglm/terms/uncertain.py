"""Uncertain predictors: `mi(x)`, which is missing on some rows, and `me(x, s)`, which is measured with error.

The term is one ordinary column of x as it was measured. Its coefficient also multiplies the true x's deviation
from that column, which is a latent variable.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from pmglm.errors import PmglmError
from pmglm.formula.algebra import Algebra
from pmglm.formula.coding import CodedTerm, Coder, numeric_columns
from pmglm.formula.syntax import Node, bind
from pmglm.terms.base import Term
from pmglm.terms.measurements import Measurement


@dataclass(frozen=True)
class UncertainTerm(Term):
    call: Node
    x: Node
    error: Node | None = None

    syntax = ("mi", "me")
    way_out = ", since the true value enters a predictor only as a straight line; or fit several imputed tables"

    @classmethod
    def parse(cls, node: Node, algebra: Algebra) -> Sequence[Self]:
        x, *error = bind(node, "x", "s", required=2) if node.calls("me") else bind(node, "x")
        if x.kind != "name":
            raise PmglmError(f"{node.text} needs the name of a column. Compute {x.text} as a column of the table.")
        return [cls(node, x, *error)]

    @classmethod
    def withheld(cls, node: Node) -> Iterable[Node]:
        return node.args

    def reads(self) -> Iterable[tuple[Node, str]]:
        return [(self.x, "predictor"), *([(self.error, "auxiliary")] if self.error else [])]

    @property
    def measurement(self) -> Measurement:
        return Measurement(self.x.value, self.error, self.call.text)

    def columns(self, coder: Coder) -> Iterable[CodedTerm]:
        values = numeric_columns(self.call.text, self.measurement.values(coder.scope), self.x, coder.scope)
        return [coder.code(self.call.text, [(self.x, values)])]
