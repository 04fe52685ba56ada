"""Modes of a single group's effect, which arise where the likelihood can fit either some of its rows or the rest.

Given the other parameters a term's levels are independent. So all are moved along a line at once, and each one's
own log density is the integral of its own slope.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import integrate, special

from pmglm.arrays import Floats, Ints
from pmglm.compiler.program import Density
from pmglm.inference.coordinates.target import Target
from pmglm.inference.modes.mode import Mode

_DISTANCES = 20 * np.sinh(np.arange(70) / 20)  # in sds: one apart at first, and out to 300
_DEEP = 4.0  # chains cross a valley of less depth in the log density


@dataclass(frozen=True)
class Split:
    """A level's other mode, beyond a deep valley."""

    label: str
    slot: int
    step: float  # from the mode at hand
    share: float  # of the mass of the two, given the other parameters


def split_levels(target: Target, mode: Mode) -> list[Split]:
    """The group effects with another mode that holds at least 1% of their mass."""
    blocks = [
        block
        for block in target.spec.blocks
        if block.lookup is not None and block.independent and block in target.where
    ]
    if target.spec.family.log_concave or not blocks:
        return []
    density, rng, found = target.density(mode.approximations), np.random.default_rng(0), []
    for block in blocks:
        for variable, slots in zip(block.variables, target.where[block].reshape(block.width, -1), strict=True):
            signs = 2.0 * rng.integers(2, size=block.levels) - 1  # or a crossed term would take up their common shift
            for way in (signs, -signs):
                for level, distance, share in _far_peaks(_profiles(density, mode.peak.point, slots, way)):
                    found.append(Split(variable.labels[level], slots[level], way[level] * distance, share))
    return [split for split in found if split.share >= 0.01]


def _profiles(density: Density, start: Floats, slots: Ints, way: Floats) -> Floats:
    """Each level's log density, less that at the start: distances x levels, for as far as it is finite."""
    point, slopes = start.copy(), list[Floats]()
    for distance in _DISTANCES:
        point[slots] = start[slots] + distance * way
        height, slope = density(point)
        if slopes and not np.isfinite(height):
            break
        slopes.append(slope[slots] * way)
    return integrate.cumulative_trapezoid(slopes, _DISTANCES[: len(slopes)], axis=0, initial=0)


def _far_peaks(profiles: Floats) -> Iterator[tuple[int, float, float]]:
    """Each level whose profile rises beyond a deep valley, with the distance to that peak and its share."""
    depths = np.minimum(np.maximum.accumulate(profiles[::-1])[::-1], 0) - profiles
    masses = profiles + np.log(np.gradient(_DISTANCES)[: len(profiles), None] / np.sqrt(2 * np.pi))
    for level in np.flatnonzero(depths.max(axis=0) > _DEEP):
        valley = depths[:, level].argmax()
        peak = valley + profiles[valley:, level].argmax()
        yield int(level), _DISTANCES[peak], special.expit(special.logsumexp(masses[valley:, level]))
