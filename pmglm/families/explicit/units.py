"""Which observations and trials have latent variables of their own, and in what order."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pmglm.arrays import Floats, Ints, Real
from pmglm.design import responses
from pmglm.errors import PmglmError
from pmglm.families.base import Family
from pmglm.families.latents import BinaryThreshold, GroupedThreshold, Latent
from pmglm.numerics.memory import memory
from pmglm.terms import ROW

UNIT = f"{ROW}_unit"
"""The dimension of the latent variables, unless every row has exactly one of each."""


@dataclass(frozen=True, eq=False)
class Units:
    """A unit is what has one value of each latent variable: an observation or, for a binomial u, a trial.

    They run row after row. A row of weight w holds w observations, and an observation's cases are its first trials.
    """

    latents: tuple[Latent, ...]  # as they are on a single unit
    weights: Floats  # by row
    trials: Floats | None  # by row, if the units are trials

    @classmethod
    def of(cls, family: Family, data: Mapping[str, Floats], weights: Floats) -> "Units":
        first = family.require_latent()
        if isinstance(first, GroupedThreshold):
            return cls((BinaryThreshold(first.noise),), weights, responses.units(data))
        return cls(family.latents, weights, None)

    @cached_property
    def counts(self) -> Floats:
        """How many units each row has."""
        return self.weights if self.trials is None else self.weights * self.trials

    @property
    def size(self) -> int:
        return int(self.counts.sum())

    @cached_property
    def one_a_row(self) -> bool:
        return bool((self.counts == 1).all())

    @property
    def dim(self) -> str:
        return ROW if self.one_a_row else UNIT

    @cached_property
    def starts(self) -> Ints:
        """Each row's first unit."""
        return (np.cumsum(self.counts) - self.counts).astype(np.int64)

    @cached_property
    def rows(self) -> Ints:
        """Each unit's row."""
        return _owners(self.counts)

    @cached_property
    def observation_rows(self) -> Ints:
        """Each observation's row."""
        return _owners(self.weights)

    def spread(self, by_row: Real) -> Real:
        """An array or a tensor with each row's value on each of its units. A scalar stays as it is."""
        return by_row if self.one_a_row or not by_row.ndim else by_row[self.rows]

    def outcomes(self, y: Real) -> Real:
        """Each unit's own response, from the rows': for a trial, whether it is a case."""
        if self.trials is None:
            return self.spread(y)
        place = (np.arange(self.size) - self.starts[self.rows]) % self.trials[self.rows]
        return (self.spread(y) > place).astype(float)

    def by_observation(self, values: Real) -> Real:
        """The sum of a tensor over each observation's units."""
        if self.trials is None or self.one_a_row:
            return values
        import pytensor.tensor as pt

        return pt.zeros(len(self.observation_rows), values.dtype)[_owners(self.trials[self.observation_rows])].inc(
            values
        )

    def require_room(self, copies: int, holder: str, fewer: str = "") -> None:
        """Refuse if this many values of every latent variable on every unit would take over half of the memory."""
        if (needed := 8 * copies * self.size * len(self.latents)) > (limit := memory() / 2):
            names, unit = " and ".join(x.name for x in self.latents), "observation" if self.trials is None else "trial"
            raise PmglmError(
                f"With an explicit {names} for each of {self.size:,} {unit}s, {holder} would take about "
                f"{needed / 1e9:,.1f} GB, more than half of the memory ({limit / 1e9:,.1f} GB). Use {fewer}"
                "latent='marginal', which gives the same posterior and recovers the latent variables a few rows "
                "at a time."
            )


def _owners(counts: Floats) -> Ints:
    """Each position, repeated as often as its count."""
    return np.repeat(np.arange(len(counts)), counts.astype(np.int64))
