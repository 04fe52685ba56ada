"""PyMC's own functions on the model that `to_pymc` gives."""

import numpy as np
import pymc as pm
import pytest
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
