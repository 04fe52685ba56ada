"""The derivatives of the matrices, against differences of the matrices themselves."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from pmglm.design import MAIN, build
from pmglm.errors import PmglmError
from pmglm.formula.expressions import ELEMENTWISE

JUMPING = ("floor", "ceil", "ceiling", "round", "sign")
CALLS = [
    f"{name}(w / 4{', x * w / 4 + 1' * (function.nin - 1)})"
    for name, function in ELEMENTWISE.items()
    if name not in JUMPING
]
SIDES = [
    "I(w**2) + I(2**w) + I(x / w - w * z) + I(-w) + I((w - 5)**3) + offset(log(w)) + offset(x * w)",
    "scale(w) + center(log(w)):x + I((w - mean(w))**2 / sd(w)) + I(w**3 * mean(w > 1))",
    "poly(w, 4) * a + poly(x * w, 3, raw=TRUE)",
    "bs(w, df=6):b + ns(log(w), 4):w",
    "0 + bs(w, df=4, degree=1) + w:log(w):S(b)",
    "s(w) + s(x, by=w) + s(log(w), by=a, k=5)",
    "ifelse(x > 0, sqrt(x * w), w) + I(z > 0):w",
    "x + (log(w) | g) + (0 + w:x || b)",
]


def numbers(predictor):
    offset = np.zeros(len(predictor.x)) if predictor.offset is None else predictor.offset
    return np.column_stack([predictor.x, offset, *(group.x for group in predictor.lookups)])


@pytest.mark.filterwarnings("ignore::pmglm.PmglmWarning")
@pytest.mark.parametrize("right", CALLS + SIDES)
def test_slopes_are_the_limits_of_differences(data, right):
    schema = build(f"y ~ {right}", data, absorb_intercept="poly" in right).schema
    new = data.assign(w=data.w * 1.2 - 0.2)  # beyond both ends
    low, high = (numbers(schema.evaluate(new.assign(w=new.w + h)).predictors[MAIN]) for h in (-1e-6, 1e-6))
    found = schema.slopes(new, schema.evaluate(new), "w")[MAIN]
    assert_allclose(numbers(found), (high - low) / 2e-6, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize(
    "right",
    [*(f"{name}(x * k)" for name in JUMPING), "C(k)", "x:I(k > 1)", "I(k % 2)", "ifelse(k > 1, x, z)", "(C(k) | g)",
     "sqrt(k - 1)", "I((k - 1)**(1/3))", "offset(cbrt(k - 2))", "asin(k / 3)"],
)  # fmt: skip
def test_jumps_and_infinite_slopes_are_refused(data, right):
    design = build(f"y ~ {right}", data)
    with pytest.raises(PmglmError, match=r"(jumps|infinitely steep).*step=1"):
        design.schema.slopes(data, design.matrices, "k")
