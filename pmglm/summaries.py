"""Summaries of draws, as tables."""

import textwrap
from collections.abc import Sequence
from html import escape
from numbers import Real

import numpy as np
import pandas as pd

from pmglm.arrays import Floats
from pmglm.errors import PmglmError

NOTE = "note"
"""The key in a table's `attrs` of a sentence to show below it."""


class Results(pd.DataFrame):
    """A DataFrame that shows its text whole and as it is: not cut short, and never typeset as mathematics."""

    @property
    def _constructor(self) -> type[pd.DataFrame]:
        return Results

    def __repr__(self) -> str:
        with pd.option_context("display.max_colwidth", None, "display.max_columns", 20):
            return "\n".join([super().__repr__(), *textwrap.wrap(self.attrs.get(NOTE, ""), 100)])

    def _repr_html_(self) -> str | None:
        with pd.option_context("display.max_colwidth", None, "display.html.use_mathjax", False):
            html = super()._repr_html_()
        note = f"<p>{escape(self.attrs[NOTE])}</p>" if NOTE in self.attrs else ""
        return html and without_mathematics(html + note)


def without_mathematics(html: str) -> str:
    """Each dollar sign in an element of its own, so that no notebook pairs two of them into a formula."""
    return html.replace("$", "<span>$</span>")


def tails(prob: float) -> tuple[float, float]:
    """The probabilities at the ends of an equal-tailed interval."""
    if not isinstance(prob, Real) or not 0 < float(prob) < 1:
        raise PmglmError(f"prob must be between 0 and 1, as in prob=0.95, not {prob!r}.")
    return (1 - prob) / 2, (1 + prob) / 2


def quantiles(draws: Floats, probabilities: Sequence[float]) -> list[Floats]:
    """`np.quantile` along the last axis, by one sort, which is several times quicker."""
    ordered, last = np.sort(draws, axis=-1), draws.shape[-1] - 1
    found = []
    for p in probabilities:
        below, share = divmod(p * last, 1)
        low, high = ordered[..., int(below)], ordered[..., min(int(below) + 1, last)]
        with np.errstate(invalid="ignore"):
            found.append(np.where(low == high, low, low + share * (high - low)))
    return found


def summarise(draws: Floats, index: Sequence[object] | pd.Index, prob: float) -> pd.DataFrame:
    """`mean`, `sd`, `lower` and `upper` for each row of an array of quantities x draws."""
    lower, upper = quantiles(draws, tails(prob))
    sd = draws.std(axis=1, ddof=1) if draws.shape[1] > 1 else np.nan
    return Results({"mean": draws.mean(axis=1), "sd": sd, "lower": lower, "upper": upper}, index=index)
