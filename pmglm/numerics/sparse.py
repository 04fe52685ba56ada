"""Sparse symmetric positive definite matrices, on SciPy's SuperLU."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph, linalg

from pmglm.arrays import Floats, Ints


def in_columns(values: Floats, used: Ints, shape: tuple[int, int]) -> sparse.csr_array:
    """The sparse matrix that has these values in the `used` columns, and 0 in the others."""
    return sparse.csr_array((values.ravel(), np.tile(used, len(values)), np.arange(len(values) + 1) * len(used)), shape)


def _factored(matrix: sparse.sparray) -> linalg.SuperLU:
    """In an order that keeps the factor sparse, and that only the pattern of entries decides."""
    return linalg.splu(sparse.csc_array(matrix), "MMD_AT_PLUS_A", 0.0, relax=1, options={"SymmetricMode": True})


class SparseCholesky:
    """`matrix[order][:, order] = L diag(pivots) L'`, where L is the identity plus `lower`."""

    def __init__(self, matrix: sparse.sparray) -> None:
        factors = _factored(matrix)
        self.order, self.pivots = np.argsort(factors.perm_c), factors.U.diagonal()
        self.lower = sparse.csc_array(sparse.tril(factors.L, -1))
        self.lower.sort_indices()
        self._whole = sparse.csc_array(self.lower + sparse.eye_array(len(self.order)))

    def whitened(self, loads: Floats) -> Floats:
        """T' loads, for columns of loads, where TT' is the matrix's inverse."""
        solved = linalg.spsolve_triangular(self._whole, loads[self.order], unit_diagonal=True)
        return solved / np.sqrt(self.pivots)[:, None]

    def coloured(self, normals: Floats) -> Floats:
        """T normals."""
        scaled, found = normals / np.sqrt(self.pivots)[:, None], np.empty(normals.shape)
        found[self.order] = linalg.spsolve_triangular(self._whole.T, scaled, lower=False, unit_diagonal=True)
        return found

    def inverse_diagonal(self) -> Floats:
        """By Takahashi's recursion (Rue and Held 2005, "Gaussian Markov Random Fields", section 2.3), backwards.

        With l the entries of column j of L, in the rows s, the inverse S has S[s, j] = -S[s, s] l and
        S[j, j] = 1 / pivot - l' S[s, j]. The first row in s is j's parent, and all of s is among it and its own rows.
        So each column keeps a dense S over those, until its children have read it.
        """
        starts, rows, entries = self.lower.indptr, self.lower.indices, self.lower.data
        children = np.bincount(rows[starts[:-1][np.diff(starts) > 0]], minlength=len(self.order))
        found, kept = np.empty(len(self.order)), dict[int, tuple[Ints, Floats]]()
        for j in reversed(range(len(found))):
            own, column = rows[starts[j] : starts[j + 1]], entries[starts[j] : starts[j + 1]]
            inverse = np.empty((len(own) + 1, len(own) + 1))
            if len(own):
                children[own[0]] -= 1
                theirs, above = kept[own[0]] if children[own[0]] else kept.pop(own[0])
                places = np.searchsorted(theirs, own)
                inverse[1:, 1:] = above[places[:, None], places]
            inverse[0, 1:] = inverse[1:, 0] = -inverse[1:, 1:] @ column
            inverse[0, 0] = found[self.order[j]] = 1 / self.pivots[j] - column @ inverse[1:, 0]
            if children[j]:
                kept[j] = np.append(j, own), inverse
        return found


def work_to_factor(matrix: sparse.csr_array) -> float:
    """A quick bound on the operations: those that it takes as a band of varying width."""
    order = csgraph.reverse_cuthill_mckee(matrix, symmetric_mode=True)
    banded = sparse.csr_array(matrix[order][:, order] + sparse.eye_array(len(order)))
    widths = np.arange(len(order)) - np.minimum.reduceat(banded.indices, banded.indptr[:-1])
    return float(np.square(widths, dtype=float).sum())


def solve_by_sets(
    matrix: sparse.csr_array, loads: sparse.csr_array, summed: Floats | None, most: int
) -> sparse.csr_array | None:
    """matrix^-1 loads, as a sparse matrix; or None if that takes more than `most` numbers.

    Rows that the matrix connects form a set. Each set is solved only for the columns that load on it, and all sets
    at once. With `summed` = a, each solution x is the best under a'x = 0 in each set: x - v a'x / a'v, for
    v = matrix^-1 a (Rue and Held 2005, section 2.3.3).
    """
    count, sets = csgraph.connected_components(matrix, directed=False)
    entries, (size, width) = loads.tocoo(), loads.shape
    pairs, which = np.unique(sets[entries.row].astype(np.int64) * width + entries.col, return_inverse=True)
    firsts = np.searchsorted(pairs, np.arange(count + 1) * width)
    counts = np.diff(firsts)
    if size * counts.max() > most:
        return None
    packed, factors = np.zeros((size, counts.max())), _factored(matrix)
    packed[entries.row, which - firsts[sets[entries.row]]] = entries.data
    solved = factors.solve(packed)
    if summed is not None:
        sums, v = sparse.csr_array((summed, (sets, np.arange(size)))), factors.solve(summed)
        solved -= (v / np.where(sums @ v > 0, sums @ v, 1.0)[sets])[:, None] * (sums @ solved)[sets]
    rows, places = np.nonzero(np.arange(counts.max()) < counts[sets, None])
    return sparse.csr_array((solved[rows, places], (rows, pairs[firsts[sets[rows]] + places] % width)), loads.shape)
