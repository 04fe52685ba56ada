"""Latent variables, and their exact distributions given the response."""

from pmglm.families.latents.base import Latent
from pmglm.families.latents.claims import Claims
from pmglm.families.latents.conjugate import GammaMixing, LinearMixing, RowProbability, StudentWeight
from pmglm.families.latents.threshold import BinaryThreshold, GroupedThreshold, OrdinalThreshold, Threshold
from pmglm.families.latents.true_effect import TrueEffect
from pmglm.families.latents.true_value import TrueValue
from pmglm.families.latents.zeros import Gated, Indicator, Selected

__all__ = [
    "BinaryThreshold",
    "Claims",
    "GammaMixing",
    "Gated",
    "GroupedThreshold",
    "Indicator",
    "Latent",
    "LinearMixing",
    "OrdinalThreshold",
    "RowProbability",
    "Selected",
    "StudentWeight",
    "Threshold",
    "TrueEffect",
    "TrueValue",
]  # fmt: skip
