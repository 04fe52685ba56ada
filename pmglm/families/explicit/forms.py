"""A family as its latent variables, and the response's distribution given them."""

from dataclasses import dataclass

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from pmglm.arrays import Real
from pmglm.families.at import At, Linked
from pmglm.families.base import Family
from pmglm.families.explicit import indicator, threshold, true_effect, true_value
from pmglm.families.explicit.guided import Site
from pmglm.families.explicit.multiplier import Multiplier
from pmglm.families.explicit.units import Units
from pmglm.families.latents import (
    GammaMixing,
    Gated,
    Indicator,
    Latent,
    StudentWeight,
    Threshold,
    TrueEffect,
    TrueValue,
)
from pmglm.families.latents.conjugate import GammaLatent
from pmglm.families.latents.within import HiddenValue
from pmglm.families.laws import Law, Parents, predictors, rebuilt, variable
from pmglm.families.poisson import Poisson
from pmglm.links import LOG
from pmglm.numerics import ops


def add_latents(family: Family, at: At, units: Units, observed: str) -> tuple[dict[str, Real], Real]:
    """Add the latent variables to the current model.

    Returns them, and each row's distribution given them, which is to be observed under the name `observed`.
    """
    model = pm.modelcontext(None)
    site = Site(at, units, model.name_for(observed), model.name_for(units.dim))
    model.add_coord(site.dim, range(units.size))
    latents: dict[str, Real] = {}
    for latent in units.latents:
        latents[latent.name] = _add(latent, site, latents)
    if np.all(units.weights == 1):
        return latents, _given(latents, site.at, units)
    return latents, variable(_Repeated(family, site), {**predictors(at), **latents})


def _add(latent: Latent, site: Site, earlier: Parents) -> Real:
    """One latent variable, under its own distribution."""
    parents = predictors(site.at)
    match latent:
        case Threshold():
            return threshold.Propensity(site, latent).add(latent.name, parents)
        case HiddenValue():
            return true_value.Hidden(site, latent).add(latent.name, parents)
        case TrueValue():
            return true_value.Uncensored(site, latent).add(latent.name, parents)
        case TrueEffect():
            return true_effect.Effect(site, latent).add(latent.name, parents)
        case GammaLatent():
            return Multiplier(site, latent).add(latent.name, parents)
        case Indicator():
            return indicator.add(latent.name, site)
        case Gated(inner):
            del parents["pi"]
            return Multiplier(site, inner).add(latent.name, {**parents, **earlier})
    raise NotImplementedError(f"{latent.name} has no explicit form.")


def _given(latents: Parents, at: At, units: Units) -> Real:
    """Each observation's distribution, given the latent variables and the family's argument on the units."""
    match units.latents:
        case (Threshold() as latent,):
            return threshold.response(latent, at, latents["u"], units)
        case (TrueValue(),):
            return true_value.response(at, latents["u"])
        case (TrueEffect(),):
            return pm.Normal.dist(latents["u"], at.data["se"])
        case (GammaMixing(),):
            return Poisson().distribution(_times(at, latents["e"]))
        case (StudentWeight() as weight,):
            return pm.Normal.dist(at["mu"].value, weight.scale(at) / ops.sqrt(latents["w"]))
        case (Indicator(Family() as base),):
            return indicator.gated(base, at, latents["z"])
        case (Indicator(), Gated()):
            return indicator.gated(Poisson(), _times(at, latents["e"]), latents["z"])
    raise NotImplementedError("These latent variables have no explicit form.")


def _times(at: At, e: Real) -> At:
    return at.having(mu=Linked(at["mu"].log + ops.log(e), LOG))


@dataclass(frozen=True, eq=False)
class _Repeated(Law):
    """A weighted row's response is that of each of its observations, which have latent variables of their own.

    It simulates one response a row: the first observation's or, at a weight of 0, one from the family itself.
    """

    family: Family
    site: Site

    @property
    def title(self) -> str:  # type: ignore[override]
        return f"Weighted{type(self.family).__name__}"

    def _observations(self, parents: Parents) -> Real:
        units = self.site.units
        return _given(parents, rebuilt(self.site.by_row, parents).map(units.spread), units)

    def draw(self, parents: Parents) -> Real:
        rows, firsts = np.unique(self.site.units.observation_rows, return_index=True)
        drawn = self._observations(parents)[firsts]
        if self.site.units.weights.all():
            return drawn
        return self.family.distribution(rebuilt(self.site.by_row, parents)).astype(drawn.dtype)[rows].set(drawn)

    def log_density(self, value: Real, parents: Parents) -> Real:
        rows = self.site.units.observation_rows
        return pt.zeros(len(self.site.units.weights))[rows].inc(pm.logp(self._observations(parents), value[rows]))
