"""A distribution that is tallied in parts, against NumPy on all its rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from pmglm.formula.bases import quantiles
from pmglm.formula.distribution import Distribution

COLUMNS = {
    "normal": lambda rng, n: rng.normal(2000, 1, n),
    "heavy": lambda rng, n: rng.lognormal(0, 2, n),
    "mostly 0": lambda rng, n: rng.exponential(size=n) * (rng.random(n) < 0.3),
    "whole": lambda rng, n: rng.poisson(30, n) * 1.0,
}


@pytest.mark.parametrize("name", COLUMNS)
def test_three_moments_are_exact_and_quantiles_nearly(name):
    rng = np.random.default_rng(0)
    x, weights = np.sort(COLUMNS[name](rng, 60_000)), rng.integers(0, 3, 60_000) * 1.0
    every = np.repeat(x, weights.astype(int))
    sample = Distribution(np.r_[rng.choice(every, 9000), every[:30], every[-30:]])
    parts = np.split(np.arange(60_000), [0, 7, 20_000])
    first, *others = (Distribution(x[rows], weights[rows]).tally(sample.edges()) for rows in parts)
    whole = sum(others, first).condensed(sample)
    for power in range(1, 7):
        found = np.average((whole.x - every.mean() + every.std()) ** power, weights=whole.weights)
        assert found == pytest.approx(
            np.mean((every - every.mean() + every.std()) ** power), rel=1e-10 if power <= 3 else 1e-5
        )
    shares = np.linspace(0, 1, 21)
    found = quantiles(*whole.tabulated, shares)
    assert (np.searchsorted(every, found, "left") / len(every) < shares + 1e-3).all()
    assert (np.searchsorted(every, found, "right") / len(every) > shares - 1e-3).all()
    assert_allclose(found[[0, -1]], every[[0, -1]], rtol=0)
    assert_allclose(whole.distinct[[0, -1]], every[[0, -1]], rtol=0)


def test_whole_numbers_that_the_sample_lacks_are_counted_one_by_one():
    x = np.random.default_rng(0).lognormal(3, 1.5, 60_000).round()
    sample = Distribution(x[:2000])
    first, second = (Distribution(part).tally(sample.edges()) for part in np.split(x, 2))
    assert_allclose((first + second).condensed(sample).tabulated, np.unique(x, return_counts=True), rtol=0)
