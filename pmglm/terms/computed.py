"""Hyperparameters that are functions of others, as shares that must add up to 1 are.

A function of whole vectors is written as a tree of two operations, which every engine has without compiling anything
for the model: an elementwise function, and a product with a matrix. Its leaves are the block's earlier
hyperparameters, and the names of the family's constant parameters.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from pmglm.arrays import Floats, Real


class Engine(Protocol):
    """The two operations, on whatever stands for a vector."""

    def each(self, function: Callable[..., Real], inputs: Sequence[Real]) -> Real: ...

    def linear(self, matrix: Floats, inputs: Sequence[Real]) -> Real: ...


@dataclass(frozen=True, eq=False)
class Computed:
    """Stands in the place of a hyperparameter's prior. Make one with `each` or `linear`."""

    operation: Callable[..., Real] | Floats
    inputs: tuple[Hashable, ...]

    def value(self, leaf: Callable[[Hashable], Real], engine: Engine) -> Real:
        inputs = [x.value(leaf, engine) if isinstance(x, Computed) else leaf(x) for x in self.inputs]
        if isinstance(self.operation, np.ndarray):
            return engine.linear(self.operation, inputs)
        return engine.each(self.operation, inputs)


def each(function: Callable[..., Real], *inputs: Hashable) -> Computed:
    """A function at the top level of a module, written in `ops`, of each element of the inputs, which broadcast."""
    return Computed(function, inputs)


def linear(matrix: Floats, *inputs: Hashable) -> Computed:
    """The matrix times the inputs, laid end to end."""
    return Computed(matrix, inputs)


class OnDraws:
    """The engine for arrays of draws x elements."""

    def each(self, function: Callable[..., Real], inputs: Sequence[Floats]) -> Floats:
        return function(*inputs)

    def linear(self, matrix: Floats, inputs: Sequence[Floats]) -> Floats:
        return np.hstack(inputs) @ matrix.T
