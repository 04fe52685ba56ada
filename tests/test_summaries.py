import numpy as np
import pytest

from pmglm.summaries import summarise


@pytest.mark.parametrize("prob", [0.5, 0.89, 0.999])
def test_a_summary_is_numpys(prob):
    draws = np.random.default_rng(0).gamma(2, size=(3, 14))
    expected = [draws.mean(axis=1), draws.std(axis=1, ddof=1), *np.quantile(draws, [0.5 - prob / 2, 0.5 + prob / 2], 1)]
    np.testing.assert_allclose(summarise(draws, list("abc"), prob).T, expected)
