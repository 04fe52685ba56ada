"""`pmglm.regression` in a user's own model."""

import subprocess
import sys

import numpy as np
import pymc as pm
import pytest
from pymc.model.transform.conditioning import remove_value_transforms
from scipy import stats

import pmglm
from pmglm import PmglmError, Prior
from tests.families.cases import CASES

pytestmark = pytest.mark.usefixtures("uncompiled")

DATA = CASES["gaussian"](rows=15)["data"]
X = np.column_stack([np.ones(15), DATA.x, DATA.f == "b", DATA.f == "c", DATA.n])


def density(model, point):
    return remove_value_transforms(model).compile_logp()(point)


def test_two_regressions_share_a_model_and_add_up():
    cases = {"a": CASES["poisson"](rows=10), "b": CASES["gamma"](rows=14)}
    with pm.Model() as model:
        added = {name: pmglm.regression(name, **case) for name, case in cases.items()}
    alone = {name: pmglm.Model(**case).to_pymc() for name, case in cases.items()}
    points = {"a": {"beta": [0.1, 0.2, 0.3, 0.4]}, "b": {"beta": [0.4, 0.3, 0.2, 0.1], "shape": 2.0}}
    both = {f"{name}::{key}": x for name, point in points.items() for key, x in point.items()}
    assert density(model, both) == pytest.approx(sum(density(alone[name], points[name]) for name in cases))
    assert [len(model.coords[added[name].dim]) for name in cases] == [10, 14]
    b, data = added["b"], cases["b"]["data"]
    eta = 0.4 + 0.3 * data.x + 0.2 * (data.f == "b") + 0.1 * (data.f == "c")
    for tensor, wanted in ((b.eta, eta), (b.mean, np.exp(eta)), (b.parameters["mu"], np.exp(eta))):
        np.testing.assert_allclose(tensor.eval({b.variables["beta"]: points["b"]["beta"]}), wanted)
    assert b.observed is model["b::y"]


def test_priors_can_be_the_users_variables_or_rest_on_them():
    with pm.Model() as model:
        slope, tau = pm.Normal("slope"), pm.HalfNormal("tau")
        priors = {"x": slope, "f": Prior("Laplace", mu=0, b=tau), "sigma": Prior("Normal", mu=tau, sigma=1)}
        pmglm.regression("r", "y ~ x + f + n", DATA, priors=priors)
    beta = np.array([0.3, 0.5, -0.2, 0.1, 0.05])
    point = {"slope": 0.5, "tau": 0.7, "r::beta_1": beta[2:4], "r::beta_rest": beta[[0, 4]], "r::sigma": 1.2}
    defaults = pmglm.Model("y ~ x + f + n", DATA)._spec.parts[0].priors
    wanted = (
        stats.norm.logpdf(0.5)
        + stats.halfnorm.logpdf(0.7)
        + stats.laplace.logpdf(beta[2:4], scale=0.7).sum()
        + stats.truncnorm.logpdf(1.2, -0.7, np.inf, 0.7)
        + defaults[0].log_density(X.mean(axis=0) @ beta)
        + defaults[4].log_density(beta[4])
        + stats.norm.logpdf(DATA.y, X @ beta, 1.2).sum()
    )
    assert density(model, point) == pytest.approx(wanted)
    assert model.named_vars_to_dims["r::beta"] == ("r::coef",)
    assert np.isfinite(model.compile_logp()(model.initial_point()))


def test_a_vector_gives_a_term_its_coefficients_and_a_scalar_its_sd():
    with pm.Model():
        levels, sd = pm.Normal("levels", shape=2), pm.HalfNormal("sd")
        added = pmglm.regression("r", "y ~ x + (1 | g)", DATA, priors={"sd(1|g)": sd})
        plain = pmglm.regression("s", "y ~ f", DATA, priors={"f": levels, "Intercept": sd})
    assert added.variables["sd(1|g)"].eval({sd: 0.3}) == 0.3
    np.testing.assert_allclose(plain.eta.eval({sd: 0.3, levels: [1, 2]}), 0.3 + X[:, 2:4] @ [1, 2])


def test_a_further_likelihood_hangs_on_u():
    case, seen = CASES["bernoulli"](rows=15), np.linspace(-1, 1, 15)
    with pm.Model() as model:
        added = pmglm.regression("r", **case, link="probit", latent="explicit")
        pm.Normal("seen", added.latent, 0.5, observed=seen, dims=added.dim)
    point = {"r::beta": np.zeros(4), "r::u": case["data"].y.to_numpy() - 0.5}
    before = density(
        pmglm.Model(**case, link="probit", latent="explicit").to_pymc(), {k[3:]: x for k, x in point.items()}
    )
    assert density(model, point) - before == pytest.approx(stats.norm.logpdf(seen, point["r::u"], 0.5).sum())


def test_misuse_is_refused():
    with pytest.raises(PmglmError, match=r"with pm\.Model"):
        pmglm.regression("r", "y ~ x", DATA)
    with pm.Model():
        foreign = pm.Normal("foreign")
    with pm.Model() as model:
        added = pmglm.regression("r", **CASES["bernoulli"]())
        long = pm.Normal("long", shape=3)
        before = set(model.named_vars)
        for name, arguments, words in [
            ("r", {}, "already has"),
            ("a/b", {}, "name must be"),
            ("s", {"latent": "yes"}, "latent must be"),
            ("s", {"latent": "explicit"}, "no latent variable"),
            ("s", {"priors": {"x": foreign}}, "not in this model"),
            ("s", {"priors": {"x": Prior("Normal", mu=pm.Normal.dist())}}, "not in this model"),
            ("s", {"priors": {"f": long}}, "length 2"),
            ("s", {"priors": {"sigma": long}}, "scalar"),
        ]:
            with pytest.raises(PmglmError, match=words):
                pmglm.regression(name, "y ~ x + f", DATA, **arguments)
            assert set(model.named_vars) == before
    with pytest.raises(PmglmError, match="latent='explicit'"):
        _ = added.latent


def test_an_explicit_model_is_made_without_importing_pymc():
    code = (
        "import sys, pmglm; pmglm.Model('y ~ 1', {'y': [0, 1]}, 'bernoulli', latent='explicit');"
        "sys.exit('pytensor' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
