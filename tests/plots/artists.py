"""The numbers that a picture holds."""

import numpy as np
import pandas as pd
from matplotlib.collections import LineCollection, PathCollection, PolyCollection


def line(ax, label):
    """x and y of the first line whose label starts so."""
    return next(each for each in ax.lines if each.get_label().startswith(label)).get_xydata().T


def bands(ax):
    """x, the lower edge and the upper edge of each filled band."""
    corners = (
        pd.DataFrame(each.get_paths()[0].vertices) for each in ax.collections if isinstance(each, PolyCollection)
    )
    return [each.groupby(0)[1].agg(["min", "max"]).reset_index().to_numpy().T for each in corners]


def bars(ax):
    """x and y at the start, and x and y at the end, of each set of straight bars."""
    return [np.reshape(c.get_segments(), (-1, 4)).T for c in ax.collections if isinstance(c, LineCollection)]


def dots(ax):
    """x and y of each set of scattered points."""
    return [each.get_offsets().data.T for each in ax.collections if isinstance(each, PathCollection)]


def numbers(ax):
    """All of these, and the heights of any columns, in one vector."""
    heights = [patch.get_height() for patch in ax.patches]
    pieces = [*(each.get_xydata() for each in ax.lines), *bands(ax), *bars(ax), *dots(ax), heights]
    return np.concatenate([np.ravel(piece) for piece in pieces])
