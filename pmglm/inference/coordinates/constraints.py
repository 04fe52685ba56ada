"""The constraints of a family, such as 0 < eta < 1, as linear limits on the head of the coordinates."""

from collections.abc import Callable

import numpy as np

from pmglm.arrays import Floats
from pmglm.inference.coordinates.approximating import Approximations
from pmglm.inference.coordinates.target import Target
from pmglm.inference.coordinates.whitening import Whitening
from pmglm.links import REAL
from pmglm.numerics.hull import extreme_rows

_OUT_OF_REACH = 7.0  # posterior sds. Constraints further off are left as they are: the density is still 0 beyond them


type Limits = tuple[Floats, Floats]  # A and b, such that `A @ head + b > 0`


def limits(target: Target) -> Limits:
    """The constraints that are linear in the head."""
    spec, likelihood = target.spec, target.likelihood
    matrices, constants = [np.zeros((0, target.head))], [np.zeros(0)]
    for constraint in spec.family.constraints:
        parts = [(spec.part(name), weight) for name, weight in constraint.weights]
        if any(part.blocks or part in target.blocks or spec.uncertain_columns(part) for part, _ in parts):
            continue
        slots = {part: [target.where[part, j][0] for j in part.free] for part, _ in parts}
        if any(target.slots[k].freed.bounds != REAL for chosen in slots.values() for k in chosen):
            continue
        count = 1 if all(part.constant for part, _ in parts) else len(likelihood.rows)
        matrix, constant = np.zeros((count, target.head)), np.full(count, constraint.constant)
        for part, weight in parts:
            x = weight * likelihood.matrix(part)[0][:count]
            matrix[:, slots[part]] += x[:, part.free]
            constant += x @ part.fixed_coefficients
            if (offset := likelihood.predictors[part.name].offset) is not None:
                constant += weight * offset
        binding = extreme_rows(np.column_stack([matrix, constant]))
        matrices.append(matrix[binding])
        constants.append(constant[binding])
    return np.concatenate(matrices), np.concatenate(constants)


def near(target: Target, centre: Floats, root: Floats, fences: Limits | None = None) -> Floats | None:
    """The constraints that the posterior can come near, and any fences however far, as `Whitening.constraints`.

    With x = centre + root @ z, a'x + b > 0 is w'z < 1 for w = -root'a / (a'centre + b), which is 1 / |w| sds away.
    """

    def in_whitening(matrix: Floats, constant: Floats) -> Floats:
        return -(matrix @ root) / (matrix @ centre[: target.head] + constant)[:, None]

    constraints = in_whitening(*limits(target))
    closeness = np.linalg.norm(constraints, axis=1)
    # Near one constraint the posterior is far from normal, and its curvature understates its reach towards others.
    constraints = constraints[(closeness > 0.1 / _OUT_OF_REACH) & np.any(closeness > 1 / _OUT_OF_REACH)]
    if fences is not None:
        constraints = np.vstack([constraints, in_whitening(*fences)])
    return np.unique(constraints, axis=0) if len(constraints) else None


def past_limit(target: Target, approximations: Approximations, whitening: Whitening) -> Callable[[Floats], bool] | None:
    """For a family with constraints, a test of whether a point in whitened coordinates puts some row beyond one.

    Walls keep the rows inside, but as a block's sd goes to 0 its prior becomes a wall itself. So its effects count only
    as far as that prior lets them go.
    """
    spec, likelihood = target.spec, target.likelihood
    if not spec.family.constraints:
        return None
    program, cells = target.program(approximations, whitening)
    report = program.finish(np.arange(program.cells)).report

    def test(z: Floats) -> bool:
        values = report(z)
        coefficients = values[cells.coefficients]
        with np.errstate(all="ignore"):
            for part, (*_, block) in target.blocks.items():
                if walls := target.walls.get(block):
                    sd = walls.sd([values[cells.hypers[hyper]] for hyper in block.whole.hypers])
                    own = likelihood.positions(part, block)[:, 0]
                    coefficients[own] = coefficients[own].clip(-_OUT_OF_REACH * sd, _OUT_OF_REACH * sd)
            etas = likelihood.etas(coefficients)
        at = spec.at({part.name: eta for part, eta in zip(spec.parts, etas, strict=True)}, {})
        finite = all(np.isfinite(eta).all() for eta in etas)
        return finite and any(np.min(constraint.slack(at)) <= 0 for constraint in spec.family.constraints)

    return test
