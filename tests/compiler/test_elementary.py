import numpy as np
import pytest
from scipy import special

from pmglm.compiler.derivatives import gradient
from pmglm.compiler.kernel import compile_kernel
from pmglm.numerics import ops
from pmglm.numerics.expression import symbol

mpmath = pytest.importorskip("mpmath")
X = symbol("x")
RNG = np.random.default_rng(0)
SIZES = np.concatenate([10 ** RNG.uniform(-300, 300, 2000), 10 ** RNG.uniform(-3, 3, 20000)])
LINE = np.concatenate([SIZES, -SIZES, [0.0]])

# function: (reference, its derivative, points)
CASES = {
    ops.exp: (np.exp, np.exp, LINE),
    ops.expm1: (np.expm1, np.exp, LINE),
    ops.log: (np.log, np.reciprocal, np.append(SIZES, [1e-320, 1.0])),
    ops.log1p: (np.log1p, lambda x: 1 / (1 + x), LINE[LINE > -1]),
    ops.sigmoid: (special.expit, lambda x: special.expit(x) * special.expit(-x), LINE[abs(LINE) < 700]),
    ops.softplus: (lambda x: np.logaddexp(0, x), special.expit, LINE[LINE > -700]),
    ops.log1mexp: (ops.on_arrays("log1mexp"), lambda x: -1 / np.expm1(-x), -SIZES[SIZES < 700]),
    ops.arctan: (np.arctan, lambda x: 1 / (1 + x * x), LINE),
}


def compiled(function, x):
    output = function(X)
    return compile_kernel([X], [output, *gradient(output, [X])])([x], {})


@pytest.mark.parametrize("function", CASES, ids=lambda function: function.__name__)
def test_value_and_derivative_are_within_a_few_ulp(function):
    reference, derivative, x = CASES[function]
    value, slope = compiled(function, x)
    with np.errstate(over="ignore"):
        np.testing.assert_allclose(value, reference(x), rtol=1e-15, atol=1e-322)
        np.testing.assert_allclose(slope, derivative(x), rtol=2e-15, atol=1e-322)


def test_normal_tails():
    x = LINE[abs(LINE) < 1e150]
    value, slope = compiled(ops.log_ndtr, x)
    # On the right the result is exp(-x^2 / 2) in size, so that rounding x^2 alone costs x^2 ulp.
    allowed = 2e-15 * (1 + np.clip(x, 0, 40) ** 2)
    assert np.all(abs(value - special.log_ndtr(x)) <= allowed * abs(value) + 1e-300)
    assert np.all(abs(slope - np.sqrt(2 / np.pi) / special.erfcx(-x / np.sqrt(2))) <= allowed * slope + 1e-300)
    near = x[abs(x) < 37]
    assert np.all(abs(compiled(ops.ndtr, near)[0] / special.ndtr(near) - 1) <= 2e-15 * (1 + near**2))


def test_gamma_functions():
    value, slope = compiled(ops.gammaln, SIZES)
    np.testing.assert_allclose(value, special.gammaln(SIZES), rtol=2e-15, atol=1e-14)
    np.testing.assert_allclose(slope, special.digamma(SIZES), rtol=2e-15, atol=3e-15)


def test_special_values():
    x = np.array([np.inf, -np.inf, np.nan, 0, -1])
    with np.errstate(all="ignore"):
        for function in (ops.exp, ops.expm1, ops.log, ops.log1p, ops.sigmoid, ops.softplus, ops.log_ndtr):
            np.testing.assert_allclose(compiled(function, x)[0], function(x), rtol=1e-15)


@pytest.mark.parametrize("k", [0, 1, 7, 250, 10**6])
def test_rising_ratio_is_accurate_at_any_size(k):
    a = 10.0 ** np.arange(-8, 40, 1.5)
    value, slope = compiled(lambda x: ops.log_rising_ratio(x, float(k)), a)
    with mpmath.workdps(100):
        exact = [mpmath.mpf(item) for item in a]
        want = [float(mpmath.loggamma(m + k) - mpmath.loggamma(m) - k * mpmath.log(m)) for m in exact]
        by_log = [float(m * (mpmath.digamma(m + k) - mpmath.digamma(m)) - k) for m in exact]
    np.testing.assert_allclose(value, want, rtol=1e-14, atol=1e-14 * (1 + k))
    np.testing.assert_allclose(slope * a, by_log, rtol=1e-14, atol=1e-14 * (1 + k))


def test_a_branch_not_taken_does_not_spoil_the_derivative():
    value, slope = compiled(lambda x: ops.where(x > 0, ops.log(x) * ops.sqrt(x), x), np.array([-1.0, 0, 1]))
    assert (value.tolist(), slope.tolist()) == ([-1, 0, 0], [1, 1, 1])


@pytest.mark.parametrize("shapes", [((300, 1), (1, 5)), ((3, 1), (3, 300)), ((129,), ()), ((), ()), ((0, 4), (4,))])
def test_kernels_broadcast_like_numpy(shapes):
    x, y = (RNG.uniform(1, 2, shape) for shape in shapes)
    (got,) = compile_kernel([X], [X * ops.gammaln(symbol("y") + 2) - symbol("y")])([x], {"y": y})
    np.testing.assert_allclose(got, x * special.gammaln(y + 2) - y, rtol=1e-13, atol=1e-15)
