"""Smooths, `s(x)`, in mixed-model form: an ordinary straight line, and for each curve a run of penalised columns."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np

from pmglm.arrays import Floats
from pmglm.errors import PmglmError
from pmglm.formula import bases, limits
from pmglm.formula.algebra import Algebra, Product, column_names
from pmglm.formula.coding import CodedTerm, Coder, Columns, numeric_columns
from pmglm.formula.derivatives import derivative
from pmglm.formula.expressions import as_factor, centred, distinct_values, evaluate, numbers
from pmglm.formula.factors import Factor
from pmglm.formula.matrices import Span
from pmglm.formula.scope import Scope
from pmglm.formula.syntax import Node, bind, whole_number
from pmglm.terms.base import Curve, Site, Term
from pmglm.terms.blocks import Block, LevelBlock
from pmglm.terms.variables import Variable

DEFAULT_KNOTS = 10
_SIZE = 2.5  # the prior mean of a curve's sd, in units


@dataclass(frozen=True)
class Smooth(Term):
    call: Node
    x: Node
    k: Node | None
    by: Node | None

    syntax = ("s",)
    way_out = "; for a curve per level write s(x, by=g)"

    @classmethod
    def parse(cls, node: Node, algebra: Algebra) -> Sequence[Self]:
        smooth = cls(node, *bind(node, "x", "k", "by"))
        if smooth.k is not None and smooth.k.kind == "name":
            x, other = smooth.x.text, smooth.k.text
            raise PmglmError(
                f"In {node.text}, a smooth has one variable and k is a number. "
                f"Write s({x}) + s({other}), s({x}, by={other}) or s({x}, k=10)."
            )
        return [smooth]

    def reads(self) -> Iterable[tuple[Node, str]]:
        return [(self.x, "predictor")]

    def needs(self) -> Iterable[Product]:
        """The curves are centred, so their heights need a term."""
        return [(self.by,)] if self.by else []

    @property
    def precedence(self) -> int:
        return 2 if self.by else 1

    def columns(self, coder: Coder) -> Iterable[CodedTerm]:
        """The straight line. The coder takes it for x, so it is left out where x is a term."""
        name = f"s({self.x.text})[linear]"
        line = (self.x, numeric_columns(name, centred(self.x, coder.scope), self.x, coder.scope))
        if self.by is None:
            return [coder.code(name, [line])]
        return [coder.code(f"{name}:{self.by.text}", [line, (self.by, coder.value(self.by))])]

    def penalised(self, scope: Scope) -> Iterable[CodedTerm]:
        name, x = f"s({self.x.text})", numbers(self.x, scope)
        if self.by is None:
            return [self._curve(name, x, np.ones_like(x), scope)]
        name, by = f"{name}:{self.by.text}", evaluate(self.by, scope)
        if not isinstance(by, Factor) and by.dtype != bool:
            return [self._curve(name, x, numbers(self.by, scope), scope)]
        factor = as_factor(self.by, scope)
        if len(factor.levels) > limits.BASIS_SIZE:
            raise PmglmError(
                f"{self.call.text} asks for {len(factor.levels):,} curves; the limit is {limits.BASIS_SIZE}. "
                f"Use one curve and a group term, as in (1 | {self.by.text})."
            )
        return [
            self._curve(f"{name}[{level}]", x, factor.codes == code, scope, level)
            for code, level in enumerate(factor.levels)
        ]

    def _curve(self, name: str, x: Floats, by: np.ndarray, scope: Scope, level: str = "") -> CodedTerm:
        """The wiggly part of `by * f(x)`, where `by` is ones, a number, or the indicator of a level."""
        k = whole_number(self.k, self.call, 3) if self.k else None

        def compute() -> Floats:
            frequencies = np.ones_like(x) if scope.weights is None else scope.weights
            values, weights = distinct_values(x, frequencies * by * by, k or 3, name)
            rows = weights.sum() if level else frequencies.sum()
            return bases.learn_wiggles(values, weights, k or min(DEFAULT_KNOTS, len(values)), rows)

        spline = np.array(scope.learn(f"{self.call.key} {level}", compute))
        basis = cache(lambda order: bases.natural_splines(x, spline[:, 0], spline[:, 1:], order))

        def slope(j: int, column: str) -> Floats:
            of_by = derivative(self.by, column, scope) if self.by else 0.0
            return basis(1)[:, j] * derivative(self.x, column, scope) * by + basis(0)[:, j] * of_by

        columns = Columns([f"{name}[{j}]" for j in range(spline.shape[1] - 1)], lambda j: basis(0)[:, j] * by, slope)
        return CodedTerm(name, (self.x, self.by) if self.by else (self.x,), [[columns]])

    def blocks(self, site: Site) -> Iterable[Block]:
        """Each curve has independent coefficients with one sd."""
        for span in site.spans:
            name, numbering = site.prefix + span.name, tuple(map(str, range(len(span.columns))))
            yield LevelBlock(
                hypers=(site.sd(f"sd({name})", _SIZE * site.unit),),
                variables=(Variable.by_level(name, f"{name}_basis", numbering),),
                columns=tuple(span.columns),
            )

    def curve(self, spans: Sequence[Span]) -> Curve:
        name = f"s({self.x.text})"
        series = tuple(
            (span.name.removeprefix(f"{name}:{self.by.text}" if self.by else name)[1:-1], span) for span in spans
        )
        return Curve(self.call.text, (self.call.text, name, *column_names([self.x])), self.x, self.by, series)
