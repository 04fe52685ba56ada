"""How much memory there is."""

import os
from contextlib import suppress
from pathlib import Path


def memory() -> int:
    """The bytes of memory that the machine, or this container, has; 16 GB where the system does not say."""
    total = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") if hasattr(os, "sysconf") else 2**34
    with suppress(OSError, ValueError):
        total = min(total, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return total
