import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from instfast.stream import Chunks, Cumulants, Gramian, accumulate, monitor
from tests.reference import gramian as reference
from tests.support import EDGE_LENGTHS, LAYOUTS, assert_close, skewed_rows


def check_against_reference(X, y, weights):
    exact = X.astype(np.float64)
    assert_close(Gramian().update(X).matrix, reference.gramian(exact))
    state = Gramian().update(X, y, weights)
    assert_close(state.matrix, reference.gramian(exact, weights))
    assert_close(state.mean, np.average(exact, axis=0, weights=weights))
    return state


@pytest.mark.parametrize(("dtype", "order"), LAYOUTS)
def test_every_width_matches_numpy(isa, rng, dtype, order):
    for d in [*range(1, 34), 131, 260]:
        X = skewed_rows(rng, 613, d).astype(dtype, order=order)
        y, weights = rng.normal(size=613).astype(dtype), rng.uniform(size=613).astype(dtype)
        state = check_against_reference(X, y, weights)
        X, y, weights = (values.astype(np.float64) for values in (X, y, weights))
        assert_close(state.covariance, np.atleast_2d(np.cov(X.T, aweights=weights, bias=True)))
        assert_close(state.solve(), reference.least_squares(X, y, weights), 1e-10)
        assert_close(state.eigenvalues, np.linalg.eigvalsh(reference.gramian(X, weights)))


@pytest.mark.parametrize(("dtype", "order"), LAYOUTS)
@pytest.mark.parametrize("d", [5, 33])
def test_lengths_around_block_edges_match_numpy(isa, rng, dtype, order, d):
    for n in EDGE_LENGTHS:
        X = skewed_rows(rng, n, d).astype(dtype, order=order)
        assert check_against_reference(X, rng.normal(size=n), rng.uniform(size=n)).n_samples == n


def test_whole_weights_repeat_rows_and_zero_drops_them(rng):
    X, y, weights = skewed_rows(rng, 500, 3), rng.normal(size=500), rng.integers(0, 4, size=500)
    X[weights == 0] += 1e12
    weighted = Gramian().update(X, y, weights)
    repeated = Gramian().update(np.repeat(X, weights, axis=0), np.repeat(y, weights))
    assert_close(weighted.covariance, repeated.covariance)
    assert_close(weighted.solve(fit_intercept=True), repeated.solve(fit_intercept=True))
    assert (weighted.n_samples, weighted.total_weight) == (np.count_nonzero(weights), weights.sum())
    assert Gramian().update(X, y, np.zeros(500)).n_samples == 0


@given(
    seed=st.integers(0, 2**16), cuts=st.lists(st.integers(0, 900), max_size=6), n_threads=st.integers(1, 5)
)
def test_weights_and_responses_in_any_chunking(seed, cuts, n_threads):
    rng = np.random.default_rng(seed)
    X, y, weights = skewed_rows(rng, 900, 4), rng.normal(size=900), rng.lognormal(sigma=2, size=900)
    parts = zip(*(np.split(values, sorted(cuts)) for values in (X, y, weights)), strict=True)
    chunks = [dict(zip(("X", "y", "sample_weight"), part, strict=True)) for part in parts]
    state = accumulate(Gramian(), Chunks(lambda: chunks), n_threads=n_threads)
    design = np.column_stack([np.ones(900), X])
    assert_close(state.solve(fit_intercept=True), reference.least_squares(design, y, weights), 1e-10)


@pytest.mark.parametrize("series", [pd.Series, pl.Series, list, lambda values: values[:, None]])
def test_responses_and_weights_may_be_series_lists_or_columns(rng, series):
    X, y, weights = skewed_rows(rng, 50, 3), rng.normal(size=50), rng.integers(1, 5, size=50)
    assert_close(
        Gramian().update(X, series(y), series(weights)).solve(), reference.least_squares(X, y, weights)
    )


def test_a_huge_mean_costs_nothing(rng):
    X, y = np.round(64 * skewed_rows(rng, 5000, 4)), np.round(64 * rng.normal(size=5000))
    plain, shifted = Gramian().update(X, y), Gramian()
    for rows in np.array_split(np.arange(5000), 37):
        shifted.update(X[rows] + 1e9, y[rows] - 1e9)
    assert_close(shifted.covariance, plain.covariance, 1e-14)
    assert_close(shifted.solve(fit_intercept=True)[1:], plain.solve(fit_intercept=True)[1:])
    assert shifted.rank == 4


def test_a_constant_column_has_exactly_no_variance(rng):
    X = np.column_stack([np.full(3000, 0.1), rng.normal(size=3000)])
    assert not Gramian().update(X[:1000]).update(X[1000:]).covariance[0].any()


def test_rounding_error_does_not_grow_with_the_rows(rng):
    period = skewed_rows(rng, 1009, 3)
    assert_close(Gramian().update(np.tile(period, (3000, 1))).matrix, Gramian().update(period).matrix, 4e-15)


def awkward_designs():
    rng = np.random.default_rng(1)
    X = skewed_rows(rng, 200, 4)
    ones, dummies = np.ones((200, 1)), np.eye(3)[rng.integers(3, size=200)]
    whole = np.round(100 * X)
    return {
        "mixed units": (X * [1e6, 1, 1e-6, 1e3], 4),
        "extreme units": (X * [1e-100, 1e40, 1e100, 1], 4),
        "huge means": (X + 1e9, 4),
        "huge mean and intercept": (np.hstack([ones, X + np.array([0, 1e9, 0, 0])]), 5),
        "all dummies": (np.hstack([ones, dummies, X]), 7),
        "all dummies, mixed units": (np.hstack([1e-6 * X[:, :1], ones, dummies, 1e6 * X[:, 1:]]), 7),
        "duplicate in large units": (np.hstack([1e6 * X[:, :1], 1e-6 * X[:, 1:], 1e6 * X[:, :1]]), 4),
        "sum of huge columns": (np.column_stack([whole + 1e9, whole[:, 0] + whole[:, 1] + 2e9]), 4),
        "zero column": (np.hstack([X, 0 * ones]), 4),
        "zero column, tiny units": (1e-30 * np.hstack([X, 0 * ones, X[:, :1]]), 4),
        "two dependences, mixed units": (
            np.hstack([X, X[:, :2]]) * 2.0 ** np.array([20, -20, 0, 0, 20, -20]),
            4,
        ),
        "dependence across units": (np.hstack([X, X[:, :1]]) * 2.0 ** np.array([20, -20, 0, 0, -20]), 4),
        "dummies beside huge means": (np.hstack([ones, dummies, X + 1e9]), 7),
        "two constants": (np.hstack([ones, X, 4 * ones]), 5),
        "few rows": (X[:2], 2),
        "one row": (X[:1], 1),
    }


@pytest.mark.parametrize(("X", "rank"), awkward_designs().values(), ids=awkward_designs())
def test_rank_and_every_eigenvalue_are_right_in_awkward_designs(X, rank):
    state = Gramian().update(X)
    n_null = X.shape[1] - rank
    assert state.rank == rank
    assert not state.eigenvalues[:n_null].any()
    assert state.min_eigenvalue == state.eigenvalues[n_null]
    for index, value in enumerate(state.eigenvalues[n_null:], n_null):
        assert reference.count_eigenvalues_below(X, value * (1 - 1e-10)) == index
        assert reference.count_eigenvalues_below(X, value * (1 + 1e-10)) == index + 1


@pytest.mark.parametrize(("X", "rank"), awkward_designs().values(), ids=awkward_designs())
def test_least_squares_reproduces_an_exact_response_in_awkward_designs(X, rank):
    y = X @ (1 / np.maximum(np.abs(X).max(axis=0), 1e-300))
    assert_close(X @ Gramian().update(X, y).solve(), y, 1e-10)


def test_rounding_noise_is_not_rank(rng):
    shares = rng.dirichlet(np.ones(3), size=1000)
    assert Gramian().update(np.column_stack([np.ones(1000), shares.sum(axis=1)])).rank == 1
    X = rng.normal(size=(1000, 2)) + 1e11
    assert Gramian().update(np.column_stack([X, 0.3 * X[:, 0] + 0.9 * X[:, 1]])).rank == 2


@pytest.mark.parametrize(("noise", "rank"), [(1e-6, 2), (1e-8, 1)])
def test_the_rank_threshold_is_as_documented(rng, noise, rank):
    x = rng.normal(size=1000)
    assert Gramian().update(np.column_stack([x, 1e6 * (x + noise * rng.normal(size=1000))])).rank == rank


def test_rows_of_zeros_have_no_rank():
    state = Gramian().update(np.zeros((5, 3)), np.ones(5))
    assert (state.rank, state.min_eigenvalue) == (0, 0)
    assert state.solve(fit_intercept=True).tolist() == [1, 0, 0, 0]


def test_dependent_columns_get_the_least_norm_solution(rng):
    X = np.column_stack([np.ones(300), np.eye(3)[rng.integers(3, size=300)], 30 * rng.normal(size=300) + 90])
    y = rng.normal(size=300)
    state = Gramian().update(X, y)
    assert_close(state.solve(), reference.least_squares(X, y), 1e-10)
    centred = reference.least_squares(X - X.mean(axis=0), y - y.mean())
    assert_close(state.solve(fit_intercept=True)[1:], centred, 1e-10)


def test_coefficients_follow_the_units(rng):
    X, y, units = skewed_rows(rng, 300, 3), rng.normal(size=300), np.array([1e-6, 1, 1e6])
    assert_close(Gramian().update(X * units, y).solve() * units, reference.least_squares(X, y))


@pytest.mark.parametrize(
    ("y", "weights", "message"),
    [
        (None, None, "give y with all or with none"),
        (np.ones(9), None, "y must have one value per row"),
        (np.ones((10, 2)), None, "y must have one value per row"),
        (np.r_[np.ones(9), np.nan], None, "y has NaN.* row 9"),
        (np.ones(10), np.r_[1, -1, np.ones(8)], "negative at row 1"),
        (np.ones(10), np.r_[1, 1, np.inf, np.ones(7)], "sample_weight has infinity at row 2"),
        (np.ones(10) * 1j, None, "Complex"),
    ],
)
def test_bad_responses_and_weights_change_nothing(rng, y, weights, message):
    X = skewed_rows(rng, 10, 2)
    state = Gramian().update(X, X[:, 0])
    with pytest.raises(ValueError, match=message):
        state.update(X, y, weights)
    assert state.n_samples == 10
    assert_close(state.solve(), [1, 0])


def test_questions_that_the_state_cannot_answer():
    with pytest.raises(ValueError, match="no rows yet"):
        _ = Gramian().matrix
    with pytest.raises(ValueError, match="needs a response"):
        Gramian().update(np.eye(2)).solve()
    with pytest.raises(TypeError, match="not a Cumulants"):
        Gramian().merge(Cumulants())
    with pytest.raises(ValueError, match="2 and 3 columns"):
        Gramian().update(np.eye(2)).merge(Gramian().update(np.eye(3)))
    with pytest.raises(TypeError, match="Gramian or Cumulants"):
        accumulate(Gramian, np.eye(2))


def test_a_wide_array_is_refused_at_once():
    with pytest.raises(ValueError, match=r"8,000\.00 GB.*transposed"):
        Gramian().update(np.broadcast_to(1.0, (8, 10**6)))


def one_hot_designs(n):
    t = np.arange(n)
    first, second, time = np.eye(3)[t % 3], np.eye(4)[t // 7 % 4], 1.7e9 + t
    return {
        "one factor": (np.c_[first, time], 4),
        "two factors": (np.c_[time, first, second], 7),
        "mixed units": (np.c_[first * 2.0 ** np.array([-10, 0, 10]), time, 1e6 + t % 5], 5),
        "repeated columns": (np.c_[first, first, time], 4),
        "repeated time": (np.c_[first, time, time], 4),
        "shares": (np.c_[t % 8 / 8, 1 - t % 8 / 8, 0 * t, time], 3),
        "a sum that is zero": (np.c_[t % 3, t % 5, t % 3 + t % 5, time], 3),
    }


@pytest.mark.parametrize("n", [100, 1000, 3000])
@pytest.mark.parametrize("design", one_hot_designs(1))
def test_columns_that_add_to_a_constant_beside_a_large_mean(design, n):
    X, rank = one_hot_designs(n)[design]
    y = X[:, 0] if design == "a sum that is zero" else np.arange(n) / n
    state = Gramian().update(X, y)
    assert state.rank == rank
    n_null = X.shape[1] - rank
    for index, value in enumerate(state.eigenvalues[n_null:], n_null):
        assert reference.count_eigenvalues_below(X, value * (1 - 1e-7)) <= index  # some are repeated
        assert reference.count_eigenvalues_below(X, value * (1 + 1e-7)) > index
    assert_close(X @ state.solve(), y, 1e-7)


def test_a_large_mean_makes_no_constant_of_a_rounded_dependence(rng):
    X = rng.normal(size=(1000, 2))
    X = np.c_[X, X.sum(axis=1)].astype(np.float32)
    assert Gramian().update(np.c_[X, 1.7e9 + np.arange(1000)]).rank == 3


@pytest.mark.parametrize(("dtype", "order"), LAYOUTS)
def test_the_precise_form_matches_numpy(rng, dtype, order):
    for n, d in [(1, 3), (2, 5), (300, 1), (300, 33), (70_000, 4)]:
        X = skewed_rows(rng, n, d).astype(dtype, order=order)
        y, weights = rng.normal(size=n), rng.uniform(size=n).astype(dtype)
        state = Gramian(precise=True).update(X, y, weights)
        X, weights = X.astype(np.float64), weights.astype(np.float64)
        assert (state.n_samples, state.rank) == (n, min(n, d))
        assert_close(state.matrix, reference.gramian(X, weights))
        assert_close(state.eigenvalues, np.linalg.eigvalsh(reference.gramian(X, weights)))
        assert_close(state.solve(), reference.least_squares(X, y, weights), 1e-10)


@pytest.mark.parametrize(("X", "rank"), awkward_designs().values(), ids=awkward_designs())
def test_the_precise_form_in_awkward_designs(X, rank):
    y = X @ (1 / np.maximum(np.abs(X).max(axis=0), 1e-300))
    state = Gramian(precise=True).update(X[::2], y[::2]).update(X[1::2], y[1::2])
    assert state.rank == rank
    assert state.min_eigenvalue == pytest.approx(Gramian().update(X).min_eigenvalue, rel=1e-11, abs=0)
    assert_close(X @ state.solve(), y, 1e-10)


def test_the_precise_form_resolves_what_a_gramian_cannot(rng):
    x, z = rng.normal(size=(2, 500))
    X = np.column_stack([x, x + 1e-9 * z])
    precise = Gramian(precise=True).update(X, X @ [1, 2])
    assert (Gramian().update(X).rank, precise.rank) == (1, 2)
    assert_close(precise.solve(), [1, 2], 1e-5)
    assert reference.count_eigenvalues_below(X, precise.min_eigenvalue * (1 - 1e-5)) == 0
    assert reference.count_eigenvalues_below(X, precise.min_eigenvalue * (1 + 1e-5)) == 1


def test_the_precise_form_mixes_with_no_other():
    precise = Gramian(precise=True).update(np.eye(2))
    with pytest.raises(ValueError, match="cannot merge a precise"):
        precise.merge(Gramian().update(np.eye(2)))
    with pytest.raises(ValueError, match="precise=True"):
        monitor(np.eye(2), state=precise)
