"""What all pictures share. Pyplot is imported on the first picture."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MODEL, DATA, REFERENCE = "C0", "black", "0.45"
"""Colours for what the model says, for what was observed, and for approximation lines."""


def plain(text: object) -> str:
    """Text that Matplotlib shows as it is: not as mathematics, and not left out of a legend."""
    escaped = str(text).replace("$", r"\$")
    return "\N{ZERO WIDTH SPACE}" + escaped if escaped.startswith("_") else escaped


def axes(ax: "Axes | None" = None, size: tuple[float, float] = (6.4, 4.0)) -> "Axes":
    """The user's axes, or new ones."""
    return ax if ax is not None else panels(1, 1, size)[0]


def panels(rows: int, columns: int, size: tuple[float, float], **options: Any) -> list["Axes"]:
    """The axes of a new figure, row by row."""
    import matplotlib.pyplot as plt

    grid = plt.subplots(rows, columns, figsize=size, layout="constrained", squeeze=False, **options)[1]
    for ax in grid.flat:
        ax.spines[["top", "right"]].set_visible(False)
    return list(grid.flat)
