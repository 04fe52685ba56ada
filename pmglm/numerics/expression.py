"""Scalar expressions, recorded by running ordinary Python on them."""

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from pmglm.arrays import Floats, Real


class Expr:
    """One operation and its operands. Equal expressions are the same object, so nothing is computed twice."""

    __slots__ = ("__weakref__", "args", "op", "payload")
    __array_ufunc__ = None  # makes NumPy numbers defer to the reflected operators below

    def __init__(self, op: str, args: tuple["Expr", ...], payload: Any) -> None:
        self.op, self.args, self.payload = op, args, payload

    def __add__(self, other: Real) -> "Expr":
        return apply("add", self, other)

    def __sub__(self, other: Real) -> "Expr":
        return apply("subtract", self, other)

    def __rsub__(self, other: Real) -> "Expr":
        return apply("subtract", other, self)

    def __mul__(self, other: Real) -> "Expr":
        return apply("multiply", self, other)

    def __truediv__(self, other: Real) -> "Expr":
        return apply("divide", self, other)

    def __rtruediv__(self, other: Real) -> "Expr":
        return apply("divide", other, self)

    def __neg__(self) -> "Expr":
        return apply("negative", self)

    def __abs__(self) -> "Expr":
        return apply("absolute", self)

    def __pow__(self, power: int) -> "Expr":
        if not isinstance(power, int) or power < 1:
            raise TypeError("Only positive whole powers can be traced: use ops.exp and ops.log.")
        return self if power == 1 else self * self ** (power - 1)

    def __lt__(self, other: Real) -> "Expr":
        return apply("less", self, other)

    def __le__(self, other: Real) -> "Expr":
        return apply("less_equal", self, other)

    def __gt__(self, other: Real) -> "Expr":
        return apply("less", other, self)

    def __ge__(self, other: Real) -> "Expr":
        return apply("less_equal", other, self)

    def __and__(self, other: "Expr") -> "Expr":
        return apply("logical_and", self, other)

    def __or__(self, other: "Expr") -> "Expr":
        return apply("logical_or", self, other)

    def __bool__(self) -> bool:
        raise TypeError("A traced expression has no truth value: use ops.where and ops.equal.")

    __radd__ = __add__
    __rmul__ = __mul__


class Table:
    """Numbers that `ops.lookup` reads. They become part of a kernel's code, so they are told apart by a digest."""

    def __init__(self, values: Floats) -> None:
        self.values = np.array(values, dtype=np.float64)
        self.digest = hashlib.sha256(self.values.tobytes()).hexdigest()

    def __repr__(self) -> str:
        return f"table_{self.digest}"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Table) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)


_KNOWN: WeakValueDictionary[tuple[Any, ...], Expr] = WeakValueDictionary()


def _node(op: str, args: tuple[Expr, ...] = (), payload: Any = None) -> Expr:
    return _KNOWN.setdefault((op, repr(payload), *map(id, args)), Expr(op, args, payload))


def symbol(name: str) -> Expr:
    """A named input."""
    return _node("symbol", payload=name)


def lift(value: Real | Table) -> Expr:
    """An expression as it is, or a number or a table as a constant."""
    if isinstance(value, Table):
        return _node("table", payload=value)
    return value if isinstance(value, Expr) else _node("constant", payload=float(value))


def apply(op: str, *operands: Real) -> Expr:
    """The expression `op(*operands)`, less the steps that change nothing."""
    args = tuple(map(lift, operands))
    first, last = args[0], args[-1]
    if op in ("negative", "absolute") and first.op == "negative":
        return first.args[0] if op == "negative" else abs(first.args[0])
    if op in ("add", "multiply"):
        neutral = lift(op == "multiply")
        if first is neutral or last is neutral:
            return last if first is neutral else first
    if op == "subtract" and last is lift(0):
        return first
    return _node(op, args)


def in_order(outputs: Iterable[Expr], stop: Callable[[Expr], bool] = lambda _: False) -> list[Expr]:
    """Every expression that the outputs need, operands first, not looking beneath those that `stop` names."""
    done: dict[Expr, None] = {}
    stack = [(output, False) for output in reversed(list(outputs))]
    while stack:
        node, ready = stack.pop()
        if node in done:
            continue
        if ready or stop(node):
            done[node] = None
        else:
            stack.append((node, True))
            stack.extend((arg, False) for arg in reversed(node.args))
    return list(done)


def interpret(outputs: Iterable[Expr], known: Mapping[Expr, Any], step: Callable[[Expr, list[Any]], Any]) -> list[Any]:
    """The outputs' values, where `step(node, operand values)` gives the value of one node."""
    outputs = list(outputs)
    values = dict(known)
    for node in in_order(outputs, known.__contains__):
        if node not in values:
            values[node] = step(node, [values[arg] for arg in node.args])
    return [values[output] for output in outputs]


def depending_on(inputs: Iterable[Expr], nodes: Iterable[Expr]) -> set[Expr]:
    """The inputs, and those of the ordered nodes that change with them."""
    found = set(inputs)
    for node in nodes:
        if not found.isdisjoint(node.args):
            found.add(node)
    return found


def described(inputs: Sequence[Expr], outputs: Sequence[Expr]) -> str:
    """Text that is the same for any two computations of the outputs from the inputs that take the same steps."""
    steps: list[str] = []

    def describe(node: Expr, args: list[str]) -> str:
        steps.append(f"{node.op}({node.payload!r}, {args})")
        return f"step {len(steps)}"

    ends = interpret(outputs, {node: f"input {k}" for k, node in enumerate(inputs)}, describe)
    return repr((len(inputs), steps, ends))


class Terms:
    """The terms of some series, as expressions of symbols of their own: the index, and then the operands."""

    def __init__(self, symbols: Sequence[Expr], terms: Iterable[Real]) -> None:
        self.symbols, self.terms = tuple(symbols), tuple(map(lift, terms))
        self.digest = hashlib.sha256(described(self.symbols, self.terms).encode()).hexdigest()

    def __repr__(self) -> str:
        return f"terms_{self.digest}"


def summed(terms: Terms, count: Real, operands: Sequence[Real]) -> list[Expr]:
    """The sum of each series' first `count` terms. One node holds them all, so that one loop gives them."""
    sums = _node("series", tuple(map(lift, (count, *operands))), terms)
    return [_node("entry", (sums,), k) for k in range(len(terms.terms))]
