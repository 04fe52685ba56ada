"""Tensors as columns of a regression, against the same sums written by hand."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
import xarray as xr
from pymc.model.transform.conditioning import remove_value_transforms
from scipy import special, stats

import pmglm
from pmglm import PmglmError, Prior
from pmglm.formula.expressions import ELEMENTWISE
from tests.fit.made_up import normals, tree

pytestmark = pytest.mark.usefixtures("uncompiled")

RNG = np.random.default_rng(0)
DATA = pd.DataFrame({"z": RNG.normal(size=12), "f": list("abb") * 4, "y": RNG.poisson(3, 12)}, index=range(100, 112))
Z, B = DATA.z.to_numpy(), (DATA.f == "b").to_numpy()
WIDE = {"coefficients": Prior("Normal", mu=0, sigma=2)}
FORMULA = "y ~ x*f + log(x):z + I(x^2 * scale(z)) + offset(sqrt(x))"


def by_hand(beta, x, z=Z, b=B):
    columns = [1, x, b, x**2 * (z - Z.mean()) / Z.std(), x * b, np.log(x) * z]
    return sum(beta[..., [j]] * column for j, column in enumerate(columns)) + np.sqrt(x)


@pytest.fixture(scope="module")
def joint():
    with pm.Model() as graph:
        log_x = pm.Normal("log_x", shape=12)
        part = pmglm.regression("r", FORMULA, {**DATA, "x": pt.exp(log_x)}, "poisson", priors=WIDE)
    beta, log_x = 0.1 * normals(1, 6), 0.3 * normals(2, 12) + np.linspace(-1, 1, 12)
    return graph, part, part.to_fit(tree(graph, log_x=log_x, **{"r::beta": beta})), beta, np.exp(log_x)


def test_the_graph_has_the_predictor_written_by_hand(joint):
    graph, part, _, beta, x = joint
    point = {graph["r::beta_1"]: beta[0, 0, [1, 3, 4, 5]], graph["r::beta_rest"]: beta[0, 0, [0, 2]]}
    found = part.eta.eval({**point, graph["log_x"]: np.log(x[0, 0])})
    np.testing.assert_allclose(found, by_hand(beta[0, 0], x[0, 0]))


def test_the_fitted_rows_take_each_draw_of_the_tensor(joint, tmp_path):
    *_, back, beta, x = joint
    back.save(tmp_path / "back.nc")
    mean = np.exp(by_hand(beta, x))
    for fit in (back, pmglm.load(tmp_path / "back.nc")):
        np.testing.assert_allclose(fit.predict()["mean"], mean.mean(axis=(0, 1)))
        np.testing.assert_allclose(fit.draws("mean", draws=600)[0], mean.reshape(-1, 12)[::2])
        np.testing.assert_allclose(fit.to_arviz().log_likelihood["y"], stats.poisson.logpmf(DATA.y, mean))
        np.testing.assert_allclose(fit.draws("eta", DATA.assign(x=2.0)), by_hand(beta, 2.0))
    assert back.predict().index.equals(DATA.index)
    assert len(back.check("mean")) == 1
    assert np.isfinite(back.check()["p"]).all()
    assert np.isfinite([*back.residuals(), *back.residuals("pearson"), *back.r2()]).all()


def test_effects_average_over_each_draw_of_the_tensor(joint):
    *_, back, beta, x = joint

    def mean(*arguments, **changes):
        return np.exp(by_hand(beta, *arguments, **changes)).mean()

    for found, wanted in [
        (back.effects("x"), (mean(x + 1e-6) - mean(x - 1e-6)) / 2e-6),
        (back.effects("z"), (mean(x, Z + 1e-6) - mean(x, Z - 1e-6)) / 2e-6),
        (back.effects("x", step=0.5), mean(x + 0.5) - mean(x)),
        (back.effects("x", values=[1, 2]), mean(2.0) - mean(1.0)),
        (back.means(), mean(x)),
        (back.means(at={"x": 2}), mean(2.0)),
        (back.effects("f"), mean(x, b=1) - mean(x, b=0)),
        (back.effects("f", at={"x": 2}), mean(2.0, b=1) - mean(2.0, b=0)),
    ]:
        assert found["mean"].item() == pytest.approx(wanted, rel=1e-6)
    assert "posterior mean of x" in str(back.plot_effect("x").get_legend_handles_labels()[1])
    assert back.plot_effect("z", by="f").lines


def test_a_check_says_that_it_leaves_the_tensor_out(joint):
    assert "terms in a tensor (x)" in joint[2].check().attrs["not tested"]


def test_what_needs_one_value_a_row_is_refused(joint):
    back = joint[2]
    for call in (
        lambda: back.check(by="x"),
        lambda: back.plot_residuals(by="x"),
        lambda: back.effects("z", by="x"),
        lambda: back.plot_effect("z", by="x"),
        lambda: back.model,
    ):
        with pytest.raises(PmglmError, match="'x'"):
            call()


@pytest.mark.parametrize("half", [0, 1])  # uncompiled, a sum has at most 32 terms
def test_every_elementwise_function_and_operator_is_numpys(half):
    calls = [f"{name}(x{', z' * (function.nin - 1)})" for name, function in ELEMENTWISE.items()]
    calls += ["x // 0.2", "x % 0.2", "-x / z", "(x > z) & !(x == z) | (z >= 1)", "where(x <= 0.5, x, f == 'a')"]
    x = np.linspace(0.1, 0.9, 12)
    formula = "y ~ 1 + offset(" + " + ".join(f"{k} * ({call})" for k, call in enumerate(calls[half::2], 1)) + ")"
    with pm.Model() as graph:
        part = pmglm.regression("r", formula, {**DATA, "x": pm.Uniform("x", shape=12)})
    wanted = pmglm.Model(formula, DATA.assign(x=x))._spec.rows.predictors["mu"].offset
    np.testing.assert_allclose(part.eta.eval({graph["x"]: x, graph["r::beta"]: [0.0]}), wanted)


@pytest.mark.parametrize(
    ("family", "level", "sign"), [("poisson", "r::beta_rest", 1), ("ordinal", "r::cutpoint[0]", -1)]
)
def test_the_default_intercept_does_not_depend_on_the_tensors_origin(family, level, sign):
    with pm.Model() as graph:
        data = {"y": np.arange(12) % 2, "x": pm.Flat("x", shape=12)}
        pmglm.regression("r", "y ~ x", data, family, priors={"x": WIDE["coefficients"]})
    density, shape = remove_value_transforms(graph).compile_logp(), [1] * graph[level].ndim
    here, there = (
        density({"x": Z + origin, "r::beta_1": [0.5], level: np.full(shape, 0.3 - sign * 0.5 * origin)})
        for origin in (0, 1000)
    )
    assert here == pytest.approx(there)


def test_a_latent_indicator_in_another_parameters_formula_with_rows_dropped():
    data = {"y": np.where(np.arange(12) == 3, np.nan, Z)}
    with pm.Model() as graph:
        first = pmglm.regression("a", "y ~ 1", DATA, "zero_inflated_poisson", latent="explicit")
        table, formulas = {**data, "on": first.latent, "m": first.mean}, {"sigma": "~ on"}
        part = pmglm.regression("r", "y ~ on + m", table, formulas=formulas, priors=WIDE, missing="drop")
    on, beta, sigma, pi, log_mu = (
        normals(1, 12) > 0,
        normals(2, 3),
        normals(3, 2),
        special.expit(normals(4)),
        normals(5, 1),
    )
    draws = {"a::z": 1 * on, "a::pi": pi, "a::beta": log_mu, "r::beta": beta, "r::sigma_beta": sigma}
    back = part.to_fit(tree(graph, **draws))
    on, m = np.delete(on, 3, axis=2), pi[..., None] * np.exp(log_mu)
    np.testing.assert_allclose(back.draws("sigma"), np.exp(sigma[..., :1] + sigma[..., 1:] * on))
    np.testing.assert_allclose(back.draws("mean"), beta[..., :1] + beta[..., 1:2] * on + beta[..., 2:] * m)
    assert back.effects("on").loc["1 - 0", "mean"] == pytest.approx(beta[..., 1].mean())


def test_data_are_taken_as_they_were_when_sampled():
    with pm.Model() as graph:
        part = pmglm.regression("r", "y ~ 0 + x", {**DATA, "x": pm.Data("x", Z)}, "poisson", priors=WIDE)
        pm.set_data({"x": 2 * Z})
    idata = tree(graph, **{"r::beta": normals(1, 1)})
    idata["constant_data"] = xr.Dataset({"x": ("x_dim", Z)})
    np.testing.assert_allclose(part.to_fit(idata).draws("eta"), normals(1, 1) * Z)


def test_misuse_is_refused_by_name():
    with pm.Model() as graph:
        x, short = pm.Normal("x", shape=12), pm.Normal("short", shape=5)
        before = set(graph.named_vars)
        for formula, column, priors, words in [
            ("y ~ x*f", x, {"x": WIDE["coefficients"]}, r"x:f\[b\] needs a prior"),
            ("y ~ x + z", x, {"coefficients": pmglm.Horseshoe()}, "x needs a prior"),
            ("y ~ scale(x)", x, WIDE, r"scale\(x\) cannot be computed of a tensor"),
            ("y ~ I(x - mean(x))", x, WIDE, r"mean\(x\) cannot"),
            ("y ~ bs(x, df=4)", x, WIDE, r"bs\(x, df=4\) cannot"),
            ("y ~ C(x)", x, WIDE, r"C\(x\) cannot"),
            ("y ~ s(x)", x, WIDE, r"x is a tensor.* s\(\)"),
            ("y ~ (x | f)", x, WIDE, "x is a tensor.* group term"),
            ("y ~ (1 | x)", x, WIDE, "not a group"),
            ("x ~ z", x, WIDE, "not a response"),
            ("y ~ x", short, WIDE, "'x': 5"),
            ("y ~ x", x[0], WIDE, "0 dimensions"),
            ("y ~ x", pm.Normal.dist(shape=12), WIDE, "not in this model"),
        ]:
            with pytest.raises(PmglmError, match=words):
                pmglm.regression("r", formula, {**DATA, "x": column}, priors=priors)
        assert set(graph.named_vars) == before
    for data in ({**DATA, "x": x}, pd.DataFrame({"y": Z, "x": list(x)})):
        with pytest.raises(PmglmError, match="'x' holds a tensor"):
            pmglm.Model("y ~ x", data)
