"""The fewest rows that give the same likelihood."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from pmglm.arrays import Floats, Ints
from pmglm.design import Predictor
from pmglm.families import Family
from pmglm.links import IDENTITY
from pmglm.numerics.distinct import distinct
from pmglm.numerics.moments import triangular_factor
from pmglm.spec import Spec


@dataclass(frozen=True, eq=False)
class ReducedRows:
    """What the likelihood reads."""

    predictors: tuple[Predictor, ...]  # by part
    data: Mapping[str, Floats]
    weights: Floats

    def __len__(self) -> int:
        return len(self.weights)


def every_row(spec: Spec) -> ReducedRows:
    return _take(spec, slice(None), spec.weights)


def reduced_rows(spec: Spec) -> ReducedRows:
    """The rows that have any weight, with identical ones merged, or a least-squares problem's QR factor."""
    rows = every_row(spec)
    if spec.uncertain:  # each row has true values of its own
        return rows
    main, *others = spec.parts
    if (
        spec.family.least_squares
        and main.parameter.link == IDENTITY
        and all(part.constant for part in others)
        and not rows.predictors[0].lookups
        and len(rows) > 2 * len(main.labels) + 2
        and rows.weights.any()
    ):
        return _triangle(rows, spec.family)
    columns = [column for predictor in spec.rows.predictors.values() for column in predictor.columns()]
    first, merged = distinct([*spec.data.values(), *columns], len(rows))
    weights = np.bincount(merged, spec.weights)
    kept = np.flatnonzero((weights > 0) | (not weights.any()))
    if any(predictor.lookups for predictor in rows.predictors):
        # Neighbouring rows of one group would each wait for the last to add to that group's gradient.
        kept = np.random.default_rng(0).permutation(kept)
    elif len(kept) == len(rows):
        return rows
    return _take(spec, first[kept], weights[kept])


def _take(spec: Spec, positions: slice | Ints, weights: Floats) -> ReducedRows:
    taken = spec.rows.take(positions)
    data = {name: column[positions] for name, column in spec.data.items()}
    return ReducedRows(tuple(part.predictor(taken) for part in spec.every_part), data, weights)


def _triangle(rows: ReducedRows, family: Family) -> ReducedRows:
    """As many rows as columns, with the same total weight and, at any coefficients, the same sum of squares.

    If sqrt(W) [X y] = QR, then |sqrt(W) (y - Xb)| = |R (-b, 1)|, so the rows of R stand in for the table's.
    Any column that sets the rows' precisions is put at its geometric mean, which keeps the density's constant.
    """
    main, *others = rows.predictors
    y = rows.data["y"] if main.offset is None else rows.data["y"] - main.offset
    shares = rows.weights / rows.weights.sum()
    typical = {name: np.exp(np.log(column[None]) @ shares) for name, column in rows.data.items() if name != "y"}
    roots = np.sqrt(rows.weights * family.precisions(rows.data) / family.precisions(typical))
    step = max(2048, 4 * main.x.shape[1])
    batches = (slice(start, start + step) for start in range(0, len(rows), step))
    weighted = (np.column_stack([main.x[b], y[b]]) * roots[b, None] for b in batches)
    factor = triangular_factor(weighted, main.x.shape[1] + 1)
    weight = rows.weights.sum() / len(factor)
    factor /= np.sqrt(weight)
    constants = (Predictor(np.ones((len(factor), 1))) for _ in others)
    data = {"y": factor[:, -1]} | {name: value.repeat(len(factor)) for name, value in typical.items()}
    return ReducedRows((Predictor(factor[:, :-1]), *constants), data, np.full(len(factor), weight))
