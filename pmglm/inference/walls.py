"""The walls of a family, such as 0 < eta < 1, as linear limits on the head of the coordinates."""

from collections.abc import Callable

import numpy as np
from scipy import optimize

from pmglm.arrays import Floats
from pmglm.inference.frames import Frame
from pmglm.inference.guiding import Guides
from pmglm.inference.target import Target
from pmglm.links import REAL

_OUT_OF_REACH = 7.0  # posterior sds. Walls further off are left as they are: the density is still 0 beyond them


type Limits = tuple[Floats, Floats]  # A and b, such that `A @ head + b > 0`


def limits(target: Target) -> Limits:
    """The walls that are linear in the head."""
    spec, likelihood = target.spec, target.likelihood
    matrices, constants = [np.zeros((0, target.head))], [np.zeros(0)]
    for wall in spec.family.walls:
        parts = [(spec.part(name), weight) for name, weight in wall.weights]
        if any(part in target.blocks for part, _ in parts):
            continue
        slots = {part: [target.where[part, j][0] for j in range(len(part.labels))] for part, _ in parts}
        if any(target.slots[k].freed.bounds != REAL for chosen in slots.values() for k in chosen):
            continue
        count = 1 if all(part.constant for part, _ in parts) else len(likelihood.rows)
        matrix, constant = np.zeros((count, target.head)), np.full(count, wall.constant)
        for part, weight in parts:
            matrix[:, slots[part]] += weight * likelihood.matrix(part)[0][:count]
            if (offset := likelihood.predictors[part.name].offset) is not None:
                constant += weight * offset
        matrices.append(matrix)
        constants.append(constant)
    return np.concatenate(matrices), np.concatenate(constants)


def inside(target: Target, point: Floats) -> Floats:
    """The point, with its head moved to be well inside the linear walls if there is such a place."""
    matrix, constant = limits(target)
    slack = matrix @ point[: target.head] + constant
    if not len(slack) or slack.min() > 0:
        return point
    matrix, unit = matrix * target.steps, target.spec.parts[0].default.unit
    # The largest margin, up to a tenth of a unit, less a small charge on the distance moved.
    cost = np.concatenate([np.full(2 * target.head, 1e-6 / np.sqrt(1 + target.spec.weights.sum())), [-1.0]])
    rows = np.column_stack([-matrix / unit, matrix / unit, np.ones(len(slack))])
    found = optimize.linprog(cost, rows, slack / unit, bounds=[(0, None)] * (2 * target.head) + [(None, 0.1)])
    if found.x is None:
        return point
    step = (found.x[: target.head] - found.x[target.head : -1]) * target.steps
    return np.concatenate([point[: target.head] + step, point[target.head :]])


def near(target: Target, centre: Floats, root: Floats, fences: Limits | None = None) -> Floats | None:
    """The walls that the posterior can come near, and any fences however far, as `Frame.walls`."""

    def in_frame(matrix: Floats, constant: Floats) -> Floats:
        return -(matrix @ root) / (matrix @ centre[: target.head] + constant)[:, None]

    walls = in_frame(*limits(target))
    closeness = np.linalg.norm(walls, axis=1)
    # By one wall the posterior is far from normal, and its curvature understates how far it reaches to others.
    walls = walls[(closeness > 0.1 / _OUT_OF_REACH) & np.any(closeness > 1 / _OUT_OF_REACH)]
    if fences is not None:
        walls = np.vstack([walls, in_frame(*fences)])
    return np.unique(walls, axis=0) if len(walls) else None


def past_limit(target: Target, guides: Guides, frame: Frame) -> Callable[[Floats], bool] | None:
    """For a family with walls, the test of whether a frame's z puts some row beyond one."""
    spec, likelihood = target.spec, target.likelihood
    if not spec.family.walls:
        return None
    program, cells = target.program(guides, frame)
    coefficients = program.finish(cells.coefficients)

    def test(z: Floats) -> bool:
        with np.errstate(all="ignore"):
            etas = likelihood.etas(coefficients.report(z))
        at = spec.at({part.name: eta for part, eta in zip(spec.parts, etas, strict=True)}, {})
        finite = all(np.isfinite(eta).all() for eta in etas)
        return finite and any(np.min(wall.slack(at)) <= 0 for wall in spec.family.walls)

    return test
