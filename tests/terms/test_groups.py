import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from pmglm.design import MAIN, build


@pytest.mark.parametrize(
    ("right", "terms"),
    [
        ("(1|g)", [("g", ("1",), True)]),
        ("(1 + x|g)", [("g", ("1", "x"), True)]),
        ("(x|g)", [("g", ("1", "x"), True)]),
        ("(x||g)", [("g", ("1", "x"), False)]),
        ("(0 + x|g)", [("g", ("x",), True)]),
        ("(x + 0|g)", [("g", ("x",), True)]),
        ("(x - 1|g) + (1|g)", [("g", ("x",), True), ("g", ("1",), True)]),
        ("(0 + a + c|g)", [("g", ("a[no]", "a[yes]", "c[v]"), True)]),
        ("(1|g) + (b|a)", [("g", ("1",), True), ("a", ("1", "b[q]", "b[r]"), True)]),
        ("(1|a:b)", [("a:b", ("1",), True)]),
        ("(1|a/b/c)", [("a", ("1",), True), ("a:b", ("1",), True), ("a:b:c", ("1",), True)]),
        ("(1|C(w))", [("C(w)", ("1",), True)]),
    ],
)
def test_group_terms(data, right, terms):
    layout = build(f"y ~ {right}", data).schema.layouts[MAIN]
    assert [(term.factor, term.effects, "||" not in term.text) for term in layout.lookups] == terms
    assert layout.labels == ("Intercept",)


def test_codes_point_at_the_levels_that_occur(data):
    table = data[(data.a == "no") | (data.g > 5)]
    design = build("y ~ (log(w) | a:g)", table)
    (term,), (rows,) = design.schema.layouts[MAIN].lookups, design.matrices.predictors[MAIN].lookups
    names = table.a + ":" + table.g.astype(str)
    assert_array_equal(np.array(term.levels)[rows.codes], names)
    assert (len(term.levels), term.factor) == (names.nunique(), "a:g")
    assert_array_equal(rows.x, np.column_stack([np.ones(len(table)), np.log(table.w)]))


def test_levels_with_colons_do_not_collide():
    table = {"y": [1, 2], "a": ["p:q", "p"], "b": ["r", "q:r"]}
    assert len(set(build("y ~ (1 | a:b)", table).schema.layouts[MAIN].lookups[0].levels)) == 2


def test_each_new_group_gets_its_own_code(data):
    schema = build("y ~ (1 | g) + (1 | g:a)", data).schema
    new = pd.DataFrame({"g": [3, 50, 60, 50], "a": ["no", "no", "maybe", "yes"]})
    single, paired = zip(schema.layouts[MAIN].lookups, schema.evaluate(new).predictors[MAIN].lookups, strict=True)
    for (term, rows), names, unseen in [
        (single, ["3", "50", "60", "50"], 2),
        (paired, ["3:no", "50:no", "60:maybe", "50:yes"], 3),
    ]:
        assert [(term.levels + rows.new_levels)[code] for code in rows.codes] == names
        assert len(rows.new_levels) == unseen


@pytest.mark.parametrize(
    ("right", "words"),
    [
        ("(1|x)", "x is continuous"),
        ("x + (1|x)", "x is continuous"),
        ("(1|log(w))", "log(w) is continuous"),
        ("(1|one)", "one level, 'only'"),
        ("(1|g) + (x|g)", "(1 | g) is given twice"),
        ("(1|g) + (1|g)", "(1 | g) is given twice"),
        ("(1|a/b) + (1|b:a)", "(1 | b:a) is given twice"),
        ("(a*b*c|g)", "Write || in place of |"),
        ("(0|g)", "needs an effect"),
        ("(x|1)", "needs an effect and a grouping factor"),
        ("x*(1|g)", "part of an interaction"),
        ("(s(x)|g)", "cannot be inside"),
        ("((1|a)|g)", "cannot be inside"),
    ],
)
def test_refusals(data, refusal, right, words):
    assert words in refusal(f"y ~ {right}", data.assign(one="only"))


def test_any_number_of_independent_effects(data):
    assert len(build("y ~ (a*b*c || g)", data).schema.layouts[MAIN].lookups[0].effects) == 12
