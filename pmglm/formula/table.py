"""Reading the user's table: each column becomes numbers, booleans or a factor. The table is not changed."""

import copy
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pmglm.arrays import Bools, Floats
from pmglm.errors import PmglmError, did_you_mean, listing, name_rows
from pmglm.formula.drawn import Drawn, tensor_error
from pmglm.formula.factors import PLAIN_NUMBER, Factor, date_error, from_numbers, labelled, quoted
from pmglm.numerics.ops import is_tensor

type Values = Floats | Bools | Factor

_NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal", "empty")
_TOTAL = re.compile(r"(grand )?totals?|sum|all", re.IGNORECASE)
_DATES = ("date", "datetime", "datetime64", "time", "timedelta", "timedelta64", "period")
_COPIES_ON_WRITE = not pd.__version__.startswith("2.")


def snapshot_of(frame: pd.DataFrame) -> pd.DataFrame:
    """The frame as it is now. pandas 3 shares the memory until either side is changed, and pandas 2 must copy it."""
    return frame.copy(deep=not _COPIES_ON_WRITE)


class Table:
    """A pandas or Polars frame, or a dict of arrays, behind one face."""

    def __init__(self, data: Any) -> None:
        self._borrowed = isinstance(data, Mapping)  # its arrays are the user's own
        if isinstance(data, Mapping):
            data = _from_mapping(data)
        if isinstance(data, pd.DataFrame):
            self.index, labels = data.index, data.columns.tolist()
        elif hasattr(data, "get_column"):
            self.index, labels = pd.RangeIndex(len(data)), data.columns
        else:
            raise PmglmError(
                f"The data must be a pandas or Polars DataFrame or a dict of arrays, not {type(data).__name__}."
            )
        self._data = data
        self._names = [str(label) for label in labels]
        self.labels = dict(zip(self._names, labels, strict=True))  # by the name that a formula uses

    def snapshot(self) -> "Table":
        """The table as it is now. Polars, like pandas 3, shares the memory until either side is changed."""
        if isinstance(self._data, pd.DataFrame):
            return Table(self._data.copy() if self._borrowed else snapshot_of(self._data))
        return Table(copy.copy(self._data))

    def column(self, name: str) -> pd.Series:
        """A column as it was given."""
        self.require([name])
        if len(self.labels) < len(self._names) and self._names.count(name) > 1:
            raise PmglmError(f"The data have more than one column named {name!r}. Rename or drop the others.")
        return self._series(name)

    def require(self, names: Iterable[str]) -> None:
        for name in names:
            if name not in self.labels:
                raise PmglmError(f"The data have no column {name!r}.{self._hint(name)}")

    def read(self, name: str, *, as_factor: bool = False) -> tuple[Values, Bools]:
        """A copy of a column, and where it is missing. `as_factor` makes levels of numbers."""
        values, missing = _convert(name, self.column(name), as_factor)
        return values, values.codes < 0 if isinstance(values, Factor) else missing

    def frame(self) -> pd.DataFrame:
        """The whole table in pandas, with its columns named as formulas name them."""
        if isinstance(self._data, pd.DataFrame):
            return self._data.rename(columns=str)
        columns = {c.name: self._series(c.name) if c.dtype.is_integer() else c.to_pandas() for c in self._data}
        return pd.DataFrame(columns, index=self.index, copy=False)

    def require_filled(self, names: Iterable[str], way_out: str) -> None:
        """Refuse missing values in those of these columns that are there and not wholly empty."""
        gaps = {name: _blank(self._series(name)) for name in names if name in self.labels}
        if partial := {name: mask for name, mask in gaps.items() if mask.any() and not mask.all()}:
            raise missing_error(partial, self.index, way_out)

    def empty_rows(self, suspects: Bools) -> Bools:
        """Those of the suspect rows that are empty in every column."""
        rows = np.flatnonzero(suspects)
        for position in range(len(self._names)):
            if len(rows):
                rows = rows[_blank(self._at(position).iloc[rows])]
        empty = np.zeros(len(self.index), bool)
        empty[rows] = True
        return empty

    def is_empty(self, name: str) -> bool:
        return bool(_blank(self._at(self._names.index(name))).all())

    def check_not_total(self, columns: Iterable[Values], position: int) -> None:
        """Refuse a last row, at this position, that is called a total and holds a column's sum."""
        numeric = (c for c in columns if not isinstance(c, Factor) and c.dtype.kind == "f" and len(c) > 2)
        with np.errstate(all="ignore"):
            adds_up = any(abs(c[:-1].sum() / c[-1] - 1) < 1e-3 for c in numeric)
        if adds_up:
            cells = [self.index[position], *(self._at(j).iloc[position] for j in range(len(self._names)))]
            if any(isinstance(cell, str) and _TOTAL.fullmatch(cell.strip(" :")) for cell in cells):
                raise PmglmError(
                    f"The last row ({self.index[position]}) holds the totals of the rows above it. "
                    "Remove it, as with data.iloc[:-1]."
                )

    def _series(self, name: str) -> pd.Series:
        if isinstance(self._data, pd.DataFrame):
            return self._data[self.labels[name]]
        column = self._data.get_column(name)
        if column.dtype.is_nested() or type(column.dtype).__name__ in ("Int128", "UInt128"):
            return pd.Series(column.to_list(), dtype=object)
        if type(column.dtype).__name__ == "Enum":
            return pd.Series(pd.Categorical(column.to_numpy(), column.dtype.categories.to_list(), ordered=True))
        if column.dtype.is_integer() and column.null_count():  # as floats, long identifiers would merge
            return pd.Series(pd.arrays.IntegerArray(column.fill_null(0).to_numpy(), column.is_null().to_numpy()))
        return pd.Series(column.to_numpy())

    def _at(self, position: int) -> pd.Series:
        if isinstance(self._data, pd.DataFrame):
            return self._data.iloc[:, position]
        return self._series(self._names[position])

    def _hint(self, name: str) -> str:
        if name in self.index.names:
            return " It is in the index: use data.reset_index()."
        for separator in ";\t|,":
            if any(separator in other and name in _cells(other, separator) for other in self._names):
                return f" The header was read as one name: read the file with sep={separator!r}."
        for position in range(min(len(self._names), 200)):
            if name in [str(cell).strip() for cell in self._at(position).iloc[:20]]:
                return (
                    " That name is among the first rows, so there may be a title above the header: "
                    "read the file with skiprows= or header= set."
                )
        if name == "pi":
            return " For the constant, write np.pi."
        near = did_you_mean(name, self._names)
        odd = [other for other in self._names if name in other and not other.isidentifier()]
        if odd:
            return f"{near} A name with spaces or symbols goes in backticks: {quoted(odd[0])}."
        return near or f" The columns are {listing(map(repr, self._names), 20)}."


def count_missing(missing: Mapping[str, Bools]) -> dict[str, int]:
    return {name: count for name, mask in missing.items() if (count := int(np.count_nonzero(mask)))}


def missing_error(missing: Mapping[str, Bools], index: pd.Index, way_out: str) -> PmglmError:
    counts = [
        f"{count:,} in {name!r} ({name_rows(index[missing[name]])})" for name, count in count_missing(missing).items()
    ]
    return PmglmError(f"Values are missing: {listing(counts, 20)}. {way_out}")


def _cells(header: str, separator: str) -> list[str]:
    return [cell.strip(' "') for cell in header.split(separator)]


def _blank(series: pd.Series) -> Bools:
    blank = np.array(series.isna())
    if series.dtype.kind in "OU":
        blank |= np.array([isinstance(cell, str) and not cell.strip() for cell in series], bool)
    return blank


def _from_mapping(data: Mapping[Any, Any]) -> pd.DataFrame:
    for name in (name for name, item in data.items() if is_tensor(item) and not isinstance(item, pd.Series)):
        raise tensor_error(name)
    one_row = bool(data) and all(map(np.isscalar, data.values()))
    try:
        return pd.DataFrame({k: _exact(item) for k, item in data.items()}, index=[0] if one_row else None, copy=False)
    except (ValueError, TypeError) as error:
        shapes = [f"{name!r}: {len(item)}" for name, item in data.items() if pd.api.types.is_list_like(item)]
        raise PmglmError(
            f"The data must be one-dimensional arrays of one length ({error}). Lengths: {listing(shapes)}."
        ) from None


def _exact(item: Any) -> Any:
    """A list of integers with gaps as objects, since pandas would make them floats."""
    whole = isinstance(item, list | tuple) and pd.api.types.infer_dtype(item) in ("integer", "integer-na")
    return np.array(item, object) if whole and pd.isna(list(item)).any() else item


def _check_digits(name: str, numbers: Floats) -> None:
    """Refuse as levels floats that are too long to have kept their last digits."""
    if any(float(f"{number:.15g}") != number for number in np.unique(numbers[np.abs(numbers) >= 2.0**53])):
        raise PmglmError(
            f"Column {name!r} holds identifiers too long for its floating-point type, so different ones may "
            f"have merged. Read the file with dtype={{{name!r}: 'Int64'}}, or as text."
        )


def _convert(name: str, series: pd.Series, as_factor: bool) -> tuple[Values, Any]:
    """The values and, unless they are a factor, where they are missing."""
    dtype, array = series.dtype, series.array
    if isinstance(dtype, pd.CategoricalDtype):
        if as_factor and len(array) < len(dtype.categories):  # a few rows need not pay for every category
            array = array.remove_unused_categories()
        return replace(labelled(array.codes, array.categories.tolist(), "declared"), ordered=dtype.ordered), None
    if dtype.kind == "b":
        return array.to_numpy(bool, copy=True, na_value=False), np.asarray(array.isna())
    if dtype.kind in "iuf":
        if as_factor:
            if dtype.kind == "f":
                _check_digits(name, series.to_numpy(np.float64, na_value=np.nan))
            return from_numbers(np.asarray(array) if isinstance(dtype, np.dtype) else array), None
        if isinstance(dtype, np.dtype):
            numbers = np.array(array, np.float64)
        else:
            numbers = array.to_numpy(np.float64, copy=True, na_value=np.nan)
        return numbers, np.isnan(numbers)
    if dtype.kind in "mM":
        raise date_error(name, "dates or durations")
    if hasattr(getattr(dtype, "pyarrow_dtype", None), "index_type"):  # an Arrow dictionary
        return _convert(name, array.__arrow_array__().to_pandas(), as_factor)
    try:
        codes, distinct = array.factorize()
    except (TypeError, NotImplementedError):
        raise PmglmError(f"Column {name!r} holds lists or other objects. Give each cell one value.") from None
    return _from_distinct(name, codes, distinct.tolist(), as_factor)


def _from_distinct(name: str, codes: Any, distinct: list[Any], as_factor: bool) -> tuple[Values, Any]:
    """A column of text or Python objects, judged by the values that it holds."""
    if distinct and isinstance(distinct[0], Drawn):
        return np.array(distinct, object)[codes], codes < 0
    if distinct and is_tensor(distinct[0]):
        raise tensor_error(name)
    cells = [None if isinstance(cell, str) and not cell.strip() else cell for cell in distinct]
    filled = [cell for cell in cells if cell is not None]
    held = pd.api.types.infer_dtype(filled)
    if held == "string" and len(filled) < len(cells) and not as_factor:
        # A cell of spaces makes pandas read a whole column of numbers or booleans as text.
        if all(map(PLAIN_NUMBER.fullmatch, filled)):
            held = "floating"
        elif all(cell.lower() in ("true", "false") for cell in filled):
            held, cells = "boolean", [cell and cell.lower() == "true" for cell in cells]
    if held in _DATES:
        raise date_error(name, "dates or durations")
    if held == "complex":
        raise PmglmError(f"Column {name!r} holds complex numbers. Use their real part or modulus.")
    if held not in ("boolean", *_NUMBERS):
        return labelled(codes, distinct, "text"), None
    spread = np.array([*cells, None], object)[codes]
    if as_factor and held != "boolean":
        return from_numbers(spread), None
    numbers = spread.astype(np.float64)
    return numbers == 1 if held == "boolean" else numbers, np.isnan(numbers)
