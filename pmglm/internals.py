"""What pmglm assumes of the internals of Numba, nutpie and PyTensor, and the checks that those still hold.

A wrong guess about a C pointer ends the process, so each check runs before the first pointer that rests on it is used.
`require` checks names and arguments. What cannot be read off a name is checked where it is first seen:

    Numba     a compiled function has a C wrapper with just our arguments, at an address    compiler/native.py
              a named tuple of numbers and pointers is laid out as one word a field         compiler/records.py
    PyTensor  `vm.jit_fn` is a Numba function, which gives a tuple of the graph's outputs   compiler/tensors.py
    nutpie    how it calls our C functions, its settings, and the layout of its raw trace   `rehearse_nutpie`
"""

import ctypes
import functools
import inspect
import pkgutil
from collections.abc import Callable
from importlib import import_module
from importlib.metadata import requires
from typing import Any

import numpy as np

from pmglm.errors import PmglmError

# By library, each object that we use. If we call it, the arguments that we pass by position: by their names where a
# change of order would go unnoticed, and otherwise as "_".
ASSUMED: dict[str, dict[str, str | None]] = {
    "numba": {
        "numba.core.ccallback:CFunc": "_ _ _ _",
        "numba.core.ccallback:CFunc._compile_uncached": "_",
        "numba.core.codegen:JITCPUCodegen.magic_tuple": "_",
        "numba.core.codegen:JITCPUCodegen.unserialize_library": "_ _",
        "numba.core.codegen:JITCodeLibrary.get_defined_functions": "_",
        "numba.core.codegen:JITCodeLibrary.get_pointer_to_function": "_ _",
        "numba.core.codegen:JITCodeLibrary.has_dynamic_globals": None,
        "numba.core.codegen:JITCodeLibrary.serialize_using_object_code": "_",
        "numba.core.compiler:CompileResult._rebuild": None,
        "numba.core.compiler:CompileResult._reduce": "_",
        "numba.core.compiler_lock:global_compiler_lock": None,
        "numba.core.cpu:CPUTargetOptions._nrt": None,
        "numba.core.funcdesc:FunctionDescriptor.llvm_cfunc_wrapper_name": None,
        "numba.core.registry:cpu_target.target_context.codegen": "",
        "numba.core.serialize:dumps": "_",
    },
    "nutpie": {
        "nutpie._lib:LogpFunc": "ptr user_data_ptr keep_alive",
        "nutpie._lib:ExpandFunc": "dim expanded_dim ptr user_data_ptr keep_alive",
        "nutpie._lib:PyVariable.new_variables": "names item_types shapes dim_sizes dims",
        "nutpie._lib:PyMcModel": "density expand variables dim dim_sizes coords init_func transform_adapter",
        "nutpie._lib:PySampler.from_pymc": "settings cores model _ _ _ _",
    },
    "pytensor": {
        "pytensor.compile.mode:get_default_mode": "",
        "pytensor.graph.op:HasInnerGraph": None,
        "pytensor.graph.traversal:toposort": "_",
        "pytensor.link.numba.linker:NumbaLinker": None,
        "pytensor.tensor.sharedvar:TensorSharedVariable": None,
    },
}


def changed(library: str, what: str) -> PmglmError:
    """The refusal of a library whose internals are not as assumed."""
    supported = next(line for line in requires("pmglm") or () if line.startswith(library))
    meanwhile = " Until then, fit(sampler='pymc', nuts_sampler='pymc') does without it." * (library == "nutpie")
    return PmglmError(
        f"pmglm cannot use {library} {import_module(library).__version__}, whose internals have changed: {what}. "
        f'Upgrade pmglm, or install another version within "{supported}".{meanwhile}'
    )


@functools.cache
def require(library: str) -> None:
    """Refuse a library that lacks one of the `ASSUMED` objects, or in which one takes other arguments."""
    import_module(library)
    for name, arguments in ASSUMED[library].items():
        try:
            found = pkgutil.resolve_name(name)
        except (ImportError, AttributeError) as error:
            raise changed(library, f"it has no {name.replace(':', '.')}") from error
        if arguments is not None and not takes(found, arguments.split()):
            raise changed(library, f"{name.replace(':', '.')} takes other arguments")


def takes(function: Any, names: list[str]) -> bool:
    """Whether the function can be given just these arguments by position, where "_" stands for any name."""
    try:
        bound = inspect.signature(function).bind(*names)
    except (TypeError, ValueError):
        return False
    return all(ours in ("_", theirs) for theirs, ours in zip(bound.arguments, names, strict=False))


_WORD = ctypes.c_int64
_TOKEN = 0x5EED  # stands for the address of a program, and is never followed


def rehearse_nutpie(run: Callable[..., Any], draws: int) -> None:
    """Refuse a nutpie by which `run` cannot take this many draws of a standard normal, given as C functions.

    These functions are Python's, and follow no pointer until the other arguments are where they should be. Each pointer
    is to one number, so that pointers in another order give a wrong trace and nothing worse.
    """

    def number(address: int) -> ctypes.c_double:
        return ctypes.c_double.from_address(address)

    @ctypes.CFUNCTYPE(*[_WORD] * 6)
    def log_density(size: int, point: int, gradient: int, height: int, token: int) -> int:
        if (size, token) != (1, _TOKEN) or min(point, gradient, height) <= _TOKEN:
            return -1
        x = number(point).value
        number(gradient).value, number(height).value = -x, 7 - x * x / 2
        return 0

    @ctypes.CFUNCTYPE(*[_WORD] * 6)
    def report(size: int, reported: int, point: int, out: int, token: int) -> int:
        if (size, reported, token) != (1, 1, _TOKEN) or min(point, out) <= _TOKEN:
            return -1
        number(out).value = number(point).value + 3
        return 0

    functions = (log_density, report)
    try:
        cells, points, statistics = run(*(_WORD.from_buffer(f).value for f in functions), _TOKEN, functions)
        x, reported, heights = (np.reshape(found, draws) for found in (points, cells, statistics["lp"]))
    except Exception as error:
        raise changed("nutpie", f"a trial run failed ({error!r})") from error
    if not (np.allclose(reported, x + 3) and np.allclose(heights, 7 - x * x / 2)):
        raise changed("nutpie", "a trial run gave wrong draws")
