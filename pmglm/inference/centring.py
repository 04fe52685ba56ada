"""The parameterisation of blocks with a learned scale, which removes their funnels.

Few rows in a group call for a non-centred effect, and many for a centred one. Here each level takes
what suits it, at each value of the scale. Let its likelihood be roughly exp(r'b - b'Ib / 2), where
r = h - C (earlier coefficients). With b = Lu, u ~ Normal(0, 1), the posterior of u is then normal with
precision RR' = 1 + L'IL, and NUTS samples z in

    u = R^-T (R^-1 L'r + z).

This is a change of variables with its Jacobian, so the posterior is exact whatever I, h and C are.
The nearer they are to the truth, the nearer z is to a standard normal that is independent of the rest.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from pmglm.arrays import Floats, Real
from pmglm.inference.likelihood import Likelihood
from pmglm.numerics import ops
from pmglm.numerics.program import Map, traced
from pmglm.spec import Block, Part
from pmglm.spec.blocks import ColumnBlock, Triangle


@dataclass(frozen=True, eq=False)
class Guide:
    """I, h and C for each level of a block. Rows of h and C go effect by effect, and within that by level."""

    information: Floats  # levels x width x width
    shift: Floats
    cross: sparse.csr_array  # over the whole vector of coefficients

    @property
    def data(self) -> dict[str, Floats]:
        width = self.information.shape[1]
        return {f"information {i} {j}": self.information[:, i, j] for i in range(width) for j in range(i + 1)}


def in_order(part: Part) -> list[Block]:
    """A part's blocks, each of which is conditioned on those before it: columns, then groups by size."""
    return sorted(part.blocks, key=lambda block: 0 if isinstance(block, ColumnBlock) else block.levels)


def block_stage(block: Block, guide: Guide) -> Map:
    """From the hyperparameters, r and z to the coefficients and what the block derives."""
    data = (*block.data, *guide.data)
    return traced(_conditional, (type(block), block.width), len(block.hypers) + 2 * block.width, data)


def _conditional(
    option: tuple[type[Block], int], inputs: Sequence[Real], data: Mapping[str, Real]
) -> tuple[list[Real], Real]:
    kind, width = option
    hypers, r, z, span = inputs[: -2 * width], inputs[-2 * width : -width], inputs[-width:], range(width)
    factor = kind.factor(hypers, data)

    def transposed_times(vector: Sequence[Real]) -> list[Real]:
        return [sum(factor[i][j] * vector[i] for i in span[j:]) for j in span]

    product = [transposed_times([data[f"information {max(i, j)} {min(i, j)}"] for i in span]) for j in span]
    precision = [transposed_times([product[j][i] for j in span]) for i in span]
    root = _cholesky([[precision[i][j] + float(i == j) for j in range(i + 1)] for i in span])
    t: list[Real] = []
    for i, value in enumerate(transposed_times(r)):
        t.append((value - sum(root[i][j] * t[j] for j in range(i))) / root[i][i])
    u: dict[int, Real] = {}
    for i in reversed(span):
        u[i] = (t[i] + z[i] - sum(root[j][i] * u[j] for j in span[i + 1 :])) / root[i][i]
    coefficients = [sum(factor[i][j] * u[j] for j in range(i + 1)) for i in span]
    return [*coefficients, *kind.derive(hypers)], sum(-0.5 * u[i] ** 2 - ops.log(root[i][i]) for i in span)


def _cholesky(matrix: Triangle) -> Triangle:
    root: Triangle = []
    for i, given in enumerate(matrix):
        row: list[Real] = []
        for j in range(i):
            row.append((given[j] - sum(row[k] * root[j][k] for k in range(j))) / root[j][j])
        root.append([*row, ops.sqrt(given[i] - sum(entry * entry for entry in row))])
    return root


def _prior_precision(block: Block, hypers: Sequence[Real]) -> Floats:
    factor = np.zeros((block.levels, block.width, block.width))
    for i, row in enumerate(block.factor(hypers, block.data)):
        for j, entry in enumerate(row):
            factor[:, i, j] = entry
    inverse = np.linalg.inv(factor)
    return inverse.mT @ inverse


def guides(
    likelihood: Likelihood, coefficients: Floats, hypers: Mapping[Block, Sequence[Real]]
) -> dict[Block, Guide]:
    """Guides that put z = 0 at these coefficients and hyperparameters.

    Each block's information is what is left once the blocks after it are integrated out.
    """
    found = {}
    for part in likelihood.spec.parts:
        if not part.blocks:
            continue
        start = likelihood.spans[part.name].start
        information = likelihood.information(part, coefficients)
        earlier = np.ones(information.shape[0])
        for block in reversed(in_order(part)):
            own, (levels, width) = likelihood.positions(part, block) - start, (block.levels, block.width)
            earlier[own] = 0
            rows, columns = np.broadcast_arrays(own[:, :, None], own[:, None, :])
            sizes, axes = np.linalg.eigh(information[rows.ravel(), columns.ravel()].reshape(rows.shape))
            within = (axes * np.maximum(sizes, 0)[:, None, :]) @ axes.mT
            precision = within + _prior_precision(block, hypers[block])
            cross = sparse.csr_array(information[own.ravel()] @ sparse.diags_array(earlier))
            cross.eliminate_zeros()
            if block is not in_order(part)[0]:
                covariance = sparse.bsr_array(
                    (np.linalg.inv(precision), np.arange(levels), np.arange(levels + 1))
                )
                information = sparse.csr_array(information - cross.T @ (covariance @ cross))
            cross = cross[np.arange(own.size).reshape(own.shape).T.ravel()]
            cross = sparse.csr_array(
                (cross.data, cross.indices + start, cross.indptr), (own.size, likelihood.size)
            )
            shift = (precision @ coefficients[own + start][:, :, None])[
                :, :, 0
            ].T.ravel() + cross @ coefficients
            found[block] = Guide(within, shift, cross)
    return found


def uninformed(likelihood: Likelihood) -> dict[Block, Guide]:
    """Guides that know nothing of the data, which make every block non-centred."""
    return {
        block: Guide(
            np.zeros((block.levels, block.width, block.width)),
            np.zeros(block.levels * block.width),
            sparse.csr_array((block.levels * block.width, likelihood.size)),
        )
        for block in likelihood.spec.blocks
    }
