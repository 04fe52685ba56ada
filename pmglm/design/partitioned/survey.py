"""The first pass: a sample of the rows that holds every level, every rare outcome and the ends of every column.

A design is built on it as on any table, so levels are ordered, and spelling and rank are checked, as in memory.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from pmglm.arrays import Floats, Ints
from pmglm.design.building import complete_rows, read_columns
from pmglm.design.partitioned.passes import joined
from pmglm.design.partitioned.whole import GATHER, added, keys_of
from pmglm.design.plan import Plan
from pmglm.errors import PmglmError
from pmglm.formula.algebra import column_names
from pmglm.formula.expressions import FACTOR_FUNCTIONS, evaluate
from pmglm.formula.factors import Factor
from pmglm.formula.scope import Scope
from pmglm.formula.syntax import Node
from pmglm.formula.table import Table, Values
from pmglm.numerics import thinning

_FEW = 20  # distinct numbers in a predictor, each of which is then a cell


@dataclass(frozen=True, eq=False)
class Survey:
    """Of some partitions. Surveys add up."""

    plan: Plan
    frame: pd.DataFrame  # the rows that are kept, as they were given
    keys: Ints
    copies: Floats
    rows: int  # that are complete
    dropped: int
    missing: Mapping[str, int]  # by column
    crowded: frozenset[str] = frozenset()  # the terms with too many levels for each to be in the sample

    @classmethod
    def of(cls, frame: pd.DataFrame, number: int, plan: Plan, drop: bool) -> "Survey | None":
        if not len(frame):
            return None
        values, gaps = read_columns(plan, Table(frame))
        positions, values, missing = complete_rows(plan, frame.index, values, gaps, drop)
        count, complete = len(positions), frame.iloc[positions] if missing else frame
        survey = cls(plan, complete, keys_of(number, positions), np.ones(count), count, len(frame) - count, missing)
        return survey._thinned(values)

    def __add__(self, other: "Survey") -> "Survey":
        both = Survey(
            self.plan,
            joined([self.frame, other.frame]),
            np.r_[self.keys, other.keys],
            np.r_[self.copies, other.copies],
            self.rows + other.rows,
            self.dropped + other.dropped,
            added(self.missing, other.missing),
            self.crowded | other.crowded,
        )
        return both._thinned(read_columns(self.plan, Table(both.frame))[0])

    @np.errstate(all="ignore")
    def _thinned(self, values: Mapping[str, Values]) -> "Survey":
        if not len(self.keys):
            return self
        strata = _Strata(self.plan, Scope(values, self.frame.index, {}, fitting=False))
        cells, weights = dict(strata.cells()), self.plan.weights and values[self.plan.weights.value]
        masses = np.ones(len(self.keys)) * (np.nan_to_num(weights, posinf=1) if isinstance(weights, np.ndarray) else 1)
        crowded = {name for name, codes in cells.items() if np.count_nonzero(np.bincount(codes)) > thinning.MOST_CELLS}
        usable = (cells[name] for name in cells.keys() - crowded)
        copies = thinning.thinned(self.copies, masses, strata.outcomes(), usable, strata.ends())
        kept = np.flatnonzero(thinning.is_kept(self.keys, copies))
        if len(kept) > thinning.MOST_ROWS:
            raise PmglmError(
                f"A sample with some rows of every level and outcome would pass {thinning.MOST_ROWS:,} rows, the limit "
                f"for a partitioned table. Merge levels, or use fewer factors. {GATHER}"
            )
        rows = {"frame": self.frame.iloc[kept], "keys": self.keys[kept], "copies": copies[kept]}
        return replace(self, **rows, crowded=self.crowded | crowded)


class _Strata:
    """The ways in which some rows may be rare, as far as the formulas tell rows apart before anything is learnt."""

    def __init__(self, plan: Plan, scope: Scope) -> None:
        self.plan, self.scope = plan, scope
        self.values: dict[Node, Values] = {}

    def _pieces(self, nodes: Iterable[Node], most: int) -> Iterator[Ints | Floats]:
        """The largest parts of these expressions that can be worked out: as cells if they have few values."""
        for node in (node for node in nodes if set(column_names([node])) & self.scope.columns.keys()):
            try:
                value = self.values[node] if node in self.values else evaluate(node, self.scope)
            except (KeyError, PmglmError):  # it has something to learn; or a fault, which the design will name
                value = None
            if isinstance(value, Factor):
                yield value.codes + 1
            elif value is None or value.ndim > 1:
                yield from self._pieces(node.args, thinning.MOST_CELLS if node.calls(*FACTOR_FUNCTIONS) else most)
            else:
                self.values[node] = value
                yield value.astype(float, copy=False) if (cells := thinning.cells_of(value, most)) is None else cells

    def outcomes(self) -> Iterator[Ints]:
        response = [node for node, role in self.plan.variables() if role == "response"]
        return (
            cells
            for cells in map(_as_cells, self._pieces(response, thinning.MOST_CATEGORIES))
            if cells.max() <= thinning.MOST_CATEGORIES
        )

    def cells(self) -> Iterator[tuple[str, Ints]]:
        """Each term's combinations of levels and, unless it is a group term, each with each outcome."""
        coarse = [_as_cells(piece) for piece in self._pieces([self.plan.outcome.value], _FEW)][:1]
        for term in (term for side in self.plan.sides.values() for term in side.terms):
            for grouping, most in ((True, thinning.MOST_CELLS), (False, _FEW)):
                nodes = [node for node, role in term.reads() if (role == "group") == grouping]
                nodes += [] if grouping else [node for product in term.needs() for node in product]
                pieces, name = list(self._pieces(nodes, most)), ":".join(node.text for node in nodes)
                if len(pieces) > 1 or any(piece.dtype.kind != "f" for piece in pieces):
                    yield name, thinning.crossed([*map(_as_cells, pieces), *([] if grouping else coarse)])

    def ends(self) -> Iterator[Floats]:
        """Every number that was worked out, and every column of numbers."""
        for value in {id(x): x for x in (*self.values.values(), *self.scope.columns.values())}.values():
            if isinstance(value, np.ndarray) and value.dtype.kind == "f":
                yield value.astype(float, copy=False)


def _as_cells(piece: Ints | Floats) -> Ints:
    """Of many numbers, only 0 is told from the rest."""
    return (piece != 0 if piece.dtype.kind == "f" else piece).astype(np.int64, copy=False)
