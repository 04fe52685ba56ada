"""NUTS on a compiled density. The only module that hands nutpie C pointers, through its internals."""

import contextlib
import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import nutpie
import pyarrow

from pmglm import internals
from pmglm.arrays import Floats
from pmglm.compiler import machine
from pmglm.compiler.density import Density
from pmglm.progress import Progress

# nutpie's statistics, under the names that ArviZ and PyMC give them
STATISTICS = {
    "diverging": "diverging",
    "energy": "energy",
    "logp": "lp",
    "n_steps": "n_steps",
    "step_size": "step_size",
    "depth": "tree_depth",
    "maxdepth_reached": "reached_max_treedepth",
    "mean_tree_accept": "acceptance_rate",
}
# The shortest run that uses every setting of nutpie's that a fit may
_TRIAL: dict[str, Any] = {"tune": 2, "draws": 2, "thin": 1, "chains": 1, "cores": 1, "seed": 0, "maxdepth": 1}
_TRIAL |= {"target_accept": 0.8, "exact_normal_trajectory": True, "max_step_size": 1.0}

type Chains = tuple[Floats, Floats | None, Mapping[str, np.ndarray]]


@dataclass(frozen=True)
class _Pointers:
    """What `nutpie.sample` takes for a compiled model. nutpie holds this object for as long as it may call."""

    n_dim: int
    reported: int
    start: Callable[[int], Floats]
    log_density: int  # the addresses of two C functions,
    report: int
    program: int  # and of their last argument
    owner: object  # which keeps those alive

    def _make_sampler(self, settings: Any, init_mean: Any, cores: int, *rest: Any) -> Any:
        from nutpie import _lib

        size, reported, program = self.n_dim, self.reported, self.program
        model = _lib.PyMcModel(
            _lib.LogpFunc(self.log_density, program, self),
            _lib.ExpandFunc(size, reported, self.report, program, self),
            _lib.PyVariable.new_variables(
                ["cells"], ["float64"], [(reported,)], {"cell": reported}, {"cells": ["cell"]}
            ),
            size,
            {"cell": reported},
            {},
            self.start,
            None,
        )
        return _lib.PySampler.from_pymc(settings, cores, model, *rest)


def _finished(model: _Pointers, progress: Progress, **options: Any) -> Any:
    """nutpie's raw trace. It reports progress on its own thread, and the bar is drawn from this one."""
    share = 0.0

    def record(chains: Any) -> None:
        nonlocal share
        share = sum(chain.finished_draws / chain.total_draws for chain in chains) / len(chains)

    options |= {"progress_bar": False, "progress_callback": record if progress.shown else None}
    sampler = nutpie.sample(model, blocking=False, return_raw_trace=True, **options)
    try:
        while True:
            with contextlib.suppress(TimeoutError):
                trace = sampler.wait(timeout=0.1)
                progress.update(1.0, force=True)
                return trace
            progress.update(share)
    except BaseException:  # Ctrl-C among them, on which nutpie would return the draws so far as if they were all
        sampler.cancel()
        raise


@functools.cache
def _require_nutpie() -> None:
    """Refuse, once for a process and before it is given any of our machine code, a nutpie that has changed."""

    def trial(*functions: Any) -> Chains:
        model = _Pointers(1, 1, lambda seed: np.ones(1), *functions)
        return _chains(model, Progress(shown=False), past_limit=lambda point: False, with_points=True, **_TRIAL)

    internals.require("nutpie")
    internals.rehearse_nutpie(trial, _TRIAL["draws"])


def run_chains(density: Density, start: Callable[[int], Floats], progress: Progress, **options: Any) -> Chains:
    """NUTS on a density, from the point that `start` gives for each chain's seed, with the options of `_chains`."""
    _require_nutpie()
    functions = machine.run().address, machine.report().address, density.address, density
    return _chains(_Pointers(density.size, density.reported, start, *functions), progress, **options)


def _chains(
    model: _Pointers,
    progress: Progress,
    *,
    tune: int,
    thin: int,
    past_limit: Callable[[Floats], bool] | None = None,
    with_points: bool = False,
    **options: Any,
) -> Chains:
    """The reported cells, chains x draws x cells; the points, if asked for; and the statistics of each draw.

    A trajectory that ends with a step `past_limit` has not diverged. NUTS stops there and chooses among the
    points before, as it should, and no mass lies beyond. The other options are nutpie's.
    """
    options |= {"tune": tune, "store_unconstrained": with_points, "store_divergences": past_limit is not None}
    draws, statistics = _finished(model, progress, **options).get_arrow_trace()
    kept = slice(tune + thin - 1, None, thin)

    def vectors(chains: Any, name: str, size: int) -> Floats:
        return np.stack([pyarrow.array(c.column(name)).flatten().to_numpy().reshape(-1, size)[kept] for c in chains])

    found = {
        ours: np.stack([chain.column(theirs).to_numpy() for chain in statistics]) for theirs, ours in STATISTICS.items()
    }
    if past_limit:
        for diverging, chain in zip(found["diverging"], statistics, strict=True):
            ends = pyarrow.array(chain.column("divergence_end"))
            for k in tune + np.flatnonzero(diverging[tune:]):
                diverging[k] = not past_limit(ends[k].values.to_numpy())
    if options["maxdepth"] == 1:  # one step is the whole trajectory that was meant, and so is not cut short
        found["reached_max_treedepth"][:] = False
    found["diverging"][:, kept] = found["diverging"][:, tune:].reshape(len(draws), -1, thin).any(axis=2)
    points = vectors(statistics, "unconstrained_draw", model.n_dim) if with_points else None
    return vectors(draws, "cells", model.reported), points, {name: values[:, kept] for name, values in found.items()}
