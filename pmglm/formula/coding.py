"""Turning terms into columns: which factors lose a level, and the products that fill the matrix."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from pmglm.errors import PmglmError
from pmglm.formula.derivatives import derivative
from pmglm.formula.expressions import evaluate, finite
from pmglm.formula.factors import Factor
from pmglm.formula.scope import Scope
from pmglm.formula.syntax import Node


@dataclass(frozen=True, eq=False)
class Block:
    """The columns of one variable, each made only when it is asked for."""

    labels: Sequence[str]
    column: Callable[[int], Any]
    slope: Callable[[int, str], Any] = lambda j, name: 0.0  # a column's derivative by a column of the table


@dataclass(frozen=True, eq=False)
class CodedTerm:
    name: str
    variables: tuple[Node, ...]
    pieces: list[list[Block]]  # each piece gives every product of one column from each of its blocks
    penalised: bool = False

    @property
    def width(self) -> int:
        return sum(math.prod(len(block.labels) for block in piece) for piece in self.pieces)

    def choices(self) -> Iterator[list[tuple[Block, int]]]:
        """For each column, the columns of blocks whose product it is."""
        for piece in self.pieces:
            for choice in itertools.product(*(range(len(block.labels)) for block in piece)):
                yield list(zip(piece, choice, strict=True))

    def columns(self) -> Iterator[tuple[str, list[Any]]]:
        """Each column's label, and the arrays whose product it is."""
        for chosen in self.choices():
            label = ":".join(block.labels[j] for block, j in chosen)
            yield label or self.name, [block.column(j) for block, j in chosen]


def numeric_block(text: str, values: Any, node: Node, scope: Scope) -> Block:
    """The block of an expression, whose `values` may have been centred."""
    slopes = cache(lambda name: np.broadcast_to(derivative(node, name, scope), values.shape))
    if values.ndim == 1:
        return Block([text], lambda _: values, lambda _, name: slopes(name))
    labels = [f"{text}[{j}]" for j in range(values.shape[1])]
    return Block(labels, lambda j: values[:, j], lambda j, name: slopes(name)[:, j])


class Coder:
    """Codes the terms of one matrix in turn, each with just the columns that earlier terms do not span.

    The indicators of a:b span four parts: 1, the contrasts of a, those of b, and their products. A term
    takes the parts that no earlier term with the same numeric variables took, and joins two parts that
    differ by one factor into one, where that factor keeps all its levels.
    """

    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.values: dict[Node, Factor | Block] = {}
        self._taken: set[frozenset[Node]] = set()

    def value(self, node: Node) -> Factor | Block:
        if node not in self.values:
            value = evaluate(node, self.scope)
            if not isinstance(value, Factor):
                self.values[node] = numeric_block(node.text, finite(value, node.text, self.scope), node, self.scope)
            elif len(value.levels) > 1:
                self.values[node] = value
            else:
                raise PmglmError(
                    f"{node.text} is constant: its only level is {value.levels[0]!r}. Remove it from the formula."
                )
        return self.values[node]

    def code(self, name: str, variables: Sequence[tuple[Node, Factor | Block]]) -> CodedTerm:
        factors = [node for node, value in variables if isinstance(value, Factor)]
        numeric = frozenset(node for node, value in variables if isinstance(value, Block))
        parts: list[tuple[frozenset[Node], frozenset[Node]]] = []  # factors as contrasts, and in full
        for size in range(len(factors) + 1):
            for subset in map(frozenset, itertools.combinations(factors, size)):
                if numeric | subset not in self._taken:
                    self._taken.add(numeric | subset)
                    parts.append((subset, frozenset()))
        for node in factors:
            for contrasts, full in [part for part in parts if node in part[0]]:
                if (smaller := (contrasts - {node}, full)) in parts:
                    parts.remove(smaller)
                    parts[parts.index((contrasts, full))] = (smaller[0], full | {node})
        pieces = [
            [
                value if isinstance(value, Block) else self._factor_block(node, value, node in full)
                for node, value in variables
                if node in numeric or node in contrasts or node in full
            ]
            for contrasts, full in parts
        ]
        return CodedTerm(name, tuple(node for node, _ in variables), pieces)

    def _factor_block(self, node: Node, factor: Factor, full: bool) -> Block:
        labels, codes = [f"{node.text}[{level}]" for level in factor.levels], factor.codes
        if len(codes) > 50_000:  # narrow codes compare several times faster
            codes = codes.astype(np.min_scalar_type(len(labels)))
        if full:
            return Block(labels, lambda j: codes == j)
        if factor.sum_coded:
            return Block(labels[:-1], lambda j: (codes == j) * 1.0 - (codes == len(labels) - 1))
        self.scope.references[node.text] = factor.levels[0]
        return Block(labels[1:], lambda j: codes == j + 1)
