import numpy as np
import pytest
from scipy import linalg, sparse
from scipy.sparse import csgraph

from pmglm.numerics.sparse import SparseCholesky, solve_by_sets


@pytest.fixture(params=range(5))
def rng(request):
    return np.random.default_rng(request.param)


@pytest.fixture
def matrix(rng):
    links = sparse.random_array((30, 30), density=0.03, rng=rng)
    return sparse.csr_array(csgraph.laplacian(links + links.T) + sparse.diags_array(rng.uniform(0.1, 2, 30)))


def test_the_factor_gives_the_inverse(matrix):
    factor, inverse = SparseCholesky(matrix), np.linalg.inv(matrix.toarray())
    np.testing.assert_allclose(factor.coloured(factor.whitened(np.eye(30))), inverse, atol=1e-12)
    np.testing.assert_allclose(factor.inverse_diagonal(), np.diag(inverse))


def test_sets_are_solved_apart_and_under_their_sums(matrix, rng):
    loads, summed = sparse.random_array((30, 12), density=0.1, rng=rng, format="csr"), 1.0 * (rng.random(30) < 0.7)
    np.testing.assert_allclose(
        (matrix @ solve_by_sets(matrix, loads, None, 360)).toarray(), loads.toarray(), atol=1e-12
    )
    count, sets = csgraph.connected_components(matrix)
    allowed = linalg.null_space(np.equal.outer(np.arange(count), sets) * summed)
    expected = allowed @ np.linalg.solve(allowed.T @ matrix @ allowed, allowed.T @ loads)
    np.testing.assert_allclose(solve_by_sets(matrix, loads, summed, 360).toarray(), expected, atol=1e-12)
    assert solve_by_sets(matrix, loads, None, 29) is None
