"""The user's `matrices=`: symmetric matrices among levels, which are matched to them by label."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from pmglm.arrays import Ints
from pmglm.errors import PmglmError, did_you_mean, listing
from pmglm.formula import limits
from pmglm.formula.factors import Factor, Known, label
from pmglm.formula.syntax import Node
from pmglm.formula.table import Table

_ROUNDING = 1e-6  # of the largest entry: the most by which a matrix may differ from its transpose
_NAMED = 4


@dataclass(frozen=True, eq=False)
class Relation:
    name: str
    labels: Known
    lower: sparse.csr_array  # its lower triangle, with the diagonal

    def positions(self, levels: tuple[str, ...], of: str, way_out: str = "") -> Ints:
        """Where the levels of a factor stand among the labels. Any that it lacks are refused."""
        position = self.labels.codes()
        if lacking := [level for level in levels if level.strip() not in position]:
            raise PmglmError(
                f"The matrix {self.name} lacks {listing(map(repr, lacking))} of {of}."
                f"{did_you_mean(lacking[0], self.labels)} Its labels are {listing(map(repr, self.labels), _NAMED)}. "
                f"Levels are matched by label, so give it a row and a column for each{way_out}."
            )
        return np.array([position[level.strip()] for level in levels], dtype=np.int64)

    def pairs(self, rows: Ints, columns: Ints) -> str:
        """Some of its entries, for a message."""
        return _pairs(self.labels, rows, columns)


def relation_name(node: Node, call: Node) -> str:
    """The key of `matrices=` that an argument names."""
    if node.kind not in ("name", "literal") or not isinstance(node.value, str):
        raise PmglmError(f"In {call.text}, {node.text} must be a plain name, which is a key of matrices=.")
    return node.value


def read_relations(matrices: Mapping[str, Any] | None) -> dict[str, Relation]:
    if not isinstance(matrices, Mapping | None):
        raise PmglmError("matrices= must be a dict from names to DataFrames, as in matrices={'A': frame}.")
    return {str(name): _read(str(name), given) for name, given in (matrices or {}).items()}


def _read(name: str, given: Any) -> Relation:
    if isinstance(given, Relation):
        return Relation(name, given.labels, given.lower)
    if not (isinstance(given, pd.DataFrame | Mapping) or hasattr(given, "get_column")):
        raise PmglmError(
            f"The matrix {name} is matched to levels by label, and a {type(given).__name__} has none. Pass "
            "pd.DataFrame(values, index=labels, columns=labels) or, for a sparse one, "
            "pd.DataFrame.sparse.from_spmatrix(values, labels, labels)."
        )
    table = Table(given)
    frame = table.frame() if not isinstance(given, pd.DataFrame) else given
    rows, columns = (Known(label(each).strip() for each in axis) for axis in (frame.index, frame.columns))
    if len(columns) == 2 and set(rows) != set(columns):
        return _from_pairs(name, table)
    _check_square(name, rows, columns)
    order = [columns.codes()[row] for row in rows]
    matrix = _numbers(name, frame).tocsc()[:, order].tocoo()
    if len(bad := np.flatnonzero(~np.isfinite(matrix.data))):
        raise PmglmError(
            f"The matrix {name} has missing or infinite entries, at {_pairs(rows, matrix.row[bad], matrix.col[bad])}. "
            "Fill in both of its triangles, with 0 where two levels are unrelated."
        )
    gaps = sparse.coo_array(sparse.tril(abs(matrix - matrix.T) > _ROUNDING * abs(matrix.data).max(initial=0)))
    if gaps.nnz:
        raise PmglmError(
            f"The matrix {name} is not symmetric: it differs from its transpose at {_pairs(rows, gaps.row, gaps.col)}. "
            f"Correct those entries. To count a neighbour on either side, pass ({name} + {name}.T) > 0."
        )
    return Relation(name, rows, sparse.csr_array(sparse.tril(matrix + matrix.T) / 2))


def _pairs(labels: Known, rows: Ints, columns: Ints) -> str:
    first = [repr((labels[i], labels[j])) for i, j in zip(rows[:_NAMED], columns[:_NAMED], strict=True)]
    return listing(first) + (f" and {len(rows) - _NAMED:,} more" if len(rows) > _NAMED else "")


def _check_square(name: str, rows: Known, columns: Known) -> None:
    for labels in (rows, columns):
        if repeated := list(dict.fromkeys(each for k, each in enumerate(labels) if labels.codes()[each] != k)):
            raise PmglmError(f"The matrix {name} has {listing(map(repr, repeated))} more than once. Keep one of each.")
    sides = {"rows": (rows, columns), "columns": (columns, rows)}
    lone = {side: [repr(each) for each in own if each not in other.codes()] for side, (own, other) in sides.items()}
    if any(lone.values()) or not rows:
        faults = " and ".join(f"only its {side} have {listing(some, _NAMED)}" for side, some in lone.items() if some)
        raise PmglmError(
            f"The matrix {name} is not square, with the same labels on its rows and its columns: "
            f"{faults or 'it is empty'}. If the labels are in a column, use set_index, or read the file with "
            "index_col=0. A table of pairs has two columns."
        )


def _numbers(name: str, frame: pd.DataFrame) -> sparse.coo_array:
    kinds = set(frame.dtypes)
    if all(isinstance(kind, pd.SparseDtype) and (pd.isna(kind.fill_value) or not kind.fill_value) for kind in kinds):
        return sparse.coo_array(frame.sparse.to_coo(), dtype=np.float64)
    if len(frame) > limits.DENSE_LABELS:
        raise PmglmError(
            f"The matrix {name} has {len(frame):,} rows, and the limit for a dense one is {limits.DENSE_LABELS:,}. "
            "Give neighbours as a table of pairs."
        )
    if text := [repr(column) for column, kind in frame.dtypes.items() if not pd.api.types.is_numeric_dtype(kind)]:
        raise PmglmError(f"The matrix {name} holds more than numbers, in {listing(text)}. Convert those columns.")
    return sparse.coo_array(frame.to_numpy(na_value=np.nan) if kinds - {np.dtype(bool)} else frame, dtype=np.float64)


def _from_pairs(name: str, table: Table) -> Relation:
    """1 for each pair, whether it is listed one way or both. A label with itself or with a blank is in no pair."""
    sides = [table.read(column, as_factor=True)[0] for column in table.frame().columns]
    factors = [side for side in sides if isinstance(side, Factor)]
    if len(factors) < 2 or not len(table.index):
        raise PmglmError(f"The table of pairs {name} needs two columns of labels, with a row for each pair.")
    found = [level.strip() for factor in factors for level in factor.occurring()]
    labels = Known(dict.fromkeys(found))
    first, second = (factor.recoded(labels).codes for factor in factors)
    paired = (np.minimum(first, second) >= 0) & (first != second)
    places = np.maximum(first, second)[paired], np.minimum(first, second)[paired]
    counts = sparse.csr_array((np.ones(paired.sum()), places), (len(labels), len(labels)))
    return Relation(name, labels, counts.sign())
