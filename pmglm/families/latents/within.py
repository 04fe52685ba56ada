"""Latent variables that follow from a distribution's restriction to a range."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pmglm.arrays import Floats, Real
from pmglm.design.responses.censoring import EXACT, INTERVAL, LEFT
from pmglm.families.at import At, Linked
from pmglm.families.latents.base import Latent, Moments, mixed
from pmglm.families.latents.conjugate import GammaLatent
from pmglm.families.latents.true_value import TrueValue
from pmglm.families.latents.zeros import Gated, Indicator
from pmglm.families.within import Within


@dataclass(frozen=True)
class HiddenValue(TrueValue):
    """The true value under a family that is truncated, or is no noise shifted and scaled."""

    family: Any = None  # `base`, before any truncation

    def _within(self, at: At) -> Within:
        how = at.data["censoring"]
        low = np.where(how == LEFT, -np.inf, at.y)
        high = np.where(how == LEFT, at.y, np.where(how == INTERVAL, at.data["upper"], np.inf))
        if self.base != self.family:
            floor, ceiling = self.base.range(at)
            low, high = np.maximum(low, floor), high if ceiling is None else np.minimum(high, ceiling)
        return Within(self.family, at, low, high if np.isfinite(high).any() else None)

    def _censored_moments(self, at: At) -> list[Floats]:
        return list(self._within(at).moments())

    def draw(self, at: At, rng: np.random.Generator) -> Floats:
        if not at.observed:
            return self.base.simulate(at, rng)
        return self._fill(at, [at.y], lambda hidden: [self._within(hidden).draw(rng)])[0]

    def quantile(self, at: At, p: float) -> Floats:
        unknown = Latent.quantile(self, at, p)
        return np.where(at.data["censoring"] == EXACT, at.y, unknown) if at.observed else unknown


@dataclass(frozen=True)
class KeptMultiplier(GammaLatent):
    """A gamma multiplier under truncation. Given y it is as without; its own distribution is that among kept rows."""

    inner: Any
    family: Any

    name = property(lambda self: self.inner.name)
    title = property(lambda self: self.inner.title)

    def shape_and_rate(self, at: At) -> tuple[Real, Real]:
        return self.inner.shape_and_rate(at)

    @np.errstate(all="ignore")
    def moments(self, at: At) -> Moments:
        """E[v^k | kept] = E[v^k] Pr_k(kept) / Pr(kept), where Pr_k has k more in the shape of v's gamma prior."""
        if at.observed:
            return self.inner.moments(at)
        shape, _ = self.inner.shape_and_rate(at)
        whole, first, second = (self.family.within(self._tilted(at, 1 + k / shape)).log_mass for k in range(3))
        mean = np.exp(first - whole)
        return mean, (1 + 1 / shape) * np.exp(second - whole) - mean**2

    def quantile(self, at: At, p: float) -> Floats:
        return super().quantile(at, p) if at.observed else Latent.quantile(self, at, p)

    def _tilted(self, at: At, factor: Real) -> At:
        """The response's parameters when the prior's shape, and so its mean, is multiplied by the factor."""
        powers = self.inner.tilting
        return at.having(**{name: Linked(at[name].value * factor**power) for name, power in powers.items()})

    def draw(self, at: At, rng: np.random.Generator) -> Floats:
        return self.inner.draw(at if at.observed else at.given(y=self.family.simulate(at, rng)), rng)


@dataclass(frozen=True)
class KeptIndicator(Indicator):
    """z under truncation. Given y it is as without; its own distribution is that among kept rows."""

    family: Any

    def formulas(self, at: At) -> Moments:
        if at.observed:
            return super().formulas(at)
        share = self.family.within(at).share
        return share, share * (1 - share)


@dataclass(frozen=True)
class KeptGated(Gated):
    """e beside that z. Without a response it is `kept` where z = 1, and keeps its prior where z = 0."""

    kept: KeptMultiplier

    def moments(self, at: At) -> Moments:
        if at.observed:
            return super().moments(at)
        return mixed(self.gate.mean(at), self.kept.moments(at), self.inner.moments(at))

    def draw(self, at: At, rng: np.random.Generator) -> Floats:
        if at.observed:
            return super().draw(at, rng)
        counted = (at.data["z"] if "z" in at.data else self.gate.draw(at, rng)) > 0
        return np.where(counted, self.kept.draw(at, rng), self.inner.draw(at, rng))
