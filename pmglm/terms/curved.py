"""What smooths and Gaussian processes share: a function of one or two inputs, as a run of penalised columns."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar

import numpy as np

from pmglm.arrays import Floats
from pmglm.errors import PmglmError, listing
from pmglm.formula import limits
from pmglm.formula.algebra import Product, column_names
from pmglm.formula.coding import CodedTerm, Coder, Columns, numeric_columns
from pmglm.formula.derivatives import derivative
from pmglm.formula.distribution import Distribution
from pmglm.formula.expressions import as_factor, centred, evaluate, numbers
from pmglm.formula.factors import Factor
from pmglm.formula.matrices import Span
from pmglm.formula.scope import Scope
from pmglm.formula.syntax import Node, constant, constants
from pmglm.terms.base import Curve, Site, Term
from pmglm.terms.variables import Variable

SIZE = 2.5  # of the prior on a function's sd, in units


@dataclass(frozen=True, eq=False)
class Piece:
    """One function `by * f(x)` on some rows. A term has one, or one for each level of a factor."""

    name: str
    key: str  # under which to learn its basis
    level: str
    x: Floats  # rows x inputs
    by: np.ndarray  # ones, a number, or the indicator of the level
    frequencies: Floats
    seen: tuple[Distribution, ...]  # of each input

    @property
    def weights(self) -> Floats:
        return self.frequencies * self.by * self.by

    @property
    def rows(self) -> float:
        """The number of rows over which its size is averaged."""
        return float((self.weights if self.level else self.frequencies).sum())


@dataclass(frozen=True, eq=False)
class Wiggles:
    """The columns of f on a piece's rows."""

    width: int
    at: Callable[[int | None], Floats]  # given None, their values; given an input's place, their slopes by it
    notes: Any = None  # see `Span`
    names: tuple[str, ...] = ()  # by default the columns are numbered


@dataclass(frozen=True)
class Curved(Term):
    call: Node
    inputs: tuple[Node, ...]
    by: Node | None

    word: ClassVar[str] = "s"  # in its labels

    @property
    def name(self) -> str:
        return f"{self.word}({', '.join(node.text for node in self.inputs)})"

    @abstractmethod
    def wiggles(self, piece: Piece, scope: Scope) -> Wiggles: ...

    def lines(self) -> Iterable[Product]:
        """The products of inputs that have no penalty."""
        return ()

    def reads(self) -> Iterable[tuple[Node, str]]:
        return [(node, "predictor") for node in self.inputs]

    def needs(self) -> Iterable[Product]:
        """The functions are centred, so their heights need a term."""
        return [(self.by,)] if self.by else []

    @property
    def precedence(self) -> int:
        return 2 if self.by else 1

    def columns(self, coder: Coder) -> Iterable[CodedTerm]:
        """The straight lines. The coder takes each for its input, so it is left out where that is a term."""
        for product in self.lines():
            name = f"{self.name}[{'linear' if len(self.inputs) == 1 else product[0].text}]"
            labels = [name, *(x.text for x in product[1:])]
            line = [
                (x, numeric_columns(label, centred(x, coder.scope), x, coder.scope))
                for x, label in zip(product, labels, strict=True)
            ]
            name = ":".join(labels)
            if self.by is None:
                yield coder.code(name, line)
            else:
                yield coder.code(f"{name}:{self.by.text}", [*line, (self.by, coder.value(self.by))])

    def pieces(self, scope: Scope) -> list[Piece]:
        x = np.array([numbers(node, scope) for node in self.inputs]).T
        ones = np.ones(len(x))

        def piece(name: str, by: np.ndarray, level: str = "") -> Piece:
            key, frequencies = f"{self.call.key} {level}", ones if scope.weights is None else scope.weights
            own = (Distribution(column, frequencies, None if by is ones else by) for column in x.T)
            seen = tuple(scope.distribution(f"{key} input {k}", each) for k, each in enumerate(own))
            return Piece(name, key, level, x, by, frequencies, seen)

        if self.by is None:
            return [piece(self.name, ones)]
        name, by = f"{self.name}:{self.by.text}", evaluate(self.by, scope)
        if not isinstance(by, Factor) and by.dtype != bool:
            return [piece(name, numbers(self.by, scope))]
        factor = as_factor(self.by, scope)
        if len(factor.levels) > self.most_levels:
            raise PmglmError(
                f"{self.call.text} asks for {len(factor.levels):,} curves; the limit is {self.most_levels}. "
                f"Use one curve and a group term, as in (1 | {self.by.text})."
            )
        return [piece(f"{name}[{level}]", factor.codes == code, level) for code, level in enumerate(factor.levels)]

    @property
    def most_levels(self) -> int:
        return limits.BASIS_SIZE

    def penalised(self, scope: Scope) -> Iterable[CodedTerm]:
        return [self._coded(piece, scope) for piece in self.pieces(scope)]

    def _coded(self, piece: Piece, scope: Scope) -> CodedTerm:
        wiggles = self.wiggles(piece, scope)
        at = cache(wiggles.at)

        def slope(j: int, column: str) -> Floats:
            of_f = sum(at(k)[:, j] * derivative(node, column, scope) for k, node in enumerate(self.inputs))
            return of_f * piece.by + at(None)[:, j] * (derivative(self.by, column, scope) if self.by else 0.0)

        labels = [f"{piece.name}[{j}]" for j in wiggles.names or range(wiggles.width)]
        columns = Columns(labels, lambda j: at(None)[:, j] * piece.by, slope)
        variables = (*self.inputs, self.by) if self.by else self.inputs
        return CodedTerm(piece.name, variables, [[columns]], notes=wiggles.notes)

    def curve(self, spans: Sequence[Span]) -> Curve:
        opening = f"{self.name}:{self.by.text}" if self.by else self.name
        series = tuple((span.name.removeprefix(opening)[1:-1], span) for span in spans)
        title = self.call.text if len(self.call.text) <= 28 else opening  # a long list of options would not fit an axis
        names = self.call.text, title, self.name, *column_names(self.inputs)
        return Curve(title, names, self.inputs[0], self.by, series, *self.inputs[1:])


def place_of(span: Span, site: Site, names: tuple[str, ...] = ()) -> dict[str, Any]:
    """The fields that put a block on these columns."""
    name, names = site.prefix + span.name, names or tuple(map(str, range(len(span.columns))))
    return {"variables": (Variable.by_level(name, f"{name}_basis", names),), "columns": tuple(span.columns)}


def split_inputs(call: Node) -> tuple[str, ...]:
    """The names by which to bind a call's inputs, which are its first arguments that read columns."""
    reads = [arg.kind != "keyword" and bool(column_names([arg])) for arg in call.args]
    if reads[:3] == [True] * 3:
        raise PmglmError(f"{call.text} has over two inputs. Add terms of one or two each, or use by= for a factor.")
    if reads[:2] != [True, True]:
        return ("x",)
    if call.args[0] == call.args[1]:
        raise PmglmError(f"{call.text} has the same input twice. Leave one out.")
    return "x", "z"


def one_of(node: Node, call: Node, choices: Iterable[str]) -> str:
    """The text of an argument that names a choice."""
    if node.kind != "literal" or node.value not in choices:
        raise PmglmError(f"In {call.text}, {node.text} must be one of {listing(map(repr, choices))}, in quotes.")
    return str(constant(node))


def ranges(node: Node, call: Node, count: int) -> tuple[tuple[float, float], ...]:
    """`[0, 24]`, or `[[0, 24], [0, 7]]` if two are wanted."""
    found = [constants(pair) for pair in (node.args if count > 1 and node.calls("c") else [node])]
    sound = (len(pair) == 2 and str not in map(type, pair) and -np.inf < pair[0] < pair[1] < np.inf for pair in found)
    if len(found) != count or not all(sound):
        example = "[0, 24]" if count == 1 else "[[0, 24], [0, 7]]"
        raise PmglmError(f"In {call.text}, range needs a lower and then an upper end, as in range={example}.")
    return tuple((float(low), float(high)) for low, high in found)
