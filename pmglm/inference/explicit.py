"""Draws of the parameters and the latent variables together: NUTS, and for z a Gibbs step beside it."""

import itertools
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from pmglm.arrays import Floats
from pmglm.compiler.tensors import require_linker
from pmglm.inference.diagnosis import LEAST_ESS, Diagnosis, Run, by_variable, diagnose
from pmglm.inference.joint import Joint
from pmglm.inference.options import Options
from pmglm.inference.progress import Progress
from pmglm.inference.sampling import is_good_enough, sample
from pmglm.numerics.cores import serial_blas
from pmglm.spec import Spec

_ATTEMPTS = 3
_MOST_THINNING = 20

# PyMC's NUTS's statistics, under the names that the default route gives them
_STATISTICS = {
    "energy": "energy",
    "model_logp": "lp",
    "tree_size": "n_steps",
    "step_size": "step_size",
    "depth": "tree_depth",
    "reached_max_treedepth": "reached_max_treedepth",
    "mean_tree_accept": "acceptance_rate",
}


@dataclass(frozen=True)
class _Setting:
    tune: int
    target_accept: float
    thin: int = 1

    def safer(self, diagnosis: Diagnosis) -> "_Setting":
        """Shorter steps against divergences, and enough thinning to reach about twice the least ESS."""
        wanted = min(2 * LEAST_ESS, diagnosis.chains * diagnosis.draws / 2)
        factor = wanted / max(float(np.nanmin(diagnosis.ess, initial=wanted)), 1.0)
        thin = min(math.ceil(self.thin * max(factor, 1 if diagnosis.divergences else 2)), _MOST_THINNING)
        refused = (1 - self.target_accept) / (4.5 if diagnosis.divergences else 1)
        return _Setting(2 * self.tune, 1 - refused, thin)


def sample_explicit(spec: Spec, options: Options) -> Run:
    """The first run that is sound, or else the last. If the user has chosen any setting, there is one run.

    A short run on the marginal posterior says where to start, and whether there is a second mode.
    """
    require_linker()
    short = replace(options, draws=40, chains=1, tune=100, target_accept=None, progressbar=False)
    pilot = sample(spec, short, one_mode=True)
    joint = Joint(spec, {name: _middle(values) for name, values in pilot.values.items()})
    setting = _Setting(options.tune or 300, options.target_accept or 0.8)
    chosen = options.tune is not None or options.target_accept is not None
    with Progress(options.progressbar) as progress, serial_blas(), np.errstate(all="ignore"), _plain_interrupts():
        for attempt in range(1 if chosen else _ATTEMPTS):
            progress.start(options.chains, attempt)
            cells, latents, statistics = _run_chains(joint, setting, options, attempt, progress)
            method = f"NUTS with explicit {' and '.join(latents)}" + f", thinned by {setting.thin}" * (setting.thin > 1)
            diagnosis = diagnose(spec, cells, statistics["diverging"], method, cores=options.cores)
            if is_good_enough(diagnosis):
                break
            setting = setting.safer(diagnosis)
    diagnosis = replace(diagnosis, remarks=pilot.diagnosis.remarks)
    return Run(by_variable(spec, cells), statistics, diagnosis, latents)


@contextmanager
def _plain_interrupts() -> Iterator[None]:
    """Ctrl-C inside a compiled function comes out wrapped in other errors. This unwraps it."""
    try:
        yield
    except Exception as error:
        cause: BaseException | None = error
        while cause := cause and (cause.__cause__ or cause.__context__):
            if isinstance(cause, KeyboardInterrupt):
                raise cause from None
        raise


def _middle(draws: Floats) -> Floats:
    """A vector's mean, which stays inside any walls; a scalar's median, since m may have no mean."""
    return np.asarray(np.median(draws) if draws.ndim == 2 else draws.mean(axis=(0, 1)))


def _run_chains(
    joint: Joint, setting: _Setting, options: Options, attempt: int, progress: Progress
) -> tuple[Floats, dict[str, np.ndarray], dict[str, np.ndarray]]:
    """The cells, the latent variables and the statistics, each chains x draws x whatever one draw is."""
    total, done = options.chains * (setting.tune + options.draws * setting.thin), itertools.count(1)
    kept: dict[str, np.ndarray] = {}
    for chain, rng in enumerate(np.random.default_rng([options.seed, attempt]).spawn(options.chains)):
        draws = _draws(joint, setting, rng, lambda: progress.update(next(done) / total))
        for draw, found in enumerate(itertools.islice(draws, options.draws)):
            for name, value in found.items():
                if name not in kept:
                    kept[name] = np.empty((options.chains, options.draws, *value.shape), value.dtype)
                kept[name][chain, draw] = value
    progress.update(1.0, force=True)
    return kept.pop("cells"), {name: kept.pop(name) for name in joint.latents}, kept


def _draws(
    joint: Joint, setting: _Setting, rng: np.random.Generator, advance: Callable[[], None]
) -> Iterator[dict[str, np.ndarray]]:
    """The draws to keep. One has diverged if any step since the last did."""
    diverged, count = False, len(joint.latents)
    for number, (point, found) in enumerate(joint.chain(setting.tune, setting.target_accept, rng), 1 - setting.tune):
        advance()
        diverged |= number > 0 and found["diverging"]
        if number > 0 and number % setting.thin == 0:
            values = joint.report(point)
            yield {
                "cells": np.hstack(values[:-count]),
                **dict(zip(joint.latents, values[-count:], strict=True)),
                **{ours: np.asarray(found[theirs]) for theirs, ours in _STATISTICS.items()},
                "diverging": np.asarray(diverged),
            }
            diverged = False
