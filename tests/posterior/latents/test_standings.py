"""Groups' means, ranks and exceedances, against the same sums done by hand on draws."""

import functools
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import pmglm
from tests.families.cases import CASES
from tests.families.points import NAMES, family_of

pytestmark = pytest.mark.filterwarnings("error", "ignore::pmglm.PmglmWarning")


def fit(*args, **arguments):
    return pmglm.Model(*args, **arguments).fit(draws=250, random_seed=1, progressbar=False)


def frame(draws):
    """Draws x rows."""
    return pd.DataFrame(draws.to_numpy().reshape(-1, draws.shape[-1]), columns=draws["obs"].to_numpy())


@functools.cache
def clinics():
    rng = np.random.default_rng(3)
    data = pd.DataFrame({"x": rng.normal(size=300), "clinic": rng.integers(1, 13, 300), "left_out": rng.random(300)})
    data["ward"] = rng.choice(["west", "east", "north"], 300)
    data["y"] = rng.poisson(
        np.exp(1.5 + rng.normal(0, 0.5, 13)[data.clinic] + 2 * data.left_out) * rng.gamma(9, 1 / 9, 300)
    )
    data.index = [f"r{k}" for k in range(300)]
    return fit("y ~ x + (1|clinic)", data, "negative_binomial"), data


def by_hand(what):
    result, data = clinics()
    if what == "rows":
        return {}, frame(result.draws("e")), "r200"
    if what == "groups":
        return {"by": "ward"}, frame(result.draws("e")).T.groupby(data.ward).mean().T, "north"
    effects = result.idata["posterior"]["1|clinic"].to_numpy().reshape(-1, 12)
    return {"name": "clinic"}, pd.DataFrame(effects, columns=[str(k) for k in range(1, 13)]), "10"


@pytest.mark.parametrize("what", ["rows", "groups", "effects"])
def test_ranks_are_taken_within_each_draw(what):
    arguments, draws, _ = by_hand(what)
    table, ranks = clinics()[0].ranks(**arguments, among=2, prob=0.8), draws.rank(axis=1)
    assert list(table.index) == list(draws)
    ends = np.quantile(ranks, [(1 - 0.8) / 2, (1 + 0.8) / 2], axis=0, method="inverted_cdf")
    right = [ranks.mean(), ranks.std(), *ends, (ranks <= 2).mean(), (ranks >= draws.shape[1] - 1).mean()]
    np.testing.assert_allclose(table[["mean", "sd", "lower", "upper", "p_lowest", "p_highest"]].T, right)


@pytest.mark.parametrize("what", ["rows", "groups", "effects"])
def test_exceedances_are_shares_of_the_draws(what):
    arguments, draws, other = by_hand(what)
    for bar, gaps in (({"threshold": 0.9}, draws - 0.9), ({"than": other}, draws.sub(draws[other], axis=0))):
        table = clinics()[0].exceedance(**arguments, **bar)
        right = [gaps.mean(), gaps.quantile(0.975), (gaps > 0).mean(), (gaps < 0).mean()]
        np.testing.assert_allclose(table[["mean", "upper", "p_above", "p_below"]].T, right, atol=1e-12)


def test_rows_of_no_weight_take_no_place_among_the_highest():
    data = clinics()[1].head(30).assign(w=np.arange(30) % 3 > 0).astype({"w": int})
    result = fit("y ~ x", data, "negative_binomial", weights="w")
    table, ranks = result.ranks(among=2), frame(result.draws("e")).loc[:, data.w > 0].rank(axis=1)
    assert table[data.w == 0].isna().all(axis=None)
    np.testing.assert_allclose(table.p_highest[data.w > 0], (ranks >= 19).mean())


def test_a_number_names_a_level():
    result, _ = clinics()
    pd.testing.assert_frame_equal(result.exceedance("1 | clinic", than=10), result.exceedance("clinic", than="10"))


@pytest.mark.parametrize(("name", "letter"), [(n, v.name) for n in NAMES for v in family_of(n).latents])
def test_every_latent_has_group_means(name, letter):
    arguments = CASES[name]()
    result, data = fit(**arguments), arguments["data"]
    table, means = result.latent(letter, by="g"), frame(result.draws(letter)).T.groupby(data.g).mean().T
    if "cases_mean" in (rows := result.latent(letter)):  # each trial counts
        right = (rows["mean"] * data.n).groupby(data.g).sum() / data.n.groupby(data.g).sum()
        assert (abs(table["mean"] - right) < 5 * table["sd"] / np.sqrt(len(means))).all()
    else:
        np.testing.assert_allclose(
            table.T, [means.mean(), means.std(), *means.quantile([0.025, 0.975]).to_numpy()], atol=1e-12
        )
    np.testing.assert_allclose(result.ranks(letter, draws=50)[["p_lowest", "p_highest"]].sum(), 1)


@pytest.mark.parametrize(
    ("name", "letter"),
    [("bernoulli", "u"), ("negative_binomial", "e"), *(("zero_inflated_negative_binomial", letter) for letter in "ze")],
)
def test_a_weight_stands_for_separate_latents(name, letter):
    arguments = CASES[name](rows=60)
    data = arguments["data"].assign(w=np.tile([0, 1, 2, 7, 80, 1], 10), part=np.tile(list("abbcde"), 10))
    result = fit(**{**arguments, "data": data}, weights="w")
    long = data.loc[data.index.repeat(data.w)].reset_index(drop=True).assign(w=1)
    means = frame(result.draws(letter, long)).T.groupby(long.part).mean().T
    table = result.latent(letter, by="part")
    assert table.loc["a"].isna().all()
    assert result.ranks(letter, "part")["mean"].sum() == pytest.approx(1 + 2 + 3 + 4)
    assert (abs(table["mean"][1:] - means.mean()) <= 5 * means.std() * np.sqrt(2 / len(means))).all()
    np.testing.assert_allclose(table["sd"][1:], means.std(), rtol=0.12)


def test_each_trial_has_its_own_u():
    data = pd.DataFrame({"x": [0, 1, 2, 3, 4], "y": [1, 2, 70, 0, 150], "n": [1, 9, 200, 4, 160], "w": [1, 2, 1, 3, 2]})
    result = fit("prop(y, n) ~ x", data, "binomial", "probit", weights="w")
    table, rng = result.latent(by="x"), np.random.default_rng(0)
    for (_, row), (_, eta) in zip(data.iterrows(), frame(result.draws("eta")).items(), strict=True):
        side = np.repeat([1, -1], [row.w * row.y, row.w * (row.n - row.y)])[:, None]
        eta = eta.to_numpy()
        noise = stats.norm.isf(rng.random((len(side), len(eta))) * stats.norm.cdf(side * eta))
        means = (eta + side * noise).mean(axis=0)
        assert table["mean"][row.x] == pytest.approx(means.mean(), abs=5 * means.std() * np.sqrt(2 / len(means)))
        assert table["sd"][row.x] == pytest.approx(means.std(), rel=0.15)


def test_tied_rows_share_their_ranks():
    arguments = CASES["zero_inflated_poisson"]()
    result, counted = fit(**arguments), arguments["data"].y > 0
    right = frame(result.draws("z")).rank(axis=1).mean()[counted]
    table = result.ranks()[counted]
    assert (abs(table["mean"] - right) < 5 * table["sd"] / np.sqrt(1000)).all()


def test_groups_and_exceedances_never_hold_every_row():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"g": rng.integers(5, size=30_000), "y": rng.negative_binomial(2, 0.4, 30_000)})
    result = fit("y ~ 1", data, "negative_binomial")
    tracemalloc.start()
    try:
        result.ranks(by="g")
        result.exceedance(threshold=2)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 * 30_000 * 1000 / 3


def lines(ax):
    return {line.get_label(): line.get_ydata() for line in ax.lines}


def test_sorted_weights_follow_their_prior_under_a_right_model():
    rng = np.random.default_rng(0)
    result = fit("y ~ 1", pd.DataFrame({"y": rng.standard_t(5, 200)}), "student_t")
    drawn = lines(result.plot_latent())
    np.testing.assert_allclose(drawn["w given y"], np.median(np.sort(frame(result.draws("w")), axis=1), axis=0))
    np.testing.assert_allclose(drawn["w given y"][5:], drawn["From the Gamma prior"][5:], rtol=0.1)


def test_a_column_left_out_shows_in_the_means():
    result, data = clinics()
    drawn = lines(result.plot_latent("left_out"))
    right = result.latent(by=pd.qcut(data.left_out, 6))["mean"]
    np.testing.assert_allclose(drawn["Mean of all rows in the bin"], right)
    np.testing.assert_allclose(drawn["Its expectation"], 1)
    assert right.iloc[0] < 0.7 < 1.3 < right.iloc[-1]


def test_a_plot_takes_dates_and_columns_with_gaps():
    arguments = CASES["bernoulli"]()
    arguments["data"]["day"] = pd.date_range("2020-01-01", periods=120, tz="UTC").where(np.arange(120) >= 7)
    ax = fit(**arguments).plot_latent("day", draws=50)
    assert "7 lack day" in ax.get_legend().get_title().get_text()
    assert 110 < np.ptp(ax.get_xlim()) < 130


def test_refusals():
    result, data = clinics()
    for call, words in (
        (result.exceedance, "Give either"),
        (lambda: result.exceedance(threshold="r1"), "finite number"),
        (lambda: result.exceedance(by="ward", than="south"), "not one of east, north, west"),
        (lambda: result.exceedance(than=["r1"]), "not one of"),
        (lambda: result.ranks(by="ward", among=4), "at most 3"),
        (lambda: result.ranks("clinic", by="ward"), "Leave it out"),
        (lambda: result.ranks("ward"), "no group or effect"),
        (lambda: result.latent(data=data, by="ward"), "fitted rows"),
        (lambda: fit(**{**CASES["bernoulli"](), "link": "cauchit"}).latent(by="f"), "no mean"),
    ):
        with pytest.raises(pmglm.PmglmError, match=words):
            call()
