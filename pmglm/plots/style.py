"""What all pictures share. Pyplot is imported on the first picture."""

import itertools
import textwrap
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.legend import Legend

MODEL, DATA, REFERENCE = "C0", "black", "0.45"
"""Colours for what the model says, for what was observed, and for approximation lines."""

_OURS = "pmglm figure"
_MOST_NAMES = 40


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

    figure, grid = plt.subplots(rows, columns, figsize=size, layout="constrained", squeeze=False, **options)
    figure.set_gid(_OURS)
    for ax in grid.flat:
        ax.spines[["top", "right"]].set_visible(False)
        ax.locator_params(axis="x", steps=[1, 2, 5, 10])  # steps of 2.5 make labels so long that they collide
    return list(grid.flat)


def name_levels(ax: "Axes", levels: Iterable[object]) -> None:
    """Names for x = 0, 1, 2 and so on: all of them, or evenly spaced ones among many.

    They stand upright if they would not fit side by side. A figure of ours then grows, to keep the plot's height.
    """
    names, inches = [plain(level) for level in levels], ax.get_window_extent().width / ax.figure.dpi
    shown = range(0, len(names), -(-len(names) // min(_MOST_NAMES, max(int(7 * inches), 1))))
    longest, was_upright = max(len(names[k]) for k in shown), any(t.get_rotation() for t in ax.get_xticklabels())
    upright = (longest + 1) * len(shown) > 12 * inches
    ax.set_xticks(shown, [names[k] for k in shown], rotation=90 * upright)
    ax.set_xlim(-0.6, len(names) - 0.4)
    figure = ax.figure.canvas.figure
    if upright and not was_upright and figure.get_gid() == _OURS and len(figure.axes) == 1:
        figure.set_figheight(figure.get_figheight() + min(longest / 13, 3))


def footnote(ax: "Axes", text: str) -> None:
    """A few words below the axes' label."""
    place: dict[str, Any] = {"xycoords": ("axes fraction", ax.xaxis.label), "textcoords": "offset points"}
    ax.annotate(plain(text), (1, 0), (0, -3), ha="right", va="top", fontsize="x-small", color=REFERENCE, **place)


def legend(
    ax: "Axes", *entries: Any, title: str = "", place: Literal["best", "upper left", "top", "beside"] = "best"
) -> "Legend":
    """A legend that is small enough for its axes, so that it keeps off the other panels of a user's grid.

    At the "top" the y axis is lengthened, so that it hides nothing. It goes "beside" the axes only in a figure
    of ours, whose layout leaves room, and otherwise at the top. `entries` are handles and labels, if not the axes' own.
    """
    handles, labels = entries or ax.get_legend_handles_labels()
    look: dict[str, Any] = {"edgecolor": "none", "framealpha": 0.6, "columnspacing": 1, "handletextpad": 0.4}

    def made(size: str, letters: int, **options: Any) -> "Legend":
        heading, *texts = (textwrap.fill(text, letters, break_long_words=False) for text in (title, *labels))
        return ax.legend(handles, texts, title=heading, fontsize=size, title_fontsize=size, **look, **options)

    if place == "beside" and ax.figure.get_gid() == _OURS:
        return made("small", 24, loc="upper left", bbox_to_anchor=(1, 1))
    on_top = place in ("top", "beside")
    if on_top and ax.figure.get_gid() == _OURS:
        ax.figure.canvas.figure.draw_without_rendering()  # the layout decides how much room there is
    room = ax.get_window_extent()
    columns = range(min(max(len(labels), 1), 5), 0, -1) if on_top else (1, 2)
    shapes = [*itertools.product(("small", "x-small", "xx-small"), (80, 40)), ("xx-small", 25)]
    tried = []
    for (size, letters), count in itertools.product(shapes, columns):
        box = made(size, letters, ncols=count, loc="upper center").get_window_extent()
        wide, high = box.width / room.width, box.height / room.height
        tried.append((max(wide / (0.96 if on_top else 0.6), high / 0.45), size, letters, count, high))
        if tried[-1][0] <= 1:
            break
    _, size, letters, count, high = min(tried)
    if on_top:
        _make_room(ax, min(high + 0.03, 0.5))
    return made(size, letters, ncols=count, loc="upper center" if on_top else place)


def _make_room(ax: "Axes", share: float) -> None:
    """Lengthen the y axis, on its own scale, until this share of it is empty at the top."""
    scale = ax.yaxis.get_transform()
    bottom, top = scale.transform(np.array(ax.get_ylim()))
    ax.set_ylim(top=scale.inverted().transform(np.array([bottom + (top - bottom) / (1 - share)]))[0], auto=None)
