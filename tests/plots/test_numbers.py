"""Each picture holds the numbers that its labels claim."""

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot as plt
from numpy.testing import assert_allclose
from scipy import special, stats

import pmglm
from pmglm.plots import checks, latent, residuals, style
from pmglm.posterior.checks import frequencies, survival
from pmglm.posterior.checks.discrepancies import Statistic
from pmglm.posterior.checks.observations import Observations
from pmglm.posterior.checks.profiles import Profile
from pmglm.posterior.latents import observations as latents
from pmglm.posterior.latents.recovery import Recovered
from tests.invented import drawn, invented, repeated, table, weighted
from tests.plots.artists import bands, bars, dots, line

pytestmark = [pytest.mark.usefixtures("small_batches"), pytest.mark.filterwarnings("ignore::pmglm.PmglmWarning")]
ENDS = [0.1, 0.9]


@pytest.fixture(autouse=True)
def plain_legends(monkeypatch):
    """Fitting a legend to its panel takes longer than all the rest of a picture."""
    monkeypatch.setattr(style, "legend", lambda ax, *entries, **_: ax.legend(*entries))


def pair(fit, purpose):
    """2 x observations x draws: the data and the replicates that were made for this purpose."""
    observations = Observations.of(fit._posterior, None)
    return np.concatenate(list(observations.map(observations.pair, purpose)), axis=1)


def in_order(points):
    points = np.asarray(points, float)
    return points[:, np.lexsort(points[::-1].round(9))]


@pytest.mark.parametrize("family", ["poisson", "ordinal"])
def test_frequencies_as_bars(family):
    fit, _ = weighted(family)
    ax, y = fit.plot_ppc(prob=0.8), pair(fit, "histogram")
    x, observed = line(ax, "Observed")
    counts = (np.minimum(y, x[-1])[:, None] == x[:, None, None]).sum(axis=2)
    assert_allclose(observed, counts[0, :, 0])
    assert_allclose([bar.get_height() for bar in ax.patches], counts[1].mean(axis=1))
    assert_allclose(bars(ax)[0][[1, 3]], np.quantile(counts[1], ENDS, axis=1))


def test_wide_bars_are_centred_on_their_counts():
    y = np.random.default_rng(0).poisson(4000, 60)
    ax = invented(pmglm.Model("y ~ 1", {"y": y}, "poisson"), {"Intercept": np.log(4000)}, 0.001).plot_ppc()
    x, heights = line(ax, "Observed")
    assert x[1] - x[0] > 1
    assert_allclose(heights, np.bincount(abs(y[:, None] - x).argmin(axis=1), minlength=len(x)))
    assert (x[0] - (x[1] - x[0] - 1) / 2) % 1 == 0


def test_the_ecdf_and_the_density():
    fit, data = weighted("gaussian")
    ax, y = fit.plot_ppc("ecdf", prob=0.8), pair(fit, "histogram")
    x, mean = line(ax, "Replicated")
    shares = (y[1] <= x[:, None, None]).mean(axis=1)
    assert_allclose([mean, *bands(ax)[0][1:]], [shares.mean(axis=1), *np.quantile(shares, ENDS, axis=1)])

    y = repeated(data).y
    width = 0.9 * min(y.std(ddof=0), stats.iqr(y) / 1.34) * len(y) ** -0.2
    x, heights = line(fit.plot_ppc("density"), "Observed")
    assert_allclose(heights, stats.norm.pdf(x[:, None], y, width).mean(axis=1), atol=0.01)


def test_calibration_pools_the_trials_in_each_bin():
    data = table("binomial")
    fit = invented(pmglm.Model("prop(y, n) ~ f", data, "binomial", weights="w"), spread=0)
    ax, long = fit.plot_ppc(prob=0.8), repeated(data)
    levels = long.assign(p=drawn(fit, "mu", long)[:, 0]).groupby("p")
    trials = levels.n.sum()
    again = pd.DataFrame(pair(fit, "calibration")[1]).groupby(levels.ngroup()).sum() / trials.to_numpy()[:, None]
    assert_allclose(line(ax, "Observed"), [trials.index, levels.y.sum() / trials])
    assert_allclose(bars(ax)[0][[1, 3]], again.quantile(ENDS, axis=1))


def test_the_loo_pit_and_its_band():
    fit, data = weighted("gaussian")
    fit = invented(fit.model, spread=1e-9)
    ax, long = fit.plot_ppc("loo_pit", prob=0.8), repeated(data)
    x, heights = line(ax, "Observed")
    pit = stats.norm.cdf(long.y, drawn(fit, "mu", long)[:, 0], drawn(fit, "`sigma`")[0])
    assert_allclose(heights[1:-1], (stats.ecdf(pit).cdf.evaluate(x) - x)[1:-1], atol=1e-12)
    uniform = np.random.default_rng(0).random((1000, len(long), 1))
    inside = abs((uniform <= x).mean(axis=1) - x)[:, 1:-1] <= bands(ax)[0][2, 1:-1] + 1e-12
    assert inside.all(axis=1).mean() == pytest.approx(0.8, abs=0.05)


def test_survival_among_intervals():
    """Where no two ranges overlap, Turnbull's estimate counts each row at its upper end."""
    data = pd.DataFrame(
        {"y": [1.0, 2, 3, 5, 7], "upper": [1, 2, 4.5, 5, 7], "s": [-1, 0, 2, 0, 1], "w": [2, 1, 4, 1, 2]}
    )
    fit = invented(pmglm.Model("censored(y, upper, s) ~ 1", data, weights="w"), {"Intercept": 4, "sigma": 2})
    ax = fit.plot_ppc(prob=0.8)
    x, observed = line(ax, "Observed")
    assert_allclose([x, observed], [[1, 2, 3, 4.5, 5, 7], [0.8, 0.7, 0.7, 0.3, 0.2, 0.2]], atol=1e-9)
    above = (pair(fit, "histogram")[1] > x[:, None, None]).mean(axis=1)
    assert_allclose(line(ax, "Replicated")[1], above.mean(axis=1), atol=1e-12)
    assert_allclose(np.array(bands(ax)[0])[[2, 1], [0, -1]], [np.quantile(above[0], 0.9), np.quantile(above[-1], 0.1)])


@pytest.mark.parametrize("side", [1, -1])
def test_replicated_survival_follows_the_model_on_either_side(side):
    data = pd.DataFrame({"y": side * np.array([-1.0, 0, 0, 0.5, 1]), "s": side * np.array([0, 0, 1, 0, 1]), "w": 20})
    model = pmglm.Model("censored(y, s) ~ 1", data, weights="w")
    curves = survival.curves(Observations.of(invented(model, {"Intercept": 0.3, "sigma": 1}, 0)._posterior, None))
    steps = curves.replicated.mean(axis=1)  # each has its height at the end that the estimate starts from
    assert_allclose(steps[1:] if side > 0 else steps[:-1], stats.norm.sf(curves.x[1:], 0.3), atol=0.025)


def test_a_bin_of_a_histogram_holds_its_left_edge():
    fit, data = weighted("poisson")
    counts = frequencies.histogram(Observations.of(fit._posterior, None), np.array([1.0, 3.0]))
    assert_allclose(counts[0, :, 0], np.bincount(np.digitize(data.y, [1, 3]), data.w))


def test_residuals_against_quantiles_and_fitted_proportions():
    fit, data = weighted("binomial")
    left, right = fit.plot_residuals("pearson")
    values = np.repeat(fit.residuals("pearson").to_numpy(), data.w)
    normal = stats.norm.ppf((np.arange(len(values)) + 0.5) / len(values))
    assert_allclose(line(left, "Residuals"), [normal, np.sort(values)])
    assert_allclose(line(left, "Normal")[1], values.mean() + values.std() * normal)
    fitted = np.repeat(special.expit(drawn(fit, "eta").mean(axis=1)), data.w)
    assert_allclose(line(right, "Residuals"), [fitted, values])
    thirds = fitted[:, None] > np.quantile(fitted, [1 / 3, 2 / 3])
    assert_allclose(line(right, "Mean"), pd.DataFrame([fitted, values]).T.groupby(thirds.sum(axis=1)).mean().T)


def test_thinned_quantiles_keep_their_ranks():
    ordered, ax = stats.norm.ppf((np.arange(9000) + 0.5) / 9000), plt.subplots()[1]
    residuals._quantiles(ax, ordered, standard=True)
    assert_allclose(*line(ax, "Residuals"), atol=1e-12)


def test_a_faults_error_bars_and_a_statistics_line():
    left, right = plt.subplots(2)[1]
    x, estimate, error = points = np.array([[0.0, 1, 2], [0.3, -0.2, 0.5], [0.1, 0.2, 0.4]])
    checks._profile(left, Profile("x", "y", {"": points}), 0.8)
    assert_allclose(bars(left)[0], [x, stats.norm.ppf(0.1, estimate, error), x, stats.norm.ppf(0.9, estimate, error)])
    checks._statistic(right, Statistic("mean", np.stack([np.full(50, 70.0), np.arange(50.0)]), "high"))
    assert line(right, "Observed")[0].tolist() == [70, 70]
    assert right.patches[0].get_x() == pytest.approx(0, abs=1e-9)


def test_forests_and_caterpillars():
    fit, _ = weighted("poisson", "x + f + (1 | g)")
    effects = fit.group_effects(prob=0.8).sort_values("mean")
    for ax, rows, centre in [
        (fit.plot_forest(prob=0.8), fit.summary(0.8).loc[["x", "f[b]", "f[c]"]], "mean"),
        (fit.plot_forest(kind="ratios", prob=0.8), fit.ratios(0.8), "ratio"),
        (fit.plot_group_effects(prob=0.8), effects, "mean"),
    ]:
        y = ax.get_yticks()
        assert [tick.get_text() for tick in ax.get_yticklabels()] == list(rows.index.get_level_values(-1))
        assert_allclose(bars(ax)[0], [rows["lower"], y, rows["upper"], y])
        assert_allclose(ax.lines[0].get_xydata().T, [rows[centre], y])


def test_a_comparisons_bars_are_errors_of_the_difference():
    rows = pmglm.compare({right: weighted("poisson", right)[0] for right in ("x", "f", "z")})
    for width, found in enumerate(bars(rows.plot()), 1):
        assert_allclose(found[[0, 2]], [rows.elpd_diff - width * rows.dse, rows.elpd_diff + width * rows.dse])


def test_an_effects_band_bars_and_points():
    fit, data = weighted("binomial", "x + f")
    x, *edges = bands(fit.plot_effect("x", prob=0.8))[0]
    assert_allclose(x[[0, -1]], data.x[data.w > 0].agg(["min", "max"]))
    assert_allclose(edges, fit.means(at={"x": x}, prob=0.8)[["lower", "upper"]].T)

    means = fit.means(at={"f": list("abc")}, prob=0.8)
    sums = data.assign(fitted=drawn(fit, "mean").mean(axis=1))[["y", "fitted", "n"]].mul(data.w, axis=0)
    sums = sums.groupby(data.f).sum()
    misfit = special.logit(sums.y / sums.n) - special.logit(sums.fitted / sums.n)
    ax = fit.plot_effect("f", prob=0.8)
    assert_allclose(bars(ax)[0][[1, 3]], means[["lower", "upper"]].T)
    assert_allclose(in_order(dots(ax)[0])[1], special.expit(special.logit(means["mean"].to_numpy()) + misfit))
    ax = fit.plot_effect("f", "link")
    assert_allclose(in_order(dots(ax)[0])[1], line(ax, "fitted")[1] + misfit)


def test_binned_points_are_weighted_means():
    fit, data = weighted("poisson", "x")
    long = repeated(data)
    assert_allclose(
        in_order(dots(fit.plot_effect("x"))[0]), long.groupby(pd.qcut(long.x, 4), observed=True)[["x", "y"]].mean().T
    )


def test_curves_by_a_measurement_are_at_its_weighted_deciles_and_the_mean_exposure():
    fit, data = weighted("poisson", "x * z + offset(log(t))")
    ax, long = fit.plot_effect("x", by="z"), repeated(data)
    for curve, z in zip(ax.lines, long.z.quantile([0.1, 0.5, 0.9]), strict=True):
        x, y = curve.get_xydata().T
        assert_allclose(y, fit.predict({"x": x, "z": z, "t": long.t.mean()})["mean"])


def test_each_category_has_its_own_curve_and_shares():
    fit, data = weighted("ordinal", "f")
    ax, long = fit.plot_effect("f"), repeated(data)
    means = fit.means(at={"f": list("abc")})["mean"].to_numpy().reshape(3, 4)
    assert_allclose([each.get_ydata() for each in ax.lines], means.T)
    assert_allclose([in_order(each)[1] for each in dots(ax)], pd.crosstab(long.f, long.y, normalize="index").T)


def test_counts_of_categories_are_shown_as_each_ones_share():
    data = pd.DataFrame({"f": list("aabb"), "red": [3, 1, 0, 6], "green": [2, 2, 5, 1], "blue": [0, 4, 1, 1]})
    ax = invented(pmglm.Model("cbind(red, green, blue) ~ f", data, "multinomial")).plot_effect("f")
    assert_allclose([in_order(each)[1] for each in dots(ax)], np.array([[4, 6], [4, 6], [4, 2]]) / [12, 14])
    assert ax.get_ylabel() == "probability of each category"


def test_a_smooth_of_another_parameter_is_centred_on_the_observations():
    fit, data = weighted("gaussian", "z", formulas={"sigma": "~ s(x, k=5) + t"})
    ax, long = fit.plot_smooth(prob=0.8), repeated(data).assign(t=0.0)
    x, *edges = bands(ax)[0]
    curve = np.log(drawn(fit, "sigma", {"x": x, "z": 0, "t": 0})) - np.log(drawn(fit, "sigma", long)).mean(axis=0)
    assert_allclose([line(ax, "fitted")[1], *edges], [curve.mean(axis=1), *np.quantile(curve, ENDS, axis=1)])


def test_u_by_category_between_its_cutpoints():
    fit, data = weighted("ordinal")
    ax = fit.plot_latent(prob=0.8)
    rows = fit.latent(prob=0.8).assign(eta=drawn(fit, "eta").mean(axis=1))[data.w > 0]
    for points, ends, (_, own) in zip(dots(ax), bars(ax), rows.groupby(data.y, observed=True), strict=True):
        assert_allclose([*points, *ends[[1, 3]]], own[["eta", "mean", "lower", "upper"]].T)
    assert_allclose([each.get_ydata()[0] for each in ax.lines], fit.summary()["mean"].filter(like="cutpoint"))


def test_u_of_the_cases_and_the_rest():
    fit, data = weighted("binomial")
    ax, rows = fit.plot_latent(prob=0.8), fit.latent(prob=0.8)
    for points, ends, (side, counts) in zip(
        dots(ax), bars(ax), {"cases": data.y, "rest": data.n - data.y}.items(), strict=True
    ):
        right = rows[data.w * counts > 0][[f"{side}_{name}" for name in ("mean", "lower", "upper")]]
        assert_allclose([points[1], *ends[[1, 3]]], right.T)
    areas, counts = ax.collections[1].get_sizes(), (data.w * data.y)[data.w * data.y > 0]
    assert np.corrcoef(areas, counts)[0, 1] == pytest.approx(1)


def test_z_of_each_zero_beside_pi_and_the_means_of_levels():
    fit, data = weighted("zero_inflated_poisson", formulas={"pi": "~ x"})
    ax, zeros = fit.plot_latent("f", prob=0.8), (data.y == 0) & (data.w > 0)
    rows, pi = fit.latent(prob=0.8)[zeros], drawn(fit, "pi").mean(axis=1)
    assert_allclose([dots(ax)[0][1], *bars(ax)[0][[1, 3]]], rows[["mean", "probability_lower", "probability_upper"]].T)
    assert_allclose(line(ax, "Before")[1], pi[zeros])
    levels = fit.latent(by="f", prob=0.8)
    assert_allclose([line(ax, "Mean of all")[1], *bars(ax)[1][[1, 3]]], levels[["mean", "lower", "upper"]].T)
    assert_allclose(line(ax, "Its expectation"), [range(3), repeated(data.assign(pi=pi)).groupby("f").pi.mean()])


def test_what_was_observed_beside_a_probability_and_a_true_value():
    fit, data = weighted("beta_binomial")
    assert_allclose(line(fit.plot_latent(), "Observed")[1], (data.y / data.n)[data.w > 0])
    fit, data = weighted("censored_gaussian")
    ax, data = fit.plot_latent(), data[data.w > 0]
    assert_allclose(line(ax, "Observed")[1], data.y[data.status == "none"])
    assert_allclose(line(ax, "Censoring")[1], data.y[data.status != "none"])
    assert_allclose(line(ax, "_upper")[1], data.upper[data.status == "interval"])


def test_multipliers_beside_their_prior():
    fit, _ = weighted("negative_binomial", centres={"m": 4})
    given, own = latents.ordered(Recovered(fit.model.family.require_latent(), fit._posterior))
    ax = fit.plot_latent(prob=0.8)
    assert_allclose(
        [*bars(ax)[0][[1, 3]], *bands(ax)[0][1:]], np.vstack([np.quantile(x, ENDS, 1) for x in (given, own)])
    )
    (span,) = fit.plot_latent("x", prob=0.8).patches
    assert_allclose([span.get_y(), span.get_y() + span.get_height()], stats.gamma.ppf(ENDS, 4, scale=0.25), rtol=0.05)


@pytest.mark.parametrize(("family", "noise"), [("bernoulli", stats.gumbel_r), ("ordinal", stats.gumbel_l)])
def test_latent_residuals_are_held_to_the_noise_on_its_right_side(family, noise):
    u = pmglm.Model("y ~ 1", table(family), family, "cloglog").family.require_latent()
    ordered, ranks = np.random.default_rng(0).normal(size=(20, 9)), np.arange(1, 21)
    ax = latent.plot_quantiles(u, ordered, 0.8, None)
    x, *edges = bands(ax)[0]
    order = stats.beta(ranks, 21 - ranks)
    assert_allclose(noise.cdf(edges), order.ppf([[0.1], [0.9]]))
    assert_allclose(noise.cdf(x), order.median(), atol=0.002)
    assert_allclose(line(ax, "Posterior median"), [x, np.median(ordered, axis=1)])


def test_a_forest_finds_a_term_of_another_formula():
    fit, _ = weighted("gaussian", formulas={"sigma": "~ f"})
    assert_allclose(
        fit.plot_forest("sigma_f").lines[0].get_xdata(), fit.summary()["mean"][["sigma_f[b]", "sigma_f[c]"]]
    )


def test_a_forest_finds_a_terms_coefficient_at_every_cutpoint():
    fit, _ = weighted("ordinal", "cs(x) + f")
    assert [t.get_text() for t in fit.plot_forest("cs(x)").get_yticklabels()] == ["cs[0]_x", "cs[1]_x", "cs[2]_x"]


def test_a_bins_latent_mean_stands_at_the_mean_of_its_observations():
    fit, data = weighted("bernoulli")
    used = data[data.w > 0]
    bins = repeated(used.assign(bin=pd.qcut(used.z, 3), eta=drawn(fit, "eta").mean(axis=1)[data.w > 0])).groupby(
        "bin", observed=True
    )
    assert_allclose(line(fit.plot_latent("z"), "Its expectation"), bins[["z", "eta"]].mean().T)


def test_the_zeros_beside_a_density():
    fit, _ = weighted("hurdle_gamma")
    shares = (pair(fit, "histogram") == 0).mean(axis=1)
    low, high = np.quantile(shares[1], ENDS)
    assert f"{shares[0, 0]:.1%} observed, {low:.1%} to {high:.1%} replicated" in fit.plot_ppc(prob=0.8).get_title()


def test_a_smooth_by_a_number_is_its_coefficient_and_one_by_a_factor_is_centred_in_each_level():
    fit, data = weighted("gaussian", "s(x, k=4, by=t) + s(z, k=4, by=f)")

    def eta(**columns):
        return drawn(fit, "eta", pd.DataFrame({"x": 0, "z": 0, "t": 0, "f": "a"} | columns)).mean(axis=1)

    by_number, by_factor = fit.plot_smooth()
    x, y = line(by_number, "fitted")
    assert_allclose(y, eta(x=x, t=1) - eta(x=x, t=0))
    for level, rows in repeated(data).groupby("f"):
        z, y = line(by_factor, f"f = {level}")
        assert_allclose(z[[0, -1]], [rows.z.min(), rows.z.max()])
        assert_allclose(y, eta(z=z, f=level) - eta(z=rows.z, f=level).mean())
