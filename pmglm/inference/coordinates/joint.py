"""Partial centring of a block whose columns overlap, so that the rows inform sums of coefficients and not each alone.

The levels that the rows inform most, B, are standardised together, by a dense factorisation at each gradient. The
others, A, come first and each alone, with what is left of their information once B is integrated out. With a for the
coefficients before the block, and H and P as in `approximating.py`, z = 0 is at

    b_A = (I + P_A)^-1 (h_A - C_A a),    b_B = (H_BB + P_B)^-1 (h_B - H_Ba a - H_BA b_A).
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from pmglm.arrays import Floats, Ints, Real
from pmglm.compiler.program import Program, traced
from pmglm.geometry.centring import partly_centred
from pmglm.inference.coordinates.centring import Approximation
from pmglm.numerics import ops
from pmglm.numerics.sparse import in_columns
from pmglm.terms import LevelBlock

_INFORMED = 0.3  # the rows' information about a level, over its prior's
_LONGEST_STEP = 3.0  # posterior sds
_LEAST, _MOST = 24, 160  # levels in B


@dataclass(frozen=True, eq=False, kw_only=True)
class JointApproximation(Approximation):
    together: Ints  # B
    alone: Ints  # A
    matrix: Floats  # H_BB
    coupling: Floats  # H_BA


def joint_approximation(
    own: Floats, between: sparse.csr_array, prior: Floats, now: Floats, coefficients: Floats, slopes: Floats
) -> JointApproximation:
    """From H_bb, H_ba over the whole vector, P, the block's and all coefficients, and the likelihood's slopes by b.

    h takes the slopes, where `approximating.py` takes Pb, their value at a mode. P can be huge, and would blow up the
    search's error. So z = 0 is a Newton step from this point, which is shortened if the mode is still far away.
    """
    informed = np.diag(own) / prior
    order = np.argsort(-informed, kind="stable")
    count = int(np.clip(np.sum(informed > _INFORMED), _LEAST, _MOST))
    together, alone = np.sort(order[:count]), np.sort(order[count:])
    matrix, coupling = own[np.ix_(together, together)], own[np.ix_(together, alone)]
    matrix *= 1 + 1e-12 * np.eye(len(matrix))  # positive definite in spite of rounding
    precision = matrix + np.diag(prior[together])
    response = np.linalg.solve(precision, coupling)
    information, cross = np.diag(own).copy(), between[:, used := np.unique(between.indices)].toarray()
    information[alone] = np.maximum(information[alone] - np.sum(coupling * response, axis=0), 0)
    cross[alone] -= response.T @ cross[together]
    excess = slopes - prior * now
    decrement = excess[together] @ np.linalg.solve(precision, excess[together])
    decrement += excess[alone] @ (excess / (information + prior))[alone]
    shift = prior * now + excess / np.maximum(1, np.sqrt(abs(decrement)) / _LONGEST_STEP) + cross @ coefficients[used]
    shift[alone] += information[alone] * now[alone]
    shift[together] += matrix @ now[together] + coupling @ now[alone]
    return JointApproximation(
        information[:, None, None],
        shift,
        in_columns(cross, used, between.shape),
        together=together,
        alone=alone,
        matrix=matrix,
        coupling=coupling,
    )


def add_joint_block(
    program: Program,
    block: LevelBlock,
    approximation: JointApproximation,
    hypers: Sequence[Ints],
    z: Ints,
    coefficients: Ints,
    dispersion: int,
) -> Ints:
    """As `centring.add_block`."""
    together, alone, found = approximation.together, approximation.alone, np.empty((1, block.levels), np.int64)
    r = program.sparse(-approximation.cross, coefficients, approximation.shift)
    power = approximation.power * (1.0 if approximation.share is None else approximation.share)
    data = {**block.data, "power": power, "reference": approximation.reference}
    inputs = [np.full(block.levels, dispersion), *hypers]
    sds, gains = program.map(traced(_scales, type(block), len(inputs), tuple(data)), inputs, data)
    pulls = [r[together], program.gather(r[:0])[:1]]
    if len(alone):
        inputs, data = [sds[alone], gains[alone], r[alone], z[alone]], {"I": approximation.information[alone, 0, 0]}
        (found[0, alone],) = program.map(traced(_alone, None, 4, ("I",)), inputs, data)
        pulls[1] = program.dense(-approximation.coupling, found[0, alone])
    t, q = program.map(traced(_scaled, None, 4), [sds[together], gains[together], *pulls], {})
    u = program.conditional(approximation.matrix, t, q, z[together])
    (found[0, together],) = program.map(traced(_product, None, 2), [sds[together], u], {})
    return found


def _scales(kind: type[LevelBlock], inputs: Sequence[Real], data: Mapping[str, Real]) -> tuple[list[Real], Real]:
    return [kind.factor(inputs[1:], data)[0][0], ops.exp(data["power"] * (inputs[0] - data["reference"]))], 0.0


def _alone(_: None, inputs: Sequence[Real], data: Mapping[str, Real]) -> tuple[list[Real], Real]:
    sd, gain, r, z = inputs
    coefficients, (u,), log_jacobian = partly_centred([[sd]], [[gain * data["I"]]], [gain * r], [z])
    return coefficients, log_jacobian - u**2 / 2


def _scaled(_: None, inputs: Sequence[Real], data: Mapping[str, Real]) -> tuple[list[Real], Real]:
    sd, gain, r, from_others = inputs
    return [sd * ops.sqrt(gain), sd * gain * (r + from_others)], 0.0


def _product(_: None, inputs: Sequence[Real], data: Mapping[str, Real]) -> tuple[list[Real], Real]:
    return [inputs[0] * inputs[1]], 0.0
