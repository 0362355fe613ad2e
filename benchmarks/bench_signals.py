"""The longest that Ctrl-C would wait, for every kernel at a small size and at its largest.

A timer raises a signal every 2 ms, and the handler notes when Python gets to run it. A call that is
still going after its allowance is interrupted.
"""

import contextlib
import signal
import time
import warnings
from functools import partial

import numpy as np
import pytest

from instfast import ICA, Cumulants, GPLMRegressor, Gramian, Lasso, online
from instfast._native import jacobi
from instfast.gplm import Kernel, Spline
from instfast.stream import contract, monitor

TARGET = 0.2
LONG = 10**9
# At their largest, these reach their longest step only after seconds.
SLOW_TO_START = ("GPLM", "Gramian", "precise", "eigenvalues", "tensor", "monitor", "Lasso")


def longest_gap(call, seconds):
    times = [time.perf_counter()]

    def note(*_):
        times.append(time.perf_counter())
        if times[-1] - times[0] > seconds:
            signal.signal(signal.SIGALRM, lambda *_: None)
            raise KeyboardInterrupt

    previous = signal.signal(signal.SIGALRM, note)
    try:
        with contextlib.suppress(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.002, 0.002)
            call()
            note()
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
    return np.diff(times).max()


def rows(n, d):
    """Overlapping windows of one random series: varied rows in the memory of one column."""
    return np.lib.stride_tricks.sliding_window_view(np.random.default_rng(0).laplace(size=n + d - 1), d)


def same_rows(d):
    return np.broadcast_to(rows(1, d), (LONG, d))


def ellipsoid(d):
    return online.Ellipsoid(np.eye(d) + np.ones((d, d)) / d)


def polytope(n_vertices, d):
    return online.Polytope(np.random.default_rng(1).normal(size=(n_vertices, d)))


def kernel_model(n_centres):
    return GPLMRegressor(Kernel([0, 1], centers=rows(n_centres, 2), length_scale=0.1, penalty=1.0))


def fit(model, n, d):
    return partial(model.fit, rows(n, d), np.sin(np.arange(n)))


SETS = {
    "ball, d = 4": lambda: online.Ball(4),
    "simplex, d = 1000": lambda: online.Simplex(1000),
    "ℓ₃ ball, d = 16": lambda: online.LpBall(16, 3),
    "ellipsoid, d = 2048": lambda: ellipsoid(2048),
    "10000 vertices, d = 3": lambda: polytope(10_000, 3),
    "1000 vertices, d = 64": lambda: polytope(1000, 64),
}

# Each makes the call to be watched.
CASES = {
    "Gramian, weighted": lambda: partial(Gramian().update, same_rows(1), None, np.broadcast_to(1.0, LONG)),
    "Jacobi, d = 128": lambda: partial(jacobi.diagonalise, rows(8256, 1024).copy(), 128, 0.0, 0.0, 99),
    "contract, d = 4": lambda: partial(contract, same_rows(4), np.eye(4)),
    "contract, d = 512": lambda: partial(contract, same_rows(512), rows(16, 512)),
    "ICA, d = 64": lambda: partial(ICA(method="likelihood").fit, rows(10**6, 64)),
    "Lasso, d = 1000": lambda: fit(Lasso(1e-4), 5000, 1000),
    "GPLM, a spline": lambda: fit(GPLMRegressor(Spline(0), loss="huber"), 10**7, 4),
    "combiner": lambda: partial(online.ForecastCombiner().update, same_rows(4), np.broadcast_to(1.0, LONG)),
    "fixed share": lambda: partial(
        online.ForecastCombiner("fixed_share").update, rows(10**6, 16), np.zeros(10**6)
    ),
    "combiner, 1e5 series": lambda: partial(
        online.ForecastCombiner().update, rows(10**7, 4), np.zeros(10**7), by=np.arange(10**7) % 10**5
    ),
    "QuantileTracker": lambda: partial(
        online.QuantileTracker([0.1, 0.9]).update, same_rows(1), np.broadcast_to(1.0, LONG)
    ),
    "best_convex_combination": lambda: partial(
        online.best_convex_combination, rows(10**6, 10), np.zeros(10**6), loss="pinball"
    ),
    "Polytope, 1e5 vertices": lambda: partial(online.Polytope, rows(10**5, 64)),
    "ABProd": lambda: partial(
        online.ABProd(online.FTRL(online.Ball(4), max_norm=9), online.FTL(online.Ball(4))).run, same_rows(4)
    ),
}
for d in (4, 1024, 2048, 4096, 8192):
    CASES[f"Gramian, d = {d}"] = lambda d=d: partial(Gramian().update, same_rows(d))
for d in (4, 256, 512, 1024):
    CASES[f"precise Gramian, d = {d}"] = lambda d=d: partial(Gramian(precise=True).update, rows(10**7, d))
for d in (1024, 1536):
    CASES[f"eigenvalues, d = {d}"] = lambda d=d: partial(
        getattr, Gramian().update(rows(2 * d, d)), "eigenvalues"
    )
for d in (4, 64, 128):
    CASES[f"tensor, d = {d}"] = lambda d=d: partial(Cumulants().update, same_rows(d))
CASES["tensor's contraction, d = 128"] = lambda: partial(
    Cumulants().update(rows(9, 128)).contract, rows(2, 128)
)
for d, every in ((4, 1), (256, 1), (256, 10**5)):
    CASES[f"monitor, d = {d}, every {every}"] = lambda d=d, every=every: partial(
        monitor, rows(10**6, d), every=every, state=Gramian().update(rows(10**5 if every > 1 else 512, d))
    )
for size in (256, 512, 1024):
    CASES[f"GPLM, {size} centres"] = lambda size=size: fit(kernel_model(size), 20_000, 2)
for d in (4, 10_000):
    CASES[f"Hedge, d = {d}"] = lambda d=d: partial(online.Hedge(d, 0.1).run, same_rows(d))
    CASES[f"AdaHedge, d = {d}"] = lambda d=d: partial(online.AdaHedge(d).run, same_rows(d))
for name, make in SETS.items():
    CASES[f"project, {name}"] = lambda make=make: partial((W := make()).project, rows(10**6 // 4, W.dim))
    for rule in (online.FTL, online.FTRL):
        CASES[f"{rule.__name__}, {name}"] = lambda make=make, rule=rule: partial(
            rule(W := make()).run, rows(10**7, W.dim)
        )


@pytest.mark.parametrize("case", CASES)
def test_the_wait_for_a_signal(case, report):
    with warnings.catch_warnings(action="ignore"):
        gap = longest_gap(CASES[case](), seconds=5.0 if case.startswith(SLOW_TO_START) else 0.4)
    report(f"Ctrl-C waits at most {1e3 * gap:5.0f} ms  {case}{'' if gap <= TARGET else '  MISSED'}")
