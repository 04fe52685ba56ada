"""Bayesian generalized linear models for PyMC, with their latent variables in view."""

from importlib.metadata import version

from pmglm import datasets, families
from pmglm.comparison import compare
from pmglm.errors import PmglmError, PmglmWarning
from pmglm.fit import Fit
from pmglm.loading import load
from pmglm.model import Model
from pmglm.nesting import lrt
from pmglm.plugin import regression
from pmglm.pooling import pool
from pmglm.priors import LKJ, Dirichlet, Prior
from pmglm.terms.horseshoe import Horseshoe
from pmglm.terms.r2d2 import R2D2

__version__ = version("pmglm")
__all__ = [
    "LKJ",
    "R2D2",
    "Dirichlet",
    "Fit",
    "Horseshoe",
    "Model",
    "PmglmError",
    "PmglmWarning",
    "Prior",
    "compare",
    "datasets",
    "families",
    "load",
    "lrt",
    "pool",
    "regression",
]
