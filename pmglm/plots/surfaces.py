"""A fitted surface, with its uncertainty and its rows."""

from typing import TYPE_CHECKING

import numpy as np

from pmglm.plots.style import DATA, plain
from pmglm.posterior.predictions.smooths import Surface

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def draw_surface(ax: "Axes", surface: Surface, prob: float) -> None:
    """Colours for the mean, and labelled lines for half the width of the interval."""
    from matplotlib.colors import CenteredNorm

    heights, (x, z) = surface.heights, surface.axes
    mean, reach = (
        np.reshape(values.to_numpy(), (len(z), len(x)))
        for values in (heights["mean"], (heights["upper"] - heights["lower"]) / 2)
    )
    colours = ax.contourf(x, z, mean, 14, cmap="RdBu_r", norm=CenteredNorm())
    ax.figure.colorbar(colours, ax=ax).set_label(plain(surface.quantity), fontsize="small")
    usual = np.nanmedian(reach)  # a margin is often flat around this value, where its lines would trace only noise
    levels = sorted({float(f"{usual * times:.2g}") for times in (0.75, 1.3)})
    lines = ax.contour(x, z, reach, levels, colors="darkgreen", linewidths=0.8)
    ax.clabel(lines, fmt="\N{PLUS-MINUS SIGN}%g", fontsize="x-small")
    ax.scatter(surface.points[:, 0], surface.points[:, 1], s=3, color=DATA, alpha=0.35, linewidths=0)
    ax.set(xlabel=plain(surface.variables[0]), ylabel=plain(surface.variables[1]))
    words = f"mean, and lines of its {100 * prob:g}% margin (median \N{PLUS-MINUS SIGN}{float(f'{usual:.2g}'):g})"
    ax.set_title(plain("\n".join(filter(None, [surface.title, words]))), fontsize="small")
