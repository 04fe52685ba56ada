"""The rows that span a matrix's convex hull."""

import numpy as np
from scipy import spatial

from pmglm.arrays import Floats, Ints

_FEW_ROWS = 500
_MOST_DIMENSIONS = 4  # beyond which a hull has too many faces to be worth finding


def extreme_rows(points: Floats) -> Ints:
    """The positions of rows among which every linear function has its least value; all, if that is quicker."""
    varying = points[:, np.ptp(points, axis=0) > 0] if len(points) > _FEW_ROWS else points[:, :0]
    if not 0 < varying.shape[1] <= 2 * _MOST_DIMENSIONS + 1:
        return np.arange(len(points))
    axes, sizes, _ = np.linalg.svd((varying - varying.mean(axis=0)) / varying.std(axis=0), full_matrices=False)
    axes = axes[:, sizes > 1e-10 * sizes[0]]
    if axes.shape[1] == 1:
        return np.array([axes.argmin(), axes.argmax()])
    if axes.shape[1] > _MOST_DIMENSIONS:
        return np.arange(len(points))
    return spatial.ConvexHull(axes, qhull_options="QJ").vertices
