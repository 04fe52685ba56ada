"""What a family's data columns mean, whichever kinds they hold. `RowData` describes each question."""

from functools import reduce

import numpy as np

from pmglm.arrays import Bools, Floats, Real
from pmglm.design.responses.base import Columns, Data
from pmglm.design.responses.registry import kinds_in


def units(data: Data) -> Real:
    """How many units, such as trials, each row holds; the number 1 if each is one observation."""
    return reduce(np.multiply, (kind.units(data) for kind in kinds_in(data)), 1.0)


def unit(data: Data) -> str:
    """What those units are called; empty if each row is one observation."""
    return next((kind.unit for kind in kinds_in(data) if kind.unit), "")


def per_unit(words: str, data: Data) -> str:
    """The words for a quantity that is divided by `units`."""
    return f"{words} per {unit(data)}" if unit(data) else words


def unit_rows(data: Data, count: int) -> Columns:
    """The columns of `count` rows of one unit each, with no response."""
    return {name: np.full(count, value) for kind in kinds_in(data) for name, value in kind.unit_row.items()}


def recorded(data: Data) -> Data:
    """The columns that say what was seen, without those that say how noisy a model takes it to be."""
    noise = {name for kind in kinds_in(data) if kind.sets_noise for name in kind.columns}
    return {name: column for name, column in data.items() if name not in noise}


def assumptions(data: Data, given: Data) -> list[str]:
    """The warnings for the columns of `data` that are a unit row's, since they are not among those `given`."""
    return [kind.assumption for kind in kinds_in(data) if kind.assumption and kind not in kinds_in(given)]


def staying(data: Data) -> Columns:
    """The columns that rows keep when they are taken as one unit each, such as bounds."""
    return {name: data[name] for kind in kinds_in(data) if kind.stays for name in kind.columns}


def floor(data: Data) -> Floats:
    """The least value that each row could have had, as its entry or its lower bound."""
    return reduce(np.maximum, (kind.floor(data) for kind in kinds_in(data)), np.full(np.shape(data["y"]), -np.inf))


def ceilings(data: Data) -> list[Real]:
    """Each kind's limit on the rows' values, as arrays or as tensors."""
    return [kind.ceiling(data) for kind in kinds_in(data)]


def hides_values(data: Data) -> bool:
    """Whether y may be only a limit on a row's value."""
    return any(kind.hides_value for kind in kinds_in(data))


def exact(data: Data) -> Bools:
    """The rows on which y is the value itself."""
    return reduce(np.logical_and, (kind.exact(data) for kind in kinds_in(data)), np.full(np.shape(data["y"]), True))


def seen_exactly(data: Data, y: Real) -> Data:
    """The columns that change if the rows' values are seen to be y."""
    return {"y": y} | {name: column for kind in kinds_in(data) for name, column in kind.seen_exactly(y).items()}


def position(data: Data) -> Real:
    """Where each row's value lies, to tell on which side of a prediction."""
    return next((kind.position(data) for kind in kinds_in(data) if kind.hides_value), data["y"])


def event_columns(data: Data) -> Data:
    """The columns that, with y, say which event a row's likelihood is of. One that is 0 throughout says nothing."""
    return {
        name: column for kind in kinds_in(data) for name, column in kind.event_columns(data).items() if np.any(column)
    }


def tallies(data: Data, weights: Floats) -> dict[str, float]:
    """The counts of rows that the printed model shows, by their headings."""
    return {words: count for kind in kinds_in(data) for words, count in kind.tallies(data, weights).items()}
