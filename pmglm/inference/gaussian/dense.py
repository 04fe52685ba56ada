"""One turn for the whole model, as a dense system, for terms of many overlapping columns. See `turns.Turn`."""

import math
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse

from pmglm.arrays import Floats, Ints
from pmglm.inference.gaussian.products import CrossProducts, prior_residuals
from pmglm.inference.gaussian.scales import Scales
from pmglm.spec import Spec

_COSTLY = 300**3 / 3  # operations, from which each factorisation serves two draws
_LEAST_COLUMNS = 150  # with fewer, a second factorisation costs more than it saves
_UNINFORMED = 1e-9  # the rows' information about a coefficient over its prior's, below which it keeps that prior


class DenseTurn:
    """Q bordered by h is `gram`, plus sigma^2 `prior' prior`, plus some of the scales' weights."""

    def __init__(self, spec: Spec, products: CrossProducts, scales: Scales) -> None:
        self.products, self.scales, effects = products, scales, products.effects.shape[0]
        self.own, self.moved = np.arange(effects), np.arange(len(scales.start))
        self.size = effects + len(products.corner) - 1
        self.rows_left = float(spec.weights.sum()) - self.size
        self.gram = np.block([[products.effects.toarray(), products.edge.T], [products.edge, products.corner]])
        prior = prior_residuals(spec, products.centre, products.root)
        self.prior = np.pad(prior[prior.any(axis=1)], ((0, 1), (effects, 0)))  # BLAS wants at least one row
        self.by_column = np.zeros(self.size + 1, int)  # which weight is added to the diagonal; the first is 0
        for block in (block for block in spec.blocks if block.columns):
            self.by_column[effects + np.array(block.columns)] = scales.weights[block][0, 0]
        by_level = [scales.among(block) for block in products.places]
        places = sparse.coo_array(sparse.block_diag(by_level) if by_level else (0, 0))
        self.by_effect = places.coords, places.data.astype(int)

        self.rows, cost = None, self.size**3 / 3
        if self.size > _LEAST_COLUMNS:
            rows, others = _fewest_rows(self.gram), np.sum(self.by_column == 0)
            rank = len(rows) + len(self.prior)
            if (by_rows := rank**2 * self.size + rank * others**2 + (rank**3 + others**3) / 3) < cost:
                self.rows, cost = rows, by_rows
        self.holds = 1 + int(cost > _COSTLY)

    def solver(self) -> "DenseSolver":
        return _ByColumns(self) if self.rows is None else _ByRows(self, self.rows)


def _fewest_rows(gram: Floats) -> Floats:
    """A, such that A'A is the matrix to within rounding. It has no more rows than the table has distinct ones."""
    lengths = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1))
    root, pivots, rank, _ = linalg.lapack.dpstrf(gram / np.outer(lengths, lengths))
    return np.triu(root[:rank])[:, np.argsort(pivots)] * lengths


class _Factors(NamedTuple):
    reported: Floats
    columns: Ints  # those that are in the root
    root: Floats
    others: Any  # what the solver needs to draw the other columns


class DenseSolver(ABC):
    """As `turns.Solver`, by LAPACK. Some penalised columns are integrated out first, and the rest are factorised."""

    def __init__(self, turn: DenseTurn) -> None:
        self.turn = turn
        self._tried = self._kept = _Factors(np.zeros(turn.scales.density.reported), np.arange(0), np.eye(0), None)

    @abstractmethod
    def _reduced(self, added: Floats, variance: float) -> tuple[Ints, Floats, float, Any]:
        """The rest, their bordered Q without the weights, the log determinant of the others' Q, and `others`."""

    @abstractmethod
    def _draw_others(self, normals: Floats, solved: Floats) -> None:
        """In place, from sigma z and the draw of the rest, which ends in -1."""

    @property
    def reported(self) -> Floats:
        return self._kept.reported

    def given(self, effects: Floats) -> None:  # noqa: B027
        """No effects are outside the turn."""

    def log_density(self, point: Floats) -> float:
        turn, reported = self.turn, np.empty(len(self.reported))
        prior, variance = turn.scales.density.value_and_report(point, reported), float(reported[1])
        if not 0 < variance < math.inf:
            return -math.inf
        added = reported[turn.by_column]
        columns, matrix, log_determinant, others = self._reduced(added, variance)
        matrix[np.diag_indices(len(matrix))] += added[columns]
        matrix[turn.by_effect[0]] += reported[turn.by_effect[1]]
        root, failed = linalg.lapack.dpotrf(matrix, lower=True, clean=False, overwrite_a=True)
        if failed:
            return -math.inf
        self._tried = _Factors(reported, columns, root, others)
        log_determinant += 2 * np.log(root.diagonal()[:-1]).sum()
        height = prior - (turn.rows_left * math.log(variance) + log_determinant + root[-1, -1] ** 2 / variance) / 2
        return float(height) if math.isfinite(height) else -math.inf

    def keep(self) -> None:
        self._kept = self._tried

    def draw(self, normals: Floats) -> None:
        """With the factor [R 0; w' p], solving its transpose for [sigma z; -p] gives [R^-T (w + sigma z); -1]."""
        reported, columns, root, _ = self._kept
        normals *= math.sqrt(reported[1])
        solved = linalg.blas.dtrsv(root, np.append(normals[columns[:-1]], -root[-1, -1]), lower=True, trans=True)
        self._draw_others(normals, solved)
        normals[columns[:-1]] = solved[:-1]


class _ByColumns(DenseSolver):
    """Only columns that the rows do not inform are set aside. Under a long length scale, that is most waves."""

    def _reduced(self, added: Floats, variance: float) -> tuple[Ints, Floats, float, Any]:
        turn = self.turn
        idle = turn.gram.diagonal() < _UNINFORMED * added
        informed = np.flatnonzero(~idle)
        matrix = turn.gram.take(informed, axis=0).take(informed, axis=1)
        matrix = linalg.blas.dsyrk(variance, turn.prior[:, informed].T, 1.0, matrix.T, lower=True, overwrite_c=True)
        return informed, matrix, np.log(added[idle]).sum(), None

    def _draw_others(self, normals: Floats, solved: Floats) -> None:
        normals /= np.sqrt(self.reported[self.turn.by_column[:-1]].clip(1e-300))


class _ByRows(DenseSolver):
    """Every penalised column is integrated out in the space of the rows, which is smaller.

    The rows, with those of the prior, are [W X], and the penalised columns W have the weights D. With S = W D^-1/2
    and LL' = 1 + SS', Woodbury's identity leaves B'B for the rest, where B = L^-1 X. Given their draw a, the penalised
    coefficients are

        D^-1/2 (e - S' L^-T (B a + (L + 1)^-1 S e)),    e = sigma z,

    since 1 - S' L^-T (L + 1)^-1 S is a root of (1 + S'S)^-1, as in Andrews's square-root Kalman filter.
    """

    def __init__(self, turn: DenseTurn, rows: Floats) -> None:
        super().__init__(turn)
        self.penalised, self.rest = np.flatnonzero(turn.by_column), np.flatnonzero(turn.by_column == 0)
        stacked, self.of_prior = np.vstack([rows, turn.prior]), slice(len(rows), None)
        self.w, self.x = np.asfortranarray(stacked[:, self.penalised]), stacked[:, self.rest]

    def _reduced(self, added: Floats, variance: float) -> tuple[Ints, Floats, float, Any]:
        weights = added[self.penalised]
        s, x = self.w / np.sqrt(weights), self.x.copy("F")
        s[self.of_prior] *= math.sqrt(variance)
        x[self.of_prior] *= math.sqrt(variance)
        matrix = linalg.blas.dsyrk(1.0, s, 1.0, np.eye(len(s), order="F"), lower=True, overwrite_c=True)
        root, failed = linalg.lapack.dpotrf(matrix, lower=True, overwrite_a=True)
        b = linalg.blas.dtrsm(1.0, root, x, lower=True, overwrite_b=True)
        log_determinant = math.inf if failed else np.log(weights).sum() + 2 * np.log(root.diagonal()).sum()
        return self.rest, linalg.blas.dsyrk(1.0, b, trans=True, lower=True), log_determinant, (s, root, b, weights)

    def _draw_others(self, normals: Floats, solved: Floats) -> None:
        (s, root, b, weights), e = self._kept.others, normals[self.penalised]
        inner = linalg.blas.dtrsv(root + np.eye(len(root), order="F"), s @ e, lower=True)
        pulled = linalg.blas.dtrsv(root, b @ solved + inner, lower=True, trans=True)
        normals[self.penalised] = (e - pulled @ s) / np.sqrt(weights)
