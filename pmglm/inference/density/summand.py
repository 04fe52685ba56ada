"""A kernel's sum over rows, with its first two derivatives in one pass.

A row's term l reads a few predictors, eta_a = X_a b. So the gradient is sum_a X_a' l_a, and the Hessian is

    sum_ab X_a' diag(l_ab) X_b.

The kernel gives l_a, and l_ab is its difference over a short step in eta_b. That costs one run of the kernel for each
predictor, where differences in b would cost one for each coefficient.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np
from scipy import sparse

from pmglm.arrays import Floats, Ints, Real
from pmglm.compiler.kernel import Kernel
from pmglm.compiler.tiles import Sum, Tiles

_STEP = 1e-5  # in a predictor's units
_BATCH = 2**15  # rows


@dataclass(frozen=True, eq=False)
class Summand:
    """Its predictors index a vector of coefficients that is followed by the constants 0 and 1."""

    count: int  # of rows
    sums: Sequence[Sum]
    units: Sequence[float]  # a substantial change in each predictor
    kernel: Kernel
    data: Mapping[str, Real]

    @cached_property
    def tiles(self) -> Tiles:
        return Tiles(self.count, self.sums, self.kernel, self.data)

    def take(self, rows: Ints) -> "Summand":
        """These rows, in this order."""
        return replace(self, count=len(rows), sums=[item.take(rows) for item in self.sums], data=self._data_of(rows))

    def _data_of(self, rows: slice | Ints) -> dict[str, Real]:
        return {name: column[rows] if np.ndim(column) else column for name, column in self.data.items()}

    def batches(self, size: int) -> Iterator["Batch"]:
        """The rows as matrices, a few at a time, for a vector of this many coefficients."""
        for start in range(0, self.count, _BATCH):
            rows = slice(start, min(start + _BATCH, self.count))
            yield Batch([Matrix.of(item, rows, size) for item in self.sums], self, self._data_of(rows))


@dataclass(frozen=True, eq=False)
class Matrix:
    """X_a, as some dense columns and a sparse rest."""

    places: Ints  # of the dense columns, in the vector
    dense: Floats  # columns x rows
    coded: sparse.csr_array | None  # rows x the vector

    @classmethod
    def of(cls, item: Sum, rows: slice, size: int) -> "Matrix":
        count, coded = rows.stop - rows.start, None
        dense = np.empty((1 + len(item.dense), count))
        dense[0] = 1.0
        for out, (_, column, centre) in zip(dense[1:], item.dense, strict=True):
            np.subtract(column[rows], centre[rows] if np.ndim(centre) else centre, out=out)
        if item.coded:
            codes = np.column_stack([first + codes[rows] for first, codes, _ in item.coded]).ravel()
            values = np.column_stack([column[rows] for _, _, column in item.coded]).ravel()
            coded = sparse.csr_array((values, codes, np.arange(count + 1) * len(item.coded)), (count, size + 2))
        return cls(np.array([item.intercept, *(j for j, _, _ in item.dense)]), dense, coded)

    def times(self, vectors: Floats) -> Floats:
        """The predictor under a vector, or a row of it for each of several."""
        eta = vectors[..., self.places] @ self.dense
        return eta if self.coded is None else eta + (self.coded @ vectors.T).T

    def gathered(self, values: Floats, width: int) -> Floats:
        """X' values."""
        total = np.bincount(self.places, self.dense @ values, width)
        return total if self.coded is None else total + values @ self.coded

    def products(self, weights: Floats, other: "Matrix", width: int) -> Iterator[tuple[Ints, Ints, Floats]]:
        """The rows, columns and values of the entries of X' diag(weights) other."""
        weighted, every = other.dense * weights, np.arange(width)
        blocks = [(self.places, other.places, self.dense @ weighted.T)]
        if self.coded is not None:
            blocks.append((every, other.places, self.coded.T @ weighted.T))
        if other.coded is not None:
            scaled = sparse.diags_array(weights) @ other.coded
            blocks.append((self.places, every, self.dense @ scaled))
            blocks += [] if self.coded is None else [(every, every, self.coded.T @ scaled)]
        for rows, columns, block in blocks:
            entries = sparse.coo_array(block)
            yield rows[entries.row], columns[entries.col], entries.data


@dataclass(frozen=True, eq=False)
class Batch:
    matrices: Sequence[Matrix]
    summand: Summand
    data: Mapping[str, Real]

    def etas(self, coefficients: Floats) -> list[Floats]:
        return [matrix.times(np.append(coefficients, [0.0, 1.0])) for matrix in self.matrices]

    def kernel(self, etas: Sequence[Floats], moved: int = 0, by: Real = 0.0) -> list[Floats]:
        """Each row's term and its slope by each predictor, with one of those moved."""
        return self.summand.kernel([eta + by if a == moved else eta for a, eta in enumerate(etas)], self.data)

    def expansion(self, coefficients: Floats) -> tuple[float, Floats, sparse.csr_array]:
        """The sum, its gradient and minus its Hessian. What is not finite, as beyond a link's limit, counts as 0."""
        etas, size = self.etas(coefficients), len(coefficients)
        heights, *slopes = self.kernel(etas)
        steps = [_STEP * unit for unit in self.summand.units]
        ahead = [self.kernel(etas, b, step)[1:] for b, step in enumerate(steps)]
        entries: list[tuple[Ints, Ints, Floats]] = []
        for a, b in combinations_with_replacement(range(len(etas)), 2):
            curvature = _finite((slopes[a] - ahead[b][a]) / (steps[b] * (1 + (a == b))))
            entries += self.matrices[a].products(curvature, self.matrices[b], size + 2)
        rows, columns, values = map(np.concatenate, zip(*entries, strict=True))
        half = sparse.csr_array((values, (rows, columns)), (size + 2, size + 2))[:size, :size]
        gradient = np.sum([x.gathered(_finite(slopes[a]), size + 2) for a, x in enumerate(self.matrices)], axis=0)
        return float(_finite(heights).sum()), gradient[:size], half + half.T


def _finite(values: Floats) -> Floats:
    return values if np.isfinite(values.sum()) else np.where(np.isfinite(values), values, 0.0)
