"""Times as the default priors read them, in a way that splitting one subject's follow-up into rows cannot change."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from pmglm.arrays import Floats
from pmglm.design import responses
from pmglm.families.defaults import Sample
from pmglm.formula.distribution import Distribution


def ended(data: Mapping[str, Floats], weights: Floats) -> Floats:
    """Each row's weight if its event is known to have happened, and otherwise 0."""
    return weights * (responses.position(data) < np.inf)


def event_times(data: Mapping[str, Floats], weights: Floats) -> Distribution:
    """Each row's time, weighted by its events. That of one in an interval is its middle."""
    position = responses.position(data)
    return Distribution(np.where(np.isfinite(position), position, data["y"]), ended(data, weights))


@dataclass(frozen=True, eq=False)
class FollowUp(Sample):
    """A row weighs its share of the time at risk, and the weights add up to the events."""

    times: Floats = field(kw_only=True)  # the distinct times of events; of one in an interval, its middle
    counts: Floats = field(kw_only=True)  # the events at each
    rate: float = field(kw_only=True)  # events for each unit of time at risk

    @classmethod
    def of(cls, data: Mapping[str, Floats], weights: Floats) -> "FollowUp":
        events, start = event_times(data, weights), responses.floor(data)
        at_risk = weights * (events.x - np.where(start > -np.inf, start, 0.0))
        at_risk = at_risk if at_risk.any() else weights
        times, counts = events.tabulated
        rate = max(float(counts.sum()), 1.0) / float(at_risk.sum())
        return cls(events.x, rate * at_risk, times=times, counts=counts, rate=rate)

    def of_events(self) -> Sample:
        """The events as a sample of the time. If they are rare they are only its beginning, as `exact` says."""
        if len(self.times) < 2:
            return self
        events = Sample(self.times, self.counts, known=self.known)
        exact = -math.expm1(-2 * self.rate * events.mean(abs(self.times)))
        return Sample(self.times, self.counts, known=self.known, exact=max(exact, 1e-3))
