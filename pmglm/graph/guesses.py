"""Rough locations and scales of the posterior, for the coordinates that NUTS moves in.

They decide only where sampling starts and how quickly it mixes. The density is the same whatever they are.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from pmglm.arrays import Floats
from pmglm.geometry.curvature import row_curvature
from pmglm.geometry.start import starting_coefficients
from pmglm.spec import Part, Spec
from pmglm.terms import Block, Lookup


@dataclass(frozen=True, eq=False)
class Guess:
    """Of one part."""

    coefficients: Floats  # by column, as reported; a constant parameter's is on its link's scale
    information: Floats  # by row: about minus the second derivative of the likelihood by this predictor
    near: Mapping[str, Floats]  # by name, any of the variables whose values are roughly known


def guesses(spec: Spec, near: Mapping[str, Floats] | None = None) -> dict[str, Guess]:
    """By part. `near` holds values of the variables; without it, slopes are 0 and levels are typical."""
    coefficients = {
        part.name: starting_coefficients(spec, part) if near is None else _from_values(part, near)
        for part in spec.parts
    }

    def effects(block: Block, rows: Lookup) -> list[Floats]:
        return [near[variable.name][rows.codes] for variable in block.variables] if near else []

    etas = [
        part.eta(part.predictor(spec.rows), coefficients[part.name], effects if near else None) for part in spec.parts
    ]
    return {
        part.name: Guess(coefficients[part.name], _information(spec, part, etas), near or {}) for part in spec.parts
    }


def _from_values(part: Part, values: Mapping[str, Floats]) -> Floats:
    found = np.zeros(len(part.labels))
    if part.shown:
        found[list(part.shown)] = values[part.variable.name]
    for block in (block for block in part.blocks if block.columns and block.variables):
        found[list(block.columns)] = values[block.variables[0].name]
    return part.parameter.link.forward(found) if part.constant else found


def _information(spec: Spec, part: Part, etas: list[Floats]) -> Floats:
    """Every row also gets a share of the average, so that none has none."""
    curvature = row_curvature(spec, part, etas, spec.data, spec.weights)
    typical = max(curvature.sum() / max(spec.weights.sum(), 1), 1e-3 / part.default.unit**2)
    return 0.8 * curvature + 0.2 * typical * spec.weights
