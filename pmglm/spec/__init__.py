"""The frozen description of a model: its design, its family and every prior."""

from pmglm.spec.blocks import Anchored, Block, Grouped, Hyper, Shrunk, Smooth
from pmglm.spec.build import specify
from pmglm.spec.records import Part, Spec
from pmglm.spec.variables import ROW, Variable

__all__ = ["ROW", "Anchored", "Block", "Grouped", "Hyper", "Part", "Shrunk", "Smooth", "Spec", "Variable", "specify"]
