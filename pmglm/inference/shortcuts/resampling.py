"""From draws under a rough likelihood to draws under the true one.

Each draw has the weight w = true / rough. Each chain is resampled in its own order, so that R-hat and ESS count the
repeats. That leaves no error but Monte Carlo's (Andral, Douc, Marival and Robert 2024, "The importance Markov chain").
"""

from typing import Any

import numpy as np

from pmglm.arrays import Floats
from pmglm.inference.density.shortcut import Inexact

_LEAST_EFFICIENCY = 0.75
_HEAVIEST = 12.0  # times the mean weight


def resampled(log_weights: Floats, seeds: np.random.Generator) -> tuple[Any, float]:
    """An index into chains x draws, and the weights' efficiency, mean(w)^2 / mean(w^2). Uneven ones are `Inexact`."""
    weights = np.exp(log_weights - log_weights.max())
    weights /= weights.mean()
    efficiency = float(1 / np.mean(weights**2))
    if not (efficiency > _LEAST_EFFICIENCY and weights.max() < _HEAVIEST):
        raise Inexact("the exact weights of draws from its summary were too uneven")
    chains, draws = weights.shape
    combs = (np.arange(draws) + seeds.random((chains, 1))) / draws  # equal steps along a chain's running total
    picks = [np.searchsorted(total, comb * total[-1]) for total, comb in zip(weights.cumsum(1), combs, strict=True)]
    return (np.arange(chains)[:, None], np.array(picks)), efficiency
