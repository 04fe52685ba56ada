"""Where to look for another mode. Each thing that can make one has its own few starts.

A log-concave likelihood under log-concave priors has one mode, and gets no start. None is random from fit to fit.
"""

import copy
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from pmglm.arrays import Floats
from pmglm.compiler.density import Density
from pmglm.inference.coordinates.centring import Wide
from pmglm.inference.coordinates.target import Target
from pmglm.inference.density.stages import Freed
from pmglm.inference.density.uncertain import likelihood_of
from pmglm.inference.modes.climb import climb, holding
from pmglm.inference.modes.mode import Mode
from pmglm.links import LOG, REAL
from pmglm.priors.prior import Prior, centre_and_spread
from pmglm.spec import Part, Spec
from pmglm.terms import Hyper

_FAR = 2.0  # in sds, of a prior or of the posterior
_MOST_SINGLED = 12  # the most coefficients that are moved one at a time
_MOST_LINES = 60  # for each formula
_KEPT_SHARE = 0.7  # of the rows, when those of high leverage are ignored
_SCATTERED = 4


@dataclass(frozen=True, eq=False)
class Start:
    """A point to climb from. The `held` coordinates wait until the others have adjusted to them."""

    point: Floats
    held: tuple[int, ...] = ()
    frees_block: bool = False  # a block's coefficients move far, so its approximations must be taken afresh


def starts(target: Target, mode: Mode, density: Density) -> Iterator[Start]:
    """The starts around a mode, given the density under its approximations."""
    yield from _along_scales(target, mode)
    yield from _with_either_sign(target, mode, density)
    if target.priors and _priors_can_split(target.spec):
        yield from _at_the_priors(target, mode, density)
        yield from _at_the_data(target, mode)
    if target.spec.weights.any() and _rows_can_split(target.spec):
        yield from _by_leverage(target, mode, density)
        yield from _with_less_noise(target, mode)
        yield from _scattered(target, mode)


def _rows_can_split(spec: Spec) -> bool:
    """Whether the likelihood can give up on some rows to fit the rest, by its tails or by a second formula."""
    return not spec.family.log_concave or not all(part.parameter.main or part.constant for part in spec.parts)


def _priors_can_split(spec: Spec) -> bool:
    """Whether prior and data can each have a mode: by a heavy tail, or a scale that takes their gap for noise."""
    scaled = spec.blocks or not all(part.parameter.main or part.parameter.cutpoint for part in spec.every_part)
    priors = [prior for part in spec.every_part for prior in part.priors if isinstance(prior, Prior)]
    return bool(scaled) or not spec.family.log_concave or not all(prior.log_concave for prior in priors)


# ---- learned scales


def scales(target: Target) -> list[int]:
    """The coordinates of the blocks' scales. Where columns are about as many as rows, the dispersion is one too."""
    hypers = [hyper for block in target.spec.blocks for hyper in block.hypers if hyper in target.where]
    found = [target.where[hyper][0] for hyper in hypers if hyper.link == LOG and hyper.variable.dim is None]
    if any(isinstance(block, Wide) for blocks in target.blocks.values() for block in blocks):
        found += [target.where[part, 0][0] for part in target.spec.parts if part.constant and part.free]
    return found


def _along_scales(target: Target, mode: Mode) -> Iterator[Start]:
    """Each scale far below the mode, where its block is shrunk away, and far above, where the block is free."""
    for k in scales(target):
        here = mode.peak.point[k]
        yield Start(_moved(mode, {k: here - 4}), (k,))
        yield Start(_moved(mode, {k: max(here + 1.5, target.start[k] + 2)}), (k,), frees_block=True)


def _with_either_sign(target: Target, mode: Mode, density: Density) -> Iterator[Start]:
    """Each hyperparameter that has no bounds, far out on either side.

    A monotonic effect can follow either arm of a U, or neither.
    """
    for block, hyper in ((b, hyper) for b in target.spec.blocks for hyper in b.hypers if hyper in target.where):
        if hyper.variable.dim is None and target.slots[k := target.where[hyper][0]].freed == Freed():
            far = max(abs(mode.peak.point[k]), target.slots[k].size)
            yield from (Start(_moved(mode, {k: sign * far}), (k,)) for sign in (-1, 1))
            if corners := [_coordinates(target, corner) for corner in block.corners]:
                yield _reversed(mode, density, k, -np.copysign(far, mode.peak.point[k]), corners)


def _coordinates(target: Target, values: Mapping[Hyper, float]) -> dict[int, float]:
    etas = {target.where[hyper][0]: float(hyper.link.forward(value)) for hyper, value in values.items()}
    return {k: target.slots[k].freed.start(eta, 1e-6) for k, eta in etas.items()}


def _reversed(mode: Mode, density: Density, k: int, far: float, corners: list[dict[int, float]]) -> Start:
    """With coordinate k at `far`, in the corner where the density rises most steeply from 0 towards that.

    An effect that rises, falls and rises again may be best reversed by one distant step, to which no climb leads.
    """
    best = max(corners, key=lambda corner: far * density(_moved(mode, {**corner, k: 0.0}))[1][k])
    return Start(_moved(mode, {**best, k: far}), tuple(best))


# ---- priors against the data


def _at_the_priors(target: Target, mode: Mode, density: Density) -> Iterator[Start]:
    """The parameters that are far from their priors' centres, put there: all together, and one at a time."""
    labels, values = target.spec.labels, density.report(mode.peak.point)
    gaps = {}
    for part in target.spec.every_part:
        for j, prior in enumerate(part.priors):
            of_the_data = prior == part.default.prior or (j == 0 and part.intercept and part.intercept.prior_at_means)
            if isinstance(prior, Prior) and prior.proper and (part, j) in target.where and not of_the_data:
                centre, spread = centre_and_spread(prior)
                gaps[part, j] = abs(values[labels.index(part.labels[j])] - centre) / spread
    far = sorted((key for key in gaps if gaps[key] > _FAR), key=lambda key: -gaps[key])
    choices = [[key] for key in far[:_MOST_SINGLED]]
    if len(gaps) > 1 and np.linalg.norm(list(gaps.values())) > _FAR:
        choices.append(list(gaps))
    for chosen in choices:
        point = mode.peak.point.copy()
        for part, j in sorted(chosen, key=lambda key: (key[0].constant, -key[1])):  # intercepts after their slopes
            (k,) = target.where[part, j]
            slot, centre = target.slots[k], centre_and_spread(part.priors[j])[0]
            if slot.freed.bounds == REAL and slot.freed.link.values == REAL:
                point[k] += centre - density.report(point)[labels.index(part.labels[j])]
            elif slot.freed.link.values[0] < centre < slot.freed.link.values[1]:
                point[k] = slot.freed.start(float(slot.freed.link.forward(centre)), 1e-6 * part.default.unit)
        yield Start(point, tuple(target.where[key][0] for key in chosen), frees_block=True)


def _at_the_data(target: Target, mode: Mode) -> Iterator[Start]:
    """The estimate without the priors, and each coefficient with a heavy-tailed prior at its own estimate."""
    peak, likelihood = mode.peak, copy.copy(target)
    likelihood.priors = False
    hypers = [k for block in target.spec.blocks for hyper in block.hypers for k in target.where.get(hyper, ())]
    root = holding(peak.root, [k for k in hypers if k < target.head])
    heavy = [
        target.where[part, j][0]
        for part in target.spec.every_part
        for j, prior in enumerate(part.priors)
        if isinstance(prior, Prior) and not prior.log_concave and (part, j) in target.where
    ]
    point = climb(likelihood.density(mode.approximations), peak.point, root, 1e-6 if heavy else 1e-2, 40).point
    point = np.where(np.isin(np.arange(len(point)), hypers), peak.point, point)  # local scales, too, stay as they were
    yield Start(point)
    gaps = abs(point - peak.point)[: target.head] / np.linalg.norm(peak.root, axis=1)
    for k in sorted((k for k in heavy if gaps[k] > _FAR), key=lambda k: -gaps[k])[:_MOST_SINGLED]:
        yield Start(_moved(mode, {k: point[k]}), (k,))


# ---- rows against each other


def _by_leverage(target: Target, mode: Mode, density: Density) -> Iterator[Start]:
    """Starts that fit a row of high leverage in another way, and one that ignores all such rows."""
    spec = target.spec
    total = np.zeros(len(spec.weights))
    for part in spec.parts:
        slots, x = _free_columns(target, part)
        if not slots:
            continue
        pulls = x @ np.linalg.pinv(x.T @ (x * spec.weights[:, None]), hermitian=True)
        leverage = np.einsum("ij,ij->i", pulls, x) * (spec.weights > 0)
        total += leverage
        for row in _distinct_leaders(x, leverage, min(2 * len(slots), _MOST_LINES)):
            direction = np.zeros(len(mode.peak.point))
            direction[slots] = pulls[row] * target.sizes[slots]
            direction /= np.linalg.norm(np.linalg.solve(mode.peak.root, direction[: target.head]))
            yield from _beyond_a_valley(density, mode, direction)
            yield from _beyond_a_valley(density, mode, -direction)
    yield from _trimmed(target, mode, total, _KEPT_SHARE)


def _trimmed(target: Target, mode: Mode, scores: Floats, share: float) -> Iterator[Start]:
    """A start that fits only this share of the rows, those with the lowest scores."""
    spec = target.spec
    kept = spec.weights * (scores <= np.quantile(scores[spec.weights > 0], share) * (1 + 1e-9))
    if kept.sum() < spec.weights.sum():
        trimmed = copy.copy(target)
        fewer = spec.reweighted(kept * (spec.weights.sum() / kept.sum()))
        trimmed.likelihood = likelihood_of(fewer, target.likelihood.coding)
        yield Start(climb(trimmed.density(mode.approximations), mode.peak.point, mode.peak.root, 1e-3, 100).point)


def _with_less_noise(target: Target, mode: Mode) -> Iterator[Start]:
    """Starts that fit some of the rows closely, and leave the rest to the likelihood's tails."""
    if target.spec.family.support.discrete:
        return
    y = target.spec.data["y"]
    yield from _trimmed(target, mode, abs(y - np.median(y[target.spec.weights > 0])), 0.5)
    slots = _free_columns(target, target.spec.parts[0])[0]
    if slots and not target.spec.family.log_concave:  # the rows on the other side of the middle
        yield Start(_moved(mode, {k: 2 * target.start[k] - mode.peak.point[k] for k in slots}))
    for part in target.spec.parts:
        if not part.parameter.main and part.parameter.link == LOG and (part, 0) in target.where:
            (k,) = target.where[part, 0]
            yield Start(_moved(mode, {k: mode.peak.point[k] - 3}), (k,))


def _free_columns(target: Target, part: Part) -> tuple[list[int], Floats]:
    """A formula's coordinates that are plain coefficients, and their columns, scaled alike."""
    own = {j: target.where[part, j][0] for j in range(len(part.labels)) if (part, j) in target.where}
    own = {j: k for j, k in own.items() if target.slots[k].freed.bounds == REAL and not part.constant}
    columns, slots = list(own), list(own.values())
    x = part.predictor(target.spec.rows).x[:, columns] - target.likelihood.centres[part.name][columns]
    return slots, x * target.sizes[slots]


def _distinct_leaders(x: Floats, leverage: Floats, count: int) -> list[int]:
    """The rows of most leverage, without repeats."""
    first = np.unique(x @ np.sqrt(np.arange(2, x.shape[1] + 2) + np.pi), return_index=True)[1]
    return [row for row in first[np.argsort(-leverage[first])[:count]] if leverage[row] > 0]


def _beyond_a_valley(density: Density, mode: Mode, direction: Floats) -> Iterator[Start]:
    """The first point along a line at which the density rises again. `direction` is one sd long."""
    for distance in 3.2 * 1.6 ** np.arange(16):
        point = mode.peak.point + distance * direction
        height, slope = density(point)
        if mode.peak.height - height > max(25, distance**2 / 4):  # it falls about as a normal does
            return
        if slope @ direction > 0:
            yield Start(point)
            return


def _scattered(target: Target, mode: Mode) -> Iterator[Start]:
    """A few starts with every parameter changed substantially, for modes in which the parameters swap roles."""
    rng, named = np.random.default_rng(0), target.named
    for _ in range(_SCATTERED):
        point = mode.peak.point.copy()
        point[:named] += target.sizes[:named] * rng.standard_normal(named) * (3 / np.sqrt(max(named, 1)))
        yield Start(point)


def _moved(mode: Mode, changes: dict[int, float]) -> Floats:
    point = mode.peak.point.copy()
    point[list(changes)] = list(changes.values())
    return point
