"""The PyMC graph has the same posterior as the default route's program."""

import numpy as np
import pytensor
import pytest

import pmglm
from pmglm import LKJ, Prior
from tests.families.cases import CASES
from tests.graph.engines import assert_same_density_and_gradient

pytestmark = [pytest.mark.usefixtures("uncompiled"), pytest.mark.filterwarnings("ignore::RuntimeWarning")]

FEATURES = {
    "anchored intercepts": ("gaussian", {"formula": "y ~ x + n + offset(x)", "formulas": {"sigma": "~ n"}}),
    "a user's intercept": ("poisson", {"formula": "y ~ n", "priors": {"Intercept": Prior("Cauchy", alpha=0, beta=1)}}),
    "no intercept": ("gamma", {"formula": "y ~ 0 + f + x"}),
    "no coefficients": ("negative_binomial", {"formula": "y ~ 0 + offset(x)"}),
    "cut priors": (
        "zero_inflated_negative_binomial",
        {"priors": {"m": Prior("Normal", mu=1, sigma=3), "pi": Prior("Exponential", lam=2)}},
    ),
    "flat priors": ("gaussian", {"priors": {"coefficients": Prior("Flat"), "sigma": Prior("Flat")}}),
    "priors by column": (
        "poisson",
        {
            "formula": "y ~ x + f + n",
            "priors": {
                "Intercept": Prior("HalfNormal", sigma=2),
                "x": Prior("Uniform", lower=-1, upper=2),
                "f[c]": Prior("TruncatedNormal", mu=0, sigma=1, upper=0.5),
                "n": Prior("StudentT", nu=3),
            },
        },
    ),
    "weights": ("zero_inflated_poisson", {"weights": "w"}),
    "weights and censoring": ("censored_lognormal", {"weights": "w"}),
    "linear probability": ("binomial", {"link": "identity", "formula": "prop(y, n) ~ x + n + offset(n / 10)"}),
    "cutpoints": ("ordinal", {"formula": "y ~ x + n"}),
    "a user's cutpoints": ("ordinal", {"formula": "y ~ n", "priors": {"cutpoint": Prior("Normal", sigma=3)}}),
    "bounded cutpoints": ("ordinal", {"formula": "y ~ 1", "priors": {"cutpoint": Prior("Uniform", lower=-2, upper=3)}}),
}


def model_of(family, arguments):
    case = CASES[family](rows=30)
    data = case["data"].assign(w=np.arange(30) % 4)
    return pmglm.Model(**{**case, "data": data, **arguments})


@pytest.mark.parametrize("feature", FEATURES)
def test_density_and_gradient_are_the_default_routes(feature):
    assert_same_density_and_gradient(model_of(*FEATURES[feature]))


@pytest.mark.parametrize("family", CASES)
def test_every_familys_likelihood_is_its_own(family):
    model = pmglm.Model(**CASES[family](rows=20))
    spec, graph = model._spec, model.to_pymc()
    predictors = [graph[part.variable.name] for part in spec.parts]
    outputs = [graph.logp(graph.observed_RVs, sum=False)[0], *graph.replace_rvs_by_values(predictors)]
    rng = np.random.default_rng(1)
    point = [rng.normal(size=np.shape(x)) for x in graph.initial_point().values()]
    found, *values = pytensor.function(graph.value_vars, outputs)(*point)
    etas = {
        part.name: part.parameter.link.forward(x) if part.constant else part.predictor(spec.rows).x @ x
        for part, x in zip(spec.parts, values, strict=True)
    }
    np.testing.assert_allclose(found, spec.family.log_density(spec.at(etas, spec.data)), rtol=1e-7)


def test_no_mass_lies_beyond_a_constraint():
    graph = pmglm.Model(**CASES["poisson"](rows=30), link="sqrt").to_pymc()
    density = graph.compile_logp()
    rng = np.random.default_rng(0)
    assert all(np.isfinite(density({"beta_free__": rng.uniform(-1, 1, 4)})) for _ in range(20))
    assert density({"beta_free__": np.array([-1e4, 0, 0, 0])}) == -np.inf


def test_three_correlations_have_the_lkj_density():
    """The range of the third depends on the other two, so its density has a Jacobian that is not constant."""
    graph = model_of("gaussian", {"formula": "y ~ (1 + x + n | f)", "priors": {"cor(f)": LKJ(3)}}).to_pymc()
    correlations = [graph[f"cor({pair}|f)"] for pair in ("1,x", "1,n", "x,n")]
    outputs = [graph.logp(correlations, jacobian=False), *graph.replace_rvs_by_values(correlations)]
    function = pytensor.function([graph.rvs_to_values[rv] for rv in correlations], outputs)
    gaps = []
    for point in np.random.default_rng(0).normal(size=(4, 3)):
        density, a, b, c = function(*point)
        gaps.append(density - (3 - 1) * np.linalg.slogdet([[1, a, b], [a, 1, c], [b, c, 1]])[1])
    np.testing.assert_allclose(gaps, gaps[0], rtol=0, atol=1e-8)
