"""Priors, as plain data."""

from pmglm.priors.joint import LKJ, JointPrior
from pmglm.priors.prior import Prior

__all__ = ["LKJ", "JointPrior", "Prior"]
