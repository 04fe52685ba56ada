"""NUTS on a compiled density. The only module that hands nutpie C pointers, through its internals."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import nutpie
import pyarrow
from nutpie import _lib
from nutpie.sample import CompiledModel

from pmglm.arrays import Floats
from pmglm.numerics import machine
from pmglm.numerics.program import Density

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


def run_chains(
    density: Density, start: Callable[[int], Floats], tune: int, walled: bool, thin: int = 1, **options: Any
) -> tuple[Floats, Mapping[str, np.ndarray]]:
    """The reported cells, chains x draws x cells, and the statistics of each draw. Options are nutpie's.

    If the density is `walled`, a trajectory that steps where it is 0 has not diverged. NUTS stops there and
    chooses among the points before, as it should, and no mass lies beyond.
    """
    sampler = nutpie.sample(
        _Pointers(None, density, start), tune=tune, blocking=False, return_raw_trace=True, **options
    )
    try:
        draws, statistics = sampler.wait().get_arrow_trace()
    except BaseException:  # Ctrl-C among them, on which nutpie would return the draws so far as if they were all
        sampler.cancel()
        raise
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
