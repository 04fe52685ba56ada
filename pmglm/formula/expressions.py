"""Evaluating a variable of a formula. Only the functions listed here can run, on the table's columns."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np
from scipy import special

from pmglm.arrays import Bools, Floats
from pmglm.errors import PmglmError, did_you_mean, listing, warn
from pmglm.formula import bases, limits
from pmglm.formula.distribution import Distribution
from pmglm.formula.factors import Factor, from_numbers, label
from pmglm.formula.scope import Scope
from pmglm.formula.syntax import Node, bind, constant, constants, whole_number
from pmglm.formula.table import Values

_ARITHMETIC = {"*": np.multiply, "/": np.divide, "**": np.power, "//": np.floor_divide, "%": np.mod}
_COMPARISONS = {
    "==": np.equal, "!=": np.not_equal,
    "<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal,
}  # fmt: skip
_LOGIC = {"&": np.logical_and, "|": np.logical_or, "!": np.logical_not}
ELEMENTWISE = {
    "log": np.log, "log1p": np.log1p, "log2": np.log2, "log10": np.log10, "exp": np.exp, "expm1": np.expm1,
    "sqrt": np.sqrt, "cbrt": np.cbrt, "square": np.square, "abs": np.abs, "sign": np.sign,
    "floor": np.floor, "ceil": np.ceil, "ceiling": np.ceil, "round": np.rint,
    "sin": np.sin, "cos": np.cos, "tan": np.tan, "tanh": np.tanh, "arcsin": np.arcsin, "asin": np.arcsin,
    "arcsinh": np.arcsinh, "asinh": np.arcsinh, "logit": special.logit, "expit": special.expit,
    "power": np.power, "minimum": np.minimum, "pmin": np.minimum, "maximum": np.maximum, "pmax": np.maximum,
}  # fmt: skip
FACTOR_FUNCTIONS = ("C", "factor", "as.factor", "ordered", "T", "relevel", "S")
SUMMARIES = ("mean", "median", "sd", "std", "min", "max")

type Basis = Callable[..., Floats]
"""From x to rows x columns; with `order=1`, to their derivatives."""


def evaluate(node: Node, scope: Scope) -> Values:
    """A value for each row: numbers, booleans, a factor, or the columns of a basis."""
    match node.kind:
        case "name":
            column = scope.columns[node.value]
            return _all_seen(column, node) if isinstance(column, Factor) else column
        case "literal" if not isinstance(node.value, str):
            return np.full(len(scope.index), node.value, bool if type(node.value) is bool else np.float64)
        case "level":
            return _is_among(node.args[0], [node.value], scope)
        case "%in%":
            return _is_among(node.args[0], constants(node.args[1]), scope)
        case "+":
            return reduce(np.add, (unchecked(arg, scope) for arg in node.args))
        case "-":
            return -unchecked(node.args[0], scope)
        case kind if kind in _ARITHMETIC:
            return _ARITHMETIC[kind](*(unchecked(arg, scope) for arg in node.args))
        case kind if kind in _COMPARISONS:
            return _compare(node, scope)
        case kind if kind in _LOGIC:
            return _LOGIC[kind](*(booleans(arg, scope) for arg in node.args))
        case "call" if node.value in ELEMENTWISE:
            function = ELEMENTWISE[node.value]
            args = bind(node, *"xy"[: function.nin], required=function.nin)
            return function(*(unchecked(arg, scope) for arg in args))
        case "call" if node.value in _FUNCTIONS:
            return _FUNCTIONS[node.value](node, scope)
        case "call":
            raise _unknown_function(node, scope)
    raise PmglmError(f"{node.text} cannot be computed here. Use columns, numbers, arithmetic and functions.")


def numbers(node: Node, scope: Scope) -> Floats:
    """One finite number for each row."""
    return finite(unchecked(node, scope), node.text, scope)


def finite[A: np.ndarray](values: A, text: str, scope: Scope) -> A:
    if values.size and not -limits.MAGNITUDE < values.min() <= values.max() < limits.MAGNITUDE:
        scope.refuse(
            ~(np.abs(values) < limits.MAGNITUDE).reshape(len(values), -1).all(axis=1),
            f"{text} is infinite, undefined or too large",
            "Mend or drop those rows, or change the expression (log needs values above 0).",
        )
    return values


def booleans(node: Node, scope: Scope) -> Bools:
    values = numbers(node, scope)
    way_out = "Put each comparison in brackets, as in (x > 0) & (z > 0)."
    scope.refuse((values != 0) & (values != 1), f"{node.text} is neither true nor false", way_out)
    return values == 1


def as_factor(node: Node, scope: Scope, *, allow_unseen: bool = False) -> Factor:
    """An expression as a factor, with the levels of the fitted rows."""
    if node.calls(*FACTOR_FUNCTIONS):
        return _factor(node, scope, allow_unseen)
    value = scope.columns[node.value] if node.kind == "name" else evaluate(node, scope)
    if not isinstance(value, Factor):
        checked = finite(as_numbers(value, node), node.text, scope)
        found = from_numbers(value if value.dtype == bool else checked)
        value = found.recoded(scope.learn_levels(f"levels of {node.key}", lambda: list(found.levels)))
    return value if allow_unseen else _all_seen(value, node)


def as_numbers(value: Values, node: Node) -> Floats:
    if isinstance(value, Factor):
        raise PmglmError(
            f"{node.text} is a factor, with levels {listing(map(repr, value.levels), 5)}, where a number is "
            "needed. Convert it with pd.to_numeric, or compare it with a level, as in I(g == 'a')."
        )
    if value.ndim > 1:
        raise PmglmError(f"{node.text} has several columns where one is needed. Make it a term of its own.")
    return value.astype(np.float64, copy=False)


def unchecked(node: Node, scope: Scope) -> Floats:
    """Numbers that may yet be infinite, as inside where(x > 0, log(x), 0)."""
    return as_numbers(evaluate(node, scope), node)


def _all_seen(factor: Factor, node: Node) -> Factor:
    if factor.unseen:
        raise PmglmError(
            f"{node.text} has levels that the fitted rows lacked: {listing(map(repr, factor.unseen))}."
            f"{did_you_mean(factor.unseen[0], factor.levels)} The known levels are "
            f"{listing(map(repr, factor.levels))}."
        )
    return factor


def _code(factor: Factor, value: Any, node: Node) -> int:
    level = label(value)
    if level not in factor.levels:
        raise PmglmError(
            f"{node.text} has no level {level!r}.{did_you_mean(level, factor.levels)} "
            f"Its levels are {listing(map(repr, factor.levels))}."
        )
    return factor.levels.index(level)


def _is_among(node: Node, values: list[Any], scope: Scope) -> Bools:
    factor = as_factor(node, scope, allow_unseen=not isinstance(evaluate(node, scope), Factor))
    return np.isin(factor.codes, [_code(factor, value, node) for value in values])


def _compare(node: Node, scope: Scope) -> Bools:
    compare, (left, right) = _COMPARISONS[node.kind], node.args
    if left.kind == "literal" and right.kind != "literal":
        compare, left, right = (lambda a, b, f=compare: f(b, a)), right, left  # type: ignore[assignment]
    value = evaluate(left, scope)
    if not isinstance(value, Factor):
        return compare(finite(as_numbers(value, left), left.text, scope), numbers(right, scope))
    if value.order == "text" and node.kind not in ("==", "!="):
        raise PmglmError(f"In {node.text}, {left.text} has no declared order. Make it a pd.Categorical.")
    return compare(value.codes, _code(value, constant(right), left))


def _factor(call: Node, scope: Scope, allow_unseen: bool = False) -> Factor:
    """C(x) and its kin. The level that the coding leaves out goes first, or last for sum coding."""
    coding = levels = None
    if call.calls("C"):
        x, coding, levels, base = bind(call, "x", "contrast", "levels", "ref")
    elif call.calls("T", "relevel", "S"):
        x, base = bind(call, "x", "omit" if call.calls("S") else "ref")
    else:
        (x, levels), base = bind(call, "x", "levels"), None
    if coding is not None:
        if not coding.calls("Treatment", "Sum"):
            raise PmglmError(f"In {call.text}, the contrast must be Treatment('level') or Sum.")
        base = bind(coding, "omit" if coding.calls("Sum") else "reference", required=0)[0] or base
    factor = as_factor(x, scope, allow_unseen=allow_unseen)
    if levels is None and base is None and coding is None and not call.calls("S"):
        return replace(factor, sum_coded=False)
    order = list(factor.levels)
    if levels is not None:
        declared = list(dict.fromkeys(map(label, constants(levels))))
        if left_out := [repr(level) for level in order if level not in declared]:
            raise PmglmError(f"{call.text} leaves out {listing(left_out)}. List every level that occurs.")
        order = [level for level in declared if level in factor.levels]
        factor = replace(factor, order="declared", ordered=True)
    sum_coded = call.calls("S") or (coding is not None and coding.calls("Sum"))
    if base is not None:
        level = factor.levels[_code(factor, constant(base), x)]
        order.remove(level)
        order.insert(len(order) if sum_coded else 0, level)
    return replace(factor.recoded(order), sum_coded=sum_coded)


def _distribution(node: Node, x: Floats, scope: Scope, moments_only: bool = False) -> Distribution:
    key = f"{'moments' if moments_only else 'values'} of {node.key}"
    return scope.distribution(key, Distribution(x, scope.weights, moments_only=moments_only))


def statistic(name: str, node: Node, x: Floats, scope: Scope) -> float:
    """A summary of the fitted rows."""
    probability = {"min": 0.0, "median": 0.5, "max": 1.0}.get(name)
    seen = _distribution(node, x, scope, moments_only=probability is None)

    def compute() -> Any:
        if probability is not None:
            return bases.quantiles(*seen.tabulated, np.array(probability))
        mean = np.average(seen.x, weights=seen.weights)
        if name == "mean":
            return mean
        rows = len(seen.x) if seen.weights is None else seen.weights.sum()
        variance = np.average((seen.x - mean) ** 2, weights=seen.weights)
        if np.sqrt(variance) <= 1e-14 * abs(mean):
            raise PmglmError(f"{node.text} is constant, so it cannot be scaled. Remove it from the formula.")
        return np.sqrt(variance * rows / (rows - 1) if name == "sd" else variance)

    return float(scope.learn(f"{name} of {node.key}", compute))


def centred(node: Node, scope: Scope) -> Floats:
    x = numbers(node, scope)
    return x - statistic("mean", node, x, scope)


def _summary(call: Node, scope: Scope) -> Floats:
    (node,) = bind(call, "x")
    return np.full(len(scope.index), statistic(call.value, node, numbers(node, scope), scope))


def _scale(call: Node, scope: Scope) -> Floats:
    (node,) = bind(call, "x")
    x = numbers(node, scope)
    return (x - statistic("mean", node, x, scope)) / statistic("std", node, x, scope)


def _where(call: Node, scope: Scope) -> Floats:
    test, yes, no = bind(call, "test", "yes", "no", required=3)
    return np.where(booleans(test, scope), unchecked(yes, scope), unchecked(no, scope))


def _binary(call: Node, scope: Scope) -> Bools:
    x, success = bind(call, "x", "success")
    if success is not None:
        return _is_among(x, [constant(success)], scope)
    if isinstance(evaluate(x, scope), Factor):
        raise PmglmError(f"{call.text} must name the level that counts as 1: binary({x.text}, 'level').")
    return booleans(x, scope)


def distinct_values(seen: Distribution, least: int, text: str) -> tuple[Floats, Floats]:
    values, counts = seen.tabulated
    if len(values) < least:
        raise PmglmError(
            f"{text} needs at least {least} distinct values and has {len(values)}. "
            "Ask for a smaller basis, or use the variable as it is or as a factor."
        )
    return values, counts


def _poly(call: Node, scope: Scope) -> tuple[Node, Basis]:
    node, order, raw = bind(call, "x", "degree", "raw")
    x, degree = numbers(node, scope), whole_number(order, call, 1) if order else 1
    if raw and constant(raw):
        return node, partial(bases.powers, degree=degree)
    seen = _distribution(node, x, scope)
    recurrence = scope.learn(
        call.key, lambda: bases.learn_polynomials(*distinct_values(seen, degree + 1, call.text), degree)
    )
    return node, partial(bases.polynomials, recurrence=np.array(recurrence))


def _knots(call: Node, seen: Distribution, df: Node | None, given: Node | None, least: int, scope: Scope) -> Floats:
    """The boundary, and between its ends the knots given or at quantiles. With none, df is `least`."""
    if df and given:
        raise PmglmError(f"{call.text} gives both df and knots. Keep one of them.")
    inner = constants(given) if given else []
    count = whole_number(df, call, least) - least if df else len(inner)
    if any(isinstance(knot, str) for knot in inner) or count > limits.BASIS_SIZE:
        raise PmglmError(f"In {call.text}, the knots must be at most {limits.BASIS_SIZE} numbers.")

    def compute() -> Floats:
        values, counts = distinct_values(seen, count + least + 1, call.text)
        knots = bases.quantiles(values, counts, np.linspace(0, 1, count + 2))
        if given:
            knots[1:-1] = sorted(inner)
        if np.any(np.diff(knots) <= 0):
            raise PmglmError(
                f"The knots of {call.text} ({listing(f'{knot:g}' for knot in knots[1:-1])}) must differ and "
                f"lie strictly between {values[0]:g} and {values[-1]:g}. Lower df, give knots=, or use s()."
            )
        return knots

    return np.array(scope.learn(call.key, compute))


def _bs(call: Node, scope: Scope) -> tuple[Node, Basis]:
    node, df, given, order = bind(call, "x", "df", "knots", "degree")
    x, degree = numbers(node, scope), whole_number(order, call, 1, 5) if order else 3
    knots = _knots(call, _distribution(node, x, scope), df, given, degree, scope)
    if not scope.fitting and np.any((x < knots[0]) | (x > knots[-1])):
        warn(
            f"{call.text} was fitted from {knots[0]:g} to {knots[-1]:g} and can be wild outside that range. "
            "ns() and s() continue as straight lines."
        )
    return node, partial(bases.b_splines, knots=knots, degree=degree)


def _ns(call: Node, scope: Scope) -> tuple[Node, Basis]:
    node, df, given = bind(call, "x", "df", "knots")
    knots = _knots(call, _distribution(node, numbers(node, scope), scope), df, given, 1, scope)
    return node, partial(bases.natural_splines, knots=knots, heights=np.eye(len(knots))[:, 1:])


BASES = {"poly": _poly, "bs": _bs, "ns": _ns, "cr": _ns}
"""Each gives a call's variable and its basis."""


def _basis(call: Node, scope: Scope) -> Floats:
    node, basis = BASES[call.value](call, scope)
    return basis(numbers(node, scope))


_FUNCTIONS: dict[str, Callable[[Node, Scope], Values]] = {
    "I": lambda call, scope: evaluate(bind(call, "x")[0], scope),
    "center": lambda call, scope: centred(bind(call, "x")[0], scope),
    "binary": _binary,
    **dict.fromkeys(BASES, _basis),
    **dict.fromkeys(["scale", "standardize"], _scale),
    **dict.fromkeys(["where", "ifelse"], _where),
    **dict.fromkeys(SUMMARIES, _summary),
    **dict.fromkeys(FACTOR_FUNCTIONS, _factor),
}


# Terms of other packages, which no column of the table could stand for.
_ELSEWHERE = {
    **dict.fromkeys(["ti", "t2"], "For a surface with its main effects, write te(x, z)."),
    "hsgp": "For a Gaussian process, write gp(x).",
    "ar1": "For an autoregression, write ar(t, by=g).",
    **dict.fromkeys(["cluster", "frailty"], "For an effect of each group, write (1 | g)."),
    "strata": "For a baseline hazard whose level and trend differ by g, add g, and formulas={'trend': '~ g'}.",
    "mm": "A row can belong to only one level of a grouping factor.",
}


def _unknown_function(call: Node, scope: Scope) -> PmglmError:
    if call.calls(*scope.term_functions):
        return PmglmError(f"{call.text} must be a term of its own on the right of ~.")
    if call.calls(*scope.response_functions):
        return PmglmError(f"{call.text} can only be the whole response, on the left of ~.")
    if call.calls("c"):
        return PmglmError(f"{call.text} is a list. For successes and failures, write cbind(s, f).")
    if call.calls(*_ELSEWHERE):
        return PmglmError(f"{call.value}() is not a function that a formula can use. {_ELSEWHERE[call.value]}")
    spelt_out = [name for name in (*scope.term_functions, *scope.response_functions) if len(name) > 1]
    hint = did_you_mean(call.value, [*ELEMENTWISE, *_FUNCTIONS, *spelt_out])
    return PmglmError(
        f"{call.value}() is not a function that a formula can use.{hint} "
        f"Compute {call.text} as a column of the table instead."
    )
