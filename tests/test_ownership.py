"""A model shares no memory with the user's table, nor a fit with what it returns. pandas 2 would let them."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import pmglm


def table():
    rng = np.random.default_rng(0)
    x, g = rng.normal(size=120), np.arange(120) % 8
    f, other = rng.choice(["a", "b"], 120), pd.Categorical(rng.choice(["p", "q"], 120))
    return pd.DataFrame({"y": x + g / 4 + rng.normal(size=120), "x": x, "g": g, "f": f, "other": other, "z": x**2})


def overwrite(frame):
    """Move each column by its own number of rows, where it lies in memory."""
    for k in range(frame.shape[1]):
        frame.iloc[:, k] = np.roll(frame.iloc[:, k].to_numpy(), k + 1)


def fitted(model):
    return model.fit(500, random_seed=1, progressbar=False)


def test_a_table_that_is_changed_afterwards():
    data = table()
    model, same = (pmglm.Model("y ~ x * f", each) for each in (data, table()))
    overwrite(data)
    assert_frame_equal(fitted(model).effects("x", by="other"), fitted(same).effects("x", by="other"))
    assert_frame_equal(*(each.replace(formula="y ~ z + other").mle().summary() for each in (model, same)))


@pytest.fixture(scope="module")
def fit():
    return fitted(pmglm.Model("y ~ x + f + (1 | g)", table()))


@pytest.mark.parametrize(
    "result",
    [
        lambda fit: fit.summary(),
        lambda fit: fit.predict(),
        lambda fit: fit.group_effects("g"),
        lambda fit: fit.effects("x", by="f"),
        lambda fit: fit.means("f"),
    ],
)
def test_a_result_that_is_changed_afterwards(fit, result):
    first = result(fit)
    kept = first.copy()
    overwrite(first)
    assert_frame_equal(result(fit), kept)


def test_new_rows_are_left_as_they_were(fit):
    new = table()
    fit.predict(new, groups="typical"), fit.effects("f", data=new), fit.effects("x", data=new)
    assert_frame_equal(new, table())
