"""Kernels from PyTensor graphs, for the densities that only PyMC knows."""

import functools
import hashlib
import threading
import uuid
import warnings
from collections.abc import Callable, Mapping, Sequence
from importlib.metadata import version
from typing import Any

import numba
import numpy as np

from pmglm import internals
from pmglm.arrays import Floats, Real
from pmglm.compiler.kernel import SIGNATURE, Kernel
from pmglm.compiler.native import native
from pmglm.compiler.vector import TILE
from pmglm.errors import PmglmError

type Graph = Callable[[Sequence[Real], dict[str, Real]], Real]
"""From vectors for the variables and for the named data, to the vector of log densities."""


def tensor_kernel(description: str | None, graph: Graph, variables: int, data: tuple[str, ...]) -> Kernel:
    """A kernel that gives an elementwise log density and its derivatives by each variable.

    A description must differ wherever the graph does: the graph is then built only if no kernel is stored.
    Without one, the graph is built and serves as its own description.
    """
    inputs, outputs = variables + len(data), 1 + variables

    @functools.cache
    def built() -> tuple[Real, list[Real], Real]:
        import pytensor.tensor as pt

        internals.require("pytensor")
        given = pt.dmatrix("inputs")
        rows = [given[k] for k in range(inputs)]
        return given, rows, _frozen(graph(rows[:variables], dict(zip(data, rows[variables:], strict=True))))

    def make() -> Callable[[int, Any], None]:
        import pytensor.tensor as pt
        from pymc.pytensorf import compile as compile_graph

        given, rows, log_density = built()
        slopes = pt.grad(log_density.sum(), rows[:variables], disconnected_inputs="ignore")
        compiled = compile_graph([given], [pt.stack([log_density, *slopes])], mode="NUMBA")
        function = _numba_function(compiled)

        def kernel(count: int, tile: Any) -> None:
            runs = numba.carray(tile, (inputs + outputs, TILE))
            runs[inputs:, :count] = np.nan
            try:
                (results,) = function(runs[:inputs, :count].copy())
            except Exception:
                return
            if results.shape != (outputs, count):
                return
            for k in range(outputs):
                for i in range(count):
                    runs[inputs + k, i] = results[k, i]

        return kernel

    description = description or fingerprint([built()[0]], [built()[2]])
    key = repr((description, variables, data, version("pymc"), version("pytensor"), np.__version__))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", numba.NumbaWarning)
        code = native(key, SIGNATURE, make, allocates=True)
    return Kernel(code, outputs, lambda columns: [columns[name] for name in data])


def _numba_function(compiled: Any) -> Any:
    """What PyTensor has made of a graph from one matrix to one matrix, for other compiled code to call."""
    function: Any = getattr(getattr(compiled, "vm", None), "jit_fn", None)
    if not numba.extending.is_jitted(function) or not internals.takes(function.py_func, ["_"]):
        raise internals.changed("pytensor", "a compiled graph holds no Numba function of its inputs")
    result = numba.typeof(function).get_call_type(function.typingctx, (numba.float64[:, ::1],), {}).return_type
    if not isinstance(result, numba.types.BaseTuple) or [getattr(item, "ndim", 0) for item in result] != [2]:
        raise internals.changed("pytensor", "a compiled graph does not give a tuple of its outputs")
    return function


def require_linker() -> None:
    """Refuse, before PyMC is asked to compile a model, the setting under which it would fail obscurely."""
    internals.require("pytensor")
    from pytensor.compile.mode import get_default_mode
    from pytensor.link.numba.linker import NumbaLinker

    if numba.config.DISABLE_JIT and isinstance(get_default_mode().linker, NumbaLinker):
        raise PmglmError(
            "This model is sampled by PyMC, which cannot compile it while the environment variable "
            "NUMBA_DISABLE_JIT is set. Unset that, and start Python again."
        )


def _frozen(output: Real) -> Real:
    """The graph with its shared variables' present values as constants."""
    import pytensor.tensor as pt
    from pytensor.graph import graph_inputs, graph_replace
    from pytensor.tensor.sharedvar import TensorSharedVariable

    shared = [item for item in graph_inputs([output]) if isinstance(item, TensorSharedVariable)]
    return graph_replace(output, {item: pt.constant(item.get_value()) for item in shared}) if shared else output


def fingerprint(inputs: Sequence[Real], outputs: Sequence[Real]) -> str:
    """A digest of a graph's wiring, types, constants and operations, with the graphs inside those.

    Anything whose behaviour cannot be read off in full, such as a user's own Op, makes the digest unique.
    """
    from pytensor.graph.basic import Constant
    from pytensor.graph.traversal import toposort

    names = {variable: f"input {k} {variable.type}" for k, variable in enumerate(inputs)}

    def name(variable: Real) -> str:
        if variable in names:
            return names[variable]
        return f"{variable.type} {_describe(variable.data)}" if isinstance(variable, Constant) else _unique()

    steps: list[object] = []
    for node in toposort(outputs, blockers=inputs):
        steps.append((_describe(node.op), [name(item) for item in node.inputs]))
        names |= {item: f"step {len(steps)}.{k} {item.type}" for k, item in enumerate(node.outputs)}
    return hashlib.sha256(repr((steps, [name(item) for item in outputs])).encode()).hexdigest()


def _unique() -> str:
    return uuid.uuid4().hex


def _describe(item: Any) -> str:
    from pytensor.graph.op import HasInnerGraph, Op
    from pytensor.scalar import ScalarOp

    if isinstance(item, np.ndarray | np.generic) and item.dtype != object:
        return f"{item.dtype} {item.shape} {hashlib.sha256(item.tobytes()).hexdigest()}"
    if isinstance(item, tuple | list):
        return repr([_describe(part) for part in item])
    if isinstance(item, Mapping):
        return _describe(list(item.items()))
    kind = type(item)
    if kind in (bool, int, float, str, slice, type, type(None)):
        return repr(item)
    if not isinstance(item, Op) or kind.__module__.partition(".")[0] not in ("pytensor", "pymc"):
        return _unique()
    inner = getattr(item, "fgraph", None)
    if inner is None and isinstance(item, HasInnerGraph):
        return _unique()
    if not (hasattr(item, "__props__") or isinstance(item, ScalarOp)):
        return _unique()
    settings = [getattr(item, name) for name in getattr(item, "__props__", ())]
    inside = "" if inner is None else fingerprint(inner.inputs, inner.outputs)
    return f"{kind.__module__}.{kind.__qualname__} {item} {_describe(settings)} {inside}"


def array_function(graph: Callable[..., Real], names: tuple[str, ...]) -> Callable[..., Floats]:
    """An elementwise graph of named vectors, maybe random, as a function `(arrays by name, shape, rng)`.

    It compiles nothing, and any thread may call it.
    """
    import pytensor.tensor as pt
    from pymc.pytensorf import compile as compile_graph
    from pymc.pytensorf import find_rng_nodes, reseed_rngs

    inputs = {name: pt.dvector(name) for name in names}
    output = _frozen(graph(**inputs))
    function = compile_graph(list(inputs.values()), output, mode="FAST_COMPILE", on_unused_input="ignore")
    generators, lock = find_rng_nodes([output]), threading.Lock()

    def call(arrays: Mapping[str, Real], shape: tuple[int, ...], rng: np.random.Generator | None) -> Floats:
        flat = [np.broadcast_to(arrays[name], shape).astype(float).ravel() for name in names]
        with lock:
            if rng is not None:
                reseed_rngs(generators, int(rng.integers(2**63)))
            return np.array(function(*flat), dtype=float).reshape(shape)

    return call
