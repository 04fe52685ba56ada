"""The terms that read a tensor column, as part of a graph."""

import functools
from collections.abc import Callable, Mapping

import numpy as np
import pytensor.tensor as pt

from pmglm.arrays import Real
from pmglm.design.varying import Varying, operands
from pmglm.formula import drawn
from pmglm.formula.expressions import ELEMENTWISE, unchecked
from pmglm.formula.scope import Scope
from pmglm.formula.syntax import Node

_OPERATIONS: dict[str, Callable[..., Real]] = {
    "+": lambda *terms: functools.reduce(pt.add, terms), "-": pt.neg,
    "*": pt.mul, "/": pt.true_div, "**": pt.pow, "//": pt.floor_div, "%": pt.mod,
    "==": pt.eq, "!=": pt.neq, "<": pt.lt, "<=": pt.le, ">": pt.gt, ">=": pt.ge,
    "&": pt.minimum, "|": pt.maximum, "!": lambda x: 1 - x,
    "I": lambda x: x, "where": pt.where, "ifelse": pt.where,
    "cbrt": lambda x: pt.sign(x) * abs(x) ** (1 / 3), "round": pt.round_half_to_even,
    "logit": lambda x: pt.log(x) - pt.log1p(-x), "abs": pt.abs, "expit": pt.sigmoid,
}  # fmt: skip


def added_by_tensors(varying: Varying, coefficient: Callable[[list[int]], Real], tensors: Mapping[str, Real]) -> Real:
    """What the terms add to each row's predictor. `coefficient` gives those of some columns."""
    terms = []
    for piece in varying.pieces:
        size = 1.0 if piece.columns is None else pt.as_tensor(piece.x) @ coefficient(piece.columns)
        terms.append(pt.mul(size, *(_tensor(node, varying.scope, tensors) for node in piece.factors)))
    return functools.reduce(pt.add, terms)


def _tensor(node: Node, scope: Scope, tensors: Mapping[str, Real]) -> Real:
    """An expression, as float64 whatever its parts are."""
    if node.kind == "literal":
        return pt.as_tensor(np.float64(node.value))
    if not scope.varies(node):
        with np.errstate(all="ignore"):
            return pt.as_tensor(unchecked(node, scope))
    if node.kind == "name":
        return tensors[node.value][drawn.elements(scope.columns[node.value])].astype("float64")
    operation = _OPERATIONS.get(node.head) or getattr(pt, ELEMENTWISE[node.value].__name__)
    return operation(*(_tensor(operand, scope, tensors) for operand in operands(node))).astype("float64")
