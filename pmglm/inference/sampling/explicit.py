"""Draws of the parameters and the latent variables together: NUTS, and for z a Gibbs step beside it."""

import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import numpy as np

from pmglm.arrays import Floats
from pmglm.compiler.tensors import require_linker
from pmglm.inference.diagnosis.report import Run, by_variable
from pmglm.inference.sampling.explicit_model import ExplicitModel
from pmglm.inference.sampling.fused import sample_fused
from pmglm.inference.sampling.options import Options
from pmglm.inference.sampling.progress import Progress
from pmglm.inference.sampling.retries import Trace, until_sound
from pmglm.inference.sampling.settings import CAREFUL, PLAIN, SAFEST, Setting, chosen
from pmglm.numerics.cores import serial_blas
from pmglm.spec import Spec

_TUNE = 300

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


def sample_explicit(spec: Spec, options: Options) -> Run:
    """The first run that is sound, or else the last. If the user has chosen any setting, there is one run.

    A short run on the marginal posterior says where to start, and whether there is a second mode.
    """
    require_linker()
    short = replace(options, draws=40, chains=1, tune=100, target_accept=None, progressbar=False)
    pilot = sample_fused(spec, short, one_mode=True)
    model = ExplicitModel(spec, {name: _middle(values) for name, values in pilot.values.items()})
    name, seeds = f"NUTS with explicit {' and '.join(model.latents)}", np.random.default_rng(options.seed)
    ladder = chosen(options, _TUNE) or [replace(PLAIN, tune=_TUNE), CAREFUL, SAFEST]
    with Progress(options.progressbar) as progress, serial_blas(), np.errstate(all="ignore"), _plain_interrupts():
        run = partial(_run_chains, model, options.chains, seeds, progress)
        trace, diagnosis = until_sound(spec, run, [replace(rung, name=name) for rung in ladder], options, progress)
    diagnosis = replace(diagnosis, remarks=pilot.diagnosis.remarks)
    return Run(by_variable(spec, trace.cells), trace.statistics, diagnosis, trace.others)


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
    """A vector's mean, which stays inside any constraints; a scalar's median, since m may have no mean."""
    return np.asarray(np.median(draws) if draws.ndim == 2 else draws.mean(axis=(0, 1)))


def _run_chains(
    model: ExplicitModel, chains: int, seeds: np.random.Generator, progress: Progress, setting: Setting, count: int
) -> Trace:
    """The trace's others are the latent variables."""
    total, done = chains * (setting.tune + count * setting.thin), itertools.count(1)
    kept: dict[str, np.ndarray] = {}
    for chain, rng in enumerate(seeds.spawn(chains)):
        draws = _draws(model, setting, rng, lambda: progress.update(next(done) / total))
        for draw, found in enumerate(itertools.islice(draws, count)):
            for name, value in found.items():
                if name not in kept:
                    kept[name] = np.empty((chains, count, *value.shape), value.dtype)
                kept[name][chain, draw] = value
    progress.update(1.0, force=True)
    cells, latents = kept.pop("cells"), {name: kept.pop(name) for name in model.latents}
    return Trace(cells, kept, latents)


def _draws(
    model: ExplicitModel, setting: Setting, rng: np.random.Generator, advance: Callable[[], None]
) -> Iterator[dict[str, np.ndarray]]:
    """The draws to keep. One has diverged if any step since the last did."""
    diverged, count = False, len(model.latents)
    for number, (point, found) in enumerate(model.chain(setting.tune, setting.target_accept, rng), 1 - setting.tune):
        advance()
        diverged |= number > 0 and found["diverging"]
        if number > 0 and number % setting.thin == 0:
            values = model.report(point)
            yield {
                "cells": np.hstack(values[:-count]),
                **dict(zip(model.latents, values[-count:], strict=True)),
                **{ours: np.asarray(found[theirs]) for theirs, ours in _STATISTICS.items()},
                "diverging": np.asarray(diverged),
            }
            diverged = False
