"""The derivative of a variable of a formula by one column of the table, by the chain rule."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pmglm.errors import PmglmError
from pmglm.formula.algebra import column_names
from pmglm.formula.expressions import BASES, ELEMENTWISE, SUMMARIES, booleans, statistic, unchecked
from pmglm.formula.scope import Scope
from pmglm.formula.syntax import Node, bind


def _above(x: Any, y: Any) -> Any:
    """The slope of max(x, y) in x. At a corner it is the mean of the slopes on the two sides."""
    return np.heaviside(x - y, 0.5)


_OPERATORS = {"*": np.multiply, "/": np.divide, "**": np.power, "-": np.negative}

# For each function, its partial derivatives given its operands. One that is not here jumps.
_PARTIALS: dict[Any, Callable[..., tuple[Any, ...]]] = {
    ELEMENTWISE["logit"]: lambda x: (1 / (x * (1 - x)),),
    ELEMENTWISE["expit"]: lambda x: (0.25 / np.cosh(x / 2) ** 2,),
    np.negative: lambda x: (-1.0,),
    np.multiply: lambda x, y: (y, x),
    np.divide: lambda x, y: (1 / y, -x / y / y),
    np.power: lambda x, y: (_chain(y, x ** (y - 1)), _chain(x**y, np.log(x))),
    np.minimum: lambda x, y: (_above(y, x), _above(x, y)),
    np.maximum: lambda x, y: (_above(x, y), _above(y, x)),
    np.log: lambda x: (1 / x,),
    np.log1p: lambda x: (1 / (1 + x),),
    np.log2: lambda x: (1 / (x * np.log(2)),),
    np.log10: lambda x: (1 / (x * np.log(10)),),
    np.exp: lambda x: (np.exp(x),),
    np.expm1: lambda x: (np.exp(x),),
    np.sqrt: lambda x: (0.5 / np.sqrt(x),),
    np.cbrt: lambda x: (1 / (3 * np.cbrt(x) ** 2),),
    np.square: lambda x: (2 * x,),
    np.abs: lambda x: (np.sign(x),),
    np.sin: lambda x: (np.cos(x),),
    np.cos: lambda x: (-np.sin(x),),
    np.tan: lambda x: (1 / np.cos(x) ** 2,),
    np.tanh: lambda x: (1 / np.cosh(x) ** 2,),
    np.arcsin: lambda x: (1 / np.sqrt((1 - x) * (1 + x)),),
    np.arcsinh: lambda x: (1 / np.hypot(1, x),),
}

WAY_OUT = "Ask for a contrast: step=1 for one unit more, or values=[a, b]."


def _chain(inner: Any, outer: Any) -> Any:
    """Their product, which is 0 where `inner` is, even if `outer` is infinite."""
    return np.where(inner == 0, 0.0, inner * outer)


def derivative(node: Node, name: str, scope: Scope) -> Any:
    """A number, one for each row, or rows x columns for a basis. What was learnt from the fitted rows stays fixed."""

    def of(part: Node) -> Any:
        return derivative(part, name, scope)

    if name not in column_names([node]) or node.calls(*SUMMARIES):
        return 0.0
    if node.kind == "name":
        return 1.0
    if node.kind == "+":
        return sum(map(of, node.args))
    if node.calls("I", "center"):
        return of(bind(node, "x")[0])
    if node.calls("scale", "standardize"):
        (x,) = bind(node, "x")
        return of(x) / statistic("std", x, unchecked(x, scope), scope)
    if node.calls("where", "ifelse"):
        test, yes, no = bind(node, "test", "yes", "no", required=3)
        of(test)  # refused if it reads the column
        return np.where(booleans(test, scope), of(yes), of(no))
    if node.calls(*BASES):
        x, basis = BASES[node.value](node, scope)
        return basis(unchecked(x, scope), order=1) * np.reshape(of(x), (-1, 1))
    function: Any = ELEMENTWISE.get(node.value) if node.kind == "call" else _OPERATORS.get(node.kind)
    if function not in _PARTIALS:
        raise PmglmError(f"{node.text} jumps, so an average slope in {name!r} would mislead. {WAY_OUT}")
    args = bind(node, *"xy"[: function.nin], required=function.nin) if node.kind == "call" else node.args
    partials = _PARTIALS[function](*(unchecked(arg, scope) for arg in args))
    return sum(_chain(of(arg), partial) for arg, partial in zip(args, partials, strict=True))
