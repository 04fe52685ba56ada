"""One turn for the whole model, as a dense system, for terms of many overlapping columns. See `turns.Turn`."""

import math

import numpy as np
from scipy import linalg, sparse

from pmglm.arrays import Floats
from pmglm.inference.gaussian.products import CrossProducts
from pmglm.inference.gaussian.scales import Scales
from pmglm.spec import Spec


class DenseTurn:
    """Q bordered by h is `gram`, plus sigma^2 times `prior`, plus some of the scales' weights."""

    def __init__(self, spec: Spec, products: CrossProducts, scales: Scales) -> None:
        self.products, self.scales, effects = products, scales, products.effects.shape[0]
        self.own, self.moved = np.arange(effects), np.arange(len(scales.start))
        self.size = effects + len(products.corner) - 1
        self.rows_left = float(spec.weights.sum()) - self.size
        self.gram = np.block([[products.effects.toarray(), products.edge.T], [products.edge, products.corner]])
        rows, columns = np.nonzero(products.prior)
        self.prior = (rows + effects, columns + effects), products.prior[rows, columns]
        by_column = np.zeros(len(products.corner), int)
        for block in (block for block in spec.blocks if block.columns):
            by_column[list(block.columns)] = scales.weights[block][0, 0]
        by_level = [sparse.kron(scales.weights[block], sparse.eye_array(block.levels)) for block in products.places]
        places = sparse.csr_array(sparse.block_diag([*by_level, sparse.diags_array(by_column, dtype=float)])).tocoo()
        self.weights = places.coords, places.data.astype(int)

    def solver(self) -> "DenseSolver":
        return DenseSolver(self)


class DenseSolver:
    """As `turns.Solver`, by LAPACK."""

    def __init__(self, turn: DenseTurn) -> None:
        self.turn = turn
        self._tried, self._kept = ((np.zeros(turn.scales.density.reported), turn.gram.copy()) for _ in range(2))

    @property
    def reported(self) -> Floats:
        return self._kept[0]

    def given(self, effects: Floats) -> None:
        """No effects are outside the turn."""

    def log_density(self, point: Floats) -> float:
        turn, (reported, matrix) = self.turn, self._tried
        prior, variance = turn.scales.density.value_and_report(point, reported), float(reported[1])
        matrix[:] = turn.gram
        matrix[turn.prior[0]] += variance * turn.prior[1]
        matrix[turn.weights[0]] += reported[turn.weights[1]]
        _, failed = linalg.lapack.dpotrf(matrix.T, lower=True, clean=False, overwrite_a=True)
        if failed or not 0 < variance < math.inf:
            return -math.inf
        roots = matrix.diagonal()
        height = (
            prior - np.log(roots[:-1]).sum() - (turn.rows_left * math.log(variance) + roots[-1] ** 2 / variance) / 2
        )
        return float(height) if math.isfinite(height) else -math.inf

    def keep(self) -> None:
        self._tried, self._kept = self._kept, self._tried

    def draw(self, normals: Floats) -> None:
        """With the factor [R 0; w' p], solving its transpose for [sigma z; -p] gives [R^-T (w + sigma z); -1]."""
        reported, matrix = self._kept
        right = np.append(math.sqrt(reported[1]) * normals, -matrix[-1, -1])
        normals[:] = linalg.blas.dtrsv(matrix.T, right, lower=True, trans=True)[:-1]
