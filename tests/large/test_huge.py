"""More than 2³¹ rows in one call. It takes minutes, so it runs only with INSTFAST_HUGE=1."""

import mmap
import os

import numpy as np
import pytest

from instfast import ICA, Cumulants, GPLMRegressor, Gramian, Lasso
from instfast.online import FTL, Ball, Hedge
from instfast.stream import contract, monitor
from tests.support import assert_close

pytestmark = pytest.mark.skipif(os.environ.get("INSTFAST_HUGE", "0") == "0", reason="set INSTFAST_HUGE=1")

N = 2**31 + 1001
LAST = np.array([[0, 3], [3, -1], [-1, 0], [0, 0]])


@pytest.fixture
def X():
    """Zeros, and then LAST. Rows overlap, and pages that are only read take no memory."""
    values = np.frombuffer(mmap.mmap(-1, 4 * (N + 1), access=mmap.ACCESS_COPY), np.float32)
    values[-5:-1] = LAST[:, 0]
    return np.lib.stride_tricks.as_strided(values, (N, 2), (4, 4))


def expected_tensor():
    """The rows are so rare that the mean and the covariance change the cumulant only in the ninth digit."""
    return np.einsum("ti,tj,tk,tl->ijkl", *[LAST] * 4) / N


def test_a_broadcast_row():
    rows = np.broadcast_to([1.0, 2.0], (N, 2))
    gramian = Gramian().update(rows)
    assert gramian.n_samples == N
    assert_close(gramian.matrix, [[1, 2], [2, 4]])


def test_cumulants(X):
    assert_close(Cumulants().update(X).tensor(), expected_tensor(), 1e-8)
    assert_close(contract(X, [1, 0]), expected_tensor()[0, 0], 1e-8)


def test_monitor(X):
    result = monitor(X, every=N // 2)
    assert result.n_samples.tolist() == [N // 2, N - 1]
    assert result.rank.tolist() == [0, 2]
    assert_close(result.min_eigenvalue[1], np.linalg.eigvalsh(LAST.T @ LAST / (N - 1))[0])


@pytest.mark.parametrize("make", [lambda: FTL(Ball(2)), lambda: Hedge(2, 0.5)], ids=["FTL", "Hedge"])
def test_learners(X, make):
    learner = make()
    assert_close(learner.run(X).regret, make().run(LAST).regret)
    assert learner.n_rounds == N


@pytest.mark.parametrize("model", [Lasso(alpha=0), GPLMRegressor()], ids=["lasso", "GPLM"])
def test_regressions(X, model):
    x, y = LAST.T
    assert_close(model.fit(X[:, :1], X[:, 1]).coef_, [x @ y / (x @ x)], 1e-8)


def test_ica(X):
    model = ICA(method="jade").fit(X)
    assert_close(model.mixing_ @ model.mixing_.T, LAST.T @ LAST / N, 1e-8)


def test_a_nan_is_named(X):
    X[-1, 1] = np.nan
    with pytest.raises(ValueError, match=f"row {N - 1}, column 1"):
        Gramian().update(X)
