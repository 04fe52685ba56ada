"""Models side by side, by their expected log predictive density."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pmglm.plots import style
from pmglm.plots.style import MODEL, REFERENCE, plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot(table: pd.DataFrame, ax: "Axes | None") -> "Axes":
    """Each model's difference from the best, whose standard error is the one that decides between them."""
    ax = style.axes(ax, (6.4, 1.6 + 0.4 * len(table)))
    y, difference, se = np.arange(len(table)), table["elpd_diff"].to_numpy(), table["dse"].to_numpy()
    ax.axvline(0, color=REFERENCE, linestyle="--", linewidth=1)
    for width, line in ((1, 4), (2, 1)):
        label = f"\N{PLUS-MINUS SIGN}{width} standard error{'s' * (width > 1)}"
        ax.hlines(y, difference - width * se, difference + width * se, MODEL, linewidth=line, label=label)
    ax.plot(difference, y, "o", color=MODEL, markerfacecolor="white", label="Difference")
    notes = (f"\n({note})" if note else "" for note in table["diag_elpd"])
    ax.set_yticks(y, [plain(name) + note for name, note in zip(table.index, notes, strict=True)])
    ax.set(xlabel="elpd minus the best model's (higher is better)", ylabel="Model", ylim=(len(y) - 0.5, -0.5))
    style.legend(ax, place="top")
    return ax
