"""Curves of survival or of the hazard, with their bands."""

from typing import TYPE_CHECKING

import numpy as np

from pmglm.plots import style
from pmglm.plots.style import DATA, plain
from pmglm.posterior.predictions.survival import Curve

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CURVE = "pmglm survival"
"""Marks our curves, so that a later call on the same axes takes the next colour."""


def plot(curves: list[Curve], response: str, kind: str, prob: float, ax: "Axes | None", label: str | None) -> "Axes":
    """Each curve in a colour of its own, over Kaplan and Meier's steps where there are any."""
    ax = style.axes(ax)
    for curve in curves:
        table, colour = curve.table, f"C{sum(line.get_gid() == _CURVE for line in ax.lines)}"
        name = ", ".join(filter(None, [label, curve.name])) or "fitted"
        ax.fill_between(table.index, table["lower"], table["upper"], color=colour, alpha=0.2, linewidth=0)
        ax.plot(table.index, table["mean"], color=colour, label=plain(name), gid=_CURVE, zorder=3)
        if curve.observed:
            times, share = curve.observed[0], np.r_[1.0, curve.observed[1]]
            first, last = np.searchsorted(times, table.index[0]), np.searchsorted(times, table.index[-1], "right")
            steps = np.r_[table.index[0], times[first:last]]
            ax.step(steps, share[first : last + 1], where="post", color=colour, linewidth=0.8)
    if any(curve.observed for curve in curves) and "Kaplan-Meier" not in ax.get_legend_handles_labels()[1]:
        ax.plot([], [], color=DATA, linewidth=0.8, label="Kaplan-Meier")
    ax.set(xlabel=plain(response), ylabel=kind.capitalize())
    style.legend(ax, title=f"mean, {100 * prob:g}% interval")
    return ax
