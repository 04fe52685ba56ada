"""Coded terms side by side as one checked matrix, and that matrix's derivative by a column of the table."""

import itertools
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pmglm.arrays import Floats
from pmglm.errors import PmglmError, listing
from pmglm.formula import limits
from pmglm.formula.algebra import column_names
from pmglm.formula.coding import CodedTerm, Coder
from pmglm.formula.derivatives import WAY_OUT, derivative
from pmglm.formula.expressions import finite
from pmglm.formula.factors import Factor
from pmglm.formula.rank import check_rank
from pmglm.formula.scope import Scope


@dataclass(frozen=True)
class Span:
    """A run of columns in a matrix."""

    name: str  # "Intercept", "x", "a:b", "s(x)"
    start: int
    stop: int
    variables: tuple[str, ...] = ()  # the table's columns that it reads
    owner: int | None = None  # if it is penalised, the place in its formula of the term whose block it is
    notes: Any = field(default=None, compare=False)  # what that term has learnt of the columns, for the block

    @property
    def columns(self) -> range:
        return range(self.start, self.stop)

    @property
    def penalised(self) -> bool:
        return self.owner is not None


def assemble(coded: Sequence[CodedTerm], coder: Coder) -> tuple[Floats, tuple[str, ...], tuple[Span, ...]]:
    """The matrix, its labels and its spans. Any penalised terms must come last."""
    scope, intercept = coder.scope, any(not term.variables for term in coded)
    ordinary = sum(term.width for term in coded if term.owner is None)
    x = np.empty((len(scope.index), _checked_width(coded, len(scope.index))), order="F")
    labels: list[str] = []
    spans = []
    for term in coded:
        start = len(labels)
        for label, arrays in term.columns():
            column = x[:, len(labels)]
            column[:] = arrays[0] if arrays else 1.0
            for array in arrays[1:]:
                column *= array
            if len(arrays) > 1:
                finite(column, label, scope)
            labels.append(label)
        if len(labels) > start:
            spans.append(Span(term.name, start, len(labels), column_names(term.variables), term.owner, term.notes))
    if scope.fitting:
        _check_labels(labels, intercept)
        varying = [any(map(scope.varies, term.variables)) for term in coded for _ in range(term.width)]
        known = [j for j in range(ordinary) if not varying[j]]
        check_rank(
            x[:, known] if any(varying) else x[:, :ordinary],
            [labels[j] for j in known],
            scope.weights,
            intercept=intercept,
            explain=lambda columns: _empty_cell(coded, [known[j] for j in columns], coder),
            sampled=scope.copies is not None and bool((scope.copies > 1).any()),
        )
    return x, tuple(labels), tuple(spans)


def _checked_width(coded: Sequence[CodedTerm], rows: int) -> int:
    width = sum(term.width for term in coded)
    widest = max(coded, key=lambda term: term.width, default=None)
    if widest and (widest.width > limits.TERM_COLUMNS or width > limits.COLUMNS or rows * width > limits.CELLS):
        raise PmglmError(
            f"The design would have {rows:,} rows and {width:,} columns, {widest.width:,} of them for "
            f"{widest.name}. The limits are {limits.TERM_COLUMNS:,} columns a term, {limits.COLUMNS:,} in "
            f"all and {limits.CELLS:,} cells. Leave out a column that identifies rows, and give a factor "
            "with many levels a group term, as in (1 | g)."
        )
    return width


def _check_labels(labels: Sequence[str], intercept: bool) -> None:
    for label, count in Counter(labels if intercept else ["Intercept", *labels]).items():
        if count > 1:
            raise PmglmError(f"The label {label!r} would have two meanings. Rename the column, or remove the repeat.")


def _empty_cell(coded: Sequence[CodedTerm], columns: Sequence[int], coder: Coder) -> str | None:
    """If these redundant columns come of a combination of levels that has no rows, a message to say so."""
    weights, stop = coder.scope.weights, 0
    for term in coded:
        start, stop = stop, stop + term.width
        factors = {node.text: f for node in term.variables if isinstance(f := coder.values.get(node), Factor)}
        if not factors or not any(start <= column < stop for column in columns):
            continue
        shape = [len(factor.levels) for factor in factors.values()]
        cells = np.ravel_multi_index([factor.codes for factor in factors.values()], shape)
        counts = np.bincount(cells, weights, np.prod(shape)).tolist()
        names = itertools.product(*([f"{name}[{level}]" for level in f.levels] for name, f in factors.items()))
        if empty := [":".join(name) for name, count in zip(names, counts, strict=True) if not count]:
            return (
                f"The term {term.name} has an empty cell: no rows{'' if weights is None else ' with weight'} "
                f"have {listing(empty, 5)}, so its coefficients cannot all be estimated. Merge levels, drop "
                f"the term, or make it a group term, as in (1 | {':'.join(factors)})."
            )
    return None


def differentiate(coded: Sequence[CodedTerm], name: str, scope: Scope) -> Floats:
    """The derivative of those terms' matrix by the column of this name, by the product rule."""
    x, start = np.zeros((len(scope.index), sum(term.width for term in coded)), order="F"), 0
    for term in coded:
        if name in column_names(term.variables):
            for node in itertools.filterfalse(scope.varies, term.variables):
                derivative(node, name, scope)  # refuses a factor that is made from the column
            for column, chosen in zip(x.T[start:], term.choices(), strict=False):
                for k, (block, j) in enumerate(chosen):
                    others = math.prod(other.column(i) for other, i in chosen[:k] + chosen[k + 1 :])
                    column += np.where(others == 0, 0.0, others * block.slope(j, name))
                require_finite_slope(column, term.name, name, scope)
        start += term.width
    return x


def require_finite_slope(values: Floats, text: str, name: str, scope: Scope) -> None:
    way_out = f"An average slope in {name!r} would mislead. {WAY_OUT}"
    scope.refuse(~np.isfinite(values), f"{text} is infinitely steep", way_out)
