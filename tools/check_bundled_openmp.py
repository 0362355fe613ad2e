"""Check thread limits and fork in an installed wheel, whose renamed libgomp runs beside scikit-learn's."""

import os
import signal
import time
from collections.abc import Callable

os.environ["OMP_NUM_THREADS"] = "2"

import numpy as np
from sklearn.cluster import KMeans
from threadpoolctl import threadpool_info, threadpool_limits

X = np.random.default_rng(0).normal(size=(200_000, 3))


def started_threads(n_threads: int | None) -> int:
    """A call does not wait for its helpers to start, so this keeps calling for a second."""
    import instfast

    before, end = set(os.listdir("/proc/self/task")), time.monotonic() + 1
    while time.monotonic() < end:
        assert instfast.Gramian(n_threads=n_threads).update(X).n_samples == len(X)
    return len(set(os.listdir("/proc/self/task")) - before)


def holds_in_a_fork(condition: Callable[[], bool]) -> bool:
    if child := os.fork():
        return os.waitpid(child, 0)[1] == 0
    signal.alarm(60)
    os._exit(0 if condition() else 1)


def main() -> None:
    KMeans(2, n_init=1, max_iter=2).fit(X)  # starts scikit-learn's threads
    assert holds_in_a_fork(lambda: started_threads(2) == 0), "a child that imports instfast used threads"

    import instfast

    runtimes = [pool["filepath"] for pool in threadpool_info() if pool["user_api"] == "openmp"]
    assert any("instfast.libs" in path for path in runtimes), runtimes
    with threadpool_limits(1, user_api="openmp"):
        assert instfast.build_info()["n_threads"] == 1
        assert started_threads(None) == 0
    assert started_threads(2) == 2, "expected one helper, and the thread that hosts its region"
    assert holds_in_a_fork(lambda: started_threads(2) == 0), "a child of a threaded parent used threads"
    print("thread limits and fork work with", *map(os.path.basename, runtimes))


if __name__ == "__main__":
    main()
