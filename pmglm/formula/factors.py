"""Factors: integer codes into named levels."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from pmglm.arrays import Bools, Ints
from pmglm.errors import PmglmError

type Order = Literal["text", "numbers", "declared"]


class Known(tuple[str, ...]):
    """The fitted levels, with look-up tables that make matching a row cost the same however many they are."""

    @classmethod
    def of(cls, levels: Sequence[str]) -> "Known":
        return levels if isinstance(levels, Known) else cls(levels)

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return Known, (tuple(self),)

    def codes(self, key: Callable[[str], Any] = str) -> dict[Any, int]:
        """Each level's code, under what this function makes of its name."""
        if key not in (tables := vars(self).setdefault("tables", {})):
            tables[key] = {key(level): code for code, level in enumerate(self)}
        return tables[key]


@dataclass(frozen=True, eq=False)
class Factor:
    codes: Ints  # -1 where missing; len(levels) + i stands for unseen[i]
    levels: tuple[str, ...]
    order: Order  # where the order of the levels comes from
    unseen: tuple[str, ...] = ()  # levels of new rows that the fitted rows lacked
    sum_coded: bool = False
    ordered: bool = False  # the user has said that the levels rise, and has not only listed them

    def __getitem__(self, rows: Bools | Ints | slice) -> Self:
        return replace(self, codes=self.codes[rows])

    @property
    def only_alphabetical(self) -> bool:
        """Whether it is an unordered categorical in the order that pandas gives to text, and not in that of numbers."""
        levels = list(self.levels)
        in_order = all(map(PLAIN_NUMBER.fullmatch, levels)) and levels == sorted(levels, key=float)
        return self.order == "declared" and not (self.ordered or in_order) and levels == sorted(levels)

    def counts(self) -> Ints:
        return np.bincount(self.codes + 1, minlength=len(self.levels) + len(self.unseen) + 1)[1:]

    def name(self, code: int) -> str:
        """The level that a code stands for."""
        return self.levels[code] if code < len(self.levels) else self.unseen[code - len(self.levels)]

    def _used(self) -> list[int]:
        """The codes that occur, in order."""
        return sorted(code for code in pd.unique(self.codes).tolist() if code >= 0)

    def occurring(self) -> list[str]:
        return [self.levels[code] for code in self._used() if code < len(self.levels)]

    def recoded(self, levels: Sequence[str]) -> Self:
        """The same rows as codes into `levels`. Any other level that occurs becomes unseen."""
        known = Known.of(levels)
        if not self.unseen and (self.levels is known or self.levels == known):
            return replace(self, levels=known)
        position, unseen = known.codes(), dict[str, int]()
        mapping = np.empty(len(self.levels) + len(self.unseen) + 1, np.int64)
        mapping[-1] = -1
        for code in self._used():
            level = name if (name := self.name(code)) in position else name.strip()
            mapping[code] = position[level] if level in position else unseen.setdefault(level, len(known) + len(unseen))
        return replace(self, codes=mapping[self.codes], levels=known, unseen=tuple(unseen))


def label(value: Any) -> str:
    """A value as a level's name. 2 and 2.0 are one level, since a missing cell turns integers to floats."""
    if isinstance(value, Decimal) and value.is_finite() and value == int(value):
        return str(int(value))
    if isinstance(value, float | np.floating | Decimal):
        number = float(str(value))
        return str(int(number)) if number.is_integer() and abs(number) < 1e18 else f"{number:.15g}"
    return str(value)


def labelled(codes: Ints, values: Sequence[Any], order: Order) -> Factor:
    """The factor of codes into distinct values. Blank text is missing, and values of one name merge."""
    names = [value if type(value) is str else label(value) for value in values]
    position = {name: code for code, name in enumerate(dict.fromkeys(n for n in names if n.strip()))}
    if len(position) < len(names):
        codes = np.array([*(position.get(name, -1) for name in names), -1])[codes]
    return Factor(codes.astype(np.int64, copy=False), tuple(position), order)


def from_numbers(values: Any) -> Factor:
    """A level for each distinct number or boolean, in increasing order."""
    codes, distinct = pd.factorize(values, sort=True)
    return labelled(codes, list(distinct), "numbers")


def settled(factor: Factor) -> Factor:
    """The factor as it is fitted: no unused levels, no stray spaces, and text in sorted order."""
    levels = factor.occurring()
    stripped = [level.strip() for level in levels]
    if len(set(stripped)) == len(levels):
        levels = stripped
    if factor.order == "text":
        levels.sort()
        levels.sort(key=float if all(map(PLAIN_NUMBER.fullmatch, levels)) else str.casefold)
    return factor.recoded(levels)


PLAIN_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


def date_error(name: str, what: str) -> PmglmError:
    return PmglmError(
        f"Column {name!r} holds {what}. Make it a number, such as the days since the first date: "
        f"t = pd.to_datetime(data[{name!r}]); (t - t.min()) / pd.Timedelta(days=1). A duration needs only "
        f"the division. For a level per date, make it text and write C({quoted(name)})."
    )


def quoted(name: str) -> str:
    """A column's name as a formula must spell it."""
    return name if name.isidentifier() else f"`{name}`"
