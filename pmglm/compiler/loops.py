"""Short loops over raw memory. Their sums may be reordered, so that they vectorise."""

from typing import Any

from numba.extending import register_jitable

from pmglm.compiler.native import BARE

FAST = {**BARE, "fastmath": {"reassoc", "contract", "nsz"}}


@register_jitable(**FAST)
def sum_of(a: Any, count: int) -> float:
    total = 0.0
    for i in range(count):
        total += a[i]
    return total


@register_jitable(**FAST)
def dot(a: Any, b: Any, count: int) -> float:
    total = 0.0
    for i in range(count):
        total += a[i] * b[i]
    return total


@register_jitable(**FAST)
def add_multiple(out: Any, factor: float, a: Any, count: int) -> None:
    """out += factor * a."""
    for i in range(count):
        out[i] += factor * a[i]
