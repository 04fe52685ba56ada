"""The continuous variable behind a binary or ordered response."""

import math
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from pmglm.arrays import Floats, Real
from pmglm.families import variates
from pmglm.families.at import At
from pmglm.families.kernels import evaluate
from pmglm.families.latents.base import Latent, Moments, by_inversion, mixed
from pmglm.families.latents.noise import Cut, Noise
from pmglm.numerics import ops


@dataclass(frozen=True)
class Threshold(Latent):
    """u = eta + sign * scale * noise, of which the response tells only between which thresholds it lies."""

    noise: Noise

    name, title = "u", "latent propensity"
    sign: ClassVar[float]

    @abstractmethod
    def thresholds(self, at: At) -> list[Real]:
        """Where the response changes, lowest first."""

    @abstractmethod
    def cut(self, at: At) -> tuple[Real, Cut]:
        """The range of the noise that the response leaves, and the threshold at that range's edge."""

    def scale(self, at: At) -> Real:
        """What multiplies the noise."""
        return 1.0

    @property
    def has_mean(self) -> bool:
        return math.isfinite(self.noise.mean)

    def formulas(self, at: At) -> Moments:
        unit = self.sign * self.scale(at)
        if not at.observed:
            return at["mu"].eta + unit * self.noise.mean, unit * unit * self.noise.variance
        threshold, cut = self.cut(at)
        distance, variance = cut.moments()
        return threshold + unit * cut.side * distance, unit * unit * variance

    def from_uniform(self, at: At) -> Real:
        """u by inversion of the data column "uniform"."""
        unit = self.sign * self.scale(at)
        if not at.observed:
            return at["mu"].eta + unit * self.noise.edge(ops.log(at.data["uniform"]), -1.0)
        threshold, cut = self.cut(at)
        return threshold + unit * cut.side * cut.distance(at.data["uniform"])

    def draw(self, at: At, rng: np.random.Generator) -> Floats:
        return self._inverted(at, variates.uniform(at.shape, rng))

    def quantile(self, at: At, p: Real) -> Floats:
        return by_inversion(lambda uniform: self._inverted(at, uniform), p)

    def _inverted(self, at: At, uniform: Floats) -> Floats:
        at = at.given(uniform=uniform)
        return evaluate(self, "from_uniform", at)[0] if self.has_mean else self.from_uniform(at)


class BinaryThreshold(Threshold):
    """y = 1 when u > 0. As Pr(y = 1) = F(eta), the noise is subtracted, which matters only under cloglog."""

    sign = -1.0

    def thresholds(self, at: At) -> list[Real]:
        return [0.0]

    def cut(self, at: At) -> tuple[Real, Cut]:
        return 0.0, Cut(self.noise, at["mu"].eta, 1 - 2 * at.y)


class GroupedThreshold(BinaryThreshold):
    """A binomial row has a u for each trial. This is that of a trial taken at random; see also `sides`."""

    def _share(self, at: At) -> Real:
        return ops.where(at.data["trials"] > 0, at.y / at.data["trials"], at["mu"].value)

    def formulas(self, at: At) -> Moments:
        single = super().formulas
        if not at.observed:
            return single(at)
        return mixed(self._share(at), single(at.given(y=1.0)), single(at.given(y=0.0)))

    def draw(self, at: At, rng: np.random.Generator) -> Floats:
        if at.observed:
            at = at.given(y=variates.bernoulli(self._share(at), at.shape, rng))
        return super().draw(at, rng)

    def quantile(self, at: At, p: Real) -> Floats:
        """Every success has a higher u than every failure."""
        if not at.observed:
            return super().quantile(at, p)
        rest = 1 - self._share(at)
        return super().quantile(at.given(y=1.0 * (p > rest)), np.where(p > rest, (p - rest) / (1 - rest), p / rest))

    def sides(self, at: At) -> Mapping[str, tuple[Latent, At]]:
        single = BinaryThreshold(self.noise)
        return {"cases": (single, at.given(y=1.0)), "rest": (single, at.given(y=0.0))}


@dataclass(frozen=True)
class OrdinalThreshold(Threshold):
    """y = k when u is between the row's thresholds k - 1 and k, which are the cutpoints less any `cs` terms."""

    family: Any

    sign = 1.0

    def thresholds(self, at: At) -> list[Real]:
        return self.family.thresholds(at)

    def scale(self, at: At) -> Real:
        return at["sigma"].value if self.family.scaled else 1.0

    def cut(self, at: At) -> tuple[Real, Cut]:
        low, high = at.between([-math.inf, *self.thresholds(at), math.inf])
        cut = Cut.between(self.noise, *((end - at["mu"].eta) / self.scale(at) for end in (low, high)))
        return ops.where(cut.side > 0, low, high), cut
