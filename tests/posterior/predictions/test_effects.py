import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import pmglm
from pmglm import PmglmError
from tests.families.cases import CASES


def assert_summarises(row, draws, rtol=1e-6):
    expected = [draws.mean(), *np.quantile(draws, [0.025, 0.975])]
    assert_allclose(row[["mean", "lower", "upper"]].to_numpy(float), np.array(expected, float), rtol=rtol)


@pytest.mark.parametrize(("family", "peer"), [("bernoulli", smf.logit), ("poisson", smf.poisson)])
def test_average_effects_match_statsmodels(fitted, family, peer):
    data = CASES[family](rows=4000)["data"].assign(d=lambda t: 1 * (t.f == "b"))
    theirs, fit = (peer("y ~ x + d", data).fit(disp=0).get_margeff(dummy=True), fitted("y ~ x + d", data, family))
    ours = pd.concat([fit.effects("x"), fit.effects("d")])
    assert ours.index.tolist() == ["slope", "1 - 0"]
    assert (abs(ours["mean"] - theirs.margeff) < 0.1 * theirs.margeff_se).all()
    assert_allclose(ours["sd"], theirs.margeff_se, rtol=0.07)


def test_effects_on_categories_match_statsmodels(fitted):
    data = CASES["categorical"](rows=3000)["data"]
    theirs = smf.mnlogit("code ~ x", data.assign(code=pd.factorize(data.y, sort=True)[0])).fit(disp=0)
    theirs, ours = theirs.get_margeff(), fitted("y ~ x", data, "categorical").effects("x").loc["slope"]
    assert ours.index.tolist() == ["bus", "car", "train"]
    assert (abs(ours["mean"] - theirs.margeff[0]) < 0.1 * theirs.margeff_se[0]).all()


@pytest.mark.parametrize("unit", [1e-9, 1.0, 1e9])
def test_a_slope_goes_through_transforms_and_interactions(fitted, table, unit):
    data = table.assign(w=unit * table.w**8)
    fit = fitted("count ~ log(w) + x + x:w", data, "poisson")
    w, x = (fit.draws("mean", draws=1)[0, 0].copy(data=data[name]).drop_vars(["chain", "draw"]) for name in "wx")
    slopes = fit.draws("mean") * (fit.draws("log(w)") / w + fit.draws("x:w") * x)
    assert_summarises(fit.effects("w").loc["slope"], slopes.mean("obs"), 1e-3)


def test_contrasts_by_and_at(counts, table):
    def average(rows, **values):
        return counts.draws("mean", rows.assign(**values)).mean("obs")

    found, rows = counts.effects("f", by="d", at={"x": [0, 1]}), table[table.d == 1]
    assert found.index.names == ["f", "x", "d"]
    assert len(found) == 8
    assert_summarises(found.loc["c - a", 1, 1], average(rows, f="c", x=1) - average(rows, f="a", x=1))
    assert_summarises(counts.effects("x", step=-2).loc["-2"], average(table, x=table.x - 2) - average(table))
    assert_summarises(counts.effects("x", values=[0, 2]).loc["2 - 0"], average(table, x=2) - average(table, x=0))
    other = counts.effects("d", by="g", data=table).loc["1 - 0", "g3"]
    assert_summarises(other, average(table[table.g == "g3"], d=1) - average(table[table.g == "g3"], d=0))


def test_a_ratio_under_the_log_link_is_the_exponential_of_the_coefficient(counts, fitted, table):
    assert_summarises(counts.effects("f", "ratio").loc["b / a"], np.exp(counts.draws("f[b]")))
    fit = fitted("count ~ x + C(f, Treatment('c'))", table, "poisson")
    assert_summarises(fit.effects("x", "ratio").loc["+1"], np.exp(fit.draws("x")))
    assert fit.effects("f").index.tolist() == ["a - c", "b - c"]
    assert fit.effects("x", "ratio").p_increase.item() == fit.probability("x > 0")


def test_rows_count_by_their_weights_and_trials(fitted):
    data = pmglm.datasets.snoring().assign(k=[1, 0, 3, 2])
    fit = fitted("prop(cases, n) ~ snoring", data, "binomial", weights="k")
    p = fit.draws("mu")
    slopes = np.average(fit.draws("snoring") * p * (1 - p), axis=2, weights=data.n * data.k)
    assert_summarises(fit.effects("snoring").loc["slope"], slopes, 1e-3)


def test_effects_follow_the_choice_of_groups(multilevel, table):
    rows = table.head(10)
    for groups in ("own", "new", "typical", "average"):
        low, high = (multilevel.draws("mean", rows.assign(x=x), 200, groups).mean("obs") for x in (0, 1))
        found = multilevel.effects("x", values=[0, 1], data=rows, groups=groups, draws=200)
        assert_summarises(found.iloc[0], high - low)


@pytest.mark.parametrize("term", ["I(w > 2)", "floor(w)", "sqrt(code)"])
def test_a_slope_that_would_mislead_is_refused(fitted, table, term):
    fit, name = fitted(f"count ~ {term}", table, "poisson"), "code" if "code" in term else "w"
    with pytest.raises(PmglmError, match="step=1"):
        fit.effects(name)
    assert fit.effects(name, step=1).sd.item() > 0


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"variable": "count"}, "must name a column"),
        ({"variable": "x", "kind": "odds"}, "kind"),
        ({"variable": "x", "by": "nowhere"}, "no column"),
        ({"variable": "x", "at": {"f": "zzz"}}, "known levels"),
        ({"variable": "x", "at": {"w": "high"}}, "holds numbers"),
        ({"variable": "x", "at": {"w": []}}, "at least one"),
        ({"variable": "x", "at": [1]}, "dict"),
        ({"variable": "x", "at": {"d": 1}, "by": "d"}, "both"),
        ({"variable": "f", "at": {"f": "a"}}, "values="),
        ({"variable": "f", "step": 1}, "numbers"),
        ({"variable": "x", "step": 0}, "other than 0"),
        ({"variable": "x", "values": [1]}, "two values"),
    ],
)
def test_bad_arguments(counts, arguments, words):
    with pytest.raises(PmglmError, match=words):
        counts.effects(**arguments)


def test_a_ratio_of_means_that_change_sign_is_refused(fitted, table):
    with pytest.raises(PmglmError, match="kind='difference'"):
        fitted("x ~ d", table).effects("d", "ratio")


@pytest.mark.parametrize("groups", ["own", "new", "typical", "average"])
def test_a_slope_is_the_limit_of_a_step(multilevel, table, groups):
    options = {"data": table.head(10).assign(g=["g1", "other"] * 5), "groups": groups, "draws": 100}
    up, down = (multilevel.effects("x", step=h, **options)["mean"].item() for h in (1e-5, -1e-5))
    assert multilevel.effects("x", **options)["mean"].item() == pytest.approx((up - down) / 2e-5, rel=1e-3)


@pytest.mark.parametrize(
    ("family", "other"), [("zero_inflated_poisson", "pi"), ("lognormal", "sigma"), ("ordinal", "")]
)
def test_a_slope_goes_through_every_parameter(fitted, family, other):
    fit = fitted(**CASES[family]() | {"formulas": {other: "~ x"} if other else None})
    up, down = (fit.effects("x", step=h)["mean"].to_numpy() for h in (1e-5, -1e-5))
    assert_allclose(fit.effects("x")["mean"], (up - down) / 2e-5, rtol=1e-6)


def test_a_column_that_is_also_a_group_leaves_rows_in_their_groups(fitted, table):
    fit = fitted("grouped ~ code + (1 | code)", table, "poisson")
    assert_summarises(fit.effects("code").loc["slope"], fit.draws("code") * fit.draws("mean").mean("obs"))
    assert_summarises(fit.effects("code", "ratio").loc["+1"], np.exp(fit.draws("code")))


def test_a_column_that_is_also_the_trials_and_the_weights(fitted, table):
    data = table.assign(n=table.code + 1)
    fit = fitted("prop(d, n) ~ log(n)", data, "binomial", weights="n")
    p = fit.draws("mu")
    slopes = np.average(fit.draws("log(n)") * p * (1 - p) / data.n.to_numpy(), axis=2, weights=data.n**2)
    assert_summarises(fit.effects("n").loc["slope"], slopes)
    assert fit.effects("n", step=0.5)["mean"].item() < 0
    assert fit.plot_effect("n").lines


@pytest.mark.parametrize("left", ["prop(cases, n)", "cbind(cases, n)"])
def test_a_missing_weight_trial_or_response_is_named(fitted, left):
    data = pmglm.datasets.snoring().assign(k=[1, 5, 3, 2]).reset_index(drop=True)
    fit = fitted(f"{left} ~ snoring", data, "binomial", weights="k")
    calls = {
        "k": [lambda rows: fit.effects("snoring", data=rows)],
        "n": [lambda rows: fit.effects("snoring", data=rows), fit.predict, lambda rows: fit.latent(data=rows)],
        "cases": [lambda rows: fit.draws("log_likelihood", rows)],
    }
    for name, some in calls.items():
        for call in some:
            with pytest.raises(PmglmError, match=rf"1 in '{name}' \(row 2\)"):
                call(data.assign(**{name: data[name].mask(data.index == 2)}))
    assert fit.predict(data.assign(k=[1, None, 1, 1])).equals(fit.predict())
