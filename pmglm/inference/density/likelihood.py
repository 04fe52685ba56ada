"""The fused likelihood: one vector of coefficients, and the tiles of rows that it multiplies.

The vector holds, part by part, a coefficient for each column and then each group effect's levels.
Columns are centred where an intercept can take up the shift, so here intercepts are at the centre.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from pmglm.arrays import Floats, Ints, Real
from pmglm.compiler.program import Program
from pmglm.compiler.tiles import Sum, Tiles
from pmglm.design import Predictor
from pmglm.geometry.curvature import row_curvature
from pmglm.inference.density.normaliser import Normaliser
from pmglm.inference.density.quadratic import Quadratic
from pmglm.inference.density.reduction import every_row, reduced_rows
from pmglm.inference.density.summand import Summand
from pmglm.links import REAL
from pmglm.spec import Part, Spec
from pmglm.terms import Block, Lookup

_CODED_FROM = 12  # a factor with this many columns is quicker to look up than to multiply


@dataclass(frozen=True, eq=False)
class Coding:
    """What the likelihoods of different rows of one table must share, for their vectors to mean the same."""

    nodes: int | None = None  # if given, any `Normaliser` is condensed to this many values of y
    centres: Mapping[str, Floats] | None = None  # of each part's columns; by default as suits the rows


class Likelihood:
    """A specification's rows, ready for the machine."""

    remainder: Quadratic | None = None  # what these rows miss of a taller table's likelihood: see `inference/tall/`

    def __init__(self, spec: Spec, coding: Coding | None = None, merged: bool = True) -> None:
        """Unless they are `merged`, its rows are the specification's own."""
        self.spec, self.rows, self.coding = spec, reduced_rows(spec) if merged else every_row(spec), coding or Coding()
        self.predictors = {part.name: item for part, item in zip(spec.every_part, self.rows.predictors, strict=True)}
        self.spans: dict[str, range] = {}
        self.size = 0
        for part in spec.every_part:
            effects = sum(block.levels * block.width for block in part.blocks if not block.columns)
            self.spans[part.name] = range(self.size, self.size + len(part.labels) + effects)
            self.size = self.spans[part.name].stop
        self._shifts = {part.name: self._shift(part) for part in spec.every_part}
        self._coded = {part.name: dict(self._factors(part)) for part in spec.every_part}
        self.centres = self.coding.centres or {part.name: self._centre(part) for part in spec.every_part}
        self.coding = replace(self.coding, centres=self.centres)
        main, *others = spec.parts
        family, data = spec.family, self.rows.data
        if all(part.constant for part in others) and (window := family.windowed(data)):
            family, data, skipped = window
            coded = [(self.spans[part.name].start, skipped, np.ones(len(skipped))) for part in others]
            self.sums = [self._sum(main), *(Sum(self.size, [], [one]) for one in coded[: len(family.parameters) - 1])]
        else:
            self.sums = [self._sum(part) for part in spec.parts]
        self.normaliser = None
        if all(part.constant for part in others) and (split := family.split()):
            family, term = split
            places = [self.spans[part.name].start for part in others]
            self.normaliser = Normaliser(term, places, data["y"], self.rows.weights, self.coding.nodes)
        self._row_cost = family.cost
        self.kernel, units = family.likelihood_kernel(tuple(data)), [part.default.unit for part in spec.parts]
        columns = {**data, "weight": self.rows.weights, "barrier": 0.0}
        self.summand = Summand(len(self.rows), self.sums, units[: len(self.sums)], self.kernel, columns)

    @cached_property
    def tiles(self) -> Tiles:
        return self.summand.tiles

    @property
    def summands(self) -> list[Summand]:
        """Those whose sum is the rows' whole log-likelihood."""
        return [self.summand, self.normaliser.in_whole_vector] if self.normaliser else [self.summand]

    def add_to(self, program: Program, coefficients: Ints, barrier: float) -> None:
        """Add its stage, given the cells of its vector."""
        program.rows(self.tiles.stage(program.gather(coefficients), {"barrier": barrier}))

    @property
    def cost(self) -> int:
        """Of a gradient, roughly, as a number of products of a coefficient and a column's entry."""
        return len(self.rows) * (self.tiles.columns.shape[1] + self._row_cost)

    def tiles_of(self, rows: Ints, sums: Sequence[Sum] | None = None) -> Tiles:
        """These rows, in this order."""
        return replace(self.summand, sums=sums or self.sums).take(rows).tiles

    @property
    def bends(self) -> Floats:
        """For each constant parameter that has a limit of the family, the sign that `Quadratic` would bend it by."""
        family, found = self.spec.family, np.zeros(self.size)
        for part in self.spec.parts:
            if part.constant and part.free and part.name in family.limits:
                found[self.spans[part.name].start] = 1.0 if part.name in family.lower_limits else -1.0
        return found

    def vectors(self, values: Mapping[str, Floats]) -> Floats:
        """Draws x the vector, from chains x draws of the specification's variables."""
        size = np.atleast_3d(values[self.spec.variables[0].name])[..., 0].size
        found = np.empty((size, self.size))
        for part in self.spec.parts:
            if part.shown:
                shown, places = values[part.variable.name].reshape(size, -1), self.spans[part.name].start
                found[:, places + np.array(part.shown)] = part.parameter.link.forward(shown) if part.constant else shown
            for block in part.blocks:
                for variable, places in zip(block.variables, self.positions(part, block).T, strict=False):
                    found[:, places] = values[variable.name].reshape(size, -1)
        for part in self.spec.parts:
            for own in part.intercepts:
                weights = own.toward(self.centres[own.source])
                found[:, self.spans[part.name].start] += found[:, self.spans[own.source][: len(weights)]] @ weights
        return found

    def positions(self, part: Part, block: Block) -> Ints:
        """Where a block's coefficients are in the vector: levels x width."""
        start = self.spans[part.name].start
        if block.columns:
            return start + np.array(block.columns)[:, None]
        earlier = part.blocks[: part.blocks.index(block)]
        start += len(part.labels) + sum(b.levels * b.width for b in earlier if not b.columns)
        return start + np.arange(block.width * block.levels).reshape(block.width, block.levels).T

    def _factors(self, part: Part) -> Iterator[tuple[range, tuple[Ints, Floats]]]:
        """The wide terms with at most one entry on a row: which column that is, and its value."""
        x, given = self.predictors[part.name].x, self.coding.centres
        for term in () if part.constant else self.spec.layout(part).spans:
            block = x[:, term.start : term.stop]
            if given and given[part.name][term.start : term.stop].any():
                continue
            if block.shape[1] >= _CODED_FROM and np.count_nonzero(block[:256]) <= min(256, len(x)):
                codes, values, entries = np.zeros(len(x), dtype=np.intp), np.zeros(len(x)), np.zeros(len(x))
                for j, column in enumerate(block.T):
                    filled = np.flatnonzero(column)
                    codes[filled], values[filled] = j, column[filled]
                    entries[filled] += 1
                if entries.max() <= 1:
                    yield range(term.start, term.stop), (codes, values)

    def _centre(self, part: Part) -> Floats:
        takers = self.spec.intercepts_of(part)
        if not takers or any(getattr(other.priors[0], "support", REAL) != REAL for other in takers):
            return np.zeros(len(part.labels))  # a bounded intercept has to be sampled as it is reported
        centre = part.means.copy()
        for columns in [*self._coded[part.name], *([range(1)] if part in takers else [])]:
            centre[columns] = 0.0
        return centre

    def _shift(self, part: Part) -> Real:
        """What a column's centre multiplies: the intercept's column, which a QR factor turns into something else."""
        first = self.predictors[part.name].x[:, :1]
        return first[:, 0] if part.intercept and (first != 1).any() else 1.0

    def _grouped(self, part: Part) -> Iterator[tuple[int, Ints, Floats]]:
        for block in part.blocks:
            if block.lookup is not None:
                rows = self.predictors[part.name].lookups[block.lookup]
                for first, effect in zip(self.positions(part, block)[0], block.effects, strict=True):
                    yield int(first), rows.codes, rows.x[:, effect]

    def _sum(self, part: Part) -> Sum:
        predictor, start, shift = self.predictors[part.name], self.spans[part.name].start, self._shifts[part.name]
        zero, one = self.size, self.size + 1
        ones = (part.constant or part.intercept is not None) and np.ndim(shift) == 0
        elsewhere = {j for columns in self._coded[part.name] for j in columns} | ({0} if ones else set())
        centres = self.centres[part.name]
        dense = [(start + j, x, centres[j] * shift) for j, x in enumerate(predictor.x.T) if j not in elsewhere]
        if predictor.offset is not None:
            dense.append((one, predictor.offset, 0.0))
        coded = [(start + columns.start, *entries) for columns, entries in self._coded[part.name].items()]
        return Sum(start if ones else zero, dense, [*coded, *self._grouped(part)])

    # ---- the same model as matrices, for the few times that more than a gradient is needed

    def matrix(self, part: Part, rows: slice | Ints = slice(None)) -> tuple[Floats, sparse.csr_array]:
        """The part's centred columns, and its group effects' columns."""
        x, shift = self.predictors[part.name].x[rows], np.broadcast_to(self._shifts[part.name], len(self.rows))[rows]
        first, shape = self.spans[part.name].start + x.shape[1], (len(x), len(self.spans[part.name]) - x.shape[1])
        effects = sparse.csr_array(shape)
        if grouped := [(codes[rows] + (start - first), values[rows]) for start, codes, values in self._grouped(part)]:
            codes, values = (np.column_stack(each).ravel() for each in zip(*grouped, strict=True))
            effects = sparse.csr_array((values, codes, np.arange(len(x) + 1) * len(grouped)), shape=shape)
        centred = np.multiply.outer(shift, -self.centres[part.name])
        centred += x
        return centred, effects

    def batches(self, part: Part) -> list[slice]:
        """Of the rows, for `matrix`: few enough that its copies stay small, and more than there are coefficients."""
        step = max(2**19 // max(len(part.labels), 1), 4 * len(self.spans[part.name]))
        return [slice(start, start + step) for start in range(0, len(self.rows), step)]

    def etas(self, coefficients: Floats) -> list[Floats]:
        """Each part's linear predictor."""
        return [self._eta(part, self.predictors[part.name], coefficients) for part in self.spec.parts]

    def _eta(self, part: Part, predictor: Predictor, coefficients: Floats) -> Floats:
        own = coefficients[self.spans[part.name].start :][: len(part.labels)]

        def effects(block: Block, rows: Lookup) -> list[Floats]:
            return [by_level[rows.codes] for by_level in coefficients[self.positions(part, block).T]]

        return part.eta(predictor, own, effects) - self._shifts[part.name] * (self.centres[part.name] @ own)

    def slopes(self, coefficients: Floats) -> Floats:
        """The gradient."""
        program = Program(self.size)
        self.add_to(program, np.arange(self.size), 0.0)
        if self.remainder:
            self.remainder.add_to(program, np.arange(self.size))
        return program.finish(np.arange(0))(coefficients)[1]

    def score(self, part: Part, etas: Sequence[Floats]) -> Floats:
        """The derivative of each row's weighted log-likelihood by the part's predictor."""
        kernel = self.spec.family.likelihood_kernel(tuple(self.rows.data))
        data = {**self.rows.data, "weight": self.rows.weights, "barrier": 0.0}
        return kernel(etas, data)[1 + self.spec.parts.index(part)]

    def curvature(self, part: Part, etas: Sequence[Floats]) -> Floats:
        return row_curvature(self.spec, part, etas, self.rows.data, self.rows.weights)

    def noise_share(self, part: Part, block: Block, coefficients: Floats) -> Real | None:
        """The share of the noise on a block's rows, or on each level's, that is the family's own. None if it all is."""
        return None

    def row_information(self, part: Part, coefficients: Floats) -> Floats:
        return self.curvature(part, self.etas(coefficients))

    def information(self, part: Part, coefficients: Floats) -> sparse.csr_array:
        """Minus the Hessian by the part's own coefficients, with any row's negative curvature left out."""
        curvature = self.row_information(part, coefficients)[:, None]

        def products(rows: slice) -> tuple[Floats, Floats, sparse.csr_array]:
            x, effects = self.matrix(part, rows)
            weighted = x * curvature[rows]
            return x.T @ weighted, effects.T @ weighted, effects.T @ effects.multiply(curvature[rows])

        found = zip(*map(products, self.batches(part)), strict=True)
        columns, cross, effects = (sum(rest, first) for first, *rest in found)
        blocks = [[columns, cross.T], [cross, effects]]
        return sparse.block_array([[sparse.csr_array(item) for item in row] for row in blocks], format="csr")
