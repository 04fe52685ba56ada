"""One right-hand side: its terms, and their matrices on some rows with the layout that names them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from pmglm.arrays import Ints
from pmglm.design.layouts import Layout, Predictor
from pmglm.design.scale import Scale
from pmglm.design.varying import WAY_OUT, Varying
from pmglm.errors import PmglmError
from pmglm.formula.algebra import Algebra, column_names, term_name
from pmglm.formula.coding import CodedTerm, Coder
from pmglm.formula.derivatives import derivative
from pmglm.formula.expressions import numbers
from pmglm.formula.matrices import Span, assemble, differentiate, require_finite_slope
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
    left_out: tuple[Plain, ...] = ()  # and so are these terms' columns, which another side holds
    scale: Scale | None = None  # if its parameter is one

    @classmethod
    def parse(cls, right: Node, text: str, dot: Sequence[str], absorbed: bool) -> "Side":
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
        others = others if plain else [term.without_plain_terms() for term in others]
        unique = {frozenset(product): product for product in reversed(plain)}
        ordered = sorted(dict.fromkeys(unique[frozenset(product)] for product in plain), key=len)
        return cls(text, (*map(Plain, ordered), *others), absorbed)

    def split(self) -> tuple["Side", "Side | None"]:
        """The side without its terms that have a coefficient for each cutpoint, and a side of those alone, if any."""
        if not (specific := {frozenset(product) for term in self.terms for product in term.by_cutpoint()}):
            return self, None
        plain = tuple(term for term in self.terms if isinstance(term, Plain))
        theirs = tuple(term for term in plain if frozenset(term.product) in specific)
        ours = tuple(term for term in plain if term not in theirs)
        return replace(self, left_out=theirs), replace(self, terms=plain, left_out=ours)

    @property
    def is_plain(self) -> bool:
        """Whether it has only ordinary coefficients and offsets, as a model with a maximum likelihood does."""
        return all(isinstance(term, Plain | Offset) or term.by_cutpoint() for term in self.terms)

    def _kept(self, coded: Sequence[CodedTerm]) -> tuple[list[CodedTerm], Ints | slice]:
        """The terms that are not left out, and their columns."""
        if not self.left_out:
            return list(coded[self.absorbed :]), slice(self.absorbed, None)
        names = {term_name(term.product) for term in (Plain(()), *self.left_out)}
        kept = [term.name not in names or term.owner is not None for term in coded]
        return list(compress(coded, kept)), np.flatnonzero(np.repeat(kept, [term.width for term in coded]))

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

    def evaluate(self, scope: Scope, *, dense_only: bool = False) -> tuple[Layout, Predictor]:
        self._check_tensors(scope)
        coder = Coder(scope)
        coded = self._coded(coder)
        x, labels, spans = assemble(coded, coder)
        coded, kept = self._kept(coded)
        if self.absorbed:
            x, (labels, spans) = np.asfortranarray(x[:, kept]), _among(np.arange(len(labels))[kept], labels, spans)
        offsets = [term.offset for term in self.terms if term.offset]
        varying = Varying.of(coded, x, offsets, scope)
        x = self.scale.from_origin(x, scope) if self.scale else x
        known = [numbers(node, scope) for node in offsets if not scope.varies(node)]
        offset = np.sum(known, axis=0) if known else None
        found = {k: pair for k, term in enumerate(self.terms) if not dense_only and (pair := term.lookup(coder))}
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
        x = differentiate(self._kept(self._coded(Coder(scope)))[0], column, scope)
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


def _among(kept: Ints, labels: Sequence[str], spans: Sequence[Span]) -> tuple[tuple[str, ...], tuple[Span, ...]]:
    """The labels and spans of a matrix that has only these columns, which are whole terms."""
    places = {j: k for k, j in enumerate(kept.tolist())}
    own = (span for span in spans if span.start in places)
    moved = (replace(span, start=places[span.start], stop=places[span.stop - 1] + 1) for span in own)
    return tuple(labels[j] for j in places), tuple(moved)
