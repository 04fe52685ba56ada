"""The terms that read a tensor column. Their columns of the matrix hold 0, and this adds them under each draw.

Such a term adds `(x @ coefficients) * f(tensors) * g(tensors) ...` to the predictor, where x is the product of its
other variables and f and g are its expressions that read a tensor.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pmglm.arrays import Floats, Ints
from pmglm.errors import PmglmError
from pmglm.formula import drawn
from pmglm.formula.algebra import column_names
from pmglm.formula.coding import CodedTerm
from pmglm.formula.derivatives import derivative
from pmglm.formula.expressions import ELEMENTWISE, numbers, unchecked
from pmglm.formula.scope import Scope
from pmglm.formula.syntax import Node, bind

OPERATORS = ("+", "-", "*", "/", "**", "//", "%", "==", "!=", "<", "<=", ">", ">=", "&", "|", "!")

WAY_OUT = (
    "A tensor has no mean, sd, knots or levels to learn. It can stand in arithmetic, elementwise functions, "
    "interactions and offsets; compute anything else in PyMC, and pass that as a column."
)


@dataclass(frozen=True, eq=False)
class Piece:
    """One term, or one summand of its derivative."""

    columns: list[int] | None  # None for an offset
    x: Floats  # rows x columns
    factors: tuple[Node, ...]
    slope: tuple[Node, str] | None = None  # a further factor: the derivative of this expression by this column


@dataclass(frozen=True, eq=False)
class Varying:
    """All such terms of one formula, on some rows."""

    pieces: tuple[Piece, ...]
    scope: Scope  # with the columns that their factors read

    @classmethod
    def of(cls, coded: Sequence[CodedTerm], x: Floats, offsets: Sequence[Node], scope: Scope) -> "Varying | None":
        """Takes these terms' columns out of x, in which the tensors' expressions stand as 1, and leaves 0 there."""
        pieces = [Piece(None, np.ones((len(x), 1)), (node,)) for node in offsets if scope.varies(node)]
        for term, columns in _placed(coded):
            if columns and (factors := tuple(filter(scope.varies, term.variables))):
                pieces.append(Piece(columns, x[:, columns], factors))
                x[:, columns] = 0.0
        if not pieces:
            return None
        nodes = [node for piece in pieces for node in piece.factors]
        for node in nodes:
            _check(node, scope)
        read = {name: scope.columns[name] for name in column_names(nodes)}
        return cls(tuple(pieces), Scope(read, scope.index, scope.learnt, fitting=False))

    @property
    def columns(self) -> list[int]:
        """Those of the matrix."""
        return [j for piece in self.pieces for j in piece.columns or ()]

    def take(self, rows: slice | Ints) -> "Varying":
        columns = {name: values[rows] for name, values in self.scope.columns.items()}
        pieces = tuple(replace(piece, x=piece.x[rows]) for piece in self.pieces)
        return Varying(pieces, replace(self.scope, columns=columns, index=self.scope.index[rows]))

    def slopes(self, x: Floats, column: str) -> "Varying":
        """The derivative by a column, by the product rule. Takes the derivatives of each piece's x out of this x."""
        pieces = [replace(piece, x=x[:, piece.columns]) for piece in self.pieces if piece.columns]
        x[:, self.columns] = 0.0
        for piece in self.pieces:
            for k, node in enumerate(piece.factors):
                if column in column_names([node]):
                    pieces.append(
                        replace(piece, factors=piece.factors[:k] + piece.factors[k + 1 :], slope=(node, column))
                    )
        return replace(self, pieces=tuple(pieces))

    def under(self, coefficients: Floats, draws_of: Callable[[str], Floats]) -> Floats:
        """Rows x draws of what the terms add. `draws_of` gives elements x draws of a tensor."""
        shape = len(self.scope.index), coefficients.shape[1]
        repeated = np.arange(shape[0]).repeat(shape[1])
        columns: dict[str, Any] = {}
        for name, values in self.scope.columns.items():
            columns[name] = values_of(values, draws_of).ravel() if drawn.is_drawn(values) else values[repeated]
        scope, total = replace(self.scope, columns=columns, index=self.scope.index[repeated]), np.zeros(shape)
        for piece in self.pieces:
            product = np.ones(len(repeated)) if piece.slope is None else derivative(*piece.slope, scope)
            for node in piece.factors:
                product = product * numbers(node, scope)
            size = piece.x if piece.columns is None else piece.x @ coefficients[piece.columns]
            total += size * np.broadcast_to(product, len(repeated)).reshape(shape)
        return total


def values_of(cells: Any, draws_of: Callable[[str], Floats]) -> Floats:
    """Rows x draws of a tensor column."""
    if not len(cells):
        return np.zeros((0, 0))
    return draws_of(cells[0].column)[drawn.elements(cells)] + np.array([[cell.shift] for cell in cells])


def operands(node: Node) -> list[Node]:
    """The arguments of an operation that a tensor can stand in."""
    if node.kind in OPERATORS:
        return list(node.args)
    if node.calls("I"):
        return bind(node, "x")
    if node.calls("where", "ifelse"):
        return bind(node, "test", "yes", "no", required=3)
    if node.calls(*ELEMENTWISE):
        count = ELEMENTWISE[node.value].nin
        return bind(node, *"xy"[:count], required=count)
    raise PmglmError(f"{node.text} cannot be computed of a tensor. {WAY_OUT}")


def _check(node: Node, scope: Scope) -> None:
    """Refuse what a tensor cannot stand in, and let the rest of the expression learn from the fitted rows."""
    if not scope.varies(node):
        unchecked(node, scope)
    elif node.kind != "name":
        for operand in operands(node):
            _check(operand, scope)


def _placed(coded: Sequence[CodedTerm]) -> Iterator[tuple[CodedTerm, list[int]]]:
    start = 0
    for term in coded:
        yield term, list(range(start, start + term.width))
        start += term.width
