import io
import pickle
import re
from html.parser import HTMLParser

import arviz as az
import numpy as np
import pandas as pd
import pytest

import pmglm
from pmglm import Model, PmglmError
from pmglm.display.fits import rounded
from tests.families.cases import CASES


def fitted(model, seed=0):
    return model.fit(random_seed=seed, progressbar=False)


def test_a_model_prints_what_it_assumes():
    data = CASES["bernoulli"]()["data"]
    data = data.assign(y=np.where(data.y == 1, "Yes", "No"), x=data.x.mask(data.index < 3))
    model = Model("y ~ x + f + (1 + x | g)", data, "bernoulli", "probit", missing="drop")
    for text in (repr(model), re.sub("<[^>]*>", " ", model._repr_html_())):
        text = " ".join(text.split())
        for expected in ("probit(mu) = Intercept", "x ~ Normal(mu=0", "sd(x|g) ~ Exponential", "cor(g) ~ LKJ"):
            assert expected in text
        for expected in ("Event modelled y = Yes", "Reference of f a", "Rows used 117", "3, for missing values in x"):
            assert expected in text


def test_users_text_stays_text_in_html():
    class Tags(HTMLParser):
        seen, text = frozenset(), ""

        def handle_starttag(self, tag, attributes):
            self.seen |= {tag}

        def handle_data(self, data):
            self.text += data

    data = {"<i>y</i>": [1, 3, 2, 5, 4, 4], "<b>x</b>": range(6), "$g$": ["<script>", "a&b"] * 3}
    model = Model("`<i>y</i>` ~ `<b>x</b>` + `$g$`", data)
    for shown in (model, fitted(model)):
        page = Tags()
        page.feed(shown._repr_html_())
        assert not page.seen & {"b", "i", "script"}
        assert all(text in page.text for text in ("<b>x</b>", "$g$", "<script>", "a&b"))


def test_tables_show_text_whole_and_not_as_mathematics():
    level = "up $5 to $9" + " and more" * 10
    data = CASES["zero_inflated_poisson"]()["data"].replace({"b": level, "g1": level})
    fit = fitted(Model("y ~ f + (1 | g)", data.set_index(data.f), "zero_inflated_poisson"))
    tables = [fit.summary(), fit.ratios(), fit.effects("f"), fit.group_effects(), fit.check(by="f"), fit.predict()]
    tables += [fit.latent(), fit.structural_zeros(by="f"), pmglm.compare({level: fit, "same": fit}).round(1)]
    for table in tables:
        assert level.replace("$", "<span>$</span>") in table._repr_html_()


@pytest.mark.parametrize(
    ("value", "sd", "text"),
    [
        (0.39734, 0.05, "0.397"),
        (-3.866, 0.17, "-3.87"),
        (25139.4, 680, "25140"),
        (-0.0001, 0.3, "0.00"),
        (1.234e-9, 3e-10, "1.23e-09"),
    ],
)
def test_digits_follow_the_sd(value, sd, text):
    assert rounded(value, sd) == text


def test_a_fit_prints_each_number_under_its_heading():
    fit = fitted(Model(**CASES["poisson"]()))
    lines = [re.split(r"\s{2,}", line.strip()) for line in repr(fit).splitlines()]
    start = lines.index(["mean", "sd", "2.5%", "97.5%", "bulk ESS", "tail ESS", "R-hat"])
    label, *printed = lines[start + 1]
    draws = fit.draws(label)
    estimates = [draws.mean(), draws.std(), *np.quantile(draws, [0.025, 0.975])]
    np.testing.assert_allclose(np.array(printed[:4], float), estimates, atol=0.06 * float(draws.std()))
    sizes = [az.ess(draws.values), az.ess(draws.values, method="tail", prob=(0.05, 0.95))]
    np.testing.assert_allclose(np.array(printed[4:6], float), sizes, atol=1)
    assert float(printed[6]) == pytest.approx(az.rhat(draws.values), abs=1e-3)


@pytest.mark.parametrize(
    ("y", "event"), [([True, False] * 3, "True"), (["Yes", "No"] * 3, "Yes"), ([1, 0] * 3, "1"), ([1, 1] * 3, "1")]
)
def test_the_event_is_never_flipped(y, event):
    model = Model("y ~ 1", {"y": y, "w": [30, 1] * 3}, "bernoulli", weights="w")
    assert f"y = {event}" in repr(model)
    assert model.priors["Intercept"].values["mu"] > 2


def test_ratios_are_named_for_what_they_are():
    model = Model("prop(cases, n) ~ snoring", pmglm.datasets.snoring(), "binomial")
    fit = fitted(model)
    row, draws = fit.ratios().loc["snoring"], fit.idata.posterior.beta.sel(coef="snoring")
    assert list(row[["lower", "ratio", "upper"]]) == pytest.approx(np.quantile(np.exp(draws), [0.025, 0.5, 0.975]))
    assert (row["kind"], row["percent_change"]) == ("odds ratio", pytest.approx(100 * row["ratio"] - 100))
    assert list(fitted(model.replace(link="log")).ratios()["kind"]) == ["risk ratio"]
    assert list(fitted(model.replace(formula="cases ~ snoring", family="poisson")).ratios()["kind"]) == ["rate ratio"]
    with pytest.raises(PmglmError, match="probit link"):
        fitted(model.replace(link="probit")).ratios()


def test_a_linear_probability_model_starts_from_every_seed():
    model = Model("prop(cases, n) ~ snoring", pmglm.datasets.snoring(), "binomial", "identity")
    for seed in range(20):
        fit = fitted(model, seed)
        p = fit.idata.posterior.beta.values @ [[1, 1], [0, 5]]
        assert not fit.diagnosis.problems
        assert 0 < p.min() < p.max() < 1


@pytest.mark.parametrize("formula", ["y ~ 0 + x", "y ~ x + offset(o)"])
def test_it_starts_where_the_mean_alone_is_outside_the_constraints(formula):
    x = np.linspace(0.1, 1, 200)
    data = {"y": np.random.default_rng(0).random(200) < 0.8 * x, "x": x, "o": -2 * x}
    model = Model(formula, data, "bernoulli", "identity")
    assert fitted(model).predict()["mean"].to_numpy() == pytest.approx(0.8 * x, abs=0.15)


def test_a_model_is_cut_off_from_the_callers_table():
    data = CASES["poisson"]()["data"]
    model = Model("y ~ x", data, "poisson")
    before = model.mle().loglik, model.replace(formula="y ~ f").mle().loglik
    data.loc[:, ["y", "x"]] = 0
    assert (model.mle().loglik, model.replace(formula="y ~ f").mle().loglik) == before


def test_no_use_of_its_tree_changes_a_fit():
    fit = fitted(Model(**CASES["poisson"]()))
    before = fit.summary()
    with pytest.raises(ValueError, match="read-only"):
        fit.idata.posterior.beta.values[:] = 0
    del fit.idata["posterior"]
    assert fit.summary().equals(before)


def test_models_and_fits_pickle():
    model = Model(**CASES["negative_binomial"]() | {"formula": "y ~ s(x) + (1 | g)"})
    fit = fitted(model)
    assert fitted(pickle.loads(pickle.dumps(model))).summary().equals(fit.summary())
    assert pickle.loads(pickle.dumps(fit)).predict().equals(fit.predict())


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"family": "negativebinomial"}, "Did you mean 'negative_binomial'"),
        ({"family": "quasipoisson"}, "Did you mean 'negative_binomial_1'"),
        ({"link": "probit"}, "has no link 'probit'"),
        ({"formulas": {"pi": "~ x"}}, "no formula for 'pi'"),
        ({"latent": "yes"}, "'marginal' or 'explicit'"),
        ({"famly": "poisson"}, "Did you mean 'family'"),
        ({"formula": "y ~ 0"}, "nothing to estimate|no terms"),
        ({"data": {"y": [1, 2.7, -1], "x": [1, 2, 3]}}, "rows 1, 2 hold 2.7, -1"),
        ({"formula": "y ~ m", "data": {"y": [1, 2], "m": [1, 2]}, "family": "negative_binomial"}, "both be called 'm'"),
    ],
)
def test_bad_models_are_refused(changes, message):
    with pytest.raises(PmglmError, match=message):
        Model("y ~ x", CASES["poisson"]()["data"], "poisson").replace(**changes)


def test_a_table_as_people_save_it_gives_the_clean_estimates():
    clean = CASES["poisson"]()["data"][["y", "x", "f"]].round(4)
    text = clean.to_csv(index=False).replace("\n", "\r\n,,\r\n", 5)
    expected, got = (Model("y ~ x + f", data, "poisson").mle().coef for data in (clean, pd.read_csv(io.StringIO(text))))
    assert got.equals(expected)


def test_events_and_censored_rows_are_counted_by_their_weights():
    data = {"y": [1.0, 2, 3, 4, 5], "hi": 9, "s": [0, 1, -1, 2, 0], "k": [1, 2, 3, 4, 5]}
    text = " ".join(repr(Model("censored(y, hi, s) ~ 1", data, weights="k")).split())
    assert "(uncensored) 6 of 15 Right-censored 2 of 15 Left-censored 3 of 15 In an interval 4 of 15" in text
    assert "Events 9 of 15" in " ".join(repr(Model("I(y > 3) ~ 1", data, "bernoulli", weights="k")).split())
