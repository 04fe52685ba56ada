"""The rank of a matrix, whatever its columns' units, and the refusal of columns that add nothing."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from pmglm.arrays import Bools, Floats
from pmglm.errors import PmglmError, listing

_NEGLIGIBLE = 1e-12  # a singular value of columns of unit length that is only rounding
_TRUSTED = 1e-7  # an eigenvalue of their Gram matrix that rounding cannot have made
_BLOCK = 8_192  # rows


@dataclass(frozen=True, eq=False)
class RowSpace:
    """The singular values that are not zero, with their right vectors, of `x / lengths`."""

    lengths: Floats
    sizes: Floats
    vectors: Floats  # columns x rank

    def undetermined(self) -> list[int]:
        """The columns that take part in some combination that is zero on every row.

        A column whose part in it is below 3e-7 of the others' is taken for rounding.
        """
        if len(self.sizes) == len(self.lengths):
            return []
        return np.flatnonzero(1 - np.sum(self.vectors**2, axis=1) > 1e-13).tolist()


def row_space(x: Floats, rows: Bools | None = None) -> RowSpace:
    """The row space of `x[rows]`, without a copy of a tall `x`."""
    if (len(x) if rows is None else np.count_nonzero(rows)) <= 2 * x.shape[1]:
        few = x if rows is None else x[rows]
        lengths = _nonzero(np.linalg.norm(few, axis=0))
        _, sizes, transposed = np.linalg.svd(few / lengths, full_matrices=False)
        return RowSpace(lengths, sizes[sizes > _NEGLIGIBLE], transposed[sizes > _NEGLIGIBLE].T)
    gram = x.T @ x if rows is None else _gram(x, rows)
    lengths = _nonzero(np.sqrt(np.diag(gram)))
    squares, vectors = np.linalg.eigh(gram / lengths / lengths[:, None])
    clear = squares > _TRUSTED
    if clear.all():
        return RowSpace(lengths, np.sqrt(squares), vectors)
    # Squaring lost half the digits of the small directions, so they are measured again on x itself,
    # once the trace of the large directions that rounding left in them has been taken out.
    large, small = vectors[:, clear], vectors[:, ~clear]

    def image(directions: Floats) -> Floats:
        product = x @ (directions / lengths[:, None])
        return product if rows is None else product * rows[:, None]

    small = small - large @ (large.T @ (x.T @ image(small) / lengths[:, None]) / squares[clear, None])
    _, sizes, rotation = np.linalg.svd(np.linalg.qr(image(small), mode="r"))
    kept = sizes > _NEGLIGIBLE
    sizes = np.concatenate([np.sqrt(squares[clear]), sizes[kept]])
    return RowSpace(lengths, sizes, np.linalg.qr(np.hstack([large, small @ rotation[kept].T]))[0])


def spread_rows(rows: int, columns: int) -> np.ndarray | None:
    """Positions of a sample of rows that is worth trying first; None if the matrix is not tall enough."""
    size = 2_000 + 40 * columns
    # Steps of the golden ratio fall in with no period that the rows may have.
    return np.sort(np.arange(size) * 0.6180339887498949 % 1 * rows).astype(int) if rows > 8 * size else None


def check_rank(
    x: Floats,
    labels: Sequence[str],
    weights: Floats | None,
    *,
    intercept: bool,
    explain: Callable[[Sequence[int]], str | None],
    sampled: bool = False,
) -> None:
    """Refuse constant and collinear columns. `explain` may know a better message for those at fault.

    If the rows are `sampled` from a partitioned table, a few others may tell collinear columns apart.
    """
    if x.shape[1] <= intercept:
        return
    rows = None if weights is None or weights.all() else weights > 0
    if x.shape[1] > (len(x) if weights is None else weights.sum()):  # the priors will have to decide
        faulty, suspects = _duplicates(x if rows is None else x[rows]), list(range(x.shape[1]))
    else:
        faulty = suspects = _collinear(x, rows)
    if constant := [j for j in suspects if j >= intercept and _idle(x, j, rows, intercept)]:
        raise PmglmError(
            explain(constant)
            or f"{listing(labels[j] for j in constant)}: constant on the rows used, so no effect can be "
            "estimated. Remove the term from the formula."
        )
    if faulty:
        raise PmglmError(
            explain(faulty)
            or f"These columns are collinear: {listing([labels[j] for j in faulty], 12)}. One is an exact "
            "combination of the others, so their effects cannot be told apart. Remove one of the terms."
            + " This was judged on a sample of the partitions. If a few rows do tell them apart, write their "
            "difference in place of one, as in I(a - b), and the sample will hold those rows."
            * sampled
        )


def _collinear(x: Floats, rows: Bools | None) -> list[int]:
    sample = spread_rows(*x.shape)
    if sample is not None and not row_space(x[sample], None if rows is None else rows[sample]).undetermined():
        return []
    return row_space(x, rows).undetermined()


def _idle(x: Floats, j: int, rows: Bools | None, intercept: bool) -> bool:
    """Whether a column is zero or, beside an intercept, any constant."""
    column = x[:, j] if rows is None else x[rows, j]
    return bool(np.ptp(column) <= _NEGLIGIBLE * abs(column[0]) if intercept else not column.any())


def _duplicates(x: Floats) -> list[int]:
    first: dict[bytes, int] = {}
    for j in range(x.shape[1]):
        if (other := first.setdefault((x[:, j] + 0.0).tobytes(), j)) != j:  # adding 0 turns -0 into 0
            return [other, j]
    return []


def _gram(x: Floats, rows: Bools) -> Floats:
    gram = np.zeros((x.shape[1], x.shape[1]))
    for start in range(0, len(x), _BLOCK):
        block = x[start : start + _BLOCK] * rows[start : start + _BLOCK, None]
        gram += block.T @ block
    return gram


def _nonzero(lengths: Floats) -> Floats:
    return np.where(lengths > 0, lengths, 1.0)
