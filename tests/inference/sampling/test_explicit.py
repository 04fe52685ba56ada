"""The explicit route against PyMC's own `sample` on the same graph. These tests compile."""

import arviz as az
import numpy as np
import pymc as pm
import pytest

import pmglm
from tests.families.cases import CASES


def assert_agree(ours, theirs):
    """On the share of draws below each quartile, to 4.5 Monte Carlo standard errors."""
    for quartile in theirs.quantile([0.25, 0.5, 0.75], ("chain", "draw"), method="lower"):
        below = [(draws <= quartile.values).astype(float).rename("x") for draws in (ours, theirs)]
        share = np.mean([x.mean(("chain", "draw")) for x in below], axis=0)
        error = np.sqrt(share * (1 - share) * sum(1 / az.ess(x, method="mean").values for x in below))
        gap = abs(below[0].mean(("chain", "draw")).values - below[1].mean(("chain", "draw")).values)
        assert np.all(gap <= 4.5 * np.nan_to_num(error)), ours.name


@pytest.mark.parametrize(
    ("family", "latent", "weights"),
    [
        ("binomial", "explicit", None),
        ("censored_weibull", "explicit", None),
        ("zero_inflated_negative_binomial", "explicit", "k"),
        ("zero_inflated_poisson", "marginal", None),
    ],
)
def test_plain_pymc_samples_the_same_posterior(family, latent, weights):
    case = CASES[family](0, 8 if family == "binomial" else 30)
    case["data"]["k"] = np.resize([1, 2, 0, 1], len(case["data"]))
    priors = {"m": pmglm.Prior("Gamma", alpha=6, beta=3)} if weights else {}
    model = pmglm.Model(**case, priors=priors, weights=weights, latent=latent)
    ours = model.fit(random_seed=2, progressbar=False).idata.posterior
    theirs = pm.sample(
        1000, tune=300, chains=2, cores=1, model=model.to_pymc(), random_seed=1, progressbar=False,
        compute_convergence_checks=False,
    ).posterior  # fmt: skip
    assert set(ours.data_vars) == set(theirs.data_vars)
    for name, draws in ours.data_vars.items():
        assert draws.dims == theirs[name].dims
        assert draws.dtype == theirs[name].dtype
        assert_agree(theirs[name], draws)
