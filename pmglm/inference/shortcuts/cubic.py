"""A log-likelihood at every draw, from its gradient at a few of them.

Over a tall table's posterior it is very nearly a cubic. In the draws' standardised coordinates z its gradient is then
a + B z + Q(z), with Q a vector of quadratic forms, which least squares finds. Integrating along the ray from 0,

    l(z) - l(0) = z'(a + B z / 2 + Q(z) / 3).

What a cubic misses grows as the fourth power of z, so most of its error is at a few far draws, which a small sample
would not hold. Those are therefore measured one by one, and a sample stands for the rest.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pmglm.arrays import Floats, Ints
from pmglm.numerics.cores import in_parallel

_SPARE = 1.5  # gradients for each coefficient of the regression
_MOST_SHARE = 1 / 6  # gradients for each draw. Beyond it, the value at every draw costs little more
_FARTHEST, _HEAVIEST = 24, 4  # draws


@dataclass(frozen=True, eq=False)
class Cubic:
    heights: Floats  # at each point, up to a constant
    unseen: Ints  # the points that it was not fitted to
    far: Ints  # those of them that are farthest from the centre, or at either end of a coordinate

    @classmethod
    def fitted(cls, gradient: Callable[[Floats], Floats], points: Floats, spared: Ints, cores: int) -> "Cubic | None":
        """To none of the `spared` points. None if the points are too few, for their dimension, to gain."""
        moving = np.ptp(points, axis=0) > 0
        first, second = np.triu_indices(size := int(moving.sum()))
        count = int(_SPARE * (1 + size + len(first))) + 10
        if count > _MOST_SHARE * len(points):
            return None
        gaps = points[:, moving] - points[:, moving].mean(axis=0)
        z, root = np.linalg.qr(gaps)
        z, root = z * len(z) ** 0.5, root / len(z) ** 0.5  # gaps = z @ root
        far = np.unique(np.r_[np.argsort(np.vecdot(z, z))[-_FARTHEST:], gaps.argmin(axis=0), gaps.argmax(axis=0)])
        free = np.setdiff1d(np.arange(len(points)), np.r_[far, spared])
        if len(free) < count:
            return None
        chosen = free[(2 * np.arange(count) + 1) * len(free) // (2 * count)]
        slopes = np.array(list(in_parallel(gradient, list(points[chosen]), cores)))[:, moving] @ root.T
        if not np.isfinite(slopes).all():
            return None
        terms = np.column_stack([np.ones(len(z)), z, z[:, first] * z[:, second]])
        coefficients = np.linalg.lstsq(terms[chosen], slopes)[0]
        degrees = np.repeat([1, 2, 3], [1, size, len(first)])
        heights = np.vecdot(z, terms @ (coefficients / degrees[:, None]))
        return cls(heights, np.setdiff1d(np.arange(len(points)), chosen), far)

    def tails(self, log_weights: Floats) -> Ints:
        """The far points, and the unseen ones that these weights would change most."""
        order = self.unseen[np.argsort(log_weights[self.unseen])]
        return np.unique(np.r_[self.far, order[:_HEAVIEST], order[-_HEAVIEST:]])
