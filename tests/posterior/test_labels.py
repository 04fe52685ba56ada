"""`by=` and its like name any column of the model's table, which is never saved."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest

import pmglm
from pmglm.posterior.labels import row_values

COLUMNS = {"y": [0.3, np.nan, 1.0, 2.5, 0.1], "ward": ["secret", "b", "c", "b", "c"]}
WARDS = ["secret", "c", "b", "c"]


def wards(owner):
    return row_values(owner._spec, "ward", "by").tolist()


@pytest.mark.parametrize("table", [dict, pl.DataFrame, lambda columns: pd.DataFrame(columns, index=[7] * 5)])
def test_a_column_that_the_model_does_not_use_is_found_on_the_fitted_rows(table):
    model = pmglm.Model("y ~ 1", table(COLUMNS), missing="drop")
    assert wards(model) == wards(pickle.loads(pickle.dumps(model))) == WARDS


@pytest.mark.parametrize("table", [dict, pd.DataFrame])
def test_a_later_change_to_the_table_is_not_seen(table):
    data = table({"y": np.array([1.0, 2, 4]), "ward": np.array([1, 2, 3])})
    model = pmglm.Model("y ~ 1", data)
    (data.loc if table is pd.DataFrame else data["ward"])[0] = 9
    assert wards(model) == [1, 2, 3]


def test_a_loaded_fit_asks_for_the_column(tmp_path):
    fit = pmglm.Model("y ~ 1", COLUMNS, missing="drop").fit(random_seed=1, progressbar=False)
    fit.save(tmp_path / "fit.nc")
    assert wards(fit) == WARDS
    assert b"secret" not in (tmp_path / "fit.nc").read_bytes()
    with pytest.raises(pmglm.PmglmError, match=r"pass the column itself: data\['ward'\]"):
        wards(pmglm.load(tmp_path / "fit.nc"))
    assert b"secret" not in pickle.dumps(fit._spec)
