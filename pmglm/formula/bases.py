"""Polynomial and spline bases. Each is learnt once, as plain numbers, and then evaluated row by row.

Learning takes the distinct values of x with their total weights, so frequency weights give exactly
what the expanded rows would. With `order=1`, a basis gives its derivative.
"""

import numpy as np
from scipy.interpolate import BSpline, CubicSpline

from pmglm.arrays import Floats


def tabulate(x: Floats, weights: Floats | None) -> tuple[Floats, Floats]:
    """The distinct values of x that have weight, in increasing order, and the weight of each."""
    values, position = np.unique(x, return_inverse=True)
    totals = np.bincount(position, weights, len(values)).astype(np.float64)
    return values[totals > 0], totals[totals > 0]


def quantiles(values: Floats, counts: Floats, probabilities: Floats) -> Floats:
    """What np.quantile gives on `values` repeated `counts` times."""
    ends = np.rint(np.cumsum(counts))
    rank = probabilities * (ends[-1] - 1)
    below, above = (values[np.searchsorted(ends, r, "right")] for r in (np.floor(rank), np.ceil(rank)))
    return below + (rank - np.floor(rank)) * (above - below)


def learn_polynomials(values: Floats, counts: Floats, degree: int) -> Floats:
    """The recurrence (centres and norms) of the polynomials that are orthonormal on the data."""
    centres, norms = [], [np.sqrt(counts.sum())]
    previous, current = np.zeros_like(values), np.full_like(values, 1 / norms[0])
    for _ in range(degree):
        centres.append(counts @ (values * current**2))
        following = (values - centres[-1]) * current - norms[-1] * previous
        norms.append(np.sqrt(counts @ following**2))
        previous, current = current, following / norms[-1]
    return np.array([[*centres, 0.0], norms])


def powers(x: Floats, degree: int, order: int = 0) -> Floats:
    exponents = np.arange(1.0, degree + 1)
    return exponents**order * x[:, None] ** (exponents - order)


def polynomials(x: Floats, recurrence: Floats, order: int = 0) -> Floats:
    centres, norms = recurrence
    columns = [np.zeros_like(x), np.full_like(x, 1 / norms[0])]
    slopes = [np.zeros_like(x)] * 2
    for j, centre in enumerate(centres[:-1]):
        if order:
            slopes.append((columns[-1] + (x - centre) * slopes[-1] - norms[j] * slopes[-2]) / norms[j + 1])
        columns.append(((x - centre) * columns[-1] - norms[j] * columns[-2]) / norms[j + 1])
    return np.array((slopes if order else columns)[2:]).T


def b_splines(x: Floats, knots: Floats, degree: int, order: int = 0) -> Floats:
    """R's bs(): the B-splines but the first. `knots` begins and ends with the boundary."""
    padded = np.pad(knots, degree, "edge")
    return BSpline(padded, np.eye(len(padded) - degree - 1)[:, 1:], degree)(x, order)


def natural_splines(x: Floats, knots: Floats, heights: Floats, order: int = 0) -> Floats:
    """The natural cubic splines through each column of `heights`; straight beyond the outer knots."""
    span = knots[-1] - knots[0]
    spline = CubicSpline((knots - knots[0]) / span, heights, bc_type="natural")
    position = (x - knots[0]) / span
    inside = np.clip(position, 0, 1)
    if order:
        return spline(inside, 1) / span
    curves = spline(inside)
    beyond = np.flatnonzero(position != inside)
    curves[beyond] += (position - inside)[beyond, None] * spline(inside[beyond], 1)
    return curves


def cyclic_splines(x: Floats, knots: Floats, heights: Floats, order: int = 0) -> Floats:
    """The periodic cubic splines through each column of `heights`. The last knot is the first, and has no row."""
    span = knots[-1] - knots[0]
    spline = CubicSpline((knots - knots[0]) / span, np.vstack([heights, heights[:1]]), bc_type="periodic")
    return spline((x - knots[0]) / span, order) / span**order


def cyclic_knots(values: Floats, ends: tuple[float, float], k: int) -> Floats:
    """As mgcv places them: at the ends, and at quantiles of the distinct values once those are wrapped."""
    wrapped = np.append((values - ends[0]) / (ends[1] - ends[0]) % 1, [0, 1])
    return ends[0] + (ends[1] - ends[0]) * np.quantile(np.unique(wrapped.round(9)), np.linspace(0, 1, k))


def roughness(knots: Floats, cyclic: bool) -> tuple[Floats, Floats]:
    """The eigenvalues and eigenvectors of the integral of f''(x)^2, in the heights of f at the knots.

    Those with no penalty are last. f'' is linear between knots, so two Gauss points in each gap are exact.
    """
    at = (knots - knots[0]) / (knots[-1] - knots[0])
    gaps, heights = np.diff(at), np.eye(len(at) - cyclic)
    spline = CubicSpline(at, heights[np.arange(len(at)) % len(heights)], bc_type="periodic" if cyclic else "natural")
    points = at[:-1] + gaps * (0.5 + np.array([[-0.5], [0.5]]) / np.sqrt(3))
    _, sizes, axes = np.linalg.svd(np.sqrt(np.tile(gaps, 2) / 2)[:, None] * spline(points.ravel(), 2))
    sizes[-1 if cyclic else -2 :] = 0
    axes[-2:] = axes[-2:] if cyclic else np.linalg.qr(np.vander(at, 2, increasing=True))[0].T
    return sizes**2, axes.T * np.where(np.sqrt(np.arange(len(axes))) @ axes.T < 0, -1, 1)


def apart_from(free: Floats, curves: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """M, such that `curves + free @ M` is orthogonal to the free columns, and a root of its cross-products."""
    count = free.shape[1]
    r = np.linalg.qr(np.sqrt(weights)[:, None] * np.column_stack([free, curves]), mode="r")
    return -np.linalg.lstsq(r[:count, :count], r[:count, count:])[0], r[count:, count:]


def standardising(free: Floats, curves: Floats, weights: Floats, rows: float) -> Floats:
    """M, such that `[free, curves] @ M` has the curves' penalty up to one factor, and is as `learn_wiggles` says."""
    shift, root = apart_from(free, curves, weights)
    _, sizes, rotation = np.linalg.svd(root)
    mixing = np.vstack([shift, np.eye(curves.shape[1])]) @ rotation.T * np.sqrt(rows / np.sum(sizes**2))
    return mixing * np.where(np.sqrt(np.arange(1, len(mixing) + 1)) @ mixing < 0, -1, 1)


def learn_cycle(values: Floats, weights: Floats, knots: Floats, rows: float) -> Floats:
    """The heights of a cyclic spline's curves, which are scaled as in `learn_wiggles` and orthogonal to 1."""
    sizes, axes = roughness(knots, cyclic=True)
    heights = axes[:, :-1] / np.sqrt(sizes[:-1])
    mixing = standardising(np.ones((len(values), 1)), cyclic_splines(values, knots, heights), weights, rows)
    return mixing[0] + heights @ mixing[1:]


def learn_wiggles(values: Floats, weights: Floats, knots: Floats, rows: float) -> Floats:
    """The penalised part of a cubic regression spline: k knots, then the heights of k - 2 curves there.

    The curves' second derivatives are orthonormal up to one factor, so independent normal coefficients
    are the penalty on the integral of f''(x)^2. Under `weights` the curves are orthogonal to 1, to x and
    to each other, the smoothest first, and the sum of their squares averages 1 over `rows` rows.
    """
    k = len(knots)
    at_knots, at_values = ((v - knots[0]) / (knots[-1] - knots[0]) for v in (knots, values))
    gaps = np.diff(at_knots)
    # With second derivatives c at the inner knots, the penalty is c'Bc and the slopes of the chords
    # change by Bc. For B = LL', the curves whose chords bend by the columns of L are orthonormal.
    band = np.diag(gaps[:-1] + gaps[1:]) / 3 + (np.diag(gaps[1:-1], 1) + np.diag(gaps[1:-1], -1)) / 6
    slopes = np.cumsum(np.vstack([np.zeros(k - 2), np.linalg.cholesky(band)]), axis=0)
    heights = np.cumsum(np.vstack([np.zeros(k - 2), gaps[:, None] * slopes]), axis=0)
    columns = np.column_stack([np.ones_like(values), at_values, natural_splines(values, knots, heights)])
    r = np.linalg.qr(np.sqrt(weights)[:, None] * columns, mode="r")
    heights -= np.column_stack([np.ones(k), at_knots]) @ np.linalg.solve(r[:2, :2], r[:2, 2:])
    _, sizes, rotation = np.linalg.svd(r[2:, 2:])
    heights = heights @ rotation.T * np.sqrt(rows / np.sum(sizes**2))
    return np.column_stack([knots, heights * np.where(heights[-1] < 0, -1, 1)])
