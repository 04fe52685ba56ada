"""The search for every mode that may hold mass. Chains that all start in one mode cannot see another."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from pmglm.arrays import Floats
from pmglm.compiler.density import Density
from pmglm.inference.coordinates.target import Target
from pmglm.inference.modes.climb import climb, holding, triangular
from pmglm.inference.modes.mode import Mode, find_mode, reapproximated
from pmglm.inference.modes.starts import Start, scales, starts
from pmglm.inference.modes.within_levels import split_levels

MOST_MODES = 6  # the search goes on from no more modes than this
_APART = 2.0  # a point within this many sds of a mode belongs to it
_HOPELESS = 50.0  # a rough peak that is lower than the best by this much, besides Laplace's error, is dropped
_CLEARLY = 2.0  # log odds by which a tethered peak must beat a true one
_NEGLIGIBLE = 7.0  # a mode is dropped at log odds of minus this, besides Laplace's error

type Slack = Callable[[Target, Mode, Mode], float]
"""How wrong a target's log odds between two modes may be."""


def find_modes(target: Target, cores: int, precise: bool = False, slack: Slack | None = None) -> list[Mode]:
    """The modes that may hold a share of the mass, largest first. If `precise`, highest first and to many digits."""
    if held := _dispersion_without_a_mode(target):
        return [find_mode(target, cores, tethered=held)]
    search = _ModeSearch(target, cores, precise, slack)
    searched: list[Mode] = []
    while len(searched) < MOST_MODES and (waiting := [mode for mode in search.leaders() if mode not in searched]):
        search.around(waiting[0])
        searched.append(waiting[0])
    return search.leaders()


class _ModeSearch:
    """The modes found so far. They are told apart by the named coordinates, which approximations do not change."""

    def __init__(self, target: Target, cores: int, precise: bool, slack: Slack | None) -> None:
        self.target, self.cores, self.precise, self.slack = target, cores, precise, slack
        self.modes: list[Mode] = []
        self.whiteners: list[Floats] = []
        first = find_mode(target, cores, precise)
        if not (first.peak.settled or precise or target.spec.family.log_concave or target.spec.family.constraints):
            # Symmetric data can leave the climb on a saddle, exactly between two modes.
            nudged = first.peak.point.copy()
            nudged[: target.head] += first.peak.root @ np.full(target.head, 0.1)
            if np.isfinite(target.density(first.approximations)(nudged)[0]):
                first = find_mode(target, cores, start=Mode(replace(first.peak, point=nudged), first.approximations))
        if not precise and (slopes := _dispersion_slopes(target)):
            # Approximations do not follow these slopes, so a climb can fall into the funnel where a block fits some
            # rows exactly and their variance is 0. It holds no mass.
            level = find_mode(target, cores, tethered=slopes)
            first = level if level.peak.log_mass > first.peak.log_mass + _CLEARLY * first.peak.settled else first
        self._add(self._with_best_levels(first))
        # Unless the likelihood is normal, Laplace's approximation errs a little for each level of a block.
        levels = sum(block.levels * block.width for block in target.spec.blocks)
        self.error = 0.0 if target.spec.family.least_squares else 0.1 * levels
        self.strides = np.full(len(target.slots), np.inf)
        self.strides[scales(target)] = 0.7  # or a climb could leap over a mode

    def leaders(self) -> list[Mode]:
        sizes = {mode: mode.peak.height if self.precise else mode.peak.log_mass for mode in self.modes}
        best, *others = sorted(sizes, key=lambda mode: -sizes[mode])
        return [best, *(mode for mode in others if sizes[best] - sizes[mode] < _NEGLIGIBLE + self._doubt(best, mode))]

    def _doubt(self, best: Mode, other: Mode) -> float:
        return self.error + (self.slack(self.target, best, other) if self.slack else 0.0)

    def around(self, mode: Mode) -> None:
        """Climb from each of this mode's starts, and keep the peaks that are new."""
        density = self.target.density(mode.approximations).on_threads(self.cores)
        rough = [self._climb(start, mode, density) for start in starts(self.target, mode, density)]
        for found in sorted(rough, key=lambda found: -found.peak.height):
            best, new = self.leaders()[0], not self._is_known(found.peak.point)
            if new and best.peak.height - found.peak.height < _HOPELESS + self._doubt(best, found):
                found = find_mode(self.target, self.cores, self.precise, start=found)
                if found.peak.settled and not self._is_known(found.peak.point):
                    self._add(self._with_best_levels(found))

    def _climb(self, start: Start, mode: Mode, density: Density) -> Mode:
        """A rough peak uphill of a start, or a point in a known mode."""
        point, root, approximations = start.point, mode.peak.root, mode.approximations
        for _ in range(10):
            if np.isfinite(density(point)[0]):
                break
            point = (point + mode.peak.point) / 2
        if start.held:
            point = climb(density, point, holding(root, start.held), 0.1, 40, self.strides).point
            if approximations and start.frees_block and self.error and np.isfinite(density(point)[0]):
                point, approximations = reapproximated(self.target, approximations, point)
                density = self.target.density(approximations)
        peak = climb(density, point, root, 1e-4, 80, self.strides, until=self._is_known)
        return Mode(replace(peak, root=root), approximations)

    def _with_best_levels(self, mode: Mode) -> Mode:
        """The mode once every group effect is in the heaviest of its own modes."""
        splits = sorted(split_levels(self.target, mode), key=lambda split: split.share)
        if not (steps := {split.slot: split.step for split in splits if split.share > 0.5}):
            return mode
        point = mode.peak.point.copy()
        point[list(steps)] += list(steps.values())
        if not np.isfinite(self.target.density(mode.approximations)(point)[0]):
            return mode
        point, approximations = reapproximated(self.target, mode.approximations, point)
        moved = find_mode(self.target, self.cores, start=Mode(replace(mode.peak, point=point), approximations))
        return max(mode, moved, key=lambda mode: mode.peak.log_mass)

    def _add(self, mode: Mode) -> None:
        named = self.target.named
        self.modes.append(mode)
        root = mode.peak.root[:named, :named]  # which is triangular
        if self.target.spec.family.constraints and self.target.blocks:
            # Effects that press on a limit make a peak far sharper than the posterior, and climbs stop all along it.
            root = triangular(np.hstack([root, np.diag(self.target.steps[:named])]))
        self.whiteners.append(np.linalg.inv(root))

    def _is_known(self, point: Floats) -> bool:
        named = self.target.named
        pairs = zip(self.modes, self.whiteners, strict=True)
        return any(np.linalg.norm(whitener @ (point - mode.peak.point)[:named]) < _APART for mode, whitener in pairs)


def rivals(target: Target, best: Mode, other: Mode) -> bool:
    """Whether another mode, of a density without Laplace's error, is apart from the best and may hold some mass."""
    named = target.named
    gap = np.linalg.solve(best.peak.root[:named, :named], (other.peak.point - best.peak.point)[:named])
    return not (np.linalg.norm(gap) < _APART or best.peak.log_mass - other.peak.log_mass > _HOPELESS)


def _dispersion_without_a_mode(target: Target) -> list[int]:
    """The dispersion's coordinates, if shrunk columns are enough to fit every row exactly.

    The density then rises without limit as the variance goes to 0, in a funnel that holds no mass.
    """
    main, dispersion = target.spec.parts[0], target.spec.family.dispersion
    shrunk = any(block.has_local_scales for block in main.blocks)
    if not (dispersion and shrunk and 0 < np.count_nonzero(target.spec.weights) <= len(main.labels)):
        return []
    part = target.spec.part(dispersion.parameter)
    return [target.where[part, j][0] for j in range(len(part.labels)) if (part, j) in target.where]


def _dispersion_slopes(target: Target) -> list[int]:
    """The coordinates of the dispersion's slopes, in a model with blocks."""
    if not (target.spec.blocks and (dispersion := target.spec.family.dispersion)):
        return []
    part = target.spec.part(dispersion.parameter)
    return [target.where[part, j][0] for j in range(1, len(part.labels)) if (part, j) in target.where]


def differing_labels(target: Target, modes: Sequence[Mode]) -> list[str]:
    """The few labels in which the modes differ most."""
    points = np.array([mode.peak.point[: target.named] for mode in modes])
    sds = np.mean([np.linalg.norm(mode.peak.root[: target.named], axis=1) for mode in modes], axis=0)
    apart = np.ptp(points, axis=0) / sds
    return [target.slots[k].label for k in np.argsort(-apart)[:3] if apart[k] >= apart.max() / 2]
