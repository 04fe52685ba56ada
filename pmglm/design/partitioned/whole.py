"""What a design knows of the partitioned table for which its rows stand."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from pmglm.arrays import Floats, Ints
from pmglm.design.partitioned.passes import Partitions
from pmglm.errors import PmglmError
from pmglm.formula.distribution import Distribution

_BITS = 36  # of a row's position in its partition
GATHER = "A table in memory has no such limit: use data.compute(), or a part, as in data.sample(frac=0.01).compute()."


def refusal(what: str, instead: str = "") -> PmglmError:
    return PmglmError(f"{what} is not offered for a partitioned table. {instead} {GATHER}".replace("  ", " "))


def keys_of(partition: int, positions: Ints) -> Ints:
    """One number for each row of the table, in its order."""
    return (partition << _BITS) + positions


def partitions_of(keys: Ints) -> Ints:
    return keys >> _BITS


def labels_of(keys: Ints, own: Iterable[Any] | None = None) -> pd.Index:
    """By which a message can name rows, from their own labels or else their positions."""
    pairs = zip((keys % 2**_BITS).tolist() if own is None else own, partitions_of(keys).tolist(), strict=True)
    return pd.Index([f"{label} of partition {number}" for label, number in pairs])


def added(first: Mapping[str, Any], second: Mapping[str, Any]) -> dict[str, Any]:
    return {**first, **{key: first[key] + value if key in first else value for key, value in second.items()}}


@dataclass(frozen=True, eq=False)
class Totals:
    """The counts that are shown of the fitted rows."""

    rows: int
    weight: float
    units: float  # such as trials
    outcomes: Mapping[str, float]  # such as events, by their headings
    levels: Mapping[str, Floats]  # the weight in each level of each looked-up term

    def __add__(self, other: "Totals") -> "Totals":
        sums = self.rows + other.rows, self.weight + other.weight, self.units + other.units
        return Totals(*sums, added(self.outcomes, other.outcomes), added(self.levels, other.levels))


@dataclass(frozen=True, eq=False)
class Whole:
    keys: Ints  # of the design's rows
    copies: Floats  # the rows that each of those stands for. The design's weights include them
    rows: int  # that are used
    dropped: int  # for missing values
    count: int  # of partitions
    totals: Totals | None = None  # once they have been counted
    responses: Mapping[str, Distribution] = field(default_factory=dict)  # see `Family.distributions`
    source: Partitions | None = None  # which no file holds

    @property
    def partitions(self) -> Partitions:
        if self.source is None:
            raise PmglmError(
                "This needs every row of the partitioned table, and a saved fit holds only a sample of them. "
                "Pass the table again: pmglm.load(path, data=table)."
            )
        return self.source

    def require_rows(self, count: int) -> None:
        """Refuse a pass that found another number of complete rows."""
        if count != self.rows:
            raise PmglmError(
                f"The table had {self.rows:,} rows when the model was made, and now has {count:,}. "
                "Make the model again. If the table is random, as from sample(), give it a random_state."
            )
