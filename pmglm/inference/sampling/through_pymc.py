"""Draws by `pm.sample` on the model's PyMC graph, which serves terms that have no compiled form."""

import inspect
import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pymc as pm
import xarray as xr
from pymc.step_methods import STEP_METHODS

from pmglm.compiler.tensors import require_linker
from pmglm.errors import PmglmError, did_you_mean
from pmglm.graph import to_pymc
from pmglm.inference.diagnosis.report import Run, by_variable
from pmglm.inference.modes.graph_start import near_mode
from pmglm.inference.sampling.nuts import STATISTICS
from pmglm.inference.sampling.options import Options
from pmglm.inference.sampling.retries import Trace, until_sound
from pmglm.inference.sampling.settings import CAREFUL, PLAIN, SAFEST, Setting, chosen
from pmglm.progress import Progress
from pmglm.spec import Spec

_RESERVED = ("model", "step", "var_names", "return_inferencedata")  # they need the graph, or would lose some draws


def sample_through_pymc(spec: Spec, options: Options, explicit: bool) -> Run:
    """The first run that is sound, or else the last. With any setting of the user's, there is one run."""
    _check(options.pymc)
    require_linker()
    graph, seeds = to_pymc(spec, explicit, near_mode(spec)), np.random.default_rng(options.seed)
    latents = [latent.name for latent in spec.family.latents if explicit and latent.name in graph.named_vars]
    ladder = chosen(options) or [replace(PLAIN, tune=CAREFUL.tune), CAREFUL, SAFEST][: 1 if options.pymc else None]

    def run(setting: Setting, draws: int) -> Trace:
        ours: dict[str, float] = {
            "tune": setting.tune,
            "chains": options.chains,
            "cores": min(options.cores, options.chains),
        }
        if options.target_accept or "target_accept" not in options.pymc.get("nuts", {}):
            ours["target_accept"] = setting.target_accept
        with _quiet():
            idata = pm.sample(
                draws * setting.thin,
                model=graph,
                random_seed=int(seeds.integers(2**31)),
                progressbar=Progress(options.progressbar).shown,
                **{"compute_convergence_checks": False, **ours, **options.pymc},
            )
        sizes = idata["posterior"].sizes if "posterior" in idata else {}
        if (sizes.get("chain"), sizes.get("draw")) != (options.chains, draws * setting.thin):
            raise KeyboardInterrupt  # which PyMC catches, to return the draws so far
        return trace_of(spec, idata, latents, setting.thin)

    named = [replace(rung, name=f"PyMC's {rung.name}") for rung in ladder]
    trace, diagnosis = until_sound(spec, run, named, options, Progress(shown=False))
    return Run(by_variable(spec, trace.cells), trace.statistics, diagnosis, trace.others)


def _check(names: Iterable[str]) -> None:
    """Refuse what `pm.sample` does not name, since some of its samplers would pass over it in silence."""
    known = {*inspect.signature(pm.sample).parameters, *(method.name for method in STEP_METHODS)} - {"kwargs"}
    for name in names:
        if name in _RESERVED:
            raise PmglmError(f"fit() cannot pass {name}= on to PyMC. Call pm.sample yourself, on model.to_pymc().")
        if name not in known:
            raise PmglmError(
                f"Neither fit() nor pm.sample takes {name!r}.{did_you_mean(name, known)} "
                "Settings of NUTS go in nuts={...}."
            )


def trace_of(spec: Spec, idata: xr.DataTree, latents: list[str], thin: int = 1) -> Trace:
    """One in every `thin` of the draws that PyMC returned. One has diverged if any since the last did."""
    posterior, kept = idata["posterior"].dataset, np.s_[:, thin - 1 :: thin]
    cells = np.concatenate([np.atleast_3d(posterior[v.name].values[kept]) for v in spec.variables], axis=2)
    statistics = statistics_of(idata["sample_stats"].to_dataset(), cells.shape[:2], thin)
    return Trace(cells, statistics, {name: posterior[name].values[kept] for name in latents})


def statistics_of(stats: xr.Dataset, shape: tuple[int, ...], thin: int = 1) -> dict[str, np.ndarray]:
    """Any sampler's statistics under PyMC's names, for this many chains and kept draws."""
    stats = stats.transpose("chain", "draw", ...)
    names = {ours: ours for ours in STATISTICS.values()} | STATISTICS  # PyMC's own NUTS uses ours, and nutpie its own
    held = {ours: stats[theirs].values for theirs, ours in names.items() if theirs in stats}
    statistics = {name: values[:, thin - 1 :: thin].copy() for name, values in held.items() if values.ndim == 2}
    never = np.zeros(shape, bool)
    diverging = stats["diverging"].values.reshape(*never.shape, -1).any(axis=2) if "diverging" in stats else never
    return {"reached_max_treedepth": never, **statistics, "diverging": diverging}


@contextmanager
def _quiet() -> Iterator[None]:
    """PyMC logs what it does, and the diagnosis says all that matters of it."""
    logger = logging.getLogger("pymc")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)
