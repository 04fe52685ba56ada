"""R-hat and effective sample sizes, for many parameters at once.

These are the rank-normalised, split-chain statistics of Vehtari et al. (2021), as ArviZ gives them.
ArviZ takes one parameter at a time, which for a small model is slower than sampling it.
"""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import fft, special

from pmglm.arrays import Floats, Ints
from pmglm.numerics.cores import in_parallel
from pmglm.summaries import quantiles

_TAILS = (0.05, 0.95)

_MOST_JUDGED = 32  # of the elements that have no row in the summary
_BATCHES = 20  # in a chain


class Mixing:
    """The statistics of every element of some variables. Those that are not `judged` are worked out when asked for.

    Ranking thousands of group effects would take longer than drawing them. So one pass picks out those that mix worst.
    """

    def __init__(
        self, variables: Sequence[Floats], judged: Ints, table: Floats | None = None, cores: int | None = None
    ):
        """Each variable is chains x draws x elements. `table` holds the statistics of the judged, if they are known."""
        self._variables, self._cores, self.judged = variables, cores, judged
        self._ends = np.cumsum([draws.shape[2] for draws in variables])
        self._table, self._known = np.full((3, self._ends[-1]), np.nan), np.zeros(self._ends[-1], bool)
        if table is not None:
            self._table[:, judged], self._known[judged] = table, True

    @classmethod
    def screened(cls, variables: Sequence[Floats], summarised: Sequence[bool], cores: int | None = None) -> "Mixing":
        """Judges all of the summarised variables, and the worst few elements of the others."""
        always = np.repeat(summarised, [draws.shape[2] for draws in variables])
        others = np.flatnonzero(~always)
        if len(others) > _MOST_JUDGED:
            slowness = [
                _slowness(draws, cores) for draws, shown in zip(variables, summarised, strict=True) if not shown
            ]
            others = others[np.argpartition(-np.concatenate(slowness), _MOST_JUDGED)[:_MOST_JUDGED]]
        return cls(variables, np.union1d(np.flatnonzero(always), others), cores=cores)

    def of(self, positions: Ints | slice = slice(None)) -> Floats:
        """Bulk ESS, tail ESS and R-hat as three rows."""
        wanted = np.unique(np.arange(len(self._known))[positions])
        wanted = wanted[~self._known[wanted]]
        for start in range(0, len(wanted), 512):
            some = wanted[start : start + 512]
            pieces = zip(
                self._variables, np.split(some, np.searchsorted(some, self._ends[:-1])), self._ends, strict=True
            )
            draws = np.concatenate([draws[:, :, own - end] for draws, own, end in pieces], axis=2)
            self._table[:, some], self._known[some] = mixing(draws, self._cores), True
        return self._table[:, positions]

    def __getstate__(self) -> dict[str, Any]:
        self.of()  # a pickle would hold a second copy of the draws, which are views
        return vars(self) | {"_variables": ()}


@np.errstate(invalid="ignore", divide="ignore")
def _slowness(draws: Floats, cores: int | None) -> Floats:
    """The variance of batch means over that of draws, which grows with autocorrelation and as chains disagree."""
    length = max(draws.shape[1] // _BATCHES, 1)

    def batch_means(chain: Floats) -> Floats:
        return chain[: len(chain) // length * length].reshape(-1, length, chain.shape[1]).mean(axis=1)

    means = np.concatenate(list(in_parallel(batch_means, list(draws), cores)))
    ratios = means.var(axis=0) / draws[:, :: max(length // 2, 1)].var(axis=(0, 1))
    return np.where(means.any(axis=0), np.nan_to_num(ratios, nan=np.inf), 0.0)  # one pinned at 0 has nothing to mix


def mixing(draws: Floats, cores: int | None = None) -> Floats:
    """Bulk ESS, tail ESS and R-hat as three rows, from chains x draws x parameters. NaN under 4 draws."""
    chains, length, count = draws.shape
    if length < 4:
        return np.full((3, count), np.nan)
    step = 1 + 2**16 // (chains * length)
    batches = [draws[:, :, start : start + step] for start in range(0, count, step)]
    return np.concatenate(list(in_parallel(_batch, batches, cores)), axis=1)


@np.errstate(invalid="ignore", divide="ignore")
def _batch(draws: Floats) -> Floats:
    whole, half = np.ascontiguousarray(draws.transpose(2, 0, 1)), draws.shape[1] // 2
    split = np.concatenate([whole[:, :, :half], whole[:, :, -half:]], axis=1)
    low, high = quantiles(whole.reshape(len(whole), 1, 1, -1), _TAILS)
    scores = _normal_scores(split)
    folded = _normal_scores(abs(split - np.median(split, axis=(1, 2), keepdims=True)))
    tail = np.minimum(_ess((split <= low).astype(float)), _ess((split <= high).astype(float)))
    table = np.stack([_ess(scores), tail, np.maximum(_r_hat(scores), _r_hat(folded))])
    pinned = ~whole.any(axis=(1, 2))  # a term holds it at 0, as it may a reference level, so there is nothing to mix
    return np.where(pinned, [[whole[0].size], [whole[0].size], [1.0]], table)


@functools.lru_cache(maxsize=4)
def _scores_by_rank(size: int) -> Floats:
    """The normal score of ranks 1, 1.5, 2 and so on."""
    return special.ndtri((np.arange(2 * size - 1) / 2 + 5 / 8) / (size + 1 / 4))


def _normal_scores(draws: Floats) -> Floats:
    flat = draws.reshape(len(draws), -1)
    size = flat.shape[1]
    order = (np.argsort(flat) + size * np.arange(len(flat))[:, None]).ravel()
    ordered = flat.ravel()[order]
    new = np.ones(len(order), dtype=bool)
    new[1:], new[::size] = ordered[1:] != ordered[:-1], True
    starts = np.flatnonzero(new)
    ties = np.diff(starts, append=len(order))  # a rejected move repeats a draw, and tied draws share their ranks
    scores = np.empty(len(order))
    scores[order] = np.repeat(_scores_by_rank(size)[2 * (starts % size) + ties - 1], ties)
    return scores.reshape(draws.shape)


def _r_hat(draws: Floats) -> Floats:
    length, within = draws.shape[2], draws.var(axis=2, ddof=1).mean(axis=1)
    return np.sqrt((length - 1) / length + draws.mean(axis=2).var(axis=1, ddof=1) / within)


def _ess(draws: Floats) -> Floats:
    """By Geyer's initial monotone sequence."""
    _, chains, length = draws.shape
    means, padded = draws.mean(axis=2, keepdims=True), fft.next_fast_len(2 * length, real=True)
    spectrum = fft.rfft(draws - means, padded)
    covariance = fft.irfft((spectrum.real**2 + spectrum.imag**2).mean(axis=1), padded)[:, :length] / length
    within = covariance[:, :1] * length / (length - 1)
    rho = 1 - (within - covariance) / (covariance[:, :1] + means.var(axis=1, ddof=1))
    rho[:, 0] = 1
    count = max((length - 1) // 2, 1)
    even, pairs = rho[:, : 2 * count : 2], rho[:, : 2 * count : 2] + rho[:, 1 : 2 * count : 2]
    stop = np.minimum(np.cumprod(pairs > 0, axis=1).sum(axis=1, keepdims=True), count - 1)
    kept = np.where(np.arange(count) < stop, np.minimum.accumulate(pairs, axis=1), 0.0)
    time = 2 * kept.sum(axis=1) - 1 + np.maximum(np.take_along_axis(even, stop, axis=1)[:, 0], 0)
    return chains * length / np.maximum(time, 1 / np.log10(chains * length))
