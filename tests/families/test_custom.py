"""Families of the user's own."""

import pickle

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import stats

import pmglm
from pmglm.compiler.tensors import fingerprint
from pmglm.families import Custom
from pmglm.families.integration import integrated_cdf
from tests.families.cases import CASES
from tests.families.points import at_of, points


class Gumbel(Custom):
    name = "gumbel"
    others = {"scale": "scale"}  # noqa: RUF012

    def dist(self, mu, scale):
        return pm.Gumbel.dist(mu, scale)

    def moments(self, mu, scale):
        return mu + np.euler_gamma * scale, (np.pi * scale) ** 2 / 6


class OwnBinomial(Custom):
    response = "trials"

    def dist(self, mu, trials):
        return pm.Binomial.dist(trials, mu)

    def moments(self, mu, trials):
        return trials * mu, trials * mu * (1 - mu)


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    x = rng.normal(size=200)
    return pd.DataFrame({"x": x, "y": rng.gumbel(1 + 2 * x, 0.7)})


@pytest.fixture(scope="module")
def fit(data):
    return pmglm.Model("y ~ x", data, Gumbel).fit(draws=250, random_seed=1, progressbar=False)


def test_maximum_likelihood_is_scipys(data):
    found = pmglm.Model("y ~ 1", data, Gumbel()).mle()
    expected = stats.gumbel_r.fit(data.y)
    np.testing.assert_allclose(found.coef, expected, rtol=1e-5)
    np.testing.assert_allclose(found.loglik, stats.gumbel_r(*expected).logpdf(data.y).sum())


def test_it_gets_prediction_checks_and_loo(fit, data):
    table = fit.summary()
    assert (abs(table["mean"] - [1, 2, 0.7]) < 4 * table["sd"]).all()
    law = stats.gumbel_r(fit.draws("mu"), fit.draws("scale"))
    predicted = fit.predict()
    np.testing.assert_allclose(predicted["mean"], law.mean().mean(axis=(0, 1)))
    np.testing.assert_allclose(fit.draws("log_likelihood"), law.logpdf(data.y.to_numpy()), rtol=1e-9)
    assert stats.kstest(law.cdf(fit.draws("response")).ravel(), "uniform").pvalue > 1e-4
    np.testing.assert_array_equal(fit.draws("response"), fit.draws("response"))
    np.testing.assert_allclose(stats.norm.cdf(fit.residuals()), law.cdf(data.y.to_numpy()).mean(axis=(0, 1)))
    assert "dispers" in str(fit.check()).lower()
    assert 2 < fit.loo().p < 4.5  # about the number of parameters


def test_it_pickles_saves_and_is_a_pymc_model(fit, data, tmp_path):
    fit.save(tmp_path / "fit.nc")
    for copy in (pickle.loads(pickle.dumps(fit)), pmglm.load(tmp_path / "fit.nc", family=Gumbel())):
        pd.testing.assert_frame_equal(copy.predict(data.head()), fit.predict(data.head()))
    model = pickle.loads(pickle.dumps(pmglm.Model("y ~ x", data, Gumbel())))
    assert model.to_pymc()["y"].owner.op.name == "gumbel"


def test_with_trials_and_constraints_it_matches_the_built_in_family():
    arguments = {**CASES["binomial"](), "link": "identity"}
    theirs, ours = pmglm.Model(**arguments), pmglm.Model(**{**arguments, "family": OwnBinomial})
    np.testing.assert_allclose(ours.mle().coef, theirs.mle().coef, rtol=1e-5)
    np.testing.assert_allclose(ours.mle().deviance, theirs.mle().deviance, rtol=1e-6)
    family, etas, rows = points("binomial", "identity", False)
    at = at_of(family, etas, rows)
    np.testing.assert_allclose(ours.family.cdf(at), family.cdf(at))
    assert ours.family.simulate(at, np.random.default_rng(0)).shape == at.shape


@pytest.mark.parametrize("name", ["gaussian", "student_t", "gamma", "lognormal", "beta", "negative_binomial"])
def test_a_cdf_can_be_had_from_the_density_alone(name):
    family, etas, rows = points(name, None, False)
    at = at_of(family, etas, rows)
    np.testing.assert_allclose(integrated_cdf(family, at), family.cdf(at), atol=1e-5)


def test_the_fingerprint_covers_the_whole_graph():
    def digest(graph):
        x, y = pt.dvector(), pt.dvector()
        return fingerprint([x, y], [graph(x, y)])

    def inner(power):
        a = pt.dvector()
        return pytensor.compile.builders.OpFromGraph([a], [a**power])

    long = np.arange(2000.0)
    graphs = [
        lambda x, y: pm.logp(pm.Normal.dist(x, 1.0), y),
        lambda x, y: pm.logp(pm.Normal.dist(x, 1.0 + 1e-15), y),
        lambda x, y: pm.logp(pm.Laplace.dist(x, 1.0), y),
        lambda x, y: x - y,
        lambda x, y: y - x,
        lambda x, y: x + long,
        lambda x, y: x + np.where(long == 1000, 0, long),
        lambda x, y: inner(2)(x),
        lambda x, y: inner(3)(x),
        lambda x, y: x.astype("int32"),
        lambda x, y: x.astype("int64"),
    ]
    digests = [digest(graph) for graph in graphs]
    assert len(set(digests)) == len(graphs)
    assert digests[:7] == [digest(graph) for graph in graphs[:7]]
    opaque = pytensor.wrap_py(itypes=[pt.dvector], otypes=[pt.dvector])(np.sin)
    assert digest(lambda x, y: opaque(x)) != digest(lambda x, y: opaque(x))


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"moments": lambda self, mu, scale: (mu, scale**2)}, "draws from its dist average"),
        ({"dist": lambda self, mu, beta: pm.Gumbel.dist(mu, beta)}, "must each take mu, scale"),
        ({"dist": lambda self, mu, scale: pm.Gumbel("y", mu, scale)}, "unnamed distribution"),
        ({"response": "numbers"}, "response must be one of"),
        ({"response": "count"}, "not a distribution of counts"),
        ({"others": {"scale": "big"}}, "others must map"),
    ],
)
def test_mistakes_are_named(changes, words):
    with pytest.raises(pmglm.PmglmError, match=words):
        pmglm.Model("y ~ x", CASES["poisson"]()["data"], type("Mistaken", (Gumbel,), changes))


def test_a_slope_goes_through_the_users_own_mean(fit):
    up, down = (fit.effects("x", step=h)["mean"].item() for h in (1e-5, -1e-5))
    assert fit.effects("x")["mean"].item() == pytest.approx((up - down) / 2e-5, rel=1e-6)
