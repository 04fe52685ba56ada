"""Every function and comparison of a formula has the meaning of its name."""

import math
import operator

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pmglm.design import MAIN, build
from pmglm.formula.expressions import ELEMENTWISE

MEANINGS = {
    **{"square": lambda x: x * x, "abs": abs, "sign": lambda x: math.copysign(1, x), "round": round},
    **{"ceiling": math.ceil, "arcsin": math.asin, "arcsinh": math.asinh, "power": pow},
    **{"logit": lambda x: math.log(x / (1 - x)), "expit": lambda x: 1 / (1 + math.exp(-x))},
    **{"minimum": min, "pmin": min, "maximum": max, "pmax": max},
}
TABLE = {"y": [1, 2, 3, 4], "x": [0.1, 0.4, 0.6, 0.9], "z": [0.5, 0.4, 0.2, 2.0]}


def value(expression, table=TABLE):
    return build(f"y ~ offset({expression})", table).matrices.predictors[MAIN].offset


@pytest.mark.parametrize("name", ELEMENTWISE)
def test_a_function(name):
    columns, meaning = "xz"[: ELEMENTWISE[name].nin], MEANINGS.get(name) or getattr(math, name)
    assert_allclose(value(f"{name}({', '.join(columns)})"), list(map(meaning, *(TABLE[c] for c in columns))))


@pytest.mark.parametrize(
    ("sign", "name"), {"<": "lt", "<=": "le", ">": "gt", ">=": "ge", "==": "eq", "!=": "ne"}.items()
)
def test_a_comparison_of_numbers_and_of_ordered_levels(sign, name):
    compare, x = getattr(operator, name), np.array(TABLE["x"])
    assert_array_equal(value(f"x {sign} z"), compare(x, TABLE["z"]))
    table = {**TABLE, "v": pd.Categorical(["lo", "mid", "hi", "hi"], ["lo", "mid", "hi"], ordered=True)}
    assert_array_equal(
        [value(f"v {sign} 'mid'", table), value(f"'mid' {sign} v", table)], [compare(x, 0.4), compare(0.4, x)]
    )


def test_sum_coding_leaves_out_the_level_named(data, columns):
    dummies = pd.get_dummies(data.b, dtype=float)
    assert_array_equal(columns("y ~ S(b, omit='p')", data).iloc[:, 1:], dummies[["q", "r"]].sub(dummies.p, axis=0))


def test_three_factors_make_a_group_of_each_combination(data):
    design = build("y ~ (1 | b:a:k)", data)
    (levels,), (rows,) = design.schema.layouts[MAIN].lookups, design.matrices.predictors[MAIN].lookups
    assert_array_equal(np.array(levels.levels)[rows.codes], data.b + ":" + data.a + ":" + data.k.astype(str))


def test_a_corner_has_the_mean_of_its_two_slopes():
    design = build("y ~ pmax(x, 0.4)", TABLE)
    assert design.schema.slopes(TABLE, design.matrices, "x")[MAIN].x[:, 1].tolist() == [0, 0.5, 1, 1]
