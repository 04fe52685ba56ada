"""The PyMC graph has the same posterior as the default route's program."""

import numpy as np
import pytensor
import pytest

import pmglm
from pmglm import LKJ, Horseshoe, Prior
from pmglm.inference.coordinates.target import Target
from pmglm.inference.modes.mode import find_mode
from tests.families.cases import CASES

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
    "correlated groups": ("poisson", {"formula": "y ~ x + (1 + x + n | f)", "priors": {"cor(f)": LKJ(1.5)}}),
    "anchored groups": ("poisson", {"formula": "y ~ x*n + (1 + n | f)"}),
    "independent groups": ("bernoulli", {"formula": "y ~ (1 + x || f)", "priors": {"sd(x|f)": Prior("Normal")}}),
    "smooths": ("gaussian", {"formula": "y ~ n + s(x, k=5)"}),
    "horseshoes": ("poisson", {"formula": "y ~ x + f + n", "priors": {"f": Horseshoe(), "n": Horseshoe()}}),
    "two horseshoes": (
        "gaussian",
        {"formula": "y ~ x + f + n", "priors": {"f": Horseshoe(), "coefficients": Horseshoe(slab_df=6)}},
    ),
}


def model_of(family, arguments):
    case = CASES[family](rows=30)
    data = case["data"].assign(w=np.arange(30) % 4)
    return pmglm.Model(**{**case, "data": data, **arguments})


def coordinates(model, graph):
    """The default route's density, points near its mode, and the map from its coordinates to PyMC's."""
    target = Target(model._spec)
    mode = find_mode(target, 1)
    program, cells = target.program(mode.approximations)
    named = {hyper.variable.name: found for hyper, found in cells.hypers.items()} | dict(cells.variables)
    density = program.finish(np.arange(program.cells))
    free = [graph.rvs_to_transforms[rv].forward(rv, *rv.owner.inputs) for rv in graph.free_RVs]
    forward = pytensor.function(graph.free_RVs, free)

    def to_pymc(x):
        values = density.report(x)
        return forward(*[values[named[rv.name]].reshape([-1] * rv.ndim) for rv in graph.free_RVs])

    noise = 0.3 * np.random.default_rng(0).standard_normal((3, density.size))
    noise[:, : target.head] = noise[:, : target.head] @ mode.peak.root.T
    steps = np.append(np.linalg.norm(mode.peak.root, axis=1), np.ones(density.size - target.head))
    return density, mode.peak.point + noise, steps, to_pymc


@pytest.mark.parametrize("feature", FEATURES)
def test_density_and_gradient_are_the_default_routes(feature):
    model = model_of(*FEATURES[feature])
    graph = model.to_pymc()
    density, points, steps, to_pymc = coordinates(model, graph)
    theirs = pytensor.function(graph.value_vars, [graph.logp(), graph.dlogp()])

    def jacobian(x):
        moves = 1e-5 * np.diag(steps)
        return np.array([np.hstack(to_pymc(x + h)) - np.hstack(to_pymc(x - h)) for h in moves]) / (
            2e-5 * steps[:, None]
        )

    gaps = [density(x)[0] - theirs(*to_pymc(x))[0] - np.linalg.slogdet(jacobian(x))[1] for x in points]
    assert np.isfinite(gaps).all()
    np.testing.assert_allclose(gaps, gaps[0], rtol=0, atol=1e-6)

    x, direction = points[0], points[1] - points[2]
    above, below = (np.linalg.slogdet(jacobian(x + h * direction))[1] for h in (1e-3, -1e-3))
    slope = direction @ jacobian(x) @ theirs(*to_pymc(x))[1] + (above - below) / 2e-3
    assert slope == pytest.approx(direction @ density(x)[1], abs=1e-4)
    assert np.isfinite(theirs(*graph.initial_point().values())[0])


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
