"""The helper threads of a call, and the limit on BLAS when fits overlap."""

import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info

from instfast._core import single_threaded_blas
from instfast.online import FTL, Simplex
from instfast.stream import Gramian

X = np.random.default_rng(0).normal(size=(200_000, 12))


def matrix(n_threads, rows=X):
    return Gramian(n_threads=n_threads).update(rows).matrix


def test_teams_that_grow_shrink_and_end_lose_no_task():
    """Many short calls from several threads, some after a pause that ends their team."""
    expected = matrix(1, X[:70_000])

    def calls(seed):
        rng = np.random.default_rng(seed)
        for count in range(150):
            np.testing.assert_array_equal(matrix(int(rng.integers(2, 7)), X[:70_000]), expected)
            time.sleep(0.2 + 0.25 * rng.random() if count % 50 == 25 else 0.002 * (rng.random() < 0.2))

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(calls, range(3)))


def eventually(condition):
    for _ in range(3000):
        if condition():
            return True
        time.sleep(0.01)
    return False


@pytest.mark.skipif(sys.platform != "linux", reason="counts Linux's threads")
def test_helpers_start_for_a_call_and_end_when_idle():
    if any(pool["prefix"] in ("libomp", "libiomp") for pool in threadpool_info()):
        pytest.skip("this OpenMP keeps its threads asleep for the next team")

    def threads():
        return set(os.listdir("/proc/self/task"))

    def call():
        before = threads()
        assert eventually(lambda: matrix(4).size and len(threads() - before) >= 4)
        helpers = threads() - before
        assert eventually(lambda: not helpers & threads())

    with ThreadPoolExecutor(1) as pool:
        pool.submit(call).result()


@pytest.mark.parametrize("main_ends_first", [False, True])
def test_overlapping_limits_hold_in_each_thread_and_are_given_back(main_ends_first):
    """With MKL, or OpenBLAS built on OpenMP, each thread has a limit of its own."""

    def limits():
        return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]

    with single_threaded_blas():  # loads SciPy's library
        if not limits():
            pytest.skip("threadpoolctl cannot see this BLAS, as with Apple's Accelerate")
    with ThreadPoolExecutor(1) as pool:
        before, own, other = (
            (limits(), pool.submit(limits).result()),
            single_threaded_blas(),
            single_threaded_blas(),
        )
        own.__enter__()
        pool.submit(other.__enter__).result()
        assert set(limits()) == set(pool.submit(limits).result()) == {1}
        if main_ends_first:
            own.__exit__(None, None, None)
            assert set(pool.submit(limits).result()) == {1}
        pool.submit(other.__exit__, None, None, None).result()
        if not main_ends_first:
            assert set(limits()) == {1}
            own.__exit__(None, None, None)
        assert (limits(), pool.submit(limits).result()) == before


def test_python_threads_that_share_objects_lose_no_row():
    """Single rows never release the GIL, so only a free-threaded Python tries the locks with them."""
    gramian, leader, row = Gramian(), FTL(Simplex(2)), np.array([[0.0, 1.0]])

    def feed(_):
        for _ in range(300):
            assert gramian.update(row).matrix[1, 1] == 1
            leader.run(row)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(feed, range(4)))
    assert gramian.n_samples == leader.n_rounds == 1200
