"""Tests of smooths, the tails behind them, and degrees of freedom that allow for the choice of λ."""

import math
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.linalg import block_diag

from instfast.gplm.inference._penalty_uncertainty import corrected_df, reml_hessian
from instfast.gplm.inference._quadratic_forms import upper_tail
from instfast.gplm.inference._smooth_tests import PenalisedFit, curve_test, smooth_tests, wald_test

N = 120
CURVE, SURFACE, CYCLE = np.r_[1, 3:8], np.r_[2, 17:23], np.r_[13:17]
GROUPS, BATCHES = np.r_[8:13], np.r_[23:27]
TERMS = [CURVE, SURFACE, CYCLE, GROUPS, BATCHES]
RANDOM = np.isin(np.arange(27), [*GROUPS, *BATCHES])
LAMBDAS = np.array([3.0, 2.0, 5.0, 4.0, 6.0, 9.0])
FREE = np.ones(6, dtype=bool)


def problem():
    """Values that depend on no random generator, so that mgcv's answers for them stay valid."""
    rows, columns = np.arange(1.0, N + 1), np.arange(27)
    X = np.sin(np.outer(rows**2, np.sqrt(columns + 0.5))) + 0.3 * np.cos(rows)[:, None]
    X[:, 0] = 1
    diagonals = np.zeros((6, 27))
    diagonals[0, CURVE[1:]] = np.arange(1, 6) ** 3
    diagonals[1:3, SURFACE[1:]] = [0, 0, 9, 9, 50, 50], [4, 30, 0, 4, 0, 30]
    diagonals[3, CYCLE], diagonals[4, GROUPS], diagonals[5, BATCHES] = [1, 1, 16, 16], 1, 1
    truth = 0.3 * np.cos(columns**2) / (1 + diagonals.sum(axis=0)) ** 0.25
    return X, X @ truth + np.sin(rows**3), diagonals


def fitted(X, y, diagonals, lambdas=LAMBDAS, scale=None):
    Q, root = np.linalg.qr(np.concatenate([X, np.diag(np.sqrt(lambdas @ diagonals))]))
    beta, df = np.linalg.solve(root, y @ Q[: len(y)]), len(y) - np.sum(Q[: len(y)] ** 2)
    if scale is None:
        return PenalisedFit(beta, X, root, diagonals, lambdas, np.sum((y - X @ beta) ** 2) / df, df)
    return PenalisedFit(beta, X, root, diagonals, lambdas, scale, math.inf)


@pytest.mark.parametrize("df", [1, 3.5, 200, 1e8, math.inf])
@pytest.mark.parametrize("k", [1, 2, 9, 400])
def test_equal_weights_give_the_f_and_chi_square_tails(k, df):
    for ratio in 1e-12, 0.2, 1, 1.01, 2.5, 40, 1e4, 1e30:
        expected = stats.chi2.sf(k * ratio, k) if math.isinf(df) else stats.f.sf(ratio, k, df)
        assert_allclose(upper_tail(7 * k * ratio, np.full(k, 7.0), df), expected, rtol=1e-6, atol=1e-290)


@pytest.mark.parametrize("df", [2, 30, math.inf])
@pytest.mark.parametrize("small", [0.5, 1e-3, 1e-12])
def test_paired_weights_give_the_tail_of_two_exponentials(small, df):
    for t in 1e-3, 1, 5, 300:
        tails = [
            stats.chi2.sf(t / w, 2) if math.isinf(df) else stats.f.sf(t / w / 2, 2, df) for w in (1, small)
        ]
        expected = (tails[0] - small * tails[1]) / (1 - small)
        assert_allclose(upper_tail(t, np.array([1, 1, small, small, 0]), df), expected, rtol=1e-7)


def test_the_ends_of_the_tail():
    assert [upper_tail(t, np.ones(2)) for t in (-1, 0, 1e-300, 1e300, math.inf)] == [1, 1, 1, 0, 0]
    assert upper_tail(1, np.zeros(2)) == 0
    assert math.isnan(upper_tail(math.nan, np.ones(2)))


def test_agreement_with_mgcv():
    """From summary.gam of mgcv 1.9-4, for the same columns, penalties and λ."""
    df, statistic, p_value = np.transpose(smooth_tests(fitted(*problem()), TERMS, RANDOM))
    assert_allclose(df, [4.106693, 4.963013, 4, 5, 4], rtol=1e-5)
    assert_allclose(statistic[2:], [3.860807, 5.272087, 3.234186], rtol=1e-5)
    assert_allclose(p_value, [0.012383, 0.15495, 0.01069, 0.00045517, 0.019277], rtol=1e-3, atol=5e-6)


@pytest.mark.parametrize("scale", [None, 0.5])
@pytest.mark.parametrize("lambdas", [LAMBDAS, LAMBDAS * np.exp([20, 20, 0, 20, 0, 20])])
def test_the_order_and_units_of_coordinates_do_not_matter(lambdas, scale):
    X, y, diagonals = problem()
    rng = np.random.default_rng(0)
    order, units = rng.permutation(27), rng.choice([-1, 1], 27) * 10 ** rng.uniform(-9, 9, 27)
    first = fitted(X, y, diagonals, lambdas, scale)
    second = fitted((X * units)[:, order], y, (diagonals * units**2)[:, order], lambdas, scale)
    moved = smooth_tests(second, [np.argsort(order)[term] for term in TERMS], RANDOM[order])
    assert_allclose(moved, smooth_tests(first, TERMS, RANDOM), rtol=1e-6)
    assert_allclose(corrected_df(second, FREE), corrected_df(first, FREE), rtol=1e-6)


def test_an_infinite_penalty_leaves_the_t_test_of_the_line():
    fit = fitted(*problem(), LAMBDAS * np.exp([60, 0, 0, 0, 0, 0]))
    t = fit.beta[1] / math.sqrt(fit.scale * fit.inverse[1, 1])
    assert_allclose(smooth_tests(fit, [CURVE])[0], [1, t**2, 2 * stats.t.sf(abs(t), fit.residual_df)])


def test_a_balanced_random_effect_has_the_f_test_of_anova():
    y = np.random.default_rng(0).normal(size=(6, 10))
    X = np.column_stack([np.ones(60), np.repeat(np.eye(6), 10, axis=0)])
    fit = fitted(X, y.ravel(), np.array([[0.0, *[1] * 6]]), np.array([7.0]))
    fit = replace(fit, scale=y.var(axis=1, ddof=1).mean(), residual_df=54)
    (result,) = smooth_tests(fit, [np.arange(1, 7)], np.arange(7) > 0)
    assert_allclose([result.df, result.p_value], [5, stats.f_oneway(*y).pvalue], rtol=1e-7)


def test_a_variance_test_is_exact_while_another_random_effect_varies():
    X, _, diagonals = problem()
    columns = np.r_[0, GROUPS, BATCHES]
    X, diagonals, rng, p_values = X[:, columns], diagonals[:, columns], np.random.default_rng(0), []
    X[:, 6:] += 2 * X[:, 1:5]
    for _ in range(200):
        y = X[:, 1:6] @ rng.normal(size=5) / math.sqrt(LAMBDAS[4]) + rng.normal(size=N)
        fit = fitted(X, y, diagonals, scale=1.0)
        p_values.append(smooth_tests(fit, [np.arange(6, 10)], RANDOM[columns])[0].p_value)
    assert stats.kstest(p_values, "uniform").pvalue > 0.01


def test_more_coefficients_than_rows_and_terms_without_data():
    X, y, diagonals = problem()
    X[:, BATCHES] = 0
    fit = fitted(X[:15], y[:15], diagonals)
    *others, empty = smooth_tests(fit, TERMS, RANDOM)
    assert all(0 < result.p_value < 1 for result in others)
    assert empty.df == 0
    assert math.isnan(empty.p_value)
    assert 3 < corrected_df(fit, FREE) < 15
    assert math.isnan(smooth_tests(replace(fit, scale=0.0), TERMS)[0].p_value)


def test_a_curve_under_a_given_covariance():
    fit = fitted(*problem())
    covariance = fit.scale * fit.inverse[np.ix_(CURVE, CURVE)]
    usual = curve_test(fit, CURVE, covariance, fit.residual_df)
    assert usual == smooth_tests(fit, [CURVE])[0]
    assert_allclose(curve_test(fit, CURVE, 2 * covariance, 9).statistic, usual.statistic / 2)
    assert curve_test(fit, CURVE, covariance, 9).p_value > usual.p_value
    assert curve_test(fit, CURVE, covariance[:, :2] @ covariance[:2], 2).df == 2


def test_wald_tests_count_the_directions_that_vary():
    spread = np.array([[1e-9, 0], [0, 1e9], [1, 1], [0, 0]])
    beta, covariance = spread @ [1, 2], spread @ spread.T
    assert_allclose(wald_test(beta, covariance), [2, 5, stats.chi2.sf(5, 2)])
    assert_allclose(wald_test(beta, covariance, 8), [2, 2.5, stats.f.sf(2.5, 2, 8)])
    assert math.isnan(wald_test(beta, 0 * covariance).p_value)


def test_the_hessian_is_that_of_reml():
    X, y, diagonals = problem()

    def reml(logs):
        fit = fitted(X, y, diagonals, np.exp(logs[:-1]))
        cost = np.sum((y - X @ fit.beta) ** 2) + fit.penalty @ fit.beta**2
        volume = np.linalg.slogdet(fit.root)[1] - np.log(fit.penalty[3:]).sum() / 2
        return cost / np.exp(logs[-1]) / 2 + volume + (N - 3) * logs[-1] / 2, cost / (N - 3)

    scale = reml(np.log([*LAMBDAS, 1]))[1]
    at, steps = np.log([*LAMBDAS, scale]), 1e-3 * np.eye(7)
    differences = [
        [sum(i * j * reml(at + i * a + j * b)[0] for i in (-1, 1) for j in (-1, 1)) / 4e-6 for a in steps]
        for b in steps
    ]
    fit = replace(fitted(X, y, diagonals), scale=scale)
    assert_allclose(reml_hessian(fit, FREE), differences, atol=1e-4)


def test_corrected_df_of_a_ridge_in_closed_form():
    """With G = I and β² = φ / λ(1 + λ), REML is least at λ, with curvature k f² / 2 for f = 1 / (1 + λ)."""
    k, lam = 40, 1.5
    f, beta = 1 / (1 + lam), np.full(k, (lam * (1 + lam)) ** -0.5)
    fit = fitted(np.eye(k), beta / f, np.ones((1, k)), np.array([lam]), 1.0)
    added = 2 * (1 - f) + k * f * (1 - f) ** 2 / 2 / (k * f**2 / 2 + 0.1)
    assert_allclose(corrected_df(fit, np.array([True])), k * f + added)
    assert_allclose(corrected_df(fit, np.array([False])), k * f)


def test_corrected_df_has_bounds_and_ignores_an_infinite_penalty():
    X, y, diagonals = problem()
    fit = fitted(X, y, diagonals, scale=0.5)
    assert corrected_df(fit, ~FREE) < corrected_df(fit, FREE) <= fit.reference_df.sum() + 1e-9
    wider = fitted(np.c_[X, np.cos(y)], y, block_diag(diagonals, 1), np.append(LAMBDAS, 1e12), 0.5)
    some = np.arange(7) % 3 == 0
    assert_allclose(corrected_df(wider, some), corrected_df(fit, some[:6]), rtol=1e-7)
