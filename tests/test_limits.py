"""Each limit on size is refused before anything large is allocated. Broadcast views cost no memory."""

import os
import tracemalloc

import numpy as np
import pytest

from instfast import ICA, Cumulants, GPLMRegressor, Gramian, Lasso, bounds, online
from instfast.gplm import Factor, Kernel
from instfast.ica import niceness
from instfast.lasso import LassoCV
from instfast.stream import contract, monitor

N = 100_000
Y = np.broadcast_to(0.0, N)
DISTINCT = np.arange(5000.0)[:, None]


def on_distinct_rows(*terms, **options):
    return lambda _: GPLMRegressor(*terms, **options).fit(DISTINCT, DISTINCT[:, 0])


# The number of columns, the call, and the alternative that the message offers.
LIMITS = {
    "Gramian": (8193, lambda X: Gramian().update(X), "project"),
    "Cumulants": (129, lambda X: Cumulants().update(X), "directions"),
    "contract": (4000, lambda X: contract(X, X[:9]), "fewer directions"),
    "monitor": (257, lambda X: monitor(X, every=1000), "Gramian"),
    "ICA": (8193, lambda X: ICA().fit(X), "project"),
    "jade": (129, lambda X: ICA(129, method="jade").fit(np.broadcast_to(0.0, (N, 500))), "likelihood"),
    "niceness": (20_000, niceness, "fewer columns"),
    "Lasso": (8193, lambda X: Lasso().fit(X, Y), "glmnet"),
    "LassoCV": (8000, lambda X: LassoCV(20).fit(X, Y), "fewer folds"),
    "design": (4096, lambda X: GPLMRegressor().fit(X, Y), "fewer columns"),
    "chosen centres": (4500, on_distinct_rows(Kernel(0, centers=4500)), "fewer .*centers"),
    "given centres": (5000, on_distinct_rows(Kernel(0, centers=DISTINCT)), "fewer .*centers"),
    "levels": (4096, on_distinct_rows(linear=Factor(0)), "identifier"),
    "Ellipsoid": (2049, lambda X: online.Ellipsoid(X[:2049]), "CustomSet"),
    "Polytope": (65, online.Polytope, "CustomSet"),
    "covers": (4097, lambda X: bounds.greedy_covering_number(X, 1), "formula"),
    "draws": (4096, lambda X: bounds.rademacher_complexity(X, n_draws=40_000), "n_draws"),
}


@pytest.mark.parametrize("name", LIMITS)
def test_work_past_a_limit_is_refused_at_once(name):
    size, call, alternative = LIMITS[name]
    X = np.broadcast_to(0.0, (N, size))
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=f"({size}|{size + 1}).*{alternative}"):
            call(X)
        assert tracemalloc.get_traced_memory()[1] < 16e6
    finally:
        tracemalloc.stop()


@pytest.mark.skipif(not hasattr(os, "sysconf"), reason="the size of the memory is not known")
def test_an_output_larger_than_memory_is_refused_with_its_size():
    X = np.broadcast_to(0.0, (10**12, 4))
    learner, combiner = online.FTL(online.Ball(4)), online.ForecastCombiner()
    for call in (
        lambda: learner.run(X, record="weights"),
        lambda: combiner.run(X, X[:, 0], record="weights"),
        lambda: online.Ball(4).project(X),
    ):
        with pytest.raises(MemoryError, match=r"32,000\.0 GB"):
            call()
    assert learner.n_rounds == combiner.n_rounds == 0
