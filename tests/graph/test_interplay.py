"""PyMC's own functions on the model that `to_pymc` gives."""

import inspect

import numpy as np
import pymc as pm
import pytest
from pymc.model.transform.conditioning import change_value_transforms
from scipy import stats

import pmglm
from pmglm import Prior
from tests.families.cases import CASES

pytestmark = pytest.mark.usefixtures("uncompiled")


@pytest.fixture(scope="module")
def grouped():
    data = CASES["gaussian"](rows=48)["data"].rename(columns={"x": "x/2"})
    data["g"] = data.g.replace({"g0": "a/b", "g1": "c::d"})
    model = pmglm.Model("y ~ I(n / 2) + `x/2` + (1 + `x/2` | g)", data)
    return model, model.fit(random_seed=1, progressbar=False), model.to_pymc()


def fitted_mean(model, posterior):
    data, effects = model._arguments["data"], [name for name in posterior if name.endswith("|g")]
    rows = {"g_level": data.g.to_numpy()}
    intercepts, slopes = (posterior[name].sel(rows).values for name in effects)
    x = np.column_stack([np.ones(len(data)), data.n / 2, data["x/2"]])
    return posterior["beta"].values @ x.T + intercepts + slopes * data["x/2"].to_numpy()


def test_variables_dims_and_coords_are_the_fits(grouped):
    _, fit, graph = grouped
    assert {rv.name for rv in (*graph.free_RVs, *graph.deterministics)} == set(fit.idata.posterior.data_vars)
    for name, draws in (*fit.idata.posterior.data_vars.items(), *fit.idata.observed_data.data_vars.items()):
        dims = tuple(dim for dim in draws.dims if dim not in ("chain", "draw"))
        assert tuple(graph.named_vars_to_dims.get(name, ())) == dims
        assert all(list(graph.coords[dim]) == draws[dim].values.tolist() for dim in dims)
    assert "beta -> y" in pm.model_to_graphviz(graph).source
    assert "sigma ~ " in graph.str_repr()


@pytest.mark.filterwarnings("error::pymc.exceptions.ImplicitFreezeWarning")
def test_a_default_fits_draws_give_predictions_and_likelihoods(grouped):
    model, fit, graph = grouped
    idata = fit.idata.isel(draw=slice(50))
    posterior = idata.posterior.to_dataset()
    law = stats.norm(fitted_mean(model, posterior), posterior["sigma"].values[..., None])
    found = pm.sample_posterior_predictive(idata, graph, random_seed=1, progressbar=False)
    assert stats.kstest(law.cdf(found.posterior_predictive["y"].values).ravel(), "uniform").pvalue > 1e-3
    found = pm.compute_log_likelihood(idata, model=graph, extend_inferencedata=False, progressbar=False)
    np.testing.assert_allclose(found["y"].values, law.logpdf(idata.observed_data["y"].values))


def test_prior_draws_are_the_default_routes():
    priors = {"sigma": Prior("Normal", mu=1), "x": Prior("Exponential", lam=2), "f": pmglm.Horseshoe()}
    data = CASES["gaussian"](rows=24)["data"]
    model = pmglm.Model("y ~ x + n + f + (1 + x + n | f)", data, priors=priors)
    ours = model.prior_predictive(4000, random_seed=1)
    theirs = pm.sample_prior_predictive(600, model.to_pymc(), random_seed=1)
    for group in ("prior", "prior_predictive"):
        for name, draws in ours[group].data_vars.items():
            pair = draws.values.reshape(4000, -1), theirs[group][name].values.reshape(600, -1)
            assert stats.ks_2samp(*pair).pvalue.min() > 1e-4, name


@pytest.mark.parametrize(
    ("family", "arguments"),
    [
        ("ordinal", {}),
        ("bernoulli", {"link": "identity"}),
        ("zero_inflated_poisson", {"weights": "n"}),
        ("censored_weibull", {}),
    ],
)
@pytest.mark.filterwarnings("ignore:The effect of Potentials")
def test_prior_responses_are_in_the_support(family, arguments):
    model = pmglm.Model(**CASES[family](rows=20), **arguments)
    drawn = pm.sample_prior_predictive(10, model.to_pymc(), random_seed=1).prior_predictive["y"]
    assert drawn.dims == ("chain", "draw", "obs")
    assert model.family.support.holds(drawn.values).all()


def test_a_model_is_its_own_inside_another():
    with pm.Model() as outer:
        inner = pmglm.Model(**CASES["poisson"]()).to_pymc()
    assert not outer.named_vars
    assert set(inner.named_vars) == {"beta", "y"}


optimises = pytest.mark.skipif(
    "jitter" not in inspect.signature(pm.find_MAP).parameters, reason="this PyMC's find_MAP takes other arguments"
)


@optimises
def test_an_optimiser_finds_the_sds_of_a_balanced_layout():
    rng = np.random.default_rng(0)
    y = 50 + 3 * rng.normal(size=(30, 1)) + 2 * rng.normal(size=(30, 5))
    priors = {key: Prior("Flat") for key in ("Intercept", "sigma", "sd(1|g)")}
    graph = pmglm.Model("y ~ (1 | g)", {"y": y.ravel(), "g": np.arange(150) // 5}, priors=priors).to_pymc()
    found = pm.find_MAP(model=graph, jitter=True, random_seed=1, progressbar=False, return_inferencedata=True).posterior
    within = y.var(axis=1, ddof=1).mean()
    assert found["beta"].item() == pytest.approx(y.mean(), abs=0.01)
    assert found["sd(1|g)"].item() == pytest.approx(np.sqrt(y.mean(axis=1).var() - within / 5), rel=0.05)
    assert found["sigma"].item() == pytest.approx(np.sqrt(within), rel=0.1)


@optimises
def test_an_optimiser_finds_the_correlation_of_balanced_lines():
    rng = np.random.default_rng(0)
    design = np.column_stack([np.ones(10), np.arange(10)])
    y = rng.normal(size=(20, 2)) * [2, 0.5] @ design.T + rng.normal(size=(20, 10))
    data = {"y": y.ravel(), "x": np.arange(200) % 10, "g": np.arange(200) // 10}
    graph = pmglm.Model("y ~ x + (1 + x | g)", data, priors={"cor(g)": pmglm.LKJ(1)}).to_pymc()
    found = pm.find_MAP(model=graph, jitter=False, progressbar=False, return_inferencedata=True).posterior
    lines, squares, *_ = np.linalg.lstsq(design, y.T)
    covariance = np.cov(lines, bias=True) - squares.sum() / 160 * np.linalg.inv(design.T @ design)
    sds = np.sqrt(np.diag(covariance))
    assert [found["sd(1|g)"].item(), found["sd(x|g)"].item()] == pytest.approx(sds, rel=0.1)
    assert found["cor(1,x|g)"].item() == pytest.approx(covariance[0, 1] / sds.prod(), abs=0.1)


@pytest.mark.parametrize("family", ["bernoulli", "censored_lognormal", "negative_binomial"])
@optimises
def test_an_optimiser_integrates_out_an_explicit_latent(family):
    model = pmglm.Model(**CASES[family](seed=1, rows=80), priors={"coefficients": Prior("Flat")}, latent="explicit")
    found = pm.find_MAP(model=model.to_pymc(), jitter=False, progressbar=False, return_inferencedata=True).posterior
    beta, best = found["beta"].squeeze().to_series(), model.mle()
    assert ((beta - best.coef).abs() / best.se).max() < 0.1


def test_the_effects_density_is_normal_under_any_other_transform():
    data = CASES["gaussian"](rows=24)["data"]
    graph, effects = pmglm.Model("y ~ (1 | f)", data).to_pymc(), np.array([0.5, 1.0, 2.0])
    wanted = stats.norm.logpdf(effects, scale=0.7).sum()
    for transform, point, jacobian in [
        (None, {"1|f": effects}, 0),
        (pm.distributions.transforms.log, {"1|f_log__": np.log(effects)}, np.log(effects).sum()),
    ]:
        changed = change_value_transforms(graph, {"1|f": transform, "sd(1|f)": None})
        density = changed.logp(changed["1|f"]).eval({**point, "sd(1|f)": 0.7})
        assert density == pytest.approx(wanted + jacobian)


def test_a_large_tables_posterior_is_near_the_origin_of_the_free_coordinates():
    rng = np.random.default_rng(0)
    x, g = rng.normal(size=5000), np.arange(5000) % 10
    graph = pmglm.Model("y ~ x + (1 | g)", {"x": x, "g": g, "y": 5 * x + g + rng.normal(size=5000)}).to_pymc()
    assert abs(graph.compile_dlogp()(graph.initial_point())).max() < 2


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "prior", [None, Prior("Uniform", lower=-2, upper=3), Prior("Cauchy", alpha=0, beta=1)], ids=str
)
def test_cutpoints_are_drawn_from_their_ordered_prior(prior):
    data = {"y": np.arange(20) % 4, "x": 3 + np.arange(20) % 7}
    model = pmglm.Model("y ~ x", data, "ordinal", priors=prior and {"cutpoint": prior})
    graph, names, rng = model.to_pymc(), [f"cutpoint[{k}]" for k in range(3)], np.random.default_rng(0)
    assert not graph.potentials
    beta, *cutpoints = pm.draw([graph[name] for name in ("beta", *names)], 1500, random_seed=1)
    found = np.column_stack(cutpoints) - (prior is None) * beta * data["x"].mean()
    free = np.column_stack([model.priors[name].draw(30_000, rng) for name in names])
    wanted = free[(np.diff(free) > 0).all(axis=1)]
    assert (np.diff(found) > 0).all()
    assert stats.ks_2samp(found, wanted).pvalue.min() > 1e-3
    assert stats.ks_2samp(np.diff(found), np.diff(wanted)).pvalue.min() > 1e-3
