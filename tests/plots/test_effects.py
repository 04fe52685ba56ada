import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pmglm
from pmglm import PmglmError
from pmglm.errors import PmglmWarning
from tests.invented import invented


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def curves(ax):
    return [line.get_xydata() for line in ax.lines if line.get_gid()]


def test_three_links_share_a_plot_and_its_data(fitted):
    snoring, ax = pmglm.datasets.snoring(), None
    for link in ("logit", "probit", "identity"):
        fit = fitted("prop(cases, n) ~ snoring", snoring, "binomial", link)
        ax = fit.plot_effect("snoring", ax=ax, label=link)
        x, y = curves(ax)[-1].T
        assert_allclose(y, fit.predict({"snoring": x, "n": 1}, draws=1000)["mean"])
    assert legend(ax) == ["logit", "probit", "identity", "observed proportion"]
    (points,) = (c for c in ax.collections if c.get_gid())
    assert_allclose(points.get_offsets(), np.column_stack([snoring.snoring, snoring.cases / snoring.n]))


def test_a_heavy_row_keeps_its_weight_among_the_rows_that_stand_for_a_long_table(fitted, table):
    weights = np.where(table.w == table.w.max(), 400, 1)
    fit = fitted("count ~ x + w + t", table.assign(n=weights), "poisson", weights="n", draws=250)
    for x, y in curves(fit.plot_effect("x"))[0][::20]:
        means = fit.predict(table.assign(x=x), draws=1000)["mean"]
        assert y == pytest.approx(np.average(means, weights=weights), rel=0.01)


def test_the_curve_is_the_average_over_the_rows(counts, table):
    ax = counts.plot_effect("x", by="d")
    assert legend(ax)[:2] == ["d = 0", "d = 1"]
    for plot, rows, which in (
        (ax, table[table.d == 1].assign(t=table.t.mean()), 1),
        (counts.plot_effect("x"), table, 0),
    ):
        for x, y in curves(plot)[which][::20]:
            assert y == pytest.approx(counts.predict(rows.assign(x=x), draws=1000)["mean"].mean(), rel=0.01)


@pytest.mark.parametrize("small", ["a", "z"])
def test_a_small_level_beside_a_large_one_is_also_shown_by_its_means(small):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(
        {"x": rng.integers(5, size=2200), "g": [small] * 100 + ["m"] * 2100, "y": rng.normal(size=2200)}
    )
    ax = invented(pmglm.Model("y ~ x + g", data)).plot_effect("x", by="g")
    assert legend(ax)[-1] == "observed mean"
    for points, (_, rows) in zip((c for c in ax.collections if c.get_gid()), data.groupby("g"), strict=True):
        assert_allclose(sorted(points.get_offsets().tolist()), rows.groupby("x", as_index=False).y.mean())


def test_the_link_scale(multilevel):
    x, y = curves(multilevel.plot_effect("x", "link", groups="typical"))[0].T
    assert_allclose(y, multilevel.draws("eta", {"x": x}, 1000, "typical").mean(["chain", "draw"]))


def test_a_curve_stops_at_a_constraint(linear_probability):
    with pytest.warns(PmglmWarning, match="curve stops"):
        y = curves(linear_probability.plot_effect("snoring", at={"snoring": [-5, 5]}))[0][:, 1]
    assert np.isnan(y[0])
    assert np.nanmin(y) > 0


def test_smooths_by_a_factor_and_by_a_number(fitted, table):
    data = table.assign(side=np.where(table.d, "up", "down"), sign=4.0 * table.d - 2)
    ax = fitted("wavy ~ side + s(x, by=side)", data).plot_smooth()
    assert legend(ax) == ["side = down", "side = up"]
    other = fitted("wavy ~ sign + s(x, by=sign)", data).plot_smooth("x", by="sign")
    for (x, y), size in zip((c.T for c in curves(ax) + curves(other)), (-1, 1, 0.5), strict=True):
        assert_allclose(y[abs(x) < 1.5], size * np.sin(2 * x[abs(x) < 1.5]), atol=0.25)


def test_the_forest(counts):
    ax = counts.plot_forest(["f", "d"], "ratios", label="first")
    assert [tick.get_text() for tick in ax.get_yticklabels()] == ["f[b]", "f[c]", "d"]
    assert_allclose(curves(ax)[0][:, 0], counts.ratios().ratio[["f[b]", "f[c]", "d"]])
    counts.plot_forest("d", "ratios", ax=ax, label="second")
    assert round(curves(ax)[1][0, 1]) == 2
    assert legend(ax) == ["first", "second"]
    with pytest.raises(PmglmError, match="no label or term 'ff'"):
        counts.plot_forest("ff")


@pytest.mark.parametrize(("kind", "no_effect"), [("coefficients", 0), ("ratios", 1)])
def test_the_forest_marks_no_effect(counts, kind, no_effect):
    (line,) = (line for line in counts.plot_forest(kind=kind).lines if line.get_linestyle() == ":")
    assert list(line.get_xdata()) == [no_effect, no_effect]


def test_caterpillars_name_few_levels_and_rank_many(multilevel, fitted):
    ordered = multilevel.group_effects().loc["1|g"].sort_values("mean").index.tolist()
    assert [tick.get_text() for tick in multilevel.plot_group_effects()[0].get_yticklabels()] == ordered
    rng, g = np.random.default_rng(0), np.arange(600) // 4
    many = fitted("y ~ (1 | g)", pd.DataFrame({"g": g, "y": rng.normal(rng.normal(size=150)[g])}))
    assert "150 levels" in many.plot_group_effects().get_ylabel()


def test_the_users_text_stays_text(fitted, table):
    data = table.assign(**{"$x^$": table.x}, f=table.f.map({"a": r"$\oops$", "b": "_b", "c": "<b>c</b>"}))
    fit = fitted("count ~ s(`$x^$`) + f + (1 | h)", data.assign(h=r"$\no" + table.g + "$"), "poisson")
    plots = fit.plot_effect("$x^$", by="f"), fit.plot_effect("f"), fit.plot_smooth(), fit.plot_forest()
    for ax in (*plots, fit.plot_group_effects()):
        ax.figure.draw_without_rendering()
    assert len(legend(plots[0])) == 4


def points(ax):
    (found,) = (c for c in ax.collections if c.get_gid())
    return found.get_offsets().data


def test_counts_are_shown_at_the_curves_exposure(counts, table):
    ax = counts.plot_effect("f")
    sums = table.assign(fitted=counts.predict()["mean"].to_numpy()).groupby("f")[["count", "fitted"]].sum()
    x, y = points(ax).T
    assert_allclose(y[np.argsort(x)], curves(ax)[0][:, 1] * sums["count"] / sums["fitted"], rtol=0.01)
    assert "adjusted for" in legend(ax)[1]
    x, y = points(counts.plot_effect("f", points="raw")).T
    assert_allclose(y[np.argsort(x)], table.groupby("f")["count"].mean())


def test_a_strong_covariate_leaves_partial_residuals(fitted, table):
    data = table.assign(y=table.wavy + 9 * table.w, w=table.w + table.x)
    fit = fitted("y ~ x + w", data, draws=50)
    x, y = points(fit.plot_effect("x")).T
    assert_allclose(x, data.x)
    assert_allclose(y, data.y - float(fit.draws("w").mean()) * (data.w - data.w.mean()), atol=0.05)


def test_the_band_says_whose_it_is_and_each_group_has_its_line(multilevel, table):
    assert "fitted groups (g)" in legend(multilevel.plot_effect("x"))[0]
    ax = multilevel.plot_effect("x", "link", by="g", groups="average")
    assert "over the population" in legend(ax)[0]
    lines = [line.get_xydata().T for line in ax.lines if not line.get_gid()]
    for (x, y), (g, rows) in zip(lines, table.groupby("g"), strict=True):
        assert_allclose(x[[0, -1]], [rows.x.min(), rows.x.max()])
        assert_allclose(y, multilevel.draws("eta", pd.DataFrame({"x": x, "g": g}), 250).mean(["chain", "draw"]))
