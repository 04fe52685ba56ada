"""Blocks whose levels follow one another: b[t] = carry[t] b[t - 1] + sd[t] z[t]."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from pmglm.arrays import Bools, Floats, Ints, Real
from pmglm.terms.blocks import Draws, LinkedBlock


@dataclass(frozen=True, eq=False, kw_only=True)
class ChainBlock(LinkedBlock):
    """It may hold several series, one after another. Its `data` have a value for each level."""

    starts: Bools  # the levels at which a series starts

    @classmethod
    @abstractmethod
    def step(cls, hypers: Sequence[Real], data: Mapping[str, Real]) -> tuple[Real, Real]:
        """A level's carry, which is 0 where a series starts, and its sd. It is traced, and compiled into a kernel."""

    def coefficients(self, hypers: Sequence[Real], z: Sequence[Real]) -> list[Real]:
        """Each pass doubles the number of steps that a level has taken in, so no loop runs over the levels."""
        carry, sd = self.step(hypers, self.data)
        b = sd * z[0]
        for reach in 2 ** np.arange((self.levels - 1).bit_length()):
            before = np.maximum(np.arange(self.levels) - reach, 0)
            b, carry = b + carry * b[..., before], carry * carry[..., before]
        return [b]

    def whitening(self, hypers: Sequence[float]) -> sparse.csr_array:
        carry, sd = self.step(hypers, self.data)
        return sparse.diags_array([1 / sd, -(carry / sd)[1:]], offsets=[0, -1], shape=(self.levels,) * 2, format="csr")

    def between_neighbours(self, draws: Draws, codes: Ints) -> tuple[Floats, Floats]:
        """Levels x draws of the mean and the variance of each of these levels, given all the others."""
        hypers, b = [draws.flat(hyper.variable) for hyper in self.hypers], draws.flat(self.variables[0])
        after = (codes + 1) % self.levels  # the first level starts a series, so it carries nothing of the last
        into, onwards = (self.step(hypers, {key: x[at, None] for key, x in self.data.items()}) for at in (codes, after))
        return between(b[codes - 1], into, onwards, b[after])


def between(before: Real, into: tuple[Real, Real], onwards: tuple[Real, Real], after: Real) -> tuple[Real, Real]:
    """The mean and variance of a level, given those on both sides, and the carry and sd of the steps to and from it."""
    variance = 1 / (into[1] ** -2 + (onwards[0] / onwards[1]) ** 2)
    return variance * (into[0] * before / into[1] ** 2 + onwards[0] * after / onwards[1] ** 2), variance
