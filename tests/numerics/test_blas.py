"""BLAS's thread count, as the user's other threads see it."""

import threading
from concurrent.futures import ThreadPoolExecutor

import dask.array as da
import pytest
from threadpoolctl import ThreadpoolController, threadpool_info, threadpool_limits

from lowfold import PCA
from lowfold.numerics import blas
from lowfold.numerics.parallel import available_threads, threads


def counts():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


@pytest.fixture
def two_threads():
    """Set by a thread that has ended, so that no thread owns the count."""
    if not counts():
        pytest.skip("threadpoolctl cannot see this BLAS")

    def elsewhere(function, *arguments):
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(function, *arguments).result()

    limit = elsewhere(threadpool_limits, 2, "blas")
    yield
    elsewhere(limit.restore_original_limits)


def test_a_thread_restores_the_count_that_another_has_set(two_threads):
    entered, may_leave = threading.Event(), threading.Event()

    def outlast():
        with threads(1):
            entered.set()
            may_leave.wait(20)
            return counts()

    with ThreadPoolExecutor(1) as pool:
        with threads(1):
            later = pool.submit(outlast)
            entered.wait(20)
        may_leave.set()
        assert later.result() == {1}
    assert counts() == {2}


def test_a_threaded_dask_fit_leaves_the_count(two_threads):
    PCA(1).fit(da.random.default_rng(0).normal(size=(40_000, 20), chunks=(2000, 20)))
    assert counts() == {2}


def test_other_threads_can_set_limits_after_a_fit(two_threads, rng):
    def limited():
        with threadpool_limits(1):
            return counts()

    with threads():
        PCA(1).fit(rng.normal(size=(20, 3)))
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(limited).result() == {1}


def test_a_fit_keeps_to_the_users_limit(two_threads):
    with threadpool_limits(1):
        assert available_threads() == 1
        assert counts() == {1}
    assert available_threads() == 2


@pytest.mark.parametrize(
    ("variables", "expected"),
    [({}, 8), ({"OMP_NUM_THREADS": "3"}, 3), ({"VECLIB_MAXIMUM_THREADS": "2"}, 2)],
)
def test_an_unseen_blas_leaves_every_core_in_use(variables, expected, monkeypatch):
    none = ThreadpoolController().select(user_api="absent")
    monkeypatch.setattr(blas, "_libraries", lambda: (none, none))
    monkeypatch.setattr(blas, "cpu_count", lambda: 8)
    for name in "OMP_NUM_THREADS", "VECLIB_MAXIMUM_THREADS":
        monkeypatch.setenv(name, variables.get(name, ""))
    assert available_threads() == expected
