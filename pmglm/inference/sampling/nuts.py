"""NUTS on a compiled density. The only module that hands nutpie C pointers, through its internals."""

import contextlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import nutpie
import pyarrow
from nutpie import _lib
from nutpie.sample import CompiledModel

from pmglm.arrays import Floats
from pmglm.compiler import machine
from pmglm.compiler.density import Density
from pmglm.inference.sampling.progress import Progress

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


@dataclass(frozen=True)
class _Pointers(CompiledModel):
    density: Density
    start: Callable[[int], Floats]

    @property
    def n_dim(self) -> int:
        return self.density.size

    def _make_sampler(self, settings: Any, init_mean: Any, cores: int, *rest: Any) -> Any:
        size, reported, program = self.density.size, self.density.reported, self.density.address
        model = _lib.PyMcModel(
            _lib.LogpFunc(machine.run().address, program, self),
            _lib.ExpandFunc(size, reported, machine.report().address, program, self),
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


def run_chains(
    density: Density,
    start: Callable[[int], Floats],
    progress: Progress,
    *,
    tune: int,
    thin: int,
    past_limit: Callable[[Floats], bool] | None = None,
    with_points: bool = False,
    **options: Any,
) -> tuple[Floats, Floats | None, Mapping[str, np.ndarray]]:
    """The reported cells, chains x draws x cells; the points, if asked for; and the statistics of each draw.

    A trajectory that ends with a step `past_limit` has not diverged. NUTS stops there and chooses among the
    points before, as it should, and no mass lies beyond. The other options are nutpie's.
    """
    options |= {"tune": tune, "store_unconstrained": with_points, "store_divergences": past_limit is not None}
    draws, statistics = _finished(_Pointers(None, density, start), progress, **options).get_arrow_trace()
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
    points = vectors(statistics, "unconstrained_draw", density.size) if with_points else None
    return vectors(draws, "cells", density.reported), points, {name: values[:, kept] for name, values in found.items()}
