"""States that forget. tests/stream/test_state.py has their sources, threads, memory and pickles."""

import pickle
from functools import partial

import dask.array as da
import numpy as np
import pandas as pd
import pytest

from instfast import Cumulants, Gramian
from tests.reference import weighted as reference
from tests.support import assert_close, skewed_rows

DIRECTIONS = np.array([[1.0, -2.0, 0.5], [0.0, 1.0, 1.0]])
KINDS = {
    "gramian": Gramian,
    "precise": partial(Gramian, precise=True),
    "tensor": Cumulants,
    "directions": partial(Cumulants, DIRECTIONS),
}


@pytest.fixture(params=KINDS)
def make(request):
    return KINDS[request.param]


def check(state, X, weights):
    assert_close(state.mean, np.average(X, axis=0, weights=weights))
    assert_close(state.covariance, reference.moment(X, weights, 2))
    if isinstance(state, Gramian):
        assert_close(state.matrix, X.T * weights @ X / weights.sum())
        return
    assert_close(state.contract(DIRECTIONS), reference.contract(X, weights, DIRECTIONS))
    if state._directions is None:
        assert_close(state.moment(3), reference.moment(X, weights, 3))
        assert_close(state.moment(4), reference.moment(X, weights, 4))


def every_way(make, X, weights=None, size=170):
    """One batch, chunks, a pickle after each update, merges from the right, and Dask."""
    chunks = [
        {"X": X[i : i + size], "sample_weight": None if weights is None else weights[i : i + size]}
        for i in range(0, len(X), size)
    ]
    yield make().update(X, sample_weight=weights)
    yield make().update(iter(chunks))
    forward, backward = make(), make()
    for early, late in zip(chunks, reversed(chunks), strict=True):
        forward = pickle.loads(pickle.dumps(forward.update(early)))
        backward = pickle.loads(pickle.dumps(make().update(late))).merge(backward)
    yield forward
    yield backward
    lazy = None if weights is None else da.from_array(weights, chunks=size)
    yield make().update(da.from_array(X, chunks=(size, -1)), sample_weight=lazy)


@pytest.mark.parametrize("halflife", [0.7, 40, 1e6])
@pytest.mark.parametrize("mean", [0, 1e9])
def test_rows_weigh_by_their_age(rng, make, halflife, mean):
    X, weights = skewed_rows(rng, 2000, 3) + mean, reference.fade(2000, halflife)
    for state in every_way(partial(make, halflife=halflife), X):
        check(state, X, weights)
        assert_close(state.total_weight, weights.sum())
        assert (state.n_samples, state.halflife) == (2000, halflife)


@pytest.mark.parametrize("weighted", [False, True])
def test_a_batch_of_several_parts(rng, make, weighted):
    X, own = skewed_rows(rng, 300_000, 3), rng.random(300_000) if weighted else np.ones(300_000)
    for halflife in (30, 90_000):
        state = make(halflife=halflife).update(X, sample_weight=own if weighted else None)
        check(state, X, own * reference.fade(len(X), halflife))


def test_rows_of_no_weight_age_the_others(rng, make):
    X, own = skewed_rows(rng, 2000, 3), rng.random(2000)
    own[:200] = own[1000:1500] = own[1650:] = 0
    weights = own * reference.fade(2000, 300)
    for state in every_way(partial(make, halflife=300), X, own):
        check(state, X, weights)
        assert_close(state.total_weight, weights.sum())
        assert state.n_samples == 950


def test_no_run_of_zero_weights_spoils_the_rows_before_it(rng, make):
    X, own = skewed_rows(rng, 9000, 3), np.r_[np.ones(100), np.zeros(8900)]
    for state in every_way(partial(make, halflife=2), X, own, size=2000):
        check(state, X[:100], reference.fade(100, 2))
        assert state.total_weight == 0
        check(state.update(X[:50]), X[:50], reference.fade(50, 2))


def test_dropped_rows_age_nothing(rng, make):
    X = skewed_rows(rng, 1000, 3)
    X[::7, 1] = X[300:600, 0] = X[-3:] = np.nan
    kept = X[~np.isnan(X).any(axis=1)]
    for state in every_way(partial(make, halflife=100, missing="drop"), X):
        check(state, kept, reference.fade(len(kept), 100))
        assert state.n_dropped == len(X) - len(kept)


@pytest.mark.parametrize("rows", [slice(500, 501), slice(500)], ids=["outlier", "step"])
@pytest.mark.parametrize(("size", "halflife"), [(1e9, 8), (1e30, 3)])
def test_what_has_faded_leaves_no_rounding(rng, make, rows, size, halflife):
    X = skewed_rows(rng, 2000, 3)
    X[rows] += size
    for n_rows in (17, 500, 1000):
        for state in every_way(partial(make, halflife=halflife), X, size=n_rows):
            check(state, X, reference.fade(2000, halflife))


@pytest.mark.parametrize("row", [0, 150_000, 199_990])
def test_faded_rows_must_still_be_finite(rng, make, row):
    X = rng.normal(size=(200_000, 3))
    X[row, 2] = np.nan
    with pytest.raises(ValueError, match=f"NaN.* row {row}, column 2"):
        make(halflife=2).update(X)


@pytest.mark.parametrize("n_halflives", [100, 520, 700, 1030, 1070, 1200])
@pytest.mark.parametrize("level", [0, 5])
def test_a_column_that_has_stopped_varying_is_no_underflow(rng, make, n_halflives, level):
    X = skewed_rows(rng, 100 + 2 * n_halflives, 3)
    X[100:, 1] = level
    for state in every_way(partial(make, halflife=2), X):
        check(state, X, reference.fade(len(X), 2))


def test_tiny_values_are_still_refused(rng, make):
    state = make(halflife=2).update(skewed_rows(rng, 5000, 3) * [1, 1e-170, 1])
    with pytest.raises(ValueError, match="column 1"):
        state.contract(DIRECTIONS) if isinstance(state, Cumulants) else state.rank


@pytest.mark.parametrize("precise", [False, True])
def test_solve_and_the_spectrum_are_those_of_the_weighted_rows(rng, precise):
    X, y, weights = skewed_rows(rng, 900, 3), rng.normal(size=900), reference.fade(900, 60)
    state = Gramian(halflife=60, precise=precise).update(X[:800], y[:800]).update(X[800:], y[800:])
    root = np.sqrt(weights)
    for intercept, design in [(False, X), (True, np.c_[np.ones(900), X])]:
        expected = np.linalg.lstsq(design * root[:, None], y * root, rcond=None)[0]
        assert_close(state.solve(fit_intercept=intercept), expected)
    assert_close(state.eigenvalues, np.linalg.eigvalsh(X.T * weights @ X / weights.sum()))


def past_event(rng, n_halflives):
    n = 100 + 10 * n_halflives
    X = np.column_stack([rng.normal(size=n), np.arange(n) < 100, rng.normal(size=n) + 3, np.zeros(n)])
    return X, X @ [1, 3, -2, 0] + rng.normal(size=n)


@pytest.mark.parametrize("n_halflives", [20, 44, 60, 150, 600])
@pytest.mark.parametrize("size", [37, 10_000])
def test_the_dummy_of_a_past_event_keeps_its_coefficient(rng, n_halflives, size):
    X, y = past_event(rng, n_halflives)
    state = Gramian(halflife=10).update(
        {"X": X[i : i + size], "y": y[i : i + size]} for i in range(0, len(X), size)
    )
    for intercept, design in [(False, X[:, :3]), (True, np.c_[np.ones(len(X)), X[:, :3]])]:
        weighted = design.T * reference.fade(len(X), 10)
        sizes = np.abs(weighted).sum(axis=1)
        expected = np.linalg.solve(weighted @ design / sizes[:, None], weighted @ y / sizes)
        assert_close(state.solve(fit_intercept=intercept), [*expected, 0], 1e-8)


def test_a_coefficient_that_rounding_has_lost_is_refused_until_its_column_is_gone(rng):
    X, y = past_event(rng, 150)
    for rows, precise in [(X, True), (np.c_[X, 1 - X[:, 1], X[:, 0]], False)]:
        with pytest.raises(ValueError, match="faded away"):
            Gramian(halflife=10, precise=precise).update(rows, y).solve(fit_intercept=True)
        state = Gramian(halflife=1.5, precise=precise).update(X, y)
        assert state.rank == 2
        assert state.solve()[1] == 0


def test_half_lives_are_checked_and_must_agree(rng, make):
    for bad in (0, -1, np.inf, np.nan):
        with pytest.raises(ValueError, match="halflife"):
            make(halflife=bad)
    with pytest.raises(TypeError, match="halflife"):
        make(halflife=pd.Timedelta(days=1))
    with pytest.raises(AttributeError):
        make().halflife = 3
    for mine, theirs in [(None, 5), (5, None), (5, 6)]:
        with pytest.raises(ValueError, match="cannot merge halflife"):
            make(halflife=mine).merge(make(halflife=theirs))
    X = skewed_rows(rng, 20, 3)
    assert_close(make(halflife=1e-310).update(X).update(X).mean, X[-1])
    check(make(halflife=1e308).update(X), X, np.ones(20))


def test_faded_dummies_that_overlap_keep_their_coefficients(rng):
    X = np.c_[rng.normal(size=1000), np.arange(1000)[:, None] < [200, 400, 600, 800]]
    y = X @ [1, 2, 3, 4, 5]
    assert_close(Gramian(halflife=5).update(X, y).solve(fit_intercept=True), [0, 1, 2, 3, 4, 5], 1e-8)
    with pytest.raises(ValueError, match="all but faded away"):
        Gramian(halflife=5, precise=True).update(X, y).solve(fit_intercept=True)


def test_a_balanced_design_has_not_faded():
    F = np.tile([[1, 1], [1, -1], [-1, 1], [-1, -1.0]], (100, 1))
    assert_close(Gramian(halflife=50, precise=True).update(F, 2 * F[:, 0]).solve(), [2, 0])
