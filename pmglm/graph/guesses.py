"""Rough locations and scales of the posterior, for the coordinates that NUTS moves in.

They decide only where sampling starts and how quickly it mixes. The density is the same whatever they are.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from pmglm.arrays import Floats
from pmglm.geometry.curvature import row_curvature
from pmglm.geometry.deviations import change, curvatures, slopes_of
from pmglm.geometry.start import starting_coefficients
from pmglm.spec import Part, Spec
from pmglm.terms import Block, Lookup


@dataclass(frozen=True, eq=False)
class Guess:
    """Of one part."""

    coefficients: Floats  # by column, as reported; a constant parameter's is on its link's scale
    information: Floats  # by row: about minus the second derivative of the likelihood by this predictor
    near: Mapping[str, Floats]  # by name, any of the variables whose values are roughly known
    eta: Floats  # by row


def guesses(spec: Spec, near: Mapping[str, Floats] | None = None) -> dict[str, Guess]:
    """By part. `near` holds values of the variables; without it, slopes are 0 and levels are typical."""
    coefficients = {
        part.name: starting_coefficients(spec, part) if near is None else _from_values(part, near)
        for part in spec.every_part
    }

    def effects(block: Block, rows: Lookup) -> list[Floats]:
        return [near[variable.name][rows.codes] for variable in block.variables] if near else []

    def coefficient(part: Part, j: int) -> float:
        return coefficients[part.name][j]

    etas, deviations = {}, _deviations(spec, near or {})
    for part in spec.every_part:
        eta = part.eta(part.predictor(spec.rows), coefficients[part.name], effects if near else None)
        etas[part.name] = eta + change(slopes_of(spec, part, coefficient), deviations)
    if spec.uncertain:
        found = curvatures(spec, etas, coefficient)
    else:
        found = {part: row_curvature(spec, part, list(etas.values()), spec.data, spec.weights) for part in spec.parts}
    return {
        part.name: Guess(coefficients[part.name], _information(spec, part, curvature), near or {}, etas[part.name])
        for part, curvature in found.items()
    }


def _deviations(spec: Spec, near: Mapping[str, Floats]) -> list[Floats]:
    """Of each uncertain predictor's true values from its readings."""
    found = [np.zeros(len(spec.rows)) for _ in spec.uncertain]
    for k, each in enumerate(spec.uncertain):
        if each.variable.name in near:
            found[k][each.rows] = near[each.variable.name] - spec.readings.values[each.rows, k]
    return found


def _from_values(part: Part, values: Mapping[str, Floats]) -> Floats:
    found = np.zeros(len(part.labels))
    if part.shown:
        found[list(part.shown)] = values[part.variable.name]
    for block in (block for block in part.blocks if block.columns and block.variables):
        found[list(block.columns)] = values[block.variables[0].name]
    return part.parameter.link.forward(found) if part.constant else found


def _information(spec: Spec, part: Part, curvature: Floats) -> Floats:
    """Every row also gets a share of the average, so that none has none."""
    typical = max(curvature.sum() / max(spec.weights.sum(), 1), 1e-3 / part.default.unit**2)
    return 0.8 * curvature + 0.2 * typical * spec.weights
