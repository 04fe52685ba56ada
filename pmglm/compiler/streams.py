"""Compiled loops over random numbers, which release the GIL.

The numbers are SplitMix64's (Steele, Lea and Flood, 2014). Its n-th is a function of a key and n alone, so
many are made at once. Each call takes a new key from the NumPy generator that it is given.
"""

import ctypes
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.extending import register_jitable

from pmglm.arrays import Floats
from pmglm.compiler.native import BARE, native
from pmglm.compiler.pointers import DOUBLES, shifted

_RUN = 64  # elements that are searched together, until the last of them has its count


@register_jitable(**BARE)
def uniform(key: Any, n: int) -> float:
    z = key + np.uint64(n) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return (np.int64((z ^ (z >> np.uint64(31))) >> np.uint64(12)) + 0.5) * 2.0**-52


def fill(key: Any, size: int, out: Any) -> None:
    """Uniform numbers, strictly between 0 and 1."""
    for i in range(size):
        out[i] = uniform(key, i)


def toss(key: Any, size: int, p: Any) -> None:
    """Replace each probability by 1 with that probability, and otherwise by 0."""
    for i in range(size):
        p[i] = 1.0 if uniform(key, i) < p[i] else 0.0


def search(key: Any, size: int, masses: Any, a: Any, b: Any, work: Any) -> None:
    """Replace each Pr(0) by a count, where Pr(k + 1) = Pr(k) (a + b k) / (k + 1 + work[0]), by inversion.

    A Pr(0) that is not above 0 is replaced by -1.
    """
    first, left, mass = work[0], shifted(work, _RUN), shifted(work, 2 * _RUN)
    for start in range(0, size, _RUN):
        count, y, a_run, b_run = (min(_RUN, size - start), shifted(masses, start), shifted(a, start), shifted(b, start))
        for i in range(count):
            left[i], mass[i] = uniform(key, start + i), y[i]
            y[i] = 0.0 if y[i] > 0 else -1.0
        k, unsettled = 0.0, 1
        while unsettled:
            unsettled, share = 0, 1 / (k + 1 + first)
            for i in range(count):
                further = (left[i] > mass[i]) & (mass[i] > 1e-200)
                left[i] -= mass[i]
                mass[i] = mass[i] * (a_run[i] + b_run[i] * k) * share if further else 0.0
                y[i] += 1.0 if further else 0.0
                unsettled += further
            k += 1


def workspace(first: int) -> Floats:
    """`search`'s last argument, for counts that start at `first`."""
    return np.full(3 * _RUN, float(first))


@functools.cache
def _compiled(loop: Callable[..., None], arrays: int) -> Callable[..., None]:
    signature = types.void(types.uint64, types.int64, *[DOUBLES] * arrays)
    code = native(loop.__name__, signature, lambda: loop)
    return ctypes.CFUNCTYPE(None, ctypes.c_uint64, ctypes.c_int64, *[ctypes.c_void_p] * arrays)(code.address)


def run(loop: Callable[..., None], rng: np.random.Generator, *arrays: Floats) -> Floats:
    """Run one of the loops above on contiguous arrays, and return the first, which it overwrites."""
    assert all(array.flags.c_contiguous and array.dtype == np.float64 for array in arrays)
    key = int(rng.bit_generator.random_raw())
    _compiled(loop, len(arrays))(key, arrays[0].size, *(array.ctypes.data for array in arrays))
    return arrays[0]
