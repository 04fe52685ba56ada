"""Rough locations and scales of the posterior, for the coordinates that NUTS moves in.

They decide only where sampling starts and how quickly it mixes. The density is the same whatever they are.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy import optimize

from pmglm.arrays import Floats
from pmglm.errors import PmglmError
from pmglm.links import REAL, Interval
from pmglm.priors import Prior
from pmglm.spec import Part, Spec


@dataclass(frozen=True, eq=False)
class Guess:
    """Of one part."""

    coefficients: Floats  # by column, as reported; a constant parameter's is on its link's scale
    information: Floats  # by row: about minus the second derivative of the likelihood by this predictor


def inside(value: float, bounds: Interval, margin: float) -> float:
    """The value or, if it is not strictly within the bounds, one about `margin` inside them."""
    low, high = bounds
    margin = min(margin, (high - low) / 4)
    return value if low < value < high else min(max(value, low + margin), high - margin)


def limits(part: Part) -> Interval:
    """The walls on this part's predictor alone."""
    return part.parameter.link.bounds(part.parameter.domain)


def guesses(spec: Spec, near: Mapping[str, Floats] | None = None) -> dict[str, Guess]:
    """By part. `near` holds values of the variables; without it, slopes are 0 and levels are typical."""
    coefficients = {
        part.name: _from_defaults(spec, part) if near is None else _from_values(part, near) for part in spec.parts
    }
    etas = {part.name: eta(spec, part, coefficients[part.name]) for part in spec.parts}
    return {part.name: Guess(coefficients[part.name], _information(spec, part, etas)) for part in spec.parts}


def eta(spec: Spec, part: Part, coefficients: Floats) -> Floats:
    """The predictor, with no group effects."""
    return part.eta(part.predictor(spec.rows), coefficients)


def _from_values(part: Part, values: Mapping[str, Floats]) -> Floats:
    found = np.zeros(len(part.labels))
    if part.shown:
        found[list(part.shown)] = values[part.variable.name]
    return part.parameter.link.forward(found) if part.constant else found


def _from_defaults(spec: Spec, part: Part) -> Floats:
    if part.constant:
        return np.array([part.default.centre])
    sizes = part.default.unit / part.spreads
    supports = [prior.support if isinstance(prior, Prior) else REAL for prior in part.priors]
    found = np.array([inside(0.0, *pair) for pair in zip(supports, 0.01 * sizes, strict=True)])
    if part.intercept:
        found[0] = inside(part.default.centre - part.intercept.to_means @ found, supports[0], 0.01 * sizes[0])
    return found if limits(part) == REAL else _off_the_walls(spec, part, found, supports)


def _off_the_walls(spec: Spec, part: Part, start: Floats, supports: list[Interval]) -> Floats:
    """The start or, if a row is beyond a wall there, the point with the widest margin, up to half a unit."""
    (low, high), used = limits(part), spec.weights > 0
    here = eta(spec, part, start)[used]
    if np.all((low < here) & (here < high)):
        return start
    sizes = part.default.unit / part.spreads
    x = part.predictor(spec.rows).x[used] / part.spreads
    free = np.array([prior is not None for prior in part.priors])
    rows, room = [], []
    for sign, wall, ends in zip((-1, 1), (low, high), np.transpose(supports), strict=True):
        bounded = np.isfinite(ends) & free
        rows += [sign * np.eye(len(start))[bounded]]
        room += [(sign * (ends - start) / sizes)[bounded]]
        if math.isfinite(wall):
            rows, room = [*rows, sign * x], [*room, sign * (wall - here) / part.default.unit]
    matrix = np.concatenate(rows)
    found = optimize.linprog(
        np.append(np.zeros(len(start)), -1.0),
        np.column_stack([matrix, np.ones(len(matrix))]),
        np.concatenate(room),
        bounds=[*((None, None) if moves else (0, 0) for moves in free), (None, 0.5)],
    )
    if found.x is None or found.x[-1] <= 0:
        raise PmglmError(
            f"No coefficients keep {part.name} within {part.parameter.domain} on every row. "
            "Add an intercept, widen bounded priors, or use the family's default link."
        )
    return start + sizes * found.x[:-1]


def _information(spec: Spec, part: Part, etas: Mapping[str, Floats]) -> Floats:
    """By second differences. Every row also gets a share of the average, so that none has none."""
    step = 1e-3 * part.default.unit
    with np.errstate(all="ignore"):
        below, here, above = (
            spec.family.log_density(spec.at({**etas, part.name: etas[part.name] + k * step}, spec.data))
            for k in (-1, 0, 1)
        )
        curvature = np.nan_to_num((2 * here - below - above) / step**2, posinf=0.0).clip(0)
    typical = max(curvature @ spec.weights / max(spec.weights.sum(), 1), 1e-3 / part.default.unit**2)
    return spec.weights * (0.8 * curvature + 0.2 * typical)
