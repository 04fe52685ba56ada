"""Short loops over raw memory. Their sums may be reordered, so that they vectorise."""

import math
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


@register_jitable(**FAST)
def log_product(values: Any, count: int) -> float:
    """The sum of logs, with one logarithm for many values. NaN if any is not positive."""
    total = 0.0
    for start in range(0, count, 16):
        product, least = 1.0, 1.0
        for i in range(start, min(start + 16, count)):
            product *= values[i]
            least = min(least, values[i])
        if 1e-290 < product < 1e290 and least > 0:
            total += math.log(product)
        else:
            for i in range(start, min(start + 16, count)):
                total += math.log(values[i])
    return total
