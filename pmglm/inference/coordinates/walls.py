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

    block: LevelBlock  # the whole of it
    effect: int  # the one that is walled
    matrix: sparse.csr_array
    shift: Floats

    @classmethod
    def of(cls, likelihood: Likelihood, part: Part, block: Block, coefficients: Floats) -> "Walls | None":
        """On the block's first effect, from the rows that are nearest at these coefficients."""
        limits = [limit for limit in likelihood.spec.family.constraints if dict(limit.weights).keys() == {part.name}]
        if (
            not limits
            or block.lookup is None
            or not (isinstance(whole := block.whole, LevelBlock) and block.independent)
        ):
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
        chosen = sparse.csr_array((np.ones(len(order)), (places, order)), (len(padded), len(run)))
        return cls(whole, block.places.start, chosen @ matrix, padded)

    def sd(self, hypers: Sequence[Real]) -> Real:
        """That of the effect's prior."""
        return _length(self.block.factor(hypers, self.block.data)[self.effect])

    def add_to(self, program: Program, information: Floats, hypers: Sequence[Ints], free: Ints, vector: Ints) -> Ints:
        """The cells of the effect inside its walls, from those of the `free` effects and of the whole vector."""
        walls = program.largest(program.sparse(self.matrix, vector, self.shift), _NEAREST).reshape(2, -1)
        block = self.block
        inputs, data = [*hypers, *free, *walls], {**block.data, "I": information[:, self.effect, self.effect]}
        option = type(block), block.width, self.effect
        return program.map(traced(_between, option, len(inputs), tuple(data)), inputs, data)[0]


def _length(row: Sequence[Real]) -> Real:
    return row[0] if len(row) == 1 else ops.sqrt(sum(entry * entry for entry in row))


def _between(
    option: tuple[type[LevelBlock], int, int], inputs: Sequence[Real], data: Mapping[str, Real]
) -> tuple[list[Real], Real]:
    """b. The term is its log Jacobian, and puts the prior at b in place of the one at f, which is already counted."""
    kind, width, k = option
    factor, free, low, high = kind.factor(inputs[: -2 - width], data), inputs[-2 - width : -2], inputs[-2], -inputs[-1]
    f, sd = free[k], _length(factor[k])
    s = sd / ops.sqrt(1 + data["I"] * sd**2)
    under, over = ops.softplus((low - f) / s), ops.softplus((f - high) / s)
    b = f + s * (under - over)

    def log_prior(walled: Real) -> Real:
        u: list[Real] = []
        for row, effect in zip(factor, [*free[:k], walled, *free[k + 1 :]], strict=True):
            u.append((effect - sum(entry * each for entry, each in zip(row, u, strict=False))) / row[-1])
        return -0.5 * sum(each * each for each in u)

    return [b], log_prior(b) - log_prior(f) + ops.log1mexp((low - high) / s) - under - over
