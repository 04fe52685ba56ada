"""Fits made of draws from elsewhere."""

import pickle

import numpy as np
import pymc as pm
import pytest
import xarray as xr

import pmglm
from pmglm import PmglmError, PmglmWarning, Prior
from tests.families.cases import CASES
from tests.fit.made_up import normals, tree

pytestmark = pytest.mark.usefixtures("uncompiled")


@pytest.fixture(scope="module")
def own():
    model = pmglm.Model("y ~ x + (1 + n | g)", CASES["negative_binomial"](rows=60)["data"], "negative_binomial")
    return model, model.fit(random_seed=1, progressbar=False)


def test_a_fits_own_draws_give_its_results(own, tmp_path):
    model, fit = own
    free = [rv.name for rv in model.to_pymc().free_RVs]
    idata = fit.idata.copy()
    idata["posterior"] = idata.posterior.to_dataset()[free].transpose("draw", ...)
    back = model.from_idata(idata, random_seed=1)
    assert len(free) < len(fit.idata.posterior.data_vars)
    np.testing.assert_allclose(back.summary().iloc[:, :4], fit.summary().iloc[:, :4])
    assert back.model is fit.model is model
    back.save(tmp_path / "back.nc")
    for each in (back, pmglm.load(tmp_path / "back.nc"), pickle.loads(pickle.dumps(back))):
        assert each.latent().equals(fit.latent())
        assert each.effects("x").equals(fit.effects("x"))
        assert "log_prior" not in each.to_arviz(draws=5)
        for refused in (
            each.kfold,
            each.prior_sensitivity,
            lambda each=each: each.loo(refit=True),
            lambda each=each: each.to_arviz(prior=True),
            lambda each=each: pmglm.compare({"a": each, "b": fit}, k=2),
        ):
            with pytest.raises(PmglmError, match="imported"):
                refused()


def test_draws_of_something_else_are_refused(own):
    model, fit = own
    posterior = fit.idata.posterior.to_dataset()
    table = model._arguments["data"]
    for other, idata, words in [
        (model, posterior.drop_vars("m"), "lack m"),
        (model, posterior.isel(coef=[1, 0]), "'beta'.*'coef'"),
        (model, posterior.isel(g_level=slice(1, None)), "g_level"),
        (model, posterior.isel(coef=0), "'beta' have the dimensions"),
        (model, posterior.isel(chain=0), "chain and draw"),
        (model, posterior.assign(m=-posterior["m"]), "'m' lie outside"),
        (model, posterior.assign(m=posterior["m"].shift(draw=1)), "'m' are missing"),
        (model, {"beta": 1}, "pm.sample"),
        (model, fit.to_arviz(latents=True, draws=10), "'e', which this model integrates out"),
        (model.replace(latent="explicit"), fit.idata, "lack e"),
        (model.replace(family="poisson"), fit.idata, "hold m,"),
        (model.replace(formula="y ~ x"), fit.idata, r"sd\(1\|g\)"),
        (model.replace(data=table.assign(y=table.y + 1)), fit.idata, "other values of 'y'"),
    ]:
        with pytest.raises(PmglmError, match=words):
            other.from_idata(idata)


def test_the_diagnosis_knows_divergences_and_approximations(own, tmp_path):
    model, fit = own
    idata = fit.idata.copy(deep=True)
    idata.sample_stats["diverging"].values[0, :3] = True
    with pytest.warns(PmglmWarning, match="3 of 4,000 draws diverged"):
        model.from_idata(idata)
    with pytest.warns(PmglmWarning, match="variational"):
        back = model.from_idata(fit.to_arviz(draws=2000))
    back.save(tmp_path / "back.nc")
    assert pmglm.load(tmp_path / "back.nc").diagnosis.problems == back.diagnosis.problems


@pytest.mark.filterwarnings("ignore::pmglm.PmglmWarning")
@pytest.mark.parametrize(
    ("kept", "places"),
    [
        ({"draw": slice(100, None)}, [[0, 450], [1, 200], [1, 201]]),
        ({"draw": slice(None, None, 2)}, [[0, 5], [0, 275], [1, 150]]),
        ({"chain": [1]}, [[0, 300], [0, 301]]),
    ],
    ids=["burnt in", "thinned", "one chain"],
)
def test_a_part_of_the_posterior_keeps_its_own_divergences(kept, places):
    model = pmglm.Model("y ~ 1", {"y": [0, 3, 1, 2]}, "poisson")
    idata = tree(model.to_pymc(), beta=normals(1, 1))
    idata.sample_stats["diverging"].values[[0, 0, 1, 1], [10, 550, 300, 301]] = True
    labels = {"chain": range(2), "draw": range(600)}
    posterior, stats = (idata[group].to_dataset().assign_coords(labels) for group in ("posterior", "sample_stats"))
    back = model.from_idata(xr.DataTree.from_dict({"posterior": posterior.isel(kept), "sample_stats": stats}))
    assert np.argwhere(back.idata.sample_stats["diverging"].values).tolist() == places
    assert back.diagnosis.divergences == len(places)
    with pytest.raises(PmglmError, match="Select from both alike"):
        model.from_idata(xr.DataTree.from_dict({"posterior": posterior, "sample_stats": stats.isel(kept)}))


def test_a_sampled_indicator_is_summarised_from_its_draws(tmp_path):
    y = np.array([0, 0, 0, 2, 1, 0])
    model = pmglm.Model("y ~ 1", {"y": y}, "zero_inflated_poisson", latent="explicit")
    z = (np.random.default_rng(0).random((2, 600, 6)) < [0, 1, 0.3, 1, 1, 0.99]) * 1
    back = model.from_idata(tree(model.to_pymc(), beta=normals(1, 1), pi=1 / (1 + np.exp(normals(2))), z=z))
    back.save(tmp_path / "back.nc")
    for each in (back, pmglm.load(tmp_path / "back.nc")):
        np.testing.assert_allclose(each.latent()["mean"], z.mean(axis=(0, 1)))
        assert each.latent()["lower"].tolist() == [0, 1, 0, 1, 1, 1]
        assert each.structural_zeros()["mean"].item() == pytest.approx((1 - z).sum(axis=2).mean())
    assert back.plot_latent().collections


def test_a_sampled_u_is_summarised_from_its_draws():
    y = np.array([0, 1, 1, 0])
    model = pmglm.Model("y ~ 1", {"y": y}, "bernoulli", "probit", latent="explicit")
    beta, u = normals(1, 1), (2 * y - 1) * (5 + np.exp(normals(2, 4)))
    back = model.from_idata(tree(model.to_pymc(), beta=beta, u=u))
    np.testing.assert_allclose(back.latent()[["mean", "sd"]].T, [u.mean(axis=(0, 1)), u.std(axis=(0, 1))])
    np.testing.assert_allclose(back.latent_residuals()["mean"], (u - beta).mean(axis=(0, 1)))
    assert back.plot_latent_residuals().get_ylim()[1] > 5


def test_a_rows_trials_are_pooled_by_their_outcome():
    model = pmglm.Model("prop(y, n) ~ 1", {"y": [1, 2], "n": [3, 2]}, "binomial", "probit", latent="explicit")
    signs = 2 * model._spec.latent_units.outcomes(model._spec.data["y"]) - 1
    u = signs * (5 + np.exp(normals(2, 5)))
    back = model.from_idata(tree(model.to_pymc(), beta=normals(1, 1), u=u))
    assert back.latent(by=["a", "a"])["mean"].item() == pytest.approx(u.mean())
    found, first = back.latent(), u[..., :3]
    wanted = [first.mean(), first.std(), first[first > 0].mean(), first[first < 0].std()]
    np.testing.assert_allclose(found.loc[0, ["mean", "sd", "cases_mean", "rest_sd"]], wanted)


@pytest.mark.parametrize("group", ["constant_data", "observed_data"])
def test_what_was_set_or_observed_keeps_that_value(group):
    """`pm.do` puts a variable in the first group, and `pm.observe` in the second."""
    data = CASES["gaussian"](rows=15)["data"]
    with pm.Model() as graph:
        dose = pm.Deterministic("dose", pm.Normal("gain") * data.x.values)
        other = pm.Normal("other", observed=np.zeros(15))
        columns = {"y": data.y, "dose": dose, "other": other}
        part = pmglm.regression("r", "y ~ 0 + dose + other", columns, priors={"coefficients": Prior("Flat")})
    beta, values = normals(1, 2), np.arange(15.0)
    idata = tree(graph, **{"gain": normals(2), "r::beta": beta})
    idata[group] = xr.Dataset({"dose": ("row", values), "other": ("row", values**2), "r::sigma": 2.0})
    back = part.to_fit(idata)
    np.testing.assert_allclose(back.draws("mean"), beta @ [values, values**2])
    assert back.summary().loc["sigma", "mean"] == 2
    assert not back.diagnosis.problems
    idata[group] = xr.Dataset({"r::sigma": ("row", values)})
    with pytest.raises(PmglmError, match="'r::sigma' as data of shape"):
        part.to_fit(idata)


def test_draws_that_ignore_the_response_are_refused(own):
    model, fit = own
    groups = {"posterior": fit.idata.posterior.to_dataset(), "constant_data": fit.idata.observed_data.to_dataset()}
    with pytest.raises(PmglmError, match="'y' set and not observed"):
        model.from_idata(xr.DataTree.from_dict(groups))


def test_a_regression_whose_priors_are_variables_is_saved(tmp_path):
    data = CASES["gaussian"](rows=15)["data"]
    with pm.Model() as graph:
        slope, tau = pm.Normal("slope"), pm.HalfNormal("tau")
        part = pmglm.regression("r", "y ~ x", data, priors={"x": 2 * slope, "sigma": tau})
    draws = {"slope": normals(1), "tau": np.exp(normals(2)), "r::beta_rest": normals(3, 1)}
    part.to_fit(tree(graph, **draws)).save(tmp_path / "back.nc")
    back = pmglm.load(tmp_path / "back.nc")
    np.testing.assert_allclose(
        back.draws("mean"), draws["r::beta_rest"] + 2 * draws["slope"][..., None] * data.x.values
    )
    np.testing.assert_allclose(back.draws("`sigma`"), draws["tau"])
    with pytest.raises(PmglmError, match="the prior of x"):
        _ = back.model


@pytest.mark.parametrize("family", ["ordinal", "censored_weibull", "binomial"])
def test_a_loaded_fit_has_its_model(family, tmp_path):
    model = pmglm.Model(**CASES[family](rows=60), priors={"x": Prior("Normal", mu=0, sigma=0.7)})
    fit = model.fit(random_seed=1, progressbar=False)
    fit.save(tmp_path / "fit.nc")
    loaded = pmglm.load(tmp_path / "fit.nc").model
    assert repr(loaded) == repr(loaded.replace()) == repr(model)
    np.testing.assert_allclose(loaded.fit(random_seed=1, progressbar=False).summary(), fit.summary(), rtol=1e-6)
