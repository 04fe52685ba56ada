import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import stats
from statsmodels.miscmodels.ordinal_model import OrderedModel

import pmglm
from pmglm import Model, PmglmError
from tests.families.cases import CASES

SNORING = Model("prop(cases, n) ~ snoring", pmglm.datasets.snoring(), "binomial")
LINKS = sm.families.links


@pytest.mark.parametrize(
    ("link", "intercept", "slope", "deviance"),
    [
        ("logit", -3.866248, 0.397337, 2.8089),
        ("probit", -2.060552, 0.187770, 1.8716),
        ("identity", 0.017247, 0.019778, 0.0692),
    ],
)
def test_the_textbook_snoring_fits(link, intercept, slope, deviance):
    mle = SNORING.replace(link=link).mle()
    assert list(mle.coef) == pytest.approx([intercept, slope], abs=1e-6)
    assert (mle.deviance, mle.null_deviance, mle.df_resid) == pytest.approx((deviance, 65.9045, 2), abs=5e-5)
    assert mle.goodness_of_fit.p_value == pytest.approx(np.exp(-deviance / 2), abs=1e-4)


@pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.DomainWarning")
@pytest.mark.parametrize(
    ("name", "link", "theirs"),
    [
        ("bernoulli", "logit", sm.families.Binomial()),
        ("bernoulli", "probit", sm.families.Binomial(LINKS.Probit())),
        ("bernoulli", "cloglog", sm.families.Binomial(LINKS.CLogLog())),
        ("bernoulli", "cauchit", sm.families.Binomial(LINKS.Cauchy())),
        ("poisson", "log", sm.families.Poisson()),
        ("poisson", "sqrt", sm.families.Poisson(LINKS.Sqrt())),
        ("gaussian", "identity", sm.families.Gaussian()),
        ("gamma", "log", sm.families.Gamma(LINKS.Log())),
        ("inverse_gaussian", "log", sm.families.InverseGaussian(LINKS.Log())),
    ],
)
def test_against_statsmodels_with_weights_and_an_offset(name, link, theirs):
    data = CASES[name](rows=300)["data"].assign(w=[1, 2, 3] * 100, o=np.linspace(0, 0.3, 300))
    ours = Model("y ~ f + x + offset(o)", data, name, link, weights="w").mle()
    rows = data.loc[data.index.repeat(data.w)].reset_index()
    other, null = (smf.glm(f, rows, family=theirs, offset=rows.o).fit(tol=1e-12) for f in ("y ~ f + x", "y ~ 1"))
    np.testing.assert_allclose(ours.coef[:4], other.params, atol=1e-5)
    assert (ours.deviance, ours.null_deviance, ours.df_resid) == pytest.approx((other.deviance, null.deviance, 596))
    if len(ours.coef) == 4:
        np.testing.assert_allclose(
            ours.cov, np.linalg.inv(-other.model.hessian(other.params, observed=True)), atol=1e-7
        )
        assert ours.aic == pytest.approx(other.aic)
    assert ours.goodness_of_fit is None


def test_the_null_model_of_a_formula_with_no_intercept_has_none():
    data = CASES["gaussian"]()["data"]
    assert Model("y ~ 0 + x", data).mle().null_deviance == pytest.approx(np.sum(data.y**2))


def test_the_latent_probit_takes_grouped_rows_too():
    grouped = SNORING.replace(family=pmglm.families.LatentProbit())
    assert grouped.mle().coef.equals(SNORING.replace(link="probit").mle().coef)


def test_other_families_against_statsmodels():
    def both(name, kind, intercept=True, y=lambda y: y, **options):
        arguments = CASES[name](rows=400) | {"formula": "y ~ x"}
        data = arguments["data"]
        x = sm.add_constant(data[["x"]]) if intercept else data[["x"]]
        return Model(**arguments).mle(), kind(y(data.y), x, **options).fit(
            method="bfgs", gtol=1e-8, maxiter=500, disp=0
        )

    ours, other = both("negative_binomial", sm.NegativeBinomial)
    assert [*ours.coef[:2], 1 / ours.coef["m"], *ours.se[:2]] == pytest.approx(
        [*other.params, *other.bse[:2]], rel=1e-4
    )
    assert ours.se["m"] == pytest.approx(other.bse["alpha"] * ours.coef["m"] ** 2, rel=1e-3)
    for pair in (
        (ours, other),
        both("zero_inflated_poisson", sm.ZeroInflatedPoisson),
        both("categorical", sm.MNLogit),
        both("ordinal", OrderedModel, intercept=False, distr="logit"),
    ):
        assert pair[0].loglik == pytest.approx(pair[1].llf, abs=1e-6)


@pytest.mark.parametrize("name", CASES)
def test_every_family_has_a_maximum_near_its_posterior(name):
    model = Model(**CASES[name](rows=1500))
    mle, table = model.mle(), model.fit(random_seed=0, progressbar=False).summary()
    assert np.all(abs(mle.coef - table["mean"]) < 0.6 * table["sd"])
    np.testing.assert_allclose(mle.se, table["sd"], rtol=0.25)
    assert 0 < mle.deviance < mle.null_deviance
    assert np.all(mle.summary()["lower"] < mle.coef)
    assert "Deviance" in repr(mle)


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_units_and_nearly_collinear_columns_cost_no_digits(scale):
    rng = np.random.default_rng(0)
    year = rng.integers(1990, 2025, 500) * 1.0
    data = {"y": rng.poisson(np.exp((year - 2000) ** 2 / 400)), "t": year * scale, "c": year - 2007}
    raw, centred = (Model(f"y ~ {x} + I({x}**2)", data, "poisson").mle() for x in "tc")
    assert raw.loglik == pytest.approx(centred.loglik, abs=1e-6)
    assert raw.se.iloc[2] * scale**2 == pytest.approx(centred.se.iloc[2], rel=1e-3)


@pytest.mark.parametrize(
    ("formula", "data", "family", "reason"),
    [
        ("y ~ x", {"y": [0, 0, 1, 1], "x": [1, 2, 3, 4]}, "bernoulli", "separated.*x"),
        ("y ~ g", {"y": [0, 0, 1, 3], "g": list("aabb")}, "poisson", r"separated.*g\[b\]"),
        ("y ~ g", {"y": [2, 3, 1, 1], "g": list("aabb")}, "zero_truncated_poisson", r"separated.*g\[b\]"),
        ("y ~ g", {"y": [0, 2, 3, 0, 1, 1], "g": list("aaabbb")}, "hurdle_poisson", r"separated.*g\[b\]"),
        ("y ~ x", {"y": [2, 4, 6, 8], "x": [1, 2, 3, 4]}, "gaussian", ""),
        ("y ~ x", {"y": [0, 0, 1, 1, 2, 2], "x": range(6)}, "ordinal", ""),
        ("y ~ x + z + w", {"y": [1, 2], "x": [1, 3], "z": [2, 1], "w": [7, 9]}, "poisson", "more coefficients"),
    ],
)
def test_where_no_maximum_exists(formula, data, family, reason):
    with pytest.raises(PmglmError, match=f"No maximum-likelihood estimate exists.*{reason}"):
        Model(formula, data, family).mle()


@pytest.mark.parametrize(
    ("family", "name", "end"), [("negative_binomial", "m", np.inf), ("zero_inflated_poisson", "pi", 1)]
)
def test_a_parameter_at_the_end_of_its_range(family, name, end):
    rng = np.random.default_rng(0)
    poisson = Model("y ~ x", {"y": 1 + rng.binomial(5, 0.5, 100), "x": rng.normal(size=100)}, "poisson")
    wider, simple = poisson.replace(family=family), poisson.mle()
    mle = wider.mle()
    assert mle.coef[name] == end
    assert np.isnan(mle.se[name])
    assert [*mle.coef[:2], *mle.se[:2]] == pytest.approx([*simple.coef, *simple.se], rel=1e-4)
    assert "this is the poisson model" in repr(mle)
    assert pmglm.lrt(poisson, wider).p_value == pytest.approx(1, abs=1e-3)


def test_a_maximum_on_a_constraint():
    mle = Model("prop(c, n) ~ x", {"c": [0, 1, 9], "n": [50, 20, 20], "x": [0, 1, 2]}, "binomial", "identity").mle()
    slopes = np.linspace(0.01, 0.49, 100_001)
    profile = stats.binom.logpmf(1, 20, slopes) + stats.binom.logpmf(9, 20, 2 * slopes)
    assert [*mle.coef, mle.loglik] == pytest.approx([0, slopes[profile.argmax()], profile.max()], abs=1e-5)
    assert mle.se.isna().all()


def test_the_likelihood_ratio_test():
    test = pmglm.lrt(SNORING.replace(formula="prop(cases, n) ~ 1"), SNORING)
    assert (test.statistic, test.df) == pytest.approx((65.9045 - 2.8089, 1), abs=1e-4)
    assert test.p_value == pytest.approx(stats.chi2.sf(test.statistic, 1))
    saturated = pmglm.lrt(SNORING.replace(formula="prop(cases, n) ~ C(snoring)"), SNORING)
    assert (saturated.statistic, saturated.df) == pytest.approx((2.8089, 2), abs=1e-4)


def test_the_boundary_mixture():
    wider = Model(**CASES["negative_binomial"]())
    test = pmglm.lrt(wider.replace(family="poisson"), wider)
    assert test.boundary
    assert test.p_value == pytest.approx(stats.chi2.sf(test.statistic, 1) / 2)


def test_the_boundary_mixture_with_a_slope_added_too():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"z": rng.normal(size=120), "y": rng.negative_binomial(6, 0.6, 120)})
    statistic = 2 * (smf.negativebinomial("y ~ z", data).fit(disp=0).llf - smf.poisson("y ~ 1", data).fit(disp=0).llf)
    test = pmglm.lrt(Model("y ~ 1", data, "poisson"), Model("y ~ z", data, "negative_binomial"))
    assert test.p_value == pytest.approx(stats.chi2.sf(statistic, [1, 2]).mean(), rel=1e-3, abs=0)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"formula": "y ~ I(x**2)"}, "cannot reproduce"),
        ({"formula": "y ~ x + offset(log(n))"}, "offset"),
        ({"formula": "y ~ x", "link": "sqrt"}, "link"),
        ({"formula": "y ~ x", "family": "hurdle_poisson"}, "not nested"),
        ({"formula": "n ~ x"}, "same response"),
        ({"formula": "y ~ x", "data": CASES["poisson"]()["data"][1:]}, "same rows"),
        ({"formula": "y ~ f + I(2 * x)"}, "same model"),
    ],
)
def test_unlike_models_are_refused(changes, reason):
    model = Model("y ~ x + f", pd.DataFrame(CASES["poisson"]()["data"]), "poisson")
    with pytest.raises(PmglmError, match=reason):
        pmglm.lrt(model.replace(**changes), model)
