"""The values of an expression over the fitted rows, from which centres, polynomials and knots are learnt.

Those of a partitioned table are condensed. Edges cut the line into the edges themselves and the gaps between them, and
each partition adds up the first three moments in each. A gap is then two points with those moments: Gauss's rule for
the rows in it. So a mean and an sd are exact, and a quantile is right to within one gap. If few values
lie in the gaps, as with whole days, they are counted one by one, and everything is exact.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pmglm.arrays import Floats, Real
from pmglm.formula.bases import quantiles, tabulate

_EDGES, _EVEN_EDGES, _AT_AN_END = 4096, 512, 30
_MOST_BETWEEN = 2**13  # values in the gaps that are counted one by one


@dataclass(frozen=True, eq=False)
class Distribution:
    x: Floats
    frequencies: Floats | None = None
    by: Real | None = None  # what multiplies a function of x. A row weighs by its square
    moments_only: bool = False  # no more is asked of it than its mean and sd
    spread: Floats | None = None  # in place of `distinct`

    @property
    def weights(self) -> Floats | None:
        if self.by is None:
            return self.frequencies
        return np.square(self.by, dtype=float) * (1.0 if self.frequencies is None else self.frequencies)

    @cached_property
    def tabulated(self) -> tuple[Floats, Floats]:
        return tabulate(self.x, self.weights)

    @property
    def distinct(self) -> Floats:
        """The values that have weight, in order, or a number of them that have the same quantiles."""
        return self.tabulated[0] if self.spread is None else self.spread

    def edges(self) -> Floats:
        """For the table of which these rows are a sample. Even steps serve its tails, where the sample is thin."""
        values = self.distinct
        if self.moments_only:
            return values[[len(values) // 2]]
        if len(values) <= _EDGES:
            return values
        even, ends = np.linspace(values[0], values[-1], _EVEN_EDGES), np.r_[values[:_AT_AN_END], values[-_AT_AN_END:]]
        return np.unique(np.r_[values[:: len(values) // _EDGES], even, ends])

    def tally(self, edges: Floats) -> "Tally":
        x, weights = self.x, self.weights
        if weights is not None:
            x, weights = x[weights > 0], weights[weights > 0]
        above = np.searchsorted(edges, x)
        gaps = x - edges[np.minimum(above, len(edges) - 1)]
        cells, powers = 2 * above + (gaps == 0), [np.ones(len(x)) if weights is None else weights]
        for _ in range(3):
            powers.append(powers[-1] * gaps)
        sums = np.array([np.bincount(cells, power, 2 * len(edges) + 1) for power in powers])
        few = not self.moments_only and np.count_nonzero(off := gaps != 0) <= _MOST_BETWEEN
        between = tabulate(x[off], powers[0][off]) if few else None
        return Tally(edges, sums, x.min(initial=np.inf), x.max(initial=-np.inf), between)


@dataclass(frozen=True, eq=False)
class Tally:
    edges: Floats
    sums: Floats  # of the powers 0 to 3 of x less the nearest edge above: for the gap below an edge, then for the edge
    low: float
    high: float
    between: tuple[Floats, Floats] | None  # the values in the gaps and their weights, while they are few

    def __add__(self, other: "Tally") -> "Tally":
        both = self.between and other.between and tabulate(*np.hstack([self.between, other.between]))
        between = both if both and len(both[0]) <= _MOST_BETWEEN else None
        return Tally(self.edges, self.sums + other.sums, min(self.low, other.low), max(self.high, other.high), between)

    def condensed(self, sample: Distribution) -> Distribution:
        """Standardised, a gap's two points are the roots of t^2 - skewness t - 1."""
        if self.between:
            return Distribution(*np.hstack([(self.edges, self.sums[0, 1::2]), self.between]))
        filled = self.sums[0] > 0
        total, anchors = self.sums[0, filled], np.r_[self.edges.repeat(2), self.edges[-1]][filled]
        first, second, third = self.sums[1:, filled] / total
        wide = second - first**2 > 1e-9 * second
        sd = np.sqrt(np.where(wide, second - first**2, 1.0))
        skewness = wide * (third - 3 * first * second + 2 * first**3) / sd**3
        roots = skewness / 2 + np.array([[-1], [1]]) * np.sqrt(1 + skewness**2 / 4)
        values = np.clip(anchors + first + wide * sd * roots, self.low, self.high)
        found = Distribution(values.ravel(), (total * abs(roots[::-1]) / np.ptp(roots, axis=0)).ravel())
        return replace(found, spread=self._spread(found, sample)) if wide.any() else found

    def _spread(self, whole: Distribution, sample: Distribution) -> Floats:
        """Where no two rows are tied, the distinct values have the rows' quantiles. Elsewhere, about the sample's."""
        inner = sample.distinct
        if len(inner) > 0.99 * len(sample.x) and sample.by is None:
            inner = quantiles(*whole.tabulated, np.linspace(0, 1, _EDGES))
        return np.r_[self.low, inner[1:-1], self.high]
