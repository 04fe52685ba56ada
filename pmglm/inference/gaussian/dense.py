"""One turn for the whole model, as a dense system, for terms of many overlapping columns. See `turns.Turn`."""

import math
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from pmglm.arrays import Floats, Ints
from pmglm.inference.gaussian.products import CrossProducts, prior_residuals
from pmglm.inference.gaussian.scales import Scales
from pmglm.spec import Spec

_COSTLY = 300  # columns, from which each factorisation serves two draws
_UNINFORMED = 1e-9  # the rows' information about a coefficient over its prior's, below which it keeps that prior


class DenseTurn:
    """Q bordered by h is `gram`, plus sigma^2 `prior' prior`, plus some of the scales' weights."""

    def __init__(self, spec: Spec, products: CrossProducts, scales: Scales) -> None:
        self.products, self.scales, effects = products, scales, products.effects.shape[0]
        self.own, self.moved = np.arange(effects), np.arange(len(scales.start))
        self.size = effects + len(products.corner) - 1
        self.holds = 1 + (self.size > _COSTLY)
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

    def solver(self) -> "DenseSolver":
        return DenseSolver(self)


class _Factors(NamedTuple):
    reported: Floats
    informed: Ints  # the columns that were factorised. Under a long length scale most waves are not among them
    root: Floats


class DenseSolver:
    """As `turns.Solver`, by LAPACK."""

    def __init__(self, turn: DenseTurn) -> None:
        self.turn = turn
        self._tried = self._kept = _Factors(np.zeros(turn.scales.density.reported), np.arange(0), np.eye(0))

    @property
    def reported(self) -> Floats:
        return self._kept.reported

    def given(self, effects: Floats) -> None:
        """No effects are outside the turn."""

    def log_density(self, point: Floats) -> float:
        turn, reported = self.turn, np.empty(len(self.reported))
        prior, variance = turn.scales.density.value_and_report(point, reported), float(reported[1])
        added = reported[turn.by_column]
        idle = turn.gram.diagonal() < _UNINFORMED * added
        informed = np.flatnonzero(~idle)
        matrix = turn.gram.take(informed, axis=0).take(informed, axis=1)
        matrix.flat[:: len(matrix) + 1] += added[informed]
        matrix[turn.by_effect[0]] += reported[turn.by_effect[1]]
        matrix = linalg.blas.dsyrk(variance, turn.prior[:, informed].T, 1.0, matrix.T, lower=True, overwrite_c=True)
        root, failed = linalg.lapack.dpotrf(matrix, lower=True, clean=False, overwrite_a=True)
        if failed or not 0 < variance < math.inf:
            return -math.inf
        self._tried = _Factors(reported, informed, root)
        log_determinant = 2 * np.log(root.diagonal()[:-1]).sum() + np.log(added[idle]).sum()
        height = prior - (turn.rows_left * math.log(variance) + log_determinant + root[-1, -1] ** 2 / variance) / 2
        return float(height) if math.isfinite(height) else -math.inf

    def keep(self) -> None:
        self._kept = self._tried

    def draw(self, normals: Floats) -> None:
        """With the factor [R 0; w' p], solving its transpose for [sigma z; -p] gives [R^-T (w + sigma z); -1]."""
        reported, informed, root = self._kept
        normals *= math.sqrt(reported[1])
        solved = linalg.blas.dtrsv(root, np.append(normals[informed[:-1]], -root[-1, -1]), lower=True, trans=True)
        normals /= np.sqrt(reported[self.turn.by_column[:-1]].clip(1e-300))
        normals[informed[:-1]] = solved[:-1]
