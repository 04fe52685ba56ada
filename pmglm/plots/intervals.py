"""Estimates with their intervals, one above another: forest and caterpillar plots."""

import math
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pmglm.errors import PmglmError
from pmglm.plots.style import MODEL, REFERENCE, axes, legend, panels, plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_NAMED = 60
"""With more rows than this, only some are named."""

_ESTIMATES = "pmglm estimates"


def _height(rows: int) -> float:
    return 1.5 + 0.25 * rows if rows <= 20 else 3.3 + 0.16 * min(rows, MOST_NAMED)


def _draw(ax: "Axes", y: np.ndarray, centre: pd.Series, table: pd.DataFrame, colour: str, label: str) -> None:
    many = len(table) > MOST_NAMED
    alpha = float(np.clip(300 / len(table), 0.05, 0.5)) if many else 1.0
    ax.hlines(y, table["lower"], table["upper"], colour, linewidth=0.8 if many else 1.6, alpha=alpha, rasterized=many)
    ax.plot(centre, y, "o", color=colour, markersize=2 if many else 5, label=plain(label), gid=_ESTIMATES)


def plot_forest(table: pd.DataFrame, quantity: str, prob: float, ax: "Axes | None", label: str | None) -> "Axes":
    """A row for each label, from the top. Rows that an earlier fit has put on the axes are shared."""
    ax, ratios = axes(ax, (6.4, _height(len(table)))), "ratio" in table
    earlier = sum(line.get_gid() == _ESTIMATES for line in ax.lines)
    own = [plain(name) for name in table.index]
    places = {t.get_text(): int(y) for t, y in zip(ax.get_yticklabels(), ax.get_yticks(), strict=True) if earlier}
    if earlier and len({*places, *own}) > MOST_NAMED:
        raise PmglmError(f"Fits can share a forest plot of up to {MOST_NAMED} rows. Choose some with labels=.")
    for name in own:
        places.setdefault(name, len(places))
    centre = table["ratio" if ratios else "mean"]
    words = f"{'median' if ratios else 'mean'}, {100 * prob:g}% interval"
    shift = 0.18 * math.ceil(earlier / 2) * (1 if earlier % 2 else -1)
    _draw(ax, np.array([places[name] for name in own]) + shift, centre, table, f"C{earlier}", label or words)
    if len(places) > MOST_NAMED:
        clearness = abs(np.log(centre) / np.log(table["upper"] / table["lower"]) if ratios else centre / table["sd"])
        places = _spaced(own, np.argsort(-clearness.to_numpy()))
        named = list(places.values())
        ax.plot(centre.iloc[named], named, "o", color="midnightblue", markersize=3.5)
    ax.set_yticks(list(places.values()), list(places), fontsize="small" if len(own) > 20 else None)
    ax.set_ylim(max(len(own), len(places)) - 0.4, -0.6)
    if not earlier:
        ax.axvline(1 if ratios else 0, color=REFERENCE, linewidth=0.8, linestyle=":")
    if ratios:
        ratio_axis(ax)
    if earlier and ax.get_xlabel().partition(" (")[0] != quantity:
        quantity = "ratio" if ratios else "coefficient"
    ax.set(xlabel=f"{quantity} ({words})", ylabel="term")
    if label or earlier:
        legend(ax, place="top")  # "best" does not see the bars
    return ax


def ratio_axis(ax: "Axes") -> None:
    """Make the x axis logarithmic, with plain numbers on it."""
    from matplotlib import ticker

    ax.set_xscale("log")
    low, high = ax.get_xlim()
    steps = (1, 1.5, 2, 3, 5, 7) if high / low < 20 else (1, 2, 5) if high / low < 1e3 else (1,)
    even = ticker.MaxNLocator(6, steps=[1, 2, 5, 10])
    ax.xaxis.set_major_locator(even if high / low < 3 else ticker.LogLocator(subs=steps))
    ax.xaxis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
    ax.xaxis.set_minor_locator(ticker.NullLocator())


def _spaced(names: list[str], order: np.ndarray) -> dict[str, int]:
    """The names that fit without overlapping, taken in this order."""
    kept: list[int] = []
    for place in order.tolist():
        if all(abs(place - other) >= len(names) / MOST_NAMED for other in kept):
            kept.append(place)
    return {names[place]: place for place in kept}


def plot_caterpillars(table: pd.DataFrame, prob: float, ax: "Axes | None") -> "Axes | list[Axes]":
    """A panel for each effect, with its levels in order of their means."""
    effects = {name: rows.droplevel(0).sort_values("mean") for name, rows in table.groupby(level=0, sort=False)}
    if ax is not None and len(effects) > 1:
        raise PmglmError(
            f"There are {len(effects)} effects, and ax= takes one. Name it, as in {next(iter(effects))!r}."
        )
    columns = min(len(effects), 3)
    rows = math.ceil(len(effects) / columns)
    height = max(_height(len(t)) if len(t) <= MOST_NAMED else 4.5 for t in effects.values())
    found = [ax] if ax is not None else panels(rows, columns, (2 + 3.6 * columns, rows * height))
    for spare in found[len(effects) :]:
        spare.remove()
    for panel, (name, levels) in zip(found, effects.items(), strict=False):
        count, factor = len(levels), str(name).rpartition("|")[2]
        _draw(panel, np.arange(1, count + 1), levels["mean"], levels, MODEL, str(name))
        panel.axvline(0, color=REFERENCE, linewidth=0.8, linestyle=":")
        panel.set(xlabel=f"effect (mean, {100 * prob:g}% interval)", title=plain(name))
        if count <= MOST_NAMED:
            panel.set_yticks(range(1, count + 1), map(plain, levels.index), fontsize="small")
            panel.set(ylabel=plain(factor), ylim=(0.4, count + 0.6))
        else:
            panel.lines[-2].set_color("midnightblue")
            panel.set_ylabel(plain(f"rank among the {count:,} levels of {factor}"))
            for row, place, side in ((0, (0.98, 0.02), ("right", "bottom")), (-1, (0.02, 0.98), ("left", "top"))):
                words = plain(f"{'highest' if row else 'lowest'}: {levels.index[row]}")
                panel.text(*place, words, transform=panel.transAxes, ha=side[0], va=side[1], fontsize="small")
    return found[: len(effects)] if len(effects) > 1 else found[0]
