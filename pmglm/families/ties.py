"""Tied times as Kaplan and Meier read them: an event at t happened after the events before it, and by t.

No density can put a share of the events on one time, and a flexible one is bent out of shape by trying. The probability
of the interval is the likelihood of grouped times (Prentice and Gloeckler 1978), which Efron's rule approximates.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from pmglm.arrays import Floats
from pmglm.design import responses
from pmglm.design.layouts import Response
from pmglm.design.responses.censoring import EXACT, INTERVAL
from pmglm.formula.distribution import Distribution

_LEAST_SHARE = 0.01  # of the events


def exact_events(data: Mapping[str, Floats], weights: Floats) -> Distribution:
    """The times that are taken as exact."""
    return Distribution(data["y"], weights * responses.exact(data))


def coarse(counts: Floats) -> bool:
    """Whether half of some step, by which a smooth curve misses it, exceeds the standard error of the events so far."""
    least = np.maximum(2 * np.sqrt(np.cumsum(counts)), _LEAST_SHARE * counts.sum())
    return bool((counts > least).any())


def edges(data: Mapping[str, Floats], exact: Distribution, grouped: bool) -> tuple[float, ...]:
    """Of the intervals: one for each time, if ties are coarse and may be `grouped`; or else one for any events at 0.

    Events at 0 join the first interval. Without them it is no wider than the second. There are none if an event is
    on a lower bound of truncation, since its interval would be empty.
    """
    if ((data["y"] == responses.floor(data)) & (data["y"] > 0) & responses.exact(data)).any():
        return ()
    times, counts = exact.tabulated
    later, zeros = times[times > 0].tolist(), bool((times == 0).any())
    if not (later and grouped and coarse(counts)):
        return (0.0, later[0]) if later and zeros else ()
    return 0.0 if zeros or len(later) < 2 else max(2 * later[0] - later[1], 0.0), *later


def in_intervals(response: Response, edges: tuple[float, ...]) -> Response:
    """Each event between the edges, as one since the edge before it or the row's entry."""
    if response.values is None or not edges:
        return response
    y, columns = response.values, response.columns
    top = np.where(y == 0, edges[1], y) if edges[0] == 0 else y
    tied = (columns["censoring"] == EXACT) & (top > edges[0]) & (top <= edges[-1])
    low = np.maximum(np.take(edges, np.searchsorted(edges, top) - 1), responses.floor({**columns, "y": y}))
    tied &= low < top
    changed = {
        "upper": np.where(tied, top, columns["upper"]),
        "censoring": np.where(tied, INTERVAL, columns["censoring"]),
    }
    return replace(response, values=np.where(tied, low, y), columns={**columns, **changed})
