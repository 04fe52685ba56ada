"""How the data and their replicates are distributed: the numbers behind the predictive plots."""

import math

import numpy as np

from pmglm.arrays import Floats
from pmglm.design import responses
from pmglm.posterior.checks.observations import Observations, binned, expectations, outcomes
from pmglm.posterior.draws import Batch

_MOST_BARS = 40
_GRID = 256


def histogram(observations: Observations, edges: Floats) -> Floats:
    """2 x bins x draws: counts of data and replicates. A bin holds its left edge; the outer are open."""
    draws, bins = observations.posterior.size, len(edges) + 1

    def one(batch: Batch) -> Floats:
        cells = np.searchsorted(edges, observations.pair(batch), side="right") * draws + np.arange(draws)
        return np.stack([np.bincount(side.ravel(), minlength=bins * draws) for side in cells])

    return sum(observations.map(one, "histogram"), np.zeros((2, bins * draws))).reshape(2, bins, draws)


def of_categories(observations: Observations) -> Floats:
    """The same for a binary response or for categories, with a bin for each."""
    family = observations.family
    if not family.cells:
        return histogram(observations, np.arange(1.0, len(family.categories) or 2))
    return sum(observations.map(lambda b: observations.pair(b).sum(axis=1), "histogram"), np.zeros(1)).swapaxes(1, 2)


def values(observations: Observations) -> Floats:
    """2 x observations: the completed data and a replicate, under one draw."""
    one_draw = observations.posterior.thinned(1)
    return np.concatenate(list(observations.map(observations.pair, "values", one_draw)), axis=1)[:, :, 0]


def count_starts(observations: Observations) -> Floats:
    """The least count of each bar. Bars widen to cover 99% of the data, but zero keeps its own."""
    y, least = values(observations)[0], observations.family.support.low
    low, high = np.quantile(y, [0.005, 0.995], method="nearest")
    high = y.max() + 1 if y.max() - least < _MOST_BARS else high
    if low - least > high - low:
        width = max(math.ceil((high - low) / _MOST_BARS), 1)
        return np.arange(low - width, high + 2 * width, width)
    width = math.ceil((high - least) / _MOST_BARS) or 1
    return np.concatenate([[least], np.arange(least + 1, high + width + 1, width)])


def grid(observations: Observations) -> Floats:
    """Even edges that cover nearly all the data and a replicate, with a margin, within the support."""
    support = observations.family.support
    low, high = np.quantile(values(observations), [0.003, 0.993])
    margin = 0.2 * (high - low) or 0.5 * abs(high) or 1.0
    return np.linspace(max(low - margin, support.low), min(high + margin, support.high), _GRID + 1)


def calibration(observations: Observations, bins: int) -> list[Floats]:
    """For each of `expectations`, 3 x bins x draws: the mean outcome in the data, in the replicate and as
    predicted, in bins of the prediction. NaN where a draw leaves a bin empty."""
    family, edges = observations.family, observations.bin_edges(bins)

    def one(batch: Batch) -> Floats:
        units = np.asarray(responses.units(batch.at.data))
        parts = zip(expectations(family, batch.at), outcomes(family, observations.pair(batch)), edges, strict=True)
        return np.concatenate([binned(mean, e, [*y, mean * units, units]) for mean, y, e in parts], axis=1)

    sums = sum(observations.map(one, "calibration"), np.zeros(1))
    means = sums[:3] / np.where(sums[3] > 0, sums[3], np.nan)
    return np.split(means, np.cumsum([len(e) + 1 for e in edges])[:-1], axis=1)
