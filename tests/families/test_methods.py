"""The further methods of families and their wrappers, against SciPy or the family's own density."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from pmglm import Model
from pmglm.families import Custom, ProportionalHazards, ties
from pmglm.families.bounded import LateEntry, Truncated
from pmglm.families.defaults import Sample
from pmglm.families.known_error import KnownError
from pmglm.families.latents.noise import NOISES
from pmglm.families.precise import Precise
from pmglm.families.registry import FAMILIES
from pmglm.families.within import Within
from pmglm.links import FREE_LINK, LINKS
from tests.families.points import EVERY, at_of, family_of, points
from tests.invented import repeated, table

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def having(method):
    return [name for name in FAMILIES if hasattr(FAMILIES[name], method)]


def argument(name, link=None):
    family, etas, data = points(name, link, False)
    return family, at_of(family, etas, data)


@pytest.mark.parametrize("link", [*LINKS.values(), FREE_LINK[1, 2]], ids=lambda link: link.name)
def test_a_links_methods_describe_one_function(link):
    eta = np.array([0.2, 0.7, 1.3]) * (-1 if link.name == "log" else 1)
    value = link.inverse(eta)
    assert_allclose([link.forward(value), link.log(eta), link.log1m(eta)], [eta, np.log(value), np.log1p(-value)])
    assert link.symmetric == np.allclose(link.inverse(-eta), 1 - value)
    if link in FREE_LINK.values():
        assert_allclose(np.exp(link.log_slope(eta)), (link.inverse(eta + 1e-6) - link.inverse(eta - 1e-6)) / 2e-6)


@pytest.mark.parametrize("name", having("upper_quantile"))
def test_the_upper_quantile_inverts_the_tail(name):
    family, at = argument(name)
    assert_allclose(family.upper_quantile(at.given(log_tail=family.log_tails(at)[1])), at.y, rtol=1e-6)


@pytest.mark.parametrize("name", having("recurrence"))
def test_the_recurrence_gives_the_masses(name):
    family, at = argument(name)
    k = family.support.low + np.arange(3.0)[:, None]
    masses, (first, a, b) = family.log_density(at.given(y=k)), family.recurrence(at)
    assert_allclose(np.vstack([first, np.log((a + b * k) / (k + 1))[:2]]), np.diff(masses, axis=0, prepend=0))


@pytest.mark.parametrize(("name", "link"), [pair for pair in EVERY if family_of(*pair).log_concave])
def test_a_family_that_is_declared_log_concave_is(name, link):
    family, etas, data = points(name, link, False)
    low, high = np.clip(family.parameters[0].link.bounds(family.parameters[0].domain), -3, 3)
    heights = family.log_density(at_of(family, [np.linspace(low, high, 14)[1:-1, None], *etas[1:]], data))
    assert np.nanmax(np.diff(heights, 2, axis=0)) < 1e-9


@pytest.mark.parametrize(("name", "link"), [pair for pair in EVERY if pair[1] in ("identity", "sqrt", "inverse")])
def test_under_any_link_a_row_escapes_only_the_way_that_its_likelihood_rises(name, link):
    family, etas, data = points(name, link, False)
    signs = family.escapes(data).get("mu", np.zeros(1))
    if (moving := abs(signs) == 1).any():
        rise = np.diff(family.log_density(at_of(family, [np.array([[3.0], [4.0]]), *etas[1:]], data)), axis=0)
        assert (signs * rise[0] > 0)[moving].all()


def test_a_truncated_count_escapes_at_its_bounds():
    data = {"y": np.array([2.0, 3, 5, 4]), "lb": np.array([2.0, 2, 2, 4]), "ub": np.array([5.0, 5, 5, 4])}
    assert_allclose(Truncated(base=FAMILIES["poisson"], capped=True).escapes(data)["mu"], [-1, 0, 1, np.nan])
    mixture = Truncated.around(FAMILIES["zero_inflated_poisson"], "y")
    assert_allclose(mixture.escapes({"y": np.array([0.0, 2, 2]), "lb": np.array([0.0, 0, 1])})["pi"], [-1, 1, np.nan])


def test_the_ordered_beta_and_the_ordinals_end_cutpoints_escape_with_their_ends():
    found = FAMILIES["ordered_beta"].escapes({"y": np.array([0, 0.5, 1])})
    assert_allclose([found["cut_zero"], found["cut_one"]], [[1, -1, np.nan], [np.nan, 1, -1]])
    found = family_of("ordinal_cs_sigma").escapes({"y": np.arange(4.0)})
    assert_allclose([found["cs[0]"], found["cs[2]"]], [[0, 1, 1, 1], [-1, -1, -1, 0]])


def test_a_counts_bounds_are_the_whole_numbers_within_them():
    data = Model("truncated(y, lb=1.2, ub=5.7) ~ 1", {"y": [2, 5]}, "poisson")._spec.data
    assert_allclose([data["lb"], data["ub"]], [[2, 2], [5, 5]])


@pytest.mark.parametrize("name", ["loglogistic", "censored_proportional_hazards", "proportional_hazards"])
def test_rows_are_ordered_as_their_distributions_are(name):
    family, etas, _ = points(name, None, False)
    at = at_of(family, [np.array([-1.0, 0, 1]), *etas[1:, 0]], {"y": 1.0})
    base = getattr(family, "base", family)
    assert (np.diff(family.ordering(at)) * np.diff(base.log_tails(at)[1]) > 0).all()


def test_expected_counts_are_those_of_every_cell():
    family, at = argument("binomial")
    assert_allclose(family.expected_counts(at), at.data["trials"] * special.expit([at["mu"].eta, -at["mu"].eta]))
    family, at = argument("multinomial")
    scores = [0 * at.y, *(parameter.eta for parameter in at.parameters.values())]
    assert_allclose(family.expected_counts(at), at.y * special.softmax(scores, axis=0))


def test_the_tweedies_deviance_and_its_two_terms():
    family, at = argument("tweedie")
    y, mu, p = at.y, at["mu"].value, at["power"].value
    deviance = 2 * (y ** (2 - p) / (1 - p) / (2 - p) - y * mu ** (1 - p) / (1 - p) + mu ** (2 - p) / (2 - p))
    assert_allclose(2 * (family.saturated(at) - family.log_density(at)) * family.deviance_factor(at), deviance)
    assert_allclose(-2 * family.split()[0].log_density(at) * at["phi"].value, deviance)
    assert_allclose(family.log_zero(at), -(mu ** (2 - p)) / (2 - p) / at["phi"].value)


@pytest.mark.parametrize("link", ["logit", "cloglog"])
def test_a_window_of_two_cutpoints_gives_each_category_its_probability(link):
    family, y = replace(family_of("ordinal", link), levels=tuple("abcdefgh")), np.arange(8.0)
    cuts, law = np.linspace(-2, 1.5, 7), stats.logistic if link == "logit" else stats.gumbel_l
    small, data, skipped = family.windowed({"y": y})
    found = small.log_density(at_of(small, [0.3, cuts[skipped], cuts[skipped + 1]], data))
    assert_allclose(np.exp(found), np.diff(law.cdf(cuts - 0.3), prepend=0, append=1))


@pytest.mark.parametrize(
    ("family", "values", "law"),
    [
        (Precise(base=FAMILIES["gaussian"]), [2, 3], stats.norm(2, 1.5)),
        (Precise(base=FAMILIES["student_t"]), [2, 3, 5], stats.t(5, 2, 1.5)),
        (Precise(base=FAMILIES["lognormal"]), [2, 1], stats.lognorm(0.5, scale=2)),
        (Precise(base=FAMILIES["inverse_gaussian"]), [2, 3], stats.invgauss(2 / 12, scale=12)),
        (KnownError(base=FAMILIES["gaussian"]), [2], stats.norm(2, 0.6)),
        (KnownError(base=FAMILIES["student_t"], sigma=True), [2, 0.8, 5], stats.t(5, 2, 1)),
    ],
    ids=lambda each: getattr(each, "name", ""),
)
def test_every_method_reads_a_rows_own_spread(family, values, law):
    etas = [np.full(4000, p.link.forward(value)) for p, value in zip(family.parameters, values, strict=True)]
    many = at_of(family, etas, {"y": np.full(4000, 2.7), "precision": np.full(4000, 4.0), "se": np.full(4000, 0.6)})
    at = many.map(lambda column: column[:1])
    found = [family.mean(at), family.variance(at), family.cdf(at), *family.cdf_range(at), *np.exp(family.log_tails(at))]
    assert_allclose(np.hstack(found), [*law.stats(), *[law.cdf(2.7)] * 4, law.sf(2.7)], rtol=1e-6)
    assert stats.kstest(family.simulate(many, np.random.default_rng(0)), law.cdf).pvalue > 1e-4
    at_y = at_of(family, [family.parameters[0].link.forward(2.7), *(eta[:1] for eta in etas[1:])], at.data)
    assert_allclose(family.saturated(at), family.log_density(at_y))
    if hasattr(family.base, "location_scale"):
        assert_allclose(family.location_scale(at)[2], 0.5 if "lognormal" in family.name else law.std())


def test_late_entry_is_the_law_beyond_the_entry():
    family, law = LateEntry(base=FAMILIES["exponential"]), stats.expon(1.5, 2)
    at = at_of(family, [np.log([2.0])], {"y": np.array([2.7]), "entry": np.array([1.5])})
    found = [family.mean(at), family.variance(at), family.cdf(at), np.exp(family.log_density(at))]
    assert_allclose(np.hstack(found), [*law.stats(), law.cdf(2.7), law.pdf(2.7)])


@pytest.mark.parametrize(
    ("counts", "coarse"), [([4], False), ([5], True), ([8, 9], True), ([1] * 16 + [10], False), ([1] * 16 + [11], True)]
)
def test_ties_are_coarse_if_a_step_exceeds_two_standard_errors_of_the_events_so_far(counts, coarse):
    assert ties.coarse(np.array(counts, dtype=float)) == coarse


def test_ties_are_counted_by_weight_and_the_first_interval_is_no_wider_than_the_second():
    rows = {"time": [5, 7, 10, 8], "died": [1, 1, 1, 0], "w": [9, 1, 1, 1]}
    data = Model("Surv(time, died) ~ 1", rows, "proportional_hazards", weights="w")._spec.data
    assert_allclose([data["y"], data["upper"], data["censoring"]], [[3, 5, 7, 8], [5, 7, 10, 8], [2, 2, 2, 1]])


def test_the_knots_of_a_hazard_are_weighted_quantiles_of_the_events():
    data = table("late_entry")
    times = repeated(data).query("event").y
    family = Model("Surv(y, event) ~ 1", data, ProportionalHazards(ties="exact"), weights="w").family.base
    even = np.array([0.25, 0.5, 0.75])
    inner = np.quantile(times, (even + np.sin(np.pi * even / 2) ** 2) / 2)
    assert_allclose(family.times, [times.min() ** 2 / inner[0], *inner, times.max()])


@pytest.mark.parametrize(
    ("formula", "family", "name", "events"),
    [
        ("cbind(y, a, b)", "multinomial", "mu[a]", 8),
        ("cbind(y, a, b)", "multinomial", "mu[b]", 17),
        ("Surv(b, a > 0)", "weibull", "mu", 5),
        ("Surv(y, b, a > 0)", "weibull", "shape", 5),
        ("Surv(b, a > 0)", ProportionalHazards(ties="exact"), "trend", 5),
        ("truncated(b, lb=4 * y + 2)", "poisson", "mu", 10),
        ("y", "hurdle_poisson", "pi", 3),
        ("se(y, b, sigma=True)", "gaussian", "sigma", 12),
    ],
)
def test_the_observations_that_can_bound_a_parameter(formula, family, name, events):
    rows = {"y": [1, 0, 1], "a": [0, 2, 1], "b": [9, 4, 6], "w": [7, 3, 2]}
    spec = Model(f"{formula} ~ 1", rows, family, weights="w")._spec
    assert spec.family.events(name, spec.data, spec.weights) == events


def test_an_interval_from_0_is_censored_on_the_left():
    data = Model("censored(y, hi, s) ~ 1", {"y": [0, 1, 2], "hi": [3, 4, 5], "s": [2, 2, 0]}, "lognormal")._spec.data
    assert_allclose([data["y"], data["censoring"]], [[3, 1, 2], [-1, 2, 0]])


def test_a_count_that_is_nearly_always_1_has_the_variance_of_a_rare_2():
    for name, etas, share in (("poisson", [-20.0], 0.5), ("negative_binomial", [-20.0, np.log(4)], 0.625)):
        family = FAMILIES[f"zero_truncated_{name}"]
        assert_allclose(family.variance(at_of(family, etas, {})), share * np.exp(-20), rtol=1e-6)


def test_a_tail_within_a_range_is_mapped_to_the_familys_own():
    family, law = FAMILIES["gaussian"], stats.truncnorm(-0.5, 1, 1, 2)
    within = Within(family, at_of(family, [np.ones(1), np.log([2.0])], {}), np.zeros(1), np.full(1, 3.0))
    assert_allclose(within.unrestricted(law.logsf(2)), stats.norm.logsf(2, 1, 2))
    assert_allclose(np.hstack(within.log_tails(np.full(1, 2.0))), [law.logcdf(2), law.logsf(2)])


@pytest.mark.parametrize(
    ("link", "law", "power", "edge"),
    [
        ("logit", stats.logistic, 1.5, 0.7),
        ("cloglog", stats.gumbel_l, 0.4, -35.0),
        ("cloglog", stats.gumbel_l, 2.5, 6.3),
    ],
)
def test_a_tilted_tail_that_takes_another_formula(link, law, power, edge):
    upper = edge > 6
    v = edge + (0.1 if upper else -30) * (np.arange(20_000) + 0.5) / 20_000
    expected = special.logsumexp(power * v + law.logpdf(v)) + np.log(abs(v[1] - v[0]))
    assert NOISES[link].tilted(np.array([power]), np.array([edge]))[upper] == pytest.approx(expected, abs=1e-5)


def test_a_custom_familys_further_parameters_have_a_default_for_their_kind():
    others = {"a": "scale", "b": "positive", "c": "real", "d": "probability"}
    family = type("Own", (Custom,), {"others": others, "dist": None, "moments": None})()
    found = family.defaults(Sample(np.array([0.0, 5]), np.array([4.0, 1])))
    assert_allclose([found["mu"].centre, found["mu"].unit], [1, 2])
    assert [list(found[name].prior.values.values()) for name in others] == [[0.5], [0, 2], [0, 2.5], [1, 1]]
