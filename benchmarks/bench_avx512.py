"""The default kernels of a CPU with AVX-512 beside the AVX2 ones."""

import functools

import numpy as np
import pytest

import instfast
from instfast._core import use_isa
from instfast.online import FTL, FTRL, AdaHedge, Ball, Ellipsoid, ForecastCombiner, Hedge, LpBall, Simplex

from .bench_roof import KERNELS, N_THREADS, rows

pytestmark = pytest.mark.skipif(instfast.build_info()["isa"] != "avx512", reason="needs AVX-512")


@functools.lru_cache(maxsize=1)
def targets(n):
    return np.random.default_rng(1).random(n) - 0.4


CALLS = {name: run for name, (run, _) in KERNELS.items()} | {
    "FTL on the simplex": lambda X, k: FTL(Simplex(X.shape[1])).run(X, n_threads=k),
    "FTL on an Lp ball": lambda X, k: FTL(LpBall(X.shape[1], 1.7)).run(X, n_threads=k),
    "FTRL on the ball": lambda X, k: FTRL(Ball(X.shape[1]), max_norm=5).run(X, n_threads=k),
    "FTRL on an ellipsoid": lambda X, k: FTRL(Ellipsoid(np.eye(X.shape[1]) + 0.3), max_norm=5).run(
        X, n_threads=k
    ),
    "Hedge": lambda X, k: Hedge(X.shape[1], 1e-3).run(X, n_threads=k),
    "AdaHedge": lambda X, _: AdaHedge(X.shape[1]).run(X),
    "ML-Poly": lambda X, _: ForecastCombiner("mlpoly").run(X, targets(len(X)), record=()),
    "combiner's FTL": lambda X, _: ForecastCombiner("ftl").run(X, targets(len(X)), record=()),
}
WIDTHS = {
    "whole tensor": (8, 16, 32),
    "contract": (6, 16, 64),
    "Gramian": (8, 64, 256),
    "likelihood pass": (8, 32, 64),
    "monitor, every 1000th": (4, 8, 16),
}


@pytest.mark.parametrize("contender", ["instfast", "AVX2"])
@pytest.mark.parametrize(("name", "d"), [(name, d) for name in CALLS for d in WIDTHS.get(name, (4, 16, 64))])
def test_instruction_sets(race, name, d, contender):
    X = rows(10**7 // d, d)
    with use_isa("avx2" if contender == "AVX2" else "avx512"):
        race(f"AVX-512: {name}, d = {d}", contender, lambda: CALLS[name](X, N_THREADS))
