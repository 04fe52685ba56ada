"""Weighted means, spreads and covariances of a tall matrix's columns, a block of rows at a time."""

from collections.abc import Iterable, Iterator

import numpy as np

from pmglm.arrays import Floats

_WELL_CONDITIONED = 1e-6  # an eigenvalue of a correlation matrix above which its root keeps ten digits


def _blocks(x: Floats, least: int = 1) -> Iterator[slice]:
    step = max(least, 2**16 // max(x.shape[1], 1))
    return (slice(start, start + step) for start in range(0, len(x), step))


def moments(x: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The columns' weighted means and sds. A constant column's size stands in for its sd."""
    shares = weights / weights.sum()
    means = shares @ x
    sds = np.sqrt(sum((shares[rows] @ np.square(x[rows] - means) for rows in _blocks(x)), np.zeros(x.shape[1])))
    return means, np.where(sds > 1e-11 * abs(means), sds, np.where(means == 0, 1.0, abs(means)))


def triangular_factor(blocks: Iterable[Floats], width: int) -> Floats:
    """The R of a QR decomposition of the blocks, one above another."""
    factor = np.zeros((0, width))
    for block in blocks:
        factor = np.linalg.qr(np.vstack([factor, block]), mode="r")
    return factor


def covariance_root(x: Floats, columns: list[int], means: Floats, weights: Floats) -> Floats:
    """A matrix F, with no more rows than it needs, such that F'F is the weighted covariance of these columns."""
    roots = np.sqrt(weights / weights.sum())

    def centred() -> Iterator[Floats]:
        return ((x[rows, columns] - means[columns]) * roots[rows, None] for rows in _blocks(x, 4 * len(columns)))

    if len(x) > 4 * len(columns) > 0:  # the covariance itself is quicker than QR, and has half the digits
        covariance = sum(block.T @ block for block in centred())
        sds = np.sqrt(np.diag(covariance))
        if sds.all():
            sizes, axes = np.linalg.eigh(covariance / sds / sds[:, None])
            if sizes[0] > _WELL_CONDITIONED:
                return (axes * np.sqrt(sizes)).T * sds
    return triangular_factor((block[block.any(axis=1)] for block in centred()), len(columns))
