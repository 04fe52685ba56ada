"""Thin plate regression splines of two inputs (Wood 2003, "Thin plate regression splines").

f(x) = sum_j c_j e(|x - knot_j|) + a plane, with e(r) = r^2 log r and c orthogonal to the planes on the knots, has
the bending energy c'Ec, where E is e between the knots. The basis keeps the leading eigenvectors of E among such c.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.sparse.linalg import eigsh
from scipy.spatial.distance import cdist

from pmglm.arrays import Floats
from pmglm.formula.bases import standardising

_KNOTS = 600  # at most, or four for each column
_BATCH = 256  # rows


@dataclass(frozen=True, eq=False)
class ThinPlate:
    centre: Floats
    scale: Floats  # one number: the inputs share their unit
    knots: Floats  # centred and scaled
    mixing: Floats  # from 1, the two inputs and e at each knot, to the columns

    @classmethod
    def learn(cls, points: Floats, weights: Floats, k: int, rows: float) -> dict[str, Any]:
        """From the distinct points. Its k - 3 columns are scaled as in `bases.learn_wiggles`."""
        centre, rng = points.mean(axis=0), np.random.default_rng(0)
        scale = np.sqrt(points.var(axis=0).sum())
        knots = (points[np.sort(rng.permutation(len(points))[: max(_KNOTS, 4 * k)])] - centre) / scale
        planes = np.linalg.qr(np.column_stack([np.ones(len(knots)), knots]))[0]
        energy = _radial(knots, knots, None)
        energy -= planes @ (planes.T @ energy)
        energy -= energy @ planes @ planes.T
        sizes, axes = eigsh(energy, k - 3, which="LA", v0=rng.standard_normal(len(knots)))
        curves = axes / np.sqrt(np.maximum(sizes, 1e-12 * sizes.max()))
        raw = np.block([[np.eye(3), np.zeros((3, k - 3))], [np.zeros((len(knots), 3)), curves]])
        columns = cls(centre, scale, knots, raw).at(points, None)
        mixing = raw @ standardising(columns[:, :3], columns[:, 3:], weights, rows)
        return {name: value.tolist() for name, value in vars(cls(centre, scale, knots, mixing)).items()}

    @classmethod
    def of(cls, learnt: dict[str, Any]) -> Self:
        return cls(**{name: np.array(value) for name, value in learnt.items()})

    def at(self, x: Floats, by: int | None) -> Floats:
        """The columns, or their slopes by the input at this place."""
        x = (x - self.centre) / self.scale
        found = np.empty((len(x), self.mixing.shape[1]))
        for start in range(0, len(x), _BATCH):
            found[start : start + _BATCH] = _radial(x[start : start + _BATCH], self.knots, by) @ self.mixing[3:]
        if by is None:
            return found + self.mixing[0] + x @ self.mixing[1:3]
        return (found + self.mixing[1 + by]) / self.scale


def _radial(x: Floats, knots: Floats, by: int | None) -> Floats:
    """2 e(r), or its slope."""
    squares = cdist(x, knots, "sqeuclidean")
    logs = np.log(squares + 1e-300)
    return squares * logs if by is None else 2 * np.subtract.outer(x[:, by], knots[:, by]) * (logs + 1)
