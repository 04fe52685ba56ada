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
        "sigma_sd(1|g)": 0.5 * np.hypot(1, long.t.min() / sd(long.t)),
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


def arguments_of(model):
    return {key: list(prior.values.values()) for key, prior in model.priors.items()}


@pytest.mark.parametrize("name", [name for name in CASES if name not in ("censored_lognormal", "censored_exponential")])
def test_under_every_family_weights_give_the_priors_of_repeated_rows(name):
    """So few rows leave the g-prior short of its greatest width, so that the count of events shows too."""
    case = CASES[name](rows=14)
    data = case.pop("data").assign(w=np.resize([2, 1, 1, 3, 1], 14))
    ours, theirs = arguments_of(Model(data=data, weights="w", **case)), arguments_of(Model(data=repeated(data), **case))
    assert_allclose(np.hstack(list(ours.values())), np.hstack(list(theirs.values())), atol=1e-10)


def test_the_defaults_of_the_tweedie():
    (priors, long), (varying, _) = priors_of("tweedie"), priors_of("tweedie", formulas={"phi": "~ 1"})
    centre, doubt = np.log(sd(long.y) ** 2 / long.y.mean() ** 1.5), np.log(long.y.mean()) / 2
    assert_allclose([priors["Intercept"], priors["power"]], [[np.log(long.y.mean()), MEAN], [1.5, 0.3]])
    assert_allclose(priors["phi"], [centre, np.hypot(3, doubt)])
    assert_allclose(varying["phi_Intercept"], [centre, np.hypot(MEAN, doubt)])


@pytest.mark.parametrize(
    ("family", "name", "arguments"),
    [
        ("negative_binomial_1", "m", lambda y: [0.5, 0.125 / (1 + y.mean())]),
        ("com_poisson", "nu", lambda y: [0, 1.5]),
        ("loglogistic", "shape", lambda y: [0.5, 1.5]),
        ("loglogistic", "Intercept", lambda y: [np.log(y).mean(), MEAN]),
        ("truncated_gaussian", "sigma", lambda y: [1 / (2 * sd(y))]),
    ],
)
def test_the_defaults_that_are_given_with_their_families(family, name, arguments):
    priors, long = priors_of(family)
    assert_allclose(priors[name], arguments(long.y))


def test_the_ordered_betas_cuts_give_an_average_row_the_share_of_each_end():
    priors, long = priors_of("ordered_beta")
    centre = special.logit(long.y[(long.y > 0) & (long.y < 1)].mean())
    shares = special.expit([priors["cut_zero"][0] - centre, centre - priors["cut_one"][0]])
    assert_allclose(shares, [((long.y == end).sum() + 0.5) / (len(long) + 1.5) for end in (0, 1)])
    assert_allclose([priors["Intercept"][0], priors["cut_zero"][1], priors["cut_one"][1]], [centre, 4, 4])


def test_known_errors_widen_the_unit():
    priors, long = priors_of("se_sigma_gaussian")
    unit = np.hypot(long.y.std(ddof=1), long.s.mean())
    assert_allclose([*priors["Intercept"], *priors["sigma"]], [long.y.mean(), ODDS * unit, 1 / unit])
    varying, _ = priors_of("se_sigma_gaussian", formulas={"sigma": "~ 1"})
    assert_allclose(varying["sigma_Intercept"], [np.log(unit) - np.euler_gamma, 0.4 * MEAN])


def test_a_row_of_the_mean_precision_has_the_usual_priors():
    priors, long = priors_of("gaussian", precision="t")
    assert priors["sigma"][0] == pytest.approx(1 / sd(long.y) / long.t.mean() ** 0.5)
    priors, long = priors_of("gamma", precision="t", formulas={"shape": "~ 1"})
    assert priors["shape_Intercept"][0] == pytest.approx(np.log(2 / long.t.mean()))
    model = Model("y ~ 1", {"y": [2.999, 3.001], "n": [1, 7]}, precision="n", priors={"sigma": 6})
    assert model.priors["Intercept"].values["sigma"] == pytest.approx(np.hypot(2.5, 0.5) * 3)


def test_the_priors_of_a_hazard_follow_the_rate_and_the_spread_of_the_events():
    data = table("late_entry", 120)
    priors = arguments_of(Model("Surv(start, y, event) ~ offset(z)", data, "proportional_hazards", weights="w"))
    long = repeated(data)
    unit = np.hypot(0.5, 1 / sd(np.log(long.y[long.event])))
    assert_allclose(priors["Intercept"], [np.log(long.event.sum() / ((long.y - long.start) @ np.exp(long.z))), MEAN])
    assert_allclose([priors["trend"], priors["bend[1]"]], [[0, 2.5 * unit], [0, 1.5 * unit]])


def test_under_late_entry_rare_events_are_only_the_beginning_of_the_times():
    data = table("late_entry", 120).assign(event=lambda d: d.event & (d.z > 0.5))
    model, long = Model("Surv(start, y, event) ~ 1", data, weights="w"), repeated(data)
    times = long.y[long.event]
    seen = stats.expon.cdf(2 * times.mean(), scale=(long.y - long.start).sum() / len(times))
    assert model.priors["sigma"].values["lam"] == pytest.approx(seen**0.5 / sd(times))


def test_an_ordinal_scale_and_slopes_for_each_cutpoint():
    priors, long = priors_of("ordinal", "cs(x)", link="probit", formulas={"sigma": "~ z"})
    assert_allclose([priors["cs[0]_x"], priors["cs[1]_x"]], [[0, ODDS / 1.6 / sd(long.x)]] * 2)
    assert_allclose(priors["sigma_z"], [0, 0.3 * MEAN / sd(long.z)])


def test_a_cutpoints_prior_applies_at_the_means_of_its_own_slopes_too():
    data = table("ordinal")
    spec, long = Model("y ~ z + cs(t)", data, "ordinal", weights="w")._spec, repeated(data)
    values = {"mu": 2.0, "cs[0]": 9.0, "cs[1]": 3.0, "cutpoint[1]": 5.0}
    found = spec.under_priors(spec.part("cutpoint[1]"), lambda part: np.array([[values[part.name]]]))
    assert found.item() == pytest.approx(5 - 2 * long.z.mean() - 3 * long.t.mean())


@pytest.mark.parametrize("family", ["gaussian", "ordinal"])
def test_the_priors_own_quantities_map_back_to_the_coefficients(family):
    formulas, right = {"sigma": "~ t + z"}, "x + t + cs(n)" if family == "ordinal" else "0 + f + t"
    spec, rng = Model(f"y ~ {right}", table(family), family, formulas=formulas)._spec, np.random.default_rng(0)
    columns = {part: rng.normal(size=(len(part.labels), 2)) for part in spec.parts}
    found = spec.from_priors({part: spec.under_priors(part, columns.get) for part in spec.parts})
    assert_allclose(np.vstack(list(found.values())), np.vstack(list(columns.values())))


def test_an_uncertain_predictors_priors_come_from_the_rows_that_have_it():
    data = table("gaussian").assign(t=lambda d: d.t.where(np.arange(40) % 5 == 0))
    priors, seen = arguments_of(Model("y ~ mi(t) + x", data)), data.t.dropna()
    width = np.hypot(2.5, (8 / 2 - 1) / 2) * sd(seen)
    assert_allclose(priors["t_Intercept"], [seen.mean(), width])
    assert_allclose([priors["t_x"], priors["t_sigma"]], [[0, width / sd(data.x)], [2, 2 / sd(seen)]])
    assert priors["mi(t)"][1] == pytest.approx(MEAN * sd(data.y) / sd(data.t.fillna(seen.mean())), rel=0.05)


def test_an_ordinal_scale_is_1_at_the_weighted_mean_of_a_far_column():
    data = table("ordinal").assign(year=lambda d: d.t + 2000)
    spec = Model("y ~ x", data, "ordinal", formulas={"sigma": "~ year"}, weights="w")._spec
    assert_allclose(spec.rows.predictors["sigma"].x[:, 0], data.year - repeated(data).year.mean())


def test_a_fixed_cutpoint_takes_the_typical_values_of_the_others_with_it():
    free, fixed = (Model("y ~ x", table("ordinal"), "ordinal", priors=p)._spec for p in ({}, {"cutpoint[1]": -7}))
    before, after = (np.array([part.default.centre for part in spec.parts[1:]]) for spec in (free, fixed))
    assert_allclose(after, before - before[1] - 7)


def test_a_fixed_slope_beside_an_offset_counts_as_one_more():
    priors, long = priors_of("gaussian", "x + z + offset(t)", priors={"z": 3})
    left = long.y - long.t - 3 * long.z
    assert_allclose(priors["Intercept"], [(long.y - long.t).mean(), MEAN * sd(left)])


@pytest.mark.parametrize(
    ("family", "right", "formulas"),
    [
        ("gaussian", "x*t + s(t, k=4) + te(t, z, k=3) + s(t, bs='cc', k=4)", None),
        ("gaussian", "(1 + t | g) + (1 + t || f) + (1 + year | n)", None),
        ("ordinal", "x + cs(z)", {"sigma": "~ year"}),
    ],
)
def test_a_far_row_of_weight_zero_moves_no_default(family, right, formulas):
    data = table(family).assign(year=lambda d: d.t + 2000)
    data = data.assign(t=data.t.where(data.w > 0, -3), year=data.year.where(data.w > 0, 1))
    models = [
        Model(f"y ~ {right}", rows, family, formulas=formulas, weights=weights)
        for rows, weights in ((data, "w"), (repeated(data), None))
    ]
    ours, theirs = (repr(model).split("Data")[0] for model in models)
    assert ours == theirs
    assert models[0]._spec.design.schema.references == models[1]._spec.design.schema.references
