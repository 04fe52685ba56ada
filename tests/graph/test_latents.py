"""The explicit graphs: their densities against SciPy's, and their coordinates."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest
from pymc.model.transform.conditioning import remove_value_transforms
from scipy import stats

import pmglm
from pmglm.families.explicit.multiplier import log_quantile
from tests.families.cases import CASES

pytestmark = [pytest.mark.usefixtures("uncompiled"), pytest.mark.filterwarnings("ignore::RuntimeWarning")]

BINARY = {"probit": stats.norm, "logit": stats.logistic, "cloglog": stats.gumbel_r, "cauchit": stats.cauchy}
BINARY |= {"loglog": stats.gumbel_l, "robit(4)": stats.t(4)}
ORDINAL = {"logit": stats.logistic, "cloglog": stats.gumbel_l}
FORMS = [
    *(("bernoulli", link) for link in BINARY),
    *(("ordinal", link) for link in ORDINAL),
    ("negative_binomial", "log"),
    ("negative_binomial_1", "log"),
    ("student_t", "identity"),
    ("zero_inflated_poisson", "log"),
    ("zero_inflated_binomial", "logit"),
    ("zero_inflated_negative_binomial", "log"),
]


def explicit(family, link=None, rows=12):
    model = pmglm.Model(**CASES[family](seed=1, rows=rows), link=link, latent="explicit")
    return model._spec, model.to_pymc()


def scipys(family, link, spec, values):
    """Each row's log density of the latent variables and the response."""
    eta, y = spec.rows.predictors["mu"].x @ values["beta"], spec.data["y"]
    if family == "bernoulli":
        return BINARY[link].logpdf(values["u"] - eta) + np.log(y == (values["u"] > 0))
    if family == "ordinal":
        cuts = [value for name, value in values.items() if name.startswith("cutpoint")]
        return ORDINAL[link].logpdf(values["u"], eta) + np.log(y == np.digitize(values["u"], cuts))
    if family == "student_t":
        own = stats.gamma.logpdf(values["w"], values["nu"] / 2, scale=2 / values["nu"])
        return own + stats.norm.logpdf(y, eta, values["sigma"] / np.sqrt(values["w"]))
    z, e = values.get("z", 1), values.get("e", 1)
    own = stats.bernoulli.logpmf(z, values["pi"]) if "z" in values else 0
    size = values.get("m", 1) * (np.exp(eta) if family == "negative_binomial_1" else 1)
    own += stats.gamma.logpdf(e, size, scale=1 / size) if "e" in values else 0
    if link == "logit":
        return own + stats.binom.logpmf(y, spec.data["trials"], z * stats.logistic.cdf(eta))
    return own + stats.poisson.logpmf(y, z * e * np.exp(eta))


@pytest.mark.parametrize(("family", "link"), FORMS)
def test_the_joint_density_is_the_textbooks_and_the_jacobian_is_exact(family, link):
    spec, graph = explicit(family, link)
    latents = [graph[latent.name] for latent in spec.family.latents]
    rng, names = np.random.default_rng(0), [rv.name for rv in graph.free_RVs]
    point = {
        x.name: rng.normal(size=[len(graph.coords[dim]) for dim in graph.named_vars_to_dims.get(name, ())])
        for name, x in zip(names, graph.value_vars, strict=True)
    }
    if "z" in point:
        point["z"] = ((spec.data["y"] > 0) | (point["z"] > 0)).astype(int)
    natural = pytensor.function(graph.value_vars, graph.replace_rvs_by_values(graph.free_RVs))
    moved = pytensor.function(graph.value_vars, sum(graph.logp([*latents, graph["y"]], sum=False)))(**point)
    values, bare = dict(zip(names, natural(**point), strict=True)), remove_value_transforms(graph)
    terms = bare.logp([bare[rv.name] for rv in (*latents, graph["y"])], sum=False)
    plain = pytensor.function(bare.value_vars, sum(terms))(**values)
    assert np.isfinite(plain).all()
    np.testing.assert_allclose(plain, scipys(family, link, spec, values), atol=1e-9)

    last = latents[-1]
    if last.name != "z":
        free = graph.rvs_to_values[last].name
        above, below = (natural(**point | {free: point[free] + h})[-1] for h in (1e-5, -1e-5))
        np.testing.assert_allclose(moved - plain, np.log((above - below) / 2e-5), atol=1e-7)
        back = graph.rvs_to_transforms[last].forward(last, *last.owner.inputs)
        back = pytensor.function(graph.free_RVs, back, on_unused_input="ignore")(*values.values())
        np.testing.assert_allclose(back, point[free], atol=1e-8)

    source = pm.model_to_graphviz(graph).source
    assert all(f"{rv.name} -> y" in source and graph.named_vars_to_dims[rv.name] == ("obs",) for rv in latents)


@pytest.mark.parametrize(("family", "link"), [*FORMS[2:4], *FORMS[5:8], FORMS[-1]])
def test_simulating_through_the_latents_gives_the_family(family, link):
    spec, graph = explicit(family, link, rows=4000)
    parameters = [graph[variable.name] for variable in spec.variables]
    beta = [0.2, 0.8, -0.5, 0.3][: len(spec.parts[0].labels)]
    known = {"beta": beta, "m": 1.5, "pi": 0.7, "sigma": 0.8, "nu": 3.0}
    values = [np.array(known.get(rv.name, k - 2.0)) for k, rv in enumerate(parameters)]
    y = pm.pytensorf.compile(parameters, graph["y"], random_seed=1)(*values).astype(float)
    etas = {
        part.name: part.parameter.link.forward(x) if part.constant else part.predictor(spec.rows).x @ x
        for part, x in zip(spec.parts, values, strict=True)
    }
    low, high = spec.family.cdf_range(spec.at(etas, {"y": y}))
    assert stats.kstest(np.random.default_rng(2).uniform(low, high), "uniform").pvalue > 1e-3


@pytest.mark.parametrize("link", BINARY)
def test_u_stays_finite_and_on_its_side_far_out(link):
    data = pd.DataFrame({"y": [0, 1] * 6, "x": 1.0, "far": [40, 40, -40, -40] * 3})
    graph = pmglm.Model("y ~ offset(far)", data, "bernoulli", link, latent="explicit").to_pymc()
    (u,) = graph.replace_rvs_by_values([graph["u"]])
    u, density = pytensor.function(graph.value_vars, [u, graph.logp()])(np.zeros(1), np.repeat([-6.0, 0, 6], 4))
    assert np.isfinite([*u, density]).all()
    np.testing.assert_array_equal(np.sign(u), 2 * data.y - 1)


@pytest.mark.parametrize("shape", [0.02, 0.3, 1, 3, 10, 1e3, 1e8])
def test_a_multipliers_coordinate_is_nearly_standard_normal(shape):
    v = np.linspace(-3, 3, 61)
    share = stats.gamma.cdf(np.exp(log_quantile(v, shape)[0]), shape, scale=1 / shape)
    slope = np.gradient(stats.norm.ppf(share), v)
    assert 0.5 < slope.min() <= slope.max() < 2


@pytest.mark.parametrize(
    ("family", "arguments", "words"),
    [
        ("poisson", {}, "no latent variable"),
        ("bernoulli", {"link": "identity"}, "no latent variable"),
        ("hurdle_negative_binomial", {}, "latent='marginal'"),
        ("zero_truncated_negative_binomial", {}, "latent='marginal'"),
        ("beta_binomial", {}, "latent='marginal'"),
        ("tweedie", {}, "latent='marginal'"),
    ],
)
def test_what_has_no_explicit_form_is_refused_at_once(family, arguments, words):
    with pytest.raises(pmglm.PmglmError, match=words):
        pmglm.Model(**CASES[family](), **arguments, latent="explicit")
