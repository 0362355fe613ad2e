"""The estimators inside scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.metrics import mean_poisson_deviance
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from instfast.gplm import Factor, GPLMClassifier, GPLMRegressor, Kernel, Spline
from tests.support import assert_close

SMOOTH = Spline(0, n_basis=5, bounds=(-3, 3), penalty=1.0)


# The checks fit a few rows, often separable, dependent or overdispersed, which rightly draws warnings.
@pytest.mark.filterwarnings("ignore::instfast.gplm.DesignWarning")
@pytest.mark.filterwarnings("ignore::instfast.gplm.SeparationWarning")
@pytest.mark.filterwarnings("ignore::instfast.gplm.InferenceWarning")
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@parametrize_with_checks(
    [
        *(GPLMRegressor(loss=loss) for loss in ("squared", "poisson", "gamma", "huber")),
        *(GPLMClassifier(loss=loss) for loss in ("logistic", "exponential", "hinge")),
        GPLMRegressor(SMOOTH),
        GPLMClassifier(SMOOTH),
    ]
)
@pytest.mark.filterwarnings("ignore:most of the rows .* lie beyond")  # one check centres them on 100
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.fixture
def claims(rng):
    X = pd.DataFrame({"age": rng.uniform(-3, 3, 900), "x": rng.normal(size=900), "log_t": -rng.random(900)})
    X["zone"] = rng.choice(["n", "s"], 900)
    return X, rng.poisson(np.exp(1 + np.sin(2 * X["age"]) + 0.3 * X["x"] + X["log_t"]))


def test_a_clone_is_unfitted_and_fits_the_same(claims):
    model = GPLMRegressor([Spline("age"), Kernel("x", centers=np.arange(3.0))], linear=Factor("zone"))
    twin = clone(model.fit(*claims))
    assert not hasattr(twin, "coef_")
    assert_close(twin.fit(*claims).predict(claims[0]), model.predict(claims[0]), 0)


def test_a_pipeline_passes_names_on(claims):
    X, y = claims[0][["age", "x"]], claims[1] > 1
    pipeline = make_pipeline(StandardScaler().set_output(transform="pandas"), GPLMClassifier("age")).fit(X, y)
    assert pipeline[-1].coef_names_ == ["x"]
    assert_close(pipeline.predict_proba(X), GPLMClassifier("age").fit(X, y).predict_proba(X), 1e-5)


@pytest.mark.filterwarnings("ignore::instfast.gplm.InferenceWarning")  # the losers miss the curve
@pytest.mark.filterwarnings("ignore::instfast.gplm.BasisWarning")  # likewise
def test_a_grid_search_finds_the_curve(claims):
    grid = {"smooth": [(), [Spline("age", n_basis=4)], [Spline("age")]]}
    search = GridSearchCV(GPLMRegressor(loss="poisson", offset="log_t"), grid, cv=3, error_score="raise")
    assert search.fit(*claims).best_index_ == 2


def test_cross_validation_splits_the_offset_with_its_rows(claims):
    X, y = claims
    model, expected = GPLMRegressor("age", loss="poisson", offset="log_t"), []
    for train, test in KFold(3).split(X):
        rate = clone(model).fit(X.iloc[train], y[train]).predict(X.iloc[test].assign(log_t=0.0))
        expected.append(-mean_poisson_deviance(y[test], rate * np.exp(X["log_t"].iloc[test])))
    assert_close(cross_val_score(model, X, y, cv=3, scoring="neg_mean_poisson_deviance"), expected)
