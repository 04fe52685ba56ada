"""Folds on an executor give what they give one after another."""

import pickle
from concurrent.futures import Executor, Future, ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import pmglm
from pmglm.numerics.cores import available_cores, on_executor
from pmglm.posterior.scoring import validation


class Pickling(ThreadPoolExecutor):
    """Tasks travel as they would to another process. Neither machine code nor a pointer can be pickled."""

    def submit(self, *task):
        return super().submit(*pickle.loads(pickle.dumps(task)))


@pytest.fixture(scope="module")
def fit():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=80), "w": rng.integers(4, size=80)})
    data["y"] = rng.poisson(np.exp(data.x / 2))
    return pmglm.Model("y ~ x", data, "poisson", weights="w").fit(random_seed=1, progressbar=False)


@pytest.mark.parametrize("kind", [ThreadPoolExecutor, Pickling])
def test_the_result_is_the_same(fit, kind):
    with kind(2) as executor:
        pd.testing.assert_frame_equal(
            fit.kfold(3, executor=executor).pointwise, fit.kfold(3).pointwise, check_exact=True
        )


def test_problems_and_refusals_of_folds_reach_the_caller(fit, monkeypatch):
    refit = validation.refit_enlarging

    def refuse(*_):
        raise pmglm.PmglmError("No refit.")

    with Pickling(2) as executor:
        monkeypatch.setattr(validation, "refit_enlarging", lambda *given: (*refit(*given)[:2], ["Too coarse."]))
        with pytest.warns(pmglm.PmglmWarning, match="2 of the refits sampled poorly. In the first: Too coarse") as said:
            fit.kfold(2, executor=executor)
        assert said[0].filename == __file__
        monkeypatch.setattr(validation, "refit_enlarging", refuse)
        with pytest.raises(pmglm.PmglmError, match="No refit"):
            fit.kfold(2, executor=executor)


def test_an_interrupt_cancels_the_waiting_folds(fit):
    futures = []

    class Interrupted(Future):
        def result(self):
            raise KeyboardInterrupt

    class Idle(Executor):
        def submit(self, *_):
            futures.append(Interrupted())
            return futures[-1]

    with pytest.raises(KeyboardInterrupt):
        fit.kfold(3, executor=Idle())
    assert [future.cancelled() for future in futures] == [True] * 3


def test_a_task_takes_one_core():
    with ThreadPoolExecutor(1) as executor:
        assert on_executor(lambda _: available_cores(), range(2), executor) == [1, 1]
        assert executor.submit(available_cores).result() == available_cores()


def test_only_an_executor_is_taken(fit):
    with pytest.raises(pmglm.PmglmError, match=r"not int.*client.get_executor"):
        fit.kfold(executor=4)
