"""Sampling the graphs: the explicit route, and PyMC's own `sample`. These tests compile."""

import io
import logging
import warnings

import arviz as az
import numpy as np
import pymc as pm
import pytest
import xarray as xr

import pmglm
from pmglm.graph import compiling
from pmglm.inference.sampling import explicit_model, retries
from tests.families.cases import CASES

ROUTES = {"u": "bernoulli", "e": "negative_binomial", "z": "zero_inflated_poisson"}
SHORT = {"draws": 30, "chains": 2, "tune": 30, "progressbar": False}
quietly = pytest.mark.filterwarnings("ignore::pmglm.PmglmWarning")


def model_of(name, seed=0, rows=80, **arguments):
    return pmglm.Model(**{**CASES[ROUTES[name]](seed, rows), **arguments}, latent="explicit")


def assert_agree(ours, theirs):
    """On the share of draws below each quartile, to 4.5 Monte Carlo standard errors."""
    for quartile in theirs.quantile([0.25, 0.5, 0.75], ("chain", "draw"), method="lower"):
        below = [(draws <= quartile.values).astype(float).rename("x") for draws in (ours, theirs)]
        share = np.mean([x.mean(("chain", "draw")) for x in below], axis=0)
        error = np.sqrt(share * (1 - share) * sum(1 / az.ess(x, method="mean").values for x in below))
        gap = abs(below[0].mean(("chain", "draw")).values - below[1].mean(("chain", "draw")).values)
        assert np.all(gap <= 4.5 * np.nan_to_num(error)), ours.name


def assert_is_the_marginal_routes(posterior, model, latent=None):
    fit = model.replace(latent="marginal").fit(random_seed=2, progressbar=False)
    for name, draws in fit.idata.posterior.data_vars.items():
        assert_agree(posterior[name], draws)
    if latent:
        recovered = xr.DataArray(
            fit.draws(latent).transpose("chain", "draw", ...).values, dims=("chain", "draw", "obs")
        )
        assert_agree(posterior[latent].isel(obs=slice(20)), recovered.isel(obs=slice(20)))


@pytest.mark.parametrize("name", ROUTES)
def test_both_routes_agree_and_say_nothing(name, caplog, capfd):
    model = model_of(name)
    with warnings.catch_warnings(action="error"), caplog.at_level(logging.INFO, "pymc"):
        fit = model.fit(random_seed=1, progressbar=False)
    assert not caplog.records
    assert capfd.readouterr() == ("", "")
    assert fit.idata.posterior[name].dims == ("chain", "draw", "obs")
    assert_is_the_marginal_routes(fit.idata.posterior, model, name)


@quietly
@pytest.mark.parametrize("name", ROUTES)
def test_other_data_and_formulas_compile_nothing_and_a_seed_fixes_the_draws(name, monkeypatch):
    first = model_of(name).fit(**SHORT, random_seed=1).idata.posterior
    monkeypatch.setattr(compiling, "compile_graph", None)
    other = model_of(name, seed=1, rows=33, formula="y ~ n + x").fit(**SHORT, random_seed=1)
    assert other.idata.posterior[name].shape == (2, 30, 33)
    assert first.equals(model_of(name).fit(**SHORT, random_seed=1, cores=1).idata.posterior)
    assert not first.equals(model_of(name).fit(**SHORT, random_seed=2).idata.posterior)


@quietly
def test_a_poor_run_is_repeated_only_under_default_settings(monkeypatch):
    verdicts = iter([False, True])
    monkeypatch.setattr(retries, "is_good_enough", lambda *_: next(verdicts))
    assert "one draw in" in model_of("z").fit(30, 2, random_seed=1, progressbar=False).diagnosis.method
    assert "one draw in" not in model_of("z").fit(**SHORT, random_seed=1).diagnosis.method


def test_progress_is_shown_and_ctrl_c_is_raised(monkeypatch):
    def interrupt(self, point):
        raise KeyboardInterrupt

    monkeypatch.setattr("sys.stderr", shown := io.StringIO())
    shown.isatty = lambda: True
    monkeypatch.setattr(explicit_model.ExplicitModel, "report", interrupt)
    with pytest.raises(KeyboardInterrupt):
        model_of("z").fit(random_seed=1)
    assert "Sampling" in shown.getvalue()


@pytest.mark.parametrize("latent", ["marginal", "explicit"])
def test_plain_pymc_samples_the_same_posterior(latent):
    model = model_of("z").replace(latent=latent)
    idata = pm.sample(
        1000, tune=300, chains=2, cores=1, model=model.to_pymc(), random_seed=1, progressbar=False,
        compute_convergence_checks=False,
    )  # fmt: skip
    assert_is_the_marginal_routes(idata.posterior, model, "z" if latent == "explicit" else None)
