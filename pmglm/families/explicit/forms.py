"""A family as its latent variables, and the response's distribution given them."""

import pymc as pm

from pmglm.arrays import Real
from pmglm.families.at import At, Linked
from pmglm.families.base import Family
from pmglm.families.explicit import indicator, multiplier, threshold
from pmglm.families.latents import GammaMixing, Gated, Indicator, StudentWeight, Threshold
from pmglm.families.poisson import Poisson
from pmglm.links import LOG
from pmglm.numerics import ops


def add_latents(family: Family, at: At, dim: str) -> tuple[dict[str, Real], Real]:
    """Add the latent variables to the current model. Returns them, and the response's distribution."""
    match family.latents:
        case (Threshold() as latent,):
            u, response = threshold.add(latent, at, dim)
            return {latent.name: u}, response
        case (GammaMixing() as latent,):
            e = multiplier.add(latent, at, dim)
            return {latent.name: e}, Poisson().distribution(_times(at, e))
        case (StudentWeight() as latent,):
            w = multiplier.add(latent, at, dim)
            return {latent.name: w}, pm.Normal.dist(at["mu"].value, at["sigma"].value / ops.sqrt(w))
        case (Indicator(Family() as base) as gate,):
            z = indicator.add(gate.name, at, dim)
            return {gate.name: z}, indicator.gated(base, at, z)
        case (Indicator() as gate, Gated(GammaMixing() as latent)):
            z = indicator.add(gate.name, at, dim)
            e = multiplier.add(latent, at, dim, z)
            return {gate.name: z, latent.name: e}, indicator.gated(Poisson(), _times(at, e), z)
    raise NotImplementedError(f"The {family.name} family has no explicit form.")


def _times(at: At, e: Real) -> At:
    return at.having(mu=Linked(at["mu"].log + ops.log(e), LOG))
