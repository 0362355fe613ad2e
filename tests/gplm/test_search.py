"""Newton's method and the choice of penalties end at the minimum, whatever the weights and the start."""

import numpy as np
import pytest

from instfast.gplm import GPLMRegressor, Spline
from instfast.gplm.solve._criterion import Criterion, Landscape, Penalised, moved
from tests.gplm.test_diagnostics import LOSSES, draw
from tests.gplm.test_losses import estimator
from tests.reference.gplm import additive_design, reml_score
from tests.support import assert_close


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("weight", [1e-12, 1e-30, 1e12])
def test_the_unit_of_the_weights_changes_no_estimate(engine, rng, loss, weight):
    X, weights = rng.uniform(-1, 1, (1000, 2)), rng.uniform(0.8, 1.2, 1000)
    y = draw(rng, loss, 2 * X[:, 0] + np.sin(2 * X[:, 1]))
    fits = [estimator(loss, Spline(1, penalty=unit)).fit(X, y, unit * weights) for unit in (1, weight)]
    assert_close(fits[1].coef_, fits[0].coef_, 1e-5)


@pytest.mark.parametrize("unit", [1e-6, 1, 1e9, 1e60])
def test_an_offset_and_a_rate_with_weights_agree(engine, rng, unit):
    X, exposure = rng.uniform(-1, 1, (3000, 3)), unit * rng.lognormal(size=3000)
    counts = rng.poisson(exposure / unit * np.exp(0.3 * X[:, 0] + 0.3 * np.sin(4 * X[:, 1]) - 1))
    offset = GPLMRegressor([1, 2], loss="poisson", offset=3).fit(np.c_[X, np.log(exposure)], counts)
    rate = GPLMRegressor([1, 2], loss="poisson").fit(X, counts / exposure, exposure)
    assert offset.term_edf_["s(x1)"] > 3
    assert offset.term_edf_ == pytest.approx(rate.term_edf_, abs=0.01)
    assert_close(rate.predict(X) * exposure, offset.predict(np.c_[X, np.log(exposure)]), 1e-3)


def test_tiny_responses_are_fitted_like_any(engine, rng):
    X = rng.normal(size=(1000, 1))
    y = rng.poisson(np.exp(2 * X[:, 0]))
    assert_close(*(GPLMRegressor(loss="poisson").fit(X, y * unit).coef_ for unit in (1e-20, 1)), 1e-6)


@pytest.mark.parametrize("loss", ["squared", "poisson", "gamma", "logistic"])
def test_no_penalties_on_a_grid_score_lower(rng, loss):
    """Two columns are so alike that either could carry the curve, which makes several minima."""
    for _ in range(3):
        x = rng.exponential(size=250)
        X, weight = np.c_[x, x + 0.15 * rng.normal(size=250)], np.ones(250)
        y = draw(rng, loss, np.sin(3 * X[:, 1]) - 0.5)
        design, penalties = additive_design(np.empty((250, 0)), X)
        chosen = list(estimator(loss, 0, 1).fit(X, y).penalties_.values())
        grid = np.exp(np.arange(-4, 13, 2.0))
        scores = [reml_score(loss, design, penalties, [a, b], y, weight, 0 * x) for a in grid for b in grid]
        assert reml_score(loss, design, penalties, chosen, y, weight, 0 * x) < min(scores) + 0.01


@pytest.mark.parametrize("kind", ["gcv", "profiled", "tilted"])
def test_the_closed_form_along_one_penalty_is_the_criterion(rng, kind):
    R = np.triu(rng.normal(size=(12, 12))) * np.logspace(-2, 2, 12)
    diagonals = rng.uniform(0.1, 3, (2, 12)) * [
        np.arange(12) < 8,
        np.arange(12) >= 5,
    ]  # as a tensor product has
    problem = Penalised(R, 3 * rng.normal(size=12), 40.0, diagonals, 2)
    tilted = Criterion("reml", 60, 1.5, rng.normal(size=12))
    criterion = tilted if kind == "tilted" else Criterion("gcv" if kind == "gcv" else "reml", 60)
    landscape = Landscape(problem, criterion, [0, 1], np.array([[-8.0, 20]] * 2))
    for logs in np.array([[0.0, 1], [20, -8], [-8, 20]]):
        for index in range(2):
            profile = landscape.along(landscape.at(logs), index)
            assert_close(
                profile.values, [landscape.at(moved(logs, index, x)).value for x in profile.grid], 1e-7
            )


@pytest.mark.parametrize("size", [12, 60])  # the larger is solved by Cholesky's method
@pytest.mark.parametrize("kind", ["gcv", "profiled", "tilted"])
def test_the_derivatives_are_those_of_the_plain_criterion(rng, kind, size):
    R, f, tilt = np.triu(rng.normal(size=(size, size))), *rng.normal(size=(2, size))
    diagonals = rng.uniform(0.1, 3, (3, size)) * [np.arange(size) < 8, np.arange(size) >= 5, f > 0]
    criteria = {"gcv": ("gcv", 90), "profiled": ("reml", 90), "tilted": ("reml", 90, 1.5, tilt)}
    problem, bounds = Penalised(R, f, 40.0, diagonals, 2), np.array([[-8.0, 20]] * 3)
    landscape = Landscape(problem, Criterion(*criteria[kind]), [0, 1, 2], bounds)

    def plain(logs):
        penalty = np.exp(logs) @ diagonals
        hessian = R.T @ R + np.diag(penalty)
        gamma = np.linalg.solve(hessian, R.T @ f)
        misfit, cost = np.sum((f - R @ gamma) ** 2), penalty @ gamma**2
        volume = (np.linalg.slogdet(hessian)[1] - np.log(penalty).sum()) / 2
        if kind == "gcv":
            return 45 * np.log1p(misfit / 40) - 90 * np.log(
                (88 - np.linalg.solve(hessian, R.T @ R).trace()) / 90
            )
        return volume + (
            44 * np.log1p((misfit + cost) / 40) if kind == "profiled" else (misfit + cost) / 3 + tilt @ gamma
        )

    logs, steps = rng.normal(size=3), 1e-3 * np.eye(3)

    def slopes(logs):
        return np.array([plain(logs + step) - plain(logs - step) for step in steps]) / 2e-3

    found = landscape.derivatives(point := landscape.at(logs))
    assert_close(point.value, plain(logs), 1e-11)
    assert_close(found.gradient, slopes(logs), 1e-5)
    assert_close(found.hessian, [(slopes(logs + step) - slopes(logs - step)) / 2e-3 for step in steps], 1e-5)
    assert np.abs(slopes(landscape.descend(logs).logs)).max() < 1e-3
