"""Fitted curves with their bands: over the data, or for a smooth, over a rug."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pmglm.errors import PmglmError, listing
from pmglm.formula.factors import label as level_name
from pmglm.plots import style
from pmglm.plots.style import DATA, REFERENCE, axes, panels, plain
from pmglm.plots.surfaces import draw_surface
from pmglm.posterior.predictions.curves import Curves, Series
from pmglm.posterior.predictions.smooths import Surface

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_FITTED = "fitted"

_CURVE = "pmglm curve"
"""Marks our curves, so that a later call on the same axes takes the next colour."""


def _drawn(ax: "Axes") -> int:
    return sum(line.get_gid() == _CURVE for line in ax.lines)


def _draw_curve(ax: "Axes", curve: pd.DataFrame, name: str, shift: float | None) -> str:
    """A line in a band, or for levels, points with bars moved sideways by `shift`. Returns the colour."""
    colour = f"C{_drawn(ax)}"
    if shift is None:
        ax.fill_between(curve.index, curve["lower"], curve["upper"], color=colour, alpha=0.2, linewidth=0)
        ax.plot(curve.index, curve["mean"], color=colour, label=plain(name), gid=_CURVE, zorder=3)
    else:
        x = np.arange(len(curve)) + shift
        ax.vlines(x, curve["lower"], curve["upper"], color=colour)
        ax.plot(x, curve["mean"], "o", color=colour, label=plain(name), gid=_CURVE)
        style.name_levels(ax, map(level_name, curve.index))
    return colour


def _draw_points(ax: "Axes", curves: Curves, series: Series, colour: str, shift: float | None) -> None:
    """The observations, unless an earlier fit has drawn the same ones."""
    points = series.points
    if shift is not None:
        places = series.curve.index.get_indexer(points["x"])
        points = points.assign(x=places + shift)[places >= 0]
    digest = pd.util.hash_pandas_object(series.points.drop(columns="y"), index=False).sum()
    mark = f"pmglm data {series.category} {digest}"
    if points.empty or any(artist.get_gid() == mark for artist in ax.collections):
        return
    raw = curves.points == "observed"
    alpha = float(np.clip(8 / np.sqrt(len(points)), 0.2, 0.7)) if raw else 1.0
    for censored, some in points.groupby("censored"):
        name = "censored" if censored else curves.points
        name += plain(f", adjusted for {listing(curves.adjusted, 3)}") if curves.adjusted and not censored else ""
        area = 10 if raw else 15 + 35 * np.sqrt(some["size"] / points["size"].max())
        look: dict[str, Any] = {"color": colour, "linewidths": 0, "s": area}
        if censored:
            look |= {"marker": "x", "linewidths": 1, "s": 2 * area}
        elif shift is not None:  # hollow, to leave the fitted point in sight
            look = {"marker": "D", "facecolors": "none", "edgecolors": colour, "s": 2 * area}
        known = name in ax.get_legend_handles_labels()[1]
        ax.scatter(
            some["x"], some["y"], alpha=alpha, gid=mark, zorder=2 if raw else 4, label=None if known else name, **look
        )


def _draw_lines(ax: "Axes", curves: Curves) -> None:
    """A thin line for each group; a dot for one that was seen at a single value."""
    alpha = float(np.clip(2.5 / np.sqrt(max(len(curves.lines), 1)), 0.25, 0.6))
    for k, line in enumerate(curves.lines):
        x, marker = range(len(line)) if curves.discrete else line.index, "." if line.index.nunique() == 1 else ""
        name = None if k else plain(curves.lines_of)
        ax.plot(x, line, marker=marker, color=REFERENCE, alpha=alpha, linewidth=0.8, label=name)


def _finish(ax: "Axes", curves: Curves, prob: float, beside: bool = False, whose: str = "") -> None:
    """Label the axes, and put the legend inside them or, where the curves leave no room, beside them."""
    ax.set(xlabel=plain(curves.variable), ylabel=plain(curves.quantity))
    entries = sorted(zip(*ax.get_legend_handles_labels(), strict=True), key=lambda e: e[0].get_gid() != _CURVE)
    title = f"mean, {100 * prob:g}% interval" + (whose and f", {plain(whose)}")
    place: Any = "beside" if beside else "top" if curves.discrete else "best"  # "best" does not see the bars
    legend = style.legend(ax, *zip(*entries, strict=True), title=title, place=place)
    for handle, (artist, _) in zip(legend.legend_handles, entries, strict=True):
        if handle is not None and (artist.get_gid() or "").startswith("pmglm data"):
            handle.set(edgecolor=DATA, facecolor=DATA if len(artist.get_facecolor()) else "none", alpha=1)  # type: ignore[attr-defined]


def _name(curves: Curves, label: str | None, *parts: str) -> str:
    level, *rest = parts
    return ", ".join(filter(None, [label, level and f"{curves.by} = {level}", *rest])) or _FITTED


def _grid_of(count: int, ax: "Axes | None", way_out: str, **options: bool) -> list["Axes"]:
    if count == 1:
        return [axes(ax)]
    if ax is not None:
        raise PmglmError(f"This plot has {count} panels, so it cannot go on one ax. {way_out}")
    columns = 2 if count == 4 else min(count, 3)
    rows = math.ceil(count / columns)
    found = panels(rows, columns, (4.2 * columns, 3.4 * rows), **options)
    for spare in found[count:]:
        spare.remove()
    return found[:count]


def plot_effect(curves: Curves, prob: float, ax: "Axes | None", label: str | None) -> "Axes | list[Axes]":
    """One panel, unless there are both categories and `by`: then one for each level."""
    split = curves.by is not None and bool(curves.series[0].category)
    levels = list(dict.fromkeys(series.level for series in curves.series)) if split else [None]
    found = _grid_of(len(levels), ax, "Leave out ax=, or replace by= with at=.", sharey=True)
    for panel, level in zip(found, levels, strict=True):
        shown = [series for series in curves.series if level in (None, series.level)]
        gap = min(0.12, 0.7 / len(shown))
        for series in shown:
            shift = gap * (_drawn(panel) - (len(shown) - 1) / 2) if curves.discrete else None
            name = _name(curves, label, "" if split else series.level, series.category)
            if curves.whose and len(shown) == 1:
                name = curves.whose if name == _FITTED else f"{name}, {curves.whose}"
            colour = _draw_curve(panel, series.curve, name, shift)
            _draw_points(panel, curves, series, colour if len(shown) > 1 else DATA, shift)
        _draw_lines(panel, curves)
        if split:
            panel.set_title(plain(f"{curves.by} = {level}"))
        beside = bool(shown[0].category) or len(shown) > 4
        _finish(panel, curves, prob, beside, whose=curves.whose if len(shown) > 1 else "")
        if panel is not found[-1] and (legend := panel.get_legend()):
            legend.remove()
    return found if split else found[0]


def plot_smooths(smooths: list[Curves | Surface], prob: float, ax: "Axes | None") -> "Axes | list[Axes]":
    """A panel for each curve, and for each level of a surface."""
    found = _grid_of(len(smooths), ax, "Choose one smooth with variable= and by=, or leave out ax=.")
    for panel, curves in zip(found, smooths, strict=True):
        if isinstance(curves, Surface):
            draw_surface(panel, curves, prob)
            continue
        panel.axhline(0, color=REFERENCE, linewidth=0.8, linestyle=":")
        for series in curves.series:
            colour = _draw_curve(panel, series.curve, _name(curves, None, series.level), None)
            rug, edge = series.points["x"], panel.get_xaxis_transform()
            panel.vlines(rug, 0, 0.025, colour if series.level else DATA, transform=edge, alpha=0.3, linewidth=0.6)
        _finish(panel, curves, prob)
    return found if len(found) > 1 else found[0]
