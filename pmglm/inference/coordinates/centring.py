"""Partial centring as a stage of the program. `geometry/centring.py` has the mathematics.

There, a level's likelihood is roughly exp(r'b - b'Ib / 2). Here r = h - C (the coefficients before the block), so that
each block is centred on its mean given those. `approximating.py` finds I, h and C.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from pmglm.arrays import Floats, Ints, Real
from pmglm.compiler.program import Program, traced
from pmglm.geometry.centring import centred_in_turn, partly_centred
from pmglm.inference.coordinates.chains import add_chain
from pmglm.inference.coordinates.fields import Bumps, add_field
from pmglm.numerics import ops
from pmglm.numerics.triangles import Triangle
from pmglm.terms import LevelBlock
from pmglm.terms.blocks import NormalBlock
from pmglm.terms.chains import ChainBlock
from pmglm.terms.fields import FieldBlock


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
    reference: Real = 0.0
    basis: tuple[Floats, Floats] | None = None  # for a wide or mixed block: coefficients = basis[0] @ b + basis[1]
    bumps: Bumps | None = None  # for a field
    share: Real | None = None  # of each level's noise, that which follows the dispersion; None for all of it
    by_level: sparse.csr_array | None = None  # from the coefficients to each level's dispersion, if it has its own
    moving: Floats | None = None  # the weights in that of other parts' effects, whose own I, h and C do not grow


def stacked(shares: Sequence[Approximation], positions: Ints) -> Approximation:
    """That of a whole block at these positions, from its shares'. What a row says of two parts together is left out."""
    if len(shares) == 1:
        return shares[0]
    first, (levels, width) = shares[0], positions.shape
    information, start = np.zeros((levels, width, width)), 0
    for share in shares:
        own = slice(start, start := start + share.information.shape[1])
        information[:, own, own] = share.information
    shift, cross = np.concatenate([s.shift for s in shares]), sparse.vstack([s.cross for s in shares], format="csr")
    whole = replace(first, information=information, shift=shift, cross=cross)
    later = positions[:, first.information.shape[1] :]
    if not first.power:
        return whole
    if first.by_level is None:
        return replace(whole, moving=np.zeros(later.shape))
    moving = first.by_level[np.arange(levels).repeat(later.shape[1]), later.ravel()].reshape(later.shape)
    others = sparse.diags_array(1.0 - np.isin(np.arange(cross.shape[1]), later))
    return replace(whole, by_level=sparse.csr_array(first.by_level @ others), moving=moving)


def add_block(
    program: Program,
    block: NormalBlock,
    approximation: Approximation,
    hypers: Sequence[Ints],
    z: Ints,
    coefficients: Ints,
    dispersion: int,
) -> Ints:
    """Add the stages from z to a block. Returns a row of cells for each effect, and then for each derived value."""
    r = program.sparse(-approximation.cross, coefficients, approximation.shift)
    scaling: dict[str, Real] = {"power": approximation.power, "reference": approximation.reference}
    scaling |= {} if approximation.share is None else {"share": approximation.share}
    own = dispersion if approximation.by_level is None else program.sparse(approximation.by_level, coefficients)
    if isinstance(block, ChainBlock | FieldBlock):
        cells = own + np.zeros(np.size(scaling.get("share", 1)), int)
        (gain,) = program.map(traced(_gain_stage, None, 1, tuple(scaling)), [cells], scaling)
        given = approximation.information[:, 0, 0], hypers, gain, r, z
        if isinstance(block, ChainBlock):
            return add_chain(program, block, *given)
        assert approximation.bumps
        return add_field(program, block, approximation.bumps, *given)
    data = {**block.data, **scaling}
    data |= {f"I {i} {j}": approximation.information[:, i, j] for i in range(block.width) for j in range(i + 1)}
    moving: Real = [] if approximation.moving is None else approximation.moving.T
    data |= {f"moving {k}": weights for k, weights in enumerate(moving)}
    inputs = [own, *hypers, *r.reshape(block.width, -1), *z.reshape(block.width, -1)]
    option = type(block), block.width, len(moving)
    outputs = program.map(traced(_conditional, option, len(inputs), tuple(data)), inputs, data)
    if basis := approximation.basis:
        outputs[: block.width] = [program.dense(basis[0], b, basis[1]) for b in outputs[: block.width]]
    return outputs


def _gain(dispersion: Real, data: Mapping[str, Real]) -> Real:
    gain = ops.exp(data["power"] * (dispersion - data["reference"]))
    return 1 / (data["share"] / gain + (1 - data["share"])) if "share" in data else gain


def _gain_stage(_: None, inputs: Sequence[Real], data: Mapping[str, Real]) -> tuple[list[Real], Real]:
    return [_gain(inputs[0], data)], 0.0


def _conditional(
    option: tuple[type[LevelBlock], int, int], inputs: Sequence[Real], data: Mapping[str, Real]
) -> tuple[list[Real], Real]:
    kind, width, moving = option
    hypers, r, z, span = inputs[1 : -2 * width], inputs[-2 * width : -width], inputs[-width:], range(width)
    factor, gain = kind.factor(hypers, data), _gain(inputs[0], data)
    information = [[data[f"I {i} {j}"] for j in range(i + 1)] for i in span]

    def gain_at(effects: Sequence[Real]) -> Real:
        return _gain(inputs[0] + sum(data[f"moving {k}"] * effect for k, effect in enumerate(effects)), data)

    if moving:
        coefficients, u, log_jacobian = centred_in_turn(factor, information, r, z, width - moving, gain_at)
    else:
        information = [[gain * each for each in row] for row in information]
        coefficients, u, log_jacobian = partly_centred(factor, information, [gain * each for each in r], z)
    prior = 0.0 if kind is Wide else sum(-0.5 * each**2 for each in u)
    return [*coefficients, *kind.derive(hypers, data)], prior + log_jacobian
