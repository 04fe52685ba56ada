"""Independent draws for many columns, against the closed form and against plain NUTS."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import pmglm
from pmglm import Prior
from pmglm.inference.gaussian import sampler
from tests.inference.agreement import assert_agrees_with_nuts, assert_follows


@pytest.fixture(autouse=True)
def as_if_wide(monkeypatch):
    monkeypatch.setattr(sampler, "_MOST_COLUMNS", 1)


def table(rows, noise=1.0):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(1000, 1, rows), "f": np.resize(list("abcdef"), rows), "o": rng.random(rows)})
    return data.assign(y=data.x + data.o + noise * rng.normal(size=rows), w=rng.integers(0, 3, rows) + (data.index < 9))


@pytest.mark.parametrize(("rows", "noise"), [(20, 1.0), (50_000, 1e-4)])
def test_flat_priors_give_student_s_t_and_a_scaled_chi(rows, noise):
    data = table(rows, noise)
    priors = {"coefficients": Prior("Flat"), "sigma": Prior("HalfFlat")}
    fit = pmglm.Model("y ~ x + offset(o)", data, priors=priors, weights="w").fit(5000, random_seed=0, progressbar=False)
    assert "independent" in fit.diagnosis.method
    each = data.loc[data.index.repeat(data.w)]
    line, df = stats.linregress(each.x, each.y - each.o), len(each) - 3
    squares = np.sum((each.y - each.o - line.intercept - line.slope * each.x) ** 2)
    shares = (np.arange(20_000) + 0.5) / 20_000
    slope = stats.t(df, line.slope, np.sqrt(squares / df / len(each)) / each.x.std(ddof=0))
    assert_follows(fit, "x", slope.ppf(shares), np.ones(len(shares)))
    assert_follows(fit, "sigma", np.sqrt(squares / stats.chi2(df).isf(shares)), np.ones(len(shares)))


@pytest.mark.filterwarnings("ignore:Your prior and the data conflict")
def test_default_and_given_priors_agree_with_plain_nuts():
    priors = {"x": Prior("Normal", mu=0.5, sigma=0.2), "sigma": Prior("Uniform", lower=0.2, upper=1.2)}
    model = pmglm.Model("y ~ x + f + offset(o)", table(14), priors=priors, weights="w")
    assert_agrees_with_nuts(model, "independent", model._spec.labels)
