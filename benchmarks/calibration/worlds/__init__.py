"""The worlds of every file in this folder. `core.py` says what a world is, and has the helpers that all use."""

from benchmarks.calibration.worlds.core import UNIT_WORLDS
from benchmarks.measure import gathered

WORLDS = gathered(__name__, "WORLDS")

__all__ = ["UNIT_WORLDS", "WORLDS"]
