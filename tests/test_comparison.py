import contextlib

import arviz as az
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import pmglm
from pmglm import PmglmError, Prior
from tests.families.cases import CASES
from tests.invented import invented
from tests.posterior.checks.helpers import case, fitted, tallied

pytestmark = pytest.mark.usefixtures("no_warnings")

COUNTS = ("poisson", "negative_binomial", "zero_inflated_poisson")
POSITIVE = ("gaussian", "gamma", "lognormal")


@pytest.mark.parametrize(
    ("truth", "rivals"),
    [("negative_binomial", COUNTS), ("zero_inflated_poisson", COUNTS), ("gamma", POSITIVE), ("lognormal", POSITIVE)],
)
@pytest.mark.filterwarnings("ignore::pmglm.PmglmWarning")
def test_the_generating_family_wins(truth, rivals):
    table = pmglm.compare({name: fitted(**CASES[truth](rows=1000) | {"family": name}) for name in rivals})
    assert table.index[0] == truth
    assert table["weight"].idxmax() == truth


def test_the_table_is_arvizs_with_weights_too():
    tally = tallied()[1]
    fits = {name: fitted("y ~ x", tally, name, weights="w") for name in COUNTS}
    ours, theirs = pmglm.compare(fits), az.compare({k: fit.loo() for k, fit in fits.items()}, round_to="none")
    assert list(ours.columns) == list(theirs.columns)
    exact = ["rank", "elpd_diff", "dse", "p_worse", "p", "elpd", "se"]
    pd.testing.assert_frame_equal(ours[exact], theirs[exact], rtol=1e-9)
    np.testing.assert_allclose(ours["weight"], theirs["weight"], atol=1e-3)


def test_stacking_counts_each_row_by_its_weight():
    """Each model is right about one of two groups, so the best mixture is far from either alone."""
    y, w = [2, 3, 4, 2, 3, 4, 8, 9, 10, 8, 9, 10], np.repeat([30, 10], 6)
    data = pd.DataFrame({"y": y, "w": w})
    fits = {
        mean: fitted(
            "y ~ 1", data, "poisson", weights="w", priors={"Intercept": Prior("Normal", mu=np.log(mean), sigma=1e-4)}
        )
        for mean in (3, 9)
    }
    shares = np.linspace(0, 1, 1001)[:, None]
    elpd = np.log(shares * stats.poisson.pmf(y, 3) + (1 - shares) * stats.poisson.pmf(y, 9)) @ w
    assert pmglm.compare(fits).loc[3, "weight"] == pytest.approx(shares[elpd.argmax(), 0], abs=2e-3)


def test_differences_are_from_the_model_that_is_best_by_the_weights():
    """A mean of 9 suits more of the rows, and a mean of 3 more of the observations."""
    data = pd.DataFrame({"y": [3, 8, 9, 10], "w": [50, 1, 1, 1]})
    model = pmglm.Model("y ~ 1", data, "poisson", weights="w")
    table = pmglm.compare({mean: invented(model, {"Intercept": np.log(mean)}, 1e-6) for mean in (9, 3)})
    gaps = np.repeat(stats.poisson.logpmf(data.y, 9) - stats.poisson.logpmf(data.y, 3), data.w)
    assert table.index.tolist() == [3, 9]
    right = [[0, 0], [gaps.sum(), gaps.std() * np.sqrt(len(gaps))]]
    np.testing.assert_allclose(table[["elpd_diff", "dse"]], right, rtol=1e-4)


def test_kfold_uses_the_same_folds_for_every_fit():
    arguments = CASES["poisson"]()
    fits = {seed: fitted(**arguments, seed=seed, draws=2000) for seed in (1, 2)}
    assert abs(pmglm.compare(fits, k=3)["elpd_diff"]).max() < 0.4


def test_groups_may_be_a_column_of_any_of_the_models():
    arguments = CASES["gaussian"]()
    fits = {"plain": fitted(**arguments | {"formula": "y ~ 1"}), "more": fitted(**arguments | {"formula": "y ~ x + n"})}
    table = pmglm.compare(fits, k=3, groups="n")
    assert table.index[0] == "more"
    assert table.loc["plain", "elpd"] == fits["plain"].kfold(3, arguments["data"].n * 1.0).elpd


def test_the_plot_shows_differences_and_keeps_names_as_text():
    other = fitted(**CASES["poisson"]() | {"formula": "y ~ 1"})
    table = pmglm.compare({"$a^$": other, "b": case("poisson")})
    ax = table.plot()
    ax.figure.canvas.draw()
    assert [label.get_text() for label in ax.get_yticklabels()] == ["b", r"\$a^\$"]
    np.testing.assert_array_equal(ax.lines[-1].get_xdata(), table["elpd_diff"])


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"data": CASES["poisson"]()["data"].iloc[1:]}, "same rows"),
        ({"formula": "n ~ x"}, "same response"),
        ({"weights": "n"}, "same weights"),
        ({"family": "gaussian"}, "densities"),
    ],
)
def test_unlike_fits_are_refused(changes, words):
    with pytest.raises(PmglmError, match=f"Comparing 'a' with 'b'.*{words}"):
        pmglm.compare({"a": case("poisson"), "b": fitted(**CASES["poisson"]() | changes)})


@pytest.mark.filterwarnings("ignore::pmglm.PmglmWarning")
def test_a_mass_at_zero_is_compared_only_with_another():
    y = np.random.default_rng(3).poisson(2, 150)
    fits = {
        name: fitted("y ~ 1", {"y": y}, name) for name in ("hurdle_gamma", "hurdle_lognormal", "gaussian", "poisson")
    }
    for other in ("gaussian", "poisson"):
        with pytest.raises(PmglmError, match="units of the response"):
            pmglm.compare({name: fits[name] for name in ("hurdle_lognormal", "hurdle_gamma", other)})
    with pytest.raises(PmglmError, match="units of the response"):
        pmglm.lrt(*(pmglm.Model("y ~ 1", {"y": y}, name) for name in ("hurdle_gamma", "gaussian")))
    assert len(pmglm.compare({name: fits[name] for name in ("hurdle_gamma", "hurdle_lognormal")})) == 2
    no_zeros = {name: fitted("y ~ 1", {"y": y + 0.5}, name) for name in ("hurdle_gamma", "gamma")}
    assert pmglm.compare(no_zeros)["elpd_diff"].min() > -3


def test_other_bad_arguments_are_refused():
    fit = case("poisson")
    for fits in ([fit, fit], {"a": fit}):
        with pytest.raises(PmglmError, match="dict of two or more"):
            pmglm.compare(fits)
    with pytest.raises(PmglmError, match="'b' is a Model"):
        pmglm.compare({"a": fit, "b": pmglm.Model(**CASES["poisson"]())})
    with pytest.raises(PmglmError, match="one or the other"):
        pmglm.compare({"a": fit, "b": fit}, k=3, refit=True)


@pytest.mark.parametrize(
    ("case_name", "changes", "refusal"),
    [
        ("tweedie", {"family": "hurdle_gamma"}, None),
        ("beta", {"family": "ordered_beta"}, None),
        ("binomial", {"formula": "y ~ offset(log(n))", "family": "poisson"}, None),
        ("multinomial", {"formula": "cbind(train, y, car) ~ 1"}, None),
        (
            "ordinal",
            {"formula": "C(y, levels=['severe', 'mild', 'none', 'moderate']) ~ 1", "family": "categorical"},
            None,
        ),
        ("gaussian", {"formula": "Surv(y, n > 0) ~ 1"}, None),
        ("gaussian", {"formula": "Surv(y, n > 5) ~ 1"}, "same response"),
        ("multinomial", {"formula": "n ~ 1", "family": "poisson"}, "same response"),
        ("weibull", {"formula": "Surv(y / 2, y, n > 0) ~ 1"}, "same response"),
        ("gamma", {"formula": "truncated(y, lb=0.01) ~ 1", "family": "gaussian"}, None),
        ("tweedie", {"family": "gaussian"}, "cannot weigh"),
        ("ordered_beta", {"family": "tweedie"}, "cannot weigh"),
        ("com_poisson", {"family": "tweedie"}, "cannot weigh"),
    ],
)
def test_likelihoods_must_be_on_one_measure(case_name, changes, refusal):
    one, other = (pmglm.Model(**CASES[case_name]() | change)._spec for change in ({}, changes))
    with pytest.raises(pmglm.PmglmError, match=refusal) if refusal else contextlib.nullcontext():
        one.require_same_observations(other, "Comparing")


@pytest.mark.parametrize(("weight", "mean", "doubt"), [(20, 9, "N < 100"), (30, 9, ""), (30, 3.1, "|elpd_diff| < 4")])
def test_a_difference_is_doubted_if_it_is_small_or_the_observations_are_few(weight, mean, doubt):
    model = pmglm.Model("y ~ 1", {"y": [2, 3, 3, 4], "w": [weight] * 4}, "poisson", weights="w")
    table = pmglm.compare({mu: invented(model, {"Intercept": np.log(mu)}, 1e-6) for mu in (mean, 3)})
    assert table["diag_diff"].tolist() == ["", doubt]
