"""The ordered beta where a table lacks an end, and where its intervals reach one."""

import numpy as np
import pytest
from scipy import special

import pmglm
from tests.families.cases import CASES
from tests.invented import invented


def test_without_zeros_or_ones_it_is_the_beta():
    arguments = CASES["beta"]()
    beta, ordered = (pmglm.Model(**arguments | {"family": name}).mle() for name in ("beta", "ordered_beta"))
    assert list(ordered.coef[-2:]) == [-np.inf, np.inf]
    np.testing.assert_allclose([*ordered.coef[:-2], ordered.loglik], [*beta.coef, beta.loglik], atol=1e-4)


def test_a_table_without_ones_mirrors_one_without_zeros():
    arguments = CASES["ordered_beta"]()
    data = arguments.pop("data").query("y < 1")
    one, other = (pmglm.Model(data=table, **arguments).mle() for table in (data, data.assign(y=1 - data.y)))
    assert (one.coef["cut_one"], other.coef["cut_zero"]) == (np.inf, -np.inf)
    np.testing.assert_allclose(one.coef[["x", "cut_zero"]], -other.coef[["x", "cut_one"]], atol=1e-4)


def test_intervals_end_on_the_atoms_and_check_counts_both():
    fit = pmglm.Model(**CASES["ordered_beta"]()).fit(200, random_seed=1, progressbar=False)
    found = fit.predict({"x": [-30, 0, 30], "f": ["a"] * 3})
    np.testing.assert_array_equal(found[["y_lower", "y_upper"]], [[0, 0], [0, 1], [1, 1]])
    assert {"share of zeros", "share of ones"} <= set(fit.check().index)


def test_a_new_row_whose_cuts_cross_is_told_so():
    model = pmglm.Model(**CASES["ordered_beta"](), formulas={"cut_one": "~ x"})
    fit = invented(model, {"cut_zero": -2, "cut_one_Intercept": 3, "cut_one_x": 1})
    with pytest.warns(pmglm.PmglmWarning, match="row 1 where cut_zero is above cut_one.*drop the cuts' formulas"):
        found = fit.predict({"x": [0, -20], "f": ["a"] * 2})
    assert list(found["mean"].isna()) == [False, True]


@pytest.mark.parametrize(
    ("family", "y", "words"),
    [
        ("ordered_beta", [0, 1, 1], "bernoulli"),
        ("ordered_beta", [0, 40, 100], "from 0 to 1.*rows 1, 2"),
        ("gamma", [0, 1.5, 2], "tweedie"),
        ("tweedie", [0, -1.5, 2], "0 or more.*row 1"),
        ("tweedie", [0, 0, 0], "0 on every row"),
    ],
)
def test_refusals(family, y, words):
    with pytest.raises(pmglm.PmglmError, match=words):
        pmglm.Model("y ~ 1", {"y": y}, family)


def test_a_tall_table_without_zeros_is_summarised_with_its_loose_cut():
    """With the rest known as well as they are here, the cut's posterior is one integral."""
    arguments = CASES["ordered_beta"](rows=4000)
    model = pmglm.Model(**arguments | {"data": arguments["data"].query("y > 0")})
    fit = model.fit(random_seed=1, progressbar=False)
    assert "resampled by a cubic" in fit.diagnosis.method
    table, between = fit.summary(), model._spec.data["y"] < 1
    eta = fit.draws("eta", draws=20).mean(["chain", "draw"]).to_numpy()[between, None]
    cut = np.linspace(-30, -4, 200)
    log = np.log(special.expit(eta - cut) - special.expit(eta - table.loc["cut_one", "mean"])).sum(axis=0)
    mass = special.softmax(log + model._spec.priors["cut_zero"].log_density(cut))
    expected = [mass @ cut, np.sqrt(mass @ (cut - mass @ cut) ** 2)]
    np.testing.assert_allclose(table.loc["cut_zero", ["mean", "sd"]], expected, atol=0.2)
