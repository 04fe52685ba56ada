"""What one pass takes from a slice of the rows. It is the same in memory and on a worker, and slices add up."""

import operator
from dataclasses import dataclass
from functools import reduce

import numpy as np

from pmglm.arrays import Floats, Ints
from pmglm.design.excerpt import Excerpt
from pmglm.inference.density.likelihood import Coding, Likelihood
from pmglm.inference.density.quadratic import Quadratic
from pmglm.inference.density.shortcut import Inexact
from pmglm.inference.density.summand import Batch
from pmglm.numerics.thinning import MOST_ROWS, copies_for
from pmglm.spec import Spec

_REACH = 5.0  # sds of a row's predictor


@dataclass(frozen=True, eq=False)
class Digest:
    quadratic: Quadratic  # of all the rows
    awkward: Excerpt  # some of those that are least like their own quadratics

    def __add__(self, other: "Digest") -> "Digest":
        if len(self.awkward) + len(other.awkward) > MOST_ROWS:
            raise Inexact(f"its summary would have to keep over {MOST_ROWS:,} rows as they are")
        return Digest(self.quadratic + other.quadratic, self.awkward + other.awkward)


@dataclass(frozen=True, eq=False)
class Place:
    """Where the posterior is thought to lie, in the likelihood's vector of coefficients."""

    coding: Coding
    centre: Floats
    gaps: Floats  # from the centre to each of a few typical points
    bends: Floats

    def quadratic(self, rows: Spec) -> Quadratic:
        return Quadratic.of(Likelihood(rows, self.coding, merged=False).summands, self.centre, self.bends)

    def misfits(self, rows: Spec) -> Floats:
        """For each row, about how far its log-likelihood strays from a quadratic over the posterior."""
        batches = Likelihood(rows, self.coding, merged=False).summand.batches(len(self.centre))
        return np.concatenate([self._misfits(rows, batch) for batch in batches])

    def digest(self, rows: Spec, keys: Ints, rate: float) -> Digest:
        """A row is kept with a chance of `rate` times its misfit. Of all chances, those give the least variance."""
        (main, *others), quadratics, misfits = Likelihood(rows, self.coding, merged=False).summands, [], []
        for batch in main.batches(len(self.centre)):
            quadratics.append(Quadratic.of_batch(batch, self.centre, self.bends))
            misfits.append(self._misfits(rows, batch))
        quadratics += [Quadratic.of(others, self.centre, self.bends)] if others else []
        copies = copies_for(rate * np.concatenate(misfits))
        return Digest(reduce(operator.add, quadratics), rows.excerpt(keys, copies))

    @np.errstate(all="ignore")
    def _misfits(self, rows: Spec, batch: Batch) -> Floats:
        """From the slopes s at the centre, and `_REACH` sds to either side of it, along each predictor.

        A quadratic's lie on a line, so sd |s(below) - 2 s(centre) + s(above)| measures the rest. A row that by itself
        tilts the posterior counts too, though it may be straight. Past a link's limit the misfit is infinite.
        """
        etas, gaps = batch.etas(self.centre), np.pad(self.gaps, [(0, 0), (0, 2)])
        here, total = batch.kernel(etas), np.zeros(len(etas[0]))
        for a, (part, matrix) in enumerate(zip(rows.parts, batch.matrices, strict=False)):
            if not part.constant:
                moves = matrix.times(gaps)
                sd = np.sqrt(np.einsum("ij,ij->j", moves, moves) / len(gaps))
                below, above = (batch.kernel(etas, a, sign * _REACH * sd) for sign in (-1, 1))
                pull = np.square(np.square(sd * here[1 + a]))
                total += sd * abs(below[1 + a] - 2 * here[1 + a] + above[1 + a]) + pull + 0 * (below[0] + above[0])
        return np.fmin(total, np.inf)


def heights(rows: Spec, keys: Ints, coding: Coding, points: Floats) -> Floats:
    """The exact log-likelihood of these rows at each point."""
    return np.sum(
        [summand.tiles.heights(points) for summand in Likelihood(rows, coding, merged=False).summands], axis=0
    )
