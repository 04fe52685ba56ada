"""The rows that stand for many."""

import numpy as np
import pytest

from pmglm.numerics import thinning


@pytest.fixture(autouse=True)
def few(monkeypatch):
    monkeypatch.setattr(thinning, "SIZE", 200)


def test_weighted_sums_are_unbiased_even_if_parts_are_thinned_first():
    rng, sums = np.random.default_rng(0), []
    x, cell = rng.lognormal(size=6000), (rng.random(6000) < 0.02) * 1

    def thinned(rows, copies, start):
        copies = thinning.thinned(copies, np.ones(len(rows)), [], [cell[rows]], [x[rows]])
        kept = thinning.is_kept(rows + start, copies)
        return rows[kept], copies[kept]

    for start in range(0, 300 * 6000, 6000):
        parts = [thinned(rows, np.ones(len(rows)), start) for rows in np.split(np.arange(6000), [500, 4000])]
        rows, copies = thinned(*map(np.concatenate, zip(*parts, strict=True)), start)
        sums.append([copies.sum(), copies @ x[rows], copies @ cell[rows]])
    error = np.std(sums, axis=0) / np.sqrt(300)
    assert (abs(np.mean(sums, axis=0) - [6000, x.sum(), cell.sum()]) < 4 * error).all()


@pytest.mark.parametrize("count", [1, 59, 61, 5000, 70_000])
def test_rare_cells_and_extremes_stand_only_for_themselves(count):
    rng = np.random.default_rng(count)
    x, cell = rng.normal(size=count), (np.arange(count) >= count - 12) * 1
    copies = thinning.thinned(np.ones(count), np.ones(count), [], [cell], [x])
    order = np.argsort(x)
    assert (copies[np.r_[order[:30], order[-30:], np.flatnonzero(cell)]] == 1).all()
    assert thinning.is_kept(np.arange(count), copies).sum() < 450
