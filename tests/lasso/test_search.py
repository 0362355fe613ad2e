"""The solver reaches its minimum and the grid its best penalty, and neither warns without cause."""

import warnings

import numpy as np
import pytest
from scipy.optimize import linprog
from sklearn.exceptions import ConvergenceWarning

from instfast.lasso import ConstrainedLasso, Lasso, LassoCV, lasso_path
from tests.lasso.support import regression
from tests.reference import lasso as reference
from tests.support import assert_close


def sparse_truth(rng, n, p, common=0):
    X = rng.normal(size=(n, p)) + common * rng.normal(size=(n, 1))
    return X, np.r_[rng.normal(size=8), np.zeros(p - 8)]


def mixed_units(rng, unit=2e4, effect=0.4, noise=0.3, n=3000):
    """One column in dollars, beside an indicator and a standard score."""
    X = np.c_[unit * rng.normal(2.5, 1, n), rng.random(n) < 0.5, rng.normal(size=n)]
    return X, X @ [effect / unit, 1, 0.5] + noise * rng.normal(size=n)


def least_error(X, y):
    X, y = reference.centred(X / X.std(axis=0), y)
    return np.var(y - X @ np.linalg.lstsq(X, y, rcond=None)[0])


@pytest.mark.parametrize("alpha", [4e-5, 1e-8, 1e-14])
@pytest.mark.parametrize(("n", "p", "common"), [(100, 200, 0), (100, 200, 3), (2000, 50, 10)])
@pytest.mark.parametrize("copies", [1, 3])
def test_a_small_penalty_finds_the_sparse_truth(rng, alpha, n, p, common, copies):
    """Copies of the rows hide that they are wide."""
    X, truth = sparse_truth(rng, n, p, common)
    X = np.tile(X, (copies, 1))
    model = Lasso(alpha).fit(X, X @ truth)
    assert model.n_iter_ < model.max_iter
    for coef in (model.coef_, lasso_path(X, X @ truth, alphas=[1, alpha]).coefs[:, 1]):
        assert_close(coef, truth, 1e-3)
        assert np.count_nonzero(coef) < 20


def test_a_small_penalty_interpolates_noise_with_the_least_norm(rng):
    X, truth = sparse_truth(rng, 60, 150)
    X, y = reference.centred(X, X @ truth + rng.normal(size=60))
    least = linprog(np.ones(300), A_eq=np.c_[X, -X][1:], b_eq=y[1:]).fun
    assert reference.objective(X, y, Lasso(1e-7).fit(X, y).coef_, 1e-7) == pytest.approx(1e-7 * least, 1e-3)


def test_every_gap_of_a_path_is_small_beside_its_objective(rng):
    X, truth = sparse_truth(rng, 80, 160)
    y = X @ truth + 0.1 * rng.normal(size=80)
    path = lasso_path(X, y, alphas=30, eps=1e-6)
    for alpha, coef in zip(path.alphas, path.coefs.T, strict=True):
        assert reference.duality_gap(X, y, coef, alpha) <= 1.01e-3 * reference.objective(X, y, coef, alpha)


def test_a_close_fit_in_a_ball_is_as_good_as_a_feasible_point(rng):
    X, truth = sparse_truth(rng, 2000, 50, common=10)
    y, feasible = X @ truth, 0.999 * truth
    coef = ConstrainedLasso(np.abs(feasible).sum(), tol=1e-4).fit(X, y).coef_
    assert reference.objective(X, y, coef, 0) <= reference.objective(X, y, feasible, 0)


@pytest.mark.parametrize("max_iter", [12, 30])
def test_too_few_sweeps_for_a_small_penalty_warn(rng, max_iter):
    X, truth = sparse_truth(rng, 100, 200)
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        model = Lasso(1e-7, max_iter=max_iter).fit(X, X @ truth + rng.normal(size=100))
    assert model.n_iter_ == max_iter


@pytest.mark.parametrize("unit", [2e4, 1e12])
@pytest.mark.parametrize("effect", [0, 0.4, 1e4])
def test_the_grid_goes_on_until_columns_in_small_units_enter(rng, unit, effect):
    """Between the columns the error is flat, so the best of the first grid need not be its last."""
    X, y = mixed_units(rng, unit, effect)
    for model in (LassoCV().fit(X, y), LassoCV().partial_fit(X, y)):
        assert np.var(y - model.predict(X)) < 1.01 * least_error(X, y)
        assert model.mse_path_.shape == (len(model.alphas_), 5)
        assert_close(np.diff(np.log10(model.alphas_)), np.full(len(model.alphas_) - 1, -3 / 99), 1e-9)


def test_the_grid_goes_on_for_a_weak_signal(rng):
    X, y = mixed_units(rng, unit=1e7, effect=0, noise=10, n=50_000)
    assert_close(LassoCV().fit(X, y).coef_[1:], [1, 0.5], 0.3)


def test_the_grid_goes_on_for_the_difference_of_two_close_columns(rng):
    common, difference, noise = rng.normal(size=(3, 2000))
    X, y = np.c_[common, common + 1e-4 * difference], common + difference + 0.1 * noise
    assert np.var(y - LassoCV().fit(X, y).predict(X)) < 1.01 * least_error(X, y)


def test_the_grid_stays_if_the_columns_beyond_it_are_noise(rng):
    X, _ = mixed_units(rng, unit=1e8)
    assert len(LassoCV().fit(X, X[:, 0] / 1e8 + rng.normal(size=len(X))).alphas_) == 100


@pytest.mark.parametrize(
    ("options", "remedy"), [({"alphas": [1e3, 100, 10]}, "Widen alphas"), ({"alphas": 3, "eps": 0.01}, "eps")]
)
def test_a_given_grid_is_kept_with_a_warning(rng, options, remedy):
    with pytest.warns(ConvergenceWarning, match=f"too short.*{remedy}"):
        assert len(LassoCV(**options).fit(*mixed_units(rng)).alphas_) == 3


def test_a_given_grid_that_starts_too_low_warns(rng):
    with pytest.warns(ConvergenceWarning, match="too short"):
        LassoCV(alphas=[1e-3, 1e-4, 0]).fit(*regression(rng, 100, 70))


def test_a_path_that_ends_before_a_useful_column_names_it_and_an_eps_that_serves(rng):
    X, y = mixed_units(rng)
    with pytest.warns(ConvergenceWarning, match="before column [12] enters") as said:
        assert len(lasso_path(X, y).alphas) == 100
    eps = float(str(said[0].message).split()[-1].rstrip("."))
    assert_close(lasso_path(X, y, eps=eps).coefs[1:, -1], [1, 0.5], 0.1)


@pytest.mark.parametrize(
    ("weight", "x_unit", "y_unit"),
    [(1e-90, 1, 1), (1e90, 1, 1), (1, 1e-40, 1), (1, 1e40, 1), (1, 1, 1e-40), (1e-12, 1e-9, 1e40)],
)
def test_the_scales_of_weights_and_units_change_nothing(rng, weight, x_unit, y_unit):
    wide, truth = sparse_truth(rng, 60, 100)
    for (X, y), make in [
        ((wide, wide @ truth), lambda x, y: Lasso(1e-6 * x * y)),
        ((wide, wide @ truth), lambda x, y: ConstrainedLasso(3 * y / x)),
        (mixed_units(rng), lambda x, y: LassoCV()),
    ]:
        weights = rng.exponential(size=len(y))
        scaled = make(x_unit, y_unit).fit(X * x_unit, y * y_unit, weights * weight)
        assert_close(scaled.coef_ * x_unit / y_unit, make(1, 1).fit(X, y, weights).coef_, 1e-7)


def test_well_posed_fits_seldom_warn_or_lengthen_the_grid(rng):
    n_longer = 0
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        for trial in range(40):
            n, p = rng.choice([40, 200, 2000]), rng.choice([3, 10, 50])
            X = rng.standard_t(5, size=(n, p)) + rng.choice([0, 1]) * rng.normal(size=(n, 1))
            X[:, ::3] = X[:, ::3] > 1
            y = X[:, :3] @ rng.normal(size=3) * (trial % 5 > 0) + rng.choice([0.5, 3]) * rng.normal(size=n)
            weights = rng.exponential(size=n) if trial % 2 else None
            Lasso(0.01).fit(X, y, weights)
            ConstrainedLasso(2).fit(X, y, weights)
            lasso_path(X, y, alphas=20, sample_weight=weights)
            LassoCV(alphas=np.logspace(-3, 1, 15)).fit(X, y, weights)
            n_longer += len(LassoCV(alphas=20).fit(X, y, weights).alphas_) > 20
    assert len(said) <= 4  # 2% of 200
    assert n_longer <= 1
