"""Priors, as plain data."""

from pmglm.priors.joint import LKJ, Horseshoe
from pmglm.priors.prior import Prior

__all__ = ["LKJ", "Horseshoe", "Prior"]
