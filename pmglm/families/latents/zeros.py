"""Latent variables of the families that add zeros or remove them."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from pmglm.arrays import Bools, Floats, Real
from pmglm.compiler import streams
from pmglm.families.at import At
from pmglm.families.kernels import evaluate
from pmglm.families.latents.base import Latent, Moments, mixed
from pmglm.families.latents.conjugate import GammaMixing
from pmglm.numerics import ops


class Counts(Protocol):
    """What these latents ask of a family of counts."""

    def log_zero(self, at: At) -> Real: ...
    def mean(self, at: At) -> Real: ...
    def variance(self, at: At) -> Real: ...
    def simulate(self, at: At, rng: np.random.Generator) -> Floats: ...


@dataclass(frozen=True)
class Indicator(Latent):
    """z ~ Bernoulli(pi), and y = 0 if z = 0. A zero multiplies z's odds by the base's Pr(y = 0)."""

    base: Counts | None  # None in a hurdle model, whose count part gives no zeros

    name, title = "z", "in the count part"

    def formulas(self, at: At) -> Moments:
        log_odds = at["pi"].log - at["pi"].log1m
        if not at.observed:
            return ops.sigmoid(log_odds), ops.sigmoid(log_odds) * ops.sigmoid(-log_odds)
        log_odds = log_odds + (self.base.log_zero(at) if self.base else -np.inf)
        p = ops.sigmoid(log_odds)
        return ops.where(at.y > 0, 1.0, p), ops.where(at.y > 0, 0.0, p * ops.sigmoid(-log_odds))

    def probability(self, at: At) -> Real:
        return self.formulas(at)[0]

    def draw(self, at: At, rng: np.random.Generator) -> Floats:
        return streams.run(streams.toss, rng, evaluate(self, "probability", at)[0])


@dataclass(frozen=True)
class Selected(GammaMixing):
    """e on the rows that truncation lets through.

    Given y it is the negative binomial's. Its own distribution is that averaged over the truncated y, with
    density proportional to Gamma(e | m, m) (1 - exp(-mu e)): rows with a larger e are more often seen.
    """

    truncated: Counts

    def formulas(self, at: At) -> Moments:
        if at.observed:
            return super().formulas(at)
        shape, rate = self.shape_and_rate(at.given(y=self.truncated.mean(at)))
        return shape / rate, (shape + self.truncated.variance(at)) / rate**2

    def draw(self, at: At, rng: np.random.Generator) -> Floats:
        return super().draw(at if at.observed else at.given(y=self.truncated.simulate(at, rng)), rng)

    def quantile(self, at: At, p: float) -> Floats:
        return super().quantile(at, p) if at.observed else Latent.quantile(self, at, p)

    def unless(self, informed: Bools, at: At, rng: np.random.Generator) -> At:
        return at.given(y=np.where(informed, at.y, self.truncated.simulate(at, rng)))


@dataclass(frozen=True)
class Gated(Latent):
    """e beside z. Where z = 0 the response says nothing of e, which keeps its own distribution."""

    inner: GammaMixing
    gate: Indicator

    name, title = GammaMixing.name, GammaMixing.title

    def formulas(self, at: At) -> Moments:
        own = self.inner.formulas(at.unobserved())
        return mixed(self.gate.formulas(at)[0], self.inner.formulas(at), own) if at.observed else own

    def quantile(self, at: At, p: float) -> Floats:
        """A count above 0 shows that z = 1."""
        unknown = super().quantile(at, p)
        return np.where(at.y > 0, self.inner.quantile(at, p), unknown) if at.observed else unknown

    def draw(self, at: At, rng: np.random.Generator) -> Floats:
        """z is drawn first, as `gate` itself would draw it, unless `at` holds it as data."""
        counted = (at.data["z"] if "z" in at.data else self.gate.draw(at, rng)) > 0
        if not at.observed:
            return self.inner.draw(at, rng)
        return self.inner.draw(self.inner.unless(counted, at, rng), rng)
