"""Tables as people have them: every kind of column, missing values, and files saved or typed by hand."""

import io
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal

from pmglm.design import MAIN, Column, build

ARROW_DICTIONARY = pd.ArrowDtype(pa.dictionary(pa.int32(), pa.string()))


def with_column(values, **others):
    return pd.DataFrame({"y": np.arange(len(values)) % 3, "v": values, **others})


@pytest.mark.parametrize(
    "dtype", ["int8", "uint32", "float32", "Int64", "Float64", "int64[pyarrow]", "double[pyarrow]", object]
)
def test_numbers_of_any_type_are_float64(columns, dtype):
    values = np.array([0, 100, 3, 50, 7, 90, 20])
    x = columns("y ~ I(v**2) + I(v - 2) + v:u", with_column(values, u=values[::-1]).astype(dtype))
    assert_array_equal(x.iloc[:, 1:].T, [values**2, values - 2, values * values[::-1]])
    assert set(x.dtypes) == {np.dtype(float)}


@pytest.mark.parametrize("dtype", [object, pd.ArrowDtype(pa.decimal128(5, 2))])
def test_decimals(columns, dtype):
    table = with_column(pd.Series([Decimal("1.50"), Decimal("2.25"), Decimal("4.00")], dtype=dtype))
    assert columns("y ~ v", table).v.tolist() == [1.5, 2.25, 4]


def test_raw_powers_of_integers_do_not_overflow(columns):
    years = np.arange(1990, 1995)
    x = columns("y ~ poly(v, 6, raw=TRUE)", with_column(years))
    assert x.iloc[:, -1].tolist() == pytest.approx([int(year) ** 6 for year in years])


@pytest.mark.parametrize("dtype", [bool, "boolean", "bool[pyarrow]", object])
def test_booleans_are_one_column_and_add_as_numbers(columns, dtype):
    table = with_column(pd.Series([True, False, True, False], dtype=dtype), u=[True, True, False, False])
    assert columns("y ~ v + I(v + u)", table).to_numpy()[:, 1:].T.tolist() == [[1, 0, 1, 0], [2, 1, 1, 0]]
    assert list(columns("y ~ C(v)", table)) == ["Intercept", "C(v)[True]"]


@pytest.mark.parametrize("dtype", [object, "string[python]", "string[pyarrow]", "category", ARROW_DICTIONARY])
def test_text_of_any_type(columns, dtype):
    x = columns("y ~ v", with_column(pd.Series(["a", "b", None, "c", "b"], dtype=dtype)), missing="drop")
    assert x.iloc[:, 1:].to_dict("list") == {"v[b]": [0, 1, 0, 1], "v[c]": [0, 0, 1, 0]}


@pytest.mark.parametrize("ordered", [False, True])
def test_declared_order_is_kept_and_unused_levels_dropped(ordered):
    values = pd.Categorical(["hi", "lo", "mid", "lo"], ["none", "lo", "mid", "hi", "top"], ordered=ordered)
    schema = build("y ~ v + (1 | v)", with_column(values)).schema
    assert schema.layouts[MAIN].labels == ("Intercept", "v[mid]", "v[hi]")
    assert schema.layouts[MAIN].lookups[0].levels == ("lo", "mid", "hi")
    assert schema.references == {"v": "lo"}


def test_cut_intervals(columns):
    assert list(columns("y ~ v", with_column(pd.cut([1, 5, 12, 6], [0, 2, 10, 20]))))[1] == "v[(2, 10]]"


def test_levels_of_numbers_are_in_numeric_order(columns):
    labels = ["Intercept", "C(v)[2]", "C(v)[10]"]
    for values in ([1, 10, 2], [1.0, 10.0, 2.0], ["1", "10", "2"], pd.array([1, 10, 2], "Int8")):
        assert list(columns("y ~ C(v)", with_column(values))) == labels


def test_identifiers_too_long_for_a_float_stay_apart():
    ids = np.array([2**60, 2**60 + 1, 2**60, 2**60 + 1])
    assert build("y ~ (1 | v)", with_column(ids)).schema.columns["v"].levels == (str(2**60), str(2**60 + 1))


def test_polars_and_dicts(data, columns):
    formula, arrays = "y ~ x + a + b + t", {**data.to_dict("list"), "t": (data.z > 0).to_numpy()}
    expected = columns(formula, pd.DataFrame(arrays))
    assert_frame_equal(columns(formula, arrays), expected)
    assert_frame_equal(columns(formula, pl.DataFrame(arrays).cast({"a": pl.Categorical})), expected)


def test_polars_enums_and_nulls():
    level = pl.Series(["hi", "lo", None, "lo", "hi", "lo"], dtype=pl.Enum(["lo", "hi"]))
    table = pl.DataFrame({"y": [1, None, 2, 3, 4, 5], "v": level, "t": [True, True, False, None, False, True]})
    design = build("y ~ v + t", table, missing="drop")
    assert design.schema.layouts[MAIN].labels == ("Intercept", "v[hi]", "t")
    assert design.dropped.tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    "index", [[7, 7, 3, 3], pd.date_range("2020", periods=4), pd.MultiIndex.from_product([["a", "b"], [1, 2]])]
)
def test_any_index(index):
    table = with_column([1.0, np.nan, 2.0, 5.0]).set_axis(index)
    design = build("y ~ v", table, missing="drop")
    assert design.matrices.index.equals(table.index[[0, 2, 3]])
    assert design.table.index.equals(table.index[[0, 2, 3]])
    assert design.dropped.equals(table.index[[1]])


def test_integer_column_labels(columns):
    assert columns("`0` ~ `1`", pd.DataFrame([[1, 2], [3, 5], [2, 2]]))["1"].tolist() == [2, 5, 2]


def test_the_design_and_the_callers_frame_are_independent(data):
    data["t"], data["f"] = data.x > 0, pd.Categorical(data.b)
    before = data.copy(deep=True)
    design = build("w ~ x + t + f + offset(z)", data, weights="k")
    assert_frame_equal(data, before)
    data.loc[:, ["w", "x", "z", "k"]] = 1
    data.loc[:, "t"], data.loc[:, "f"] = False, "p"
    assert_frame_equal(design.table, before[list(design.table)].astype({"k": float}))
    assert_array_equal(design.matrices.response.values, before.w)
    with pytest.raises(ValueError, match="read-only"):
        design.matrices.predictors[MAIN].x[0, 0] = 2


def test_columns_say_how_they_are_used(data):
    table = data.assign(t=data.x > 0, n=1)
    assert build("y ~ C(k) + t + offset(w) + (z | g:a) + log(g + 1)", table, weights="n").schema.columns == {
        "y": Column("number", response=True),
        "k": Column("factor", ("1", "2", "3"), predictor=True),
        "t": Column("factor", (False, True), predictor=True),
        "w": Column("number", predictor=True),
        "z": Column("number", predictor=True),
        "g": Column("number", predictor=True, group=True),
        "a": Column("factor", ("no", "yes"), "text", group=True),
        "n": Column("number", weight=True),
    }


@pytest.mark.parametrize(
    ("values", "words"),
    [
        (pd.date_range("2020", periods=3), "days since"),
        (pd.date_range("2020", periods=3, tz="UTC"), "days since"),
        (pd.date_range("2020", periods=3).date, "days since"),
        (pd.period_range("2020", periods=3, freq="M"), "days since"),
        (pd.to_timedelta([1, 2, 3], "D"), "duration"),
        (["2020-01-05", "2020-02-01", "2021-01-01"], "dates as text"),
        (["1/5/2020", "2/1/2020", "12/1/2021"], "dates as text"),
        ([1 + 2j, 2j, 3], "complex"),
        ([[1], [2], [3]], "lists"),
        (["1", "10", "2"], "stored as text"),
        (["1,5", "2,25", "3"], "'1,5', '2,25'"),
        (["12 kg", "15 kg", "9.5 kg"], "'12 kg'"),
        (["$1,200", "$900", "$15"], "'$1,200'"),
        (["45%", "5%", "50%"], "'45%'"),
        ([1.5, "n/a", 2, 7], "because of 'n/a'"),
        (["0", "1", "0", "0", "1", "unknown", "refused"], "'refused', 'unknown'"),
        (["<0.5", "1.2", "3.4"], "'<0.5'"),
        (["male", "Male", "female"], "'Male' and 'male'"),
        (["male", "male ", "female"], "'male' and 'male '"),
        (["New York", "New\xa0York", "Ohio"], "differ only"),
        (["male", "male.", "female"], "differ only"),
        (pd.Categorical(["male", "Male", "female"]), "differ only"),
        (["private", "?", "state"], "looks like a missing value"),
    ],
)
def test_column_is_refused_by_name(refusal, values, words):
    message = refusal("y ~ v", with_column(values))
    assert "Column 'v'" in message
    assert words in message


@pytest.mark.parametrize(
    "levels",
    [
        ["25-29", "30-35", "<25", ">35"],
        ["1-1.5l", "1.5-2l", "<1l", ">2l"],
        ["0", "1 to 2", "3+"],
        ["1st", "2nd", "3rd"],
        ["1a", "1b", "2a"],
        ["LOT 1", "LOT 2", "T3"],
        ["+", "-"],
    ],
)
def test_labels_with_digits_are_ordinary_levels(levels):
    assert build("y ~ v", with_column(levels * 2)).schema.columns["v"].levels == tuple(levels)


@pytest.mark.parametrize("levels", [["AA", "Aa", "aa"], ["10 mg", "20 mg"], ["?", "state"]])
def test_c_says_that_a_factor_is_meant(levels):
    assert build("y ~ C(v)", with_column(levels[::-1] * 2)).schema.columns["v"].levels == tuple(levels)


def test_groups_may_be_numbers_as_text_but_not_misspelt(refusal):
    assert build("y ~ (1 | v)", with_column(["002", "010", "002"])).schema.columns["v"].levels == ("002", "010")
    assert "differ only" in refusal("y ~ (1 | v)", with_column(["Ann", "ann", "Bo"]))


def test_spaces_and_capitals_do_not_move_the_reference():
    assert build("y ~ v", with_column([" pear", "apple", "Fig "])).schema.columns["v"].levels == (
        "apple", "Fig", "pear",
    )  # fmt: skip


@pytest.mark.parametrize(
    ("table", "words"),
    [
        (pd.DataFrame([[1, 2, 3]], columns=["y", "v", "v"]), "more than one column named 'v'"),
        (with_column([1, 2]).set_index("v"), "reset_index"),
        (with_column([1, 2]).rename(columns={"v": "v group"}), "`v group`"),
        (with_column([1, 2]).iloc[:0], "no rows"),
        (with_column([np.nan, np.nan]), "No row is complete"),
        ({"y": [1, 2], "v": [1, 2, 3]}, "'y': 2, 'v': 3"),
        (np.ones((3, 2)), "not ndarray"),
    ],
)
def test_table_is_refused(refusal, table, words):
    assert words in refusal("y ~ v", table, missing="drop")


@pytest.fixture
def gappy(data):
    table = data.assign(unused=np.nan, t=(data.x > 0).astype(object), f=pd.Categorical(data.b, ordered=True))
    for row, name in enumerate(["y", "x", "x", "w", "z", "g", "k", "t", "f"]):
        table[name] = table[name].mask(table.index == f"r{row}")
    table.loc["r9", "a"] = " "
    return table


EVERY_PART = {"formulas": {"pi": "~ z + t"}, "weights": "k"}


def test_missing_values_raise_with_counts(gappy, refusal):
    message = refusal("y ~ x + a + f + offset(w) + (1 | g)", gappy, **EVERY_PART)
    for words in ("2 in 'x' (rows r1, r2)", "1 in 'z' (row r4)", "1 in 'a' (row r9)", "missing='drop'"):
        assert words in message
    assert "unused" not in message


def test_missing_rows_are_dropped_from_every_part(gappy):
    formula = "y ~ scale(x) + a + f + offset(w) + (1 | g)"
    design = build(formula, gappy, missing="drop", **EVERY_PART)
    clean = build(formula, gappy.iloc[10:], **EVERY_PART)
    assert design.dropped.equals(gappy.index[:10])
    assert design.missing_counts == dict.fromkeys("yafwgztk", 1) | {"x": 2}
    assert design.schema == clean.schema
    assert_frame_equal(design.table, clean.table)
    for key in (MAIN, "pi"):
        assert_array_equal(design.matrices.predictors[key].x, clean.matrices.predictors[key].x)


def test_a_level_that_only_dropped_rows_had_is_gone(columns):
    table = with_column(["a", "b", "c", "c"], u=[np.nan, 1, 2, 4])
    assert list(columns("y ~ v + u", table, missing="drop")) == ["Intercept", "v[c]", "u"]


def test_a_row_with_anything_in_it_is_not_empty(refusal):
    table = pd.DataFrame({"y": [1, None, 2], "v": [1, None, 3], "note": ["", "lost", ""]})
    assert "1 in 'y' (row 1)" in refusal("y ~ v", table)


SAVED = "y ~ x + C(k) + b + t"


@pytest.fixture
def sheet(data):
    return data[["b", "y", "x", "k"]].assign(x=data.x.round(2), t=data.z > 0).reset_index(drop=True)


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text + ",,,,\n,,,,\n",
        lambda text: text.replace("\nq", "\n, , ,,\nq"),
        lambda text: text.replace("\n", ",\n"),
        lambda text: text.replace("\nr,", "\n r ,"),
        lambda text: text.replace("True", "TRUE"),
    ],
    ids=["empty rows", "rows of spaces", "trailing commas", "spaces round a level", "capital booleans"],
)
def test_csv_gives_the_clean_design(sheet, columns, change):
    table = pd.read_csv(io.StringIO(change(sheet.to_csv(index=False))))
    for formula in (SAVED, "y ~ ."):
        assert_frame_equal(columns(formula, table).reset_index(drop=True), columns(formula, sheet))
    assert build(SAVED, table).dropped.empty


@pytest.mark.parametrize(
    ("save", "words"),
    [
        (lambda t: t.to_csv(index=False, decimal=","), "'x' is mostly numbers"),
        (lambda t: t.to_csv(index=False, sep=";"), "sep=';'"),
        (lambda t: "Survey of 2020,,,,\n,,,,\n" + t.to_csv(index=False), "title above the header"),
        (lambda t: t.to_csv(index=False).replace("\nq", "\nQ", 1), "'Q' and 'q'"),
        (lambda t: t.to_csv(index=False).replace(",y,", ", Y,"), "Did you mean ' Y'"),
        (lambda t: t.to_csv(index=False) + f"Total,{t.y.sum()},0,1,True\n", "holds the totals"),
    ],
)
def test_csv_is_refused_with_its_cause(sheet, refusal, save, words):
    assert words in refusal(SAVED, pd.read_csv(io.StringIO(save(sheet))))


def test_saved_row_numbers_are_no_predictor(sheet, refusal, columns):
    table = pd.read_csv(io.StringIO(sheet.to_csv()))
    assert "index_col=0" in refusal("y ~ .", table)
    assert_frame_equal(columns("y ~ . - `Unnamed: 0`", table), columns("y ~ .", sheet))


def test_excel(sheet, columns, refusal):
    def through_excel(table, **options):
        file = io.BytesIO()
        table.to_excel(file, index=False, **options)
        return pd.read_excel(file)

    spaced = through_excel(sheet.reindex([*range(50), -1, *range(50, 120)]))
    assert_frame_equal(columns(SAVED, spaced).reset_index(drop=True), columns(SAVED, sheet))
    assert "title above the header" in refusal(SAVED, through_excel(sheet, startrow=2))
    typed = sheet.assign(x=["1,5", *sheet.x[1:]])
    assert "because of '1,5'" in refusal(SAVED, through_excel(typed))
