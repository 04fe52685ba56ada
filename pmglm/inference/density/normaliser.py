"""A costly term of the likelihood that reads only y and constant parameters, as Tweedie's series does.

It is a stage of its own, so no quadrature or summary of the rows repeats it. And it need not visit the rows. If the
term a(y) is near the polynomial in log y through its values at some nodes, with the Lagrange basis L, then

    sum_i w_i a(y_i) = sum_j W_j a(node_j),   W_j = sum_i w_i L_j(y_i),

and the weights W are worked out once. `shortcuts/condensing.py` chooses how many nodes, by their measured error.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import fft

from pmglm.arrays import Floats, Ints, Real
from pmglm.compiler.program import Program
from pmglm.compiler.tiles import Sum
from pmglm.families.at import At
from pmglm.families.base import Family
from pmglm.families.kernels import differentiated
from pmglm.inference.density.summand import Summand


@dataclass(frozen=True)
class _Weighted:
    term: Family

    def total(self, at: At) -> Real:
        return at.data["weight"] * self.term.log_density(at)


class Normaliser:
    """`places` are those of the further parameters in the likelihood's vector."""

    def __init__(self, term: Family, places: Sequence[int], y: Floats, weights: Floats, nodes: int | None) -> None:
        self.places, self._term = list(places), term
        y, which = np.unique(y, return_inverse=True)
        weights = np.bincount(which, weights)
        self._values = y, weights
        self.condensed = nodes is not None and len(y) > 2 * nodes
        self._own = self._summand(
            *(_condensed(y[y > 0], weights[y > 0], nodes or 0) if self.condensed else (y, weights))
        )
        self.tiles = self._own.tiles

    @property
    def in_whole_vector(self) -> Summand:
        return replace(self._own, sums=[Sum(k, [], []) for k in self.places])

    def _summand(self, y: Floats, weights: Floats) -> Summand:
        links = tuple((p.name, p.link) for p in self._term.parameters if not p.main)
        kernel = differentiated(_Weighted(self._term), "total", links, ("y", "weight"))
        sums = [Sum(k, [], []) for k in range(len(links))]
        return Summand(len(y), sums, [1.0] * len(sums), kernel, {"y": y, "weight": weights})

    def add_to(self, program: Program, coefficients: Ints) -> None:
        program.rows(self.tiles.stage(program.gather(coefficients[self.places]), {}))

    def errors(self, vectors: Floats) -> Floats:
        """What condensing adds to the log-likelihood at each of these vectors."""
        points = vectors[:, self.places]
        return self.tiles.heights(points) - self._summand(*self._values).tiles.heights(points)


def _condensed(y: Floats, weights: Floats, count: int) -> tuple[Floats, Floats]:
    """Chebyshev's nodes and their weights, which are the cosine transform of the sums of his polynomials."""
    logs = np.log(y)
    centre, half = (logs[-1] + logs[0]) / 2, (logs[-1] - logs[0]) / 2
    x, sums = np.clip((logs - centre) / half, -1, 1), np.empty(count)
    this, last = np.ones(len(x)), x
    for k in range(count):
        sums[k], this, last = weights @ this, 2 * x * this - last, this
    return np.exp(centre + half * np.cos(np.pi * (np.arange(count) + 0.5) / count)), fft.dct(sums, 3) / count
