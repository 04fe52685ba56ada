"""The effect that an estimate with a known standard error is an estimate of."""

import math
from dataclasses import dataclass

import numpy as np

from pmglm.arrays import Floats
from pmglm.families import variates
from pmglm.families.at import At
from pmglm.families.latents.base import Latent, Moments
from pmglm.families.latents.conjugate import StudentWeight
from pmglm.numerics import ops


@dataclass(frozen=True)
class TrueEffect(Latent):
    """u ~ Normal(mu, sigma) and y ~ Normal(u, s). With B = sigma^2 / (sigma^2 + s^2),

        u | y ~ Normal(mu + B (y - mu), sqrt(B) s).

    With no sigma, u is mu, whose group effects do the shrinking. Under Student's t the `weight` divides both variances.
    """

    varies: bool  # about mu, by a sigma
    weight: StudentWeight | None = None

    name, title = "u", "true effect"

    def _normal(self, at: At) -> Moments:
        """The mean, and the variance at a weight of 1."""
        mu, between = at["mu"].value, at["sigma"].value ** 2 if self.varies else 0.0
        if not at.observed:
            return mu, between
        within = at.data["se"] ** 2
        share = between / (between + within)
        return mu + share * (at.y - mu), share * within

    def formulas(self, at: At) -> Moments:
        mean, variance = self._normal(at)
        if self.weight is None or not self.varies:
            return mean, variance
        shape, rate = self.weight.shape_and_rate(at)
        return mean, ops.where(shape > 1, variance * rate / (shape - 1), math.inf)

    def draw(self, at: At, rng: np.random.Generator) -> Floats:
        mean, variance = self._normal(at)
        weight = 1.0 if self.weight is None else variates.positive(self.weight.draw(at, rng))
        return mean + np.sqrt(variance / weight) * rng.standard_normal(at.shape)
