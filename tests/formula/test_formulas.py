"""What a formula means, and how one that means nothing is refused."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pmglm.design import MAIN, build
from pmglm.errors import PmglmError


@pytest.mark.parametrize(
    ("right", "labels"),
    [
        ("1", "Intercept"),
        ("0", ""),
        ("-1 + x", "x"),
        ("x - 1", "x"),
        ("(x + z - 1)", "x z"),
        ("(0 + x)", "x"),
        ("0 + b", "b[p] b[q] b[r]"),
        ("C(k) + log(w)", "Intercept C(k)[2] C(k)[3] log(w)"),
        ("factor(k)", "Intercept factor(k)[2] factor(k)[3]"),
        ("a/x + z", "Intercept a[yes] z a[no]:x a[yes]:x"),
        ("a/c", "Intercept a[yes] a[no]:c[v] a[yes]:c[v]"),
        ("a + c %in% a", "Intercept a[yes] c[v]:a[no] c[v]:a[yes]"),
        ("a:c + a", "Intercept a[yes] a[no]:c[v] a[yes]:c[v]"),
        ("0 + a:c", "a[no]:c[u] a[no]:c[v] a[yes]:c[u] a[yes]:c[v]"),
        ("a*c + c:a", "Intercept a[yes] c[v] a[yes]:c[v]"),
        ("a*x + x*a", "Intercept a[yes] x a[yes]:x"),
        ("x*z - z:x", "Intercept x z"),
        ("x*(z*x)", "Intercept x z z:x"),
        ("x:z + z:x", "Intercept x:z"),
        ("x*(1 + z)", "Intercept x z x:z"),
        ("(a + c)*(a + c)", "Intercept a[yes] c[v] a[yes]:c[v]"),
        ("(x + z + w)**2", "Intercept x z w x:z x:w z:w"),
        ("(x + z)^2", "Intercept x z x:z"),
        ("log(w) + np.log( w )", "Intercept log(w)"),
        ("I((x+z)/2) + I(x+w/2)", "Intercept I((x+z)/2) I(x+w/2)"),
        ("scale(np.exp(x)) + scale(z)", "Intercept scale(np.exp(x)) scale(z)"),
        ("poly(x,2):a", "Intercept " + " ".join(f"poly(x,2)[{j}]:a[{a}]" for j in "01" for a in ("no", "yes"))),
    ],
)
def test_terms_give_these_columns(data, columns, right, labels):
    assert list(columns(f"y ~ {right}", data)) == labels.split()


@pytest.mark.parametrize("right", ["a:b:c", "0 + a*b*c", "a + a:b:c", "C(a):C(b):c", "a/b/c", "a:b + a:b:c"])
def test_interaction_spans_every_cell_once(data, columns, same_span, right):
    x = columns(f"y ~ {right}", data)
    assert x.shape[1] == 12
    assert same_span(x, pd.get_dummies(data.a + data.b + data.c))


def test_slopes_for_every_cell(data, columns, same_span):
    x = columns("y ~ 0 + x + x:a:b:c", data)
    assert x.shape[1] == 12
    assert same_span(x, pd.get_dummies(data.a + data.b + data.c).mul(data.x, axis=0))


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("I(-x**2)", lambda d: -(d.x**2)),
        ("np.exp(-x^2)", lambda d: np.exp(-(d.x**2))),
        ("I(w**3**2)", lambda d: d.w**9),
        ("I(w**-2)", lambda d: 1 / d.w**2),
        ("I(x - z - w)", lambda d: d.x - d.z - d.w),
        ("I(x - (z - w))", lambda d: d.x - d.z + d.w),
        ("I(x / z * w)", lambda d: d.x / d.z * d.w),
        ("I(x*1e-3 + .5)", lambda d: d.x / 1000 + 0.5),
        ("{x / 2}", lambda d: d.x / 2),
        ("I(g % 5 + g // 5)", lambda d: d.g % 5 + d.g // 5),
        ("I(x > 0 & z > 0 | w > 2)", lambda d: (d.x > 0) & (d.z > 0) | (d.w > 2)),
        ("I(!(0 < x))", lambda d: d.x <= 0),
        ("I(b == 'q')", lambda d: d.b == "q"),
        ("I(b %in% c('p', 'r'))", lambda d: d.b != "q"),
        ("b['q']", lambda d: d.b == "q"),
        ("binary(k > 1)", lambda d: d.k > 1),
        ("binary(a, 'no')", lambda d: d.a == "no"),
        ("ifelse(x > 0, log(x), 0)", lambda d: np.log(d.x.where(d.x > 0, 1))),
        ("pmax(x, 0)", lambda d: d.x.clip(lower=0)),
        ("sin(2 * np.pi * x)", lambda d: np.sin(2 * np.pi * d.x)),
        ("center(x)", lambda d: d.x - d.x.mean()),
        ("scale(x)", lambda d: (d.x - d.x.mean()) / d.x.std(ddof=0)),
        ("I((x - median(x)) / sd(x))", lambda d: (d.x - d.x.median()) / d.x.std()),
        ("I((x - min(x)) / max(z))", lambda d: (d.x - d.x.min()) / d.z.max()),
    ],
)
def test_expression_has_its_usual_value(data, columns, term, expected):
    assert_allclose(columns(f"y ~ {term}", data)[term], expected(data).astype(float), atol=1e-13)


def test_brackets_tell_terms_apart(data, columns):
    x = columns("y ~ I((x+z)/2) + I(x+z/2)", data)
    assert_allclose(x.iloc[:, 1:], np.column_stack([(data.x + data.z) / 2, data.x + data.z / 2]))


@pytest.mark.parametrize(
    "term",
    [
        "C(b, Treatment('q'))",
        'C(b, Treatment(reference="q"))',
        "C(b, ref='q')",
        "T(b, 'q')",
        "relevel(factor(b), ref='q')",
        "C(b, levels=['q', 'p', 'r', 'unused'])",
        "factor(b, levels=c('q', 'p', 'r'))",
    ],
)
def test_chosen_reference_level(data, columns, term):
    assert_array_equal(columns(f"y ~ {term}", data).iloc[:, 1:], pd.get_dummies(data.b)[["p", "r"]])
    assert build(f"y ~ {term}", data).schema.references == {term: "q"}


@pytest.mark.parametrize("term", ["S(b)", "C(b, Sum)", "C(b, contr.sum)", "C(b, Sum('r'))"])
def test_sum_coding(data, columns, term):
    dummies = pd.get_dummies(data.b, dtype=float)
    assert_array_equal(columns(f"y ~ {term}", data).iloc[:, 1:], dummies[["p", "q"]].sub(dummies.r, axis=0))


def test_dot_is_the_columns_with_no_other_job(data, columns):
    table = data[["y", "x", "z", "w", "g", "k", "a"]].assign(when=pd.Timestamp("2020-01-01"))
    x = columns("y ~ . - when - z + offset(log(w)) + (1 | g)", table, weights="k")
    assert list(x) == ["Intercept", "x", "a[yes]"]
    assert list(columns("y ~ .^2", data[["y", "x", "z"]])) == ["Intercept", "x", "z", "x:z"]


def test_a_sum_of_thousands_of_terms(columns):
    names = [f"x{j}" for j in range(2000)]
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(5, 2001)), columns=["y", *names])
    assert_array_equal(columns("y ~ 0 + " + " + ".join(names), table), table[names])


@pytest.mark.parametrize("name", ["a.b", "é", "class", "lambda", "C", "I", "scale", "np", "_x", "s", "None"])
def test_names_that_need_no_backticks(data, columns, name):
    assert_array_equal(columns(f"y ~ {name}", data.assign(**{name: data.x}))[name], data.x)


@pytest.mark.parametrize("name", ["age group", "2x", "x-1", "e\u0301", "True", "a ~ b", "."])
def test_backticked_names(data, columns, name):
    x = columns(f"y ~ `{name}` + exp(`{name}`)", data.assign(**{name: data.x}))
    assert_array_equal(x[name], data.x)


def test_a_quote_inside_a_level(data, columns):
    table = data.assign(a=data.a.replace("yes", "o'k"))
    assert_array_equal(columns('y ~ I(a == "o\'k")', table).iloc[:, 1], data.a == "yes")


def test_offsets_add_up_and_get_no_coefficient(data):
    design = build("y ~ x + offset(log(w)) + offset(z) + offset(-2) + (1 | g)", data)
    assert design.schema.layouts[MAIN].labels == ("Intercept", "x")
    assert design.schema.layouts[MAIN].offsets == ("log(w)", "z", "-2")
    assert_allclose(design.matrices.predictors[MAIN].offset, np.log(data.w) + data.z - 2)


def test_formulas_of_other_parameters(data):
    design = build("y ~ x", data, formulas={"pi": "~ a", "m": "z - 1", "sigma": "sigma ~ w"})
    labels = {key: layout.labels for key, layout in design.schema.layouts.items()}
    assert labels == {
        MAIN: ("Intercept", "x"), "pi": ("Intercept", "a[yes]"), "m": ("z",), "sigma": ("Intercept", "w"),
    }  # fmt: skip


@pytest.mark.parametrize("right", ["b + x", "0 + b + x"])
def test_absorbed_intercept(data, right):
    design = build(f"y ~ {right}", data, formulas={"disc": "z"}, absorb_intercept=True)
    layout = design.schema.layouts[MAIN]
    assert (layout.labels, layout.intercept) == (("b[q]", "b[r]", "x"), False)
    assert [(term.name, term.start, term.stop) for term in layout.spans] == [("b", 0, 2), ("x", 2, 3)]
    assert_array_equal(design.matrices.predictors[MAIN].x[:, 2], data.x)
    assert design.schema.layouts["disc"].labels == ("z",)  # beside cutpoints it is a scale's, which has no intercept


@pytest.mark.parametrize(
    ("formula", "character"),
    [
        ("y ~ x + 1|g", 10),
        ("y ~ x z", 7),
        ("y ~ x, z", 6),
        ("y ~ x > 0", 7),
        ("y ~ x + z) + w", 10),
        ("y ~ x ~ z", 7),
        ("y ~ `x", 5),
        ("y ~ x + $z", 9),
        ("y z ~ x", 3),
    ],
)
def test_text_left_over_is_pointed_at(data, refusal, formula, character):
    heading, line, caret = refusal(formula, data).splitlines()[:3]
    assert f"character {character}:" in heading
    assert line[caret.index("^") :] == formula[character - 1 :]


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("y ~ x^2", "I(x^2)"),
        ("y ~ x + x**2", "I(x**2)"),
        ("y ~ x/2", "inside I()"),
        ("y ~ a:(x - z)", "I(x - z)"),
        ("y ~ (x > 0)", "I(x > 0)"),
        ("y ~ True", "backticks"),
        ("y ~ log(w", "at its end"),
        ("", "at its end"),
        ("~ x", "no response"),
        ("x + z", "no response"),
        ("y ~ y + x", "is the response"),
        ("log(w) ~ w", "is the response"),
        ("y ~ x + z - typo", "no column 'typo'"),
        ("y ~ X", "Did you mean 'x'"),
        ("y ~ lgo(w)", "Did you mean 'log'"),
        ("y ~ log(a)", "a is a factor"),
        ("y ~ log(w, 2)", "too many arguments"),
        ("y ~ poly(x, degre=2)", "Did you mean 'degree'"),
        ("y ~ poly(x, 2.5)", "whole number"),
        ("y ~ x - offset(w)", "cannot be subtracted"),
        ("y ~ x*offset(w)", "part of an interaction"),
        ("y ~ log(offset(w))", "term of its own"),
        ("y ~ T(b, 'Q')", "Did you mean 'q'"),
        ("y ~ C(b, levels=['p', 'q'])", "leaves out 'r'"),
        ("y ~ C(b, Helmert)", "Treatment('level') or Sum"),
        ("y ~ I(b > 'p')", "no declared order"),
        ("y ~ I(x & z)", "neither true nor false"),
        ("y ~ binary(a)", "name the level"),
        (None, "must be a string"),
    ],
)
def test_refusal_names_the_way_out(data, refusal, formula, words):
    assert words in refusal(formula, data)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"missing": "pass"}, "'raise' or 'drop'"),
        ({"weights": np.ones(120)}, "name of a column"),
        ({"formulas": {"pi": "y ~ z"}}, "Write '~ z'"),
    ],
)
def test_bad_options(data, refusal, options, words):
    assert words in refusal("y ~ x", data, **options)


@pytest.mark.parametrize("right", ["Intercept", "0 + Intercept"])
def test_a_column_cannot_pass_for_the_intercept(data, refusal, right):
    assert "'Intercept' would have two meanings" in refusal(f"y ~ {right}", data.assign(Intercept=data.x))


def test_names_never_come_from_the_caller(data, monkeypatch):
    monkeypatch.setitem(globals(), "t", data.w.to_numpy())
    with pytest.raises(PmglmError, match="no column 't'"):
        build("y ~ log(t)", data)


@pytest.mark.parametrize("call", ["os.getpid()", "I.__globals__.__len__()", "np.load('x')", "eval('1')"])
def test_a_formula_runs_no_code(data, refusal, monkeypatch, call):
    monkeypatch.setattr(np, "load", pytest.fail)
    assert "not a function that a formula can use" in refusal(f"y ~ {call}", data)


@pytest.mark.parametrize(("call", "ours"), [("ti(x, z)", "te(x, z)"), ("hsgp(x)", "gp(x)"), ("frailty(g)", "(1 | g)")])
def test_a_term_of_another_package_is_answered_with_ours(refusal, data, call, ours):
    assert refusal(f"y ~ {call}", data).endswith(f"write {ours}.")
