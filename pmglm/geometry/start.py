"""Coefficients at which the density is positive, from which either engine can start."""

import math

import numpy as np
from scipy import optimize

from pmglm.arrays import Floats
from pmglm.errors import PmglmError
from pmglm.geometry.ranges import inside
from pmglm.links import REAL, Interval
from pmglm.priors import Prior
from pmglm.spec import Part, Spec


def limits(part: Part) -> Interval:
    """The constraints on this part's predictor alone."""
    return part.parameter.link.bounds(part.parameter.domain)


def starting_coefficients(spec: Spec, part: Part, priors: bool = True) -> Floats:
    """By column, as reported: slopes of 0 and a typical level, moved inside the `priors` and the link's limits."""
    if part.constant:
        return part.fixed_coefficients if part.fixed else np.array([part.default.centre])
    sizes = part.default.unit / part.spreads
    supports = [prior.support if priors and isinstance(prior, Prior) else REAL for prior in part.priors]
    found = np.array([inside(0.0, *pair) for pair in zip(supports, 0.01 * sizes, strict=True)])
    found[list(part.fixed)] = list(part.fixed.values())
    if part.intercept and 0 not in part.fixed:
        found[0] = inside(part.default.centre - part.intercept.to_means @ found, supports[0], 0.01 * sizes[0])
    return found if limits(part) == REAL else _feasible(spec, part, found, supports)


def _feasible(spec: Spec, part: Part, start: Floats, supports: list[Interval]) -> Floats:
    """The start or, if a row is beyond a constraint there, the point with the widest margin, up to half a unit."""
    (low, high), used = limits(part), (spec.weights > 0) | (not spec.weights.any())
    here = part.eta(part.predictor(spec.rows), start)[used]
    if np.all((low < here) & (here < high)):
        return start
    sizes = part.default.unit / part.spreads
    x = part.predictor(spec.rows).x[used] / part.spreads
    free = np.array([prior is not None and j not in part.fixed for j, prior in enumerate(part.priors)])
    rows, room = [], []
    for sign, constraint, ends in zip((-1, 1), (low, high), np.transpose(supports), strict=True):
        bounded = np.isfinite(ends) & free
        rows += [sign * np.eye(len(start))[bounded]]
        room += [(sign * (ends - start) / sizes)[bounded]]
        if math.isfinite(constraint):
            rows, room = [*rows, sign * x], [*room, sign * (constraint - here) / part.default.unit]
    matrix = np.concatenate(rows)
    found = optimize.linprog(
        np.append(np.zeros(len(start)), -1.0),
        np.column_stack([matrix, np.ones(len(matrix))]),
        np.concatenate(room),
        bounds=[*((None, None) if moves else (0, 0) for moves in free), (None, 0.5)],
    )
    if found.x is None or found.x[-1] <= 0:
        raise PmglmError(
            f"No starting values were found at which the {spec.family.link} link keeps {part.name} within "
            f"{part.parameter.domain} on every row. Add an intercept, widen bounded priors, check the size of the "
            "offset, or use the family's default link."
        )
    return start + sizes * found.x[:-1]
