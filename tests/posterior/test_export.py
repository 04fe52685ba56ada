import warnings

import arviz as az
import numpy as np
import pytest

from pmglm import PmglmError, PmglmWarning, Prior
from tests.families.cases import CASES
from tests.posterior.checks.helpers import case, fitted, tallied

pytestmark = pytest.mark.usefixtures("no_warnings")


@pytest.fixture
def quiet_arviz():
    warnings.filterwarnings("ignore", category=FutureWarning)
    warnings.filterwarnings("ignore", module="arviz")


def test_the_tree_has_the_groups_asked_for_and_is_the_users_own():
    fit, always = (
        case("zero_inflated_negative_binomial"),
        {"posterior", "sample_stats", "observed_data", "constant_data"},
    )
    assert set(fit.to_arviz().children) - always == {"posterior_predictive", "log_likelihood", "log_prior"}
    assert set(fit.to_arviz(log_likelihood=False).children) - always == {"posterior_predictive", "log_prior"}
    tree, before = fit.to_arviz(prior=True, latents=True), fit.summary()
    assert set(tree.children) - always == {"prior", "prior_predictive"}
    assert (tree.posterior["z"].values[..., tree.observed_data["y"].values > 0] == 1).all()
    tree.posterior["beta"].values[:] = 0
    assert fit.summary().equals(before)
    assert "z" not in fit.idata.posterior
    assert fit.to_arviz(draws=50).log_likelihood["y"].shape == (1, 50, 120)
    with pytest.raises(PmglmError, match="no latent variable"):
        case("poisson").to_arviz(latents=True)


def test_arvizs_own_plots_run(quiet_arviz):
    plots = {"poisson": az.plot_ppc_rootogram, "gaussian": az.plot_ppc_dist, "bernoulli": az.plot_ppc_pava}
    for name, plot in plots.items():
        assert plot(case(name).to_arviz(draws=100)).viz["figure"].item().axes
    assert az.plot_khat(case("poisson").loo()).viz["figure"].item().axes


@pytest.mark.parametrize("family", ["gaussian", "bernoulli", "zero_inflated_poisson", "ordinal"])
def test_arvizs_r_squared_is_the_fits(family, quiet_arviz):
    fit = case(family)
    found = az.bayesian_r2(fit.to_arviz(mean=True, draws=200), "mean", "variance", scale_kind="var", summary=False)
    assert found.mean() == pytest.approx(fit.r2(draws=200)["mean"], rel=0.01)


def test_arviz_draws_against_the_predictors(quiet_arviz):
    data, tree = CASES["poisson"]()["data"], case("poisson").to_arviz(posterior_predictive=True, mean=True, draws=50)
    np.testing.assert_array_equal(tree.constant_data["x"], data.x)
    np.testing.assert_array_equal(np.take(tree.constant_data["f"].categories, tree.constant_data["f"].values), data.f)
    for arguments, label in [({}, "x"), ({"x": "f", "y": "mean", "group": "posterior"}, "f")]:
        assert az.plot_lm(tree, **arguments).viz["figure"].item().axes[0].get_xlabel() == label


def test_a_weighted_row_is_that_many_independent_observations(quiet_arviz):
    single, tally = tallied()
    fit = fitted("y ~ x", tally, "negative_binomial", weights="w")
    tree = fit.to_arviz(posterior_predictive=True, log_likelihood=True, log_prior=True, latents=True)
    np.testing.assert_array_equal(tree.observed_data["y"], single.y)
    assert az.loo(tree).elpd == pytest.approx(fit.loo().elpd, abs=0.01)
    assert tree.constant_data["row"].values[:2].tolist() == [0, 0]
    for values in (tree.posterior_predictive["y"], tree.posterior["e"]):
        assert abs(np.corrcoef(values.values[..., :2].reshape(-1, 2).T)[0, 1]) < 0.15
    theirs = az.psense_summary(tree, var_names=["beta", "m"], round_to=12)
    np.testing.assert_allclose(fit.prior_sensitivity().iloc[:, :2], theirs.iloc[:, :2], atol=1e-8)


def test_replicates_of_a_censored_response_come_with_a_warning():
    with pytest.warns(PmglmWarning, match="censored"):
        tree = case("censored_weibull").to_arviz()
    np.testing.assert_array_equal(tree.constant_data["y"], CASES["censored_weibull"]()["data"].status == "none")


@pytest.mark.parametrize(
    ("prior", "verdict"),
    [
        (Prior("Normal", mu=0, sigma=5), "ok"),
        (Prior("Normal", mu=0, sigma=0.08), "the prior and the data may conflict"),
        (Prior("Normal", mu=0.5, sigma=0.005), "the prior outweighs the data"),
    ],
)
def test_prior_sensitivity_says_what_the_prior_does(prior, verdict):
    fit = fitted(**CASES["gaussian"](), priors={"x": prior}, draws=2000)
    assert fit.prior_sensitivity().loc["x", "verdict"].startswith(verdict)
    assert fit.prior_sensitivity("f[b]").loc["x", "verdict"] == "ok"


def test_flat_and_unknown_priors():
    fit = fitted(**CASES["poisson"](), priors={"coefficients": Prior("Flat")})
    assert (fit.prior_sensitivity()["prior"] == 0).all()
    with pytest.raises(PmglmError, match="Did you mean 'Intercept'"):
        fit.prior_sensitivity("intercept")
