"""Telling labels that hold digits, which make a factor, from numbers and dates that were read as text."""

import re
from collections.abc import Collection, Sequence

from pmglm.errors import PmglmError, listing
from pmglm.formula.factors import PLAIN_NUMBER, Factor, date_error, quoted
from pmglm.formula.spelling import NO_VALUE, folded

MOST_LABELS = 12
"""Text with more distinct values than this, most of them numbers, holds measurements."""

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
_AMOUNT = re.compile(r"[-$\u20ac\u00a3\u00a5]*[\d.,\s]+[%$\u20ac]?")
_DECIMAL_COMMA = re.compile(r"[-+]?[\d.\s]*,\d+|[^<>\u2264\u2265,]*\d,(\d\d?|\d{4,})[^\d,]*")  # not "$1,200"
# Among words these may be levels. Among numbers they stand for a missing value.
_NO_NUMBER = re.compile(
    r"""n[./_]?[adkr]\.?|d[./]?k\.?|unk(nown)?\.?|missing|refused|do(n['\u2019]?t|not)know
        |not?_?(applicable|available|recorded|reported|known|stated|measured|data|answer|response)
        |[-\u2013\u2014._*?]+|\#[a-z/0]+[!?]  # a dash and its like, or a spreadsheet's error""",
    re.VERBOSE,
)


def check_no_gaps(name: str, factor: Factor, named: Collection[str]) -> None:
    """Refuse numbers among which stands a mark of a missing value, or the header again, that no formula names."""
    others = []
    for level in factor.levels:
        if not PLAIN_NUMBER.fullmatch(level):
            if not (folded(level) in NO_VALUE or _NO_NUMBER.fullmatch(folded(level)) or level == name):
                return
            others.append(level)
    if len(others) < len(factor.levels) and any(level not in named for level in others):
        raise _stored_as_text(name, factor)


def check_not_numbers(name: str, factor: Factor) -> None:
    """Refuse text that is mostly numbers or dates, by rows or by distinct values, unless it is a few labels."""
    step = len(factor.levels) // _MOST_LEVELS_READ + 1
    levels, counts = factor.levels[::step], factor.counts()[::step].tolist()

    def mostly(found: Sequence[object]) -> bool:
        rows = sum(count for count, hit in zip(counts, found, strict=True) if hit)
        return 2 * sum(map(bool, found)) > len(levels) or 2 * rows > sum(counts)

    texts = [level.strip()[:60] for level in levels]
    few, repeated = len(levels) <= MOST_LABELS, max(counts) > 1
    if not (few and repeated) and mostly([_DATE.fullmatch(text) for text in texts]):
        raise date_error(name, f"dates as text, such as {levels[0]!r}")
    numbers = [_NUMBER.fullmatch(text) for text in texts]
    ranges = sum(bool(_RANGE.search(text)) for text in texts)
    # Open ends such as "<25" belong with the ranges beside them; "1a", "1b", "2a" are codes.
    if not mostly(numbers) or 4 * ranges >= len(levels) or _are_codes(numbers):
        return
    bare = all(map(_AMOUNT.fullmatch, texts))
    if not few or _are_measurements([found.group() for found in numbers if found], bare, repeated):
        raise _stored_as_text(name, factor)


def _are_codes(numbers: Sequence[re.Match[str] | None]) -> bool:
    matches = [found for found in numbers if found]
    lettered = all(re.fullmatch(r"\d\d?[A-Za-z]", found.group()) for found in matches)
    return lettered and len({found["unit"].lower() for found in matches}) > 1


def _are_measurements(texts: Sequence[str], bare: bool, repeated: bool) -> bool:
    """Whether even a few values are no labels.

    They have decimal commas, or spell one number twice, or never recur and are fractions or `bare` amounts.
    """
    plain = [float(text) for text in texts if PLAIN_NUMBER.fullmatch(text)]
    if any(map(_DECIMAL_COMMA.fullmatch, texts)) or len(set(plain)) < len(plain):
        return True
    return not repeated and (bare or any(re.search(r"\.\d", text) for text in texts))


def _stored_as_text(name: str, factor: Factor) -> PmglmError:
    odd = [repr(level) for level in factor.levels if not PLAIN_NUMBER.fullmatch(level)]
    cause = f"because of {listing(odd, 5)}" if odd else f"such as {listing(map(repr, factor.levels[:3]))}"
    return PmglmError(
        f"Column {name!r} is mostly numbers but is stored as text, {cause}. Convert it with pd.to_numeric, "
        "or read the file with decimal=, thousands= or na_values= set. "
        f"If it is meant as a factor, write C({quoted(name)})."
    )
