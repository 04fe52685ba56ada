"""A log-likelihood's expansion about a centre c. Those of any rows about one centre add up.

    q(b) = q(c) + g'(b - c) - (b - c)' H (b - c) / 2.

A constant parameter that may be near a limit of the family, as `m` is near the Poisson, can be *bent*: in b it is
exp(eta) or exp(-eta), which is 0 at the limit, and in which the likelihood is smooth.
"""

import operator
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
from scipy import sparse

from pmglm.arrays import Floats, Ints, Real
from pmglm.compiler.program import Program, traced
from pmglm.inference.density.summand import Batch, Summand
from pmglm.numerics import ops

_DENSE_FROM = 0.2  # the share of H's entries that are not 0


@dataclass(frozen=True, eq=False)
class Quadratic:
    centre: Floats
    slope: Floats
    information: sparse.csr_array
    bends: Real = 0.0  # by coefficient: the sign of the eta whose exponential it is, or 0 if it is not bent
    height: float = 0.0  # q(c), which calls and stages leave out

    @classmethod
    @np.errstate(all="ignore")
    def of_batch(cls, batch: Batch, point: Floats, bends: Real) -> "Quadratic":
        """With eta = s log b, the chain rule gives l_b = s l_eta / b and l_bb = (l_eta,eta - s l_eta) / b^2."""
        (height, slope, information), centre = batch.expansion(point), bent(point, bends)
        per_b = sparse.diags_array(1 / stretch(centre, bends))
        information = per_b @ (information + sparse.diags_array(bends * slope)) @ per_b
        return cls(centre, per_b @ slope, sparse.csr_array(information), bends, height)

    @classmethod
    def of(cls, summands: Iterable[Summand], point: Floats, bends: Real = 0.0) -> "Quadratic":
        batches = (batch for summand in summands for batch in summand.batches(len(point)))
        return reduce(operator.add, (cls.of_batch(batch, point, bends) for batch in batches))

    def __call__(self, points: Floats) -> Floats:
        gaps = bent(points, self.bends) - self.centre
        return np.vecdot(gaps, self.slope - gaps @ self._matrix / 2)

    @property
    def _matrix(self) -> Floats | sparse.csr_array:
        full = self.information.nnz > _DENSE_FROM * len(self.slope) ** 2
        return self.information.toarray() if full else self.information

    def distance(self, point: Floats) -> float:
        """From the centre, squared and in the posterior's sds."""
        gap = bent(point, self.bends) - self.centre
        return abs(float(gap @ self.information @ gap))

    def __add__(self, other: "Quadratic") -> "Quadratic":
        slope, information = self.slope + other.slope, self.information + other.information
        return Quadratic(self.centre, slope, information, self.bends, self.height + other.height)

    def __sub__(self, other: "Quadratic") -> "Quadratic":
        return self + replace(other, slope=-other.slope, information=-other.information, height=-other.height)

    def add_to(self, program: Program, coefficients: Ints) -> None:
        b, half = program.gather(coefficients)[:-2], self._matrix / 2
        if np.any(self.bends):
            (b,) = program.map(traced(_bending, None, 1, ("bends",)), [b], {"bends": self.bends})
        times = program.sparse if sparse.issparse(half) else program.dense
        mean_slope = times(-half, b, self.slope + half @ self.centre)
        program.map(traced(_product, None, 2, ("centre",)), [b, mean_slope], {"centre": self.centre})


def bent(eta: Real, bends: Real) -> Real:
    return ops.where(ops.equal(bends, 0), eta, ops.exp(bends * eta))


def stretch(b: Floats, bends: Real) -> Floats:
    """db / d eta."""
    return np.where(bends, bends * b, 1.0)


def _bending(_: None, inputs: Sequence[Real], data: Mapping[str, Real]) -> tuple[list[Real], Real]:
    return [bent(inputs[0], data["bends"])], 0.0


def _product(_: None, inputs: Sequence[Real], data: Mapping[str, Real]) -> tuple[list[Real], Real]:
    return [], (inputs[0] - data["centre"]) * inputs[1]
