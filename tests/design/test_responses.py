import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from pmglm.design import EXACT, INTERVAL, LEFT, RIGHT, build


def response(left, **table):
    return build(f"{left} ~ 1", table).matrices.response


@pytest.mark.parametrize(
    ("left", "y", "values", "levels", "ordered"),
    [
        ("y", pd.array([3, 1, 2], "Int64"), [3, 1, 2], None, False),
        ("y", [1, 1, 1], [1, 1, 1], None, False),
        ("log2(y)", [1, 2, 8], [0, 1, 3], None, False),
        ("y", [True, False, True], [1, 0, 1], ("False", "True"), True),
        ("y", [True, True], [1, 1], ("False", "True"), True),
        ("y", ["Yes", "No", "Yes"], [1, 0, 1], ("No", "Yes"), False),
        ("y", ["Yes", "no"], [1, 0], ("no", "Yes"), False),
        ("y", ["Yes", "Yes"], [0, 0], ("Yes",), False),
        ("C(y)", ["lo", "hi", "mid"], [1, 0, 2], ("hi", "lo", "mid"), False),
        ("y", pd.Categorical(["hi", "lo"], ["lo", "mid", "hi"]), [1, 0], ("lo", "hi"), True),
        ("factor(y)", [10, 2, 1], [2, 1, 0], ("1", "2", "10"), True),
        ("C(y, levels=['lo', 'hi'])", ["hi", "lo"], [1, 0], ("lo", "hi"), True),
        ("relevel(y, 'b')", ["a", "b", "c"], [1, 0, 2], ("b", "a", "c"), False),
        ("y['a']", ["a", "b", "c"], [1, 0, 0], ("not a", "a"), True),
        ("y['1']", [1, 2, 3], [1, 0, 0], ("not 1", "1"), True),
        ("y[2]", [1, 2, 3], [0, 1, 0], ("not 2", "2"), True),
        ("I(y > 3)", [5, 3, 4], [1, 0, 1], ("False", "True"), True),
        ("y == 'a'", ["a", "b"], [1, 0], ("False", "True"), True),
    ],
)
def test_values_and_levels(left, y, values, levels, ordered):
    found = response(left, y=y)
    assert (found.values.tolist(), found.levels, found.ordered) == (values, levels, ordered)
    assert found.values.dtype == np.float64


@pytest.mark.parametrize(
    "left", ["prop(s, n)", "p(s, s + f)", "proportion(s, trials=n)", "prop(s, 100)", "cbind(s, f)", "cbind(s, n - s)"]
)
def test_trials(left):
    found = response(left, s=[0, 7, 100], f=[100, 93, 0], n=[100, 100, 100])
    assert (found.name, found.values.tolist(), found.trials.tolist()) == ("s", [0, 7, 100], [100] * 3)


def test_successes_from_a_share_forgive_rounding():
    assert response("prop(share * n, n)", share=[0.07, 0.29], n=[100, 100]).values.tolist() == [7, 29]


@pytest.mark.parametrize(
    ("left", "status", "codes"),
    [
        ("censored(y, s)", ["left", "none", "Right", "right"], [LEFT, EXACT, RIGHT, RIGHT]),
        ("censored(y, s)", [-1, 0, 1, 0], [LEFT, EXACT, RIGHT, EXACT]),
        ("censored(y, s)", [True, False, True, True], [RIGHT, EXACT, RIGHT, RIGHT]),
        ("censored(y, -(s < 1))", [0, 1, 2, 0], [LEFT, EXACT, EXACT, LEFT]),
        ("Surv(y, s)", [1, 0, 1, 1], [EXACT, RIGHT, EXACT, EXACT]),
        ("Surv(y, s)", [1, 1, 1, 1], [EXACT] * 4),
        ("Surv(y, s)", [2, 1, 2, 2], [EXACT, RIGHT, EXACT, EXACT]),
        ("Surv(y, s == 'dead')", ["dead", "alive", "dead", "lost"], [EXACT, RIGHT, EXACT, RIGHT]),
    ],
)
def test_censoring(left, status, codes):
    found = response(left, y=[1.0, 2.0, 3.0, 4.0], s=status)
    assert found.censoring.tolist() == codes
    assert found.values.tolist() == found.upper.tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize("status", [["interval", "right", "none", "interval"], [2, 1, 0, 2]])
def test_only_intervals_need_an_upper_end(status):
    table = pd.DataFrame({"lo": [1, 2, 3, 4], "hi": [1.5, np.inf, np.nan, np.nan], "s": status})
    design = build("censored(lo, hi, s) ~ 1", table, missing="drop")
    assert (design.dropped.tolist(), design.missing_counts) == ([3], {"hi": 1})
    for found in (design.matrices.response, design.schema.evaluate(design.table).response):
        assert found.censoring.tolist() == [INTERVAL, RIGHT, EXACT]
        assert found.upper.tolist() == [1.5, 2, 3]


def test_an_interval_with_an_infinite_end_is_censored_on_that_side(refusal):
    table = {"lo": [1, 2, -np.inf, 4], "hi": [1.5, np.inf, 3, np.inf], "s": ["interval"] * 3 + ["none"]}
    design = build("censored(lo, hi, s) ~ 1", table)
    for found in (design.matrices.response, design.schema.evaluate(design.table).response):
        assert found.censoring.tolist() == [INTERVAL, RIGHT, LEFT, EXACT]
        assert (found.values.tolist(), found.upper.tolist()) == ([1, 2, 3, 4], [1.5, 2, 3, 4])
    assert "both ends in row 2" in refusal("censored(lo, hi, s) ~ 1", table | {"hi": [np.inf] * 4})


@pytest.mark.parametrize(
    ("left", "words"),
    [
        ("t['B']", "no level 'B'. Did you mean 'b'?"),
        ("prop(n, s)", "n exceeds the number of trials in rows 0, 1"),
        ("prop(odd, n)", "odd is negative or not a whole number in rows 1, 2"),
        ("prop(s, odd)", "trials must be counts"),
        ("cbind(s, odd)", "failures must be counts"),
        ("prop(s)", "Write prop(successes, trials)"),
        ("c(s, n)", "cbind"),
        ("s | trials(n)", "prop(y, n)"),
        ("censored(s, t)", "t is not a censoring status in rows 0, 1, 2"),
        ("censored(n, s)", "An interval has no upper end in row 1"),
        ("censored(n, odd, s)", "odd is not above n in row 1"),
        ("Surv(n, s)", "s is not an event indicator in row 1"),
        ("poly(s, 2)", "several columns"),
        ("1", "reads no column"),
    ],
)
def test_refusals(refusal, left, words):
    table = {"s": [1, 2, 0], "n": [3, 3, 0], "odd": [1, 2.7, -1], "t": ["a", "b", "a"]}
    assert words in refusal(f"{left} ~ 1", table)


def test_weights(data, refusal):
    assert_array_equal(build("y ~ x", data, weights="g").matrices.weights, data.g)
    assert "not a whole number in rows r0" in refusal("y ~ x", data, weights="w")
    assert "negative" in refusal("y ~ x", data.assign(n=-1), weights="n")
    assert "all 0" in refusal("y ~ x", data.assign(n=0), weights="n")
    assert "no column 'n'" in refusal("y ~ x", data, weights="n")
