"""Each limit on size is refused before anything large is allocated. Broadcast views cost no memory."""

import tracemalloc

import numpy as np
import pytest

from instfast import ICA, Cumulants, GPLMRegressor, Gramian, Lasso, bounds, online
from instfast.ica import niceness
from instfast.lasso import LassoCV
from instfast.stream import contract, monitor

N = 100_000
Y = np.broadcast_to(0.0, N)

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
