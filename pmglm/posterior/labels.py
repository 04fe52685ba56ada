"""An argument such as `by=` or `groups=`, as a value or a level for each fitted row."""

from typing import Any

import numpy as np
import pandas as pd

from pmglm.errors import PmglmError, did_you_mean, listing, name_rows
from pmglm.formula.drawn import require_known
from pmglm.spec import Spec


def fitted_column(spec: Spec, name: str, argument: str) -> pd.Series:
    """Any column of the table that the model was given, on the fitted rows and with their index.

    One that the model uses is as the model read it. Any other is as it was given, missing values included.
    """
    design = spec.design
    if name in design.schema.columns:
        return design.table[name]
    if design.source is None:
        used = design.schema.columns
        raise PmglmError(
            f"{argument}={name!r} is not a column that the model uses ({listing(used)}), and a loaded fit holds "
            f"no others.{did_you_mean(name, used)} For another, pass the column itself: data[{name!r}]."
        )
    values = design.source.column(name).array
    return pd.Series(values if design.kept is None else values[design.kept], spec.rows.index, name=name)


def row_values(spec: Spec, given: Any, argument: str) -> pd.Series:
    """A named Series by position, from a column's name, a Series on the data's index, or a value for each row."""
    index, name = spec.rows.index, getattr(given, "name", None) or argument
    if isinstance(given, str):
        name, given = given, require_known(fitted_column(spec, given, argument))
    elif isinstance(given, pd.Series) and not given.index.equals(index):
        if not (given.index.is_unique and index.isin(given.index).all()):
            raise PmglmError(
                f"The index of {argument} does not match the fitted rows. Pass a column of the fitted "
                "table, or an array with a value for each fitted row."
            )
        given = given.loc[index]
    if np.shape(given) != (len(index),):
        raise PmglmError(f"{argument} must be a column's name, or a value for each of the {len(index):,} fitted rows.")
    values = pd.Series(given.array if isinstance(given, pd.Series) else given, name=name)
    if (missing := values.isna().to_numpy()).any():
        raise PmglmError(f"{argument} is missing on {name_rows(index[missing])}. Give every row a value.")
    return values


def row_labels(spec: Spec, given: Any, argument: str, most_numbers: int | None = None) -> pd.Series:
    """`row_values` as categories. Numbers with more than `most_numbers` distinct values are cut at their quartiles."""
    values = row_values(spec, given, argument)
    if most_numbers and values.dtype.kind in "iuf" and values.nunique() > most_numbers:
        return pd.qcut(values, 4, duplicates="drop")
    whole = values.dtype.kind == "f" and ((values % 1 == 0) & (abs(values) < 2**53)).all()  # the model holds floats
    return (values.astype(np.int64) if whole else values).astype("category")
