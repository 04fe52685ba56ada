import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import pmglm
from pmglm import PmglmError
from pmglm.posterior.checks.observations import Observations
from pmglm.posterior.checks.survival import curves, turnbull
from tests.families.cases import CASES
from tests.posterior.checks.helpers import case, faults, fitted, tallied

pytestmark = pytest.mark.usefixtures("no_warnings")


def observed(ax):
    return next(line for line in ax.lines if line.get_label().startswith("Observed")).get_xydata().T


@pytest.mark.parametrize(
    ("name", "ylabel", "others"),
    [
        ("poisson", "Observations (square-root scale)", ["calibration", "ecdf", "loo_pit"]),
        ("bernoulli", "Observed share", ["bars", "loo_pit"]),
        ("binomial", "Observed share", ["rootogram", "ecdf", "loo_pit"]),
        ("censored_weibull", "Share above", ["density", "calibration", "ecdf", "loo_pit"]),
        ("ordinal", "Observations", ["calibration", "loo_pit"]),
    ],
)
def test_the_default_suits_the_response_and_other_kinds_draw(name, ylabel, others):
    assert case(name).plot_ppc().get_ylabel() == ylabel
    for kind in others:
        assert np.isfinite(observed(case(name).plot_ppc(kind, draws=200))).all()


def test_the_rootogram_counts_weighted_rows():
    single, tally = tallied()
    ax = fitted("y ~ x", tally, "poisson", weights="w").plot_ppc()
    x, heights = observed(ax)
    np.testing.assert_array_equal(heights, np.bincount(single.y, minlength=len(x)))
    mu = single.groupby("x").y.transform("mean").to_numpy()
    expected = stats.poisson.pmf(x[:4, None], mu).sum(axis=1)
    np.testing.assert_allclose([bar.get_height() for bar in ax.patches[:4]], expected, rtol=0.05)


@pytest.mark.parametrize("mean", [0.001, 300, 1e7])
@pytest.mark.parametrize("kept", [1.0, 0.7])
def test_the_rootogram_has_few_bars_and_loses_no_one(mean, kept):
    rng = np.random.default_rng(0)
    y = rng.poisson(mean, 200) * (rng.random(200) < kept)
    heights = observed(fitted("y ~ 1", {"y": y}, "poisson").plot_ppc(draws=50))[1]
    assert len(heights) < 45
    assert heights.sum() == 200
    assert kept == 1 or heights[0] == (y == 0).sum()


def test_calibration_shows_each_dose():
    data = pmglm.datasets.snoring()
    shares = observed(fitted("prop(cases, n) ~ snoring", data, "binomial").plot_ppc())[1]
    np.testing.assert_allclose(shares, data.cases / data.n, atol=0.01)


def test_the_density_leaves_out_the_zeros_and_says_so():
    share, ax = (CASES["hurdle_gamma"]()["data"].y == 0).mean(), case("hurdle_gamma").plot_ppc()
    x, heights = observed(ax)
    assert np.trapezoid(heights, x) == pytest.approx(1 - share, abs=0.02)
    assert f"{share:.1%} observed" in ax.get_title()


def test_the_ecdf_is_the_datas():
    x, heights = observed(case("gaussian").plot_ppc("ecdf"))
    np.testing.assert_allclose(heights, stats.ecdf(CASES["gaussian"]()["data"].y).cdf.evaluate(x))


@pytest.mark.parametrize(("family", "inside"), [("negative_binomial", True), ("poisson", False)])
def test_loo_pit_leaves_its_band_only_for_a_wrong_model(family, inside):
    ax = fitted(**CASES["negative_binomial"](rows=500) | {"family": family}).plot_ppc("loo_pit")
    band = ax.collections[0].get_paths()[0]
    assert band.contains_points(observed(ax).T[1:-1]).all() == inside


def test_a_large_table_is_drawn_with_few_points_but_all_its_extremes():
    fit = fitted(**CASES["gaussian"](rows=20_000))
    for ax in fit.plot_residuals():
        points = max((line.get_ydata() for line in ax.lines if line.get_marker() == "."), key=len)
        assert len(points) < 3100
        assert abs(points).max() == abs(fit.residuals()).max()


def test_names_stay_text():
    data = pd.DataFrame({"$y^$": np.resize(["$a^$", "_b", "<b>c</b>"], 60), "x": np.arange(60.0)})
    fit = fitted("`$y^$` ~ x", data, "categorical")
    for ax in (fit.plot_ppc(), fit.plot_ppc("calibration"), fit.plot_residuals()[1]):
        ax.figure.canvas.draw()
        assert r"\$y^\$" in ax.get_xlabel()


def test_bad_arguments_are_refused():
    with pytest.raises(PmglmError, match="one of density, ecdf, calibration, loo_pit, not 'rootogram'"):
        case("gaussian").plot_ppc("rootogram")
    with pytest.raises(PmglmError, match="pair of axes"):
        case("gaussian").plot_residuals(ax=case("gaussian").plot_ppc())


@pytest.mark.parametrize("side", ["right", "left"])
def test_censored_data_are_drawn_as_kaplan_meier_curves(side):
    rng, sign = np.random.default_rng(0), 1 if side == "right" else -1
    value, limit = rng.normal(size=300).round(1), rng.normal(size=300).round(1)
    y, hidden = np.minimum(value, limit), value > limit
    ax = fitted("censored(y, how) ~ 1", {"y": sign * y, "how": np.where(hidden, side, "none")}).plot_ppc()
    x, heights = observed(ax)
    curve = stats.ecdf(stats.CensoredData.right_censored(y, hidden))
    np.testing.assert_allclose(heights[1:], (curve.sf.evaluate(x) if sign > 0 else curve.cdf.evaluate(-x - 0.01))[1:])
    assert np.mean(abs(ax.lines[0].get_ydata() - heights)) < 0.05


def test_replicates_are_censored_as_often_as_the_data_where_events_tie_with_limits():
    """Of the 100 rows that outlast time 1, half are lost there. So half of all rows would be followed to time 2."""
    data = {"y": np.repeat([1.0, 1.0, 2.0], [400, 50, 50]), "how": np.repeat(["none", "right"], [400, 100])}
    priors = {"Intercept": pmglm.Prior("Normal", mu=np.log(2), sigma=1e-4)}
    fit = fitted("censored(y, how) ~ 1", data, "exponential", priors=priors, draws=1000)
    at_one, at_two = curves(Observations.of(fit._posterior, 2000)).replicated[-2:]
    p = stats.expon.sf(1, scale=2)  # of outlasting one more unit of time
    assert np.var(at_two / at_one) == pytest.approx(p * (1 - p) / (250 * p), rel=0.15)


def test_turnbulls_estimate_of_current_status_is_the_isotonic_regression():
    rng = np.random.default_rng(0)
    x = np.sort(rng.uniform(size=40))
    alive = rng.uniform(size=40) > x
    found = turnbull(x, np.where(alive, x, -np.inf), np.where(alive, np.inf, x))
    np.testing.assert_allclose(found, optimize.isotonic_regression(alive, increasing=False).x, atol=0.01)


def test_the_band_holds_each_ordered_normal_residual_95_times_in_100():
    """The kth smallest of n lies below a point if k or more of them do."""
    (band,) = case("poisson").plot_residuals()[0].collections
    ends = pd.DataFrame(band.get_paths()[0].vertices).groupby(0)[1].agg(["min", "max"]).to_numpy()
    below = stats.binom.sf(np.arange(120)[:, None], 120, stats.norm.cdf(ends))
    np.testing.assert_allclose(below, np.tile([0.025, 0.975], (120, 1)))


def test_residuals_against_any_column():
    arguments = CASES["poisson"]()
    data = arguments["data"].assign(day=pd.date_range("2020", periods=120, tz="UTC"))
    fit = fitted(**arguments | {"data": data})
    points = fit.plot_residuals(by="n")[1].lines[0].get_xydata()
    np.testing.assert_allclose(points, np.column_stack([data.n, fit.residuals()]))
    ax = fit.plot_residuals(by="g")[1]
    np.testing.assert_allclose(ax.lines[1].get_ydata(), fit.residuals().groupby(data.g).mean())
    assert [label.get_text() for label in ax.get_xticklabels()] == sorted(set(data.g))
    fit.plot_residuals(by="day")[1].figure.canvas.draw()


def test_each_failing_check_has_a_picture():
    rng, place = np.random.default_rng(0), np.arange(800)
    data = pd.DataFrame({"$x^$": rng.normal(size=800), "z": rng.normal(size=800), "f": rng.choice(["a", "_b"], 800)})
    x, noise = data["$x^$"], rng.standard_t(4, 800) * np.exp(0.4 * data.z)
    data["y"] = x**2 + data.z * (data.f == "a") + rng.normal(size=10)[place % 10] + np.sin(place / 5) + noise
    fit, arguments = fitted("y ~ `$x^$` + z + f", data, draws=100), {"by": place % 10, "order": place}
    panels, failing = fit.plot_check(**arguments), faults(fit.check(**arguments))
    assert len(panels) == min(len(failing), 9) > 4
    panels[0].figure.canvas.draw()
    centres, heights = next(ax for ax in panels if "curve in" in ax.get_title()).lines[0].get_xydata().T
    assert np.polyfit(centres, heights, 2)[0] == pytest.approx(1, abs=0.25)
    assert fitted("z ~ 1", data, draws=100).plot_check()[0].texts[0].get_text() == "No check fails."


def test_residuals_against_a_column_with_gaps_leave_those_rows_out():
    rng = np.random.default_rng(0)
    data = {"y": rng.normal(size=50), "z": np.r_[np.full(8, np.nan), rng.normal(size=42)], "none": np.full(50, np.nan)}
    fit = fitted("y ~ 1", data, draws=100)
    left, right = fit.plot_residuals(by="z")
    assert len(left.lines[-1].get_xdata()) == 50
    np.testing.assert_array_equal(right.lines[0].get_xydata(), np.c_[data["z"], fit.residuals()][8:])
    assert right.get_xlabel() == "z (missing for 8, not drawn)"
    with pytest.raises(PmglmError, match="'none' has no value"):
        fit.plot_residuals(by="none")
