"""Partial centring of a chain, exactly, in time that is linear in its length.

The prior's precision P is tridiagonal, and the likelihood is roughly exp(r'b - b'Ib / 2) with a diagonal I. So with
P + I = L diag(p) L', the sampler moves z in

    b = (P + I)^-1 r + L^-T diag(p)^-1/2 z,

whose log Jacobian is -sum(log p) / 2. The factor is worked out anew at each value of the hyperparameters. For Gaussian
rows z is then exactly standard normal whatever they are, which is as good as integrating the chain out. With -e[t] the
entry of P between t - 1 and t, and d its diagonal plus I, that is Thomas's algorithm:

    p[t] = d[t] - e[t]^2 / p[t-1],    y[t] = (r[t] + e[t] y[t-1]) / p[t],
    b[t] = y[t] + z[t] / sqrt(p[t]) + e[t+1] b[t+1] / p[t].
"""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy import sparse

from pmglm.arrays import Floats, Ints, Real
from pmglm.compiler.program import Program, traced
from pmglm.numerics import ops
from pmglm.numerics.distinct import distinct
from pmglm.terms.chains import ChainBlock


def add_chain(
    program: Program, block: ChainBlock, information: Floats, hypers: Sequence[Ints], gain: Ints, r: Ints, z: Ints
) -> Ints:
    """The cells of b. I is `gain` times the information, and r is multiplied by it too."""
    first, kind = distinct(list(block.data.values()), block.levels)  # steps of one kind are worked out once
    data = {name: column[first] for name, column in block.data.items()} | {"count": np.bincount(kind)}
    inputs = [np.broadcast_to(cells, len(first)) for cells in hypers]
    steps = program.map(traced(_step, type(block), len(inputs), tuple(data)), inputs, data)[:, kind]
    carry, weight, own, passed_back, e, minus_e_squared = steps
    following = np.roll(np.arange(block.levels), -1)  # the first level starts a series, so the last is not linked to it
    ones = sparse.eye_array(block.levels)
    d = program.sparse(
        sparse.hstack([sparse.diags_array(information), ones, ones], format="csr"),
        np.concatenate([np.broadcast_to(gain, block.levels), own, passed_back[following]]),
    )
    p = program.recurrence(d, minus_e_squared, divides=True)
    pull, forwards, backwards, noise = program.map(traced(_pivot, None, 6), [gain, r, p, e, e[following], z], {})
    y = program.recurrence(pull, forwards)
    terms = program.sparse(sparse.hstack([ones, ones], format="csr"), np.concatenate([y, noise]))
    b = program.recurrence(terms[::-1], backwards[::-1])[::-1]
    program.map(traced(_innovation, None, 4), [b, np.roll(b, 1), carry, weight], {})
    return b[None]


def _step(kind: type[ChainBlock], hypers: Sequence[Real], data: Mapping[str, Real]) -> tuple[list[Real], Real]:
    """A step's carry, 1 / sd, and entries of P. The term is the prior's normalising constant."""
    carry, sd = kind.step(hypers, data)
    e = carry / sd**2
    return [carry, 1 / sd, 1 / sd**2, carry * e, e, -e * e], -data["count"] * ops.log(sd)


def _pivot(_: None, inputs: Sequence[Real], data: Mapping[str, Real]) -> tuple[list[Real], Real]:
    gain, r, p, e, next_e, z = inputs
    inverse = 1 / p
    return [gain * r * inverse, e * inverse, next_e * inverse, z * ops.sqrt(inverse)], -0.5 * ops.log(p)


def _innovation(_: None, inputs: Sequence[Real], data: Mapping[str, Real]) -> tuple[list[Real], Real]:
    b, before, carry, weight = inputs
    return [], -0.5 * ((b - carry * before) * weight) ** 2
