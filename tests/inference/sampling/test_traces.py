"""What is kept of a run, and what follows a poor one."""

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter

from pmglm import Model
from pmglm.inference.coordinates.target import Target
from pmglm.inference.diagnosis.mixing import Mixing, mixing
from pmglm.inference.diagnosis.report import Diagnosis
from pmglm.inference.modes.mode import find_mode
from pmglm.inference.sampling import fused, nuts, settings
from pmglm.inference.sampling.options import Options
from pmglm.inference.sampling.retries import Trace, is_good_enough, until_sound
from pmglm.inference.sampling.through_pymc import trace_of
from pmglm.progress import Progress

SPEC = Model("y ~ 1", {"y": [1, 4, 2]}, "poisson")._spec


@pytest.fixture(scope="module")
def chains():
    target = Target(Model("y ~ x", {"y": [1, 4, 2, 9], "x": [0, 1, 2, 3]}, "poisson")._spec)
    return fused._Chains(target, find_mode(target, 1), 1, np.random.default_rng(0))


def test_a_thinned_draw_of_nuts_has_diverged_if_any_since_the_last_did(chains):
    options = {"tune": 20, "draws": 120, "chains": 1, "seed": 1, "maxdepth": 5, "target_accept": 0.02}
    (cells, _, every), (thinned, _, some) = (
        nuts.run_chains(chains.density, chains._start, Progress(False), thin=thin, **options) for thin in (1, 3)
    )
    assert 0 < every["diverging"].mean() < some["diverging"].mean()
    assert_array_equal(thinned, cells[:, 2::3])
    assert_array_equal(some["lp"], every["lp"][:, 2::3])
    assert_array_equal(some["diverging"], every["diverging"].reshape(1, -1, 3).any(axis=2))


def test_so_has_one_of_pymcs():
    order, dims = np.arange(12.0).reshape(2, 6), ("chain", "draw")
    posterior = xr.Dataset({"beta": ((*dims, "coef"), order[..., None]), "u": (dims, -order)})
    statistics = xr.Dataset({"diverging": (dims, order == 3), "logp": (dims, 2 * order)})
    trace = trace_of(SPEC, xr.DataTree.from_dict({"posterior": posterior, "sample_stats": statistics}), ["u"], 3)
    assert_array_equal([trace.cells[..., 0], -trace.others["u"], trace.statistics["lp"] / 2], [[[2, 5], [8, 11]]] * 3)
    assert trace.statistics["diverging"].tolist() == [[False, True], [False, False]]


def test_the_whitening_moves_to_the_draws_as_far_as_they_can_be_trusted(chains):
    head, before = np.random.default_rng(0).normal(1, [0.2, 0.1], (2, 50, 2)), chains.whitening.root
    chains.refit(Trace(head, {}, {"head": head}), ess=12)
    root, head = chains.whitening.root, head.reshape(-1, 2)
    assert_allclose(chains.whitening.centre, head.mean(axis=0))
    assert_allclose(root @ root.T, 0.75 * np.cov(head.T, ddof=0) + 0.25 * before @ before.T)


def test_a_slow_run_goes_on_thinned_and_ends_with_the_draws_asked_for():
    rng, runs = np.random.default_rng(0), []

    def run(setting, draws):
        chain = lfilter([1], [1, -0.85], rng.normal(size=(4, draws * setting.thin)))[:, :: setting.thin, None]
        runs.append((setting.thin, chain))
        never = np.zeros((4, draws), bool)
        return Trace(chain, {"diverging": never, "reached_max_treedepth": never}, {})

    trace, diagnosis = until_sound(SPEC, run, [settings.PLAIN, settings.CAREFUL], Options(), Progress(False))
    (_, first), (thin, second) = runs
    assert thin == np.ceil(1000 / mixing(first)[:2].min())
    assert trace.cells.shape == (4, 1000, 1)
    assert_array_equal(trace.cells, np.concatenate([first[:, thin - 1 :: thin], second], axis=1))
    assert not diagnosis.problems


@pytest.mark.parametrize(
    ("bulk", "tail", "r_hat", "words"),
    [(401, 401, 1.009, ""), (399, 900, 1, "too few"), (900, 399, 1, "too few"), (900, 900, 1.011, "disagree")],
)
def test_the_limits_of_a_sound_run(bulk, tail, r_hat, words):
    table = np.array([[2000, bulk], [2000, tail], [1, r_hat]])
    diagnosis = Diagnosis(("fine", "doubtful"), Mixing([np.zeros((4, 1000, 2))], np.arange(2), table), 0, 4, 1000, "")
    assert [words in text and "doubtful" in text and "fine" not in text for text in diagnosis.problems] == [
        True
    ] * bool(words)
    assert is_good_enough(diagnosis) == (not words)
    assert not is_good_enough(diagnosis, least_share=0.25)
    assert diagnosis.slowest == "doubtful"


def test_statistics_that_are_asked_for_later_are_of_the_right_elements():
    draws = np.random.default_rng(0).normal(size=(2, 20, 1100))
    lazy = Mixing(np.split(draws, [3, 700], axis=2), np.arange(3))
    assert_allclose(lazy.of(np.array([699, 2, 700])), mixing(draws[:, :, [699, 2, 700]]))
    assert_allclose(lazy.of(), mixing(draws))


def test_only_a_density_that_is_normal_in_its_tails_too_is_near_normal():
    class Density:
        size = 2

        def __init__(self, extra):
            self.extra = extra

        def __call__(self, z):
            return self.extra(z) - z @ z / 2, None

    extras = [lambda z: 7, lambda z: z[0] / 2, lambda z: 2.0 * (z[1] < -3.9)]
    assert [settings.is_near_normal(Density(extra)) for extra in extras] == [True, False, False]
