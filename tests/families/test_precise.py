"""precision=, against weighted least squares and statsmodels' variance weights."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats

import pmglm
from pmglm import Model, PmglmError, PmglmWarning
from pmglm.families.precise import Precise
from pmglm.inference.sampling.fused import sample_fused
from pmglm.inference.sampling.options import Options
from tests.families.cases import CASES
from tests.families.points import at_of
from tests.families.references import value_and_gradient

AVERAGES = CASES["precise_gamma"](rows=300)["data"]


def test_the_gaussian_is_weighted_least_squares_and_weights_still_count_rows():
    table = AVERAGES.assign(w=1 + np.arange(300) % 3)
    repeated = table.loc[table.index.repeat(table.w)]
    ours = Model("y ~ x + f", table, precision="n", weights="w").mle()
    theirs = smf.wls("y ~ x + C(f)", repeated, weights=repeated.n).fit()
    assert_allclose([ours.coef["x"], ours.loglik, ours.deviance], [theirs.params["x"], theirs.llf, theirs.ssr], 1e-7)


def test_the_gamma_has_variance_weights():
    ours, family = Model("y ~ x", AVERAGES, "gamma", precision="n").mle(), sm.families.Gamma(sm.families.links.Log())
    theirs = smf.glm("y ~ x", AVERAGES, family=family, var_weights=AVERAGES.n).fit()
    assert_allclose([*ours.coef[:2], ours.deviance], [*theirs.params, theirs.deviance], rtol=1e-5)


@pytest.mark.parametrize("name", [name for name in Precise.wraps if name != "tweedie"])
def test_densities_are_the_textbooks_in_the_tails(name):
    family = Model("y ~ x", AVERAGES, name, precision="n").family
    for y, n, eta in ((3.0, 1e6, -4.0), (1e4, 0.3, 3.0), (1e-9, 1e-7, 0.5)):
        etas, row = [0.1, eta, 0.4][: len(family.parameters)], {"y": y, "precision": n}
        expected = value_and_gradient(family, etas, row)[0]
        assert family.log_density(at_of(family, etas, row)) == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize("name", Precise.wraps)
def test_the_units_of_the_precision_change_only_the_dispersion(name):
    one, other = (Model("y ~ x", AVERAGES.assign(n=AVERAGES.n * k), name, precision="n") for k in (1, 1e6))
    dispersion = one.family.dispersion
    for label, prior in one.priors.items():
        draws = [own.draw(5, np.random.default_rng(0)) for own in (prior, other.priors[label])]
        assert_allclose(draws[0], draws[1] * 1e6 ** ((label == dispersion.parameter) / dispersion.power))


def test_a_tweedie_rate_is_its_total_over_its_exposure():
    """The total of n observations has the mean n mu, and the dispersion phi n^(1 - power)."""
    family = Model("y ~ x", AVERAGES, "tweedie", precision="n").family
    rate = at_of(family, [0.3, 0.2, 0.0], {"y": np.array([0.0, 2.0]), "precision": 4.0})
    total = at_of(family.base, [0.3 + np.log(4), 0.2 - 0.5 * np.log(4), 0.0], {"y": np.array([0.0, 8.0])})
    assert_allclose(family.log_density(rate), family.base.log_density(total) + np.log([1, 4]))
    assert_allclose(family.latents[0].formulas(rate), family.base.latents[0].formulas(total))


def test_a_truncated_average_has_its_own_tail():
    spec = Model("truncated(y, lb=0) ~ x", AVERAGES, precision="n")._spec
    family, data = spec.family, spec.data
    sd = 3 / np.sqrt(data["precision"])
    law, at = stats.truncnorm(-0.5 / sd, np.inf, 0.5, sd), at_of(family, [0.5, np.log(3)], data)
    assert_allclose([family.log_density(at), family.mean(at)], [law.logpdf(data["y"]), law.mean()])


def test_a_censored_average_has_its_own_tail():
    family = Model("censored(y, y > 2) ~ x", AVERAGES, precision="n").family
    at = at_of(family, [0.5, np.log(3)], {"y": 2.0, "upper": 2.0, "censoring": 1.0, "precision": 4.0})
    assert family.log_density(at) == pytest.approx(stats.norm.logsf(2, 0.5, 1.5))


def test_late_entry_takes_a_precision():
    model = Model("Surv(y / 3, y, x > 0) ~ x", AVERAGES, "lognormal", precision="n")
    assert "sigma / sqrt(precision)" in repr(model)


def test_an_outliers_weight_is_judged_by_its_own_scale():
    family = Model("y ~ x", AVERAGES, "student_t", precision="n").family
    at = at_of(family, [0.0, np.log(3), np.log(4)], {"y": 6.0, "precision": 9.0})
    assert family.latents[0].formulas(at)[0] == pytest.approx((4 + 1) / (4 + 6**2))


def test_gibbs_sampling_agrees_with_nuts():
    rng = np.random.default_rng(0)
    g, n = rng.integers(120, size=600), 1e3 * np.exp(2 * rng.normal(size=600))
    table = {"g": g, "n": n, "y": rng.normal(rng.normal(size=120)[g], 30 / np.sqrt(n))}
    fit = Model("y ~ 1 + (1 | g)", table, precision="n").fit(random_seed=1, progressbar=False)
    assert "Gibbs" in fit.diagnosis.method
    options = Options(500, 4, seed=1)
    ours, theirs = fit.summary(), pmglm.Fit(fit._spec, sample_fused(fit._spec, options), options).summary()
    assert (abs(ours["mean"] - theirs["mean"]) < 0.15 * theirs["sd"]).all()


def test_many_columns_are_drawn_about_the_weighted_estimate():
    rng = np.random.default_rng(0)
    x, n = rng.normal(size=(900, 205)), np.exp(2 * rng.normal(size=900))
    table = pd.DataFrame(x).add_prefix("x").assign(n=n, y=rng.normal(x[:, 0], 2 / np.sqrt(n)))
    model = Model("y ~ .", table, precision="n", priors={"coefficients": pmglm.Prior("Flat")})
    fit = model.fit(random_seed=1, progressbar=False)
    ours, theirs = fit.summary(), sm.WLS(table.y, sm.add_constant(x), n).fit()
    assert "independent" in fit.diagnosis.method
    assert_allclose((ours["mean"][:-1].to_numpy() - theirs.params) / theirs.bse, 0, atol=0.1)
    assert ours.loc["sigma", "mean"] == pytest.approx(np.sqrt(theirs.scale), rel=0.01)


def test_new_rows_take_their_own_precision_or_else_1():
    fit = Model("y ~ x", AVERAGES, precision="n").fit(random_seed=1, progressbar=False)
    given = fit.predict({"x": [0, 0], "n": [1, 4]})
    widths = given["y_upper"] - given["y_lower"]
    assert widths[0] / widths[1] == pytest.approx(2, rel=0.02)
    with pytest.warns(PmglmWarning, match="precision 1"):
        assert_allclose(fit.predict({"x": [0]}), given[:1])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"precision": "bad"}, r"precision bad is not above 0 in rows 3, 7\."),
        ({"precision": AVERAGES.n}, "precision must be the name of a column"),
        ({"weights": "n"}, "precision= divides a row's variance, as R's weights do"),
        ({"precision": "n", "family": "poisson"}, r"offset\(log\(exposure\)\)"),
        ({"precision": "n", "family": "bernoulli"}, r"prop\(successes, n\)"),
        ({"precision": "n", "family": "beta"}, r"formulas=\{'phi'"),
        ({"precision": "n", "family": "ordinal"}, "pass weights="),
    ],
)
def test_bad_input_is_refused(options, message):
    table = AVERAGES.assign(bad=AVERAGES.n.mask(AVERAGES.index == 3, 0).mask(AVERAGES.index == 7, -1))
    with pytest.raises(PmglmError, match=message):
        Model("y ~ x", table, **options)


def test_other_precisions_are_not_nested():
    with pytest.raises(PmglmError, match="different precisions"):
        pmglm.lrt(Model("y ~ 1", AVERAGES), Model("y ~ x", AVERAGES, precision="n"))
