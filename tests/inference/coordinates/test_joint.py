"""What blocks are centred by, where their levels or their formulas are taken together."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, sparse

from pmglm.inference.coordinates import centring, joint
from pmglm.inference.coordinates.centring import Approximation


def test_a_joint_block_is_centred_on_its_mode_given_the_coefficients_before_it(monkeypatch):
    """With one level left alone, nothing is approximate."""
    monkeypatch.setattr(joint, "_LEAST", 4)
    monkeypatch.setattr(joint, "_MOST", 4)
    rng = np.random.default_rng(0)
    x, before, y = rng.normal(size=(20, 5)), rng.normal(size=(20, 2)), rng.normal(size=20)
    prior, a, own = np.array([1, 2, 30, 1, 3.0]), rng.normal(size=2), x.T @ x

    def mode(a):
        return np.linalg.solve(own + np.diag(prior), x.T @ (y - before @ a))

    now = mode(a)
    found = joint.joint_approximation(own, sparse.csr_array(x.T @ before), prior, now, a, prior * now)
    assert found.alone.tolist() == [2]
    moved, b, together = a + np.array([0.7, -1.2]), np.zeros(5), found.together
    r = found.shift - found.cross @ moved
    b[2] = r[2] / (found.information[2, 0, 0] + prior[2])
    b[together] = np.linalg.solve(found.matrix + np.diag(prior[together]), r[together] - found.coupling @ b[[2]])
    assert_allclose(b, mode(moved))


def test_shares_stack_effect_by_effect_and_a_levels_own_sigma_moves_with_its_effects():
    rng, positions = np.random.default_rng(0), np.array([[1, 3, 6], [2, 4, 7]])
    first, second = (
        Approximation(rng.normal(size=(2, k, k)), rng.normal(size=2 * k), sparse.csr_array(rng.normal(size=(2 * k, 8))))
        for k in (2, 1)
    )
    by_level = np.array([[0, 0, 0, 0, 0, 1, 0.5, 0], [0, 0, 0, 0, 0, 1, 0, 2]])
    first = Approximation(first.information, first.shift, first.cross, -2.0, by_level=sparse.csr_array(by_level))
    whole = centring.stacked([first, second], positions)
    assert_allclose(whole.information[1], linalg.block_diag(first.information[1], second.information[1]))
    assert_allclose(
        whole.shift - whole.cross.sum(axis=1), np.hstack([s.shift - s.cross.sum(axis=1) for s in (first, second)])
    )
    assert_allclose(whole.moving, [[0.5], [2]])
    assert_allclose(whole.by_level.toarray(), np.eye(8)[[5, 5]])


def test_only_a_share_of_a_levels_noise_follows_sigma():
    """Its variance goes from 0.3 + 0.7 to 0.3 * 4 + 0.7."""
    data = {"power": -2.0, "reference": np.log(1.5)}
    assert [centring._gain(np.log(3), data | more) for more in ({}, {"share": 0.3})] == pytest.approx([1 / 4, 1 / 1.9])
