"""Spreading work over the cores, and keeping BLAS off those that our own threads use."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that the controller finds it)
from threadpoolctl import ThreadpoolController

_CONTROLLER = ThreadpoolController()


def available_cores() -> int:
    """The cores that this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def serial_blas() -> Iterator[None]:
    """A context in which BLAS uses only the thread that calls it, so that its sums do not depend on the cores."""
    with _CONTROLLER.limit(limits=1, user_api="blas"):
        yield


def in_parallel[A, B](function: Callable[[A], B], items: Sequence[A], cores: int | None = None) -> Iterator[B]:
    """The function of each item, in order, computed on threads that run only a little ahead of the reader."""
    cores = min(cores or available_cores(), len(items))
    if cores <= 1:
        yield from map(function, items)
        return
    with serial_blas(), ThreadPoolExecutor(cores) as pool:
        ahead: deque[Future[B]] = deque()
        for item in items:
            ahead.append(pool.submit(function, item))
            if len(ahead) > 2 * cores:
                yield ahead.popleft().result()
        yield from (future.result() for future in ahead)
