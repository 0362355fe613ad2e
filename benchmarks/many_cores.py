"""An estimate of a job's speed on more cores than this machine has. Prints one line of JSON.

Usage: python -m benchmarks.many_cores JOB

The scheduler is replaced by one that runs a region's tasks in turn and times each. On k cores a region would
last as long as its busiest core, with the tasks taken in order. All else is serial. Memory's bandwidth and
the cost of waking threads are left out. Drivers look the scheduler up on import, so this needs a process.
"""

import ctypes
import heapq
import json
import sys
import time

import numpy as np

import instfast
from instfast._native import machine

N_ROWS = 10**7
CORES = (16, 64)
_Task = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_ssize_t, ctypes.c_int)
_CAPSULE_NAME = b"team"  # must outlive the capsule
_regions = []


@ctypes.CFUNCTYPE(None, _Task, ctypes.c_void_p, ctypes.c_ssize_t, ctypes.c_int)
def _timed_in_turn(function, job, n_tasks, n_threads):
    ends = [time.perf_counter()]
    for task in range(n_tasks):
        function(job, task, 0)
        ends.append(time.perf_counter())
    _regions.append((ends, n_threads))


def _replace_scheduler():
    new_capsule = ctypes.pythonapi.PyCapsule_New
    new_capsule.restype = ctypes.py_object
    machine.team = new_capsule(_timed_in_turn, _CAPSULE_NAME, None)


def _makespan(ends, n_threads):
    """The tasks of FTL's scan share out its spans among themselves, so here the first has taken them all."""
    if len(ends) - 1 == n_threads and ends[1] - ends[0] > 0.9 * (ends[-1] - ends[0]):
        return (ends[-1] - ends[0]) / n_threads
    free = [0.0] * n_threads
    for seconds in np.diff(ends):
        heapq.heapreplace(free, free[0] + seconds)
    return max(free)


def estimate(call, n_cores):
    _regions.clear()
    start = time.perf_counter()
    call(n_cores)
    total = time.perf_counter() - start
    serial = total - sum(ends[-1] - ends[0] for ends, _ in _regions)
    return {
        "total": total,
        "serial": serial,
        "regions": len(_regions),
        "tasks": float(np.median([len(ends) - 1 for ends, _ in _regions] or [1])),
        "seconds": serial + sum(_makespan(*region) for region in _regions),
    }


def table(d, dtype):
    """Mixed Laplace sources and a response."""
    rng = np.random.default_rng(0)
    X, mixing = np.empty((N_ROWS, d), dtype), np.eye(d) + rng.normal(size=(d, d)) / d
    for part in np.split(X, 100):
        sources = rng.standard_exponential(part.shape) - rng.standard_exponential(part.shape)
        part[:] = sources @ mixing * (100 if dtype == "int16" else 1)
    y = X[:, 0] + np.tanh(X[:, 1] / 3) + rng.logistic(size=N_ROWS)
    return X, y


def _fitted_ica(X, t):
    return instfast.ICA(method="jade", n_threads=1).fit(X[:20_000]).set_params(n_threads=t)


# Each job's number of columns, their type, and whether arithmetic bounds it, and not memory.
JOBS = {
    "Gramian, d = 8": (8, "float64", False, lambda X, y, t: instfast.Gramian(n_threads=t).update(X)),
    "Gramian, d = 64": (64, "float32", True, lambda X, y, t: instfast.Gramian(n_threads=t).update(X)),
    "Gramian, d = 64, int16": (64, "int16", True, lambda X, y, t: instfast.Gramian(n_threads=t).update(X)),
    "Cumulants, d = 16": (16, "float64", True, lambda X, y, t: instfast.Cumulants(n_threads=t).update(X)),
    "contract, d = 32": (
        *(32, "float64", True),
        lambda X, y, t: instfast.stream.contract(X, np.eye(2, 32), n_threads=t),
    ),
    "monitor, d = 8": (8, "float64", True, lambda X, y, t: instfast.stream.monitor(X, n_threads=t)),
    "FTL, ball": (
        *(8, "float64", False),
        lambda X, y, t: instfast.online.FTL(instfast.online.Ball(8), n_threads=t).run(X),
    ),
    "FTL, Lp ball": (
        *(8, "float64", True),
        lambda X, y, t: instfast.online.FTL(instfast.online.LpBall(8, p=1.5), n_threads=t).run(X),
    ),
    "Hedge": (8, "float64", True, lambda X, y, t: instfast.online.Hedge(8, 1e-3, n_threads=t).run(X)),
    "ICA, d = 16": (16, "float64", True, lambda X, y, t: instfast.ICA(n_threads=t).fit(X)),
    "ICA, d = 16, int16": (16, "int16", True, lambda X, y, t: instfast.ICA(n_threads=t).fit(X)),
    "ICA by JADE": (16, "float64", True, lambda X, y, t: instfast.ICA(method="jade", n_threads=t).fit(X)),
    "ICA.transform": (16, "float64", False, lambda X, y, t: _fitted_ica(X, t).transform(X)),
    "LassoCV": (50, "float32", True, lambda X, y, t: instfast.lasso.LassoCV(n_threads=t).fit(X, y)),
    "GPLMRegressor": (
        12,
        "float64",
        True,
        lambda X, y, t: instfast.GPLMRegressor([1, 2], n_threads=t).fit(X, y),
    ),
    "GPLMClassifier": (
        *(12, "float64", True),
        lambda X, y, t: instfast.GPLMClassifier([1, 2], n_threads=t).fit(X, y > 0),
    ),
}


def main(name):
    _replace_scheduler()
    d, dtype, _, call = JOBS[name]
    X, y = table(d, dtype)
    call(X[:100_000], y[:100_000], 2)  # imports
    found = {k: [estimate(lambda t: call(X, y, t), k) for _ in range(2)] for k in CORES}
    print(json.dumps({k: min(runs, key=lambda run: run["seconds"]) for k, runs in found.items()}))


if __name__ == "__main__":
    main(sys.argv[1])
