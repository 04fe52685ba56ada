"""Residuals against normal quantiles and against fitted values or a column."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import special

from pmglm.arrays import Floats, Ints
from pmglm.errors import PmglmError
from pmglm.plots import style
from pmglm.plots.style import DATA, MODEL, REFERENCE

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_POINTS = 3000


def plot(
    residuals: Floats, x: pd.Series, kind: str, rng: np.random.Generator, ax: "Sequence[Axes] | None"
) -> list["Axes"]:
    """Both panels, from a value for each observation."""
    if ax is not None and np.shape(np.asarray(ax, dtype=object)) != (2,):
        raise PmglmError("ax must be a pair of axes, as from plt.subplots(1, 2).")
    if not (known := np.isfinite(residuals)).any():
        raise PmglmError(f"No row has a {kind} residual. Use kind='quantile'.")
    missing = (x.isna() | x.isin([np.inf, -np.inf])).to_numpy()
    if not (placed := known & ~missing).any():
        raise PmglmError(f"{x.name!r} has no value on any row with a residual. Choose another column.")
    left, right = style.panels(1, 2, (10, 4)) if ax is None else ax
    _quantiles(left, np.sort(residuals[known]), standard=kind == "quantile")
    _against(right, x[placed], residuals[placed], rng)
    right.set_xlabel(style.plain(x.name) + f" (missing for {missing.sum():,}, not drawn)" * bool(missing.any()))
    for panel in (left, right):
        panel.set_ylabel(f"{kind.capitalize()} residual")
        style.legend(panel, place="upper left" if panel is left else "top")
    return [left, right]


def _quantiles(ax: "Axes", ordered: Floats, standard: bool) -> None:
    """Only quantile residuals are standard normal under the model, so only they get a band."""
    size = len(ordered)
    ranks = np.arange(1, size + 1)
    if size > _MOST_POINTS:  # even steps along the axis keep every point in the tails
        reach = special.ndtri(0.5 / size)
        ranks = np.unique(np.ceil(size * special.ndtr(np.linspace(reach, -reach, _MOST_POINTS)))).astype(int)
    normal = special.ndtri((ranks - 0.5) / size)
    if standard:
        band = (special.ndtri(special.betaincinv(ranks, size + 1 - ranks, p)) for p in (0.025, 0.975))
        ax.fill_between(normal, *band, color=MODEL, alpha=0.25, linewidth=0, label="95% band for each point")
    line = normal if standard else ordered.mean() + ordered.std() * normal
    ax.plot(normal, line, color=REFERENCE, linestyle="--", linewidth=1, label="Normal")
    ax.plot(normal, ordered[ranks - 1], ".", color=DATA, markersize=4, label="Residuals")
    ax.set_xlabel("Normal quantile")


def _against(ax: "Axes", column: pd.Series, residuals: Floats, rng: np.random.Generator) -> None:
    """Against numbers, dates or levels, with the mean of each bin or level."""
    from matplotlib.dates import ConciseDateFormatter, date2num

    if column.dtype.kind in "iufM":
        x = date2num(column) if column.dtype.kind == "M" else column.to_numpy(float)
        bins = min(len(x) // 20, int(len(x) ** 0.33))
        _points(ax, x, residuals, rng)
        if bins > 1:
            edges = np.unique(np.quantile(x, np.arange(1, bins) / bins))
            _means(ax, np.unique(np.searchsorted(edges, x), return_inverse=True)[1], x, residuals, "-", "Mean in bins")
        if column.dtype.kind == "M":
            ax.xaxis_date()
            ax.xaxis.set_major_formatter(ConciseDateFormatter(ax.xaxis.get_major_locator()))
        elif x.min() > 0 and x.max() > 8 * np.median(x):  # most points would crowd the left edge
            ax.set_xscale("log")
    else:
        codes, levels = pd.factorize(column, sort=True)
        _points(ax, codes + rng.uniform(-0.2, 0.2, len(codes)), residuals, rng)
        _means(ax, codes, codes, residuals, "none", "Mean of each level")
        style.name_levels(ax, levels)
    ax.axhline(0, color=REFERENCE, linestyle="--", linewidth=1)
    ax.margins(y=0.15)


def _points(ax: "Axes", x: Floats, residuals: Floats, rng: np.random.Generator) -> None:
    size, shown, label = len(x), np.arange(len(x)), "Residuals"
    if size > _MOST_POINTS:
        extremes = np.argpartition(-abs(residuals), 20)[:20]
        shown = np.union1d(rng.choice(size, _MOST_POINTS, replace=False), extremes)
        label = f"{_MOST_POINTS:,} at random, and the 20 largest"
    alpha = float(np.clip(20 / len(shown) ** 0.6, 0.2, 0.7))
    ax.plot(x[shown], residuals[shown], ".", color=DATA, alpha=alpha, markersize=4, label=label)


def _means(ax: "Axes", cells: Ints, x: Floats, residuals: Floats, line: str, label: str) -> None:
    centres, means = (np.bincount(cells, values) / np.bincount(cells) for values in (x, residuals))
    ax.plot(centres, means, marker="o", linestyle=line, color="C1", markersize=4, label=label)
