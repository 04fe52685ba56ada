"""The data beside a fitted curve: the rows or their means, adjusted for the columns that the curve averages over.

A point stands for some rows, whose observed mean is O and whose fitted mean is E. Where the curve is C, it is put at

    g(point) = g(C) + g(O) - g(E),

with g the identity for a response on the whole line, which gives partial residuals; the log for a positive one, which
gives rates at a common exposure; and the logit for a probability. With no other columns C is E, and the point is O.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pmglm.arrays import Bools, Floats
from pmglm.design import responses
from pmglm.families.support import Kind
from pmglm.formula.bases import quantiles, tabulate
from pmglm.links import FREE_LINK, IDENTITY, LOGIT, Link
from pmglm.posterior.draws import Posterior, sharing
from pmglm.posterior.scenario import Scenario
from pmglm.spec import Spec

MOST_POINTS, MOST_DISTINCT = 2000, 25

DRAWS = 200
"""Enough for the posterior mean of a row's E[y]."""


@dataclass(frozen=True)
class Adjustment:
    fitted: Floats  # each fitted row's E[y], per unit
    curve: pd.Series  # C, by the column's value


def fitted_means(posteriors: Sequence[Posterior]) -> Floats:
    """Categories x rows: the posterior mean of E[y] for one unit of each fitted row, in its own groups."""

    def under(posterior: Posterior) -> Floats:
        spec = posterior.spec
        data = responses.unit_rows(spec.data, len(spec.rows)) | responses.staying(spec.data)
        scenario = Scenario(posterior, spec.rows, data, "own")
        return np.hstack([[mean.mean(axis=1) for mean in scenario.slab(rows).means()] for rows in scenario.slices()])

    return np.mean([under(posterior) for posterior in sharing(posteriors, DRAWS)], axis=0)


def never_imputed(posteriors: Sequence[Posterior]) -> Bools:
    """The rows that are the same in every posterior's table. Only those are data."""
    first, *others = (posterior.spec.design.table for posterior in posteriors)
    same = np.full(len(first), True)
    for other in others:
        same &= np.equal(*(pd.util.hash_pandas_object(table, index=False).to_numpy() for table in (first, other)))
    return same


def observed(
    spec: Spec, x: pd.Series, rows: Bools, y: Floats, link: bool, adjustment: Adjustment | None
) -> tuple[pd.DataFrame, str]:
    """The rows themselves, where that is readable; otherwise their means at each x, or in bins of x.

    The whole table decides which, so that the points of every curve in a plot are of one kind.
    """
    family, units = spec.family, np.broadcast_to(responses.units(spec.data), len(y))
    whole = pd.DataFrame({"x": x.to_numpy(), "seen": y / units, "size": spec.weights * units})
    whole["censored"] = ~responses.exact(spec.as_written)
    table, whole = whole[rows], whole[whole["size"] > 0]
    levels = x.dtype.kind != "f" or whole["x"].isin((0, 1)).all()
    if adjustment:
        table = table.assign(fitted=adjustment.fitted[rows], curve=_heights(adjustment.curve, table["x"]))
        table = table[table["curve"].notna()]
    numbers = family.support.kind in (Kind.COUNT, Kind.CONTINUOUS)
    # A rate from a small exposure is mostly noise, so such rows are pooled.
    rates = adjustment and family.support.kind is Kind.COUNT and spec.layout(spec.parts[0]).offsets
    readable = numbers and not (levels or link or rates) and len(whole) <= MOST_POINTS and (whole["size"] == 1).all()
    if whole["censored"].any() or readable or table.empty:  # a mean of censored values means nothing
        points, what = table.iloc[:: 1 + len(table) // (MOST_POINTS + 1)], "observed"
    else:
        binned = not levels and whole["x"].nunique() > MOST_DISTINCT
        points = _pooled(table, binned)
        what = f"observed {'mean' if numbers else 'proportion'}{', in bins' if binned else ''}"
    scale = family.parameters[0].link if link else _free_scale(spec) if adjustment else IDENTITY
    height = scale.forward(points["seen"].to_numpy())
    if adjustment:
        curve = points["curve"].to_numpy()
        height = height - scale.forward(points["fitted"].to_numpy()) + (curve if link else scale.forward(curve))
    points = points[["x", "seen", "size", "censored"]].assign(y=height if link else scale.inverse(height))
    return points[np.isfinite(points["y"])], what


def _free_scale(spec: Spec) -> Link:
    support = spec.family.support
    if spec.family.categories or support.kind is Kind.TRIALS:
        return LOGIT
    return FREE_LINK.get((support.low, np.inf if support.kind is Kind.COUNT else support.high), IDENTITY)


def _heights(curve: pd.Series, x: pd.Series) -> Floats:
    """The curve at each x; NaN where it is not drawn."""
    if x.dtype.kind != "f":
        return curve.groupby(level=0).first().reindex(x).to_numpy()
    curve = curve.sort_index()
    return np.interp(x, curve.index.to_numpy(float), curve, left=np.nan, right=np.nan)


def _pooled(table: pd.DataFrame, binned: bool) -> pd.DataFrame:
    """The weighted mean of the rows at each x, or in each bin."""
    x, weights = table["x"].to_numpy(), table["size"].to_numpy()
    bins = np.clip(round(weights.sum() ** (1 / 3)), 4, MOST_DISTINCT)
    codes, values = pd.factorize(
        np.searchsorted(quantiles(*tabulate(x, weights), np.arange(1, bins) / bins), x) if binned else x
    )
    size = np.bincount(codes, weights)
    averaged = table.columns.drop(["size", "censored", *["x"] * (not binned)])
    means = {name: np.bincount(codes, weights * table[name]) / size for name in averaged}
    return pd.DataFrame({"x": values, "size": size, "censored": False} | means)
