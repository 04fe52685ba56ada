"""Specifications as PyMC models. Importing this package imports PyMC."""

from pmglm.graph.builder import Regression, add_regression, to_pymc
from pmglm.graph.indicator_step import IndicatorGibbs

__all__ = ["IndicatorGibbs", "Regression", "add_regression", "to_pymc"]
