"""Two ways of writing one model give the same answer to every question, under the same draws."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.axes import Axes
from numpy.testing import assert_allclose

from pmglm import Model
from pmglm.inference.density.reduction import reduced_rows
from tests.invented import invented, repeated, table, weighted
from tests.plots import artists

pytestmark = pytest.mark.filterwarnings("ignore::pmglm.PmglmWarning")


def exported(fit):
    tree = fit.to_arviz(posterior_predictive=True, log_likelihood=True, log_prior=True, mean=True, latents=True)
    found = (values for group in tree.children.values() for name, values in group.data_vars.items() if name != "row")
    return np.concatenate([values.to_numpy().ravel() for values in found])


QUESTIONS = {
    "predict": lambda fit: fit.predict(),
    "means": lambda fit: fit.means(by="f", at={"x": [0, 1]}),
    "slope": lambda fit: fit.effects("x", by="f"),
    "contrast": lambda fit: fit.effects("f"),
    "population": lambda fit: fit.effects("x", groups="average", draws=10),
    "icc": lambda fit: fit.icc(draws=10),
    "groups": lambda fit: fit.group_effects(),
    "r2": lambda fit: fit.r2(),
    "pearson": lambda fit: fit.residuals("pearson"),
    "quantile": lambda fit: fit.residuals(),
    "latent": lambda fit: fit.latent().iloc[:, :2],
    "latent r2": lambda fit: fit.latent_r2(),
    "zeros": lambda fit: fit.structural_zeros("f")[["zeros", "mean"]],
    "loo": lambda fit: [fit.loo()[name] for name in ("elpd", "se", "p", "n_data_points")],
    "check": lambda fit: fit.check(),
    "own check": lambda fit: fit.check(["mean", "sd"]),
    "tree": exported,
    "ppc": lambda fit: fit.plot_ppc(),
    "calibration": lambda fit: fit.plot_ppc("calibration"),
    "loo pit": lambda fit: fit.plot_ppc("loo_pit"),
    "residual plot": lambda fit: fit.plot_residuals()[1],
    "levels": lambda fit: fit.plot_effect("f"),
    "curve": lambda fit: fit.plot_effect("x", by="f", points="none"),
    "smooth": lambda fit: fit.plot_smooth(),
}
AVERAGES = ["means", "slope", "contrast", "r2", "loo"]


def answer(fit, question):
    found = QUESTIONS[question](fit)
    if isinstance(found, Axes):
        return artists.numbers(found)
    return np.asarray(found.select_dtypes("number") if isinstance(found, pd.DataFrame) else found, float)


def assert_same(one, other, questions):
    for question in questions:
        assert_allclose(answer(one, question), answer(other, question), rtol=1e-6, atol=1e-8, err_msg=question)


@pytest.mark.parametrize(
    ("family", "right", "formulas", "questions"),
    [
        ("binomial", "x + f + (1 + x | g)", {}, ["population", "icc", "groups", "latent r2", "check", "ppc", "levels"]),
        ("zero_inflated_poisson", "x + f + offset(log(t))", {"pi": "~ x"}, ["zeros", "tree", "ppc", "levels", "curve"]),
        ("gaussian", "s(x, k=5) + f", {"sigma": "~ z"}, ["smooth", "check", "ppc", "loo pit", "residual plot"]),
        ("ordinal", "x + f + offset(z)", {}, ["latent r2", "own check", "calibration"]),
        ("censored_weibull", "x + f", {}, ["own check", "ppc"]),
    ],
)
def test_weights_are_repeated_rows(family, right, formulas, questions):
    fit, data = weighted(family, right, formulas=formulas)
    long = invented(fit.model.replace(data=repeated(data), weights=None))
    assert_same(fit, long, AVERAGES + questions)


def test_trials_are_binary_rows():
    fit, data = weighted("binomial", "x + f + z + (1 | g)")
    data = repeated(data)
    single = data.loc[data.index.repeat(data.n)]
    single = single.assign(y=single.groupby(level=0).cumcount() < single.y).reset_index(drop=True)
    other = invented(Model("y ~ x + f + z + (1 | g)", single, "bernoulli"))
    assert_same(fit, other, ["means", "slope", "contrast", "population", "icc", "latent r2", "levels", "curve"])
    assert_allclose(*(artists.dots(each.plot_effect("x"))[0].mean(axis=1) for each in (fit, other)))


@pytest.mark.parametrize(("family", "other"), [("negative_binomial", "m"), ("student_t", "sigma")])
def test_an_offset_is_a_coefficient_of_one(family, other):
    offset, _ = weighted(family, "x + f + offset(z)", formulas={other: "~ x + offset(t)"})
    fixed, _ = weighted(family, "x + f + z", formulas={other: "~ x + t"}, priors={"z": 1, f"{other}_t": 1})
    assert_same(offset, fixed, ["predict", "means", "slope", "loo", "quantile", "latent", "own check"])


@pytest.mark.parametrize("family", ["binomial", "ordinal"])
def test_neither_the_order_of_the_rows_nor_the_size_of_a_batch_matters(family, request):
    fit, data = weighted(family, "x + f + offset(z) + (1 + x | g)")
    overall = [*AVERAGES, "population", "icc", "groups", "latent r2"]
    by_row = ["predict", "pearson", "quantile", "latent"]
    before = {question: answer(fit, question) for question in overall + by_row}
    request.getfixturevalue("small_batches")
    turned = invented(fit.model.replace(data=data[::-1]))
    for question, right in before.items():
        assert_allclose(answer(turned if question in overall else fit, question), right, 1e-6, 1e-8, err_msg=question)


def test_the_printed_counts_go_by_weights_and_trials():
    data = table("binomial")
    text = " ".join(repr(Model("prop(y, n) ~ x + (1 | g)", data, "binomial", weights="w")).split())
    assert f"Rows used 40, standing for {data.w.sum()} by the weights in w, with {data.w @ data.n} trials" in text
    assert f"Events {data.w @ data.y} of {data.w @ data.n}" in text
    assert "Groups in g 8" in text


def test_the_fitted_table_as_new_data_keeps_its_weights_and_its_trials():
    fit, data = weighted("binomial", "x + f + offset(z) + (1 | g)")
    assert_allclose(fit.means(by="f", data=data[::-1]), fit.means(by="f"))
    assert_allclose(fit.effects("x", data=data[::-1]), fit.effects("x"))


@pytest.mark.parametrize("differing", ["n", "z", "t", "g", "x"])
def test_rows_that_differ_in_one_thing_alone_are_not_merged(differing):
    """The trials, an offset, a group's slope, a group, or a column of the second formula."""
    fit, data = weighted("beta_binomial", "offset(z) + (0 + t | g)", formulas={"phi": "~ x"})
    rows = data.iloc[[0] * 8].assign(w=1, y=2, **{differing: np.tile(data[differing].unique()[:2], 4)})
    assert_allclose(fit.predict(rows).iloc[:2], pd.concat([fit.predict(rows[k : k + 1]) for k in (0, 1)]))
    spec = fit.model.replace(data=pd.concat([rows, data[1:]]))._spec
    assert reduced_rows(spec.reweighted(1.0 * (np.arange(47) < 8))).weights.tolist() == [4, 4]


def test_a_tree_of_repeated_rows_goes_back_into_the_weighted_model(uncompiled):
    fit, _ = weighted("poisson")
    assert_same(fit, fit.model.from_idata(fit.to_arviz(log_likelihood=True)), ["predict"])
