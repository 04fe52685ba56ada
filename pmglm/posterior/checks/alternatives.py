"""Score tests of what a working model lacks: further columns, effects that vary by group, or serial correlation.

Each gives its evidence as a normal score. None trusts the family's variance alone: where the residuals that carry
the evidence are larger than the family allows, the evidence shrinks to match. So over-dispersion, an uneven spread
or one wild row is not blamed on a column.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from pmglm.arrays import Floats, Ints
from pmglm.posterior.checks.working import Effects, Working

_NEW = 1e-6  # a direction is already in the model if a smaller share of its information is left
_FEWEST_SPARE = 20  # with fewer observations to spare, the residuals cannot say what their variance is
_MOST_LEVERAGE = 0.9


class Evidence(NamedTuple):
    """Normal scores: standard normal, or less, if the model is right."""

    guarded: float  # says whether there is a fault
    plain: float  # by the family's variance alone; less noisy, so it says which of two faults is the likelier


@dataclass(frozen=True, eq=False)
class Alternative(ABC):
    parts: tuple[int, ...]  # whose predictors it would join, each with coefficients of its own

    @abstractmethod
    def evidence(self, working: Working) -> Evidence | None:
        """None if the model leaves nothing of it to test."""

    @abstractmethod
    def added_to(self, working: Working) -> Working:
        """The model with this fault mended."""


@dataclass(frozen=True, eq=False)
class Columns(Alternative):
    """Rao's test of further columns T: S' V^-1 S is chi-squared, with S = T'r and V = T' Cov(r) T."""

    vectors: Callable[[], Floats]  # vectors x observations, made only when needed
    remedy: Callable[[], Floats] | None = None  # the columns that mend the fault, if it takes more
    guarded: bool = True  # False where the variance follows from the mean, as that of a count of events does

    def evidence(self, working: Working) -> Evidence | None:
        vectors = self.vectors()
        count = len(vectors)
        added = np.zeros((len(working.scores), count * len(self.parts), working.size))
        for j, k in enumerate(self.parts):
            added[k, j * count : (j + 1) * count] = vectors
        loads = working.weighed(added)
        left = added - working.explained(loads)
        whole = _whitening(_inner(loads, added), relative=1e-10)
        basis = _whitening(whole @ _inner(loads, left) @ whole.T, absolute=_NEW) @ whole
        if not len(basis):
            return None
        scores = basis @ _inner(added, working.residuals[:, None])[:, 0]
        statistic = float(scores @ scores)
        inflation = _inflation(working, basis @ left, scores) if self.guarded else 1.0
        return Evidence(normal_score(statistic / inflation, len(basis)), normal_score(statistic, len(basis)))

    def added_to(self, working: Working) -> Working:
        return working.with_columns(self.parts, (self.remedy or self.vectors)())


def _inflation(working: Working, left: Floats, scores: Floats) -> float:
    """The jackknife's variance of the new term's fit over the model's, or 1 if that is more.

    `left` holds the new directions, of unit variance. The jackknife is HC3 (MacKinnon and White 1985), from the
    residuals that remain once they are fitted, so that a real fault does not hide itself.
    """
    if working.size - working.width - len(scores) < _FEWEST_SPARE:
        return 1.0
    loads = working.weighed(left)
    leverage = np.einsum("kvn,kvn->n", left, loads) + working.width / working.size
    fit, load = scores @ left, scores @ loads
    shares = (fit * (working.residuals - load)).sum(axis=0) / (1 - np.minimum(leverage, _MOST_LEVERAGE))
    return max(1.0, shares @ shares / max(np.vdot(fit, load), 1e-300))


def _inner(a: Floats, b: Floats) -> Floats:
    return (a @ b.transpose(0, 2, 1)).sum(axis=0)


def _whitening(matrix: Floats, relative: float = 0.0, absolute: float = 0.0) -> Floats:
    """B such that B M B' = I, over the eigenvalues that are large enough."""
    values, axes = np.linalg.eigh(matrix)
    kept = values > max(absolute, relative * values.max(initial=0.0))
    return (axes[:, kept] / np.sqrt(values[kept])).T


@dataclass(frozen=True, eq=False)
class Varying(Alternative):
    """The test of a variance component (Lin 1997): do the groups' sums of x r vary more than their rows explain?"""

    codes: Ints
    vectors: Callable[[], Floats]  # x

    def evidence(self, working: Working) -> Evidence | None:
        groups, count = _indicators(self.codes), working.probes.shape[1] + 1
        between, within, sizes = np.zeros((count, count)), np.zeros((count, count)), np.zeros(count)
        for x in self.vectors():
            for k in self.parts:
                terms = _beside_probes(working, k) * x[:, None]
                sums, squares = groups @ terms, terms**2
                between += sums.T @ sums
                within += terms.T @ terms
                sizes += ((groups @ squares) ** 2).sum(axis=0) - np.einsum("nv,nv->v", squares, squares)
        of_sums, of_rows = (np.diag(form)[1:].sum() for form in (between, within))
        if of_sums <= _NEW * of_rows or sizes[1:].mean() <= _NEW * np.diag(within)[1:].mean() ** 2 / working.size:
            return None
        # The rows' own squares speak of dispersion, so they come off, as far as the fit has left them in the sums.
        return _quadratic(between - min(of_sums / of_rows, 1.0) * within, sizes)

    def added_to(self, working: Working) -> Working:
        return working.with_effects([_effects(working, k, self.codes, x) for k in self.parts for x in self.vectors()])


@dataclass(frozen=True, eq=False)
class Serial(Alternative):
    """Durbin and Watson's test, for any family: the sum of products of the residuals at neighbouring times."""

    cells: Ints  # each observation's series and time, numbered in that order
    series: Ints  # of each cell
    weights: tuple[float, ...]  # of the products at lags 1, 2 and so on, in proportion to the correlations sought

    def neighbours(self, lag: int = 1) -> Ints:
        """The cells that have another of their series this many places on."""
        return np.flatnonzero(self.series[lag:] == self.series[:-lag])

    def evidence(self, working: Working) -> Evidence | None:
        cells = _indicators(self.cells)
        products, sizes, whole = np.zeros((1, 1)), np.zeros(1), 0.0
        for k in self.parts:
            sums, information = cells @ _beside_probes(working, k), cells @ working.information[k, k]
            for lag, weight in enumerate(self.weights, 1):
                first = self.neighbours(lag)
                earlier, later = weight * sums[first], sums[first + lag]
                products, sizes = products + earlier.T @ later, sizes + ((earlier * later) ** 2).sum(axis=0)
                whole += weight**2 * information[first] @ information[first + lag]
        if sizes[1:].mean() <= _NEW**2 * whole:
            return None
        return _quadratic((products + products.T) / 2, sizes)

    def added_to(self, working: Working) -> Working:
        """An effect for each run of times stands in for the process."""
        run = round(np.sqrt(len(self.series) / len(np.unique(self.series))))
        starts = np.r_[True, np.diff(self.series) != 0] | (np.arange(len(self.series)) % run == 0)
        runs = np.cumsum(starts)[self.cells] - 1
        return working.with_effects([_effects(working, k, runs, np.ones(working.size)) for k in self.parts])


def _indicators(codes: Ints) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(codes)), (codes, np.arange(len(codes)))))


def _beside_probes(working: Working, part: int) -> Floats:
    """Observations x vectors: the residuals, and then the probes."""
    return np.column_stack([working.residuals[part], working.probes[part].T])


def _effects(working: Working, part: int, codes: Ints, x: Floats) -> Effects:
    """Effects of x by group, with a generous moment estimate of their sd."""
    sums, information = (
        np.bincount(codes, v) for v in (x * working.residuals[part], x * x * working.information[part, part])
    )
    return Effects.of(part, codes, x[:, None] * np.sqrt(sums @ sums / max(information @ information, 1e-300)))


def _quadratic(form: Floats, sizes: Floats) -> Evidence:
    """The evidence in r'Ar, given v'Aw for all pairs of r and the probes, and the sum of each one's squared terms.

    With M = A Cov(r), its cumulants are tr M, 2 tr M^2 and 8 tr M^3. The probes give the traces (Hutchinson 1989),
    and a chi-squared with the same three gives the tail (Pearson 1959).
    """
    among, count = form[1:, 1:], len(form) - 1
    apart = among - np.diag(np.diag(among))
    first = np.trace(among) / count
    second = np.sum(apart**2) / (count * (count - 1))
    skew = np.sum(apart @ apart * apart) / (count * (count - 1) * (count - 2)) / second**1.5
    df, inflation = np.clip(skew, 0.01, 1.0) ** -2, np.sqrt(max(sizes[0] / sizes[1:].mean(), 1.0))
    scale = np.sqrt(df / second / (1 + 1 / count))
    plain, guarded = (normal_score(df + (form[0, 0] / by - first) * scale, df) for by in (1.0, inflation))
    return Evidence(min(guarded, plain), plain)


def normal_score(statistic: float, df: float) -> float:
    """The normal deviate with the same upper tail as this chi-squared. Beyond floats, Wilson and Hilferty's."""
    if (tail := special.chdtrc(df, max(statistic, 0.0))) > 1e-300:
        return float(-special.ndtri(min(tail, 1 - 1e-9)))
    return max(float(((statistic / df) ** (1 / 3) - 1 + 2 / (9 * df)) * np.sqrt(4.5 * df)), 37.1)
