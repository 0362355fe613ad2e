"""monitor beside cumulative sums and batched LAPACK, and beside a plain Gramian."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from instfast.stream import Gramian, monitor


def rows(n, d, kind="white"):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, d))
    if kind == "mixed units":
        X *= np.logspace(-6, 6, d)
    elif kind == "dependent":  # an intercept with every dummy
        X[:, 0], X[:, 1:5] = 1, np.eye(4)[rng.integers(4, size=n)]
    return X


def cumsum_eigvalsh(X, block=1024):
    """All the eigenvalues at every row, in blocks that stay in cache."""
    n, d = X.shape
    values, total = np.empty((n, d)), np.zeros((d, d))
    for first in range(0, n, block):
        Z = X[first : first + block]
        sums = Z[:, :, None] * Z[:, None, :]
        sums[0] += total
        total = np.cumsum(sums, axis=0, out=sums)[-1]
        values[first : first + block] = np.linalg.eigvalsh(sums)
    values /= np.arange(1, n + 1)[:, None]
    return values


@pytest.mark.parametrize("contender", ["instfast", "NumPy"])
@pytest.mark.parametrize(
    ("d", "kind", "target"),
    [(4, "white", 25), (8, "white", 25), (16, "white", 25), (8, "mixed units", 5), (8, "dependent", 5)],
)
def test_every_row(race, report, d, kind, target, contender):
    X = rows(10**5, d, kind)
    case = f"monitor, d = {d}, {kind}, T = 1e5"
    if contender == "instfast":
        race(case, contender, lambda: monitor(X))
        return
    values = race(case, "cumsum + eigvalsh", lambda: cumsum_eigvalsh(X), target=target, rounds=3)
    result = monitor(X)
    expected = [values[np.arange(len(X)), -result.rank], values[:, -1]]
    error = np.max(
        np.abs(np.array([result.min_eigenvalue, result.max_eigenvalue]) - expected) / values[:, -1]
    )
    report(f"{case}: within {error:.1e} of the peer, relative to the largest eigenvalue")
    assert error < 1e-12


@pytest.mark.parametrize("contender", ["instfast", "Gramian"])
def test_every_1000th_row(race, contender):
    X = rows(10**6, 8)
    case = "monitor, every 1000th row, d = 8, T = 1e6"
    if contender == "instfast":
        race(case, contender, lambda: monitor(X, every=1000))
    else:
        race(case, "a plain Gramian", lambda: Gramian().update(X), target=1 / 1.5)


@pytest.mark.parametrize("contender", ["instfast", "C order"])
@pytest.mark.parametrize(("n", "every"), [(10**5, 1), (10**6, 1000)])
def test_fortran_order(race, n, every, contender):
    X = np.asarray(rows(n, 8), order="F" if contender == "instfast" else "C")
    case = f"monitor, every {every}, d = 8, Fortran order"
    race(case, contender, lambda: monitor(X, every=every), target=1 / 1.2)


@pytest.mark.parametrize("contender", ["instfast", "one thread", "halves at once"])
@pytest.mark.parametrize("d", [4, 8])
def test_two_threads(race, d, contender):
    """Two unrelated calls on half the rows each show what two threads can give: they may share a core."""
    X = rows(10**5, d)
    case = f"monitor, every row, d = {d}, T = 1e5, two threads"
    if contender == "instfast":
        race(case, contender, lambda: monitor(X, n_threads=2))
    elif contender == "one thread":
        race(case, contender, lambda: monitor(X, n_threads=1), target=1.8)
    else:
        with ThreadPoolExecutor(2) as pool:
            race(case, contender, lambda: list(pool.map(lambda Z: monitor(Z, n_threads=1), np.split(X, 2))))
