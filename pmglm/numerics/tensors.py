"""Kernels from PyTensor graphs, for the densities that only PyMC knows."""

import warnings
from collections.abc import Callable, Sequence
from importlib.metadata import version
from typing import Any

import numba
import numpy as np

from pmglm.arrays import Real
from pmglm.numerics.kernel import SIGNATURE, Kernel
from pmglm.numerics.native import native
from pmglm.numerics.vector import TILE

type Graph = Callable[[Sequence[Real], dict[str, Real]], Real]
"""From vectors for the variables and for the named data, to the vector of log densities."""


def tensor_kernel(description: str, graph: Graph, variables: int, data: tuple[str, ...]) -> Kernel:
    """A kernel that gives an elementwise log density and its derivatives by each variable.

    The description must differ wherever the graph does: the graph is built only if no kernel is stored.
    """
    inputs, outputs = variables + len(data), 1 + variables

    def make() -> Callable[[int, Any], None]:
        import pytensor.tensor as pt
        from pymc.pytensorf import compile as compile_graph

        given = pt.dmatrix("inputs")
        rows = [given[k] for k in range(inputs)]
        log_density = graph(rows[:variables], dict(zip(data, rows[variables:], strict=True)))
        slopes = pt.grad(log_density.sum(), rows[:variables], disconnected_inputs="ignore")
        function = compile_graph([given], [pt.stack([log_density, *slopes])], mode="NUMBA").vm.jit_fn

        def kernel(count: int, tile: Any) -> None:
            runs = numba.carray(tile, (inputs + outputs, TILE))
            runs[inputs:, :count] = np.nan
            try:
                (results,) = function(runs[:inputs, :count].copy())
            except Exception:
                return
            for k in range(outputs):
                for i in range(count):
                    runs[inputs + k, i] = results[k, i]

        return kernel

    key = repr((description, variables, data, version("pymc"), version("pytensor"), np.__version__))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", numba.NumbaWarning)
        code = native(key, SIGNATURE, make, allocates=True)
    return Kernel(code, outputs, lambda columns: [columns[name] for name in data])
