"""Every kernel and estimator beside a busy process on each core, and an estimate of it on many cores."""

import functools
import json
import os
import subprocess
import sys
import time

import numpy as np
import pytest

from benchmarks.many_cores import JOBS
from benchmarks.timing import verdict
from instfast import ICA, GPLMClassifier, GPLMRegressor
from instfast.lasso import LassoCV
from instfast.online import FTL, FTRL, ABProd, Ball, Hedge
from instfast.stream import Cumulants, Gramian, contract, monitor


@functools.cache
def rows():
    rng = np.random.default_rng(0)
    X = rng.laplace(size=(10**6, 8))
    return X, X[:, 0] + np.tanh(X[:, 1] / 3) + rng.logistic(size=len(X))


CASES = {
    "Gramian": lambda X, y, t: Gramian(n_threads=t).update(X),
    "Gramian, 25 chunks": lambda X, y, t: Gramian(n_threads=t).update(np.split(X, 25)),
    "Cumulants": lambda X, y, t: Cumulants(n_threads=t).update(X),
    "Cumulants, 50 chunks": lambda X, y, t: Cumulants(n_threads=t).update(np.split(X, 50)),
    "contract": lambda X, y, t: contract(X, np.eye(2, 8), n_threads=t),
    "monitor": lambda X, y, t: monitor(X, every=10, n_threads=t),
    "FTL": lambda X, y, t: FTL(Ball(8), n_threads=t).run(X),
    "FTL, 25 chunks": lambda X, y, t: FTL(Ball(8), n_threads=t).run(np.split(X, 25)),
    "Hedge": lambda X, y, t: Hedge(8, 0.1, n_threads=t).run(X),
    "ABProd": lambda X, y, t: ABProd(FTRL(Ball(8), max_norm=30), FTL(Ball(8)), loss_range=60).run(
        X, n_threads=t
    ),
    "ICA": lambda X, y, t: ICA(n_threads=t).fit(X),
    "LassoCV": lambda X, y, t: LassoCV(n_threads=t).fit(X, y),
    "GPLMRegressor": lambda X, y, t: GPLMRegressor(1, n_threads=t).fit(X, y),
    "GPLMClassifier": lambda X, y, t: GPLMClassifier(1, n_threads=t).fit(X[:200_000], y[:200_000] > 0),
}


@pytest.fixture
def busy_cores():
    spin = "import time\nprint(flush=True)\nend = time.time() + 120\nwhile time.time() < end: pass"
    busy = [
        subprocess.Popen([sys.executable, "-c", spin], stdout=subprocess.PIPE) for _ in range(os.cpu_count())
    ]
    for process in busy:
        process.stdout.readline()
    yield
    for process in busy:
        process.kill()
        process.communicate()


@pytest.mark.usefixtures("busy_cores")
@pytest.mark.parametrize("name", CASES)
def test_busy_cores(report, name):
    """Delays are the point here, so this takes mean times and not the best."""
    seconds = {1: [], None: []}
    for n_threads in [1, None] * 3:
        start, count = time.perf_counter(), 0
        while time.perf_counter() < start + 0.4:
            CASES[name](*rows(), n_threads)
            count += 1
        seconds[n_threads].append((time.perf_counter() - start) / count)
    ratio = float(np.median(seconds[None]) / np.median(seconds[1]))
    report(f"busy cores, {name:<24} {ratio:5.2f}× the time of one thread  {verdict(ratio, None, 1.5)}")


@pytest.mark.parametrize("name", JOBS)
def test_many_cores(report, name):
    command = [sys.executable, "-m", "benchmarks.many_cores", name]
    found = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    few, many = found["16"], found["64"]
    gains = [run["total"] / run["seconds"] for run in (few, many)]
    report(
        f"estimate, {name:<24}{few['total']:6.2f} s, {few['serial']:6.3f} s serial, "
        f"{few['regions']:5} regions of {few['tasks']:4.0f} tasks: "
        f"{gains[0]:4.1f}× on 16 cores, {gains[1]:4.1f}× on 64  "
        + (verdict(gains[0], 10) if JOBS[name][2] else "bound by memory")
    )
