"""The likelihood of a model with uncertain predictors: that of the response, and that of each true predictor.

The vector goes on with a 0 and a 1, and then, part by part, with what the true values' deviations add to the predictor
on each row that has any. Rows look that up as they do a group's effect.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from pmglm.arrays import Floats, Ints, Real
from pmglm.compiler.program import Program
from pmglm.compiler.tiles import Sum, Tiles
from pmglm.design import Predictor
from pmglm.families.gaussian import Gaussian
from pmglm.geometry.deviations import curvatures
from pmglm.inference.density.likelihood import Coding, Likelihood
from pmglm.spec import Part, Spec
from pmglm.terms import Block, LevelBlock
from pmglm.terms.blocks import Centring


def likelihood_of(spec: Spec, coding: Coding | None = None) -> Likelihood:
    return (UncertainLikelihood if spec.uncertain else Likelihood)(spec, coding)


class UncertainLikelihood(Likelihood):
    """Its rows are the specification's own. A weight of 0 leaves out a row's response, and keeps its predictors."""

    def __init__(self, spec: Spec, coding: Coding | None = None) -> None:
        super().__init__(spec, coding)
        models = [[self._sum(each.mean), self._sum(each.sd)] for each in spec.uncertain]
        self.uncertain = np.flatnonzero(spec.readings.uncertain)
        self.constants, self.size = self.size + np.arange(2), self.size + 2
        self.readers = [part for part in spec.parts if spec.uncertain_columns(part)]
        self.added: dict[Part, Ints] = {}
        for part in (*self.readers, *(each.mean for each in spec.uncertain)):
            self.added[part] = self.size + np.arange(len(self.uncertain))
            self.size += len(self.uncertain)
        self.sums = self._looking_up(spec.parts, self.sums)
        self.summand = replace(self.summand, sums=self.sums)
        normal, data = Gaussian("identity").likelihood_kernel(("y",)), {"weight": 1.0, "barrier": 0.0}
        self.models = [
            Tiles(len(values), self._looking_up([each.mean, each.sd], sums), normal, {"y": values, **data})
            for each, sums, values in zip(spec.uncertain, models, spec.readings.values.T, strict=True)
        ]

    def _looking_up(self, parts: Sequence[Part], sums: Sequence[Sum]) -> list[Sum]:
        uncertain = self.spec.readings.uncertain
        column = np.maximum(np.cumsum(uncertain) - 1, 0), uncertain.astype(np.float64)
        return [
            replace(own, coded=[*own.coded, (self.added[part][0], *column)]) if len(self.added.get(part, ())) else own
            for part, own in zip(parts, sums, strict=False)
        ]

    def add_to(self, program: Program, coefficients: Ints, barrier: float) -> None:
        vector = program.gather(coefficients)
        for tiles in (self.tiles, *self.models):
            program.rows(tiles.stage(vector, {"barrier": barrier}))

    def add_predictor(self, program: Program, part: Part, coefficients: Ints) -> Ints:
        """Add a part's predictor on the uncertain rows, with every deviation at 0."""
        x, effects = self.matrix(part, self.uncertain)
        offset = self.predictors[part.name].offset
        matrix = sparse.hstack([sparse.csr_array(x), effects], format="csr")
        return program.sparse(
            matrix, coefficients[self.spans[part.name]], 0.0 if offset is None else offset[self.uncertain]
        )

    def _eta(self, part: Part, predictor: Predictor, coefficients: Floats) -> Floats:
        eta = super()._eta(part, predictor, coefficients)
        if part in self.added:
            eta[self.uncertain] += coefficients[self.added[part]]
        return eta

    def every_eta(self, coefficients: Floats) -> dict[str, Floats]:
        return {part.name: self._eta(part, self.predictors[part.name], coefficients) for part in self.spec.every_part}

    def noise_share(self, part: Part, block: Block, coefficients: Floats) -> Real:
        """The rest is the true values' spread or, in their own model, their errors. Rows count by their information."""
        left = self.row_information(part, coefficients)
        if sd := next((each.sd for each in self.spec.uncertain if each.mean is part), None):
            own = left * left * np.exp(2 * coefficients[self.spans[sd.name].start])
        else:
            own = left * left / np.maximum(self.curvature(part, self.etas(coefficients)), 1e-300)
        jointly = isinstance(block, LevelBlock) and (block.mixing is not None or block.centring is Centring.JOINT)
        if block.lookup is None or jointly:
            return own.sum() / (left.sum() or 1.0)
        codes = self.predictors[part.name].lookups[block.lookup].codes
        return np.bincount(codes, own, block.levels) / np.maximum(np.bincount(codes, left, block.levels), 1e-300)

    def row_information(self, part: Part, coefficients: Floats) -> Floats:
        etas = self.every_eta(coefficients)
        return curvatures(self.spec, etas, lambda of, j: coefficients[self.spans[of.name][j]])[part]
