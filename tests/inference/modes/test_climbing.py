"""The pieces of the search for modes, on functions whose peaks are known."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

from pmglm import Model
from pmglm.inference.coordinates.target import Target
from pmglm.inference.modes import starts, weighing, within_levels
from pmglm.inference.modes.climb import Peak, climb, holding, summit
from pmglm.inference.modes.mode import Mode, _tether, find_mode
from tests.invented import table

ROOT = np.array([[2.0, 0, 0], [-1, 0.5, 0], [0.7, 0.3, 0.1]])
COVARIANCE, CENTRE = ROOT @ ROOT.T, np.array([1.0, -2, 3])


def normal(x):
    slope = np.linalg.solve(COVARIANCE, CENTRE - x)
    return 4 + slope @ (x - CENTRE) / 2, slope


@pytest.mark.parametrize("precise", [False, True])
def test_the_summit_of_a_normal_has_its_covariance_and_its_mass(precise):
    peak = summit(normal, np.zeros(3), np.eye(3), 1e-12, precise)
    assert peak.settled
    assert_allclose([peak.point, *(peak.root @ peak.root.T)], [CENTRE, *COVARIANCE], atol=1e-5)
    assert peak.log_mass == pytest.approx(4 + np.log(2 * 0.5 * 0.1), abs=1e-5)


def test_a_climb_takes_the_steps_of_bfgs():
    """Nocedal and Wright's equations 7.19 and 7.20, with dense matrices."""
    precisions = np.array([0.5, 1, 1.6])

    def objective(x):
        return -precisions @ (x - CENTRE) ** 2 / 2, precisions * (CENTRE - x)

    point, moves, inverse = np.zeros(3), [], np.eye(3)
    for _ in range(4):
        moves.append(inverse @ objective(point)[1])
        point, change = point + moves[-1], precisions * moves[-1]
        inverse = np.eye(3) * (moves[-1] @ change) / (change @ change)
        for move in moves:
            product = move @ (precisions * move)
            v = np.eye(3) - np.outer(precisions * move, move) / product
            inverse = v.T @ inverse @ v + np.outer(move, move) / product
    assert_allclose(climb(objective, np.zeros(3), np.eye(3), 1e-12, steps=4).point, point, rtol=1e-10)


def test_a_held_coordinate_leaves_the_conditional_covariance():
    given = holding(ROOT, [1])
    assert_allclose(given @ given.T, COVARIANCE - np.outer(COVARIANCE[1], COVARIANCE[1]) / COVARIANCE[1, 1], atol=1e-12)


def test_two_modes_share_a_fence_as_many_sds_from_each():
    modes = [Mode(Peak(np.zeros(3), 0.0, np.eye(3)), {}), Mode(Peak(CENTRE, 0.0, ROOT), {})]
    target = SimpleNamespace(named=3, head=3)
    planes = [np.append(*weighing.fences(target, mode, modes)) for mode in modes]
    assert_allclose(planes[0], -planes[1])
    first, second = (
        plane @ [*mode.peak.point, 1] / np.linalg.norm(plane[:3] @ mode.peak.root)
        for plane, mode in zip(planes, modes, strict=True)
    )
    assert 0 < first == pytest.approx(second)


def test_the_modes_shares_and_how_far_their_errors_move_them():
    shares, error = weighing.shares([weighing.Mass(np.log(3), 0.2), weighing.Mass(0.0, 0.1)])
    assert [*shares, error] == pytest.approx([0.75, 0.25, 0.75 - special.expit(np.log(3) - 0.2)])


def test_a_far_peak_of_one_level_has_its_share():
    z = within_levels._DISTANCES[:40]
    profile = np.logaddexp(-(z**2) / 2, np.log(0.25 / 3) - ((z - 25) / 3) ** 2 / 2)
    ((level, distance, share),) = within_levels._far_peaks(np.column_stack([-(z**2) / 2, profile]))
    assert (level, distance, share) == (1, pytest.approx(25, abs=1), pytest.approx(0.2, abs=0.005))


def test_a_trimmed_start_fits_the_rows_of_lowest_score():
    data = table("poisson")
    target = Target(Model("y ~ 1", data, "poisson", weights="w")._spec, priors=False)
    (start,) = starts._trimmed(target, find_mode(target, 1), data.t.to_numpy(), 0.5)
    kept = data[data.t <= data.t[data.w > 0].median()]
    assert np.exp(start.point[0]) == pytest.approx(np.average(kept.y, weights=kept.w), rel=0.01)


def test_a_tether_is_a_normal_around_the_start():
    target = SimpleNamespace(start=np.array([0.0, 1, 2]), steps=np.array([1, 0.5, 1]))
    height, slope = _tether(target, normal, [1])(CENTRE)
    assert [height, *slope] == pytest.approx([4 - 3**2 / 0.25 / 2, 0, 3 / 0.25, 0])
