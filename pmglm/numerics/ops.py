"""The functions that densities are written in. Each takes numbers, arrays, tensors or traced expressions.

`where` computes both of its branches. On arrays, call densities under `np.errstate(all="ignore")`.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import special

from pmglm.arrays import Real
from pmglm.numerics.expression import Expr, Terms, apply, summed, symbol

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
    "held": lambda x: x,
    "chain": lambda a, b: np.where(a == 0, 0.0, a * b),
}


def on_arrays(op: str) -> Callable[..., Real]:
    """The NumPy or SciPy function of this name."""
    return _ON_ARRAYS.get(op) or getattr(np, op)


def _on_tensors(op: str) -> Callable[..., Real]:
    import pymc as pm
    import pytensor.tensor as pt
    from pytensor.gradient import disconnected_grad

    renamed = {
        "equal": pt.eq,
        "rint": pt.round,
        "held": disconnected_grad,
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
rint = _function("rint", "The nearest whole number. It has no derivative, so its argument must be `held`.")
held = _function("held", "The value itself, which derivatives take for a constant.")


def series(terms: Callable[..., Sequence[Real]], count: Real, *operands: Real) -> list[Real]:
    """For each result of `terms(j, *operands)`, its sum over j = 0, 1, ... below `count`, which may differ by row.

    `terms` reads nothing but its arguments. A count that is NaN is taken for 0. In a kernel this is a loop, which runs
    for as long as any of a few neighbouring rows needs it.
    """
    if any(isinstance(x, Expr) for x in (count, *operands)):
        symbols = [symbol(f"series' argument {k}") for k in range(1 + len(operands))]
        return summed(Terms(symbols, terms(*symbols)), count, operands)
    if any(map(is_tensor, (count, *operands))):
        import pytensor.tensor as pt

        most = held(pt.max(pt.where(count > 1, count, 1.0)))
        j = pt.shape_padright(pt.arange(most, dtype="float64"), max(pt.as_tensor(x).ndim for x in (count, *operands)))
        return [pt.where(j < count, term, 0.0).sum(axis=0) for term in terms(j, *operands)]
    sums = [np.where(count > 0, term, 0.0) for term in terms(0.0, *operands)]
    for j in np.arange(1.0, np.max(count, where=np.greater(count, 1), initial=1)):
        sums = [total + np.where(j < count, term, 0.0) for total, term in zip(sums, terms(j, *operands), strict=True)]
    return sums


def maximum(a: Real, b: Real) -> Real:
    """The greater."""
    return where(a < b, b, a)


def minimum(a: Real, b: Real) -> Real:
    """The lesser."""
    return where(a > b, b, a)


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


def stirling_error(x: Real) -> Real:
    """`stirling_remainder` for any x > 0."""
    small = minimum(x, STIRLING_FROM)
    direct = gammaln(small) - (small - 0.5) * log(small) + small - LOG_ROOT_2PI
    return where(x < STIRLING_FROM, direct, stirling_remainder(maximum(x, STIRLING_FROM)))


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


def log_rising_ratio_from_log(log_a: Real, k: Real) -> Real:
    """`log_rising_ratio` from log a. For a tiny a, Gamma(a + k) / Gamma(a) is proportional to a."""
    kept = where(log_a < -100, -100.0, log_a)
    return log_rising_ratio(exp(kept), k) + where(k > 1, (k - 1) * (kept - log_a), 0.0)
