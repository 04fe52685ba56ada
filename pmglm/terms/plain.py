"""Plain terms: a product of expressions, as in `x`, `f` or `a:b`, and an offset."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from pmglm.formula.algebra import Algebra, Product
from pmglm.formula.coding import CodedTerm, Coder
from pmglm.formula.syntax import Node, bind
from pmglm.terms.base import Term


@dataclass(frozen=True)
class Plain(Term):
    """It is what remains of a formula once the other kinds have taken theirs. The intercept is the empty product."""

    product: Product

    @classmethod
    def parse(cls, node: Node, algebra: Algebra) -> Sequence[Self]:
        return [cls(product) for product in algebra.products(node)]

    def reads(self) -> Iterable[tuple[Node, str]]:
        return ((node, "predictor") for node in self.product)

    @property
    def plain(self) -> Product:
        return self.product

    @property
    def precedence(self) -> int:
        return 0

    def columns(self, coder: Coder) -> Iterable[CodedTerm]:
        return [coder.product(self.product)]


@dataclass(frozen=True)
class Offset(Term):
    """`offset(x)`: a column whose coefficient is 1."""

    x: Node

    syntax = ("offset",)
    way_out = "; for the opposite sign write + offset(-x)"

    @classmethod
    def parse(cls, node: Node, algebra: Algebra) -> Sequence[Self]:
        return [cls(*bind(node, "x"))]

    @classmethod
    def withheld(cls, node: Node) -> Iterable[Node]:
        return node.args[-1:]

    def reads(self) -> Iterable[tuple[Node, str]]:
        return [(self.x, "predictor")]

    @property
    def offset(self) -> Node:
        return self.x
