"""Warnings point at the user's own line."""

import pandas as pd
import pytest

import pmglm


@pytest.mark.parametrize("ask", [lambda fit, rows: fit.predict(rows), lambda fit, rows: fit.draws("mean", rows)])
def test_a_warning_from_deep_in_the_package_names_the_caller(ask):
    model = pmglm.Model("prop(cases, n) ~ snoring", pmglm.datasets.snoring(), "binomial", link="identity")
    fit = model.fit(random_seed=1, progressbar=False)
    with pytest.warns(pmglm.PmglmWarning, match="outside the valid range") as caught:
        ask(fit, pd.DataFrame({"snoring": [500.0], "n": [10]}))
    assert [warning.filename for warning in caught] == [__file__]
