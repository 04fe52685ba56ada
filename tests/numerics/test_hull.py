import numpy as np
import pytest

from pmglm.numerics.hull import extreme_rows


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_every_linear_function_is_least_on_an_extreme_row(rank):
    rng = np.random.default_rng(rank)
    free = np.column_stack([rng.normal(size=2000), rng.integers(2, size=(2000, 2))])[:, :rank]
    points = np.column_stack([free @ rng.normal(size=(rank, 5)) * [1, 1e6, 1e-6, 1, 1], np.ones(2000)])
    values, rows = points @ rng.normal(size=(6, 50)), extreme_rows(points)
    assert len(rows) < 200
    np.testing.assert_allclose(values[rows].min(axis=0), values.min(axis=0), rtol=1e-9)
