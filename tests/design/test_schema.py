"""New rows, and a schema that has been saved."""

import copy
import json
import pickle
from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

from pmglm.design import MAIN, Schema, build
from pmglm.errors import PmglmError

FORMULAS = [
    "y ~ a/x + z + offset(log(w))",
    "b ~ poly(x, 2) + scale(z) + bs(w, df=4) + I(y / 2 - np.mean(z)):C(k)",
    "C(k) ~ s(x, by=a) + ns(z, 3) + (z | g) + (1 | a/b)",
    "prop(k, k + y) ~ S(b) + binary(a, 'yes') + t + C(g > 5) + f",
    "censored(w, k - 2) ~ . - g - f",
    "a['no'] ~ k + C(k > 2) + (1 | k)",
    "Surv(w, t) ~ C(f) + T(k, 2)",
]


@pytest.fixture(params=FORMULAS)
def design(request, data):
    table = data.assign(t=data.y > 2, n=data.g % 3 + 1, f=pd.Categorical(data.c, ["v", "u"], ordered=True))
    return build(request.param, table, formulas={"pi": "~ center(z)"}, weights="n")


def assert_same(first, second):
    def plain(matrices):
        found = asdict(matrices)
        return found | {"index": list(found["index"]), "response": found["response"] | {"index": None}}

    assert_equal(plain(first), plain(second))


def test_a_saved_schema_reproduces_the_matrices(design):
    schema = Schema.from_dict(json.loads(json.dumps(design.schema.to_dict(), allow_nan=False)))
    assert schema == design.schema
    assert_same(schema.evaluate(design.table), design.matrices)


def test_a_pickled_design_is_the_same(design):
    again = pickle.loads(pickle.dumps(design))
    assert_same(again.schema.evaluate(again.table), design.matrices)
    assert not again.matrices.predictors[MAIN].x.flags.writeable


@pytest.mark.parametrize("rows", [[0], [119], [7, 7, 2], []])
def test_a_row_does_not_depend_on_the_others(design, rows):
    table = design.table.iloc[rows]
    plain = table.astype(dict.fromkeys(table.select_dtypes("category"), object))
    for new in (table, plain):
        assert_same(design.schema.evaluate(new), design.matrices.take(np.array(rows, int)))


def test_new_rows_in_other_types(data):
    schema = build("y ~ C(k) + b + t + x", data.assign(t=data.x > 0)).schema
    reordered = pd.Categorical(["r"], ["z", "r", "q"])
    for new in (
        {"k": 3, "b": "r", "t": True, "x": 2},
        {"k": [3.0], "b": [" r "], "t": [1], "x": pd.array([2], "Int8")},
        pd.DataFrame({"k": ["3", None], "b": ["r", ""], "t": [True, None], "x": [2, None]}),
        pd.DataFrame({"k": pd.Categorical([3]), "b": reordered, "t": [True], "x": [2.0]}),
    ):
        assert schema.evaluate(new).predictors[MAIN].x.tolist() == [[1, 0, 1, 0, 1, 1, 2]]


def test_exposure_scales_on_new_rows(data):
    design = build("y ~ x + offset(log(w))", data)
    offset = design.schema.evaluate(data.assign(w=10 * data.w)).predictors[MAIN].offset
    assert_allclose(np.exp(offset - design.matrices.predictors[MAIN].offset), 10)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"b": "qq"}, "b has levels that the fitted rows lacked: 'qq'. Did you mean 'q'?"),
        ({"k": 7}, "lacked: '7'"),
        ({"x": "1.5"}, "'x' held numbers in the fitted rows but now holds text"),
        ({"t": 2}, "held True and False"),
        ({"x": np.nan}, "1 in 'x' (row r0)"),
        ({"g": np.nan}, "1 in 'g' (row r0)"),
        ({"w": 0}, "log(w) is infinite"),
        ({"a": "perhaps"}, "lacked: 'perhaps'"),
    ],
)
def test_new_rows_are_checked(data, change, words):
    table = data.assign(t=data.z > 0)
    schema = build("a ~ x + b + C(k) + t + offset(log(w)) + (1 | g)", table).schema
    with pytest.raises(PmglmError) as caught:
        schema.evaluate(table.iloc[:1].assign(**change))
    assert words in str(caught.value)


@pytest.mark.parametrize("name", ["x", "w", "g"])
def test_new_rows_need_every_predictor(data, name):
    with pytest.raises(PmglmError, match=f"no column '{name}'"):
        build("y ~ x + offset(w) + (1 | g)", data).schema.evaluate(data.drop(columns=name))


def test_a_number_that_is_only_compared_may_be_new(data):
    schema = build("y ~ I(k %in% c(1, 2))", data).schema
    assert schema.evaluate({"k": [2, 9]}).predictors[MAIN].x[:, 1].tolist() == [1, 0]


def test_the_response_and_weights_are_optional(data):
    schema = build("b ~ x", data, weights="k").schema
    for new in (data[["x"]], data.assign(b=np.nan, k=None), data.assign(b=data.b.shift(), k=data.k.shift())):
        matrices = schema.evaluate(new)
        assert (matrices.response.values, matrices.weights) == (None, None)
        assert matrices.response.levels == ("p", "q", "r")
    assert schema.evaluate({"x": [0, 0], "b": ["r", "q"]}).response.values.tolist() == [2, 1]


def test_trials_need_no_successes(data):
    schema = build("prop(y, n) ~ x", data.assign(n=20)).schema
    response = schema.evaluate({"x": [0, 1], "n": [5, 6]}).response
    assert response.values is None
    assert_array_equal(response.columns["trials"], [5, 6])
    assert not schema.evaluate({"x": [0], "y": [1]}).response.columns
    assert build("prop(y, 20) ~ x", data).schema.evaluate({"x": [0]}).response.columns["trials"].tolist() == [20]


def test_rows_with_no_columns(data):
    matrices = build("y ~ 1", data).schema.evaluate(pd.DataFrame(index=[4, 5]))
    assert matrices.predictors[MAIN].x.tolist() == [[1], [1]]


def paths(tree, path=()):
    yield path
    if isinstance(tree, dict | list):
        for key in list(tree) if isinstance(tree, dict) else range(min(len(tree), 2)):
            yield from paths(tree[key], (*path, key))


def test_a_damaged_schema_raises_only_pmglm_errors(data):
    saved = build("b ~ s(x, k=4) + scale(z) + C(k) + (1 | a:c)", data).schema.to_dict()
    refused = 0
    for path in paths(saved):
        for junk in (None, "y ~ os.getpid()", [], {"a": 1}, -1):
            damaged = holder = {"all": copy.deepcopy(saved)}
            *steps, last = ("all", *path)
            for step in steps:
                holder = holder[step]
            holder[last] = junk
            try:
                Schema.from_dict(damaged["all"]).evaluate(data)
            except PmglmError:
                refused += 1
    assert refused > 200
