"""The diabetes data of Efron et al. against glmnet and the exact path, and a table in mixed units."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn import linear_model

from instfast.lasso import ConstrainedLasso, Lasso, LassoCV, lasso_path
from tests.support import assert_close, data_path


@pytest.fixture(scope="module")
def raw():
    table = np.loadtxt(data_path("regression/diabetes.csv"), delimiter=",", skiprows=1)
    return table[:, :-1], table[:, -1]


@pytest.fixture(scope="module")
def standardised(raw):
    X, y = raw
    return (X - X.mean(axis=0)) / X.std(axis=0), y


@pytest.fixture(scope="module")
def expected():
    return json.loads(data_path("regression/reference.json").read_text())["lasso_diabetes"]


@pytest.mark.parametrize("source", ["glmnet", "exact_path"])
def test_the_path(standardised, expected, source):
    path = lasso_path(*standardised, alphas=expected[source]["lambda"], tol=1e-12)
    np.testing.assert_allclose(path.coefs.T, expected[source]["coef"], rtol=0, atol=1e-6)
    np.testing.assert_allclose(path.intercepts, expected["intercept"], rtol=0, atol=1e-6)


def test_the_constrained_form_meets_every_knot(standardised, expected):
    for coef in expected["exact_path"]["coef"]:
        model = ConstrainedLasso(np.abs(coef).sum(), tol=1e-12).fit(*standardised)
        np.testing.assert_allclose(model.coef_, coef, rtol=0, atol=1e-6)


def test_cross_validation_chooses_as_scikit_learn_does(raw, standardised):
    for X, y in (raw, standardised):
        assert_close(LassoCV().fit(X, y).alpha_, linear_model.LassoCV(max_iter=10_000).fit(X, y).alpha_)


def test_claim_amounts_do_not_end_the_grid_before_the_other_columns_enter():
    table = pd.read_csv(data_path("models/bemtpl97_30k.csv.gz")).drop(columns="postcode")
    y, X = table.pop("nclaims"), pd.get_dummies(table).astype(float)
    assert LassoCV().fit(X, y).score(X, y) > 0.99 * Lasso(0).fit(X, y).score(X, y)
