"""Calls on 100 rows, where the cost of the call itself decides, beside the plain NumPy formulas.

The formulas check nothing. Each timing is of 1000 calls, so its milliseconds read as microseconds a call.
"""

import numpy as np
import pytest

from instfast.online import FTL, Ball
from instfast.stream import Cumulants, Gramian, contract, monitor

N_ROWS = 100
N_CALLS = 1000


def centred(X):
    return X - X.sum(axis=0) / len(X)


def matrix(X):
    return lambda: Gramian().update(X).matrix, lambda: X.T @ X / len(X)


def covariance(X):
    def formula():
        Z = centred(X)
        return Z.T @ Z / len(X)

    return lambda: Gramian().update(X).covariance, formula


def update(X):
    state, count, total, products = Gramian().update(X), len(X), X.sum(axis=0), X.T @ X

    def formula():
        nonlocal count, total, products
        count += len(X)
        total += X.sum(axis=0)
        products += X.T @ X
        return count

    return lambda: state.update(X).n_samples, formula


def tensor(X):
    n, d = X.shape

    def formula():
        Z = centred(X)
        C = (Z.T @ Z / n).ravel()
        pairs = (Z[:, :, None] * Z[:, None, :]).reshape(n, d * d)
        CC = (C[:, None] * C).reshape(d, d, d, d)
        Q = (pairs.T @ pairs).reshape(d, d, d, d)
        Q /= n
        Q -= CC
        Q -= CC.transpose(0, 2, 1, 3)
        Q -= CC.transpose(0, 2, 3, 1)
        return Q

    return lambda: Cumulants().update(X).tensor(), formula


def contraction(X):
    directions = np.random.default_rng(1).normal(size=(2, X.shape[1]))

    def formula():
        Z = centred(X)
        u = directions @ Z.T
        cross = u @ Z / len(X)
        weights = u * u
        weights -= weights.sum(axis=1, keepdims=True) / len(X)
        return (weights[:, None, :] * Z.T) @ Z / len(X) - 2 * cross[:, :, None] * cross[:, None, :]

    return lambda: contract(X, directions), formula


def spectra(X):
    def formula():
        sums = (X[:, :, None] * X[:, None, :]).cumsum(axis=0)
        return np.linalg.eigvalsh(sums)[:, -1] / np.arange(1, len(X) + 1)

    return lambda: monitor(X).max_eigenvalue, formula


def leader(F):
    ball = Ball(F.shape[1])

    def formula():
        totals = F.cumsum(axis=0)
        norms = np.sqrt(np.einsum("ij,ij->i", totals, totals))
        return norms[-1] - np.vdot(totals[:-1] / norms[:-1, None], F[1:])

    return lambda: FTL(ball).run(F).regret, formula


CASES = {
    "Gramian.matrix": matrix,
    "Gramian.covariance": covariance,
    "Gramian.update": update,
    "Cumulants.tensor": tensor,
    "contract": contraction,
    "monitor": spectra,
    "FTL.run": leader,
}


@pytest.mark.parametrize("contender", ["instfast", "NumPy"])
@pytest.mark.parametrize("d", [4, 16])
@pytest.mark.parametrize("name", CASES)
def test_a_call_on_100_rows(race, name, d, contender):
    ours, formula = CASES[name](np.random.default_rng(0).normal(loc=0.5, size=(N_ROWS, d)))
    np.testing.assert_allclose(ours(), formula(), rtol=1e-10, atol=1e-12)
    function = ours if contender == "instfast" else formula

    def calls():
        for _ in range(N_CALLS):
            function()

    race(f"{N_CALLS} × {name}, d = {d}, T = {N_ROWS}", contender, calls)
