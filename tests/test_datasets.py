"""The example tables are what their docstrings say."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from pmglm import datasets


@pytest.mark.parametrize("load", [datasets.snoring, datasets.fishing])
def test_each_call_gives_a_fresh_copy_of_one_table(load):
    first, spoiled = load(), load()
    spoiled.iloc[:, 0] = -1
    pd.testing.assert_frame_equal(load(), first)


def test_snoring_gives_the_textbook_deviance():
    table = datasets.snoring()
    outcomes = np.column_stack([table.cases, table.n - table.cases])
    fit = sm.GLM(outcomes, sm.add_constant(table.snoring), sm.families.Binomial()).fit()
    assert table.n.sum() == 2484
    assert fit.deviance == pytest.approx(2.81, abs=0.005)


def test_fishing_has_zeros_of_both_kinds():
    table = datasets.fishing()
    assert list(table) == ["count", "persons", "children", "hours", "fished"]
    assert (table["count"][~table.fished] == 0).all()
    assert (table["count"][table.fished] == 0).any()


def test_fishing_follows_its_stated_equations():
    table = datasets.fishing()
    anglers = table[table.fished]
    went = sm.GLM(table.fished, sm.add_constant(table.children), sm.families.Binomial()).fit()
    caught = sm.GLM(
        anglers["count"], sm.add_constant(anglers.persons), sm.families.Poisson(), exposure=anglers.hours
    ).fit()
    assert (abs(went.params - [1.5, -1.0]) < 3 * went.bse).all()
    assert (abs(caught.params - [-1.5, 0.4]) < 3 * caught.bse).all()
