"""How much memory there is, and how to reuse it."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

_BLOCK, _GAP = 120_000, 56_000_000  # bytes. Larger blocks than these are mapped one by one


def memory() -> int:
    """The bytes of memory that the machine, or this Linux container, has."""
    import psutil

    total = psutil.virtual_memory().total
    with suppress(OSError, ValueError):
        total = min(total, int(Path("/sys/fs/cgroup/memory.max").read_bytes()))
    return total


@contextmanager
def reusing_memory() -> Iterator[None]:
    """A context in which short-lived arrays reuse each other's memory.

    Dask's workers tell glibc to give freed memory back at once, and each new array then costs more in page faults than
    in arithmetic. Small blocks that are freed below one that is kept leave a gap, which it fills before it asks for
    more. Under any other allocator this does nothing.
    """
    blocks = [np.empty(_BLOCK, np.uint8) for _ in range(_GAP // _BLOCK)]
    del blocks[:-1]
    yield
