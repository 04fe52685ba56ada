"""The Metropolis-Hastings step of the scales, on a density that is known, and the products that it reads."""

import itertools
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, stats

from pmglm import Model
from pmglm.inference.gaussian.products import CrossProducts
from pmglm.inference.gaussian.proposals import Proposal
from pmglm.inference.gaussian.sampler import _Chain
from tests.invented import table


class Normal:
    """A solver for one scale that is Normal(1, 0.5). Its effect is the scale that it last kept."""

    def __init__(self, holds):
        self.turn = SimpleNamespace(moved=np.arange(1), own=np.arange(1), size=1, holds=holds, solver=lambda: self)

    def given(self, effects):
        pass

    def log_density(self, point):
        self.tried = point[0]
        return -2 * (point[0] - 1) ** 2

    def keep(self):
        self.kept = self.tried

    def draw(self, normals):
        normals[:] = self.kept


@pytest.mark.parametrize(("tries", "holds"), [(1, 1), (3, 2)])
def test_a_poor_proposal_still_gives_the_density_and_effects_follow_the_scale_that_was_kept(tries, holds):
    chain = _Chain([Normal(holds).turn], np.zeros(1), np.zeros(1), np.random.default_rng(0))
    sweeps = chain.sweeps([Proposal.around(np.array([0.3]), np.array([[0.7]]))], [tries])
    scales, effects = np.transpose([(chain.point[0], chain.effects[0]) for _ in itertools.islice(sweeps, 8000)])
    assert_allclose(effects, scales)
    assert_allclose(np.quantile(scales, [0.1, 0.5, 0.9]), stats.norm.ppf([0.1, 0.5, 0.9], 1, 0.5), atol=0.05)


def test_cross_products_count_weights_and_precisions_behind_a_known_covariance():
    data = table("gaussian")
    levels, covariance = sorted(set(data.g)), linalg.toeplitz(0.6 ** np.arange(8))
    matrices, formula = (
        {"A": pd.DataFrame(covariance, levels, levels)},
        "y ~ x + offset(z) + (1 | f) + (1 | gr(g, cov=A))",
    )
    products = CrossProducts.of(Model(formula, data, weights="w", precision="t", matrices=matrices)._spec)
    (basis,), x = products.bases.values(), np.vander(data.x, 2, increasing=True)
    g, f = (data[[name]].to_numpy() == np.unique(data[name]) for name in "gf")
    whole = np.column_stack([g @ basis, f, x @ products.root, data.y - data.z - x @ products.centre])
    found = np.block([[products.effects.toarray(), products.edge.T], [products.edge, products.corner]])
    assert_allclose(basis @ basis.T, covariance, atol=1e-12)
    assert_allclose(found, whole.T * (data.w * data.t).to_numpy() @ whole, atol=1e-9)
