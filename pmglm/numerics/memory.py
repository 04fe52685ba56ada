"""How much memory there is."""

from contextlib import suppress
from pathlib import Path


def memory() -> int:
    """The bytes of memory that the machine, or this Linux container, has."""
    import psutil

    total = psutil.virtual_memory().total
    with suppress(OSError, ValueError):
        total = min(total, int(Path("/sys/fs/cgroup/memory.max").read_bytes()))
    return total
