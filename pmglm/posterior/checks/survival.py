"""The share of a censored response above each value, in the data and in replicates, with nothing imputed."""

from dataclasses import dataclass

import numpy as np

from pmglm.arrays import Bools, Floats, Ints
from pmglm.design import responses
from pmglm.posterior.checks import frequencies
from pmglm.posterior.checks.observations import Observations
from pmglm.posterior.draws import Batch

_MOST_STEPS = 400
_SWEEPS = 2000


@dataclass(frozen=True, eq=False)
class Curves:
    method: str
    x: Floats
    observed: Floats
    replicated: Floats  # x by draws


def curves(observations: Observations) -> Curves:
    """Kaplan and Meier's estimate where values are censored on one side, and otherwise Turnbull's."""
    data = observations.posterior.spec.as_written
    y, position = data["y"][observations.positions], responses.position(data)[observations.positions]
    exact = responses.exact(data)[observations.positions]
    entry = responses.floor(data)[observations.positions]
    if (exact | (position == np.inf)).all():
        x, observed, replicated = _kaplan_meier(observations, y, exact, 1.0, entry)
        start = min(x[0], 0.0) if observations.family.support.low == 0 else x[0]
        return Curves("Kaplan-Meier", np.r_[start, x], np.r_[1.0, observed], np.insert(replicated, 0, 1.0, axis=0))
    if (exact | (position == -np.inf)).all():  # the share below each value, which is that at or below the one before
        x, observed, replicated = _kaplan_meier(observations, -y, exact, -1.0, np.full(len(y), -np.inf))
        below, again = np.r_[1.0, observed[:-1]], np.insert(replicated[:-1], 0, 1.0, axis=0)
        return Curves("Kaplan-Meier", -x[::-1], 1 - below[::-1], 1 - again[::-1])
    low, high = np.where(position == -np.inf, -np.inf, y), np.where(position == -np.inf, y, y + 2 * (position - y))
    x = _steps(np.r_[y, high[np.isfinite(high)]])
    counts = frequencies.histogram(observations, np.nextafter(x, np.inf))[1]
    return Curves("Turnbull", x, turnbull(x, low, high), 1 - counts.cumsum(axis=0)[:-1] / len(y))


def _steps(values: Floats) -> Floats:
    """The distinct values or, of many, evenly spaced quantiles."""
    if len(distinct := np.unique(values)) <= _MOST_STEPS:
        return distinct
    return np.unique(np.quantile(values, np.linspace(0, 1, _MOST_STEPS), method="nearest"))


def _kaplan_meier(
    observations: Observations, y: Floats, exact: Bools, sign: float, entry: Floats
) -> tuple[Floats, Floats, Floats]:
    """For `sign` times the response, which is censored on the right, and is at risk only after its entry.

    A replicate is censored as its row was or, if that was seen exactly, at a later limit drawn from the limits' own
    Kaplan-Meier curve (Davison and Hinkley 1997, algorithm 7.2). Its curve is then as noisy as the data's.
    """
    times, codes = np.unique(y, return_inverse=True)
    events, lost = (np.bincount(codes, rows, len(times)) for rows in (exact, ~exact))
    entry = np.sort(np.minimum(entry, np.nextafter(y, -np.inf)))  # a value on its lower bound was at risk there

    def waiting(at: Floats) -> Ints:
        return len(entry) - np.searchsorted(entry, at)

    at_risk = np.cumsum((events + lost)[::-1])[::-1] - waiting(times)
    # Kept as a cumulative hazard, which goes on past a time at which all who have entered are lost.
    followed = np.cumsum(np.log(np.maximum(1 - lost / np.maximum(at_risk - events, 1), 1e-12)))
    followed_so_far, limits = np.r_[0.0, followed][codes], np.r_[times, np.inf]
    x, draws = _steps(y), observations.posterior.size

    def one(batch: Batch) -> Floats:
        rows = batch.positions
        chance = followed_so_far[rows, None] + np.log(batch.rng.random(batch.at.shape))
        limit = np.where(exact[rows, None], limits[np.searchsorted(-followed, -chance)], y[rows, None])
        value = sign * observations.family.simulate(batch.at, batch.rng)
        cells = np.searchsorted(x, np.minimum(value, limit)) * draws + np.arange(draws)
        return np.stack(
            [np.bincount(cells[own], minlength=(len(x) + 1) * draws) for own in (value <= limit, value > limit)]
        )

    ended, left = sum(observations.map(one, "survival"), np.zeros(1)).reshape(2, -1, draws)
    remaining = np.cumsum((ended + left)[::-1], axis=0)[::-1] - np.r_[waiting(x), 0][:, None]
    replicated = np.cumprod(1 - ended / np.maximum(remaining, 1), axis=0)[:-1]
    return x, np.cumprod(1 - events / at_risk)[np.searchsorted(times, x)], replicated


def kaplan_meier(y: Floats, exact: Bools, weights: Floats) -> tuple[Floats, Floats]:
    """The distinct times of rows that were followed from the start, and the share that outlasts each."""
    times, codes = np.unique(y[weights > 0], return_inverse=True)
    events, rows = (np.bincount(codes, w[weights > 0], len(times)) for w in (weights * exact, weights))
    return times, np.cumprod(1 - events / np.cumsum(rows[::-1])[::-1])


def turnbull(x: Floats, low: Floats, high: Floats) -> Floats:
    """The share above each x, of values that lie in (low, high] or equal both (Turnbull 1976).

    Each sweep shares every row among the cells between the x that its range covers, in proportion to their mass.
    """
    last = np.searchsorted(x, high)
    first = np.minimum(np.searchsorted(x, low, side="right"), last)
    (first, last), counts = np.unique([first, last], axis=1, return_counts=True)
    mass = np.full(len(x) + 1, 1 / (len(x) + 1))
    for _ in range(_SWEEPS):
        below = np.r_[0.0, np.cumsum(mass)]
        shares = counts / (below[last + 1] - below[first]) / len(low)
        mass *= np.cumsum(np.bincount(first, shares, len(x) + 2) - np.bincount(last + 1, shares, len(x) + 2))[:-1]
    return 1 - np.cumsum(mass)[:-1]
