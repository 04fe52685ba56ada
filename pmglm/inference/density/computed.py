"""Computed hyperparameters as stages of a program. `terms/computed.py` says what they are."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from pmglm.arrays import Floats, Ints, Real
from pmglm.compiler.program import Program, traced
from pmglm.numerics import ops


@dataclass(frozen=True)
class OnCells:
    """The engine for a program's cells."""

    program: Program

    def each(self, function: Callable[..., Real], inputs: Sequence[Ints]) -> Ints:
        return self.program.map(traced(_each, function, len(inputs)), inputs, {})[0]

    def linear(self, matrix: Floats, inputs: Sequence[Ints]) -> Ints:
        return self.program.sparse(sparse.csr_array(matrix), np.concatenate(inputs))

    def in_units(self, cells: Ints, unit: Ints) -> Ints:
        """The cells times the unit, as a change of variables with its Jacobian."""
        return self.program.map(traced(_in_units, None, 2), [cells, unit], {})[0]


def _each(function: Callable[..., Real], inputs: Sequence[Real], data: Mapping[str, Real]) -> tuple[list[Real], Real]:
    return [function(*inputs)], 0.0


def _in_units(_: None, inputs: Sequence[Real], data: Mapping[str, Real]) -> tuple[list[Real], Real]:
    value, unit = inputs
    return [value * unit], ops.log(unit)
