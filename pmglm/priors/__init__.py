"""Priors, as plain data."""

from pmglm.priors.fixed import Fixed
from pmglm.priors.joint import LKJ, Dirichlet, JointPrior
from pmglm.priors.prior import Prior

__all__ = ["LKJ", "Dirichlet", "Fixed", "JointPrior", "Prior"]
