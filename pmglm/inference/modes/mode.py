"""A mode of a target and its curvature there, from which sampling takes its coordinates."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pmglm.arrays import Floats
from pmglm.errors import PmglmError
from pmglm.inference.coordinates.approximating import Approximations, approximations_at, first_approximations
from pmglm.inference.coordinates.target import Target
from pmglm.inference.modes.climb import Objective, Peak, climb, summit
from pmglm.links import IDENTITY
from pmglm.terms.blocks import Centring


@dataclass(frozen=True, eq=False)
class Mode:
    peak: Peak
    approximations: Approximations
    barrier: float = 0.0  # the weight of the barrier at the family's constraints under which it was found


def find_mode(
    target: Target, cores: int, precise: bool = False, start: Mode | None = None, tethered: Sequence[int] = ()
) -> Mode:
    """The mode uphill of a rough one, or else of the target's own start. If `precise`, to many digits.

    The `tethered` coordinates are kept near the target's start.
    """
    if start is None:
        point, root = target.start, np.diag(target.steps)
        approximations = first_approximations(target, point)
    else:
        point, root, approximations = start.peak.point, start.peak.root, start.approximations
    density = target.density(approximations)
    if not np.isfinite(density(point)[0]):
        raise PmglmError(
            "No starting values were found at which every row is possible and every prior has mass. Add an intercept, "
            "widen bounded priors, check the size of the offset, or use the family's default link."
        )
    barrier = 0.0
    if start and target.likelihood.remainder:  # a higher barrier would push it to where that does not hold
        barrier = start.barrier
    elif target.spec.family.constraints:
        point, root, barrier = _approach_constraints(target, approximations, point, root, precise)
    if approximations:
        point, approximations = _settle_approximations(target, approximations, point, root, barrier, cores, tethered)
    if approximations or barrier:
        density = target.density(_unshared(target, approximations), barrier=barrier)
    objective, tolerance = _tether(target, density.on_threads(cores), tethered), 1e-10 if precise else 1e-2
    return Mode(summit(objective, point, root, tolerance, precise, _strides(target, point)), approximations, barrier)


def _strides(target: Target, point: Floats) -> Floats:
    """The longest steps. A remainder may curve upwards, so that far away the density rises again without limit."""
    strides = np.full(len(point), np.inf)
    if target.likelihood.remainder:
        strides[: target.named] = np.maximum(target.sizes, abs(point[: target.head]) / 2)[: target.named]
    return strides


def _unshared(target: Target, approximations: Approximations) -> Approximations:
    """The same as if all the response's noise were the family's own, for climbing.

    Another source of noise, such as an uncertain predictor, goes to 0 with its slope. Approximations that count on it
    would let a climb fall into the funnel where both noises are 0.
    """
    own = {block for part in target.spec.parts for block in target.blocks.get(part, ())}
    return {block: replace(each, share=None) if block in own else each for block, each in approximations.items()}


def _tether(target: Target, density: Objective, tethered: Sequence[int]) -> Objective:
    """The density times a normal in these coordinates, about as narrow as the rows could make their posterior."""
    if not tethered:
        return density
    precisions = np.zeros(len(target.start))
    precisions[list(tethered)] = target.steps[list(tethered)] ** -2.0

    def objective(point: Floats) -> tuple[float, Floats]:
        (height, slope), gap = density(point), point - target.start
        return height - precisions @ gap**2 / 2, slope - precisions * gap

    return objective


def _approach_constraints(
    target: Target, approximations: Approximations, point: Floats, root: Floats, precise: bool
) -> tuple[Floats, Floats, float]:
    """Climb under a log barrier at the constraints that is lowered by steps, as an interior-point method does.

    It stops once the barrier costs about what a typical draw lies below the mode or, if `precise`, next to nothing.
    """
    barrier = 0.1 * target.spec.parts[0].default.unit * max(1.0, target.likelihood.rows.weights.mean() / 1e3)
    least = 1e-20 * barrier
    density, before = target.density(approximations), -np.inf
    while True:
        peak = summit(target.density(approximations, barrier=barrier), point, root)
        point, root = peak.point, peak.root
        height = density(point)[0]
        if barrier < least or height - before < (1e-7 if precise else target.head):
            return point, root, barrier
        before, barrier = height, barrier / (100 if precise else 10)


def _settle_approximations(
    target: Target,
    approximations: Approximations,
    point: Floats,
    root: Floats,
    barrier: float,
    cores: int,
    tethered: Sequence[int],
) -> tuple[Floats, Approximations]:
    """Find the mode, and the blocks' Gaussian approximations at the mode, by turns.

    The joint density of effects and their sd has no maximum, since it grows as both go to 0. But partial centring's
    Jacobian, 1 / det R, makes the density at z = 0 Laplace's approximation with the effects integrated out, which has.
    """
    strides = np.where([slot.freed.link == IDENTITY for slot in target.slots], np.inf, 3.0)  # or an sd may underflow
    for turn in range(8):
        density = _tether(
            target, target.density(_unshared(target, approximations), barrier=barrier).on_threads(cores), tethered
        )
        before = density(point)[0]
        peak = climb(density, point, root, 1e-3, steps=100, strides=np.minimum(strides, _strides(target, point)))
        point, approximations = reapproximated(target, approximations, peak.point)
        if turn and peak.height - before < 0.2:  # the first approximations may have been taken far away
            break
    return point, approximations


def reapproximated(target: Target, approximations: Approximations, point: Floats) -> tuple[Floats, Approximations]:
    """The point with the same parameters under approximations that are taken there, and those approximations."""
    moved = point.copy()
    for block in approximations:
        if block.centring is not Centring.NONE:
            moved[target.where[block.whole]] = 0.0
    return moved, approximations_at(target, approximations, point)
