"""How wrong a shortcut may be.

Where two log-likelihoods differ by an sd of e over the posterior, no posterior mean differs by more than about e of its
own sd. That is the error, and it is measured on some of the draws.
"""

import math
from collections.abc import Callable

import numpy as np

from pmglm.arrays import Floats, Ints

_MEASURED, _EXTREME = 40, 12  # draws


def measured_among(count: int) -> Ints:
    """Evenly spaced positions."""
    return np.linspace(0, count - 1, _MEASURED).astype(int)


def _extreme_among(points: Floats) -> Ints:
    """The positions of those that are farthest from the centre, and of those that are farthest in one coordinate.

    What a polynomial misses grows as a power of the distance, so these hold error that a small sample would not.
    """
    squares = np.square((points - points.mean(axis=0)) / np.maximum(points.std(axis=0), 1e-300))
    return np.unique([np.argsort(sizes)[-_EXTREME:] for sizes in (squares.sum(axis=1), squares.max(axis=1))])


def overall_error(in_sample: Floats, in_tails: Floats, tail_weights: Floats) -> float:
    """The sd of the error over all draws. Each draw of the tails counts as its weight, a share of the whole."""
    return float(np.sqrt(in_sample.var(ddof=1) + tail_weights @ (in_tails - in_sample.mean()) ** 2))


@np.errstate(invalid="ignore")
def measured_error(log_weights: Callable[[Floats], Floats], points: Floats) -> tuple[float, Floats]:
    """The error over these draws, from one call on some and on the extreme ones; and the log weights of the former."""
    sample, tails = measured_among(len(points)), _extreme_among(points)
    in_sample, in_tails = np.split(log_weights(points[np.r_[sample, tails]]), [len(sample)])
    return overall_error(in_sample, in_tails, np.full(len(tails), 1 / len(points))), in_sample


def some_of(vectors: Floats) -> Floats:
    """Those draws, of chains x draws."""
    flat = vectors.reshape(-1, vectors.shape[2])
    return flat[measured_among(len(flat))]


def most_error(draws: int) -> float:
    """A third of the Monte Carlo error of so many independent draws, and of 4,000 at the least."""
    return 1 / (3 * math.sqrt(max(draws, 4000)))


def stated(error: float) -> str:
    return f"an error under {math.floor(error * 1e3 + 1) / 1e3:g} sd"
