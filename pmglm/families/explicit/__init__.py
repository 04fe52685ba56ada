"""The latent variables as PyMC random variables. This file and `units` do not import PyMC; the others do."""

from pmglm.errors import PmglmError
from pmglm.families import latents
from pmglm.families.base import Family
from pmglm.families.explicit.units import Units
from pmglm.families.latents.within import HiddenValue

_WORKING_COPIES = 40  # about as many vectors over the units as the graph's density and gradient hold


def _has_form(latent: latents.Latent) -> bool:
    if isinstance(latent, latents.Gated):
        return latent.gate.base is not None and _has_form(latent.inner)
    if isinstance(latent, latents.TrueEffect):
        return latent.varies and latent.weight is None
    return isinstance(latent, latents.StudentWeight) or type(latent) in (
        latents.BinaryThreshold,
        latents.OrdinalThreshold,
        latents.TrueValue,
        HiddenValue,
        latents.GammaMixing,
        latents.LinearMixing,
        latents.Indicator,
    )


def require(family: Family, units: Units) -> None:
    """Refuse unless the latent variables can be variables of a PyMC model, and that model fits in memory."""
    if not all(map(_has_form, units.latents)):
        raise PmglmError(
            f"The {family.name} family has no explicit form for {units.latents[0].name}. Use latent='marginal', "
            "which gives the same posterior and recovers the latent variables exactly."
        )
    units.require_room(_WORKING_COPIES, "the model alone")
