"""The numbers in the pictures of studies, surfaces and true predictors."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.axes import Axes
from numpy.testing import assert_allclose
from scipy import special, stats

from pmglm import Model
from pmglm.posterior.latents import questions
from pmglm.posterior.predictions.smooths import smooth_curves
from tests.invented import drawn, invented, repeated, table, weighted
from tests.plots.artists import bars, dots, line

ENDS = [0.1, 0.9]


@pytest.mark.parametrize(("kind", "scale"), [("studies", np.array), ("study_ratios", np.exp)])
def test_studies_are_pooled_at_their_weighted_mean_predictors(kind, scale, small_batches):
    data = table("se_sigma_gaussian", 12)
    model = Model("se(y, s, sigma=True) ~ x + offset(z) + (0 + t | f)", data, weights="w")
    fit = invented(model, {"Intercept": 0.3, "x": 0.7, "sigma": 0.6, "sd(t|f)": 0.4}, spread=0, draws=2000)
    ax, used = fit.plot_forest("n", kind, prob=0.8), data[data.w > 0]
    estimates, true, new = bars(ax)
    assert [label.get_text() for label in ax.get_yticklabels()][:-2] == list(map(str, used.n))
    assert_allclose(estimates[[0, 2]], scale(stats.norm.ppf(np.c_[ENDS], used.y, used.s)))
    share = 0.36 / (0.36 + used.s**2)
    mean = share * used.y + (1 - share) * drawn(fit, "mu", used, draws=1)[:, 0]
    assert_allclose([line(ax, "Estimate")[0], line(ax, "True effect")[0]], scale([used.y, mean]))
    assert_allclose(true[[0, 2]], scale(stats.norm.ppf(np.c_[ENDS], mean, share**0.5 * used.s)), rtol=0.05, atol=0.03)
    centre = 0.3 + np.average(0.7 * data.x + data.z, weights=data.w)
    sd = np.sqrt(0.36 + 0.16 * np.average(data.t**2, weights=data.w))
    assert_allclose(ax.patches[0].get_xy()[:, 0], scale(centre))
    assert_allclose((np.log if scale is np.exp else scale)(new[[0, 2], 0]), stats.norm.ppf(ENDS, centre, sd), atol=0.06)
    assert ax.lines[-1].get_xdata()[0] == scale(0)
    assert "mean predictors" in ax.get_legend().get_title().get_text()


def test_the_diamond_spans_the_pooled_interval_and_many_studies_are_in_order():
    data = table("se_sigma_gaussian", 70)
    fit = invented(Model("se(y, s, sigma=True) ~ 1", data))
    ax, pooled, order = fit.plot_forest(prob=0.8), drawn(fit, "Intercept"), np.argsort(fit.latent()["mean"].to_numpy())
    (low, high), centre = np.quantile(pooled, ENDS), pooled.mean()
    assert_allclose(ax.patches[0].get_xy()[:4, 0], [low, centre, high, centre])
    assert_allclose(line(ax, "Estimate"), [data.y.iloc[order], range(70)])
    assert_allclose(line(fit.plot_latent("x"), "Estimate"), [data.x, data.y])


def test_a_surface_is_the_predictor_less_its_mean_with_x_along_its_rows(monkeypatch):
    fit, data = weighted("gaussian", "s(x, t, k=6) + z")
    seen = {}
    for name in ("contourf", "contour"):
        real = getattr(Axes, name)
        monkeypatch.setattr(Axes, name, lambda *a, real=real, name=name, **k: real(*seen.setdefault(name, a), **k))
    ax, long = fit.plot_smooth(prob=0.8), repeated(data).assign(z=0.0)
    x, t = np.meshgrid(*seen["contourf"][1:3])
    draws = drawn(fit, "eta", {"x": x.ravel(), "t": t.ravel(), "z": 0.0}) - drawn(fit, "eta", long).mean(axis=0)
    gaps = np.hypot(
        (x.reshape(-1, 1) - long.x.to_numpy()) / np.ptp(x), (t.reshape(-1, 1) - long.t.to_numpy()) / np.ptp(t)
    )
    draws[gaps.min(axis=1) >= 0.1] = np.nan
    assert_allclose([x.min(), x.max(), t.min(), t.max()], [long.x.min(), long.x.max(), long.t.min(), long.t.max()])
    assert_allclose(seen["contourf"][3].ravel(), draws.mean(axis=1), atol=1e-9)
    assert_allclose(seen["contour"][3].ravel(), np.ptp(np.quantile(draws, ENDS, axis=1), axis=0) / 2, atol=1e-9)
    assert_allclose(dots(ax)[-1], long[["x", "t"]].drop_duplicates().sort_values("x").T)


def test_the_curves_of_several_tables_are_mixed_over_the_range_that_they_share():
    data = table("gaussian")
    fits = [invented(Model("y ~ s(x, k=4)", data.assign(x=data.x + k)), {"x": k}) for k in (0.0, 0.5)]
    curve = smooth_curves([fit._posterior for fit in fits], None, None, 0.8)[0].series[0].curve
    draws = np.hstack([drawn(fit, "eta", {"x": curve.index}) - drawn(fit, "eta").mean(axis=0) for fit in fits])
    assert_allclose(curve.index[[0, -1]], [data.x.min() + 0.5, data.x.max()])
    assert_allclose(curve[["lower", "upper"]].T, np.quantile(draws, ENDS, axis=1))


def test_true_values_stand_beside_their_own_readings_and_follow_their_rows(small_batches):
    data = table("gaussian").assign(s=lambda rows: rows.t / 5, v=lambda rows: rows.z.where(rows.n > 6))
    model = Model("y ~ me(x, s) + mi(v)", data, formulas={"x": "~ 1", "v": "~ 1"})
    fit, gaps = invented(model, {"x_sigma": 1, "v_sigma": 1}), data.v.isna().to_numpy()
    x, v = (fit._posterior.flat(each.variable) for each in fit._spec.uncertain)
    ax, order = fit.plot_latent("t", name="x", prob=0.8), np.argsort(data.t.to_numpy())
    assert_allclose(dots(ax), np.array([[data.t, x.mean(axis=1)], [data.t, data.x]])[..., order])
    assert_allclose(bars(ax)[0][[1, 3]], np.quantile(x, ENDS, axis=1)[:, order])
    filled = np.tile(data[["v"]].to_numpy(), 120)
    filled[gaps] = v
    (missing, known), means = dots(fit.plot_latent(name="v")), filled.mean(axis=1)
    ranks = np.array([stats.rankdata(means), means])[:, np.argsort(means)]
    assert_allclose(np.hstack([missing, known]), ranks[:, np.argsort(~gaps[np.argsort(means)], kind="stable")])
    by_level = pd.DataFrame(filled).groupby(data.f.to_numpy()).mean().to_numpy()
    assert_allclose(fit.latent("v", by="f", prob=0.8)[["lower", "upper"]].T, np.quantile(by_level, ENDS, axis=1))
    assert_allclose(fit._posterior.typical_column("v"), means)
    eta = drawn(fit, "Intercept") + drawn(fit, "me(x, s)") * x + drawn(fit, "mi(v)") * filled
    assert_allclose(drawn(fit, "eta"), eta)


def test_an_ordinal_scale_widens_the_latent_noise():
    fit, data = weighted("ordinal", "x", formulas={"sigma": "~ t"}, centres={"sigma_t": 0.5})
    long, posterior = repeated(data), fit._posterior
    explained, noise = drawn(fit, "eta", long).var(axis=0), np.mean(drawn(fit, "sigma", long) ** 2, axis=0)
    assert fit.latent_r2()["mean"] == pytest.approx(np.mean(explained / (explained + noise * np.pi**2 / 3)))
    eta, sigma = drawn(fit, "eta", long), drawn(fit, "sigma", long)
    at = posterior.at(fit._spec.rows.take(np.repeat(np.arange(40), data.w)), {})
    cuts = np.array(np.broadcast_arrays(-np.inf, *fit.model.family.latents[0].thresholds(at), np.inf, eta))
    low, high = (special.expit((cuts[long.y.cat.codes + k, np.arange(len(long))] - eta) / sigma) for k in (0, 1))
    found = special.expit(questions.ordered_residuals(fit.model.family.latents[0], posterior))
    assert np.mean(found**2) == pytest.approx(np.mean((low**2 + low * high + high**2) / 3), abs=0.005)
    assert found.mean() == pytest.approx(np.mean(low + high) / 2, abs=0.005)
