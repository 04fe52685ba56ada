"""The latent variables as PyMC random variables. This file does not import PyMC; the others do."""

import numpy as np

from pmglm.arrays import Floats
from pmglm.errors import PmglmError
from pmglm.families import latents
from pmglm.families.base import Family

_WAY_OUT = "latent='marginal', which gives the same posterior and recovers the latent variables exactly"


def _has_form(latent: latents.Latent) -> bool:
    if isinstance(latent, latents.Gated):
        return latent.gate.base is not None and _has_form(latent.inner)
    return type(latent) in (
        latents.BinaryThreshold,
        latents.OrdinalThreshold,
        latents.GammaMixing,
        latents.StudentWeight,
        latents.Indicator,
    )


def require(family: Family, weights: Floats) -> None:
    """Refuse unless each row has latent variables of its own that PyMC can sample."""
    first = family.require_latent()
    if isinstance(first, latents.GroupedThreshold):
        raise PmglmError(
            "latent='explicit' needs one u for each row, but a row of several trials has one for each trial. "
            f"Give each trial its own row and use family='bernoulli', or use {_WAY_OUT}."
        )
    if not all(map(_has_form, family.latents)):
        raise PmglmError(f"The {family.name} family has no explicit form for {first.name}. Use {_WAY_OUT}.")
    if np.any(weights != 1):
        raise PmglmError(
            f"latent='explicit' needs one {first.name} for each row, but a weighted row stands for several. "
            f"Repeat each row as often as its weight, or use {_WAY_OUT}."
        )
