"""The scales: sigma and the blocks' hyperparameters, in free coordinates, with their priors."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy import sparse

from pmglm.arrays import Ints, Real
from pmglm.compiler.program import Program, traced
from pmglm.inference.coordinates.noise import imitators, straightened
from pmglm.inference.density.stages import Freed, add_priors
from pmglm.links import LOG
from pmglm.numerics import ops
from pmglm.numerics.distinct import distinct as distinct_rows
from pmglm.priors import Prior
from pmglm.spec import Spec
from pmglm.terms import Block, Hyper, LevelBlock
from pmglm.terms.chains import ChainBlock


class Scales:
    """`density` is their log prior, plus the log of each block's normalising constant.

    It reports the *weights* and then the `variables`. The weights are 0, sigma^2, and for each block the lower
    triangle of sigma^2 times a level's prior precision: once, or for every level if its `data` tell them apart. A
    chain has the same multiple of each distinct entry of its precision.
    """

    def __init__(self, spec: Spec, blocks: Sequence[Block]) -> None:
        noise = [
            Hyper(part.variable, prior, float(np.exp(part.default.centre)) / 2)
            for part in spec.parts[1:]
            if (prior := part.priors[0]) is not None
        ]
        self.noise = [0] * len(noise)  # the place of sigma; where the rows' variances are known it is 1, and has none
        hypers = [*noise, *(hyper for block in blocks for hyper in block.hypers)]
        self.places = {hyper: k for k, hyper in enumerate(hypers)}
        # Related levels trade off against the noise. Their scales need heavier tails in a proposal, and more steps.
        self.uneven = not all(block.independent for block in blocks)
        self.logs = np.array([hyper.link == LOG for hyper in hypers])
        program, cells, starts = Program(len(hypers)), {}, []
        free = np.arange(len(hypers))
        for _, linked in imitators(spec):
            own = np.array([0, *(self.places[hyper] for hyper in linked.hypers)])
            free[own] = straightened(program, linked, own)
        for hyper, k in self.places.items():
            assert isinstance(hyper.prior, Prior)
            freed = Freed.under(hyper.link, hyper.prior, hyper.bounds)
            starts.append(freed.start(float(hyper.link.forward(hyper.start)), 0.5))
            cells[hyper] = freed.add_to(program, free[[k]])[1]
        self.start = np.array(starts)
        add_priors(program, [(hyper.prior, cell) for hyper, cell in cells.items()])
        reported = {hyper.variable.name: cell for hyper, cell in cells.items()}
        sigma = (
            cells[noise[0]]
            if noise
            else program.sparse(sparse.csr_array((1, program.size)), np.arange(program.size), np.ones(1))
        )
        weights = [
            program.combine(sigma, np.zeros(1)),
            program.map(traced(_square, None, 1), [sigma], {})[0],
        ]
        self.weights: dict[Block, Ints] = {}  # each block's, as a symmetric matrix of places among the weights
        self._chains: dict[Block, sparse.sparray] = {}
        for block in blocks:
            if isinstance(block, ChainBlock):
                inputs = [sigma, *(cells[hyper] for hyper in block.hypers)]
                entries, self._chains[block] = _chain_entries(program, block, inputs, sum(map(len, weights)))
                weights.append(entries)
                continue
            distinct = max(map(np.size, block.data.values()), default=1)
            inputs = [sigma.repeat(distinct), *(cells[hyper] for hyper in block.hypers)]
            data = {**block.data, "levels": block.levels / distinct}
            outputs = program.map(traced(_precision, type(block), len(inputs), tuple(data)), inputs, data)
            lower, places = np.tril_indices(block.width), np.zeros((block.width, block.width), int)
            places[lower] = places.T[lower] = sum(map(len, weights)) + distinct * np.arange(len(lower[0]))
            self.weights[block] = places if distinct == 1 else places[..., None] + np.arange(distinct)
            weights += list(outputs[: len(lower[0])])
            reported |= {
                variable.name: cell[:1] for variable, cell in zip(block.derived, outputs[len(lower[0]) :], strict=True)
            }
        self.count = sum(map(len, weights))
        self.variables = [variable for variable in spec.variables if variable.name in reported]
        self.density = program.finish(np.concatenate([*weights, *(reported[v.name] for v in self.variables)]))

    def among(self, block: Block) -> sparse.sparray:
        """For looked-up effects, in the order of Z's columns: the place among the weights of each entry."""
        if block in self._chains:
            return self._chains[block]
        return sparse.kron(self.weights[block], sparse.eye_array(block.levels))


def _chain_entries(
    program: Program, block: ChainBlock, inputs: Sequence[Ints], start: int
) -> tuple[Ints, sparse.sparray]:
    """The cells of the distinct entries, and their places if the first is at `start`."""
    columns = {**block.data, **{f"next {name}": np.roll(column, -1) for name, column in block.data.items()}}
    first, kind = distinct_rows(list(columns.values()), block.levels)
    data = {name: column[first] for name, column in columns.items()} | {"count": np.bincount(kind)}
    stage = traced(_tridiagonal, type(block), len(inputs), tuple(data))
    cells = program.map(stage, [each.repeat(len(first)) for each in inputs], data)
    beside = (start + len(first) + kind[1:]) * ~block.starts[1:]
    return cells.ravel(), sparse.diags_array(
        [beside, start + kind, beside], offsets=[-1, 0, 1], dtype=float, format="csr"
    )


def _tridiagonal(kind: type[ChainBlock], inputs: Sequence[Real], data: Mapping[str, Real]) -> tuple[list[Real], Real]:
    """A level's entry on the diagonal, and that between it and the level before."""
    (sigma, *hypers), following = inputs, {name[5:]: column for name, column in data.items() if name[:5] == "next "}
    (carry, sd), (next_carry, next_sd) = kind.step(hypers, data), kind.step(hypers, following)
    own = (sigma / sd) ** 2
    return [own + (sigma * next_carry / next_sd) ** 2, -own * carry], -data["count"] * ops.log(sd)


def _square(_: None, inputs: Sequence[Real], data: Mapping[str, Real]) -> tuple[list[Real], Real]:
    return [inputs[0] ** 2], 0.0


def _precision(kind: type[LevelBlock], inputs: Sequence[Real], data: Mapping[str, Real]) -> tuple[list[Real], Real]:
    """sigma^2 (LL')^-1 = M'M, where M = sigma L^-1 comes by forward substitution."""
    sigma, *hypers = inputs
    factor, inverse = kind.factor(hypers, data), list[list[Real]]()
    for i, row in enumerate(factor):
        inverse.append(
            [-sum(row[k] * inverse[k][j] for k in range(j, i)) / row[i] for j in range(i)] + [sigma / row[i]]
        )
    span = range(len(factor))
    entries = [sum(inverse[k][i] * inverse[k][j] for k in span[i:]) for i in span for j in range(i + 1)]
    return [*entries, *kind.derive(hypers, data)], -data["levels"] * sum(ops.log(factor[i][i]) for i in span)
