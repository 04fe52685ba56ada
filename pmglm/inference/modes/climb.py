"""Finding a maximum and its curvature from gradients alone.

SciPy's optimisers do not step back from an infinite value, which every model with constraints has.
"""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from pmglm.arrays import Floats

type Objective = Callable[[Floats], tuple[float, Floats]]


@dataclass(frozen=True, eq=False)
class Peak:
    """A maximum. `root @ root.T` is the inverse of the curvature in the first `len(root)` coordinates."""

    point: Floats
    height: float
    root: Floats
    settled: bool = False  # the curvature is that of a maximum, and no more than the tolerance is left to gain

    @property
    def log_mass(self) -> float:
        """Laplace's approximation, log p(mode) - log det(curvature) / 2, less a constant."""
        return self.height + float(np.linalg.slogdet(self.root)[1])


def climb(
    objective: Objective,
    point: Floats,
    root: Floats,
    tolerance: float,
    steps: int = 200,
    strides: Floats | None = None,
    until: Callable[[Floats], bool] | None = None,
) -> Peak:
    """L-BFGS with backtracking, preconditioned by `root`, until a step promises less than the tolerance.

    The direction is from the two-loop recursion (Nocedal and Wright 2006, "Numerical Optimization", algorithm 7.4).
    No step moves a coordinate by more than its entry in `strides`. It stops early at a point where `until` holds.
    """
    head, history = len(root), deque[tuple[Floats, Floats, float]](maxlen=12)

    def times(matrix: Floats, vector: Floats) -> Floats:
        return matrix @ vector if head == len(vector) else np.concatenate([matrix @ vector[:head], vector[head:]])

    height, slope = objective(point)
    slope = times(root.T, slope)
    for _ in range(steps if np.isfinite(height) else 0):
        direction, weights = slope, []
        for moved, change, product in reversed(history):
            weights.append(float(moved @ direction) / product)
            direction = direction - weights[-1] * change
        if history:
            direction = direction * (history[-1][2] / (history[-1][1] @ history[-1][1]))
        for (moved, change, product), weight in zip(history, reversed(weights), strict=True):
            direction = direction + (weight - change @ direction / product) * moved
        promise, size, step = slope @ direction, 1.0, times(root, direction)
        if not tolerance < promise < np.inf or (until and until(point)):
            break
        if strides is not None:
            size /= max(1.0, float((abs(step) / strides).max()))
        first, rounding = size, 1e-14 * abs(height)
        while (trial := objective(point + size * step))[0] < height + 1e-4 * size * promise - rounding:
            size *= 0.3
            if size * promise < 1e-3 * tolerance:
                return Peak(point, height, root)
        stuck = size < 1e-6 * first and trial[0] <= height + rounding
        if stuck or np.array_equal(point + size * step, point):  # the slope is rounding error, whatever it promises
            break
        point, height, old, slope = point + size * step, trial[0], slope, times(root.T, trial[1])
        product = float(size * direction @ (old - slope))
        if product > 0:
            history.append((size * direction, old - slope, product))
        else:  # no curvature to go by: be bolder next time
            history.clear()
            root = 2 * root if size == 1 else root
    return Peak(point, height, root)


def curvature(objective: Objective, point: Floats, root: Floats, central: bool = False) -> tuple[Floats, Floats]:
    """The gradient and minus the Hessian along the columns of `root`, by differences of the gradient."""
    head, here = len(root), objective(point)[1]
    rows = np.zeros((head, head))
    for k in range(head):
        step = np.zeros(len(point))
        for size in (1e-3, -1e-3, 1e-5, -1e-5, 1e-7, -1e-7):  # the later ones are for a point near a constraint
            step[:head] = size * root[:, k]
            ahead, behind = objective(point + step), objective(point - step) if central else (0.0, here)
            if np.isfinite(ahead[0] + behind[0]):
                rows[k] = (behind[1] - ahead[1])[:head] / (size * (1 + central))
                break
    matrix = rows @ root
    return root.T @ here[:head], (matrix + matrix.T) / 2


def triangular(root: Floats) -> Floats:
    """The lower-triangular root of the same covariance. The first coordinates then rest on the fewest others."""
    return np.linalg.qr(root.T, mode="r").T


def summit(
    objective: Objective,
    point: Floats,
    root: Floats,
    tolerance: float = 1e-2,
    precise: bool = False,
    strides: Floats | None = None,
) -> Peak:
    """Climb and measure the curvature by turns, until the coordinates were good enough for both to be trusted."""
    peak, spread = Peak(point, -np.inf, root), 10 if precise else 1e3
    for _ in range(12):
        peak = climb(objective, peak.point, peak.root, tolerance / 10, strides=strides)
        if not np.isfinite(peak.height):
            break
        slope, matrix = curvature(objective, peak.point, peak.root, precise)
        sizes, axes = np.linalg.eigh(matrix)
        whitening = axes / np.sqrt(np.maximum(abs(sizes), 1e-6))
        settled = 1 / spread < sizes[0] and sizes[-1] < spread and np.sum((slope @ whitening) ** 2) < tolerance
        peak = Peak(peak.point, peak.height, triangular(peak.root @ whitening), bool(settled))
        if settled:
            break
    return peak


def holding(root: Floats, held: Sequence[int]) -> Floats:
    """A root of the covariance given the held coordinates. A climb that it preconditions leaves them as they are.

    With x = root @ z, holding them confines z to the null space of their rows: root (1 - QQ'), where Q spans the rows.
    """
    basis = np.linalg.qr(root[list(held)].T)[0]
    given = root - root @ basis @ basis.T
    given[list(held)] = 0.0
    return given
