"""`cs(x)`: in an ordinal model, a coefficient for each cutpoint in place of one for them all."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from pmglm.errors import PmglmError
from pmglm.formula.algebra import Algebra, Product
from pmglm.formula.syntax import Node, bind
from pmglm.terms.base import Term


@dataclass(frozen=True)
class Specific(Term):
    """Its columns are those of a plain term, coded beside the formula's others. `x + cs(x)` is `cs(x)`."""

    product: Product

    syntax = ("cs",)
    way_out = "; for an interaction write cs(a:b)"

    @classmethod
    def parse(cls, node: Node, algebra: Algebra) -> Sequence[Self]:
        products = algebra.products(*bind(node, "x"))
        algebra.require_plain(products, "inside cs()")
        if not products or not all(products):
            raise PmglmError(f"{node.text} needs predictors alone: each cutpoint is already an intercept. Write cs(x).")
        return [cls(product) for product in products]

    def reads(self) -> Iterable[tuple[Node, str]]:
        return ((node, "predictor") for node in self.product)

    def needs(self) -> Iterable[Product]:
        return [self.product]

    def by_cutpoint(self) -> Iterable[Product]:
        return [self.product]
