"""u, for estimates with known standard errors. NUTS moves v, which is u standardised given the response."""

from dataclasses import dataclass

import pymc as pm
import pytensor.tensor as pt

from pmglm.arrays import Real
from pmglm.families.explicit.guided import Guided
from pmglm.families.latents import TrueEffect
from pmglm.families.laws import Parents
from pmglm.priors.common import normal


@dataclass(frozen=True, eq=False)
class Effect(Guided):
    latent: TrueEffect

    title = "Normal"

    def _own(self, parents: Parents) -> tuple[Real, Real]:
        mean, variance = self.latent.formulas(self.own(parents))
        return mean, pt.sqrt(variance)

    def _given_response(self, parents: Parents) -> list[Real]:
        mean, variance = self.latent.formulas(self.informed(parents))
        pairs = zip((mean, pt.sqrt(variance)), self._own(parents), strict=True)
        return [pt.where(parents["seen"], given, own) for given, own in pairs]

    def draw(self, parents: Parents) -> Real:
        return pm.Normal.dist(*self._own(parents), size=self.site.units.size)

    def log_density(self, value: Real, parents: Parents) -> Real:
        return normal(value, *self._own(parents))

    def from_free(self, v: Real, parents: Parents) -> tuple[Real, Real]:
        mean, sd = self._given_response(parents)
        return mean + sd * v, pt.log(sd)

    def to_free(self, value: Real, parents: Parents) -> Real:
        mean, sd = self._given_response(parents)
        return (value - mean) / sd
