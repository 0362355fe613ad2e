"""Lasso, its path and the normal-means estimators."""

import signal
import threading
import time

import numpy as np
import pytest
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils.estimator_checks import parametrize_with_checks

from instfast._native.descent import descend
from instfast.lasso import (
    ConstrainedLasso,
    Lasso,
    LassoCV,
    hard_threshold,
    lasso_path,
    ridge_shrink,
    soft_threshold,
)
from tests.lasso.support import correlated, regression
from tests.reference import lasso as reference
from tests.support import assert_close

TIGHT = {"tol": 1e-12, "max_iter": 100_000}


@parametrize_with_checks([Lasso(), Lasso(0.01, fit_intercept=False), LassoCV(), ConstrainedLasso()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("shrink", "penalty"),
    [
        (soft_threshold, lambda mean, t: t * np.abs(mean)),
        (hard_threshold, lambda mean, t: t**2 / 2 * (mean != 0)),
        (ridge_shrink, lambda mean, t: t / 2 * mean**2),
    ],
)
def test_each_shrinkage_minimises_its_objective(shrink, penalty, rng):
    x, grid = rng.uniform(-3, 3, 50), np.arange(-3000, 3001) / 1000
    best = grid[np.argmin((x[:, None] - grid) ** 2 / 2 + penalty(grid, 0.8), axis=1)]
    np.testing.assert_allclose(shrink(x, 0.8), best, atol=1e-3)
    assert isinstance(shrink(2, 1), float)
    with pytest.raises(ValueError, match="negative"):
        shrink(x, -1)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("weighted", [True, False])
@pytest.mark.parametrize("tol", [1e-2, 1e-4, 1e-10])
def test_the_fit_is_scikit_learns_at_any_tolerance(rng, fit_intercept, weighted, tol):
    X, y = regression(rng, p=6)
    weight = rng.integers(0, 4, len(y)) if weighted else None
    options = {"fit_intercept": fit_intercept, "tol": tol}
    ours = Lasso(0.05, **options).fit(X, y, weight)
    theirs = linear_model.Lasso(0.05, **options).fit(X, y, weight)
    assert_close(ours.coef_, theirs.coef_, 10 * tol)
    assert_close(ours.predict(X), theirs.predict(X), 10 * tol)


@pytest.mark.sanitize
@pytest.mark.parametrize("n_sweeps", [1, 3])
def test_unfinished_sweeps_and_their_gap_match_the_reference(rng, n_sweeps):
    X, y = regression(rng)
    with pytest.warns(ConvergenceWarning, match="did not converge"):
        model = Lasso(0.01, max_iter=n_sweeps, tol=1e-10).fit(X, y)
    assert model.n_iter_ == n_sweeps
    assert_close(model.coef_, reference.coordinate_descent(X, y, 0.01, n_sweeps))
    assert_close(model.dual_gap_, reference.duality_gap(X, y, model.coef_, 0.01), 1e-8)


def test_the_path_is_scikit_learns(rng):
    X, y = regression(rng)
    alphas, coefs, _ = linear_model.lasso_path(X, y, **TIGHT)
    path = lasso_path(X, y, fit_intercept=False, **TIGHT)
    assert_close(path.alphas, alphas)
    assert_close(path.coefs, coefs, 1e-8)
    assert not path.intercepts.any()
    path = lasso_path(X, y, alphas=[0.1, 0, 1], **TIGHT)
    assert path.alphas.tolist() == [1, 0.1, 0]
    assert_close((X @ path.coefs + path.intercepts)[:, 1], Lasso(0.1, **TIGHT).fit(X, y).predict(X), 1e-9)


@pytest.mark.parametrize(("make", "n", "p"), [(correlated, 500, 30), (regression, 30, 200)])
def test_correlated_and_wide_designs_converge_along_the_path(rng, make, n, p):
    X, y = make(rng, n, p)
    path = lasso_path(X, y, alphas=20, eps=1e-4, tol=1e-9)
    for alpha, coef in zip(path.alphas, path.coefs.T, strict=True):
        assert reference.duality_gap(X, y, coef, alpha) <= 1.01e-9 * y.var()


def test_constant_zero_and_duplicate_columns_change_no_prediction(rng):
    X, y = regression(rng)
    padded = np.column_stack([X, np.full(len(y), 1e9 + 0.1), 0 * y, X[:, 0]])
    for model in (Lasso(0.05, **TIGHT), Lasso(0), ConstrainedLasso(2, **TIGHT), LassoCV(**TIGHT)):
        expected = model.fit(X, y).predict(X)
        assert_close(model.fit(padded, y).predict(padded), expected, 1e-7)
        assert not model.coef_[-3:-1].any()


@pytest.mark.parametrize("model", [Lasso(), Lasso(0), LassoCV(), ConstrainedLasso()], ids=repr)
def test_a_constant_response_is_the_intercept(rng, model):
    model.fit(regression(rng)[0], np.full(300, 0.1))
    assert (model.intercept_, model.coef_.any()) == (0.1, False)


@pytest.mark.parametrize("n", [5, 300])
def test_no_penalty_is_least_squares_of_least_norm(rng, n):
    X, y = regression(rng, n)
    assert_close(Lasso(0).fit(X, y).coef_, np.linalg.lstsq(*reference.centred(X, y), rcond=1e-10)[0], 1e-9)


def test_huge_means_change_only_the_intercept(rng):
    X, y = (np.round(1024 * values) / 1024 for values in regression(rng))
    near, far = LassoCV(**TIGHT).fit(X, y), LassoCV(**TIGHT).fit(X + 1e12, y - 1e12)
    assert_close(far.mse_path_, near.mse_path_, 1e-10)
    assert_close(far.coef_, near.coef_, 1e-10)
    assert_close(far.intercept_, near.intercept_ - 1e12 * (1 + near.coef_.sum()), 1e-10)


def test_wildly_different_units_meet_the_optimality_conditions(rng):
    X, y = regression(rng)
    units = 10.0 ** np.array([18, -9, 0, 9, 0, -18, 6, 0])
    coef = Lasso(0.01, **TIGHT).fit(X * units, y).coef_ * units
    X, y = reference.centred(X, y)
    slope, penalties = X.T @ (y - X @ coef) / len(y), 0.01 / units
    np.testing.assert_allclose(slope[coef != 0], (penalties * np.sign(coef))[coef != 0], atol=1e-10)
    assert np.all(np.abs(slope) <= penalties + 1e-10)


def test_an_almost_perfect_fit_claims_no_gap_below_rounding(rng):
    X, y = regression(rng, noise=1e-10)
    with pytest.warns(ConvergenceWarning, match="as far as rounding allows"):
        model = Lasso(1e-12, tol=1e-20).fit(X, y)
    assert_close(model.coef_, [2, -1, 0.5, 0, 0, 0, 0, 0], 1e-9)
    assert 1e-16 < model.dual_gap_ / y.var() < 1e-13


def test_huge_means_without_an_intercept_warn(rng):
    X, y = regression(rng)
    with pytest.warns(ConvergenceWarning, match="rounding"):
        Lasso(0, fit_intercept=False, tol=1e-6).fit(X + 1e6, y)


def test_too_many_columns_are_refused_with_the_better_tool():
    X = np.broadcast_to(0.0, (10**6, 10**5))
    for fit in (Lasso().fit, Lasso().partial_fit, LassoCV().fit, ConstrainedLasso().fit, lasso_path):
        with pytest.raises(ValueError, match=r"sklearn\.linear_model\.Lasso"):
            fit(X, X[:, 0])
    with pytest.raises(ValueError, match="fewer folds"):
        LassoCV(100).fit(X[:, :8000], X[:, 0])


@pytest.mark.parametrize(
    "model",
    [
        *(Lasso(**bad) for bad in ({"alpha": -1}, {"tol": np.nan}, {"max_iter": 0}, {"fit_intercept": "no"})),
        *(LassoCV(**bad) for bad in ({"cv": 1}, {"cv": 2.5}, {"alphas": 0.1}, {"alphas": [-1]}, {"eps": 2})),
        ConstrainedLasso(radius=-1),
    ],
    ids=repr,
)
def test_a_bad_option_is_named(rng, model):
    with pytest.raises((TypeError, ValueError), match=repr(model).split("(")[1].split("=")[0]):
        model.fit(*regression(rng))


def test_a_nan_is_named_even_under_a_zero_coefficient(rng):
    X, y = regression(rng)
    model = Lasso(100).fit(X, y)
    X[7, 2] = np.nan
    with pytest.raises(ValueError, match="row 7, column 2"):
        model.predict(X)


def test_rows_of_no_weight_leave_the_model_waiting(rng):
    X, y = regression(rng)
    model = Lasso(0.1).partial_fit(X, y, 0 * y)
    with pytest.raises(NotFittedError, match="sample_weight is zero"):
        model.predict(X)
    assert_close(model.partial_fit(X, y).coef_, Lasso(0.1).fit(X, y).coef_, 0)


def test_descent_releases_the_gil_and_answers_an_interrupt(rng):
    gram, cross = 1 - 1e-9 + 1e-9 * np.eye(1000), rng.normal(size=1000)
    coef = np.zeros(1000)

    def interrupt():
        while not coef.any():
            time.sleep(0.001)
        signal.raise_signal(signal.SIGINT)

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    thread = threading.Thread(target=interrupt)
    thread.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            descend(gram, cross, 1e12, 1e-6, coef, 0, 20_000)
    finally:
        thread.join()
        signal.signal(signal.SIGINT, handler)
    # The coefficients grow steadily on this problem, so their size counts the sweeps.
    after_100 = np.zeros(1000)
    descend(gram, cross, 1e12, 1e-6, after_100, 0, 100)
    assert np.abs(coef).max() < 50 * np.abs(after_100).max()
