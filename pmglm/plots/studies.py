"""The forest plot of a meta-analysis."""

from typing import TYPE_CHECKING

import numpy as np

from pmglm.plots.intervals import MOST_NAMED, ratio_axis
from pmglm.plots.style import DATA, MODEL, REFERENCE, axes, legend, plain
from pmglm.posterior.latents.studies import Studies

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_DRAWN = 500
_OVERALL = "C3"


def plot_studies(found: Studies, response: str, ratios: bool, prob: float, ax: "Axes | None") -> "Axes":
    """A row for each study, from the top, and two for all of them. Too many to name are put in order of size."""
    count = len(found.shrunken)
    named, rows = count <= MOST_NAMED, np.arange(count)
    if not named:
        order = np.argsort(found.shrunken["mean"].to_numpy(), kind="stable")
        rows = order[np.linspace(0, count - 1, min(count, _MOST_DRAWN)).round().astype(int)]
    estimates, shrunken, overall = (
        np.exp(values) if ratios else values
        for table in (found.estimates.iloc[rows], found.shrunken.iloc[rows], found.overall)
        for values in [table[["mean", "lower", "upper"]].to_numpy().T]
    )
    ax = axes(ax, (7.2, 2.2 + 0.26 * count if named else 7.0))
    y, step = np.arange(len(rows)), 1.0 if named else len(rows) / 25
    gap, width, dot = (0.17, 1.5, 5) if named else (0.0, 0.6, 2)
    ax.hlines(y - gap, *estimates[1:], color=REFERENCE, linewidth=0.7 * width, alpha=1.0 if named else 0.3)
    ax.plot(estimates[0], y - gap, "s", color=DATA, markersize=0.7 * dot, label="Estimate")
    ax.hlines(y + gap, *shrunken[1:], color=MODEL, linewidth=width)
    ax.plot(shrunken[0], y + gap, "o", color=MODEL, markersize=dot, label="True effect")
    (centre, low, high), pooled, new = overall[:, 0], y[-1] + 1.5 * step, y[-1] + 2.5 * step
    ax.fill([low, centre, high, centre], pooled + step * np.array([0, -0.35, 0, 0.35]), color=_OVERALL)
    ax.hlines(new, *overall[1:, 1], color=_OVERALL, linewidth=3)
    ax.axvline(1 if ratios else 0, color=REFERENCE, linewidth=0.8, linestyle=":")
    names = [plain(name) for name in found.shrunken.index] if named else []
    ax.set_yticks([*y[: len(names)], pooled, new], [*names, *found.overall.index])
    ax.set_ylim(new + 0.8 * step, -0.8 * step)
    if ratios:
        ratio_axis(ax)
    some = f"{len(rows):,} of " * (len(rows) < count) + f"{count:,} studies, by their true effects"
    ax.set_xlabel(f"{plain(f'exp({response})' if ratios else response)} ({100 * prob:g}% intervals)")
    ax.set_ylabel(plain(found.shrunken.index.name or "study") if named else some)
    note = "Pooled and new: at the studies' mean predictors" * found.moderated
    legend(ax, title=note, place="top")
    return ax
