"""The kinds of term, a file for each. No other code asks which kind it holds."""

from pmglm.terms.base import Curve, Levels, Lookup, Site, Term
from pmglm.terms.blocks import Block, ComputedBlock, Draws, Hyper, LevelBlock
from pmglm.terms.variables import ROW, Variable, safe

__all__ = [
    "ROW", "Block", "ComputedBlock", "Curve", "Draws", "Hyper", "LevelBlock", "Levels", "Lookup", "Site", "Term",
    "Variable", "safe",
]  # fmt: skip
