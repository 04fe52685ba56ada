"""Survival and hazard, by row and averaged, against SciPy's Weibull under the same draws."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from pmglm import Model
from tests.invented import drawn, invented, repeated, table
from tests.plots.artists import bands, line

pytestmark = pytest.mark.usefixtures("small_batches")

TIMES = np.array([1.0, 1.5, 3.0])
QUESTIONS = [{}, {"given": 0.8}, {"kind": "hazard"}]
DATA = table("weibull").assign(died=lambda rows: rows.n > 5, start=lambda rows: rows.y / 2)


@pytest.fixture(scope="module")
def fit():
    model = Model("Surv(y, died) ~ x + offset(z / 2) + (1 | g)", DATA, "weibull", weights="w")
    return invented(model, {"Intercept": 0.5, "x": 0.4, "shape": 1.5, "sd(1|g)": 0.4}, draws=10)


def parts(fit, rows, added, given=0.0, kind="survival"):
    """The numerator and the denominator, as rows x times x draws."""
    eta = drawn(fit, "Intercept") + np.outer(rows.x, drawn(fit, "x")) + rows[["z"]].to_numpy() / 2 + added
    shape, t = drawn(fit, "`shape`"), TIMES[:, None]
    law = stats.weibull_min(shape, scale=np.exp(eta[:, None]) / special.gamma(1 + 1 / shape))
    return np.array([law.pdf(t), law.sf(t)] if kind == "hazard" else [law.sf(t), law.sf(given + 0 * t)])


def effects(fit, rows):
    return np.array([fit._posterior.by_label[f"1|g[{level}]"] for level in rows.g])


def assert_drawn(ax, place, name, draws):
    assert_allclose(line(ax, name), [TIMES, draws.mean(axis=1)], rtol=1e-6)
    assert_allclose(bands(ax)[place], [TIMES, *np.quantile(draws, [0.1, 0.9], axis=1)], rtol=1e-6)


@pytest.mark.parametrize("question", QUESTIONS)
def test_each_row_at_each_time(fit, question):
    for groups, added in (("own", effects(fit, DATA)), ("typical", 0)):
        found = fit.survival(times=TIMES, groups=groups, **question)
        assert found.index.tolist() == [(row, time) for row in DATA.index for time in TIMES]
        assert_allclose(found["mean"], np.divide(*parts(fit, DATA, added, **question)).mean(axis=2).ravel(), 1e-6)


@pytest.mark.parametrize("question", QUESTIONS)
def test_a_population_loses_its_frail_groups_first(fit, question):
    rows, (nodes, weights) = DATA[:2], special.roots_hermitenorm(20)
    each = [parts(fit, rows, z * drawn(fit, "sd(1|g)"), **question) for z in nodes]
    found = fit.survival(rows, TIMES, groups="average", **question)["mean"]
    assert_allclose(found, np.divide(*np.tensordot(weights, each, 1)).mean(axis=2).ravel(), rtol=0.01)


@pytest.mark.parametrize("question", QUESTIONS)
def test_a_levels_curve_is_that_of_its_observations_together(fit, question):
    ax = fit.plot_survival(times=TIMES[::-1], by="f", prob=0.8, **question)
    steps = [each.get_xydata().T for each in ax.lines if each.get_drawstyle() == "steps-post"]
    assert len(steps) == (0 if "kind" in question else 3)
    for k, (level, rows) in enumerate(repeated(DATA).groupby("f")):
        assert_drawn(ax, k, f"f = {level}", np.divide(*parts(fit, rows, effects(fit, rows), **question).sum(axis=1)))
        for times, shares in steps[k : k + 1]:
            rows = rows[rows.y > question.get("given", 0)]
            assert times.tolist() == [1, *np.unique(rows.y[rows.y.between(1, 3)])]
            assert_allclose(
                shares, stats.ecdf(stats.CensoredData.right_censored(rows.y, ~rows.died)).sf.evaluate(times)
            )


def test_each_new_row_has_its_own_curve(fit):
    rows = DATA[:2].assign(x=[-1.0, 2.0], z=0.5, g="g3")
    ax = fit.plot_survival(rows, TIMES, prob=0.8)
    for k, (name, draws) in enumerate(zip(["x = -1", "x = 2"], parts(fit, rows, effects(fit, rows))[0], strict=True)):
        assert_drawn(ax, k, name, draws)


def test_the_usual_times_and_the_note_end_at_the_last_row_that_has_weight():
    data = DATA.assign(y=DATA.y.clip(upper=4).where(DATA.w > 0, 90), start=lambda rows: 0.01 * (rows.w > 0))
    fit = invented(Model("Surv(start, y, died) ~ x", data, "weibull", weights="w"), draws=10)
    assert_allclose(fit.survival(data[:1]).index.get_level_values("time"), np.arange(1, 11) * 0.4)
    assert_allclose(fit.survival(data[:1], given=2).index.get_level_values("time"), 2 + np.arange(1, 11) * 0.2)
    assert "before 0.01," in fit.survival(data[:1], 4).attrs["note"]
    assert "beyond 4," in fit.survival(data[:1], 4.1).attrs["note"]
    assert not fit.survival(data[:1], 4, given=0.01).attrs
    assert len(fit.plot_survival(times=TIMES).lines) == 1  # Kaplan and Meier's plain steps ignore late entry
