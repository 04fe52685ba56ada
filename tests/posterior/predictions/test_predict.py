import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy import special, stats

import pmglm
from pmglm import PmglmError
from pmglm.errors import PmglmWarning
from pmglm.posterior import draws as draws_module
from tests.families.cases import CASES


def flat(array):
    return array.values.reshape(-1, *array.shape[2:])


def test_predictions_match_statsmodels(fitted):
    case = CASES["poisson"](rows=5000)
    new = case["data"].head(50)
    theirs = smf.glm(case["formula"], case["data"], family=sm.families.Poisson()).fit().get_prediction(new)
    ours = fitted(**case).predict(new)
    expected = np.column_stack([theirs.predicted_mean, theirs.conf_int()])
    errors = (ours[["mean", "lower", "upper"]].values - expected) / theirs.se_mean[:, None]
    assert_allclose(errors, 0, atol=0.25)


@pytest.mark.parametrize("draws", [None, 1, 2, 7])
def test_the_table_summarises_the_draws(counts, table, draws):
    means, found = flat(counts.draws("mean", draws=draws)), counts.predict(prob=0.8, draws=draws)
    assert found.index.equals(table.index)
    assert_allclose(found["mean"], means.mean(axis=0))
    assert_allclose(found[["lower", "upper"]].T, np.quantile(means, [0.1, 0.9], axis=0))


LAWS = {
    "gaussian": lambda p: stats.norm(p("mu"), p("sigma")),
    "student_t": lambda p: stats.t(p("nu"), p("mu"), p("sigma")),
    "gamma": lambda p: stats.gamma(p("shape"), scale=p("mu") / p("shape")),
    "beta": lambda p: stats.beta(p("mu") * p("phi"), (1 - p("mu")) * p("phi")),
    "poisson": lambda p: stats.poisson(p("mu")),
    "negative_binomial": lambda p: stats.nbinom(p("m"), p("m") / (p("m") + p("mu"))),
}


@pytest.mark.parametrize("rows", [15, 300])
@pytest.mark.parametrize("family", LAWS)
def test_the_predictive_interval_holds_the_tails_of_the_exact_mixture(fitted, family, rows):
    """No row is further off than four standard errors of a simulation from every draw."""
    fit = fitted(**CASES[family](rows=rows))
    new = pd.DataFrame({"x": np.linspace(-4, 4, 9), "f": "b"})
    law = LAWS[family](lambda name: flat(fit.draws(name, new)))
    for tail in (0.25, 0.025, 0.001):
        found, error = fit.predict(new, prob=1 - 2 * tail), 4 * np.sqrt(tail * (1 - tail) / 4000)
        for y, p in ((found.y_lower.values, tail), (found.y_upper.values, 1 - tail)):
            assert (law.cdf(y).mean(axis=0) > p - error).all()
            assert (law.cdf(np.nextafter(y, -np.inf)).mean(axis=0) < p + error).all()


def test_the_predictive_interval_of_large_counts(fitted, table):
    fit = fitted("big ~ x", table.assign(big=np.random.default_rng(1).poisson(1e7 * np.exp(table.x))), "poisson")
    found, mu = fit.predict(table.head(10)), flat(fit.draws("mu", table.head(10)))
    assert_allclose(stats.poisson(mu).cdf(found.y_upper.values).mean(axis=0), 0.975, atol=0.002)


@pytest.mark.parametrize("groups", ["own", "new", "typical", "average"])
def test_a_row_does_not_depend_on_the_others(fitted, table, groups):
    fit = fitted("grouped ~ poly(x, 2) + f/w + (1 | g)", table, "negative_binomial", draws=600)
    new = table.head(70).assign(g=[*table.g[:60], *"uvwxyuvwxy"])
    whole, order = fit.predict(new, groups=groups), np.random.default_rng(2).permutation(70)
    for rows in (order, order[:9], [69], [3, 3, 3]):
        assert_frame_equal(fit.predict(new.iloc[rows], groups=groups), whole.iloc[rows], rtol=1e-10)


def test_the_mean_goes_through_the_zero_part(fitted, table):
    fit = fitted("zeroed ~ 1", table, "zero_inflated_poisson", formulas={"pi": "~ x"})
    assert_allclose(fit.predict()["mean"], flat(fit.draws("pi") * fit.draws("mu")).mean(axis=0))
    slope = fit.draws("pi_x") * (fit.draws("mu") * fit.draws("pi") * (1 - fit.draws("pi"))).mean("obs")
    assert fit.effects("x").loc["slope", "mean"] == pytest.approx(float(slope.mean()), rel=1e-6)
    assert fit.effects("x").loc["slope", "lower"] > 0


@pytest.mark.parametrize("right", ["offset(log(t))", "offset(log(t)) + offset(log(w))", "offset(log(t)) + (1 | g)"])
def test_the_mean_scales_with_the_exposure(fitted, table, right):
    fit, new = fitted(f"grouped ~ x + {right}", table, "poisson"), table.head(5)
    assert_allclose(fit.predict(new.assign(t=10 * new.t))["mean"], 10 * fit.predict(new)["mean"])
    with pytest.raises(PmglmError, match="no column 't'"):
        fit.predict(new.drop(columns="t"))


def test_new_binomial_rows_need_trials_but_no_successes(fitted):
    snoring = pmglm.datasets.snoring()
    fit = fitted("prop(cases, n) ~ snoring", snoring, "binomial")
    shares = fit.predict(snoring.assign(n=1))["mean"]
    assert_allclose(fit.predict(snoring.drop(columns="cases"))["mean"], shares * snoring.n)
    assert (fit.predict({"snoring": 2, "n": 0}) == 0).all(axis=None)
    with pytest.raises(PmglmError, match="trials"):
        fit.predict(snoring[["snoring"]])
    with pytest.raises(PmglmError, match="needs the response"):
        fit.draws("log_likelihood", snoring.drop(columns="cases"))


def test_rows_beyond_a_constraint_are_not_passed_as_valid(linear_probability):
    new = pd.DataFrame({"snoring": [2, -3, 90], "n": 10}, index=["fine", "below", "above"])
    with pytest.warns(PmglmWarning, match="rows below, above"):
        found = linear_probability.predict(new)
    assert found.isna().all(axis=1).tolist() == [False, True, True]
    for quantity, top in (("mu", 1), ("mean", 10), ("response", 10)):
        with pytest.warns(PmglmWarning, match="rows below, above"):
            values = linear_probability.draws(quantity, new).values
        assert np.nanmin(values) >= 0
        assert np.nanmax(values) <= top
    assert linear_probability.draws("eta", new).min() < 0
    with pytest.warns(PmglmWarning, match="valid range"):
        linear_probability.effects("snoring", values=[0, 90])


def test_new_groups_are_independent_draws_from_the_population(multilevel):
    new = pd.DataFrame({"x": 0.0, "g": ["u", "v", "u"]})
    effects = flat((multilevel.draws("eta", new) - multilevel.draws("Intercept")) / multilevel.draws("sd(1|g)"))
    assert_array_equal(effects[:, 0], effects[:, 2])
    assert_allclose(np.cov(effects[:, :2].T), np.eye(2), atol=0.1)
    assert_array_equal(multilevel.draws("response", new), multilevel.draws("response", new))
    known = pd.DataFrame({"x": [0.0], "g": "g3"})
    own, renewed = (flat(multilevel.draws("eta", known, groups=g))[:, 0] for g in ("own", "new"))
    assert_allclose(own, flat(multilevel.draws("Intercept") + multilevel.draws("1|g[g3]")))
    assert renewed.std() > 2 * own.std()


def test_new_levels_of_two_factors_are_independent_though_they_share_a_name(fitted):
    rng, (g, h) = np.random.default_rng(0), np.divmod(np.arange(100), 10)
    y = rng.normal(rng.normal(size=10)[g] + rng.normal(size=10)[h])
    fit = fitted("y ~ (1 | g) + (1 | h)", {"y": y, "g": g.astype(str), "h": h.astype(str)})
    effect = fit.draws("eta", {"g": ["new"], "h": ["new"]}) - fit.draws("Intercept")
    assert stats.kstest(flat(effect / np.hypot(fit.draws("sd(1|g)"), fit.draws("sd(1|h)")))[:, 0], "norm").pvalue > 1e-3


def test_typical_and_average_groups_need_no_group_column(multilevel):
    x = np.array([-6.0, 0.0, 1.0, 9.0])
    a, b, s, t, r = (
        flat(multilevel.draws(label, draws=200))[:, None]
        for label in ("Intercept", "x", "sd(1|g)", "sd(x|g)", "cor(1,x|g)")
    )
    assert_allclose(flat(multilevel.draws("mean", {"x": x}, 200, "typical")), special.expit(a + b * x))
    sd, z = np.sqrt(s**2 + 2 * r * s * t * x + (t * x) ** 2), np.linspace(-8, 8, 2001)[:, None, None]
    exact = np.trapezoid(special.expit(a + b * x + sd * z) * stats.norm.pdf(z), z, axis=0)
    assert_allclose(flat(multilevel.draws("mean", {"x": x}, 200, "average")), exact, atol=1e-5)
    with pytest.raises(PmglmError, match="no column 'g'"):
        multilevel.predict({"x": x})


def test_the_average_over_groups_in_two_parts(fitted, table):
    fit = fitted("grouped ~ x + (1 | g)", table, "zero_inflated_poisson", formulas={"pi": "~ (1 | f)"})
    new, z = {"x": [0.5]}, np.linspace(-8, 8, 1001)[:, None]
    a, s, t = (flat(fit.draws(label, draws=100)) for label in ("pi_Intercept", "pi_sd(1|f)", "sd(1|g)"))
    pi = np.trapezoid(special.expit(a + s * z) * stats.norm.pdf(z), z, axis=0)
    mu = np.exp(flat(fit.draws("eta", new, 100, "typical"))[:, 0] + t**2 / 2)
    assert_allclose(flat(fit.draws("mean", new, 100, "average"))[:, 0], pi * mu, rtol=1e-4)
    assert_allclose(flat(fit.draws("pi", new, 100, "average"))[:, 0], pi, rtol=1e-4)
    found, y = (fit.predict(new, groups="average"), flat(fit.draws("response", {"x": [0.5] * 20}, groups="average")))
    assert (y <= found.y_upper[0]).mean() > 0.965
    assert (y < found.y_upper[0]).mean() < 0.985


def test_the_average_over_groups_for_four_categories(fitted):
    data = CASES["ordinal"](rows=300)["data"]
    fit, levels = fitted("y ~ x + (1 | g)", data, "categorical"), data.y.cat.categories[1:]
    eta = flat(fit.draws("eta", {"x": [1.0]}, 10, "typical"))[:, 0]
    sds = np.column_stack([flat(fit.draws(f"{level}_sd(1|g)", draws=10)) for level in levels])
    scores = eta + sds * np.random.default_rng(3).normal(size=(50_000, 1, 3))
    exact = special.softmax(np.insert(scores, 0, 0, axis=2), axis=2).mean(axis=0)
    assert_allclose(flat(fit.draws("mean", {"x": [1.0]}, 10, "average"))[:, 0], exact, atol=0.003)


def test_draws_are_labelled_and_leave_the_fit_alone(counts, table):
    before = counts.summary()
    assert counts.draws("eta").sizes == {"chain": 4, "draw": 1000, "obs": len(table)}
    assert counts.draws("eta", draws=50).obs.values.tolist() == table.index.tolist()
    counts.draws("d").values[:] = 0
    assert_frame_equal(counts.summary(), before)
    expected = stats.poisson(counts.draws("mean", draws=20)).logpmf(table["count"].values)
    assert_allclose(counts.draws("log_likelihood", draws=20), expected)
    nested = table.head(3).set_index(["g", "code"])
    assert counts.draws("mean", nested, 5).obs.values.tolist() == nested.index.tolist()


def test_backticks_choose_a_coefficient_over_a_latent(fitted, table):
    fit = fitted("zeroed ~ z", table.assign(z=table.x), "zero_inflated_poisson")
    assert set(np.unique(fit.draws("z", draws=10))) == {0, 1}
    assert float(fit.draws("`z`").mean()) == pytest.approx(fit.summary().loc["z", "mean"])


def test_an_array_too_large_is_refused(counts, monkeypatch):
    monkeypatch.setattr(draws_module, "memory", lambda: 10**6)
    with pytest.raises(PmglmError, match="draws=156"):
        counts.draws("mean")
    assert counts.draws("mean", draws=156).sizes["draw"] == 156


def test_any_kind_of_table(counts, table):
    new = table.head(4).reset_index(drop=True)
    for other in (pl.from_pandas(new), new.to_dict("list"), new.assign(count=-1.5)):
        assert_frame_equal(counts.predict(other), counts.predict(new))
    assert counts.predict(new.head(0)).shape == (0, 5)
    with pytest.raises(PmglmError, match="missing"):
        counts.predict(new.assign(x=[0, np.nan, 0, 0]))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda fit: fit.predict(prob=95), "prob"),
        (lambda fit: fit.predict(draws=0), "draws"),
        (lambda fit: fit.predict(groups="averge"), "Did you mean 'average'"),
        (lambda fit: fit.predict([1, 2]), "DataFrame"),
        (lambda fit: fit.draws("meen"), "Did you mean 'mean'"),
        (lambda fit: fit.draws(None), "quantity"),
        (lambda fit: fit.draws("log_likelihood", groups="average"), "groups="),
    ],
)
def test_bad_arguments(counts, call, words):
    with pytest.raises(PmglmError, match=words):
        call(counts)


def test_a_response_far_from_zero_keeps_its_interval(fitted, table):
    fit, new = fitted("far ~ x", table.head(40).assign(far=lambda t: 1e9 + t.wavy)), table.head(5)
    law = stats.norm(flat(fit.draws("mu", new)), flat(fit.draws("sigma", new)))
    assert_allclose(law.cdf(fit.predict(new).y_upper.values).mean(axis=0), 0.975, atol=0.005)


def test_thinned_draws_of_group_effects_are_those_of_the_whole_fit(multilevel, table):
    rows = table.iloc[[5, 0, 5, 9]]
    whole = multilevel.draws("eta", rows).values.reshape(-1, 4)
    assert_allclose(multilevel.draws("eta", rows, draws=300)[0], whole[np.arange(300) * len(whole) // 300])


def test_a_wide_factor_and_nested_groups_by_hand(fitted, table):
    fit = fitted("wavy ~ x + g + (1 | f/d)", table)
    rows = table[table.g != "g0"].head(3).astype({"g": "category"})
    for row, eta in zip(rows.itertuples(), fit.draws("eta", rows).transpose("obs", ...), strict=True):
        labels = ["Intercept", f"g[{row.g}]", f"1|f[{row.f}]", f"1|f:d[{row.f}:{row.d}]"]
        assert_allclose(eta, sum(map(fit.draws, labels)) + row.x * fit.draws("x"))
