"""What the tests of terms are built from, against closed forms."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from pmglm import Model
from pmglm.posterior.checks import alternatives, features, inflation, profiles, scores, search, suspects
from pmglm.posterior.checks import table as tables
from pmglm.posterior.checks.alternatives import Columns, Evidence, Serial, Varying
from pmglm.posterior.checks.observations import Observations
from pmglm.posterior.checks.subjects import Column, Grouping
from pmglm.posterior.checks.working import Working
from tests.invented import drawn, invented, repeated, table, weighted


def observations_of(fit):
    return Observations.of(fit._posterior, None)


def least_squares(y, x, information=None):
    return Working(y[None], (np.ones(len(y)) if information is None else information)[None, None], (x,), (), seed=0)


@pytest.mark.usefixtures("small_batches")
def test_the_scores_and_the_information_are_the_likelihoods():
    fit, data = weighted("gaussian", "x + offset(z)", formulas={"sigma": "~ t"})
    long, observations = repeated(data), observations_of(fit)
    working, y = scores.of_likelihood(observations), long[["y"]].to_numpy()
    mu, sigma = drawn(fit, "mu", long), drawn(fit, "sigma", long)
    assert_allclose(working.scores, np.mean([(y - mu) / sigma**2, ((y - mu) / sigma) ** 2 - 1], axis=2))
    assert_allclose(working.information.mean(axis=2), np.diag([np.mean(sigma**-2), 2]), rtol=0.1, atol=0.1)
    for basis, column in zip(working.columns, (long.x, long.t), strict=True):
        assert_allclose(basis @ basis.T @ column.to_numpy(), column, atol=1e-12)

    shift = long.z.to_numpy() / 10
    moved = scores.rescored(working, observations, {0: shift}).scores
    there = np.mean(((y - mu - shift[:, None]) / sigma) ** 2 - 1, axis=1)
    assert_allclose(moved, [working.scores[0], there + working.information[1, 0] * shift])


def test_a_censored_rows_information_is_its_curvature():
    data = table("exponential").assign(seen=lambda d: d.n > 6)
    fit = invented(Model("Surv(y, seen) ~ x", data, "exponential", weights="w"))
    working, long = scores.of_likelihood(observations_of(fit)), repeated(data)
    hazard = long.y * np.mean(1 / drawn(fit, "mu", long), axis=1)
    assert_allclose([working.scores[0], working.information[0, 0]], [hazard - long.seen, hazard], rtol=1e-6)


def test_group_effects_enter_with_their_covariance_and_their_fitted_values():
    fit, data = weighted("gaussian", "x", formulas={"sigma": "~ (1 + x | g)"})
    (effects,), long = scores.of_likelihood(observations_of(fit)).effects, repeated(data)
    a, b, r = (drawn(fit, f"sigma_{label}") for label in ("sd(1|g)", "sd(x|g)", "cor(1,x|g)"))
    x, same = np.vander(long.x, 2, increasing=True), np.equal.outer(*[long.g.to_numpy()] * 2)
    covariance = np.mean([[a * a, r * a * b], [r * a * b, b * b]], axis=2)
    assert effects.part == 1
    assert_allclose((effects.z @ effects.z.T).toarray(), same * (x @ covariance @ x.T))
    added = np.log(drawn(fit, "sigma", long)) - drawn(fit, "sigma_Intercept")
    assert_allclose(effects.z @ effects.fitted, added.mean(axis=1))


def test_features_of_a_count():
    fit, _ = weighted("negative_binomial")
    family, y = fit.model.family, np.array([0.0, 1, 7])
    at, law = fit._spec.at({"mu": np.log(2.0), "m": np.log(3.0)}, {"y": y}), stats.nbinom(3, 0.6)
    zero, distance = features.Zero(""), features.Distance("")
    assert_allclose(zero.pattern(family, at), law.sf(0) ** 2)
    assert_allclose(distance.of(family, at, y), abs(y - 2) / law.std())
    assert_allclose(distance.pattern(family, at), law.std())
    above, below = (stats.nbinom.logpmf(y, m, m / (m + 2)) for m in 3 * np.exp([1e-5, -1e-5]))
    assert_allclose(features.TemperedScore("", 1).of(family, at, y), np.arcsinh((above - below) / 2e-5), rtol=1e-6)


@pytest.mark.usefixtures("small_batches")
def test_a_features_working_model_is_the_data_less_the_replicates():
    fit, data = weighted("poisson")
    observations, long = observations_of(fit), repeated(data)
    shift = long.z.to_numpy() / 2
    _, plain = features.Zero("").workings(observations, {0: shift})
    zero = np.exp(-drawn(fit, "mu", long) * np.exp(shift[:, None])).mean(axis=1)
    assert abs((plain.scores[0] - (long.y == 0) + zero) / np.sqrt(zero * (1 - zero) / 120)).max() < 4.5
    assert plain.information.mean() == pytest.approx(np.mean(zero * (1 - zero)), rel=0.06)


def test_the_guard_is_the_jackknifes_variance():
    rng = np.random.default_rng(0)
    t, x = rng.normal(size=50), np.ones((50, 1))
    y = t + 3 * abs(t) * rng.normal(size=50)
    evidence, unit = Columns((0,), lambda: t[None]).evidence(least_squares(y, x)), stats.zscore(t) / 50**0.5
    left = (y - np.polyval(np.polyfit(t, y, 1), t)) / (1 - 1 / 50 - unit**2)
    statistics = (unit @ y) ** 2 / np.array([np.sum((unit * left) ** 2), 1])
    assert_allclose(evidence, stats.norm.isf(stats.chi2.sf(statistics, 1)))


@pytest.mark.parametrize("kind", ["groups", "serial"])
def test_a_quadratic_forms_evidence_is_near_its_exact_three_moment_value(kind, monkeypatch):
    """With thousands of probes in place of a few, the traces are those of the matrices."""
    rng, place = np.random.default_rng(0), np.arange(48)
    x, information, slope = np.vander(rng.normal(size=48), 2), rng.uniform(0.5, 2, 48), rng.normal(size=48)
    if kind == "groups":  # columns that take up half of what the groups' sums could vary
        x = np.column_stack([x, slope[:, None] * np.vander(place // 6, 4)])
    loads = x * information[:, None]
    covariance = np.diag(information) - loads @ np.linalg.solve(x.T @ loads, loads.T)
    probes = rng.multivariate_normal(np.zeros(48), covariance, 1200, method="eigh")
    monkeypatch.setattr(Working, "probes", probes[None])
    same, gap = np.equal.outer(place // 6, place // 6), abs(np.subtract.outer(place, place))
    if kind == "groups":
        alternative, form = Varying((0,), place // 6, lambda: slope[None]), same * np.outer(slope, slope)
        form -= min(np.sum(form * covariance) / np.trace(form * covariance), 1) * np.diag(slope**2)
        signal = slope * np.repeat(rng.normal(size=8), 6)
    else:
        alternative, form = Serial((0,), place, place // 6, (1.0, 0.5)), same * ((gap == 1) + 0.5 * (gap == 2)) / 2
        signal = np.repeat(rng.normal(size=8), 6)
    working = least_squares(0.7 * signal + information**0.5 * rng.normal(size=48), x, information)
    first, second, third = (np.trace(np.linalg.matrix_power(form @ covariance, k)) for k in (1, 2, 3))
    r, df = working.residuals[0], second**3 / third**2
    right = stats.norm.isf(stats.chi2.sf(df + (r @ form @ r - first) * np.sqrt(df / second), df))
    assert right > 1.5
    assert alternative.evidence(working).plain == pytest.approx(right, rel=0.08)


def test_a_normal_score_has_no_jump_where_its_approximation_takes_over():
    statistic = stats.chi2.isf(1e-300, 5000)
    below, above = (alternatives.normal_score(k * statistic, 5000) for k in (0.99, 1.01))
    assert above - below == pytest.approx(below - alternatives.normal_score(0.97 * statistic, 5000), abs=0.2)


def test_the_greatest_of_several_tests():
    finding = search.Finding("curves", suspects.Suspect("", "", "", None, None), Evidence(2.0, 3.0), 7.0, 0.01, ())
    cells = tables._row(finding, (0.1, 0.9)).cells
    assert cells["p"] == pytest.approx(1 - stats.norm.cdf(2) ** 7)
    assert cells["observed"] == 2
    assert_allclose(stats.norm.cdf([cells[name] for name in ("lower", "replicated", "upper")]) ** 7, [0.1, 0.5, 0.9])


def test_the_kinds_share_the_false_alarms_and_a_shortlist_stands_for_every_pair():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(150, 11)) * np.geomspace(1, 100, 11)).add_prefix("x")
    inquiry = suspects.Inquiry(observations_of(invented(Model("x0 ~ .", data), draws=10)), None, None)
    findings, _ = search._first_round(search._Mended(inquiry, inquiry.working), ["curves", "interactions"], 0.03)
    assert {(one.kind, round(one.tests, 9), one.level) for one in findings} == {
        ("curves", 20, 0.015),
        ("interactions", 45, 0.015),
    }


def test_the_check_spends_its_false_alarms_once(monkeypatch):
    spent, real_search, judged = [], tables.search, tables.verdicts.judged
    monkeypatch.setattr(tables, "search", lambda *a: spent.append(a[-1]) or real_search(*a))
    monkeypatch.setattr(tables.verdicts, "judged", lambda *a: spent.append(a[-1]) or judged(*a))
    fit, _ = weighted("gaussian")
    for arguments in ({}, {"by": "f"}, {"statistic": "sd"}):
        spent.clear()
        fit.check(**arguments)
        assert sum(spent) == pytest.approx(0.1)


def test_a_slope_by_group_is_tested_within_the_groups():
    data = table("gaussian")
    within = suspects._within(Column.of(data.x, np.arange(40)), pd.factorize(data.g)[0])
    assert_allclose(within[0], (data.x - data.groupby("g").x.transform("mean")) / data.x.std(ddof=0))


@pytest.mark.parametrize(("m", "spread_out"), [(1e6, False), (3, True)])
def test_counts_above_zero_are_over_dispersed_only_if_their_family_is(m, spread_out):
    rng = np.random.default_rng(0)
    y = rng.negative_binomial(m, m / (m + 0.8), 3000) * (rng.random(3000) < 0.6)
    fit = invented(Model("y ~ 1", {"y": y}, "poisson"), {"Intercept": np.log(0.8)}, spread=0, draws=4)
    wider = inflation.Inflated(fit._posterior, np.arange(3000), np.outer([0, special.logit(0.6)], np.ones(3000)))
    assert inflation._over_dispersed(wider) == spread_out
    likelihood = np.log(0.6 * stats.poisson.pmf(y, 0.8) + 0.4 * (y == 0)).sum()
    assert inflation._log_likelihood(wider) == pytest.approx(likelihood)


class TestProfiles:
    data = table("gaussian", 48).assign(code=lambda d: pd.factorize(d.g, sort=True)[0])
    residuals = profiles.Residuals("mu", data.y.to_numpy(), data.t.to_numpy())

    def test_along_a_column_each_bin_has_its_weighted_mean(self):
        x, f = (Column.of(self.data[name], np.arange(48)) for name in "xf")
        lines = profiles.along(x, self.residuals, within=f).lines
        for level, rows in self.data.groupby("f"):
            bins = rows.groupby(pd.qcut(rows.x, 4).cat.codes)
            right = [bins.x.mean(), bins.y.sum() / bins.t.sum(), bins.t.sum() ** -0.5]
            assert_allclose(lines[f"f: {level}"], right)

    def test_each_group_has_its_own_slope(self):
        data, grouping = self.data, Grouping("g", self.data.code.to_numpy(), tuple(sorted(set(self.data.g))))
        alternative = Varying((0,), grouping.codes, lambda: data.x.to_numpy()[None])
        profile = profiles.by_group(grouping, "x", alternative, self.residuals)
        information = (data.x**2 * data.t).groupby(data.g).sum()
        slopes = ((data.x * data.y).groupby(data.g).sum() / information).sort_values()
        assert profile.ticks == tuple(slopes.index)
        assert_allclose(profile.lines[""], [range(8), slopes, information[slopes.index] ** -0.5])

    def test_the_autocorrelation_stays_within_each_series(self):
        profile = profiles.by_lag("t", Serial((0,), np.arange(48), np.arange(48) // 4, (1.0,)), self.residuals)
        z = (self.data.y / self.data.t**0.5).to_numpy().reshape(12, 4)
        right = [(k, np.mean(z[:, k:] * z[:, :-k]) / np.mean(z**2), z[:, k:].size ** -0.5) for k in (1, 2, 3)]
        assert_allclose(profile.lines[""].T, right)


@pytest.mark.parametrize(("empty", "tested"), [({}, True), ({"w": [0, 1, 1, 1]}, False), ({"n": [0, 9, 9, 9]}, False)])
def test_a_zero_that_is_no_observation_starts_no_test_of_zeros(empty, tested):
    data = {"y": [0, 3, 5, 4], "n": [9] * 4, "w": [1] * 4, "x": [0, 1, 2, 3], **empty}
    fit = invented(Model("prop(y, n) ~ x", data, "binomial", weights="w"))
    assert bool(list(suspects.zeros(suspects.Inquiry(observations_of(fit), None, None)))) == tested
