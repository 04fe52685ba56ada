"""Cross-validation: each row's expected log predictive density (elpd), by importance sampling or refits."""

import math
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from pmglm.arrays import Floats, Ints
from pmglm.errors import PmglmError, warn
from pmglm.inference.sampling.options import Options, whole
from pmglm.inference.sampling.retries import is_good_enough
from pmglm.numerics.cores import on_executor
from pmglm.posterior import tall
from pmglm.posterior.draws import Posterior
from pmglm.posterior.enlarging import refit_enlarging
from pmglm.posterior.nodes import Nodes
from pmglm.posterior.scenario import Scenario
from pmglm.posterior.scoring import psis
from pmglm.posterior.scoring.held_out import alone, log_likelihood, log_predictive
from pmglm.spec import Spec
from pmglm.summaries import Results

_FOLDS = 10
_FOLD_DRAWS = 500  # in a chain. A mean of densities needs fewer draws than an interval does
_MOST_DEALT = 10**9  # NumPy's limit for drawing without replacement
_WIDEST = 0.1  # the sd of a log-likelihood up to which its third cumulant is negligible
_K_NOISE = 0.5  # by which an estimate of a small Pareto k may stray


@dataclass(frozen=True, eq=False)
class Scores:
    """What cross-validation finds for one observation of each row."""

    table: pd.DataFrame  # `elpd`, `p` and `weight`; after leaving one out, `pareto_k` and `refit` too
    draws: int
    folds: int = 0  # of k-fold
    groups: pd.Categorical | None = None  # where whole groups were held out

    def units(self) -> tuple[Floats, Floats]:
        """The elpd of the independent units, observations or groups, and how many there are of each."""
        used = self.table["weight"].to_numpy() > 0
        elpd, weights = (self.table[name].to_numpy()[used] for name in ("elpd", "weight"))
        if self.groups is None:
            return elpd, weights
        sums = np.bincount(np.unique(self.groups.codes[used], return_inverse=True)[1], weights * elpd)
        return sums, np.ones(len(sums))

    @property
    def p(self) -> float:
        """The effective number of parameters."""
        return float((self.table["p"] * self.table["weight"]).sum())

    @property
    def unreliable(self) -> Ints:
        """The positions of the rows whose Pareto k is too large and that have not been refitted."""
        if "pareto_k" not in self.table:
            return np.zeros(0, dtype=int)
        return np.flatnonzero((self.table["pareto_k"] > psis.good_k(self.draws)) & ~self.table["refit"])


@np.errstate(all="ignore")
def total(values: Floats, counts: Floats, ddof: int = 1) -> tuple[float, float]:
    """The sum over independent units, and its standard error."""
    whole_sum, n = float(counts @ values), counts.sum()
    return whole_sum, math.sqrt(counts @ (values - whole_sum / n) ** 2 * n / (n - ddof))


def leave_one_out(posterior: Posterior, efficiency: float, refit: Options | None) -> Scores:
    """By PSIS. Given options to refit with, a row whose Pareto k is too large gets an exact refit instead."""
    spec, length = posterior.spec, psis.tail_length(posterior.size, efficiency)

    def score(densities: Floats) -> Floats:
        log_weights, k = psis.loo_weights(densities, length)
        log_weights += densities
        return np.stack([psis.log_sum_exp(log_weights), _log_mean_exp(densities), k])

    def from_draws(rows: Scenario) -> Floats:
        return np.hstack(list(rows.map(lambda batch: score(log_likelihood(posterior, batch.at, batch.rows)))))

    elpd, within, k = tall.by_row(Scenario.as_they_are(posterior), from_draws, partial(_from_nodes, length))
    if (integrated := alone(posterior, score)) is not None:
        lone, scores = integrated
        elpd[lone], _, k[lone] = scores
    k[spec.weights == 0] = np.nan
    exact = (k > psis.good_k(posterior.size)) & (refit is not None)
    if refit is not None:
        folds = (1.0 * (np.arange(len(k)) == row) for row in np.flatnonzero(exact))
        elpd[exact] = _refitted(posterior, refit, folds)[exact]
    return Scores(_table(posterior, elpd, within).assign(pareto_k=k, refit=exact), posterior.size)


def _from_nodes(length: int, nodes: Nodes) -> tuple[list[Floats], Floats]:
    """Each row's elpd, its log predictive density within the sample, its Pareto k, and its looseness.

    For a narrow log-likelihood l, -log E[exp(-l)] and log E[exp(l)] are its mean less and plus half its variance.
    """
    density = nodes.expand(nodes.spec.family.compiled("log_density", nodes.at))
    mean, half = nodes.mean(density), density.sd**2 / 2
    k = psis.lognormal_k(density.sd, nodes.whitened.size, length) + nodes.lean * _K_NOISE
    return [mean - half, mean + half, k], density.sd / _WIDEST


def k_fold(
    posterior: Posterior,
    options: Options,
    k: int | None,
    groups: pd.Categorical | None,
    rng: np.random.Generator,
    executor: Executor | None = None,
) -> Scores:
    """By a refit without each of k folds, among which `rng` deals the observations or the whole groups."""
    options.require_own("K-fold cross-validation")
    if executor is not None and not isinstance(executor, Executor):
        raise PmglmError(
            f"executor must be a concurrent.futures.Executor, not {type(executor).__name__}. "
            "Pass one such as ProcessPoolExecutor() or, for a Dask client, client.get_executor()."
        )
    spec = posterior.spec
    counts = spec.weights if groups is None else np.bincount(groups.codes, spec.weights) > 0
    units = int(counts.sum())
    k = int(np.clip(units, 2, _FOLDS)) if k is None else whole("k", k, 2)
    if k > units:
        raise PmglmError(
            f"k={k} is more folds than the {units:,} {'observations' if groups is None else 'groups'}. "
            + (f"Use k={units} to leave out one at a time." if units > 1 else "At least 2 are needed.")
        )
    folds = (
        fold.astype(float) if groups is None else fold[groups.codes] * spec.weights
        for fold in _deal(counts.astype(np.int64), k, rng)
    )
    options = replace(options, draws=min(options.draws, _FOLD_DRAWS))
    within = posterior.map(lambda batch: _log_mean_exp(log_likelihood(posterior, batch.at, batch.rows)))
    table = _table(posterior, _refitted(posterior, options, folds, executor), np.concatenate(list(within)))
    return Scores(table, posterior.size, k, groups)


def _deal(counts: Ints, k: int, rng: np.random.Generator) -> Iterator[Ints]:
    """How many of each count fall in each of k random folds of nearly equal size."""
    for folds_left in range(k, 0, -1):
        if (left := int(counts.sum())) < _MOST_DEALT:
            fold = rng.multivariate_hypergeometric(counts, left // folds_left)
        else:
            fold = rng.binomial(counts, 1 / folds_left)
        counts = counts - fold
        yield fold


class _Fold(NamedTuple):
    positions: Ints  # of the rows that have observations in it
    held: Floats  # how many each has
    seed: int


def _refitted(
    posterior: Posterior, options: Options, held_out: Iterable[Floats], executor: Executor | None = None
) -> Floats:
    """Each row's mean elpd over the folds, which say how many of each row's observations to hold out."""
    folds = [
        _Fold(np.flatnonzero(held), held[held > 0], int(posterior.rng("refit", number).integers(2**56)))
        for number, held in enumerate(held_out)
    ]
    score = partial(_score_fold, posterior.spec, replace(options, cores=1) if executor else options)
    scored = on_executor(score, folds, executor) if executor else map(score, folds)
    poor: list[str] = []
    sums, counts = np.zeros((2, len(posterior.spec.rows)))
    for fold, (elpd, problems) in zip(folds, scored, strict=True):
        sums[fold.positions] += fold.held * elpd
        counts[fold.positions] += fold.held
        poor += problems[:1]
    if poor:
        warn(f"{len(poor)} of the refits sampled poorly. In the first: {poor[0]}")
    return sums / np.maximum(counts, 1)


def _score_fold(spec: Spec, options: Options, fold: _Fold) -> tuple[Floats, Sequence[str]]:
    """The elpd of a fold's rows, and any problems of the refit. They are returned, since a worker's warning is lost."""
    weights = spec.weights.copy()
    weights[fold.positions] -= fold.held
    rest, run, shortfalls = refit_enlarging(
        spec.reweighted(weights), replace(options, seed=fold.seed, progressbar=False)
    )
    problems = shortfalls or ([] if is_good_enough(run.diagnosis) else run.diagnosis.problems)
    return log_predictive(Posterior(rest, run.values, fold.seed), fold.positions), problems


def _log_mean_exp(values: Floats) -> Floats:
    return psis.log_sum_exp(values) - math.log(values.shape[1])


def _table(posterior: Posterior, elpd: Floats, within: Floats) -> pd.DataFrame:
    spec = posterior.spec
    elpd = np.where(spec.weights > 0, elpd, np.nan)
    return Results({"elpd": elpd, "p": within - elpd, "weight": spec.weights}, index=spec.rows.index)
