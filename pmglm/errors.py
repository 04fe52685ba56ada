"""Refusals and warnings, and the phrases that their messages share."""

import difflib
import os
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

_HELD: ContextVar[list[str] | None] = ContextVar("warnings that are held", default=None)


class PmglmError(ValueError):
    """A refusal of the user's input. The message names the cause and the way out.

    Examples
    --------
    >>> import pmglm
    >>> try:
    ...     pmglm.Model("prop(cases, n) ~ snorring", pmglm.datasets.snoring(), "binomial")
    ... except pmglm.PmglmError as error:
    ...     print(error)
    """


class PmglmWarning(UserWarning):
    """A result that stands but needs the user's attention.

    Examples
    --------
    >>> import warnings
    >>> import pmglm
    >>> model = pmglm.Model("prop(cases, n) ~ snoring", pmglm.datasets.snoring(), "binomial")
    >>> with warnings.catch_warnings(record=True, action="always", category=pmglm.PmglmWarning) as caught:
    ...     fit = model.fit(draws=50, random_seed=1)
    >>> print(caught[0].message)
    """


def warn(message: str) -> None:
    """A `PmglmWarning` that points at the user's own line, from any depth of the package."""
    if (held := _HELD.get()) is not None:
        held.append(message)
    else:
        warnings.warn(message, PmglmWarning, skip_file_prefixes=(os.path.dirname(__file__) + os.sep,), stacklevel=2)


@contextmanager
def held_warnings() -> Iterator[list[str]]:
    """Gather what this thread passes to `warn`, and raise none of it. Other threads are left as they are."""
    token = _HELD.set(held := list[str]())
    try:
        yield held
    finally:
        _HELD.reset(token)


def first_of_each(messages: Iterable[str]) -> list[str]:
    """One of each kind, where those that open with the same words are of one kind."""
    found: dict[tuple[str, ...], str] = {}
    for message in messages:
        found.setdefault(tuple(message.split()[:3]), message)
    return list(found.values())


def listing(items: Iterable[object], most: int = 8) -> str:
    """The first few items, separated by commas, with a count of the rest."""
    items = items if hasattr(items, "__len__") else list(items)
    shown = [str(item) for item, _ in zip(items, range(most), strict=False)]
    rest = len(items) - len(shown)  # type: ignore[arg-type]
    return ", ".join(shown) + (f" and {rest:,} more" if rest else "")


def name_rows(labels: Sequence[object]) -> str:
    """Rows by their index labels, as in "rows 1, 2"."""
    return f"row{'s' if len(labels) != 1 else ''} {listing(labels)}"


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence, with a space before it, that offers the nearest choice; empty if none is near."""
    folded = {choice.casefold().strip(): choice for choice in choices}
    near = difflib.get_close_matches(word.casefold().strip(), folded, n=1)
    return f" Did you mean {folded[near[0]]!r}?" if near else ""
