"""Factors: integer codes into named levels, and the checks that text is fit to be one."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any, Literal, Self
from unicodedata import normalize

import numpy as np
import pandas as pd

from pmglm.arrays import Bools, Ints
from pmglm.errors import PmglmError, listing

type Order = Literal["text", "numbers", "declared"]


@dataclass(frozen=True, eq=False)
class Factor:
    codes: Ints  # -1 where missing; len(levels) + i stands for unseen[i]
    levels: tuple[str, ...]
    order: Order  # where the order of the levels comes from
    unseen: tuple[str, ...] = ()  # levels of new rows that the fitted rows lacked
    sum_coded: bool = False

    def __getitem__(self, rows: Bools) -> Self:
        return replace(self, codes=self.codes[rows])

    def counts(self) -> Ints:
        return np.bincount(self.codes + 1, minlength=len(self.levels) + len(self.unseen) + 1)[1:]

    def occurring(self) -> list[str]:
        return [level for level, count in zip(self.levels, self.counts().tolist(), strict=False) if count]

    def recoded(self, levels: Sequence[str]) -> Self:
        """The same rows as codes into `levels`. Any other level that occurs becomes unseen."""
        levels, own = tuple(levels), self.levels + self.unseen
        if own == levels:
            return replace(self, levels=levels, unseen=())
        position = {level: code for code, level in enumerate(levels)}
        mapping = np.full(len(own) + 1, -1)
        for code in np.flatnonzero(self.counts()).tolist():
            level = own[code] if own[code] in position else own[code].strip()
            mapping[code] = position.setdefault(level, len(position))
        return replace(self, codes=mapping[self.codes], levels=levels, unseen=tuple(position)[len(levels) :])


def label(value: Any) -> str:
    """A value as a level's name. 2 and 2.0 are one level, since a missing cell turns integers to floats."""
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
# A number as people type it: with a sign, currency, separators, accountant's brackets or a unit.
_NUMBER = re.compile(
    r"""['(<>~\u2264\u2265]?\s?[-+\u2212\u2013]?\s?([$\u20ac\u00a3\u00a5]|USD|EUR|GBP|CHF)?\s?-?
        [.,]?\d[\d.,'\u2019_\s]*([eE][-+]?\d+)?
        (?!st$|nd$|rd$|th$)(?P<unit>[%$\u20ac\u00a3\u00b0*]*[^\W\d]{0,12}(/\w+)?\.?)[-)]?""",
    re.VERBOSE,
)
_RANGE = re.compile(r"\d\s*(-|\u2013|\u2014|to)\s*\D?\d")
_DATE = re.compile(r"(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])(\d\d?|[A-Za-z]{3})\3(\d\d){1,2})([ T]\d.*)?")
_MOST_LEVELS_READ = 2_000
_INVISIBLE = re.compile(r"[\s\x00-\x1f\u200b-\u200f\ufeff]")
_NO_VALUE = {"?", ".", "n/a", "#n/a", "n.a.", "nan", "<na>", "null", "#value!", "#div/0!", "#ref!"}


def check_spelling(name: str, factor: Factor) -> None:
    """Refuse levels that differ only by case or spaces, and those that stand for a missing value."""
    spellings: dict[str, str] = {}
    for level in factor.levels:
        spelling = _INVISIBLE.sub("", normalize("NFKC", level).casefold())
        if spelling in _NO_VALUE:
            raise PmglmError(
                f"Column {name!r} has the level {level!r}, which looks like a missing value. Read the file "
                f"with na_values=[{level!r}], or if it is a real level write C({quoted(name)})."
            )
        if (other := spellings.setdefault(spelling.rstrip("."), level)) != level:
            raise PmglmError(
                f"Column {name!r} has levels that differ only by case, spaces or a final stop: {other!r} and "
                f"{level!r}. If they are the same, mend them: data[{name!r}].str.strip().str.lower(). "
                f"If they really differ, write C({quoted(name)})."
            )


def check_not_numbers(name: str, factor: Factor) -> None:
    """Refuse text that is mostly numbers or dates, by rows or by distinct values."""
    step = len(factor.levels) // _MOST_LEVELS_READ + 1
    levels, counts = factor.levels[::step], factor.counts()[::step].tolist()

    def mostly(found: Sequence[object]) -> bool:
        rows = sum(count for count, hit in zip(counts, found, strict=True) if hit)
        return 2 * sum(map(bool, found)) > len(levels) or 2 * rows > sum(counts)

    texts = [level.strip()[:60] for level in levels]
    if mostly([_DATE.fullmatch(text) for text in texts]):
        raise date_error(name, f"dates as text, such as {levels[0]!r}")
    numbers = [_NUMBER.fullmatch(text) for text in texts]
    ranges = sum(bool(_RANGE.search(text)) for text in texts)
    # Open ends such as "<25" belong with the ranges beside them; "1a", "1b", "2a" are codes.
    if not mostly(numbers) or 4 * ranges >= len(levels) or _are_codes(numbers):
        return
    odd = [repr(level) for level in factor.levels if not PLAIN_NUMBER.fullmatch(level)]
    cause = f"because of {listing(odd, 5)}" if odd else f"such as {listing(map(repr, levels[:3]))}"
    raise PmglmError(
        f"Column {name!r} is mostly numbers but is stored as text, {cause}. Convert it with pd.to_numeric, "
        "or read the file with decimal=, thousands= or na_values= set. "
        f"If it is meant as a factor, write C({quoted(name)})."
    )


def _are_codes(numbers: Sequence[re.Match[str] | None]) -> bool:
    matches = [found for found in numbers if found]
    lettered = all(re.fullmatch(r"\d\d?[A-Za-z]", found.group()) for found in matches)
    return lettered and len({found["unit"].lower() for found in matches}) > 1


def date_error(name: str, what: str) -> PmglmError:
    return PmglmError(
        f"Column {name!r} holds {what}. Make it a number, such as the days since the first date: "
        f"t = pd.to_datetime(data[{name!r}]); (t - t.min()) / pd.Timedelta(days=1). A duration needs only "
        f"the division. For a level per date, make it text and write C({quoted(name)})."
    )


def quoted(name: str) -> str:
    """A column's name as a formula must spell it."""
    return name if name.isidentifier() else f"`{name}`"
