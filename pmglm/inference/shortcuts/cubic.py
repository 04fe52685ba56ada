"""A log-likelihood at every draw, from its gradient at a few of them.

Over a tall table's posterior it is very nearly a cubic. In the draws' standardised coordinates z its gradient is then
a + B z + Q(z), with Q a vector of quadratic forms, which least squares finds. Integrating along the ray from 0,

    l(z) - l(0) = z'(a + B z / 2 + Q(z) / 3).
"""

from collections.abc import Callable

import numpy as np

from pmglm.arrays import Floats
from pmglm.numerics.cores import in_parallel

_SPARE = 1.5  # gradients for each coefficient of the regression
_MOST_SHARE = 1 / 6  # gradients for each draw. Beyond it, the value at every draw costs little more


def cubic_heights(gradient: Callable[[Floats], Floats], points: Floats, cores: int) -> Floats | None:
    """The function at each point, up to a constant; None if the points are too few, for their dimension, to gain."""
    moving = np.ptp(points, axis=0) > 0
    first, second = np.triu_indices(size := int(moving.sum()))
    count = int(_SPARE * (1 + size + len(first))) + 10
    if count > _MOST_SHARE * len(points):
        return None
    gaps = points[:, moving] - points[:, moving].mean(axis=0)
    z, root = np.linalg.qr(gaps)
    z, root = z * len(z) ** 0.5, root / len(z) ** 0.5  # gaps = z @ root
    chosen = (2 * np.arange(count) + 1) * len(points) // (2 * count)
    slopes = np.array(list(in_parallel(gradient, list(points[chosen]), cores)))[:, moving] @ root.T
    if not np.isfinite(slopes).all():
        return None
    terms = np.column_stack([np.ones(len(z)), z, z[:, first] * z[:, second]])
    coefficients = np.linalg.lstsq(terms[chosen], slopes)[0]
    degrees = np.repeat([1, 2, 3], [1, size, len(first)])
    return np.vecdot(z, terms @ (coefficients / degrees[:, None]))
