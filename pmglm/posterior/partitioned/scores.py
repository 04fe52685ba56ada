"""Leave-one-out scores of a partitioned table: summed over its rows for several fits at once, or lazily by row."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from pmglm.arrays import Floats, Ints
from pmglm.design.partitioned.passes import total
from pmglm.design.partitioned.whole import Whole
from pmglm.errors import PmglmError
from pmglm.posterior.draws import Posterior
from pmglm.posterior.partitioned.lazy import by_row
from pmglm.posterior.scoring import psis, validation
from pmglm.spec import Spec
from pmglm.spec.slices import cuts, on_rows

_NAMED = 5  # unreliable rows
_OTHER_ROWS = (
    "compare needs fits of the same rows in the same partitions, but these differ. Drop incomplete rows from the table "
    "first, and give it to each model."
)


@dataclass(frozen=True, eq=False)
class Sums:
    """Over some rows, by their weights. Each array's first axis runs over the fits."""

    rows: int
    weight: float
    elpd: Floats
    squares: Floats
    p: Floats
    gaps: Floats  # fits x fits: the differences in elpd
    squared_gaps: Floats
    counts: Ints  # of the rows whose Pareto k is good, at most 1, and higher
    worst: list[list[tuple[float, str]]]  # the k and the name of the least reliable rows

    @classmethod
    def of(cls, scores: Sequence[validation.Scores], partition: int) -> "Sums":
        elpd, weights = np.array([each.units()[0] for each in scores]), scores[0].units()[1]
        gaps, counts, worst = np.empty((2, len(elpd), len(elpd))), [], []
        for j, each in enumerate(scores):
            gaps[:, j] = (elpd[j] - elpd) @ weights, (elpd[j] - elpd) ** 2 @ weights
            k = each.table["pareto_k"]
            counts.append(np.histogram(k.dropna(), [-np.inf, psis.good_k(each.draws), 1, np.inf])[0])
            highest = k.iloc[each.unreliable].nlargest(_NAMED).items()
            worst.append([(value, f"row {label} of partition {partition}") for label, value in highest])
        own = elpd @ weights, elpd**2 @ weights, np.array([each.p for each in scores])
        return cls(len(scores[0].table), weights.sum(), *own, gaps[0], gaps[1], np.array(counts), worst)

    def __add__(self, other: "Sums") -> "Sums":
        sums = {name: value + vars(other)[name] for name, value in vars(self).items() if name != "worst"}
        return Sums(**sums, worst=[heapq.nlargest(_NAMED, a + b) for a, b in zip(self.worst, other.worst, strict=True)])

    def total(self, fit: int) -> tuple[float, float]:
        """A fit's elpd and its standard error, as from `validation.total`."""
        return self._with_error(self.elpd[fit], self.squares[fit], ddof=1)

    def gap(self, fit: int, other: int) -> tuple[float, float]:
        """The same for one fit less another."""
        return self._with_error(self.gaps[fit, other], self.squared_gaps[fit, other], ddof=0)

    @np.errstate(all="ignore")
    def _with_error(self, first: float, second: float, ddof: int) -> tuple[float, float]:
        spread = np.maximum(second - first**2 / self.weight, 0)
        return float(first), float(np.sqrt(spread * self.weight / (self.weight - ddof)))


@dataclass(frozen=True, eq=False)
class _Scorer:
    """One fit, as a worker has it."""

    posterior: Posterior
    efficiency: float
    whole: Whole

    @classmethod
    def of(cls, posterior: Posterior, efficiency: float) -> "_Scorer":
        whole = _whole(posterior)
        counts = replace(whole, keys=whole.keys[:0], copies=whole.copies[:0], source=None)
        return cls(posterior.portable(), efficiency, counts)

    def scores(self, rows: Spec) -> validation.Scores:
        """The whole table's totals say which observations are alone in their groups."""
        rows = replace(rows, design=replace(rows.design, whole=self.whole))
        return validation.leave_one_out(replace(self.posterior, spec=rows), self.efficiency, None)

    def table(self, posterior: Posterior, _: None) -> pd.DataFrame:
        return self.scores(posterior.spec).table


def leave_one_out(fits: Sequence[tuple[Posterior, float]], shown: bool) -> Sums:
    """For each posterior and its efficiency, in one pass. Each reads its own table, and the rows must agree."""
    wholes = [_whole(posterior) for posterior, _ in fits]
    if len({(whole.rows, whole.count) for whole in wholes}) > 1:
        raise PmglmError(_OTHER_ROWS)
    first, *others = (whole.partitions for whole in wholes)
    found = first.summed(partial(_of_partition, [_Scorer.of(*fit) for fit in fits]), "Scoring", shown, others)
    wholes[0].require_rows(found.rows if found else 0)
    assert found is not None
    return found


def pointwise(posterior: Posterior, efficiency: float) -> Any:
    """The lazy table of `validation.Scores`."""
    scorer = _Scorer.of(posterior, efficiency)
    return by_row(scorer.table, replace(posterior, values=scorer.posterior.values), None)


def _whole(posterior: Posterior) -> Whole:
    assert posterior.spec.design.whole is not None
    return posterior.spec.design.whole


def _of_partition(fits: Sequence[_Scorer], frame: pd.DataFrame, number: int, *beside: pd.DataFrame) -> Sums | None:
    if any(len(other) != len(frame) for other in beside):
        raise PmglmError(_OTHER_ROWS)
    found = None
    for rows in cuts(len(frame), *(fit.posterior.spec for fit in fits)):
        pairs = zip(fits, (frame, *beside), strict=True)
        used, specs = zip(
            *(on_rows(f.posterior.spec, x.iloc[rows], f.whole.dropped > 0) for f, x in pairs), strict=True
        )
        if not all(np.array_equal(used[0], other) for other in used[1:]):
            raise PmglmError(_OTHER_ROWS)
        if len(used[0]):
            for other in specs[1:]:
                specs[0].require_same_observations(other, "compare")
            scores = [fit.scores(spec) for fit, spec in zip(fits, specs, strict=True)]
            found = total(found, Sums.of(scores, number))
    return found
