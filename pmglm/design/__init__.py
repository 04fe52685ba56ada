"""Formulas and a table in, checked matrices out: for fitting, and again for new rows."""

from pmglm.design.building import Design, build
from pmglm.design.layouts import (
    MAIN,
    SPECIFIC,
    Layout,
    Matrices,
    Predictor,
    Response,
)
from pmglm.design.readings import Readings
from pmglm.design.schema import Column, Schema
from pmglm.design.separation import separated_columns

__all__ = [
    "MAIN",
    "SPECIFIC",
    "Column",
    "Design",
    "Layout",
    "Matrices",
    "Predictor",
    "Readings",
    "Response",
    "Schema",
    "build",
    "separated_columns",
]
