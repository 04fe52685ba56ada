"""Turning terms into columns: which factors lose a level, and the products that fill the matrix."""

import itertools
import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from pmglm.errors import PmglmError
from pmglm.formula.algebra import Product, term_name
from pmglm.formula.derivatives import derivative
from pmglm.formula.expressions import evaluate, finite
from pmglm.formula.factors import Factor
from pmglm.formula.scope import Scope
from pmglm.formula.syntax import Node


@dataclass(frozen=True, eq=False)
class Columns:
    """The columns of one variable, each made only when it is asked for."""

    labels: Sequence[str]
    column: Callable[[int], Any]
    slope: Callable[[int, str], Any] = lambda j, name: 0.0  # a column's derivative by a column of the table


@dataclass(frozen=True, eq=False)
class CodedTerm:
    name: str
    variables: tuple[Node, ...]
    pieces: list[list[Columns]]  # each piece gives every product of one column from each of its variables
    owner: int | None = None  # see `Span`
    notes: Any = None  # likewise

    @property
    def width(self) -> int:
        return sum(math.prod(len(part.labels) for part in piece) for piece in self.pieces)

    def choices(self) -> Iterator[list[tuple[Columns, int]]]:
        """For each column, the variables' columns whose product it is."""
        for piece in self.pieces:
            for choice in itertools.product(*(range(len(part.labels)) for part in piece)):
                yield list(zip(piece, choice, strict=True))

    def columns(self) -> Iterator[tuple[str, list[Any]]]:
        """Each column's label, and the arrays whose product it is."""
        for chosen in self.choices():
            label = ":".join(part.labels[j] for part, j in chosen)
            yield label or self.name, [part.column(j) for part, j in chosen]


def numeric_columns(text: str, values: Any, node: Node, scope: Scope) -> Columns:
    """The columns of an expression, whose `values` may have been centred."""
    slopes = cache(lambda name: np.broadcast_to(derivative(node, name, scope), values.shape))
    if values.ndim == 1:
        return Columns([text], lambda _: values, lambda _, name: slopes(name))
    labels = [f"{text}[{j}]" for j in range(values.shape[1])]
    return Columns(labels, lambda j: values[:, j], lambda j, name: slopes(name)[:, j])


class Coder:
    """Codes the terms of one matrix in turn, each with just the columns that earlier terms do not span.

    The indicators of a:b span four parts: 1, the contrasts of a, those of b, and their products. A term
    takes the parts that no earlier term with the same numeric variables took, and joins two parts that
    differ by one factor into one, where that factor keeps all its levels.
    """

    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.values: dict[Node, Factor | Columns] = {}
        self._taken: set[Hashable] = set()

    def take(self, part: Hashable) -> bool:
        """Whether no earlier term has taken this part of the predictor. From now on one has."""
        free = part not in self._taken
        self._taken.add(part)
        return free

    def product(self, product: Product) -> CodedTerm:
        """The plain term that multiplies these expressions."""
        return self.code(term_name(product), [(node, self.value(node)) for node in product])

    def value(self, node: Node) -> Factor | Columns:
        if self.scope.varies(node):  # see `design.varying`
            return Columns([node.text], lambda _: np.ones(len(self.scope.index)))
        if node not in self.values:
            value = evaluate(node, self.scope)
            if not isinstance(value, Factor):
                self.values[node] = numeric_columns(node.text, finite(value, node.text, self.scope), node, self.scope)
            elif len(value.levels) > 1:
                self.values[node] = value
            else:
                raise PmglmError(
                    f"{node.text} is constant: its only level is {value.levels[0]!r}. Remove it from the formula."
                )
        return self.values[node]

    def code(self, name: str, variables: Sequence[tuple[Node, Factor | Columns]]) -> CodedTerm:
        factors = [node for node, value in variables if isinstance(value, Factor)]
        numeric = frozenset(node for node, value in variables if isinstance(value, Columns))
        parts: list[tuple[frozenset[Node], frozenset[Node]]] = []  # factors as contrasts, and in full
        for size in range(len(factors) + 1):
            for subset in map(frozenset, itertools.combinations(factors, size)):
                if self.take(numeric | subset):
                    parts.append((subset, frozenset()))
        for node in factors:
            for contrasts, full in [part for part in parts if node in part[0]]:
                if (smaller := (contrasts - {node}, full)) in parts:
                    parts.remove(smaller)
                    parts[parts.index((contrasts, full))] = (smaller[0], full | {node})
        pieces = [
            [
                value if isinstance(value, Columns) else self._factor_columns(node, value, node in full)
                for node, value in variables
                if node in numeric or node in contrasts or node in full
            ]
            for contrasts, full in parts
        ]
        return CodedTerm(name, tuple(node for node, _ in variables), pieces)

    def _factor_columns(self, node: Node, factor: Factor, full: bool) -> Columns:
        labels, codes = [f"{node.text}[{level}]" for level in factor.levels], factor.codes
        if len(codes) > 50_000:  # narrow codes compare several times faster
            codes = codes.astype(np.min_scalar_type(len(labels)))
        if full:
            return Columns(labels, lambda j: codes == j)
        if factor.sum_coded:
            return Columns(labels[:-1], lambda j: (codes == j) * 1.0 - (codes == len(labels) - 1))
        self.scope.references[node.text] = factor.levels[0]
        return Columns(labels[1:], lambda j: codes == j + 1)
