"""Some rows and a quadratic in place of a tall table, against SciPy on every row and against quadrature."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import pmglm
from pmglm import PmglmError, Prior
from pmglm.inference.tall import sampler
from pmglm.inference.tall.digest import heights
from pmglm.numerics import thinning
from tests.inference.agreement import assert_follows

ROWS = 20_000
RNG = np.random.default_rng(0)
X, NOISE, UNIFORM = RNG.normal(size=ROWS), RNG.logistic(size=ROWS), RNG.random(ROWS)
RARE, COUNTS = 1.0 * (np.arange(ROWS) >= ROWS - 12), RNG.poisson(np.exp(1 + 0.3 * X))


@pytest.fixture(autouse=True)
def as_if_taller(monkeypatch):
    monkeypatch.setattr(thinning, "SIZE", 2500)


@pytest.fixture
def tries(monkeypatch):
    """Each stand-in that was sampled, with the run on it."""
    found, measured = [], sampler._measured

    def recorded(stand_in):
        found.append((stand_in, *(result := measured(stand_in))))
        return result

    monkeypatch.setattr(sampler, "_measured", recorded)
    return found


def fit(formula, data, family, partitions=0, draws=250, **options):
    data = dd.from_pandas(pd.DataFrame(data), partitions) if partitions else data
    return pmglm.Model(formula, data, family, **options).fit(draws, random_seed=0, progressbar=False)


def logit(y, eta, _):
    return special.log_expit((2 * y - 1) * eta)


def inflated(y, eta, values):
    return np.log(values["pi"] * stats.poisson.pmf(y, np.exp(eta)) + (1 - values["pi"]) * (y == 0))


def mixed(y, eta, values):
    return stats.nbinom.logpmf(y, values["m"], 1 / (1 + np.exp(eta) / values["m"]))


CAUCHY = stats.cauchy.ppf(UNIFORM)
HARD = {
    "a level of 12 rows": (RARE + X / 1e3, RARE + NOISE > 1, "bernoulli", None, logit),
    "rare events": (X, X + NOISE > 7.5, "bernoulli", None, logit),
    "separation": (X, X > 0.3, "bernoulli", None, logit),
    "heavy tails": (CAUCHY, 0.02 * CAUCHY + NOISE > 0, "bernoulli", None, logit),
    "the Poisson limit": (X, COUNTS, "negative_binomial", None, mixed),
    "pi near 1": (X, COUNTS * (UNIFORM > 0.001), "zero_inflated_poisson", None, inflated),
    "a link's limit": (X, X + NOISE > 1, "bernoulli", "identity", lambda y, p, _: stats.bernoulli.logpmf(y, p)),
}


@pytest.mark.filterwarnings("ignore::pmglm.PmglmWarning")
@pytest.mark.parametrize("name", HARD)
def test_the_error_is_small_or_else_the_draws_are_weighed_exactly(name, tries):
    x, y, family, link, log_density = HARD[name]
    method = fit("y ~ x", {"x": x, "y": y * 1}, family, link=link).diagnosis.method
    stand_in, run, points, _ = tries[-1]
    assert f"rows stood for all {ROWS:,}" in method
    values = {name: draws.reshape(1000, -1)[::10] for name, draws in run.values.items()}
    exact = log_density(y * 1, values["beta"] @ [np.ones(ROWS), x], values).sum(axis=1)
    likelihood, points = stand_in.target.likelihood, points[::10]
    ours = heights(stand_in.target.spec, None, likelihood.coding, points) + likelihood.remainder(points)
    assert np.std(exact - ours - stand_in.log_weights(points)) < 1e-4
    assert np.std(exact - ours) < 0.01 or "exact weights corrected" in method


@pytest.mark.parametrize("partitions", [0, 3])
def test_rare_events_keep_their_skewed_posterior(partitions):
    y = np.random.default_rng(1).poisson(4e-4 * np.exp(X))
    found = fit("y ~ offset(x)", {"x": X, "y": y}, "poisson", partitions, 1000, priors={"Intercept": Prior("Flat")})
    assert "stood for all" in found.diagnosis.method
    rate = stats.gamma(y.sum(), scale=1 / np.exp(X).sum())
    assert_follows(found, "Intercept", np.log(rate.ppf((np.arange(5000) + 0.5) / 5000)), np.ones(5000))


@pytest.mark.parametrize("worth_growing", [0, 100])
def test_a_wrong_summary_is_found_out_and_corrected(worth_growing, tries, monkeypatch):
    """Its gradient is off by 0.4 sds."""
    about = sampler.StandIn.about

    def tilted(self, place, size):
        (found := about(self, place, size)).target.likelihood.remainder.slope[0] += 0.4 * COUNTS.sum() ** 0.5
        return found

    monkeypatch.setattr(sampler.StandIn, "about", tilted)
    monkeypatch.setattr(sampler, "_WORTH_GROWING", worth_growing)
    found = fit("y ~ offset(0.3 * x)", {"x": X, "y": COUNTS}, "poisson", 2, 1000, priors={"Intercept": Prior("Flat")})
    assert "exact weights corrected" in found.diagnosis.method
    assert len(tries) == (1 if worth_growing else 2)
    rate = stats.gamma(COUNTS.sum(), scale=1 / np.exp(0.3 * X).sum())
    assert_follows(found, "Intercept", np.log(rate.ppf((np.arange(5000) + 0.5) / 5000)), np.ones(5000))


@pytest.mark.parametrize("side", [-1, 1])
def test_all_rows_decide_between_modes_that_a_sample_cannot_rank(side):
    """The clusters are mirror images, but for 20 rows."""
    y = side * np.r_[3 + X[:9990] / 10, -3 - X[:9990] / 10, np.full(20, 3.0)]
    found = fit("y ~ 1", {"y": y}, "student_t", 2, priors={"nu": 1, "sigma": 0.3})
    assert (side * found.draws("Intercept") > 2.9).all()


def test_modes_of_equal_mass_are_weighed_in_memory_and_refused_on_partitions():
    data = {"y": np.r_[3 + X[:10_000] / 10, -3 - X[:10_000] / 10]}
    options = {"priors": {"nu": 1, "sigma": 0.3}}
    assert (fit("y ~ 1", data, "student_t", **options).draws("Intercept") > 0).mean() == pytest.approx(0.5, abs=0.07)
    with pytest.raises(PmglmError, match=r"several modes.*data\.compute\(\)"):
        fit("y ~ 1", data, "student_t", 2, **options)


@pytest.mark.filterwarnings("ignore:The default prior decides")
def test_two_rows_that_the_sample_lacks_undo_its_separation():
    model = pmglm.Model("y ~ x", dd.from_pandas(pd.DataFrame({"x": X, "y": X > 0}), 2), "bernoulli")
    unseen = np.setdiff1d(np.flatnonzero(abs(abs(X[:10_000]) - 1) < 0.1), model._spec.design.whole.keys)[:2]
    data = pd.DataFrame({"x": X, "y": (X > 0) ^ np.isin(np.arange(ROWS), unseen)})
    model = model.replace(data=dd.from_pandas(data, 2))
    assert model._spec.separated
    found = model.fit(250, random_seed=0, progressbar=False)
    assert not found._spec.separated
    assert found.model.priors["x"].values["sigma"] == pytest.approx(
        model.replace(data=data).priors["x"].values["sigma"], rel=0.05
    )


def test_a_narrow_category_does_not_send_the_climb_off_along_the_remainder():
    y = np.digitize(X + NOISE, [-1, 0, 0.003, 2, 8.5])
    model = pmglm.Model("y ~ x", {"x": X, "y": y}, "ordinal")
    mle, found = model.mle(), sampler.StandIn.found(model._spec, sampler.Options())
    density = found.target.density(found.mode.approximations)
    assert (abs(density.report(found.mode.peak.point)[:6] - mle.coef) < 0.3 * mle.se).all()


def test_plain_nuts_is_as_asked_in_memory_and_refused_on_partitions():
    data = pd.DataFrame({"x": X, "y": COUNTS})
    plain = pmglm.Model("y ~ x", data, "poisson")
    with pytest.warns(pmglm.PmglmWarning):
        assert plain.fit(5, 1, tune=10, progressbar=False).diagnosis.method == "NUTS"
    model = plain.replace(data=dd.from_pandas(data, 2))
    for options in ({"tune": 100}, {"target_accept": 0.9}, {"sampler": "pymc"}):
        with pytest.raises(PmglmError, match=r"Leave .*out.*data\.compute\(\)"):
            model.fit(**options)
