"""Weights, precisions and matrices reach the model by every way of making one."""

import numpy as np
import pandas as pd
import pymc as pm
from numpy.testing import assert_allclose
from scipy import linalg

import pmglm
from tests.invented import invented, table


def test_into_a_users_graph_a_replaced_model_and_a_loaded_fits_model(tmp_path):
    data, formula = table("gaussian"), "y ~ x + (1 | gr(f, cov=A))"
    covariance = pd.DataFrame(linalg.toeplitz([1, 0.6, 0.2]), list("abc"), list("abc"))
    arguments = {"weights": "w", "precision": "t", "matrices": {"A": covariance}, "priors": {"x": 0.7}}
    model = pmglm.Model(formula, data, **arguments)
    invented(model).save(tmp_path / "fit.nc")
    with pm.Model():
        embedded = pmglm.regression("r", formula, data, **arguments)
    for other in (embedded, model.replace(), pmglm.load(tmp_path / "fit.nc").model.replace()):
        spec, (block,) = other._spec, other._spec.blocks
        assert_allclose([spec.weights, spec.data["precision"]], np.array([data.w, data.t]))
        assert_allclose(block.mixing @ block.mixing.T, covariance)
        assert spec.fixed == {"x": 0.7}
