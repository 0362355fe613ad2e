"""The cumulant and Gramian kernels beside NumPy."""

import functools

import numpy as np
import pytest

from instfast.stream import Cumulants, Gramian, contract
from tests.support import assert_close

CONTENDERS = pytest.mark.parametrize("contender", ["instfast", "NumPy"])


@functools.lru_cache(maxsize=1)
def rows(d, n=10**6):
    return np.random.default_rng(0).laplace(size=(n, d)) + 1


def pair_moments(X, block=2048):
    """E[z_i z_j z_k z_l] over distinct pairs, from cache-sized blocks of pair products and BLAS's syrk."""
    mean = X.mean(axis=0)
    i, j = np.tril_indices(X.shape[1])
    total = np.zeros((len(i), len(i)))
    for first in range(0, len(X), block):
        Z = np.ascontiguousarray((X[first : first + block] - mean).T)
        P = Z[i] * Z[j]
        total += P @ P.T
    return total / len(X)


def blocked_contract(X, directions, block=4096):
    mean = X.mean(axis=0)
    d = X.shape[1]
    C, fourth = np.zeros((d, d)), np.zeros((len(directions), d, d))
    for first in range(0, len(X), block):
        Z = X[first : first + block] - mean
        C += Z.T @ Z
        for total, u in zip(fourth, directions @ Z.T, strict=True):
            weighted = Z * u[:, None]
            total += weighted.T @ weighted
    C /= len(X)
    return np.array(
        [
            total / len(X) - (eta @ C @ eta) * C - 2 * np.outer(C @ eta, C @ eta)
            for total, eta in zip(fourth, directions, strict=True)
        ]
    )


@CONTENDERS
@pytest.mark.parametrize("d", [8, 16])
def test_whole_tensor(race, d, contender):
    X = rows(d)
    case = f"whole tensor, d = {d}, T = 1e6"
    if contender == "instfast":
        race(case, contender, lambda: Cumulants().update(X))
    else:
        race(case, "blocked P @ P.T", lambda: pair_moments(X), target=10)


@pytest.mark.parametrize("contender", ["instfast", "the pass"])
@pytest.mark.parametrize("d", [50, 100])
def test_reading_the_tensor(race, d, contender):
    """Ten years of daily returns."""
    X, case = np.random.default_rng(0).normal(size=(2520, d)), f"Cumulants.tensor(), d = {d}, T = 2520"
    if contender == "instfast":
        race(case, contender, Cumulants().update(X).tensor)
    else:
        race(case, contender, lambda: Cumulants().update(X), target=2)


@CONTENDERS
@pytest.mark.parametrize(("d", "target"), [(6, 15), (16, 12), (64, 5)])
def test_contract(race, d, target, contender):
    X, directions = rows(d), np.random.default_rng(1).normal(size=(2, d))
    case = f"contract, 2 directions, d = {d}, T = 1e6"
    if contender == "instfast":
        race(case, contender, lambda: contract(X, directions))
    else:
        result = race(case, "blocked NumPy", lambda: blocked_contract(X, directions), target=target)
        assert_close(contract(X, directions), result, 1e-10)


@CONTENDERS
@pytest.mark.parametrize(("d", "exponent", "target"), [(6, 6, 1.8), (16, 6, 1.8), (64, 6, 1.8), (256, 5, 1)])
def test_gramian(race, d, exponent, target, contender):
    X = rows(d, 10**exponent)
    case = f"Gramian, d = {d}, T = 1e{exponent}"
    if contender == "instfast":
        race(case, contender, lambda: Gramian().update(X).matrix)
    else:
        result = race(case, "X.T @ X", lambda: X.T @ X, target=target)
        assert_close(Gramian().update(X).matrix, result / len(X))
