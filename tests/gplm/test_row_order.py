"""Nothing that a fit chooses from the rows may depend on their order."""

import numpy as np
import pytest

from instfast.gplm import BasisWarning, GPLMRegressor, Kernel
from instfast.stream import Chunks
from tests.support import assert_close


@pytest.mark.parametrize("period", [2, 7, 12, 24, 64])
def test_a_kernel_sees_every_phase_of_periodic_rows(rng, period):
    phase = np.arange(8760) % period
    cycle = np.cos(2 * np.pi * phase / period) + 0.7 * np.sin(4 * np.pi * phase / period + 1)
    X = np.c_[cycle + 0.5 * rng.normal(size=8760), phase]
    model = GPLMRegressor(Kernel(1)).fit(X, 0.5 * X[:, 0] + 2 * cycle + 0.3 * rng.normal(size=8760))
    assert abs(model.coef_[0] - 0.5) < 4 * model.stderr()[0] < 0.03


@pytest.mark.parametrize("n", [1500, 9000])
def test_a_kernel_ignores_order_chunks_shifts_and_units(rng, n):
    X = np.round(1024 * rng.normal(size=(n, 3))) / 1024  # so that a shift of 1e9 is exact
    y = np.sin(X[:, 0]) * X[:, 1] + X[:, 2] + rng.normal(size=n)
    model = GPLMRegressor(Kernel([0, 1], centers=40))
    expected = model.fit(X, y).predict(X)
    chunks = [{"X": X[rows], "y": y[rows]} for rows in np.array_split(np.argsort(X[:, 0]), 5)]
    assert_close(model.fit(Chunks(lambda: chunks)).predict(X), expected, 1e-6)
    for moved in X * [1e6, 1e-6, 1], X + 1e9:
        assert_close(model.fit(moved, y).predict(moved), expected, 1e-6)


@pytest.mark.parametrize("n_chunks", [1, 64])
def test_the_basis_check_sees_every_phase_and_the_last_rows(rng, n_chunks):
    """The spline misses a ripple in the odd rows of the last tenth."""
    t = np.arange(64_000)
    x = t / 64_000 + t % 2
    y = np.sin(250 * x) * (x > 1.9) + rng.normal(size=64_000)
    chunks = [{"X": x[rows, None], "y": y[rows]} for rows in np.split(t, n_chunks)]
    with pytest.warns(BasisWarning, match="too few functions"):
        GPLMRegressor(0).fit(Chunks(lambda: chunks))


def test_the_centres_reach_a_heavy_tail_whichever_rows_are_left_out(rng):
    z = rng.standard_t(3, 20_000)
    X = np.c_[z, z + rng.normal(size=20_000)]
    y, model = (
        0.5 * X[:, 1] + z + rng.normal(size=20_000),
        GPLMRegressor(Kernel(0, length_scale=2, centers=100)),
    )
    for kept in slice(None), slice(1, None), slice(2, None):
        assert abs(model.fit(X[kept], y[kept]).coef_[0] - 0.5) < 3 * model.stderr()[0]
        assert np.abs(model.predict(X) - y)[np.abs(z) > 10].max() < 4
