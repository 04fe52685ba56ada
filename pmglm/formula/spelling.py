"""Levels that are spelt in several ways: within the fitted rows, or between those and new ones."""

import re
from collections.abc import Collection
from dataclasses import replace
from decimal import Decimal
from unicodedata import normalize

from pmglm.errors import PmglmError, listing, warn
from pmglm.formula.factors import Factor, Known, Order, quoted

NO_VALUE = {"?", ".", "n/a", "#n/a", "n.a.", "nan", "<na>", "null", "#value!", "#div/0!", "#ref!"}
_INVISIBLE = re.compile(r"[\s\x00-\x1f\u200b-\u200f\ufeff]")
_NUMERAL = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]\d{1,3})?")  # "1e+05" is R's 100000, and "1e5" may be a code


def folded(level: str) -> str:
    """Without case or spaces."""
    return _INVISIBLE.sub("", normalize("NFKC", level).casefold())


def check_spelling(name: str, factor: Factor, named: Collection[str]) -> None:
    """Refuse levels that differ only by case or spaces, and marks of a missing value, unless a formula names them."""
    spellings: dict[str, str] = {}
    for level in factor.levels:
        spelling = folded(level)
        if spelling in NO_VALUE and level not in named:
            raise PmglmError(
                f"Column {name!r} has the level {level!r}, which looks like a missing value. Read the file "
                f"with na_values=[{level!r}], or if it is a real level write C({quoted(name)})."
            )
        other = spellings.setdefault(spelling.rstrip("."), level)
        if other != level and not (other in named and level in named):
            raise PmglmError(
                f"Column {name!r} has levels that differ only by case, spaces or a final stop: {other!r} and "
                f"{level!r}. If they are the same, mend them: data[{name!r}].str.strip().str.lower(). "
                f"If they really differ, write C({quoted(name)})."
            )


def matched(name: str, new: Factor, levels: tuple[str, ...], order: Order) -> Factor:
    """New rows as codes into the fitted levels, where "001", 1 and "1.0" are one level, as are "Ann" and "ann"."""
    factor = new.recoded(levels)
    if not factor.unseen:
        return factor
    fitted = Known.of(factor.levels).codes(_meaning)
    present, names = set(factor.occurring()), []
    for level in factor.unseen:
        meaning = _meaning(level)
        names.append(match := levels[fitted[meaning]] if meaning in fitted else level)
        if match == level:
            continue
        if len(fitted) < len(levels):
            doubt = "the fitted rows have levels that differ only in such ways"
        elif match in present:
            doubt = "the new rows hold both"
        elif isinstance(meaning, Decimal) and meaning != int(meaning) and "numbers" not in (order, new.order):
            doubt = "as text they may be different codes"
        else:
            continue
        raise PmglmError(
            f"Column {name!r} holds {level!r}, which may be the fitted level {match!r} spelt in another way, "
            f"but {doubt}. Spell it as it was fitted or, if it is another level, give it a distinct name."
        )
    return replace(factor, unseen=tuple(names)).recoded(levels)


def warn_of_lookalikes(name: str, groups: Factor) -> None:
    """Warn of new groups that differ from fitted ones only by punctuation, accents or zeros, as "S-01" and "s1"."""
    if unseen := {_words(level): level for level in groups.unseen if not _NUMERAL.fullmatch(level)}:
        fitted = Known.of(groups.levels).codes(_words)
        pairs = [
            f"{level!r} and {groups.levels[fitted[words]]!r}" for words, level in unseen.items() if words in fitted
        ]
        if pairs:
            warn(
                f"Column {name!r} has groups that were not fitted but look like fitted ones: {listing(pairs, 3)}. "
                "They are predicted as new groups. If they are the same, spell them as they were fitted."
            )


def _meaning(level: str) -> str | Decimal:
    text = folded(re.sub(r"(?<=\d)\s+(?=\d)", "_", level))  # "1 12" is not "11 2"
    return Decimal(text) if _NUMERAL.fullmatch(text) else text.rstrip(".")


def _words(level: str) -> tuple[str, ...]:
    text = re.sub(r"[\u0300-\u036f]", "", normalize("NFKD", level).casefold())
    return tuple(word.lstrip("0") for word in re.findall(r"\d+|[^\W\d_]", text))
