import json

import numpy as np
import pandas as pd

from instfast import Cumulants, Gramian
from tests.support import data_path


def test_cps1988_matches_r():
    data = pd.read_csv(data_path("regression/cps1988.csv"))
    expected = json.loads(data_path("regression/reference.json").read_text())["parametric"]["cps1988_ols"]
    X = data[["education", "experience"]].assign(squared=data.experience**2, cauc=data.ethnicity == "cauc")
    y, coefficients = np.log(data.wage), list(expected["coef"].values())

    np.testing.assert_allclose(Gramian().update(X, y).solve(fit_intercept=True), coefficients, rtol=1e-12)
    X.insert(0, "intercept", 1)
    state = Gramian().update(X, y)
    np.testing.assert_allclose(state.solve(), coefficients, rtol=1e-12)
    # R's eigenvalues are of the sum, and err by up to 1e-16 of the largest, which is 3e7 times the smallest.
    np.testing.assert_allclose(
        state.n_samples * state.eigenvalues[::-1], expected["gram_eigenvalues"], rtol=1e-8
    )


def test_a_half_life_matches_pandas_ewm_on_industry_returns():
    returns = pd.read_csv(data_path("series/industry10_daily.csv.gz"), index_col="date")
    for kind in (Gramian, Cumulants):
        covariance = kind(halflife=-1 / np.log2(0.94)).update(returns).covariance
        np.testing.assert_allclose(covariance[0, :2], [1.53745651976591, 2.88936893458304], rtol=1e-13)
