import numpy as np
import pytest

from instfast.ica._noisy import noisy
from instfast.ica._rank_fit import RankFit
from instfast.ica._settings import Settings
from instfast.ica._white_data import StoredCumulants
from instfast.stream._tensor import SymmetricTensor
from tests.ica.support import worst_sine

SETTINGS = Settings("noisy", None, n_trials=1, max_iter=1000, tol=None, seed=0)


def rank_sum(columns, kappa):
    return np.einsum("n,in,jn,kn,ln->ijkl", kappa, *[columns] * 4)


def stored(dense):
    d = len(dense)
    indices = [
        (i, j, k, m) for m in range(d) for k in range(m + 1) for j in range(k + 1) for i in range(j + 1)
    ]
    return StoredCumulants(SymmetricTensor(dense[*np.transpose(indices)], d))


def exact_cumulants(rng, d, kappa):
    """The whitened cumulant of a mixture under correlated noise, and its columns."""
    both = rng.normal(size=(d, len(kappa) + d)) * np.repeat([1, 0.3], [len(kappa), d])
    columns = np.linalg.solve(np.linalg.cholesky(both @ both.T), both[:, : len(kappa)])
    return stored(rank_sum(columns, kappa)), columns


@pytest.mark.parametrize(("d", "k"), [(1, 1), (4, 1), (2, 2), (3, 3), (6, 6), (7, 3), (10, 9)])
@pytest.mark.parametrize("kurtoses", [[3, -1.2], [-1.5], [1, -1]])
def test_exact_cumulants_give_the_exact_columns(rng, d, k, kurtoses):
    for _ in range(5):
        Q, columns = exact_cumulants(rng, d, np.resize(kurtoses, k))
        separation = noisy(Q, k, 10**6, SETTINGS)
        assert separation.converged
        assert worst_sine(separation.mixing, columns) < 1e-7


@pytest.mark.parametrize("k", [2, 4])
def test_the_objective_and_its_derivatives_match_the_dense_formula(rng, k):
    dense, guard = rank_sum(rng.normal(size=(4, 9)), rng.normal(size=9)), 0.3

    def objective(rows):
        rows = rows / np.linalg.norm(rows, axis=1, keepdims=True)
        terms = np.einsum("ni,nj,nk,nl->ijkln", *[rows] * 4).reshape(-1, k)
        return np.linalg.lstsq(terms, dense.ravel(), rcond=None)[1][0] / np.linalg.det(rows @ rows.T) ** guard

    fit = RankFit(stored(dense), np.sum(dense**2), rng.normal(size=(k, 4)))
    U, V = (W - np.sum(W * fit.A, axis=1, keepdims=True) * fit.A for W in 1e-4 * rng.normal(size=(2, k, 4)))

    def at(step):
        return objective(fit.moved(step)) / np.exp(guard * fit.penalty)

    assert fit.objective(guard) == pytest.approx(np.log(objective(fit.A)))
    assert np.vdot(fit.gradient(guard), V) == pytest.approx((at(V) - at(-V)) / 2, rel=1e-4)
    mixed = (at(U + V) - at(U - V) - at(V - U) + at(-U - V)) / 4
    assert np.vdot(U, fit.curvature(guard, V)) == pytest.approx(mixed, rel=1e-3)


@pytest.mark.parametrize("kappa", [[0, 0, 0], [2, 0, 0], [2, -1, 0]])
def test_exactly_gaussian_sources_score_nothing_and_leave_the_others_exact(rng, kappa):
    Q, columns = exact_cumulants(rng, 3, np.array(kappa, float))
    separation = noisy(Q, 3, 10**6, SETTINGS)
    found, real = separation.non_gaussianity > 3, np.flatnonzero(kappa)
    assert found.sum() == len(real)
    assert np.linalg.cond(separation.mixing) < 100
    assert not found.any() or worst_sine(separation.mixing[:, found], columns[:, real]) < 1e-6
