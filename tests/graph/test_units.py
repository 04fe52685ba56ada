"""Explicit graphs of trials, weights and censored responses, and what `pm.do` and `pm.observe` make of any."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest
from pymc.model.fgraph import model_from_fgraph
from pymc.model.transform import conditioning
from pymc.model.transform.conditioning import remove_value_transforms
from scipy import special, stats

import pmglm
from pmglm.families.explicit.multiplier import log_quantile
from pmglm.graph import IndicatorGibbs
from tests.families.cases import CASES

pytestmark = [pytest.mark.usefixtures("uncompiled"), pytest.mark.filterwarnings("ignore::RuntimeWarning")]

WEIGHTS = np.resize([2, 0, 1, 3], 12)


def explicit(family, weights=None, link=None, change=None):
    case = CASES[family](seed=1, rows=12)
    data = case.pop("data").assign(k=WEIGHTS, **change or {})
    return pmglm.Model(**case, data=data, link=link, weights=weights, latent="explicit")


def random_point(graph):
    rng, sizes = np.random.default_rng(0), {dim: len(coords) for dim, coords in graph.coords.items()}
    point = {}
    for rv in graph.free_RVs:
        shape = [sizes[dim] for dim in graph.named_vars_to_dims.get(rv.name, ())]
        point[graph.rvs_to_values[rv].name] = np.ones(shape, int) if rv.name == "z" else rng.normal(0, 0.7, shape)
    return point


def evaluated(graph, outputs, point):
    function = pytensor.function(graph.value_vars, outputs, on_unused_input="ignore")
    return function(*[point[value.name] for value in graph.value_vars])


def natural(graph, point):
    values = evaluated(graph, graph.replace_rvs_by_values(graph.free_RVs), point)
    return {rv.name: value for rv, value in zip(graph.free_RVs, values, strict=True)}


def density(graph, point, names, jacobian=False):
    if not jacobian:
        graph, point = remove_value_transforms(graph), natural(graph, point)
    return evaluated(graph, graph.logp([graph[name] for name in names]), point)


@pytest.mark.parametrize(
    ("family", "weights"),
    [
        ("binomial", "k"),
        ("ordinal", "k"),
        ("censored_gaussian", None),
        ("censored_lognormal", "k"),
        ("censored_exponential", None),
    ],
)
def test_the_coordinates_of_u_are_standard_normal_beside_the_marginal_likelihood(family, weights):
    model = explicit(family, weights)
    graph, marginal = model.to_pymc(), model.replace(latent="marginal").to_pymc()
    point, spec = random_point(graph), model._spec
    orders = spec.weights @ np.log(special.comb(spec.data["trials"], spec.data["y"])) if family == "binomial" else 0
    expected = density(marginal, point, ["y"]) - orders + stats.norm.logpdf(point["u_free__"]).sum()
    assert density(graph, point, ["u", "y"], jacobian=True) == pytest.approx(expected, abs=1e-8)


def test_every_trial_of_every_observation_has_a_u():
    model = explicit("binomial", "k", "probit")
    graph, spec = model.to_pymc(), model._spec
    values = natural(graph, point := random_point(graph))
    y, n = (np.repeat(spec.data[name], WEIGHTS).astype(int) for name in ("y", "trials"))
    eta = np.repeat(np.repeat(spec.rows.predictors["mu"].x @ values["beta"], WEIGHTS), n)
    np.testing.assert_array_equal(
        values["u"] > 0, np.concatenate([np.arange(b) < a for a, b in zip(y, n, strict=True)])
    )
    assert density(graph, point, ["u", "y"]) == pytest.approx(stats.norm.logpdf(values["u"], eta).sum())
    assert [graph.named_vars_to_dims[name] for name in "uy"] == [("obs_unit",), ("obs",)]


def test_a_weighted_row_has_a_z_and_an_e_for_each_observation():
    model = explicit("zero_inflated_negative_binomial", "k")
    graph, y = model.to_pymc(), np.repeat(model._spec.data["y"], WEIGHTS)
    point = random_point(graph) | {"z": 1 * ((y > 0) | (np.arange(len(y)) % 2 == 0))}
    x = natural(graph, point)
    mu = np.repeat(np.exp(model._spec.rows.predictors["mu"].x @ x["beta"]), WEIGHTS)
    expected = stats.bernoulli.logpmf(x["z"], x["pi"]) + stats.gamma.logpdf(x["e"], x["m"], scale=1 / x["m"])
    expected += stats.poisson.logpmf(y, x["z"] * x["e"] * mu)
    assert density(graph, point, "zey") == pytest.approx(expected.sum())
    assert IndicatorGibbs([graph["z"]], model=graph)._tied is None


def test_a_censored_u_is_the_true_value_within_its_record():
    model = explicit("censored_weibull")
    graph, data = model.to_pymc(), CASES["censored_weibull"](seed=1, rows=12)["data"]
    x = natural(graph, point := random_point(graph))
    scale = np.exp(model._spec.rows.predictors["mu"].x @ x["beta"]) / special.gamma(1 + 1 / x["shape"])
    law, exact = stats.weibull_min(x["shape"], scale=scale), data.status == "none"
    assert density(graph, point, "uy") == pytest.approx(law.logpdf(x["u"]).sum())
    low, high = (
        law.cdf(data.y.where(data.status != "left", 0)),
        law.cdf(data.upper.where(data.status != "right", np.inf)),
    )
    quantile = law.ppf(low + (high - low) * stats.norm.cdf(point["u_free__"]))
    np.testing.assert_allclose(x["u"], np.where(exact, data.y, quantile))
    u = graph["u"]
    back = pytensor.function(graph.free_RVs, graph.rvs_to_transforms[u].forward(u, *u.owner.inputs))(*x.values())
    np.testing.assert_allclose(back, np.where(exact, 0, point["u_free__"]), atol=1e-8)


CHANGED = [
    ("bernoulli", None, lambda d: 1 - d.y),
    ("binomial", "k", lambda d: d.n - d.y),
    ("censored_lognormal", None, lambda d: d.y * 0.9),
    ("negative_binomial", None, lambda d: 20 * d.y[::-1]),
    ("zero_inflated_negative_binomial", "k", lambda d: d.y[::-1]),
]


@pytest.mark.parametrize(("family", "weights", "change"), CHANGED)
def test_observing_another_response_gives_the_model_of_that_response(family, weights, change):
    y = change(CASES[family](seed=1, rows=12)["data"]).to_numpy()
    graph, direct = explicit(family, weights).to_pymc(), explicit(family, weights, change={"y": y}).to_pymc()
    latents = [name for name in "zeu" if name in graph.named_vars]
    values = natural(graph, point := random_point(graph))
    parameters = {name: value for name, value in values.items() if name not in latents}
    changed, direct = pm.do(pm.observe(pm.do(graph, parameters), {"y": y}), {}), pm.do(direct, parameters)
    assert np.isfinite(found := density(changed, point, [*latents, "y"], jacobian=True))
    assert found == pytest.approx(density(direct, point, [*latents, "y"], jacobian=True))
    np.testing.assert_allclose(natural(changed, point)[latents[-1]], natural(direct, point)[latents[-1]])
    np.testing.assert_array_equal(natural(graph, point)[latents[-1]], values[latents[-1]])  # the first is as it was


@pytest.mark.parametrize("family", ["binomial", "censored_gaussian", "negative_binomial"])
def test_setting_the_response_leaves_the_latent_to_its_own_distribution(family):
    case, name = CASES[family](seed=1, rows=12), "r::e" if family == "negative_binomial" else "r::u"
    with pm.Model() as graph:
        part = pmglm.regression("r", **case, latent="explicit")
    changed = pm.do(graph, {part.observed: case["data"].y.to_numpy()})
    x = natural(changed, point := random_point(changed))
    eta, v = pmglm.Model(**case)._spec.rows.predictors["mu"].x @ x["r::beta"], point[f"{name}_free__"]
    if family == "negative_binomial":
        np.testing.assert_allclose(np.log(x[name]), log_quantile(v, x["r::m"])[0])
    else:
        own = stats.logistic(np.repeat(eta, case["data"].n)) if family == "binomial" else stats.norm(eta, x["r::sigma"])
        np.testing.assert_allclose(x[name], own.ppf(stats.norm.cdf(v)))
        assert density(changed, point, [name], jacobian=True) == pytest.approx(stats.norm.logpdf(v).sum())


def test_a_model_with_no_latent_of_ours_is_changed_as_pymc_alone_would(monkeypatch):
    with pm.Model() as graph:
        pm.Normal("y", pm.Normal("a") + pm.Gamma("u", 2, 2), observed=[1.0, 2.0])

    def changed():
        model = pm.observe(pm.do(graph, {"a": 0.5}), {"y": [3.0, 4.0]})
        return pytensor.dprint(model.logp(), file="str")

    ours = changed()
    monkeypatch.setattr(conditioning, "model_from_fgraph", model_from_fgraph)
    assert changed() == ours


def test_setting_a_latent_decides_the_response():
    data = pd.DataFrame({"y": [1, 0, 2], "n": [2, 3, 2], "k": [1, 0, 2]})
    graph = pmglm.Model("prop(y, n) ~ 1", data, "binomial", latent="explicit").to_pymc()
    assert pm.draw(pm.do(graph, {"u": [-1.0, -1, 1, -1, 1, -1, 1]})["y"]).tolist() == [0, 2, 1]
    priors = {"Intercept": pmglm.Prior("Normal", mu=6, sigma=0.1)}
    counts = pmglm.Model(
        "y ~ 1", data, "zero_inflated_negative_binomial", priors=priors, weights="k", latent="explicit"
    )
    for z, e, positive in [([0, 1, 1], [1.0, 1, 1], [0, 1]), ([1, 1, 1], [1.0, 1e-30, 1e-30], [1, 0])]:
        y = pm.draw(pm.do(counts.to_pymc(), {"z": z, "e": e})["y"], random_seed=1)
        assert (y[[0, 2]] > 0).tolist() == positive
