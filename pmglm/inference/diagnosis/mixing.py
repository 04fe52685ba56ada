"""R-hat and effective sample sizes, for many parameters at once.

These are the rank-normalised, split-chain statistics of Vehtari et al. (2021), as ArviZ gives them.
ArviZ takes one parameter at a time, which for a small model is slower than sampling it.
"""

import functools

import numpy as np
from scipy import fft, special

from pmglm.arrays import Floats
from pmglm.numerics.cores import in_parallel
from pmglm.summaries import quantiles

_TAILS = (0.05, 0.95)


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
    return np.stack([_ess(scores), tail, np.maximum(_r_hat(scores), _r_hat(folded))])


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
