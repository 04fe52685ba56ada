"""The argument of every family method: parameters and data on some rows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from pmglm.arrays import Bools, Real
from pmglm.links import IDENTITY, Link
from pmglm.numerics import ops


@dataclass(frozen=True, eq=False)
class Linked:
    """A parameter, held as its linear predictor so that its logarithms stay exact in the tails."""

    eta: Real
    link: Link = IDENTITY

    @cached_property
    def value(self) -> Real:
        return self.link.inverse(self.eta)

    @cached_property
    def log(self) -> Real:
        return self.link.log(self.eta)

    @cached_property
    def log1m(self) -> Real:
        return self.link.log1m(self.eta)


@dataclass(frozen=True, eq=False)
class At:
    """Parameters and data columns that broadcast together: arrays, tensors or traced expressions.

    After a fit, parameters are rows x draws (1 x draws if constant) and data columns are rows x 1.
    """

    parameters: Mapping[str, Linked]
    data: Mapping[str, Real]  # what `Family.observe` gave; no "y" on new rows without a response

    def __getitem__(self, name: str) -> Linked:
        return self.parameters[name]

    @property
    def y(self) -> Real:
        return self.data["y"]

    @property
    def observed(self) -> bool:
        return "y" in self.data

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape that arrays broadcast to."""
        arrays = [*(parameter.eta for parameter in self.parameters.values()), *self.data.values()]
        return np.broadcast_shapes(*map(np.shape, arrays))

    def given(self, **data: Real) -> "At":
        """The same with other data, as in `at.given(y=0.0)`."""
        return At(self.parameters, {**self.data, **data})

    def unobserved(self) -> "At":
        """The same, of the same shape, without the response."""
        return At(self.parameters, {"unread" if k == "y" else k: column for k, column in self.data.items()})

    def between(self, ends: Sequence[Real]) -> tuple[Real, Real]:
        """`ends[y]` and `ends[y + 1]`, where y is a category's code."""
        low, high = ends[:2]
        for code, (below, above) in enumerate(pairwise(ends[1:]), 1):
            low, high = ops.where(self.y >= code, below, low), ops.where(self.y >= code, above, high)
        return low, high

    def having(self, **parameters: Linked) -> "At":
        """The same with other parameters."""
        return At({**self.parameters, **parameters}, self.data)

    def map(self, function: Callable[[Real], Real]) -> "At":
        """The function applied to every predictor and every data column."""
        parameters = {name: Linked(function(p.eta), p.link) for name, p in self.parameters.items()}
        return At(parameters, {name: function(column) for name, column in self.data.items()})

    def select(self, mask: Bools) -> "At":
        """The elements where the mask holds, as flat arrays."""
        return self.map(lambda array: np.broadcast_to(array, mask.shape)[mask])
