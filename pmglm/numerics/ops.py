"""The functions that densities are written in. Each takes numbers, arrays, tensors or traced expressions.

`where` computes both of its branches. On arrays, call densities under `np.errstate(all="ignore")`.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from pmglm.arrays import Real
from pmglm.numerics.expression import Expr, apply

LOG_ROOT_2PI = 0.5 * math.log(2 * math.pi)


@np.errstate(divide="ignore")
def _log1mexp(x: Real) -> Real:
    return np.where(x < -math.log(2), np.log1p(-np.exp(x)), np.log(-np.expm1(x)))


def _normal_hazard(x: Real) -> Real:
    return math.sqrt(2 / math.pi) / special.erfcx(x / math.sqrt(2))


_ON_ARRAYS: dict[str, Callable[..., Real]] = {
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "softplus": lambda x: np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x))),
    "log1mexp": _log1mexp,
    "ndtr": special.ndtr,
    "log_ndtr": special.log_ndtr,
    "normal_hazard": _normal_hazard,
    "gammaln": special.gammaln,
    "digamma": special.digamma,
    "lookup": lambda table, place: table.values[np.where(place > 0, place, 0).astype(np.intp)],
    "chain": lambda a, b: np.where(a == 0, 0.0, a * b),
}


def on_arrays(op: str) -> Callable[..., Real]:
    """The NumPy or SciPy function of this name."""
    return _ON_ARRAYS.get(op) or getattr(np, op)


def _on_tensors(op: str) -> Callable[..., Real]:
    import pymc as pm
    import pytensor.tensor as pt

    renamed = {
        "equal": pt.eq,
        "lookup": lambda table, place: pt.constant(table.values)[pt.where(place > 0, place, 0).astype("int64")],
        "ndtr": lambda x: 0.5 * pt.erfc(-x / math.sqrt(2)),
        "log_ndtr": lambda x: pm.logcdf(pm.Normal.dist(), x),
    }
    return renamed.get(op) or getattr(pt, op)


def is_tensor(value: Any) -> bool:
    """Whether the value is a PyTensor variable, decided without importing PyTensor."""
    return hasattr(value, "owner")


def _function(op: str, doc: str) -> Callable[..., Real]:
    def function(*args: Real) -> Real:
        if any(isinstance(arg, Expr) for arg in args):
            return apply(op, *args)
        return (_on_tensors(op) if any(map(is_tensor, args)) else on_arrays(op))(*args)

    function.__name__, function.__doc__ = op, doc
    return function


where = _function("where", "The second argument where the first holds, else the third.")
equal = _function("equal", "Whether two values are equal.")
sqrt = _function("sqrt", "The square root.")
exp = _function("exp", "The exponential.")
expm1 = _function("expm1", "exp(x) - 1.")
log = _function("log", "The natural logarithm.")
log1p = _function("log1p", "log(1 + x).")
sigmoid = _function("sigmoid", "1 / (1 + exp(-x)).")
softplus = _function("softplus", "log(1 + exp(x)).")
log1mexp = _function("log1mexp", "log(1 - exp(x)), for x <= 0.")
arctan = _function("arctan", "The inverse tangent.")
ndtr = _function("ndtr", "The standard normal CDF.")
log_ndtr = _function("log_ndtr", "The log of the standard normal CDF.")
gammaln = _function("gammaln", "The log of the gamma function, for x > 0.")
lookup = _function("lookup", "A `Table`'s entry at the whole part of a place within it; for NaN, its first.")


def logaddexp(a: Real, b: Real) -> Real:
    """log(exp(a) + exp(b))."""
    return where(a > b, a, b) + softplus(-abs(a - b))


def times(count: Real, log_value: Real) -> Real:
    """`count * log_value`, taken as 0 where the count is 0 even if the logarithm is infinite."""
    return where(equal(count, 0), 0.0, count * log_value)


STIRLING_FROM = 8
"""Stirling's series is accurate to rounding from here up."""


def stirling_remainder(x: Real) -> Real:
    """log Gamma(x) - (x - 1/2) log x + x - log(2 pi) / 2, for x >= STIRLING_FROM."""
    r = 1 / x
    total = 0.0
    for term in (-3617 / 122400, 1 / 156, -691 / 360360, 1 / 1188, -1 / 1680, 1 / 1260, -1 / 360, 1 / 12):
        total = total * (r * r) + term
    return total * r


def rising(x: Real) -> Real:
    """x (x + 1) ... (x + 7): the factor by which Gamma(x + STIRLING_FROM) exceeds Gamma(x)."""
    pair = x * (x + 7)
    return pair * (pair + 6) * ((pair + 10) * (pair + 12))


def log_rising_ratio(a: Real, k: Real) -> Real:
    """log[Gamma(a + k) / (Gamma(a) a^k)], which tends to 0 as `a` grows and stays accurate as it does."""
    small = a < STIRLING_FROM
    b = where(small, a + STIRLING_FROM, a)
    large = (b + k - 0.5) * log1p(k / b) - k + (stirling_remainder(b + k) - stirling_remainder(b))
    low = where(small, a, 1.0)
    return large + where(small, k * log(b / low) - log(rising(low + k) / rising(low)), 0.0)
