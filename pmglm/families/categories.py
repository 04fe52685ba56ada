"""What the families whose response is one of several categories have in common."""

from dataclasses import dataclass, field, replace
from itertools import accumulate

import numpy as np

from pmglm.arrays import Floats, Real
from pmglm.design.layouts import Response
from pmglm.errors import PmglmError, listing, name_rows
from pmglm.families import variates
from pmglm.families.at import At
from pmglm.families.base import Family
from pmglm.families.defaults import Sample
from pmglm.numerics import ops

MOST_CATEGORIES = 50


@dataclass(frozen=True)
class Categories(Family):
    """y is a code, 0 to K - 1. Its mean, variance and CDF are those of the code."""

    levels: tuple[str, ...] = field(default=(), kw_only=True)

    @property
    def categories(self) -> tuple[str, ...]:
        return self.levels

    def bind(self, response: Response) -> Family:
        assert response.values is not None
        self.refuse_untaken(response)
        found = np.unique(response.values)
        if not 2 <= len(found) <= MOST_CATEGORIES:
            raise PmglmError(
                f"The {self.name} family takes 2 to {MOST_CATEGORIES} categories, but {response.name!r} has "
                f"{len(found):,}." + " For a measurement or a count, use a family for numbers." * (len(found) > 2)
            )
        return replace(self, levels=response.levels or tuple(repr(v).removesuffix(".0") for v in found.tolist()))

    def encode(self, response: Response, values: Floats) -> Floats:
        if response.levels is not None:
            return values
        known = np.array(self.levels, dtype=float)
        unseen = ~np.isin(values, known)
        if unseen.any():
            raise PmglmError(
                f"{response.name!r} holds {listing(np.unique(values[unseen]).tolist())} on "
                f"{name_rows(response.index[unseen])}, but its fitted categories are {listing(self.levels)}."
            )
        return np.searchsorted(known, values).astype(float)

    def totals(self, sample: Sample) -> Floats:
        """How much of the sample each category has."""
        return np.bincount(sample.y.astype(int), sample.weights, len(self.levels))

    def shares(self, sample: Sample) -> Floats:
        """Each category's share of the sample, kept off 0."""
        counts = self.totals(sample) + 0.5
        return counts / counts.sum()

    def mean(self, at: At) -> Real:
        return sum(code * p for code, p in enumerate(self.probabilities(at)))

    def variance(self, at: At) -> Real:
        mean = self.mean(at)
        return sum((code - mean) ** 2 * p for code, p in enumerate(self.probabilities(at)))

    def cdf(self, at: At) -> Real:
        return sum(p * (code <= at.y) for code, p in enumerate(self.probabilities(at)))

    def simulate(self, at: At, rng: np.random.Generator) -> Floats:
        return self.compiled("from_uniform", at.given(uniform=variates.uniform(at.shape, rng)))

    def from_uniform(self, at: At) -> Real:
        """y by inversion of the data column "uniform"."""
        return sum(ops.where(at.data["uniform"] > below, 1.0, 0.0) for below in accumulate(self.probabilities(at)[:-1]))

    def saturated(self, at: At) -> Real:
        return np.zeros(at.shape)
