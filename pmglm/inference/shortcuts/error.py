"""How wrong a shortcut may be.

Where two log-likelihoods differ by an sd of e over the posterior, no posterior mean differs by more than about e of its
own sd. That is the error, and it is measured on some of the draws.
"""

import math

import numpy as np

from pmglm.arrays import Floats, Ints

_MEASURED = 40  # draws


def measured_among(count: int) -> Ints:
    """Evenly spaced positions."""
    return np.linspace(0, count - 1, _MEASURED).astype(int)


def some_of(vectors: Floats) -> Floats:
    """Those draws, of chains x draws."""
    flat = vectors.reshape(-1, vectors.shape[2])
    return flat[measured_among(len(flat))]


def most_error(draws: int) -> float:
    """A third of the Monte Carlo error of so many independent draws, and of 4,000 at the least."""
    return 1 / (3 * math.sqrt(max(draws, 4000)))


def stated(error: float) -> str:
    return f"an error under {math.floor(error * 1e3 + 1) / 1e3:g} sd"
