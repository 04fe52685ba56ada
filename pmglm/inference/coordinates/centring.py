"""Partial centring as a stage of the program. `geometry/centring.py` has the mathematics.

There, a level's likelihood is roughly exp(r'b - b'Ib / 2). Here r = h - C (the coefficients before the block), so that
each block is centred on its mean given those. `approximating.py` finds I, h and C.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from scipy import sparse

from pmglm.arrays import Floats, Ints, Real
from pmglm.compiler.program import Program, traced
from pmglm.geometry.centring import partly_centred
from pmglm.numerics import ops
from pmglm.numerics.triangles import Triangle
from pmglm.terms import LevelBlock


class Wide(LevelBlock):
    """Ordinary coefficients that are so many, for the rows, that they form a funnel with the dispersion.

    They keep their own priors. They are treated as a block only in a basis that makes both their prior
    and their information diagonal.
    """

    @classmethod
    def factor(cls, hypers: Sequence[Real], data: Mapping[str, Real]) -> Triangle:
        return [[1.0]]


@dataclass(frozen=True, eq=False)
class Approximation:
    """I, h and C for each level of a block. Rows of h and C go effect by effect, and within that by level."""

    information: Floats  # levels x width x width
    shift: Floats
    cross: sparse.csr_array  # over the whole vector of coefficients
    power: float = 0.0  # all three grow as exp(power * (dispersion - reference))
    reference: float = 0.0
    basis: tuple[Floats, Floats] | None = None  # for a wide block: coefficients = basis[0] @ b + basis[1]


def add_block(
    program: Program,
    block: LevelBlock,
    approximation: Approximation,
    hypers: Sequence[Ints],
    z: Ints,
    coefficients: Ints,
    dispersion: int,
) -> Ints:
    """Add the stages from z to a block. Returns a row of cells for each effect, and then for each derived value."""
    r = program.sparse(-approximation.cross, coefficients, approximation.shift)
    data = {**block.data, "power": approximation.power, "reference": approximation.reference}
    data |= {f"I {i} {j}": approximation.information[:, i, j] for i in range(block.width) for j in range(i + 1)}
    inputs = [dispersion, *hypers, *r.reshape(block.width, -1), *z.reshape(block.width, -1)]
    outputs = program.map(traced(_conditional, (type(block), block.width), len(inputs), tuple(data)), inputs, data)
    return (
        outputs
        if approximation.basis is None
        else program.dense(approximation.basis[0], outputs[0], approximation.basis[1])[None]
    )


def _conditional(
    option: tuple[type[LevelBlock], int], inputs: Sequence[Real], data: Mapping[str, Real]
) -> tuple[list[Real], Real]:
    kind, width = option
    hypers, r, z, span = inputs[1 : -2 * width], inputs[-2 * width : -width], inputs[-width:], range(width)
    factor, gain = kind.factor(hypers, data), ops.exp(data["power"] * (inputs[0] - data["reference"]))
    information = [[gain * data[f"I {i} {j}"] for j in range(i + 1)] for i in span]
    coefficients, u, log_jacobian = partly_centred(factor, information, [gain * each for each in r], z)
    prior = 0.0 if kind is Wide else sum(-0.5 * each**2 for each in u)
    return [*coefficients, *kind.derive(hypers, data)], prior + log_jacobian
