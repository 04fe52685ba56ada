"""One right-hand side: its terms, and their matrices on some rows with the layout that names them."""

from dataclasses import dataclass, replace

import numpy as np

from pmglm.design.layouts import Layout, Predictor
from pmglm.design.varying import WAY_OUT, Varying
from pmglm.errors import PmglmError
from pmglm.formula.algebra import Algebra, column_names
from pmglm.formula.coding import CodedTerm, Coder
from pmglm.formula.derivatives import derivative
from pmglm.formula.expressions import numbers
from pmglm.formula.matrices import assemble, differentiate, require_finite_slope
from pmglm.formula.scope import Scope
from pmglm.formula.syntax import Node
from pmglm.terms import Term, registry
from pmglm.terms.plain import Offset, Plain


@dataclass(frozen=True)
class Side:
    """A right-hand side, multiplied out. The plain terms come first, by degree, and then the others as written."""

    text: str
    terms: tuple[Term, ...]
    absorbed: bool  # it is coded and checked with an intercept, and that column is then left out

    @classmethod
    def parse(cls, right: Node, text: str, dot: tuple[str, ...], absorbed: bool) -> "Side":
        """`.` stands for those of `dot` that no term withholds, as an offset does its own."""
        kinds = {word: kind for kind in registry.KINDS for word in kind.syntax}
        ways_out = {word: kind.way_out for word, kind in kinds.items()}
        written = filter(Algebra((), ways_out).stands_alone, right.walk())
        taken = column_names(part for node in written for part in kinds[node.head].withheld(node))
        algebra = Algebra([name for name in dot if name not in taken], ways_out)
        products = algebra.products(right, intercept=True)
        others = [term for node in tuple(algebra.met) for term in kinds[node.head].parse(node, algebra)]
        plain = [product for product in products if not any(map(algebra.stands_alone, product))]
        plain += [()] * absorbed + [product for term in others for product in term.needs()]
        unique = {frozenset(product): product for product in reversed(plain)}
        ordered = sorted(dict.fromkeys(unique[frozenset(product)] for product in plain), key=len)
        return cls(text, (*map(Plain, ordered), *others), absorbed)

    def _coded(self, coder: Coder) -> list[CodedTerm]:
        """The dense columns, term by term. Penalised ones come last, and know their owner."""
        coded = [item for term in sorted(self.terms, key=lambda term: term.precedence) for item in term.columns(coder)]
        return coded + [
            replace(item, owner=k) for k, term in enumerate(self.terms) for item in term.penalised(coder.scope)
        ]

    def _check_tensors(self, scope: Scope) -> None:
        for term in (term for term in self.terms if not isinstance(term, Plain | Offset)):
            for node in (node for node, _ in term.reads() if scope.varies(node)):
                kind = f"{term.syntax[0]}()" if term.syntax[0].isidentifier() else "a group term"
                raise PmglmError(f"{node.text} is a tensor, so it cannot stand in {kind}. {WAY_OUT}")

    def evaluate(self, scope: Scope) -> tuple[Layout, Predictor]:
        self._check_tensors(scope)
        coder = Coder(scope)
        coded = self._coded(coder)
        x, labels, spans = assemble(coded, coder)
        if self.absorbed:
            x, labels = x[:, 1:], labels[1:]
            spans = tuple(replace(span, start=span.start - 1, stop=span.stop - 1) for span in spans[1:])
        offsets = [term.offset for term in self.terms if term.offset]
        varying = Varying.of(coded[self.absorbed :], x, offsets, scope)
        known = [numbers(node, scope) for node in offsets if not scope.varies(node)]
        offset = np.sum(known, axis=0) if known else None
        found = {k: pair for k, term in enumerate(self.terms) if (pair := term.lookup(coder))}
        layout = Layout(
            formula=self.text,
            labels=labels,
            terms=self.terms,
            spans=spans,
            lookups=tuple(levels for levels, _ in found.values()),
            owners=tuple(found),
            offsets=tuple(node.text for node in offsets),
            intercept=Plain(()) in self.terms and not self.absorbed,
        )
        return layout, Predictor(x, offset, tuple(rows for _, rows in found.values()), varying)

    @np.errstate(all="ignore")  # what is not finite is refused by name
    def slopes(self, layout: Layout, values: Predictor, column: str, scope: Scope) -> Predictor:
        """`values` with each number replaced by its derivative by a column of the table."""
        if text := layout.stepwise.get(column):
            raise PmglmError(
                f"{text} has an effect for each value of {column!r}, and so no slope. "
                "Compare chosen values with values=, or pass step=."
            )
        x = differentiate(self._coded(Coder(scope)), column, scope)[:, self.absorbed :]
        offset = np.zeros(len(x))
        for node in (term.offset for term in self.terms if term.offset and not scope.varies(term.offset)):
            offset += derivative(node, column, scope)
            require_finite_slope(offset, node.text, column, scope)
        lookups = tuple(
            replace(rows, x=self.terms[owner].lookup_slopes(rows, column, scope))
            for owner, rows in zip(layout.owners, values.lookups, strict=True)
        )
        return Predictor(
            x, offset if offset.any() else None, lookups, values.varying and values.varying.slopes(x, column)
        )
