"""`ops.series` is one thing on arrays, on tensors and in a kernel."""

import numpy as np
import pytensor
import pytensor.tensor as pt

from pmglm.compiler.derivatives import gradient
from pmglm.compiler.kernel import compile_kernel
from pmglm.numerics import ops
from pmglm.numerics.expression import symbol


def geometric(log_ratio, count):
    return ops.series(lambda j, x: [ops.exp(j * x)], count, log_ratio)[0] * ops.held(log_ratio)


def test_a_geometric_series_and_its_derivative():
    x, count = np.linspace(-2, -0.1, 150), np.resize([0.0, 1, 7, 40, np.nan], 150)
    n = np.nan_to_num(count)
    total = np.expm1(n * x) / np.expm1(x)
    expected = [x * total, x * (n * np.exp(n * x) - total * np.exp(x)) / np.expm1(x)]
    np.testing.assert_allclose(geometric(x, count), expected[0], atol=1e-12)

    traced = geometric(variable := symbol("x"), symbol("count"))
    kernel = compile_kernel([variable], [traced, *gradient(traced, [variable])])
    np.testing.assert_allclose(kernel([x], {"count": count}), expected, atol=1e-12)

    tensor = geometric(variable := pt.dvector(), count)
    function = pytensor.function([variable], [tensor, pt.grad(tensor.sum(), variable)], mode="FAST_COMPILE")
    np.testing.assert_allclose(function(x), expected, atol=1e-12)
