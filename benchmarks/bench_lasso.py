"""The lasso beside scikit-learn's, at the same tolerance and grid."""

import functools

import numpy as np
import pytest
from sklearn import linear_model
from sklearn.model_selection import KFold

from instfast.lasso import LassoCV, lasso_path
from tests.support import assert_close

N, P = 10**6, 50
CONTENDERS = pytest.mark.parametrize("contender", ["instfast", "scikit-learn"])


@functools.lru_cache(1)
def regression(order):
    """Neighbouring columns have correlation 0.5, and ten of them matter."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(P, N))
    for j in range(1, P):
        X[j] = 0.5 * X[j - 1] + 0.75**0.5 * X[j]
    y = rng.normal(size=10) @ X[::5] + 10 * rng.normal(size=N)
    return np.asarray(X.T, order=order), y


@CONTENDERS
@pytest.mark.parametrize("order", "CF")
def test_path(race, order, contender):
    """In Fortran order and with copy_X=False, scikit-learn copies nothing."""
    X, y = regression(order)
    ours = functools.partial(lasso_path, X, y, fit_intercept=False)
    case = f"lasso_path, n = 10⁶, p = {P}, {order} order"
    if contender == "instfast":
        race(case, contender, ours)
    else:
        theirs = functools.partial(linear_model.lasso_path, X, y, precompute=True, copy_X=False)
        _, coefs, _ = race(case, contender, theirs, target=5, rounds=2)
        assert_close(ours().coefs, coefs, 1e-3)


@CONTENDERS
@pytest.mark.parametrize("folds", ["contiguous", "shuffled"])
def test_cross_validation(race, folds, contender):
    X, y = regression("C")
    cv = 5 if folds == "contiguous" else KFold(5, shuffle=True, random_state=0)
    case = f"LassoCV, n = 10⁶, p = {P}, {folds} folds"
    if contender == "instfast":
        race(case, contender, lambda: LassoCV(cv).fit(X, y))
    else:
        peer = linear_model.LassoCV(cv=cv, precompute=True)  # "auto" would refit without the Gramian
        race(case, contender, lambda: peer.fit(X, y), target=25 if folds == "contiguous" else None, rounds=1)
        assert_close(LassoCV(cv).fit(X, y).alpha_, peer.alpha_)
