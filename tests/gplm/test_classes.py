"""More than two classes."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from instfast.gplm import BasisWarning, GPLMClassifier, SeparationWarning, Spline
from instfast.stream import Chunks
from tests.reference.gplm import multinomial_terms
from tests.support import assert_close


def draw(rng, n=1500, waves=1):
    X = rng.uniform(-1, 1, (n, 2))
    p = softmax(np.c_[0 * X[:, 0], X[:, 0] + np.sin(3 * waves * X[:, 1]), -X[:, 0], X[:, 1]], axis=1)
    return X, np.array(list("dbca"))[np.sum(rng.random((n, 1)) > p.cumsum(axis=1), axis=1)]


@pytest.mark.filterwarnings("ignore:'C' was deprecated")  # scikit-learn's older releases have no alpha
def test_estimates_and_every_covariance_match_the_formulas(engine, rng):
    (X, y), w, groups = draw(rng), rng.uniform(0.5, 2, 1500), np.arange(1500) % 50
    model = GPLMClassifier().fit(X, y, w, groups)
    peer = LogisticRegression(C=1e12, solver="newton-cholesky", tol=1e-12).fit(X, y, w)
    assert_close(model.coef_, peer.coef_[1:] - peer.coef_[0], 1e-6)
    assert_close(model.predict_proba(X), peer.predict_proba(X), 1e-6)
    np.testing.assert_array_equal(model.predict(X), peer.predict(X))

    rows, eta = np.c_[np.ones(1500), X], model.decision_function(X)[:, 1:]
    score, curvature, deviance = multinomial_terms(eta, np.searchsorted(model.classes_, y), w)
    bread = np.linalg.inv(np.einsum("nab,ni,nj->aibj", curvature, rows, rows).reshape(9, 9))
    scores = (score[:, :, None] * rows[:, None]).reshape(-1, 9) @ bread
    totals = np.eye(50)[groups].T @ scores
    assert_close(model.deviance_, deviance)
    expected = {
        "bayesian": bread,
        "sandwich": 1500 / 1491 * scores.T @ scores,
        "clustered": 50 / 49 * 1499 / 1491 * totals.T @ totals,
    }
    for kind, matrix in expected.items():
        assert_close(model.covariance(kind, with_intercept=True), matrix, 1e-5)
    assert model.stderr("bayesian").shape == model.interval(kind="bayesian").shape[:2] == (3, 2)
    assert list(model.coef_table().index[2:4]) == ["b: x1", "c: intercept"]
    assert model.term_table("bayesian").df.tolist() == [3, 3]

    beta, p, errors = model.coef_table().estimate.to_numpy(), *model.predict_proba(X[:1], return_std=True)
    moved = [softmax(np.r_[0, (beta + 1e-6 * step).reshape(3, 3) @ rows[0]]) for step in np.eye(9)]
    slopes = (moved - p) / 1e-6
    assert_close(errors[0] ** 2, np.diag(slopes.T @ expected["clustered"] @ slopes), 1e-4)
    assert_close(model.residuals(X[:1], y[:1]), ((y[0] == model.classes_) - p) / np.sqrt(p * (1 - p)))


def test_classes_may_appear_in_any_chunk_and_one_of_no_weight_is_left_out(engine, rng):
    X, y = draw(rng)
    whole = GPLMClassifier(Spline(1, n_basis=8)).fit(X, y)
    parts = [{"X": X[y == label], "y": y[y == label]} for label in "cadb"]
    parts.insert(1, {"X": X[:9], "y": ["z"] * 9, "sample_weight": np.zeros(9)})
    chunked = GPLMClassifier(Spline(1, n_basis=8)).fit(Chunks(lambda: parts))
    assert_close(chunked.predict_proba(X), whole.predict_proba(X), 1e-4)
    assert list(whole.term_edf_) == ["b: s(x1)", "c: s(x1)", "d: s(x1)"]


def test_a_class_that_a_level_lacks_is_separation_and_a_ridge_cures_it(engine, rng):
    X, y = draw(rng)
    frame = pd.DataFrame({"x": X[:, 0], "g": np.where((np.arange(1500) < 200) & (y != "c"), "rare", "all")})
    with pytest.warns(SeparationWarning, match=r"\['c: g\[rare\]'\]"):
        model = GPLMClassifier().fit(frame, y)
    assert np.argwhere(np.isnan(model.stderr())).tolist() == [[1, 1]]
    assert np.isfinite(GPLMClassifier(safeguard="ridge").fit(frame, y).stderr()).all()


def test_a_basis_that_is_too_small_for_one_class_is_noticed(rng):
    with pytest.warns(BasisWarning, match=r"s\(x1\) may not follow"):
        GPLMClassifier(Spline(1, n_basis=5)).fit(*draw(rng, 20_000, waves=6))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": "hinge"}, "Only binary"),
        ({"loss": "exponential"}, "Only binary"),
        ({"offset": 0}, "4 classes"),
    ],
)
def test_what_needs_two_classes_says_so(rng, options, message):
    with pytest.raises(ValueError, match=message):
        GPLMClassifier(**options).fit(*draw(rng))
