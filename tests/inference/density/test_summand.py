"""The expansion of the likelihood in one pass, against statsmodels."""

import numpy as np
import pandas as pd
import statsmodels.api as sm
from numpy.testing import assert_allclose

from pmglm import Model
from pmglm.inference.density import summand
from pmglm.inference.density.likelihood import Coding, Likelihood
from pmglm.inference.density.quadratic import Quadratic


def test_the_gradient_and_hessian_of_columns_groups_and_a_bent_parameter(monkeypatch):
    monkeypatch.setattr(summand, "_BATCH", 70)
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=200), "o": rng.normal(0, 0.3, 200), "y": rng.poisson(3, 200)})
    data = data.assign(g=np.arange(200) % 4, h=rng.integers(3, size=200))
    spec = Model("y ~ x + offset(o) + (0 + x | g) + (1 | h)", data, "negative_binomial")._spec
    likelihood = Likelihood(spec, Coding(centres={"mu": np.zeros(2), "m": np.zeros(1)}), merged=False)
    point = rng.normal(0.2, 0.2, likelihood.size)
    found = Quadratic.of(likelihood.summands, point, likelihood.bends)

    x = np.column_stack([np.ones(200), data.x, np.eye(4)[data.g] * data[["x"]].to_numpy(), np.eye(3)[data.h]])
    theirs = sm.NegativeBinomial(data.y, x, offset=data.o, check_rank=False)
    theirs._transparams = False
    assert_allclose(found.centre, [*point[:-1], np.exp(-point[-1])])  # statsmodels' alpha is 1 / m
    assert_allclose(found.height, theirs.loglike(found.centre))
    assert_allclose(found.slope, theirs.score(found.centre))
    assert_allclose(found.information.toarray(), -theirs.hessian(found.centre), atol=0.01)
