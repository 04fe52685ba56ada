"""Some rows of a table, each of which stands for several."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from pmglm.arrays import Floats, Ints
from pmglm.formula.factors import Factor
from pmglm.formula.table import Values


@dataclass(frozen=True, eq=False)
class Excerpt:
    keys: Ints  # each row's place in the table
    copies: Floats  # the rows that each stands for: see `numerics.thinning`
    weights: Floats  # its own frequency
    columns: Mapping[str, Values]  # as the design reads them

    def __len__(self) -> int:
        return len(self.keys)

    def __add__(self, other: "Excerpt") -> "Excerpt":
        """The rows of both, in the table's order. One that is in both stands for the fewer rows."""
        keys, copies = np.r_[self.keys, other.keys], np.r_[self.copies, other.copies]
        order = np.lexsort((copies, keys))
        rows = order[np.diff(keys[order], prepend=-1) > 0]
        columns = {name: _joined(column, other.columns[name])[rows] for name, column in self.columns.items()}
        return Excerpt(keys[rows], copies[rows], np.r_[self.weights, other.weights][rows], columns)


def _joined(first: Values, second: Values) -> Values:
    if isinstance(first, Factor):
        assert isinstance(second, Factor)
        return replace(first, codes=np.r_[first.codes, second.codes])
    return np.r_[first, second]
