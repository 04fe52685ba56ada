"""Working models of a feature of the response, such as its being 0: the data's, less that of the replicates."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from pmglm.arrays import Floats, Real
from pmglm.design import responses
from pmglm.families.at import At
from pmglm.families.base import Family
from pmglm.posterior.checks.observations import Observations
from pmglm.posterior.checks.scores import row_scores, shifted
from pmglm.posterior.checks.working import Working
from pmglm.posterior.draws import Batch


@dataclass(frozen=True)
class Feature(ABC):
    name: str  # of what an excess of it would be added to

    @abstractmethod
    def of(self, family: Family, at: At, y: Floats) -> Floats:
        """Its value for these responses."""

    def pattern(self, family: Family, at: At) -> Real | None:
        """Roughly how its excess follows the mean if the family is wrong on every row alike; None if it does not."""
        return None

    def workings(self, observations: Observations, shifts: Mapping[int, Floats]) -> tuple[Working, Working]:
        return _workings(observations, self, shifts)


class Zero(Feature):
    def of(self, family: Family, at: At, y: Floats) -> Floats:
        return 1.0 * (y == 0)

    def pattern(self, family: Family, at: At) -> Real:
        return np.expm1(family.log_zero(at)) ** 2


class Distance(Feature):
    """The size of the Pearson residual."""

    def of(self, family: Family, at: At, y: Floats) -> Floats:
        return abs(y - family.mean(at)) / np.sqrt(family.variance(at))

    def pattern(self, family: Family, at: At) -> Real | None:
        return np.sqrt(family.variance(at)) if family.support.discrete else None


@dataclass(frozen=True)
class TemperedScore(Feature):
    """A parameter's score, with its long tail drawn in. That of a spread is otherwise ruled by a few rows."""

    part: int

    def of(self, family: Family, at: At, y: Floats) -> Floats:
        return np.arcsinh(row_scores(family, at.given(**responses.seen_exactly(at.data, y)))[self.part])


def _workings(observations: Observations, feature: Feature, shifts: Mapping[int, Floats]) -> tuple[Working, Working]:
    """A cautious model, which says whether any predictor is at fault, and a plain one, which says which.

    They differ where the feature is off on the whole. The family is then wrong, by an amount that follows the mean,
    and every predictor of the mean would be blamed. The cautious model takes out a curve in the mean, which leaves the
    predictors hard to tell apart, and the plain one only the feature's `pattern`.
    """
    family, draws = observations.family, observations.posterior.size

    def one(batch: Batch) -> Floats:
        at = shifted(batch, shifts)
        data, again = (np.nan_to_num(feature.of(family, at, y)) for y in observations.pair(replace(batch, at=at)))
        found = [(data - again).mean(axis=1), again.var(axis=1) * (1 + 2 / draws)]
        if (pattern := feature.pattern(family, at)) is not None:
            found.append(np.nan_to_num(np.broadcast_to(pattern, at.shape).mean(axis=1)))
        return np.stack(found)

    excess, variance, *patterns = np.concatenate(list(observations.map(one, "feature")), axis=1)
    variance += variance.mean() / draws + 1e-300  # a row whose replicates never showed the feature still might
    plain = Working(excess[None], variance[None, None], (np.ones((len(excess), 1)),), (), observations.posterior.seed)
    if not patterns or excess.sum() ** 2 < 4 * variance.sum():
        return plain, plain
    plain = replace(plain, columns=((patterns[0] / variance)[:, None],))
    rank = np.searchsorted(np.sort(patterns[0]), patterns[0]) / len(excess) - 0.5
    return plain.with_columns([0], np.vander(rank, 3).T), plain
