"""Keeping each group's rows inside a link's limits, so that a trajectory does not end at one.

Given all other coefficients, a level's rows hold its effect between a `low` and a `high` wall. The free value f that
partial centring gives is bent in between them, over a length s of about its own posterior sd:

    b = f + s softplus((low - f) / s) - s softplus((f - high) / s).

That is a change of variables with its Jacobian. The walls come from each level's few nearest rows. Any other row still
has no density beyond its limit, so leaving it out cannot change the posterior.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from pmglm.arrays import Floats, Ints, Real
from pmglm.compiler.program import Program, traced
from pmglm.inference.density.likelihood import Likelihood
from pmglm.numerics import ops
from pmglm.spec import Part
from pmglm.terms import Block, LevelBlock

_NEAREST = 6  # rows of a level, on each side
_FAR = 1e30  # a wall that is not there


@dataclass(frozen=True, eq=False)
class Walls:
    """Each level's `low`, and then each one's `-high`, is the largest of its run of `shift + matrix @ coefficients`."""

    block: LevelBlock
    matrix: sparse.csr_array
    shift: Floats

    @classmethod
    def of(cls, likelihood: Likelihood, part: Part, block: Block, coefficients: Floats) -> "Walls | None":
        """On the block's first effect, from the rows that are nearest at these coefficients."""
        limits = [limit for limit in likelihood.spec.family.constraints if dict(limit.weights).keys() == {part.name}]
        if not limits or block.lookup is None or not (isinstance(block, LevelBlock) and block.independent):
            return None
        predictor, span = likelihood.predictors[part.name], likelihood.spans[part.name]
        codes, x = predictor.lookups[block.lookup].codes, predictor.lookups[block.lookup].x[:, block.effects[0]]
        others = np.setdiff1d(span, likelihood.positions(part, block)[:, 0])
        placed = sparse.csr_array((np.ones(len(others)), (others - span.start, others)), (len(span), likelihood.size))
        dense, effects = likelihood.matrix(part)
        rest = sparse.hstack([sparse.csr_array(dense), effects], format="csr") @ placed
        offset, rows = 0.0 if predictor.offset is None else predictor.offset, np.flatnonzero(x)
        runs, matrices, shifts = [], [], []
        for limit in limits:  # constant + weight (rest + x b) > 0
            ((_, weight),) = limit.weights
            scale = -1 / abs(weight * x[rows])
            runs.append(codes[rows] + block.levels * (weight * x[rows] < 0))
            matrices.append(sparse.diags_array(scale * weight) @ rest[rows])
            shifts.append(scale * np.broadcast_to(limit.constant + weight * offset, len(x))[rows])
        run, matrix, shift = np.concatenate(runs), sparse.vstack(matrices, format="csr"), np.concatenate(shifts)
        values = shift + matrix @ coefficients
        _, order = np.unique(np.column_stack([run, -values]), axis=0, return_index=True)  # equal rows count once
        rank = np.arange(len(order)) - np.searchsorted(run[order], run[order])
        order, places = order[rank < _NEAREST], (run[order] * _NEAREST + rank)[rank < _NEAREST]
        padded = np.full(2 * block.levels * _NEAREST, -_FAR)
        padded[places] = shift[order]
        return cls(
            block, sparse.csr_array((np.ones(len(order)), (places, order)), (len(padded), len(run))) @ matrix, padded
        )

    def add_to(self, program: Program, information: Floats, hypers: Sequence[Ints], free: Ints, vector: Ints) -> Ints:
        """The cells of the first effect inside its walls, from those of the `free` effects and of the whole vector."""
        walls = program.largest(program.sparse(self.matrix, vector, self.shift), _NEAREST).reshape(2, -1)
        block = self.block
        inputs, data = [*hypers, *free, *walls], {**block.data, "I": information[:, 0, 0]}
        return program.map(traced(_between, (type(block), block.width), len(inputs), tuple(data)), inputs, data)[0]


def _between(
    option: tuple[type[LevelBlock], int], inputs: Sequence[Real], data: Mapping[str, Real]
) -> tuple[list[Real], Real]:
    """b. The term is its log Jacobian, and puts the prior at b in place of the one at f, which is already counted."""
    kind, width = option
    factor, (f, *others), low, high = (
        kind.factor(inputs[: -2 - width], data),
        inputs[-2 - width : -2],
        inputs[-2],
        -inputs[-1],
    )
    s = factor[0][0] / ops.sqrt(1 + data["I"] * factor[0][0] ** 2)
    under, over = ops.softplus((low - f) / s), ops.softplus((f - high) / s)
    b = f + s * (under - over)

    def log_prior(first: Real) -> Real:
        u: list[Real] = []
        for row, effect in zip(factor, [first, *others], strict=True):
            u.append((effect - sum(entry * each for entry, each in zip(row, u, strict=False))) / row[-1])
        return -0.5 * sum(each * each for each in u)

    return [b], log_prior(b) - log_prior(f) + ops.log1mexp((low - high) / s) - under - over
