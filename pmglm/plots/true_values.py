"""The picture of an uncertain predictor's true values."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pmglm.errors import PmglmError
from pmglm.plots import style
from pmglm.plots.style import DATA, MODEL, plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_ROWS = 1500


def plot(name: str, table: pd.DataFrame, by: pd.Series | None, prob: float, ax: "Axes | None") -> "Axes":
    """Each true value with its interval, beside its `reading`: in order of size, or against `by`."""
    if by is None:
        places, levels = table["mean"].rank(method="first").to_numpy(), None
    elif by.dtype.kind in "iufM":
        places, levels = by.to_numpy(), None
    else:
        codes, levels = pd.factorize(by, sort=True)
        places = np.where(codes < 0, np.nan, codes + np.random.default_rng(0).uniform(-0.25, 0.25, len(codes)))
    table = table.assign(place=places).dropna(subset="place").sort_values("place")
    if table.empty and by is not None:
        raise PmglmError(f"{by.name!r} has no value on any fitted row. Choose another column.")
    exact, ax = table["error"] == 0, style.axes(ax)
    known, latent = (rows.iloc[:: 1 + len(rows) // _MOST_ROWS] for rows in (table[exact], table[~exact]))
    size = float(np.clip(200 / (len(known) + len(latent)) ** 0.5, 5, 30))
    noisy, missing = latent[np.isfinite(latent["error"])], latent[np.isinf(latent["error"])]
    for rows, words, colour in ((noisy, "true value", MODEL), (missing, "missing", "C1" if len(noisy) else MODEL)):
        if len(rows):
            faint = float(np.clip(6 / len(latent) ** 0.5, 0.15, 0.7))
            ax.vlines(rows["place"], rows["lower"], rows["upper"], colour, alpha=faint, linewidth=1)
            label = f"{words}: mean and {100 * prob:g}% interval"
            ax.scatter(rows["place"], rows["mean"], size, colour, linewidths=0, zorder=3, label=label)
    for rows, words, marker in ((known, "observed", "."), (noisy, "as measured", "x")):
        if len(rows):
            ax.scatter(
                rows["place"], rows["reading"], size, DATA, marker=marker, linewidths=0.6, alpha=0.6, label=words
            )
    if levels is not None:
        style.name_levels(ax, levels)
    ax.set(xlabel="rows, in order of the posterior mean" if by is None else plain(by.name), ylabel=plain(name))
    style.legend(ax, place="top")
    return ax
