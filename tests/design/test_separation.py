import numpy as np
import pytest
from scipy.optimize import linprog

from pmglm.design import separated_columns


def by_linear_programs(x, sign):
    """The definition: a column counts if its entry can be pushed off 0 inside the cone."""
    signed, level = sign[sign != 0, None] * x[sign != 0], x[sign == 0]
    cone = {"A_ub": -signed, "b_ub": np.zeros(len(signed)), "A_eq": level, "b_eq": np.zeros(len(level))}

    def can_rise(objective):
        return linprog(-objective, **cone, bounds=(-1, 1)).fun < -1e-7

    if not can_rise(signed.sum(axis=0)):
        return []
    return [j for j, unit in enumerate(np.eye(x.shape[1])) if can_rise(unit) or can_rise(-unit)]


def test_agrees_with_linear_programs_in_any_units():
    rng, sizes = np.random.default_rng(0), set()
    for _ in range(150):
        n = rng.integers(3, 40)
        cell = rng.integers(3, size=n)
        x = np.column_stack([np.ones(n), cell == 1, cell == 2, rng.integers(-2, 3, n), rng.normal(size=n)])
        x = x[:, : rng.integers(3, 6)]
        eta = x @ rng.normal(0, 1.5, x.shape[1]) + rng.logistic(size=n)
        sign = np.where(eta > 0, rng.choice([0, 1]), -1) * (rng.random(n) > rng.choice([0, 0.1]))
        expected = by_linear_programs(x, sign)
        assert separated_columns(x, sign) == expected
        assert separated_columns(x * 10.0 ** rng.integers(-8, 9, x.shape[1]), sign) == expected
        sizes.add(len(expected))
    assert sizes == {0, 1, 2, 3, 4, 5}


@pytest.fixture(params=[300, 40_000], ids=["short", "tall"])
def rows(request):
    """An intercept, two numbers and a rare indicator, with responses that overlap."""
    rng, n = np.random.default_rng(1), request.param
    x = np.column_stack([np.ones(n), rng.normal(size=(n, 2)), np.isin(np.arange(n), [5, 77, 201])])
    sign = np.where(x[:, 1] + rng.logistic(size=n) > 0, 1, -1)
    sign[[5, 77, 201]] = 1, -1, 1
    return x, sign


def test_overlap(rows):
    assert separated_columns(*rows) == []


def test_a_rare_level_with_one_outcome(rows):
    x, sign = rows
    sign[77] = 1
    assert separated_columns(x, sign) == [3]


def test_an_empty_count_cell(rows):
    x, sign = rows
    assert separated_columns(x, np.where(x[:, 3] == 1, -1, np.minimum(sign, 0))) == [3]


def test_complete_separation_and_all_ones(rows):
    x, sign = rows
    assert separated_columns(x, np.where(x[:, 1] > x[:, 2], 1, -1)) == [0, 1, 2, 3]
    assert separated_columns(x, np.ones_like(sign)) == [0, 1, 2, 3]


def test_one_row_undoes_separation(rows):
    x = rows[0][:, :2]
    sign = np.where(x[:, 1] > 0, 1, -1)
    sign[np.argsort(np.abs(x[:, 1] - 0.2))[0]] = -1
    assert separated_columns(x, sign) == []


def test_ties_at_a_threshold_far_from_zero(rows):
    x, sign = rows
    year = np.round(x[:, 1]) + 1e6
    matrix = np.column_stack([x[:, 0], year, x[:, 2]])
    assert separated_columns(matrix, np.where(year == 1e6, sign, np.sign(year - 1e6))) == [0, 1]


def test_more_columns_than_rows():
    x = np.random.default_rng(2).normal(size=(10, 30))
    assert separated_columns(x, np.resize([1, -1], 10)) == list(range(30))


def test_nothing_to_separate():
    assert separated_columns(np.empty((4, 0)), np.ones(4, int)) == []
    assert separated_columns(np.eye(4), np.zeros(4, int)) == []
