"""Values that are not finite, columns that add nothing, and designs past the limits."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

from pmglm.design import MAIN, build


@pytest.mark.parametrize(
    ("formula", "culprit"),
    [
        ("y ~ v", "v"),
        ("v ~ x", "v"),
        ("y ~ scale(v)", "v"),
        ("y ~ log(u)", "log(u)"),
        ("y ~ np.sqrt(u - 1e-3)", "np.sqrt(u - 1e-3)"),
        ("y ~ I(log(u) > 0)", "log(u)"),
        ("y ~ offset(log(u))", "log(u)"),
        ("y ~ s(log(u))", "log(u)"),
        ("y ~ (log(u) | g)", "log(u)"),
        ("y ~ big:I(big + x)", "big:I(big + x)"),
    ],
)
def test_values_that_are_not_finite(data, refusal, formula, culprit):
    bad = data.index == "r4"
    table = data.assign(v=data.x.mask(bad, np.inf), u=data.w.mask(bad, 0), big=data.z.mask(bad, 1e100))
    assert f"{culprit} is infinite, undefined or too large in row r4." in refusal(formula, table)


@pytest.mark.parametrize(
    ("right", "words"),
    [
        ("z + x + w + I(2*x)", "collinear: x, I(2*x)."),
        ("x + z + w + I(100*x - z/100 + 3)", "collinear: Intercept, x, z, I(100*x - z/100 + 3)."),
        ("x + k + C(k)", "collinear: Intercept, k, C(k)[2], C(k)[3]."),
        ("x + five", "five: constant"),
        ("0 + x + I(0*z)", "I(0*z): constant"),
        ("scale(five)", "five is constant"),
        ("x + C(five)", "only level is '5'"),
        ("poly(k, 3)", "at least 4 distinct values"),
        ("(five | g)", "five: constant"),
    ],
)
def test_columns_that_add_nothing_are_named(data, refusal, right, words):
    assert words in refusal(f"y ~ {right}", data.assign(five=5))


def test_an_absorbed_intercept_counts_in_the_rank(data, refusal):
    assert "five: constant" in refusal("y ~ 0 + five", data.assign(five=5), absorb_intercept=True)


@pytest.mark.parametrize("cell", [("yes", "r"), ("no", "p"), ("yes", "p")])
@pytest.mark.parametrize("right", ["a*b", "a:b", "x*a*b"])
def test_an_empty_cell_is_named(data, refusal, cell, right):
    empty = (data.a == cell[0]) & (data.b == cell[1])
    name = f"a[{cell[0]}]:b[{cell[1]}]"
    assert f"empty cell: no rows have {name}" in refusal(f"y ~ {right}", data[~empty])
    assert f"no rows with weight have {name}" in refusal(f"y ~ {right}", data.assign(n=~empty), weights="n")


@pytest.mark.parametrize("right", ["I(x + 1e9) + z", "I(x*1e-100) + I(z*1e100)", "poly(g + 2000, 3, raw=True)"])
def test_badly_scaled_columns_are_not_collinear(data, columns, right):
    assert columns(f"y ~ {right}", data).shape[1] >= 3


def test_more_columns_than_rows(columns, refusal):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(10, 31))).add_prefix("x")
    assert columns("x0 ~ .", table).shape == (10, 31)
    assert "collinear: x7, again." in refusal("x0 ~ .", table.assign(again=table.x7))
    assert "five: constant" in refusal("x0 ~ .", table.assign(five=5))


def test_rank_is_that_of_the_expanded_rows(refusal):
    table = pd.DataFrame({"y": [1, 2, 3], "x": [1, 2, 4], "z": [0, 1, 5], "u": [3, 1, 2], "n": [5, 5, 5]})
    assert "collinear" in refusal("y ~ x + z + u", table, weights="n")
    assert "collinear: Intercept, x, z." in refusal("y ~ x + z", table.assign(n=[5, 5, 0]), weights="n")


def test_a_tall_table_is_judged_on_all_its_rows(columns, refusal):
    x = np.random.default_rng(0).normal(size=40_000)
    table = pd.DataFrame({"y": x**2, "x": x, "z": 3 * x + 1})
    assert "collinear: Intercept, x, z." in refusal("y ~ x + z", table)
    table.loc[12_345, "z"] += 0.01
    assert columns("y ~ x + z", table).shape == (40_000, 3)


def peak_bytes(action):
    tracemalloc.start()
    try:
        return action(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_memory_stays_near_the_matrix():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(50_000, 21))).add_prefix("x")
    table["f"] = pd.Categorical(rng.integers(50, size=50_000))
    design, peak = peak_bytes(lambda: build("x0 ~ .", table))
    copied = table.memory_usage().sum() if pd.__version__.startswith("2.") else 0  # it has no copy-on-write
    assert peak - copied < 1.6 * design.matrices.predictors[MAIN].x.nbytes


def test_many_groups_take_little_memory():
    rows = np.arange(50_000)
    table = pd.DataFrame({"y": rows % 7, "x": rows % 11, "g": rows % 5_000, "h": rows % 100})
    design, peak = peak_bytes(lambda: build("y ~ (x | g) + (1 | h:g)", table))
    assert [len(term.levels) for term in design.schema.layouts[MAIN].lookups] == [5_000, 5_000]
    assert peak < 20e6


@pytest.mark.parametrize("right", ["C(id)", "C(u):C(v)"])
def test_a_huge_design_is_refused_before_it_is_allocated(refusal, right):
    rows = np.arange(30_000)
    table = pd.DataFrame({"y": rows % 2, "id": rows, "u": rows % 1_000, "v": rows % 999})
    message, peak = peak_bytes(lambda: refusal(f"y ~ {right}", table))
    assert f"of them for {right}" in message
    assert peak < 30e6


@pytest.mark.parametrize(
    ("right", "words"),
    [
        ("({})**12".format("+".join(f"x{j}" for j in range(12))), "multiplies 9 variables"),
        ("({})**12".format("+".join(f"x{j}" for j in range(40))), "more than 20,000 terms"),
        ("x + " * 60_000 + "x", "characters"),
        ("log(" * 60 + "x" + ")" * 60, "nested"),
        ("(" * 5_000 + "x" + ")" * 5_000, "nested"),
        ("-" * 5_000 + "x", "nested"),
        ("x:" * 5_000 + "x", "nested"),
        ("poly(x, 1000000)", "from 1 to 100"),
    ],
    ids=lambda text: text[:20],
)
def test_formula_past_the_limits(data, refusal, right, words):
    assert words in refusal(f"y ~ {right}", data)


def test_rows_of_weight_zero_give_a_tall_table_no_rank(refusal):
    x, w = np.random.default_rng(0).normal(size=20_000), np.arange(20_000) % 2
    table = pd.DataFrame({"y": x**2, "x": x, "z": np.where(w, 3 * x, 1), "w": w})
    assert "collinear: x, z." in refusal("y ~ x + z", table, weights="w")
