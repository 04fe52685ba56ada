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
from pmglm.compiler.program import Density
from pmglm.inference.progress import Progress

# nutpie's statistics, under the names that ArviZ and PyMC give them
_STATISTICS = {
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
        size, reported, table = self.density.size, self.density.reported, self.density.table.ctypes.data
        model = _lib.PyMcModel(
            _lib.LogpFunc(machine.run().address, table, self),
            _lib.ExpandFunc(size, reported, machine.report().address, table, self),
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
    walled: bool,
    **options: Any,
) -> tuple[Floats, Mapping[str, np.ndarray]]:
    """The reported cells, chains x draws x cells, and the statistics of each draw. Options are nutpie's.

    If the density is `walled`, a trajectory that steps where it is 0 has not diverged. NUTS stops there and
    chooses among the points before, as it should, and no mass lies beyond.
    """
    draws, statistics = _finished(_Pointers(None, density, start), progress, tune=tune, **options).get_arrow_trace()
    kept = slice(tune + thin - 1, None, thin)
    cells = np.stack(
        [
            pyarrow.array(chain.column("cells")).flatten().to_numpy().reshape(-1, density.reported)[kept]
            for chain in draws
        ]
    )
    found = {
        ours: np.stack([chain.column(theirs).to_numpy() for chain in statistics])
        for theirs, ours in _STATISTICS.items()
    }
    if walled:
        found["diverging"] &= np.stack(
            [pyarrow.array(chain.column("divergence_energy_error")).is_valid() for chain in statistics]
        )
    found["diverging"][:, kept] = found["diverging"][:, tune:].reshape(len(cells), -1, thin).any(axis=2)
    return cells, {name: values[:, kept] for name, values in found.items()}
