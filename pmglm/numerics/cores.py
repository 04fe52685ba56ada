"""Spreading work over the cores, and keeping BLAS off those that our own threads use."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from itertools import batched

import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that the controller finds it)
from threadpoolctl import ThreadpoolController

_BLAS = ThreadpoolController().select(user_api="blas")
_LOWERING = threading.Lock()
_ON_ONE_CORE = ContextVar("on one core", default=False)


def available_cores() -> int:
    """The cores that this process may run on, or 1 within `on_one_core`."""
    if _ON_ONE_CORE.get():
        return 1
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


def on_one_core[**P, B](function: Callable[P, B], *arguments: P.args, **keywords: P.kwargs) -> B:
    """Call a function as the task of a scheduler that gives the other cores to other tasks."""
    token = _ON_ONE_CORE.set(True)
    try:
        with serial_blas():
            return function(*arguments, **keywords)
    finally:
        _ON_ONE_CORE.reset(token)


def on_executor[A, B](function: Callable[[A], B], items: Iterable[A], executor: Executor) -> list[B]:
    """The function of each item, each on one core. An error or an interrupt cancels those that have not started."""
    futures = []
    try:
        with serial_blas():  # if the workers are threads, the first to finish would raise it under the others
            for item in items:
                futures.append(executor.submit(on_one_core, function, item))
            return [future.result() for future in futures]
    finally:
        for future in futures:
            future.cancel()
