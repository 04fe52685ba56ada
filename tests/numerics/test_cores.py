"""BLAS is on one thread while our own threads work, and is then left as it was found."""

import os
import subprocess
import sys

import pytest
import threadpoolctl

from pmglm.numerics.cores import in_parallel, serial_blas


def blas_threads(_=None):
    return {library["num_threads"] for library in threadpoolctl.threadpool_info() if library["user_api"] == "blas"}


@pytest.fixture(autouse=True)
def two_threads():
    if not blas_threads():
        pytest.skip("threadpoolctl cannot set the threads of this BLAS, as of Apple's")
    with threadpoolctl.threadpool_limits(2):
        yield


def test_contexts_may_end_in_the_order_in_which_they_began():
    first, second = serial_blas(), serial_blas()
    first.__enter__()
    second.__enter__()
    assert blas_threads() == {1}
    first.__exit__(None, None, None)
    second.__exit__(None, None, None)
    assert blas_threads() == {2}


def test_the_last_thread_to_leave_need_not_be_the_first_that_came():
    code = """
import threadpoolctl
from concurrent.futures import ThreadPoolExecutor
from pmglm.numerics.cores import serial_blas
with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
    before, contexts = threadpoolctl.threadpool_info(), {one: serial_blas(), other: serial_blas()}
    for thread, context in contexts.items():
        thread.submit(context.__enter__).result()
    for thread, context in contexts.items():
        thread.submit(context.__exit__, None, None, None).result()
    assert threadpoolctl.threadpool_info() == before
"""
    # A new process, because threadpoolctl lets no other thread set a limit inside the fixture's own.
    subprocess.run([sys.executable, "-c", code], env={**os.environ, "OPENBLAS_NUM_THREADS": "2"}, check=True)


def test_a_reader_that_stops_early_holds_nothing():
    results = in_parallel(blas_threads, range(4), cores=2)
    assert [next(results) for _ in range(4)] == [{1}] * 4
    assert blas_threads() == {2}


def test_work_that_fails_holds_nothing():
    with pytest.raises(ZeroDivisionError):
        list(in_parallel(lambda k: 1 / k, range(9), cores=2))
    assert blas_threads() == {2}
