"""The values that a family's response can take."""

import math
from dataclasses import dataclass
from enum import Enum

import numpy as np

from pmglm.arrays import Floats


class Kind(Enum):
    """The kind of response, which decides the checks and pictures that suit it."""

    BINARY = "binary"
    TRIALS = "successes in trials"
    COUNT = "count"
    CONTINUOUS = "continuous"
    ORDERED = "ordered categories"
    UNORDERED = "unordered categories"


@dataclass(frozen=True)
class Support:
    """The values that a response can take."""

    kind: Kind
    words: str  # completes "must be ..."
    low: float = -math.inf
    high: float = math.inf
    closed: bool = True  # whether the ends are included
    hint: str = ""  # the way out
    atoms: tuple[float, ...] = ()  # the values of a continuous response that have a probability, not a density

    @property
    def discrete(self) -> bool:
        return self.kind is not Kind.CONTINUOUS

    def has_mass(self, y: Floats) -> np.ndarray:
        """Where the likelihood is a probability. Elsewhere it is a density, which changes with the units of y."""
        return self.discrete | np.isin(y, self.atoms)

    def holds(self, y: Floats) -> np.ndarray:
        inside = (self.low <= y) & (y <= self.high) if self.closed else (self.low < y) & (y < self.high)
        return inside & (y == np.floor(y)) if self.discrete else inside


REALS = Support(Kind.CONTINUOUS, "finite numbers", closed=False)
POSITIVES = Support(
    Kind.CONTINUOUS, "above 0", 0, closed=False, hint="For exact zeros use tweedie, hurdle_gamma or hurdle_lognormal."
)
ZERO_OR_MORE = Support(Kind.CONTINUOUS, "0 or more", 0, atoms=(0.0,))
COUNTS = Support(
    Kind.COUNT, "whole numbers from 0 up", 0, 2.0**53, hint="For a rate, model the count with offset(log(exposure))."
)
