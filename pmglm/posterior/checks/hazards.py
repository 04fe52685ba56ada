"""The working model in which to ask whether a hazard ratio changes with time (Grambsch and Therneau 1994).

Time is cut at quantiles of the events, and g runs evenly from -1 in the first span to 1 in the last. In each span a
row has O events and expects E, the rise in its cumulative hazard while it is at risk there. Adding a + b g to its log
hazard gives the scores sum (O - E) (g, 1), whose information is sum E (g, 1)(g, 1)'. Both add up over rows that split
a follow-up, and neither needs to know how a replicate would be censored.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from pmglm.arrays import Floats
from pmglm.design import responses
from pmglm.families.follow_up import FollowUp
from pmglm.families.kernels import evaluate
from pmglm.families.registry import unwrapped
from pmglm.formula.bases import quantiles
from pmglm.posterior.checks.observations import Observations
from pmglm.posterior.checks.scores import fitted_effects, shifted
from pmglm.posterior.checks.working import Effects, Working
from pmglm.posterior.draws import Batch

_SPANS = 8


@dataclass(frozen=True)
class OverTime:
    """Part 0 is the log hazard's change with g, and part 1 its level."""

    name: str = "log(hazard)'s rise over time"

    def workings(self, observations: Observations, shifts: Mapping[int, Floats]) -> tuple[Working, Working]:
        spec = observations.posterior.spec
        family: Any = unwrapped(observations.family)
        sample = FollowUp.of(spec.data, spec.weights)
        edges = np.unique(quantiles(sample.times, sample.counts, np.arange(1, _SPANS) / _SPANS))
        g = np.linspace(-1, 1, len(edges) + 1)

        def one(batch: Batch) -> Floats:
            at = shifted(batch, shifts)
            ended, stop = responses.position(at.data) < np.inf, at.y
            if (hidden := ended & ~responses.exact(at.data)).any():  # a time in an interval is drawn
                stop = np.where(hidden, observations.completed(batch), stop)
            start = np.maximum(responses.floor(at.data), 1e-300)
            spent = [
                -evaluate(family, "log_tails", at.given(y=np.clip(t, start, np.maximum(stop, start))))[1]
                for t in (0, *edges, np.inf)
            ]
            expected = np.nan_to_num(np.diff(np.mean(spent, axis=2), axis=0))
            observed = (ended * g[np.searchsorted(edges, stop)]).mean(axis=1), ended[:, 0]
            return np.stack(
                [observed[0] - g @ expected, observed[1] - expected.sum(axis=0), *(g**k @ expected for k in range(3))]
            )

        *scores, level, cross, change = np.concatenate(list(observations.map(one, "hazards")), axis=1)
        bases = [np.linalg.qr(part.predictor(observations.rows).x)[0] for part in spec.parts[:2]]
        columns = bases[1] if len(bases) > 1 else np.ones((len(level), 1)), bases[0]
        at = observations.posterior.at(observations.rows.take(slice(1)), {})
        slope = float(np.mean(family.log_hazard_slope(at)))
        effects = tuple(
            Effects(1, slope * e.z, e.fitted, e.whitening) for e in fitted_effects(observations) if e.part == 0
        )
        working = Working(
            np.array(scores), np.array([[change, cross], [cross, level]]), columns, effects, observations.posterior.seed
        )
        return working, working
