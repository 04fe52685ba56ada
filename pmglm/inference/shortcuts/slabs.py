"""A likelihood's rows arranged by group, and where each group's effect lies, for `compiler/quadrature.py`."""

import functools
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from pmglm.arrays import Floats, Ints
from pmglm.compiler import quadrature
from pmglm.compiler.kernel import Kernel, compile_kernel
from pmglm.compiler.records import Packed
from pmglm.compiler.shards import Rows
from pmglm.compiler.tiles import Tiles
from pmglm.compiler.vector import TILE
from pmglm.inference.density.likelihood import Likelihood
from pmglm.inference.shortcuts.probes import log_likelihood
from pmglm.numerics import ops
from pmglm.numerics.cores import in_parallel
from pmglm.numerics.expression import symbol
from pmglm.spec import Part
from pmglm.terms import LevelBlock

_MOST_PADDING = 4  # places in the tiles, for each row
_SHARD = 100_000  # evaluations of the kernel that are worth handing to a thread
_OFFER_SCALE = 0.6  # of a logistic proposal, which then is a little wider than a standard normal


class Rule(NamedTuple):
    """The integral of f over the line is about the sum of exp(log_weights) f(z)."""

    z: Floats
    log_weights: Floats

    @classmethod
    def of(cls, z: Floats, log_weights: Floats) -> "Rule":
        order = np.argsort(abs(z))
        return cls(z[order], log_weights[order])


@functools.cache
def hermite(nodes: int) -> Rule:
    z, weights = np.polynomial.hermite_e.hermegauss(nodes)
    return Rule.of(z, np.log(weights) + z**2 / 2)


@functools.cache
def trapezoid(nodes: int) -> Rule:
    """Equal steps in t, where z = 3 sinh(t / 3). It suits a group whose rows are all 0 under a large sd, whose effect
    has a cliff on one side and a long tail on the other."""
    t, step = np.linspace(-1, 1, nodes, retstep=True)
    reach = (0.8 * np.sqrt(nodes) + 0.8) / 3
    return Rule.of(3 * np.sinh(reach * t), np.log(3 * reach * step * np.cosh(reach * t)))


FINE = trapezoid(81)
"""Steps of 0.2 in the middle, which widen out to 21 sds."""


@functools.cache
def _kernels() -> tuple[Kernel, Kernel]:
    first, second = symbol("variable 0"), symbol("variable 1")
    low, high = ops.log(first), ops.log1p(-first)
    offer = [_OFFER_SCALE * (low - high), -low - high, ops.log(second)]
    return compile_kernel([first], [ops.exp(first)]), compile_kernel([first, second], offer)


@dataclass(frozen=True, eq=False)
class Slabs:
    likelihood: Likelihood
    part: Part
    positions: Ints  # of the effects in the likelihood's vector
    codes: Ints  # by row: its lane
    x: Floats  # by row
    lanes: Ints  # each one's level
    places: Ints  # by row: where it is in the tiles
    tiles: Tiles
    layout: quadrature.Quadrature  # without a rule

    @classmethod
    def of(cls, likelihood: Likelihood, part: Part, block: LevelBlock) -> "Slabs | None":
        """None if the groups are so unequal that the tiles would be mostly empty."""
        positions, predictor = likelihood.positions(part, block)[:, 0], likelihood.spec.parts.index(part)
        codes, x = next((codes, x) for first, codes, x in likelihood.sums[predictor].coded if first == positions[0])
        sizes = np.bincount(codes, minlength=block.levels)
        lanes = np.argsort(-sizes, kind="stable")
        codes, sizes = np.argsort(lanes)[codes], sizes[lanes]
        first_tiles = np.append(0, np.cumsum(sizes[::TILE]))
        if first_tiles[-1] > _MOST_PADDING * len(codes) / TILE + 20:
            return None
        order, ranks = np.argsort(codes, kind="stable"), np.empty(len(codes), dtype=np.int64)
        ranks[order] = np.arange(len(codes)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
        places = (first_tiles[codes // TILE] + ranks) * TILE + codes % TILE
        rows = np.zeros(first_tiles[-1] * TILE, dtype=np.int64)
        rows[places] = np.arange(len(codes))
        tiles = likelihood.tiles_of(rows, [item.without(positions[0], block.levels - 1) for item in likelihood.sums])
        nothing = np.zeros(0)
        layout = quadrature.Quadrature(
            predictor=predictor,
            sd=positions[0],
            levels=block.levels,
            depth=sizes[0],
            first_tiles=first_tiles,
            counts=np.bincount(places // TILE),
            x=x[rows],
            pulls=np.zeros(len(rows)),
            information=np.zeros(block.levels),
            shift=np.zeros(block.levels),
            nodes=0,
            z=nothing,
            log_weights=nothing,
            exp=_kernels()[0].code.address,
            moments=0,
        )
        return cls(likelihood, part, positions, codes, x, lanes, places, tiles, layout)

    @property
    def width(self) -> int:
        return self.likelihood.size - len(self.positions) + 1

    def vector(self, coefficients: Ints, sd: int) -> Ints:
        """The cells of the likelihood's vector, with the sd in place of the effects."""
        vector = np.delete(coefficients, self.positions[1:])
        vector[self.positions[0]] = sd
        return vector

    def about(self, vector: Floats, means: Floats, information: Floats | None = None) -> "Slabs":
        """With the nodes around these effects, by level, and spread as this information says, or else the curvature."""
        coefficients = np.insert(vector, self.layout.sd + 1, means[1:])
        coefficients[self.layout.sd], means = means[0], means[self.lanes]
        etas = self.likelihood.etas(coefficients)
        pulls = self.likelihood.curvature(self.part, etas) * self.x
        curvature = np.bincount(self.codes, pulls * self.x, len(means))
        information = curvature if information is None else information[self.lanes] * (curvature > 0)
        pulls *= (information / np.where(curvature > 0, curvature, 1.0))[self.codes]
        rest = etas[self.layout.predictor] - self.x * means[self.codes]
        shift = (information + vector[self.layout.sd] ** -2) * means + np.bincount(self.codes, pulls * rest, len(means))
        tiled = np.zeros(len(self.layout.x))
        tiled[self.places] = pulls
        return replace(self, layout=self.layout._replace(pulls=tiled, information=information, shift=shift))

    def refined(self, vector: Floats) -> "Slabs":
        """With the nodes placed by each effect's own mean and variance, given this vector."""
        moments, sd = np.zeros((2, len(self.lanes))), vector[self.layout.sd]
        log_likelihood(self.stage(self._cells, FINE, moments.ctypes.data))(vector)
        mean, square = moments[:, np.argsort(self.lanes)]
        return self.about(vector, sd * mean, np.maximum(1 / np.maximum(square - mean**2, 1e-12) - 1, 0) / sd**2)

    @property
    def _cells(self) -> Ints:
        return np.arange(self.width + 2)

    def stage(self, cells: Ints, rule: Rule, moments: int = 0) -> Rows:
        layout = self.layout._replace(nodes=len(rule.z), z=rule.z, log_weights=rule.log_weights, moments=moments)
        shards = int(np.clip(len(self.codes) * len(rule.z) // _SHARD, 1, 8))
        return self.tiles.stage(cells, {})._replace(shard=quadrature.shard().address, shards=shards, more=[layout])

    def _for_values(self, rule: Rule) -> Rows:
        return self.stage(self._cells, rule)._replace(kernel=self.likelihood.kernel.without_gradient)

    def heights(self, vectors: Floats, rule: Rule, cores: int) -> Floats:
        """The integrated log-likelihood at each vector."""
        density = log_likelihood(self._for_values(rule))
        batches = np.array_split(vectors, max(cores, len(vectors) // 100))
        return np.concatenate(list(in_parallel(lambda batch: [density(each)[0] for each in batch], batches, cores)))

    def draw(self, vectors: Floats, out: Floats, steps: int, key: int) -> float:
        """Fill `out` with the effects, given each of a chain's vectors. Returns the share that did not move."""
        lanes, rows = len(self.lanes), Packed(self._for_values(FINE))
        state = np.zeros((3, lanes))
        state[1] = 2 * np.log(2)
        for number, (count, length) in enumerate([(1, 10 * steps), (len(vectors), steps)]):  # the first forgets z = 0
            state[2], coefficients = 0.0, np.column_stack([vectors, np.zeros(len(vectors)), np.ones(len(vectors))])
            walk = quadrature.Walk(
                draws=count,
                steps=length,
                offer=_kernels()[1].code.address,
                key=key + number,
                coefficients=coefficients,
                places=self.lanes,
                out=out.ctypes.data,
                stride=out.strides[0] // 8,
                z=state[0],
                offered=state[1],
                unmoved=state[2],
            )
            packed = Packed(walk)
            quadrature.walker()(rows.address, packed.address)
        return float(state[2, 0]) / out.size
