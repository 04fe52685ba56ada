"""What a cheaper form of the likelihood must do. `inference/shortcuts/` has the kinds."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from pmglm.arrays import Floats, Ints
from pmglm.compiler.program import Program
from pmglm.terms import Hyper, LevelBlock


class Inexact(Exception):
    """A shortcut's error, measured on the draws, was too large to keep them."""


class Completed(NamedTuple):
    """Draws from the true posterior."""

    cells: Floats  # chains x draws x the specification's variables, in order
    taken: Any  # the index, into the run, of the draws that these are
    how: str  # the end of the sentence that says how they were made


class Shortcut(ABC):
    """NUTS runs on it, and it then turns that run into draws from the posterior under the likelihood itself."""

    width: int  # of its vector
    integrated: LevelBlock | None = None  # a block that needs no coordinates

    @abstractmethod
    def add_to(self, program: Program, coefficients: Ints, hypers: Mapping[Hyper, Ints]) -> Ints:
        """Add its stages, given the likelihood's vector. Returns the cells of the vector that `completed` needs."""

    @abstractmethod
    def completed(self, cells: Floats, vectors: Floats, seeds: np.random.Generator, cores: int) -> Completed:
        """From the draws of the variables that NUTS moved, and of its vector. May raise `Inexact`."""
