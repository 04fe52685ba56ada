"""The derivatives of a right-hand side's matrices by one column of the table."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pmglm.arrays import Floats
from pmglm.design.predictors import coded_terms
from pmglm.design.records import Predictor
from pmglm.formula.algebra import Product, Smooth, Terms, column_names
from pmglm.formula.coding import Coder
from pmglm.formula.derivatives import WAY_OUT, derivative
from pmglm.formula.scope import Scope


@np.errstate(all="ignore")  # what is not finite is refused by name
def slopes(terms: Terms, values: Predictor, name: str, scope: Scope) -> Predictor:
    """`values` with each number replaced by its derivative. Every row stays in its groups."""
    x = _matrix(terms.products, terms.smooths, name, scope)
    offset = np.zeros(len(x))
    for node in terms.offsets:
        offset += derivative(node, name, scope)
        _require_finite(offset, node.text, name, scope)
    groups = tuple(
        replace(rows, x=_matrix(group.effects, (), name, scope))
        for group, rows in zip(terms.groups, values.groups, strict=True)
    )
    absorbed = x.shape[1] - values.x.shape[1]  # an ordinal model's intercept
    return Predictor(x[:, absorbed:], offset if offset.any() else None, groups)


def _matrix(products: Sequence[Product], curved: Sequence[Smooth], name: str, scope: Scope) -> Floats:
    """By the product rule."""
    coded = coded_terms(products, curved, Coder(scope))
    x, start = np.zeros((len(scope.index), sum(term.width for term in coded)), order="F"), 0
    for term in coded:
        if name in column_names(term.variables):
            for node in term.variables:
                derivative(node, name, scope)  # refuses a factor that is made from the column
            for column, chosen in zip(x.T[start:], term.choices(), strict=False):
                for k, (block, j) in enumerate(chosen):
                    others = math.prod(other.column(i) for other, i in chosen[:k] + chosen[k + 1 :])
                    column += np.where(others == 0, 0.0, others * block.slope(j, name))
                _require_finite(column, term.name, name, scope)
        start += term.width
    return x


def _require_finite(values: Floats, text: str, name: str, scope: Scope) -> None:
    way_out = f"An average slope in {name!r} would mislead. {WAY_OUT}"
    scope.refuse(~np.isfinite(values), f"{text} is infinitely steep", way_out)
