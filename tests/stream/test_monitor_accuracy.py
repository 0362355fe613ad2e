"""monitor on awkward data, against Gramian and against exact arithmetic."""

import numpy as np
import pytest

from instfast._moments._spectrum import rank_threshold
from instfast.stream import Gramian, monitor
from tests.reference.monitor import exact_count_above

N = 300
CHECKED = (*range(1, 13), 17, 40, 101, 160, N)


def noise(rng, d):
    """On a binary grid, so that sums of columns are exact."""
    return np.round(rng.normal(size=(N, d)) * 4096) / 4096


def units(rng, d):
    return 2.0 ** rng.permutation(np.linspace(-20, 20, d).round())


def design(rng):
    """An intercept, every dummy of a factor with a rare level, and two covariates."""
    level = rng.choice(3, size=N)
    level[150] = 3
    return np.column_stack([np.ones(N), np.eye(4)[level], noise(rng, 2)])


def with_sum(X):
    return np.column_stack([X, X[:, -1] + X[:, -2]])


CASES = {
    "white": lambda rng: noise(rng, 6),
    "identity": lambda rng: np.tile(np.eye(6), (N // 6, 1)),
    "two clusters": lambda rng: np.tile(np.diag([1, 1, 1, 3, 3, 3]) @ (np.eye(6) - 1 / 3), (N // 6, 1)),
    "huge": lambda rng: design(rng) * 2.0**450,
    "tiny": lambda rng: with_sum(noise(rng, 4) + 1) * 2.0**-450,
    "mixed units": lambda rng: (noise(rng, 6) + 1) * units(rng, 6),
    "large means": lambda rng: noise(rng, 5) + 1e9,
    "large means and an intercept": lambda rng: np.column_stack([noise(rng, 3) + 1e9, np.ones(N)]),
    "large means and a sum": lambda rng: with_sum(noise(rng, 4) + 1e9),
    "constants": lambda rng: np.ones((N, 3)) * [1, 1e9, 0.1],
    "late columns": lambda rng: noise(rng, 5) * (np.arange(N)[:, None] > [3, 50, 100, 200, N]),
    "dummies": design,
    "dummies in mixed units": lambda rng: design(rng) * units(rng, 7),
    "low rank": lambda rng: noise(rng, 3) @ rng.integers(-9, 10, size=(3, 8)),
    "a first row far out": lambda rng: noise(rng, 4) * np.where(np.arange(N) == 0, 64, 1)[:, None],
    "a sum of huge columns beside a tiny one": lambda rng: with_sum(
        noise(rng, 4) * 2.0 ** np.array([-20, 0, 20, 20])
    ),
    "large means beside dummies": lambda rng: design(rng) + np.array([0, 0, 0, 0, 0, 1e9, 1e9]),
}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("every", [1, 20])
def test_agrees_with_gramian(isa, rng, case, every):
    X = CASES[case](rng)
    result = monitor(X, every=every)
    for n in CHECKED if every == 1 else result.n_samples:
        gramian, i = Gramian().update(X[:n]), n // every - 1
        assert result.rank[i] == gramian.rank
        np.testing.assert_allclose(result.max_eigenvalue[i], gramian.eigenvalues[-1], rtol=1e-12)
        np.testing.assert_allclose(result.min_eigenvalue[i], gramian.min_eigenvalue, rtol=1e-9)


@pytest.mark.parametrize("case", CASES)
def test_the_smallest_eigenvalue_is_accurate_relative_to_itself(rng, case):
    X = CASES[case](rng)
    result = monitor(X)
    for n in (5, 40, 160):
        value, rank = result.min_eigenvalue[n - 1], result.rank[n - 1]
        assert exact_count_above(X[:n], value * (1 - 1e-10)) == rank
        assert exact_count_above(X[:n], value * (1 + 1e-10)) < rank


@pytest.mark.parametrize("unit", [2.0**-450, 2.0**450])
def test_an_overall_unit_only_scales_the_eigenvalues(isa, rng, unit):
    X = design(rng)
    plain, scaled = monitor(X), monitor(X * unit)
    np.testing.assert_array_equal(scaled.rank, plain.rank)
    np.testing.assert_allclose(scaled.min_eigenvalue, plain.min_eigenvalue * unit**2, rtol=1e-12)
    np.testing.assert_allclose(scaled.max_eigenvalue, plain.max_eigenvalue * unit**2, rtol=1e-12)


def test_rows_of_zeros(isa):
    result = monitor(np.zeros((40, 3)))
    assert not np.any([result.rank, result.min_eigenvalue, result.max_eigenvalue])


@pytest.mark.parametrize("d", [2, 8, 24])
@pytest.mark.parametrize("factor", [0.3, 3])
def test_rank_close_to_the_threshold(isa, rng, d, factor):
    """The weak direction is spread over every column, where Cholesky's pivots overstate it d times."""
    white = np.linalg.qr(np.column_stack([np.ones(N), rng.normal(size=(N, d))]))[0][:, 1:] * np.sqrt(N)
    X = white - (1 - np.sqrt(factor * rank_threshold(d))) * white.mean(axis=1, keepdims=True)
    assert monitor(X).rank[-1] == Gramian().update(X).rank == d - (factor < 1)


@pytest.mark.parametrize("every", [1, 7, 1000])
def test_rounding_never_builds_up_to_a_false_rank(rng, every):
    level = rng.choice(3, size=10**6, p=[0.7, 0.2999, 0.0001])
    level[:3] = 2, 1, 0
    result = monitor(np.column_stack([np.ones(len(level)), np.eye(3)[level]]) * 0.1, every=every)
    np.testing.assert_array_equal(result.rank, np.minimum(result.n_samples, 3))


def test_a_sum_rounded_to_float32_adds_no_rank(isa, rng):
    X = with_sum(rng.normal(size=(N, 4))).astype(np.float32)
    result = monitor(X)
    np.testing.assert_array_equal(result.rank, np.minimum(result.n_samples, 4))
    np.testing.assert_allclose(result.min_eigenvalue[-1], Gramian().update(X).min_eigenvalue, rtol=1e-12)


def test_one_hot_columns_beside_a_large_mean_draw_a_warning():
    t = np.arange(1000)
    X = np.c_[np.eye(3)[t % 3], 1.7e9 + t]
    with pytest.warns(RuntimeWarning, match="add up to a constant"):
        assert monitor(X).state.rank == 4
    X[:, 0] = 1
    assert monitor(X).rank[-1] == 4
