"""A picture of each failing check."""

import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from pmglm.plots import style
from pmglm.plots.style import DATA, MODEL, REFERENCE, plain
from pmglm.posterior.checks.discrepancies import Statistic
from pmglm.posterior.checks.profiles import Profile
from pmglm.posterior.checks.table import EVERY_LEVEL, Checked
from pmglm.summaries import tails

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_PANELS = 9
_MOST_POINTS = 200
_TITLE_WIDTH = 48


def plot(checked: Checked, prob: float, ax: "Axes | Sequence[Axes] | None") -> list["Axes"]:
    """The failing rows in the table's order, as far as there are panels."""
    failing = [row for row in checked.rows if row.fails]
    if ax is None:
        count = int(np.clip(len(failing), 1, _MOST_PANELS))
        across = 2 if count == 4 else min(count, 3)
        down = -(-count // across)
        panels = style.panels(down, across, (4.6 * across, 3.7 * down))
        for spare in panels[count:]:
            spare.remove()
        panels = panels[:count]
    else:
        panels = list(np.ravel(np.asarray(ax, dtype=object)))
    if not failing:
        panels[0].text(0.5, 0.5, "No check fails.", ha="center", va="center", transform=panels[0].transAxes)
        panels[0].set_axis_off()
    for row, panel in zip(failing, panels, strict=False):
        if isinstance(row.source, Statistic):
            _statistic(panel, row.source)
        else:
            _profile(panel, row.source.profile(), prob)
        heading = row.label if row.level == EVERY_LEVEL else f"{row.label}, where {checked.by} is {row.level}"
        lines = (line for text in (heading, row.cells["verdict"]) for line in textwrap.wrap(text, _TITLE_WIDTH))
        panel.set_title(plain("\n".join(lines)), fontsize="medium")
        panel.legend(frameon=False, fontsize="small")
    return panels[: max(len(failing), 1)]


def _profile(ax: "Axes", profile: Profile, prob: float) -> None:
    reach, several = special.ndtri(tails(prob)[1]), len(profile.lines) > 1
    for k, (name, line) in enumerate(profile.lines.items()):
        x, estimate, error = line[:, np.unique(np.linspace(0, line.shape[1] - 1, _MOST_POINTS).round().astype(int))]
        ax.errorbar(
            x + 0.08 * (k - (len(profile.lines) - 1) / 2) * bool(profile.ticks),
            estimate,
            reach * error,
            fmt="o" if profile.ticks else "o-",
            color=f"C{k}" if several else DATA,
            markersize=3,
            linewidth=1,
            elinewidth=0.6,
            label=plain(name) if several else f"Residuals, {100 * prob:g}% interval",
        )
    ax.axhline(0, color=REFERENCE, linestyle="--", linewidth=1)
    ax.margins(y=0.2)
    ax.set(xlabel=plain(profile.xlabel), ylabel=plain(profile.ylabel))
    if profile.ticks:
        style.name_levels(ax, profile.ticks)


def _statistic(ax: "Axes", statistic: Statistic) -> None:
    """The data's value is a line, unless it depends on the draw."""
    observed, replicated = (values[np.isfinite(values)] for values in statistic.values)
    ax.hist(replicated, 25, color=MODEL, alpha=0.5, label="Replicated")
    if len(np.unique(observed)) == 1:
        ax.axvline(observed[0], color=DATA, label="Observed")
    else:
        ax.hist(observed, 25, histtype="step", color=DATA, label="Observed, under each draw")
    ax.set(xlabel=plain(statistic.name), ylabel="Draws")
    ax.margins(y=0.25)
