import numpy as np
import pytest
from numpy.testing import assert_allclose

import pmglm
from tests.families.cases import CASES

MODELS = CASES | {
    "groups": lambda: CASES["negative_binomial"]() | {"formula": "y ~ f + x + (1 + x || g)"},
    "ordinal groups": lambda: CASES["ordinal"]() | {"formula": "y ~ x + f + (1 | g)"},
    "scale groups": lambda: CASES["lognormal"]() | {"formulas": {"sigma": "~ x + (1 | g)"}},
    "smooth": lambda: CASES["gamma"]() | {"formula": "y ~ s(x) + f"},
    "horseshoe": lambda: CASES["bernoulli"]() | {"priors": {"f": pmglm.Horseshoe()}},
}


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("name", MODELS)
def test_every_method(fitted, name):
    case = MODELS[name]()
    fit, new = fitted(**case), case["data"].head(6)
    found, y = fit.predict(new.drop(columns="y")), fit.draws("response", new.loc[new.index.repeat(5)])
    categories = y.attrs.get("categories")
    if "category" in y.dims:  # rows that lack their counts are one trial each, whose category this finds
        single = fit.draws("response", new.drop(columns="y").loc[new.index.repeat(5)])
        categories, y = list(y.category.values), single.argmax("category")
    y = y.values.reshape(-1, 6, 5).transpose(1, 0, 2).reshape(6, -1)
    assert_allclose(found, fit.predict().head(6))
    if categories:
        shares = np.stack([(y == code).mean(axis=1) for code in range(len(categories))], axis=1)
        assert_allclose(found["mean"][categories], shares, atol=0.02)
        assert abs(fit.effects("x")["mean"].sum()) < 1e-9
    else:
        assert (abs(found["mean"] - y.mean(axis=1)) < 5 * y.std(axis=1) / np.sqrt(y.shape[1])).all()
        for end, p in ((found[["y_lower"]].values, 0.025), (found[["y_upper"]].values, 0.975)):
            assert ((y <= end).mean(axis=1) > p - 0.01).all()
            assert ((y < end).mean(axis=1) < p + 0.01).all()
        assert fit.effects("x")["mean"].item() > 0
    assert np.isfinite(fit.effects("f", at={"x": 0}, groups="average", draws=50)).all(axis=None)
    assert np.isfinite(fit.means(by="f", draws=50)).all(axis=None)
    family = pmglm.Model(**case).family
    for quantity in ("eta", "log_likelihood", *(latent.name for latent in family.latents)):
        values = fit.draws(quantity, new, draws=20)
        assert values.shape[:3] == (1, 20, 6)
        assert np.isfinite(values).all()
    assert fit.plot_effect("x").get_xlabel() == "x"
    assert fit.plot_effect("f", "link").get_ylabel().startswith("linear predictor")
    assert fit.plot_forest(kind="coefficients").get_xlabel().startswith("coefficient")
