"""Each built-in statistic and each cell of its row, by hand."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from pmglm import Model
from pmglm.posterior.checks import discrepancies, verdicts
from pmglm.posterior.checks.discrepancies import Statistic, built_in
from pmglm.posterior.checks.observations import Observations
from tests.invented import drawn, invented, repeated, table, weighted

pytestmark = pytest.mark.usefixtures("small_batches")


def checked(fit, subgroup=False):
    """The statistics by name, the data beside their replicates, and the edges of the bins."""
    observations = Observations.of(fit._posterior, None)
    found = {statistic.name: statistic.values for statistic in built_in(observations, subgroup)}
    pair = np.concatenate(list(observations.map(observations.pair, "check")), axis=1)
    return found, pair, observations.bin_edges(len(observations) // 10)


def chi_squared(errors, variance, key, edges):
    inside = np.digitize(key, edges) == np.arange(len(edges) + 1)[:, None, None]
    totals, variances = (inside * errors[..., None, :, :]).sum(axis=-2), (inside * variance).sum(axis=1)
    return (totals**2 / np.where(variances > 0, variances, np.inf)).sum(axis=-2)


def test_of_measurements():
    fit, data = weighted("gamma")
    found, y, (edges,) = checked(fit)
    mu, shape = drawn(fit, "mu", repeated(data)), drawn(fit, "`shape`")
    z = stats.norm.ppf(stats.gamma.cdf(y[0], shape, scale=mu / shape))
    second, third, fourth = (np.mean(z**k, axis=0) for k in (2, 3, 4))
    observed = {"dispersion": second, "skewness": third / second**1.5, "tails": fourth / second**2}
    observed |= {"even spread": chi_squared(z**2 - 1, 2, mu, edges), "calibration": chi_squared(z, 1, mu, edges)}
    for name, right in observed.items():
        assert_allclose(found[name][0], right, err_msg=name)
    assert_allclose([found["minimum"], found["maximum"]], [y.min(axis=1), y.max(axis=1)])
    assert found["dispersion"][1].mean() == pytest.approx(1, abs=0.06)


def test_of_successes_in_trials():
    fit, data = weighted("zero_inflated_binomial")
    found, y, (edges,) = checked(fit)
    long, pi = repeated(data), drawn(fit, "`pi`")
    n, p = long[["n"]].to_numpy(), drawn(fit, "mu", long)
    errors, variance = y - pi * n * p, pi * n * p * (1 - p + (1 - pi) * n * p)
    squares, totals = errors**2 / variance, errors.sum(axis=1)

    def given_total(values):
        return values - np.polyfit(totals[1], values[1], 1)[0] * (totals - totals[0])

    right = {
        "share of zeros": (y == 0).mean(axis=1),
        "zeros given the total": given_total((y == 0).sum(axis=1)).round() / len(long),
        "dispersion": given_total(squares.mean(axis=1)),
        "tails": (squares > 9).mean(axis=1),
        "maximum": y.max(axis=1),
        "calibration": chi_squared(errors, variance, pi * p, edges),
    }
    for name, values in right.items():
        assert_allclose(found[name], values, err_msg=name)


def test_of_a_subgroups_counts():
    fit, data = weighted("negative_binomial", centres={"Intercept": -1, "m": 5})
    found, y, _ = checked(fit, subgroup=True)
    mu = drawn(fit, "mu", repeated(data))
    squares = (y - mu) ** 2 / (mu + mu**2 / drawn(fit, "`m`"))
    assert_allclose(found["mean"], y.mean(axis=1))
    assert_allclose([found["dispersion"], found["tails"]], [squares.mean(axis=1), (squares > 9).mean(axis=1)])


def test_of_categories():
    fit, data = weighted("ordinal")
    found, y, edges = checked(fit)
    misfit = 0
    for code, (level, p) in enumerate(zip(data.y.cat.categories, drawn(fit, "mean", repeated(data)), strict=True)):
        assert_allclose(found[f"share of {level}"], (y == code).mean(axis=1))
        misfit += chi_squared((y == code) - p, p * (1 - p), p, edges[code])
    assert_allclose(found["calibration"], misfit)


def test_the_trend_through_the_bins_is_that_of_weighted_least_squares():
    rng = np.random.default_rng(0)
    errors, variance = rng.normal(size=(2, 6)), rng.uniform(0.5, 3, 6)
    ends = stats.norm.ppf(np.linspace(0, 1, 7))
    scores = stats.truncnorm.mean(ends[:-1], ends[1:])
    found = discrepancies._without_trend(np.vstack([errors, variance])[:, :, None])[:, :, 0]
    slopes = np.polyfit(scores, (errors / variance).T, 1, w=np.sqrt(variance))[0]
    trend = np.outer(slopes, scores - np.average(scores, weights=variance))
    assert_allclose(found, [*(errors - trend * variance), variance])


def test_bins_hold_equal_numbers_of_observations_and_no_row_without_trials():
    data = table("binomial", 60).assign(n=lambda d: d.n * (np.arange(60) >= 12), y=0)
    fit = invented(Model("prop(y, n) ~ x", data, "binomial"), spread=0)
    observations = Observations.of(fit._posterior, None)
    (edges,) = observations.bin_edges(4)
    assert observations.positions.tolist() == list(range(12, 60))
    assert np.bincount(np.digitize(drawn(fit, "mu")[12:, 0], edges)).tolist() == [12] * 4


def test_a_row_of_the_table_summarises_its_statistic():
    fit, _ = weighted("poisson")
    found, _, _ = checked(fit)
    rows = fit.check(prob=0.8)
    for name, (observed, again) in found.items():
        p = np.mean(again > observed) + np.mean(again == observed) / 2
        right = [np.median(observed), *np.quantile(again, [0.5, 0.1, 0.9]), p]
        assert_allclose(rows.loc[name, ["observed", "replicated", "lower", "upper", "p"]].astype(float), right)


@pytest.mark.parametrize(("beyond", "verdicts_"), [(9, ["high", "low", "ok"]), (11, ["ok"] * 3)])
def test_the_false_alarms_are_shared_among_every_side_of_every_statistic(beyond, verdicts_, monkeypatch):
    """Five sides share 0.05, so that 10 replicates in 1,000 are the limit."""
    again = np.arange(1000.0)
    items = [
        Statistic("a", np.stack([np.full(1000, 1000.0 - beyond), again]), "high", "low"),
        Statistic("b", np.stack([np.full(1000, beyond - 1.0), again]), "high", "low"),
        Statistic("c", np.stack([np.full(1000, -5.0), again]), "high"),
    ]
    monkeypatch.setattr(verdicts, "built_in", lambda *_, **__: items)
    observations = Observations.of(weighted("poisson")[0]._posterior, None)
    rows = verdicts.judged(observations, {}, None, (0.1, 0.9), 0.05)
    assert [cells["verdict"].split(":")[0] for *_, cells in rows] == verdicts_


def test_a_level_finer_than_the_draws_is_judged_by_a_normal_tail():
    again = stats.norm.ppf((np.arange(50) + 0.5) / 50)
    assert [verdicts._beyond(np.full(50, z), again, 1e-4) for z in (3.5, 3.9)] == [False, True]


def test_named_statistics_are_those_of_each_levels_observations():
    fit, data = weighted("gaussian")
    names = ["mean", "median", "sd", "var", "min", "max"]
    right = [
        [y.mean(), y.median(), y.std(ddof=0), y.var(ddof=0), y.min(), y.max()] for _, y in repeated(data).groupby("f").y
    ]
    assert_allclose(fit.check(names, by="f")["observed"], np.ravel(right))
