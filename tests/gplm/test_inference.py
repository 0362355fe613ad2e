"""Simulated 95% intervals cover 93 to 97% of the time.

Each fit has 16 coefficients, so 120 fits give 1920 intervals, and the rate a standard error near 0.005.
The engines agree on covariances (test_losses.py), so one serves here.
"""

import numpy as np
import pandas as pd
import pytest

from instfast.gplm import GPLMRegressor, InferenceWarning
from tests.gplm.test_losses import FAMILIES, estimator

THETA = np.linspace(-0.3, 0.3, 16)
N_FITS = 120


def simulate(rng, n):
    """The linear columns depend on the last, so leaving its smooth out would bias them."""
    z = rng.uniform(-1, 1, n)
    X = rng.uniform(-1, 1, (n, len(THETA))) + z[:, None] ** 2 / 2
    return np.column_stack([X, z]), X @ THETA + np.sin(3 * z)


def covers(model, kind):
    low, high = model.interval(kind=kind).T
    return (low < THETA) & (high > THETA)


@pytest.mark.parametrize("loss", ["squared", "poisson", "logistic", "gamma", "huber"])
def test_coefficients_and_bands(rng, loss):
    hits, band, grid = [], [], np.linspace(-0.98, 0.98, 50)
    for _ in range(N_FITS):
        X, eta = simulate(rng, 800)
        y = eta + rng.standard_t(2, 800) if loss == "huber" else FAMILIES[loss][0](rng, eta)
        model = estimator(loss, 16).fit(X, y)
        hits.append([covers(model, "bayesian"), covers(model, "sandwich")])
        effect, truth = model.effect(16, grid), np.sin(3 * grid) - np.sin(3 * X[:, -1]).mean()
        band.append((effect.lower < truth) & (truth < effect.upper))
    np.testing.assert_allclose(np.mean(hits, axis=(0, 2)), 0.95, atol=0.02)
    # Bayesian bands are a little wide, near 0.965, and this mean has a standard error of 0.006.
    assert 0.93 < np.mean(band) < 0.98


def test_the_sandwich_survives_heteroscedasticity(rng):
    hits = []
    for _ in range(N_FITS):
        X, _ = simulate(rng, 1500)
        spread = np.where(rng.random(1500) < 0.2, 3, 1)
        X[:, :-1] *= spread[:, None]
        model = estimator("squared", 16).fit(X, rng.normal(X[:, :-1] @ THETA + np.sin(3 * X[:, -1]), spread))
        hits.append([covers(model, "bayesian"), covers(model, "sandwich")])
    naive, robust = np.mean(hits, axis=(0, 2))
    assert naive < 0.9
    assert 0.93 < robust < 0.97


def test_clustered_intervals_survive_dependence(rng):
    hits, groups = [], np.arange(1500) // 5
    for _ in range(N_FITS):
        X, _ = simulate(rng, 1500)
        X[:, :-1] += rng.normal(size=(300, 16))[groups]
        y = rng.normal(X[:, :-1] @ THETA + np.sin(3 * X[:, -1]) + rng.normal(size=300)[groups])
        model = estimator("squared", 16).fit(X, y, groups=groups)
        hits.append([covers(model, "sandwich"), covers(model, "clustered")])
    naive, robust = np.mean(hits, axis=(0, 2))
    assert naive < 0.9
    assert 0.93 < robust < 0.97


@pytest.mark.parametrize(
    "read",
    [
        lambda model, **kind: model.covariance(**kind),
        lambda model, **kind: model.stderr(**kind),
        lambda model, **kind: model.interval(**kind),
        lambda model, **kind: model.effect(16, **kind).stderr,
        lambda model, **kind: model.effects(**kind)["s(x16)"].stderr,
    ],
)
def test_default_errors_that_ignore_the_groups_say_so(rng, read):
    X, eta = simulate(rng, 500)
    model = estimator("squared", 16).fit(X, rng.normal(eta), groups=np.arange(500) // 5)
    with pytest.warns(InferenceWarning, match='kind="clustered"'):
        found = read(model)
    np.testing.assert_array_equal(found, read(model, kind="bayesian"))


@pytest.mark.parametrize("missing", [None, np.nan, pd.NA])
def test_a_missing_group_is_named(rng, missing):
    groups = np.array([0, 1, 1, missing, 0, 1], dtype=object)
    with pytest.raises(ValueError, match="groups has a missing value at row 3"):
        GPLMRegressor().fit(rng.normal(size=(6, 1)), rng.normal(size=6), groups=groups)
