"""The cells of a column that is a tensor of the user's own PyMC model, and so differs from draw to draw.

A table holds no number for such a cell, so nothing can take a stand-in for its value by mistake.
"""

from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from pmglm.errors import PmglmError


@dataclass(frozen=True, slots=True)
class Drawn:
    """Under each draw, this element of the column's tensor, plus `shift`."""

    column: str
    element: int
    shift: float = 0.0

    def __add__(self, number: float) -> "Drawn":
        return replace(self, shift=self.shift + number)

    def __float__(self) -> NoReturn:
        raise PmglmError(
            f"{self.column!r} is a tensor, so it differs from draw to draw and has no one value on a fitted row. "
            "Use another column here, or pass values of your own."
        )


def cells(column: str, elements: Any) -> np.ndarray:
    """The column that stands for these elements of a tensor."""
    return np.array([Drawn(column, int(element)) for element in elements], object)


def elements(column: Any) -> np.ndarray:
    """The inverse of `cells`."""
    return np.array([cell.element for cell in column], np.int64)


def is_drawn(values: Any) -> bool:
    """Whether a column that a table has read is made of such cells."""
    return isinstance(values, np.ndarray) and values.dtype == object


def require_known(column: pd.Series) -> pd.Series:
    """The column, unless it is made of such cells."""
    if column.dtype == object and len(column) and isinstance(column.iloc[0], Drawn):
        float(column.iloc[0])
    return column


def tensor_error(name: object) -> PmglmError:
    return PmglmError(
        f"Column {name!r} holds a tensor. Only pmglm.regression, inside the tensor's own pm.Model, takes one, "
        f"and as a whole column of a dict: {{**data, {name!r}: tensor}}."
    )
