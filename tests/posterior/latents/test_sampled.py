"""The explicit route's draws, and all that reads them."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest
from scipy import stats

import pmglm
from pmglm.families.explicit import units
from tests.families.cases import CASES

QUICK = {"chains": 2, "random_seed": 1, "progressbar": False}
SNORING = pmglm.datasets.snoring()


def weighted(family, rows=40):
    case = CASES[family](rows=rows)
    case["data"]["k"] = np.resize([2, 0, 1, 3], rows)
    return pmglm.Model(**case, weights="k", latent="explicit"), case["data"]


@pytest.fixture(scope="module")
def snoring():
    return pmglm.Model("prop(cases, n) ~ snoring", SNORING, "binomial", "probit", latent="explicit").fit(500, **QUICK)


def test_each_trials_u_is_a_truncated_normal_given_its_draw_of_beta(snoring):
    drawn = snoring.idata.posterior
    assert drawn["u"].sizes == {"chain": 2, "draw": 500, "obs_unit": 2484}
    case = np.concatenate([np.arange(n) < y for y, n in zip(SNORING.cases, SNORING.n, strict=True)])
    u, beta = drawn["u"].values[:, ::10], drawn["beta"].values[:, ::10]
    eta = beta[..., :1] + beta[..., 1:] * np.repeat(SNORING.snoring.to_numpy(), SNORING.n)
    assert ((u > 0) == case).all()
    share = np.where(case, stats.norm.sf(u - eta) / stats.norm.sf(-eta), stats.norm.cdf(u - eta) / stats.norm.cdf(-eta))
    assert stats.kstest(share.ravel(), "uniform").pvalue > 1e-3


def test_a_rows_draws_are_those_of_its_trials_at_random(snoring, tmp_path):
    u, by_row = snoring.idata.posterior["u"].values, snoring.draws("u").values
    for row, trials in enumerate(np.split(u, np.cumsum(SNORING.n)[:-1], axis=2)):
        assert (trials == by_row[..., [row]]).any(axis=2).all()
        assert stats.binomtest((by_row[..., row] > 0).sum(), 1000, SNORING.cases[row] / SNORING.n[row]).pvalue > 1e-3
    snoring.save(tmp_path / "fit.nc")
    loaded = pmglm.load(tmp_path / "fit.nc")
    assert loaded.idata.posterior.equals(snoring.idata.posterior)
    pd.testing.assert_frame_equal(loaded.latent(), snoring.latent())
    thinned = snoring.to_arviz(latents=True, draws=100).posterior["u"]
    assert thinned.dims[2] == "obs_unit"
    np.testing.assert_array_equal(thinned[0], u.reshape(1000, -1)[::10])


@pytest.mark.filterwarnings("ignore::pmglm.PmglmWarning")
def test_a_weighted_rows_z_and_e_are_read_together():
    model, data = weighted("zero_inflated_negative_binomial")
    fit = model.fit(300, **QUICK)
    z, e = (fit.idata.posterior[name].values for name in "ze")
    m, y = fit.draws("m").values[..., :1], np.repeat(data.y.to_numpy(), data.k)
    mu = np.repeat(fit.draws("mu").values, data.k, axis=2)
    assert stats.kstest(stats.gamma.cdf(e, m + y, scale=1 / (m + z * mu)).ravel(), "uniform").pvalue > 1e-3
    assert fit.structural_zeros()["sd"].item() == pytest.approx((1 - z).sum(axis=2).std())
    chosen_z, chosen_e = (np.repeat(fit.draws(name).values, data.k, axis=2) for name in "ze")
    assert (chosen_z == z)[chosen_e == e].all()
    assert (chosen_e == e).sum() == 600 * (data.k > 0).sum()
    assert np.isfinite(fit.latent("e")).all(axis=None)  # at a weight of 0 too


@pytest.mark.filterwarnings("ignore::pmglm.PmglmWarning", "ignore::RuntimeWarning")
@pytest.mark.parametrize("family", ["binomial", "censored_weibull", "student_t", "zero_inflated_binomial"])
def test_the_draws_are_points_of_the_graph(family, uncompiled):
    model, _ = weighted(family, 12)
    graph, drawn = model.to_pymc(), model.fit(20, **QUICK).idata.posterior
    for rv in graph.free_RVs:
        assert drawn[rv.name].dims[2:] == graph.named_vars_to_dims.get(rv.name, ())
    y = graph["y"]
    density = pytensor.function(graph.free_RVs, pm.logp(y, graph.rvs_to_values[y]), on_unused_input="ignore")
    for draw in range(20):
        assert np.isfinite(density(*[drawn[rv.name].values[0, draw] for rv in graph.free_RVs])).all()


def test_a_seed_fixes_the_draws_on_any_cores():
    model, _ = weighted("bernoulli", 400)
    first, second = (model.fit(500, cores=cores, **QUICK).idata.posterior for cores in (1, 2))
    assert first.equals(second)


def test_what_the_memory_cannot_hold_is_refused_with_its_size(monkeypatch):
    monkeypatch.setattr(units, "memory", lambda: 16e9)
    monkeypatch.setattr("pmglm.model.sample", None)
    table = pd.DataFrame({"y": [10, 20], "n": [10**6, 10**6]})
    with pytest.raises(pmglm.PmglmError, match=r"2,000,000 trials, 4,000 draws would take about 64\.0 GB"):
        pmglm.Model("prop(y, n) ~ 1", table, "binomial", latent="explicit").fit()
    with pytest.raises(pmglm.PmglmError, match=r"2,000,000,000,000 observations, the model alone"):
        pmglm.Model("y ~ 1", table.assign(n=10**12), "negative_binomial", weights="n", latent="explicit")
