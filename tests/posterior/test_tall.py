"""Rows' summaries from nodes, against quadrature over a known posterior and against all the draws."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import pmglm
from pmglm.families.at import At, Linked
from pmglm.posterior import tall
from pmglm.posterior.draws import Posterior
from pmglm.posterior.nodes import Whitened
from tests.families.cases import CASES
from tests.invented import invented

ROWS, DRAWS = 200, 1000
ERROR = DRAWS**-0.5  # of a mean, in sds


@pytest.fixture
def served(monkeypatch):
    """Makes small tables tall. It gathers the labels of the rows that nodes serve."""
    checked, labels = tall._checked, []

    def spy(scenario, *functions):
        found = checked(scenario, *functions)
        labels.extend(scenario.rows.index[found[1]] if found else [])
        return found

    for name, value in {"LEAST_ROWS": 1, "_LEAST_BLOCK": 40, "_CHUNK": 64, "_checked": spy}.items():
        monkeypatch.setattr(tall, name, value)
    return labels


def both(call, served):
    """From nodes and from all the draws."""
    served.clear()
    quick = call()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tall, "LEAST_ROWS", np.inf)
        return quick, call()


def narrow(family, right="x + f", spread=0.01, **arguments):
    case = CASES[family](rows=ROWS)
    data = case["data"].assign(g=np.arange(ROWS) % 2, t=np.linspace(0, 0.3, ROWS))
    model = pmglm.Model(f"{case['formula'].split('~')[0]}~ {right}", data, case["family"], **arguments)
    return invented(model, spread=spread, draws=DRAWS // 2), data


def with_coefficient(fit, column, values):
    """The fit with other draws of one coefficient."""
    beta = fit._posterior.values["beta"].copy()
    beta[..., column] = values.reshape(2, -1)
    fit._posterior = Posterior(fit._spec, {**fit._posterior.values, "beta": beta}, 0)
    return fit


def assert_same_loo(fit, served):
    quick, full = both(lambda: fit.loo().pointwise, served)
    assert (abs(quick.elpd - full.elpd) <= 0.1 * ERROR * np.sqrt(full.p)).all()
    np.testing.assert_allclose(quick.p, full.p, rtol=0.02, atol=1e-6)
    assert abs(quick.pareto_k.median() - full.pareto_k.median()) < 0.2


def assert_same_predictions(call, served):
    quick, full = both(call, served)
    sd = (full["upper"] - full["lower"]) / 3.92
    assert np.all(abs(quick["mean"] - full["mean"]) <= 0.1 * ERROR * sd)
    for end in ("lower", "upper"):
        assert np.all(abs(quick[end] - full[end]) <= 3 * 2.7 * ERROR * sd)  # a 2.5% quantile's error is 2.7 means'
    if "y_upper" in full:
        ends = ["y_lower", "y_upper"]
        assert np.isclose(quick[ends], full[ends], rtol=0.005, atol=0.005).mean() > 0.98


@pytest.mark.parametrize(
    ("family", "right", "arguments"),
    [
        ("bernoulli", "x + f + offset(t) + (1 + x | g)", {}),
        ("negative_binomial", "x + f", {}),
        ("zero_inflated_poisson", "x + f", {"formulas": {"pi": "~ x"}}),
        ("gaussian", "s(x, k=5)", {"formulas": {"sigma": "~ x"}}),
        ("ordinal", "x + f", {}),
    ],
)
def test_nodes_agree_with_all_the_draws(served, family, right, arguments):
    fit, data = narrow(family, right, 0.005, **arguments)
    assert_same_loo(fit, served)
    assert len(served) > 0.9 * ROWS
    assert_same_predictions(lambda: fit.predict(data.drop(columns="y")), served)
    assert len(served) > 0.8 * ROWS
    if family != "gaussian":
        quick, full = both(fit.latent, served)
        assert len(served) > 0.9 * ROWS
        assert list(quick) == list(full)
        np.testing.assert_allclose(quick[["mean", "sd"]], full[["mean", "sd"]], atol=1e-6)


@pytest.mark.parametrize("groups", ["typical", "new", "average"])
def test_other_groups(served, groups):
    fit, _ = narrow("bernoulli", "x + (1 | g)")
    assert_same_predictions(lambda: fit.predict(groups=groups), served)
    assert bool(served) == (groups == "typical")


@pytest.mark.parametrize("residual", [False, True])
def test_the_quantiles_of_u_are_those_of_the_mixture(served, residual):
    fit, data = narrow("bernoulli", link="probit", spread=0.01)
    table = fit.latent_residuals() if residual else fit.latent()
    etas = fit.draws("eta").to_numpy().reshape(DRAWS, ROWS)
    assert len(served) > ROWS / 2
    for row in served[::20]:
        eta, u = etas[:, row], table.loc[row, ["lower", "upper"]].to_numpy(float)[:, None]
        law = stats.truncnorm(*((-eta, np.inf) if data.y[row] else (-np.inf, -eta)), loc=0 if residual else eta)
        np.testing.assert_allclose(law.cdf(u).mean(axis=1), [0.025, 0.975], atol=0.1 * ERROR * 0.156)


def test_the_quantiles_of_e_are_those_of_the_mixture(served):
    fit, data = narrow("negative_binomial", spread=0.03)
    table = fit.latent()
    mu, m = fit.draws("mean").to_numpy().reshape(DRAWS, ROWS), fit._posterior.by_label["m"]
    assert len(served) > 0.9 * ROWS
    for row in served[::20]:
        law = stats.gamma(m + data.y[row], scale=1 / (m + mu[:, row]))
        for end, p in [("lower", 0.025), ("upper", 0.975)]:
            exact = optimize.brentq(lambda e, law=law, p=p: law.cdf(e).mean() - p, 0, 100)
            assert table.loc[row, end] == pytest.approx(exact, rel=2e-4)


def test_a_row_that_is_not_censored_keeps_its_value(served):
    quick, full = both(narrow("censored_lognormal")[0].latent, served)
    assert len(served) > 0.9 * ROWS
    known = full["lower"] == full["upper"]
    assert known.any()
    np.testing.assert_allclose(quick[known], full[known], atol=1e-12)


def test_an_interval_follows_skewed_draws(served):
    law = stats.gamma(100, scale=0.005)  # of skewness 0.2, which moves each end by 0.09 sd
    fit, data = narrow("poisson", "0 + x")
    table = with_coefficient(fit, 0, law.ppf(np.arange(0.5, DRAWS) / DRAWS)).predict().loc[served]
    assert len(served) > ROWS / 2
    exact = np.sort(np.outer(data.x[served], law.interval(0.95)))
    assert (abs(np.log(table[["lower", "upper"]]) - exact).max(axis=1) < 0.01 * law.std() * abs(data.x[served])).all()


@pytest.mark.parametrize("draws", [stats.norm(0, 0.5), stats.laplace(0, 0.03)], ids=["loose", "heavy-tailed"])
def test_a_level_that_nodes_do_not_suit_takes_all_the_draws(served, draws):
    fit, data = narrow("bernoulli")
    fit = with_coefficient(fit, -1, draws.rvs(DRAWS, random_state=0))
    quick, full = both(fit.predict, served)
    assert served
    assert "c" not in set(data.f[served])
    pd.testing.assert_frame_equal(quick[data.f == "c"], full[data.f == "c"])


def test_a_loose_constant_takes_all_the_draws(served):
    fit, _ = narrow("negative_binomial", spread=0.3, priors={"coefficients": 0.1, "Intercept": 0.0})
    pd.testing.assert_frame_equal(*both(fit.latent, served))
    assert not served


def test_cutpoints_may_move_with_the_predictor(served):
    fit, data = narrow("ordinal", "x", spread=0.005)
    values = dict(fit._posterior.values)
    values |= {name: draws + 1000 * values["beta"][..., 0] for name, draws in values.items() if name != "beta"}
    fit._posterior = Posterior(fit._spec, values, 0)
    assert_same_predictions(lambda: fit.predict(data.assign(x=data.x + 1000)), served)
    assert len(served) > 0.8 * ROWS


def test_the_check_catches_a_wrong_expansion(served, monkeypatch):
    fit, _ = narrow("bernoulli")
    monkeypatch.setattr("pmglm.posterior.nodes.Expansion.mean", property(lambda f: f.centre + 0.3 * ERROR * f.sd))
    pd.testing.assert_frame_equal(*both(lambda: fit.loo().pointwise, served))


def test_rows_beyond_a_limit_are_still_named(served):
    fit, _ = narrow("poisson", "x", link="identity")
    fit = with_coefficient(with_coefficient(fit, 0, np.full(DRAWS, 1.0)), 1, stats.norm(1, 0.01).rvs(DRAWS, 0))
    with pytest.warns(pmglm.PmglmWarning, match="Some draws put"):
        quick, full = both(lambda: fit.predict(pd.DataFrame({"x": np.linspace(-1.1, 1, 300)})), served)
    assert served
    assert quick.isna().equals(full.isna())


def test_skewness_is_that_of_the_draws():
    rng = np.random.default_rng(0)
    draws, weights = rng.normal(size=(5, 5)) @ rng.gamma(2, size=(5, 500)) + 1e6, rng.normal(size=(5, 9))
    whitened = Whitened(draws)
    directions = whitened.root.T @ weights
    found = whitened.skewness(directions / np.linalg.norm(directions, axis=0))
    np.testing.assert_allclose(found, stats.skew(weights.T @ draws, axis=1), atol=1e-5)


@pytest.mark.parametrize(
    "family", ["binomial", "beta_binomial", "student_t", "zero_inflated_negative_binomial", "censored_weibull"]
)
@pytest.mark.parametrize("observed", [True, False])
def test_a_latents_quantile_is_that_of_its_draws(family, observed):
    spec = narrow(family)[0]._spec
    parameters = {part.name: Linked(np.full((1, 4000), 0.4), part.parameter.link) for part in spec.parts}
    at = At(parameters, {name: column[:10, None] for name, column in spec.data.items()})
    at, latent = at if observed else at.unobserved(), spec.family.latents[-1]
    with np.errstate(all="ignore"):
        draws = latent.draw(at, np.random.default_rng(0))
        for p in special.ndtr([-1.0, 1.5]):
            quantile = latent.quantile(at, p)
            known = ~np.isnan(quantile[:, 0]) & (np.ptp(draws, axis=1) > 0)
            assert known.any() or not observed
            np.testing.assert_allclose((draws < quantile).mean(axis=1)[known], p, atol=0.025)
