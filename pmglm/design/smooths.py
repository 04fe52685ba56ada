"""Smooths in mixed-model form: an ordinary linear term, and for each curve a run of penalised columns."""

from functools import cache

import numpy as np

from pmglm.arrays import Floats
from pmglm.errors import PmglmError
from pmglm.formula import bases, limits
from pmglm.formula.algebra import Smooth
from pmglm.formula.coding import Block, CodedTerm, Coder, numeric_block
from pmglm.formula.derivatives import derivative
from pmglm.formula.expressions import as_factor, centred, distinct_values, evaluate, numbers
from pmglm.formula.factors import Factor
from pmglm.formula.scope import Scope
from pmglm.formula.syntax import whole_number

DEFAULT_KNOTS = 10


def linear_part(smooth: Smooth, coder: Coder) -> CodedTerm:
    """The straight line in a smooth. The coder takes it for x, so it is left out where x is a term."""
    name = f"s({smooth.x.text})[linear]"
    line = (smooth.x, numeric_block(name, centred(smooth.x, coder.scope), smooth.x, coder.scope))
    if smooth.by is None:
        return coder.code(name, [line])
    return coder.code(f"{name}:{smooth.by.text}", [line, (smooth.by, coder.value(smooth.by))])


def curves(smooth: Smooth, scope: Scope) -> list[CodedTerm]:
    name, x = f"s({smooth.x.text})", numbers(smooth.x, scope)
    if smooth.by is None:
        return [_curve(smooth, name, x, np.ones_like(x), scope)]
    name, by = f"{name}:{smooth.by.text}", evaluate(smooth.by, scope)
    if not isinstance(by, Factor) and by.dtype != bool:
        return [_curve(smooth, name, x, numbers(smooth.by, scope), scope)]
    factor = as_factor(smooth.by, scope)
    if len(factor.levels) > limits.BASIS_SIZE:
        raise PmglmError(
            f"{smooth.call.text} asks for {len(factor.levels):,} curves; the limit is {limits.BASIS_SIZE}. "
            f"Use one curve and a group term, as in (1 | {smooth.by.text})."
        )
    return [
        _curve(smooth, f"{name}[{level}]", x, factor.codes == code, scope, level)
        for code, level in enumerate(factor.levels)
    ]


def _curve(smooth: Smooth, name: str, x: Floats, by: np.ndarray, scope: Scope, level: str = "") -> CodedTerm:
    """The wiggly part of `by * f(x)`, where `by` is ones, a number, or the indicator of a level."""
    k = whole_number(smooth.k, smooth.call, 3) if smooth.k else None

    def compute() -> Floats:
        frequencies = np.ones_like(x) if scope.weights is None else scope.weights
        values, weights = distinct_values(x, frequencies * by * by, k or 3, name)
        rows = weights.sum() if level else frequencies.sum()
        return bases.learn_wiggles(values, weights, k or min(DEFAULT_KNOTS, len(values)), rows)

    spline = np.array(scope.learn(f"{smooth.call.key} {level}", compute))
    basis = cache(lambda order: bases.natural_splines(x, spline[:, 0], spline[:, 1:], order))

    def slope(j: int, column: str) -> Floats:
        of_by = derivative(smooth.by, column, scope) if smooth.by else 0.0
        return basis(1)[:, j] * derivative(smooth.x, column, scope) * by + basis(0)[:, j] * of_by

    block = Block([f"{name}[{j}]" for j in range(spline.shape[1] - 1)], lambda j: basis(0)[:, j] * by, slope)
    return CodedTerm(name, (smooth.x, smooth.by) if smooth.by else (smooth.x,), [[block]], penalised=True)
