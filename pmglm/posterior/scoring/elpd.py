"""Cross-validation's results as ArviZ's `ELPDData`. Importing this module imports ArviZ."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats.utils import POINTWISE_LOO_FMT, ELPDDataLOO, ELPDDataLOOKFold

from pmglm.arrays import Floats, Ints
from pmglm.posterior.partitioned.scores import Sums
from pmglm.posterior.scoring.psis import good_k
from pmglm.posterior.scoring.validation import Scores, total
from pmglm.terms import ROW

MOST_REPEATED = 10**7
"""Beyond this many observations in weighted rows, `elpd_i` and `pareto_k` are None."""


@dataclass(kw_only=True, repr=False)
class LOO(ELPDDataLOO):
    """What `Fit.loo` returns: ArviZ's `ELPDData`, with a table of the rows.

    Attributes
    ----------
    elpd
        The expected log predictive density, summed over the observations.
    se
        Its standard error.
    p
        The effective number of parameters.
    pointwise
        A DataFrame with a row for each row of the data, and its index.

    Examples
    --------
    >>> fit.loo().pointwise.nlargest(3, "pareto_k")
    """

    pointwise: pd.DataFrame


@dataclass(kw_only=True, repr=False)
class _SummedLOO(LOO):
    """Of a partitioned table. It has no `elpd_i` or `pareto_k`, so it keeps the counts that ArviZ prints from them."""

    k_counts: Ints

    def _footer(self) -> str:
        counts, table = self.k_counts, POINTWISE_LOO_FMT.format(max(4, len(str(self.k_counts.max()))))
        shares = 100 * counts / counts.sum()
        return f"{super()._footer()}\n{table.format('Count', 'Pct.', *counts, *shares, self.good_k)}"


@dataclass(kw_only=True, repr=False)
class KFold(ELPDDataLOOKFold):
    """What `Fit.kfold` returns: ArviZ's `ELPDData`, with a table of the rows.

    Attributes
    ----------
    elpd
        The expected log predictive density, summed over the observations.
    se
        Its standard error.
    p
        The effective number of parameters.
    n_folds
        The number of folds.
    pointwise
        A DataFrame with a row for each row of the data, and its index.

    Examples
    --------
    >>> fit.kfold(3).pointwise.nsmallest(3, "elpd")
    """

    pointwise: pd.DataFrame


def as_loo(scores: Scores) -> LOO:
    """As after ArviZ's `reloo`, a refitted row's k is 0; `pointwise` keeps the k from before."""
    k = np.where(scores.table["refit"], 0.0, scores.table["pareto_k"])
    return LOO(**_common(scores), good_k=good_k(scores.draws), pareto_k=_by_observation(scores, k))


def as_summed_loo(sums: Sums, draws: int, pointwise: Any) -> LOO:
    """For the sums of one fit."""
    (elpd, se), (counts,) = sums.total(0), sums.counts
    common = {"n_samples": draws, "n_data_points": int(sums.weight), "scale": "log", "good_k": good_k(draws)}
    return _SummedLOO(
        elpd=elpd,
        se=se,
        p=float(sums.p[0]),
        warning=bool(counts[1:].any()),
        pointwise=pointwise,
        k_counts=counts,
        **common,
    )


def as_kfold(scores: Scores) -> KFold:
    return KFold(**_common(scores), good_k=None, n_folds=scores.folds)


def _common(scores: Scores) -> dict[str, Any]:
    values, counts = scores.units()
    elpd, se = total(values, counts)
    if scores.groups is None:
        elpd_i = _by_observation(scores, scores.table["elpd"].to_numpy())
    else:
        held_out = scores.groups[scores.table["weight"].to_numpy() > 0].remove_unused_categories()
        elpd_i = xr.DataArray(values, {"group": held_out.categories.to_numpy()}, "group")
    return {
        "elpd": elpd,
        "se": se,
        "p": scores.p,
        "n_samples": scores.draws,
        "n_data_points": int(counts.sum()),
        "scale": "log",
        "warning": len(scores.unreliable) > 0,
        "elpd_i": elpd_i,
        "pointwise": scores.table,
    }


def _by_observation(scores: Scores, values: Floats) -> xr.DataArray | None:
    """ArviZ knows nothing of weights, so its sums are right only if each row is repeated by its weight."""
    weights = scores.table["weight"].to_numpy()
    if weights.sum() > max(MOST_REPEATED, len(weights)):
        return None
    rows = np.repeat(np.arange(len(weights)), weights.astype(np.int64))
    return xr.DataArray(values[rows], {ROW: scores.table.index.to_flat_index().to_numpy()[rows]}, ROW)
