"""Spreading work over the cores, and keeping BLAS off those that our own threads use."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import batched

import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that the controller finds it)
from threadpoolctl import ThreadpoolController

_BLAS = ThreadpoolController().select(user_api="blas")
_LOWERING = threading.Lock()


def available_cores() -> int:
    """The cores that this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def serial_blas() -> Iterator[None]:
    """A context in which BLAS uses only the thread that calls it, so that its sums do not depend on the cores.

    The setting may be the whole process's, and threadpoolctl lets only the thread that lowered it raise it. So a
    context touches only the libraries that it finds on several threads, and contexts may end in any order.
    """
    with ExitStack() as stack:
        with _LOWERING:
            threaded = [library["filepath"] for library in _BLAS.info() if library["num_threads"] != 1]
            stack.enter_context(_BLAS.select(filepath=threaded).limit(limits=1))
        yield


def in_parallel[A, B](function: Callable[[A], B], items: Sequence[A], cores: int | None = None) -> Iterator[B]:
    """The function of each item, in order, computed on threads a batch at a time.

    Between batches nothing runs and BLAS is as it was, since the reader may never ask for the rest.
    """
    cores = min(cores or available_cores(), len(items))
    if cores <= 1:
        yield from map(function, items)
        return
    with ThreadPoolExecutor(cores) as pool:
        for batch in batched(items, 8 * cores):
            with serial_blas():
                results = list(pool.map(function, batch))
            yield from results
