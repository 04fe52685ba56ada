"""Averages over rows that could not exist."""

import numpy as np
import pandas as pd
import pytest

import pmglm
from pmglm import PmglmWarning


@pytest.fixture(scope="module")
def fit():
    """Only the small difference between two costs matters."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"here": rng.uniform(0, 20, 300), "hours": rng.uniform(1, 2, 300)})
    data["there"] = data.here + rng.normal(0, 0.5, 300)
    data["y"] = rng.poisson(data.hours * np.exp(data.there - data.here))
    return pmglm.Model("y ~ here + there + offset(log(hours))", data, "poisson").fit(random_seed=0, progressbar=False)


def test_setting_one_of_two_correlated_columns_warns(fit):
    calls = [
        lambda: fit.means(at={"here": [1, 10]}),
        lambda: fit.effects("here", values=[1, 10]),
        lambda: fit.plot_effect("here"),
    ]
    for call in calls:
        with pytest.warns(PmglmWarning, match="Setting here on every row"):
            call()


@pytest.mark.filterwarnings("error::pmglm.PmglmWarning")
def test_a_step_or_a_rate_per_million_does_not(fit):
    assert abs(fit.effects("here", step=0.1)["mean"].item()) < 1
    assert fit.means(at={"hours": 1e6})["mean"].item() == pytest.approx(1e6 * np.exp(0.125), rel=0.15)
