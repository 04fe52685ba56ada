"""The manual's tables of default priors, line by line, on a table with weights."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from pmglm import Horseshoe, Model, Prior
from tests.families.cases import CASES
from tests.invented import repeated, table

MEAN, ODDS = np.hypot(2.5, 2.5), np.hypot(2.5, 10)


def priors_of(family, right="x", rows=120, **arguments):
    """Each prior's arguments by its key, and the table with each row as often as its weight."""
    case, data = CASES[family](), table(family, rows)
    model = Model(f"{case['formula'].split('~')[0]}~ {right}", data, case["family"], weights="w", **arguments)
    return {key: list(getattr(prior, "values", {}).values()) for key, prior in model.priors.items()}, repeated(data)


def sd(values):
    return np.std(np.asarray(values))


def share(y):
    return (y.sum() + 0.5) / (len(y) + 1)


def rate(y):
    return (y.sum() + 0.5) / len(y)


@pytest.mark.parametrize(
    ("family", "link", "centre_and_width"),
    [
        ("gaussian", "identity", lambda y: (y.mean(), MEAN * sd(y))),
        ("student_t", "identity", lambda y: (y.mean(), MEAN * sd(y))),
        ("lognormal", "log", lambda y: (np.log(y).mean(), MEAN * sd(np.log(y)))),
        ("gamma", "sqrt", lambda y: (y.mean() ** 0.5, MEAN * sd(y) / (2 * y.mean() ** 0.5))),
        ("gamma", "inverse", lambda y: (1 / y.mean(), MEAN * max(sd(y), y.mean()) / y.mean() ** 2)),
        ("exponential", "identity", lambda y: (y.mean(), MEAN * max(sd(y), y.mean()))),
        ("inverse_gaussian", "log", lambda y: (np.log(y.mean()), MEAN)),
        ("weibull", "log", lambda y: (np.log(y.mean()), MEAN)),
        ("beta", "logit", lambda y: (special.logit(y.mean()), MEAN)),
        ("poisson", "log", lambda y: (np.log(rate(y)), MEAN)),
        ("hurdle_poisson", "log", lambda y: (np.log(rate(y[y > 0])), MEAN)),
        ("hurdle_lognormal", "log", lambda y: (np.log(y[y > 0]).mean(), MEAN * sd(np.log(y[y > 0])))),
        ("bernoulli", "probit", lambda y: (stats.norm.ppf(share(y)), ODDS / 1.6)),
        ("bernoulli", "cloglog", lambda y: (stats.gumbel_l.ppf(share(y)), ODDS)),
        ("bernoulli", "identity", lambda y: (share(y), ODDS * max(sd(y), stats.bernoulli.std(share(y))))),
    ],
)
def test_the_intercept_and_a_slope(family, link, centre_and_width):
    priors, long = priors_of(family, link=link)
    centre, width = centre_and_width(long.y)
    assert_allclose([priors["Intercept"], priors["x"]], [[centre, width], [0, width / sd(long.x)]])


@pytest.mark.parametrize(
    ("family", "name", "arguments"),
    [
        ("gaussian", "sigma", lambda y: [1 / sd(y)]),
        ("lognormal", "sigma", lambda y: [1 / sd(np.log(y))]),
        ("student_t", "nu", lambda y: [2, 0.1]),
        ("negative_binomial", "m", lambda y: [0.5, 0.125]),
        ("beta", "phi", lambda y: [0.5, 0.125]),
        ("beta_binomial", "phi", lambda y: [0.5, 0.125]),
        ("gamma", "shape", lambda y: [0.5, 0.125]),
        ("inverse_gaussian", "lam", lambda y: [0.5, 0.125 * y.mean()]),
        ("weibull", "shape", lambda y: [0, 1.5]),
        ("hurdle_gamma", "pi", lambda y: [1, 1]),
    ],
)
def test_a_further_parameter(family, name, arguments):
    priors, long = priors_of(family)
    assert_allclose(priors[name], arguments(long.y))


@pytest.mark.parametrize(
    ("family", "name", "centre", "width"),
    [
        ("zero_inflated_poisson", "pi", 0, 0.6 * MEAN),
        ("hurdle_poisson", "pi", 0, 0.6 * ODDS),
        ("weibull", "shape", 0, 0.6 * MEAN),
        ("student_t", "nu", np.log(10), 0.4 * MEAN),
        ("negative_binomial", "m", np.log(2), MEAN),
    ],
)
def test_a_further_parameters_formula(family, name, centre, width):
    priors, long = priors_of(family, formulas={name: "~ z"})
    assert_allclose([priors[f"{name}_Intercept"], priors[f"{name}_z"]], [[centre, width], [0, width / sd(long.z)]])


def test_offsets_move_the_centre():
    priors, long = priors_of("poisson", "x + offset(log(t))")
    assert priors["Intercept"][0] == pytest.approx(np.log(rate(long.y) / long.t.mean()))
    priors, long = priors_of("gaussian", "x + offset(t)")
    left = long.y - long.t
    assert_allclose([*priors["Intercept"], *priors["sigma"]], [left.mean(), MEAN * sd(left), 1 / sd(left)])


def test_cutpoints_and_categories_start_from_the_shares():
    priors, long = priors_of("ordinal", "x + offset(t)", link="probit")
    counts = long.y.value_counts(sort=False).to_numpy() + 0.5
    centres = stats.norm.ppf(counts.cumsum()[:-1] / counts.sum()) + long.t.mean()
    assert_allclose([priors[f"cutpoint[{k}]"] for k in range(3)], [[centre, ODDS / 1.6] for centre in centres])
    priors, long = priors_of("categorical")
    counts = long.y.value_counts() + 0.5
    assert priors["train_Intercept"][0] == pytest.approx(np.log(counts["train"] / counts["bus"]))


def test_censored_rows_enlarge_the_unit():
    priors, long = priors_of("censored_gaussian")
    assert priors["sigma"][0] == pytest.approx(long.status.isin(["none", "interval"]).mean() ** 0.5 / sd(long.y))


@pytest.mark.parametrize(
    ("family", "known", "noise"),
    [("gamma", {"shape": 4}, 1.5), ("weibull", {"shape": 4}, 0.75), ("inverse_gaussian", {"lam": 12}, 1.5)],
)
def test_known_noise_is_the_least_unit(family, known, noise):
    model = Model("y ~ 1", {"y": [2.999, 3.001]}, family, "identity", priors=known)
    assert model.priors["Intercept"].values["sigma"] == pytest.approx(np.hypot(2.5, 0.5) * noise)


@pytest.mark.parametrize(
    ("formula", "family", "events"),
    [("prop(y, n) ~ 1", "binomial", 8), ("prop(n - y, n) ~ 1", "binomial", 8), ("y ~ 1", "poisson", 5)],
)
def test_events_are_counted_by_weights_and_trials(formula, family, events):
    model = Model(formula, {"y": [0, 1, 2], "n": [9, 4, 6], "w": [7, 2, 3]}, family, weights="w")
    assert model.priors["Intercept"].values["sigma"] == pytest.approx(np.hypot(2.5, min((events - 1) / 2, 10)))


def test_the_sds_of_groups_and_smooths():
    priors, long = priors_of("gaussian", "s(z) + (1 + x || g) + (1 | f)", formulas={"sigma": "~ (1 + t || g)"})
    unit = sd(long.y)
    means = {"sd(s(z))": 2.5 * unit, "sd(1|f)": unit, "sd(1|g)": unit / 2, "sd(x|g)": unit / 2 / sd(long.x)}
    means |= {
        "sigma_sd(t|g)": 0.5 / sd(long.t),
        "sigma_sd(1|g)": 0.5 * np.hypot(1, table("gaussian", 120).t.min() / sd(long.t)),
    }
    assert {key: 1 / priors[key][0] for key in means} == pytest.approx(means)


def test_a_correlated_terms_priors_apply_at_the_weighted_mean_or_a_common_baseline():
    data = table("gaussian", 48).assign(visit=np.arange(48) // 8 + 2, g=np.arange(48) % 8)
    for column, place in (("t", np.average(data.t, weights=data.w)), ("visit", 2)):
        (block,) = Model(f"y ~ (1 + {column} | g)", data, weights="w")._spec.blocks
        assert_allclose(block.place["basis"], [[1, -place], [0, 1]])


def test_the_horseshoe_is_piironen_and_vehtaris():
    data, shrunk = table("gaussian"), Horseshoe(expected=1, slab_scale=2, slab_df=6)
    model = Model("y ~ x + z + t", data, weights="w", priors={"coefficients": shrunk, "Intercept": Prior("Flat")})
    long, (block,) = repeated(data), model._spec.blocks
    assert model.priors["horseshoe_tau"].values["beta"] == pytest.approx(sd(long.y) / 2 / len(long) ** 0.5)
    assert model.priors["horseshoe_c2"].values == pytest.approx({"alpha": 3, "beta": 3 * (2 * sd(long.y)) ** 2})
    tau, c2, local = 0.3, 2.0, np.array([0.5, 4, 90])
    right = tau * np.sqrt(c2 * local**2 / (c2 + tau**2 * local**2)) / long[["x", "z", "t"]].std(ddof=0)
    assert_allclose(block.coefficients([tau, c2, local], [np.ones(3)])[0], right)


def test_a_lone_column_reaches_the_responses_level():
    priors, long = priors_of("gaussian", "0 + t")
    assert priors["t"] == pytest.approx([0, MEAN * np.sqrt(np.mean(long.y**2) / np.mean(long.t**2))])


def test_far_from_zero_a_groups_intercept_is_reported_at_the_weighted_mean():
    data = {"y": [1.0, 3, 2, 5], "year": [2000, 2010, 2000, 2010], "g": list("aabb"), "w": [4, 1, 4, 1]}
    assert "sd(1 at year=2002|g)" in Model("y ~ (1 + year | g)", data, weights="w").priors


def test_every_key_of_another_formula_has_its_prefix():
    formulas, priors = {"sigma": "~ f + s(x, k=4) + (1 + z | g)"}, {"sigma_f": Horseshoe()}
    spec = Model("y ~ 1", table("gaussian"), formulas=formulas, priors=priors)._spec
    names = [*spec.priors, *spec.labels]
    assert {name for name in names if "sigma_" not in name} == {"Intercept"}
