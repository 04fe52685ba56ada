"""What can be said of pooled draws. Chains of different tables are meant to disagree, so none are compared."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pmglm.arrays import Floats, Ints
from pmglm.inference.diagnosis.mixing import Mixing
from pmglm.inference.diagnosis.report import Diagnosis


class _Worst(Mixing):
    """For each of these labels, which every fit has, the least ESS and the largest R-hat of any one fit."""

    def __init__(self, each: Sequence[Diagnosis], labels: Sequence[str]) -> None:
        self.each = [(one.mixing, pd.Index(one.labels).get_indexer(labels)) for one in each]
        self.judged = np.flatnonzero(np.any([np.isin(places, mixing.judged) for mixing, places in self.each], axis=0))

    def of(self, positions: Ints | slice = slice(None)) -> Floats:
        tables = np.array([mixing.of(places[positions]) for mixing, places in self.each])
        return np.vstack([tables[:, :2].min(axis=0), tables[:, 2:].max(axis=0)])

    def __getstate__(self) -> dict:
        return vars(self)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PooledDiagnosis(Diagnosis):
    """Its problems are those of the fits, each judged alone."""

    each: tuple[Diagnosis, ...]

    @classmethod
    def of(cls, each: Sequence[Diagnosis]) -> "PooledDiagnosis":
        first, shared = each[0], set.intersection(*(set(one.labels) for one in each))
        labels = tuple(label for label in first.labels if label in shared)
        divergences, method = sum(one.divergences for one in each), f"{len(each)} fits, each judged alone"
        chains = first.chains * len(each)
        return cls(labels, _Worst(each, labels), divergences, chains, first.draws, method, each=tuple(each))

    @property
    def problems(self) -> tuple[str, ...]:
        places: dict[str, list[str]] = {}
        for k, one in enumerate(self.each):
            for problem in one.problems:
                places.setdefault(problem, []).append(str(k))
        return tuple(f"In fit{'s' * (len(ks) > 1)} {', '.join(ks)}: {problem}" for problem, ks in places.items())


@np.errstate(invalid="ignore")
def missing_information(draws: Floats) -> tuple[Floats, Floats]:
    """From quantities x fits x draws: the share of the variance that the missing values cause, and the ratio of the
    pooled draws' sd to Rubin's.

    With W the mean variance within m fits and B the variance of their means, Rubin's (1987) total is
    W + (1 + 1/m) B. The pooled draws have W + (1 - 1/m) B.
    """
    count, within, between = draws.shape[1], draws.var(axis=2).mean(axis=1), draws.mean(axis=2).var(axis=1, ddof=1)
    total = within + (1 + 1 / count) * between
    return 1 - within / total, np.sqrt((within + (1 - 1 / count) * between) / total)
