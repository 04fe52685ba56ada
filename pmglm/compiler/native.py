"""Compiled C functions, kept on disk between processes. The only module that knows Numba's internals.

A file's name is a digest of the function's description, this package's source, the libraries' versions and the
processor, so a file from anywhere else is never read. It is written whole under another name and then
renamed, and carries a checksum. Any trouble with the folder costs a compilation and nothing more.
"""

import contextlib
import functools
import hashlib
import os
import pickle
import sys
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import llvmlite
import numba
import platformdirs
from numba.core import serialize
from numba.core.ccallback import CFunc
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

from pmglm.internals import changed
from pmglm.numerics import expression, ops

# Functions that allocate nothing need no run-time support, so loading them does not start Numba's compiler.
BARE = {"_nrt": False, "error_model": "numpy"}

_CODEGEN = cpu_target.target_context.codegen()


@dataclass(frozen=True)
class Native:
    """A C function's address, and the library that keeps it alive."""

    address: int
    library: Any


_LOADED: dict[str, Native] = {}


def _found(library: Any, name: str) -> Native:
    if not (address := library.get_pointer_to_function(name)):
        raise changed("numba", "a compiled function has no address")
    return Native(address, library)


def cache_folder() -> Path:
    """`PMGLM_CACHE_DIR`, or else the user's cache folder."""
    return Path(os.environ.get("PMGLM_CACHE_DIR") or platformdirs.user_cache_dir("pmglm"))


@functools.cache
def _surroundings() -> str:
    sources = [*sorted(Path(__file__).parent.glob("*.py")), Path(ops.__file__), Path(expression.__file__)]
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
    return repr((digest, sys.version, numba.__version__, llvmlite.__version__, _CODEGEN.magic_tuple()))


def _read(path: Path, allocates: bool) -> Native | None:
    try:
        content = path.read_bytes()
    except OSError:
        return None
    if hashlib.sha256(path.name.encode() + content[32:]).digest() != content[:32]:
        return None
    name, state = pickle.loads(content[32:])
    if allocates:  # it may call back into Python, for which it needs the objects that were stored with it
        library = CompileResult._rebuild(cpu_target.target_context, *state).library
    else:
        library = _CODEGEN.unserialize_library(state)
    return _found(library, name)


def _write(path: Path, content: bytes) -> None:
    temporary = path.with_name(uuid.uuid4().hex)
    with contextlib.suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            temporary.write_bytes(hashlib.sha256(path.name.encode() + content).digest() + content)
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)


@contextlib.contextmanager
def _compiler_on() -> Iterator[None]:
    """Set aside `NUMBA_DISABLE_JIT`, which is for debugging other code: ours has no meaning as plain Python."""
    disabled, numba.config.DISABLE_JIT = numba.config.DISABLE_JIT, 0
    try:
        yield
    finally:
        numba.config.DISABLE_JIT = disabled


def _compile(path: Path, signature: Any, source: Any, allocates: bool) -> Native:
    source.__qualname__ = f"pmglm_{path.stem}"  # symbols are global to a process, so each needs its own name
    function: Any = CFunc(source, (signature.args, signature.return_type), {}, {} if allocates else BARE)
    result = function._compile_uncached()
    name, library = result.fndesc.llvm_cfunc_wrapper_name, result.library
    if [len(list(f.arguments)) for f in library.get_defined_functions() if f.name == name] != [len(signature.args)]:
        raise changed("numba", "a compiled function has no C wrapper that takes just its arguments")
    if not library.has_dynamic_globals:  # those are addresses that mean nothing to another process
        _write(path, serialize.dumps((name, result._reduce() if allocates else library.serialize_using_object_code())))
    return _found(library, name)


def native(description: str, signature: Any, make: Callable[[], Any], allocates: bool = False) -> Native:
    """The Python function that `make()` returns, as a C function. `make` is called only if none is stored.

    The description must differ wherever the function does, short of what `_surroundings` covers.
    """
    key = hashlib.sha256((description + _surroundings()).encode()).hexdigest()[:40]
    with global_compiler_lock, _compiler_on():
        if key not in _LOADED:
            if allocates:
                cpu_target.target_context.refresh()
            path = cache_folder() / f"{key}.bin"
            _LOADED[key] = _read(path, allocates) or _compile(path, signature, make(), allocates)
        return _LOADED[key]
