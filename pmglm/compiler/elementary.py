"""Special functions in terms of arithmetic and selection alone, so that many rows go through at once.

Each is within a few ulp of SciPy's, tails included; `gammaln` and `digamma` are so in absolute terms
near their zeros. Functions of the same argument are written to share their costly steps.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import special

from pmglm.arrays import Floats, Real
from pmglm.compiler.derivatives import gradient
from pmglm.numerics.expression import Expr, Terms, apply, in_order, interpret, lift, summed, symbol
from pmglm.numerics.ops import LOG_ROOT_2PI, STIRLING_FROM, equal, rising, stirling_remainder, where

# log 2 in two parts, the first so short that its product with any exponent is exact
_LOG2_HIGH, _LOG2_LOW = 6.93147180369123816490e-01, 1.90821492927058770002e-10
_ERFCX_SHIFT = 3.75


def _polynomial(x: Expr, coefficients: Sequence[Real]) -> Expr:
    """Estrin's scheme, lowest coefficient first: its steps can run side by side, unlike Horner's."""
    terms = list(coefficients)
    while len(terms) > 1:
        terms = [terms[i] + terms[i + 1] * x if i + 1 < len(terms) else terms[i] for i in range(0, len(terms), 2)]
        x = x * x
    return terms[0]


def _fitted(function: Callable[[Floats], Floats], degree: int) -> list[float]:
    """Power-series coefficients on [-1, 1], by least squares on enough Chebyshev points to average out rounding."""
    points = np.cos(np.pi * (np.arange(4096) + 0.5) / 4096)
    basis = np.polynomial.chebyshev.chebvander(points, degree)
    series, values = np.zeros(degree + 1), function(points)
    for _ in range(2):
        series += np.linalg.lstsq(basis, values - basis @ series, rcond=None)[0]
    return np.polynomial.chebyshev.cheb2poly(series).tolist()


def _reduced(x: Expr) -> tuple[Expr, Expr, Expr]:
    """exp(x) as (1 + small) * a * b, where a and b are powers of two: two, so that subnormals come out right."""
    x = where(x < -746.0, -746.0, where(x > 710.0, 710.0, x))
    k = apply("rint", x * (1 / math.log(2)))
    r = (x - k * _LOG2_HIGH) - k * _LOG2_LOW
    small = r + (r * r) * _polynomial(r, [1 / math.factorial(i) for i in range(2, 14)])
    half = apply("rint", k * 0.5)
    return small, apply("exp2", half), apply("exp2", k - half)


def exp(x: Expr) -> Expr:
    small, a, b = _reduced(x)
    return (small * a + a) * b


def expm1(x: Expr) -> Expr:
    small, a, b = _reduced(x)
    return where(x > 40.0, exp(x), small * (a * b) + (a * b - 1))


def _log_of_ratio(s: Expr) -> Expr:
    """log[(1 + s) / (1 - s)] for |s| < 0.172."""
    return 2 * s + s * (s * s) * _polynomial(s * s, [2 / i for i in range(3, 23, 2)])


def log(x: Expr) -> Expr:
    tiny = x < 1e-300
    scaled = where(tiny, x * 2.0**100, x)
    mantissa = apply("mantissa", scaled)
    high = mantissa > math.sqrt(2)
    k = apply("exponent", scaled) + where(high, 1.0, 0.0) - where(tiny, 100.0, 0.0)
    mantissa = where(high, mantissa * 0.5, mantissa)
    value = k * _LOG2_HIGH + (_log_of_ratio((mantissa - 1) / (mantissa + 1)) + k * _LOG2_LOW)
    return where(x > 0, where(x < math.inf, value, x), where(equal(x, 0), -math.inf, math.nan))


def log1p(x: Expr) -> Expr:
    u = 1 + x
    return log(u) + where((u > 0) & (u < 1e17), (x - (u - 1)) / u, 0.0)


def _log1p_near(x: Expr) -> Expr:
    """log(1 + x) for x in [-1/2, 1], which needs no exponent taken apart."""
    high, low = x > math.sqrt(2) - 1, x < math.sqrt(0.5) - 1
    top = where(high, x - 1, where(low, 2 * x + 1, x))
    bottom = where(high, x + 3, where(low, 2 * x + 3, x + 2))
    return _log_of_ratio(top / bottom) + where(high, math.log(2), where(low, -math.log(2), 0.0))


def sigmoid(x: Expr) -> Expr:
    e = exp(-abs(x))
    return where(x < 0, e, 1.0) * (1 / (1 + e))


def softplus(x: Expr) -> Expr:
    return where(x < 0, 0.0, x) + _log1p_near(exp(-abs(x)))


def log1mexp(x: Expr) -> Expr:
    return where(x < -math.log(2), _log1p_near(-exp(x)), log(-expm1(x)))


def arctan(x: Expr) -> Expr:
    def ratio(t: Floats) -> Floats:
        root = np.sqrt((t + 1) / 2)
        return np.arctan(root) / root

    far = abs(x) > 1
    t = where(far, 1 / abs(x), abs(x))
    near = t * _polynomial(2 * (t * t) - 1, _fitted(ratio, 20))
    size = where(far, math.pi / 2 - near, near)
    return where(x < 0, -size, size)


def _scaled_tail(x: Expr) -> Expr:
    """Phi(-|x|) exp(x^2 / 2), by Shepherd and Laframboise's substitution, which leaves a smooth function."""

    def smooth(t: Floats) -> Floats:
        z = _ERFCX_SHIFT * (1 + t) / (1 - t)
        return (1 + 2 * z) * special.erfcx(z) / 2

    z = abs(x) * math.sqrt(0.5)
    t = 1 - 2 * _ERFCX_SHIFT / (z + _ERFCX_SHIFT)
    return _polynomial(t, _fitted(smooth, 24)) / (1 + 2 * z)


def _bell(x: Expr) -> Expr:
    return exp(-0.5 * (abs(x) * abs(x)))


def ndtr(x: Expr) -> Expr:
    tail = _scaled_tail(x) * _bell(x)
    return where(x < 0, tail, 1 - tail)


def log_ndtr(x: Expr) -> Expr:
    return where(x < 0, log(_scaled_tail(x)) - 0.5 * (x * x), _log1p_near(-(_scaled_tail(x) * _bell(x))))


def normal_hazard(x: Expr) -> Expr:
    top = where(x > 0, 1.0, _bell(x))
    return math.exp(-LOG_ROOT_2PI) * top / where(x > 0, _scaled_tail(x), 1 - _scaled_tail(x) * _bell(x))


def _stirling(x: Expr) -> Expr:
    small = x < STIRLING_FROM
    z = where(small, x + STIRLING_FROM, x)
    series = (z - 0.5) * apply("log", z) - z + LOG_ROOT_2PI + stirling_remainder(z)
    return series - apply("log", where(small, rising(x), 1.0))


def gammaln(x: Expr) -> Expr:
    return expand([_stirling(x)])[0]


def digamma(x: Expr) -> Expr:
    dummy = symbol("digamma's argument")
    return expand(gradient(_stirling(dummy), [dummy]), {dummy: x})[0]


def chain(adjoint: Expr, partial: Expr) -> Expr:
    return where(equal(adjoint, 0), 0.0, adjoint * partial)


def held(x: Expr) -> Expr:
    return x


_EXPANSIONS: dict[str, Callable[..., Expr]] = {
    function.__name__: function
    for function in (
        *(exp, expm1, log, log1p, sigmoid, softplus, log1mexp, arctan),
        *(ndtr, log_ndtr, normal_hazard, gammaln, digamma, chain, held),
    )
}


def expand(outputs: Sequence[Expr], known: dict[Expr, Expr] | None = None) -> list[Expr]:
    """The outputs with every special function written out, and the `known` expressions replaced.

    Series of the same count and operands, as a sum and its derivatives are, become one loop.
    """
    entries: dict[tuple[Expr, ...], list[Expr]] = {}
    for node in in_order(outputs):
        if node.op == "entry":
            entries.setdefault(node.args[0].args, []).append(node)
    loops = {
        key: Terms(own[0].args[0].payload.symbols, expand([e.args[0].payload.terms[e.payload] for e in own]))
        for key, own in entries.items()
    }

    def step(node: Expr, args: list[Any]) -> Any:
        if node.op in _EXPANSIONS:
            return lift(_EXPANSIONS[node.op](*args))
        if node.op == "series":
            return args
        if node.op == "entry":
            (sums,), (count, *operands) = node.args, args[0]
            return summed(loops[sums.args], count, operands)[entries[sums.args].index(node)]
        return apply(node.op, *args) if args else node

    return interpret(outputs, known or {}, step)
