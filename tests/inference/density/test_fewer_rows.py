"""Few rows that stand for many have the sums of all of them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from pmglm import Model
from pmglm.inference.density.likelihood import Coding, Likelihood
from pmglm.inference.density.normaliser import _condensed
from pmglm.inference.density.reduction import reduced_rows
from tests.invented import table


def test_condensed_nodes_sum_any_polynomial_in_log_y():
    data = table("gamma").sort_values("y")
    nodes, weights = _condensed(data.y.to_numpy(), data.w.to_numpy(float), 7)
    assert_allclose(weights @ np.vander(np.log(nodes), 7), data.w.to_numpy() @ np.vander(np.log(data.y), 7))


@pytest.mark.parametrize("known", [False, True])
def test_a_triangle_has_the_likelihood_of_rows_with_weights_and_unequal_variances(known):
    data = table("gaussian")
    left, more = ("se(y, t)", {}) if known else ("y", {"precision": "t"})
    spec = Model(f"{left} ~ x + offset(z)", data, weights="w", **more)._spec
    few = reduced_rows(spec)
    assert len(few) == 3
    for b, sigma in (([0.2, -0.5], 0.7), ([1.0, 2.0], 3.0)):
        etas = dict(zip((part.name for part in spec.parts), [few.predictors[0].x @ b, np.log(sigma)], strict=False))
        right = stats.norm.logpdf(data.y, b[0] + b[1] * data.x + data.z, data.t if known else sigma / data.t**0.5)
        assert few.weights @ spec.family.log_density(spec.at(etas, few.data)) == pytest.approx(data.w @ right)


def test_a_series_is_summed_by_the_weights_of_its_rows_and_condensed_within_its_stated_error():
    data = table("tweedie", 60).assign(y=lambda rows: rows.y.round(1))
    spec, points = Model("y ~ x", data, "tweedie", weights="w")._spec, np.array([[0, 0, 0.2, -0.3], [0, 0, -1, 0.5]])
    (whole, few), (_, term) = (Likelihood(spec, Coding(nodes)).normaliser for nodes in (None, 6)), spec.family.split()
    etas = [dict(zip((part.name for part in spec.parts), point[1:], strict=True)) for point in points]
    right = [data.w @ term.log_density(spec.at(each, spec.data)) for each in etas]
    assert (whole.condensed, few.condensed) == (False, True)
    assert_allclose(whole.tiles.heights(points[:, 2:]), right)
    assert_allclose(few.errors(points), few.tiles.heights(points[:, 2:]) - right, atol=1e-8)
    assert abs(few.errors(points)).max() < 0.5
