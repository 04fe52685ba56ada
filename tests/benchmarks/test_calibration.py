"""A short run of the simulation-based calibration in `benchmarks.calibration`."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from benchmarks.calibration.ranks import EXPERIMENTS, KEPT, p_values, run
from benchmarks.calibration.worlds import WORLDS
from pmglm.families.registry import FAMILIES

LIMIT = 1e-4  # about 1% over all the quantities here
SHORT = ["probit", "zero_inflated_negative_binomial", "ordinal", "linear probability", "correlated groups"]


@pytest.mark.parametrize("name", [*SHORT, *(name for name in EXPERIMENTS if "orbits" in name)])
def test_ranks_are_uniform(name):
    assert run(name, 60).min() > LIMIT


def test_a_planted_error_is_caught():
    assert run("logit for probit", 100).min() < LIMIT


def test_every_family_has_a_world():
    assert FAMILIES.keys() <= {name.split(",")[0] for name in WORLDS}


def test_the_test_of_uniformity_has_its_stated_level():
    p = p_values(pd.DataFrame(np.random.default_rng(0).integers(KEPT + 1, size=(100, 1000))))
    assert stats.kstest(p, "uniform").pvalue > 0.01
