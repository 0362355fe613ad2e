"""The quantile loss, against linear programmes and plain NumPy."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog
from scipy.stats import norm

from instfast._data import Batch, Columns
from instfast.gplm import BasisWarning, GPLMRegressor, InferenceWarning, Random, Spline
from instfast.gplm.families._quantile import Quantile
from instfast.gplm.solve import _quantile_rows
from instfast.stream import Chunks


@pytest.fixture(params=["in memory", "by passes"])
def route(request, monkeypatch):
    if request.param == "by passes":
        monkeypatch.setattr(_quantile_rows, "capacity", lambda size: 25 * size)


def model(level=0.5, smooth=(), **options):
    return GPLMRegressor(smooth, loss="quantile", quantile=level, **options)


def pinball(r, level, w=1.0):
    return np.sum(w * r * (level - (r < 0)))


def programme(X, y, level, w):
    design, bounds = np.c_[np.ones(len(y)), X], np.c_[(level - 1) * w, level * w]
    found = linprog(-y, A_eq=design.T, b_eq=np.zeros(design.shape[1]), bounds=bounds)
    return -found.eqlin.marginals, -found.fun


def sample(n, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 3))
    return rng, X, X @ [1.0, 2.0, 0.0] + rng.normal(size=n)


def test_kernel():
    rng = np.random.default_rng(0)
    y, eta, w = rng.normal(size=(3, 101))
    w, r, family = np.maximum(w, 0), y - eta, Quantile(0.8, zero=0.2, band=0.7)
    batch, size = Batch(np.empty((101, 1)), y, w, 0, Columns(1, None)), np.abs(r)
    for loss, curvature in [
        (family.rounded(0.2, 0.1), np.where(size <= 0.2, 2.5, 0.05 / size)),
        (family.loss, np.select([size <= 0.2, size <= 0.7], [1e-4 / 1.4, 1 / 1.4], 1e-4 / size)),
        (family.with_density(3.0), 3.0),
    ]:
        (scores,), (curvatures,), totals = loss.evaluate(eta[None], batch)
        assert scores == pytest.approx(w * (0.3 + np.clip(r / 0.2, -1, 1) / 2))
        assert curvatures == pytest.approx(w * curvature)
        deviance = w @ (0.6 * r + np.where(size < 0.2, (r**2 + 0.04) / 0.4, size))
        assert totals[:2] == pytest.approx([deviance, scores @ scores])


@pytest.mark.filterwarnings("ignore::instfast.gplm.InferenceWarning", "ignore:.*dependent for 7 rows")
@pytest.mark.parametrize("level", [0.5, 0.98])
@pytest.mark.parametrize("case", ["heavy", "discrete", "zeros", "rare", "tiny"])
def test_the_minimum_is_that_of_the_linear_programme(route, case, level):
    rng, X, y = sample(n := 7 if case == "tiny" else 1500)
    w = np.ones(n)
    if case == "heavy":
        y, w = y + rng.standard_cauchy(n), rng.exponential(size=n) * (rng.random(n) > 0.1)
    elif case == "discrete":
        X, y = (X > 0) * 1.0, np.round(y)
    elif case == "zeros":
        y = np.maximum(rng.normal(size=n) - 0.5, 0)
    elif case == "rare":
        X = np.c_[X, np.arange(n)[:, None] // 3 == np.arange(4)]
    fit, least = model(level).fit(X, y, sample_weight=w), programme(X, y, level, w)[1]
    assert pinball(y - fit.predict(X), level, w) == pytest.approx(least, rel=1e-9)
    assert fit.deviance_ == pytest.approx(2 * least, rel=1e-9)
    assert fit.n_iter_ < 25


@pytest.mark.parametrize(("unit", "shift", "outlier"), [(1e-6, 0, 1e3), (1e6, 0, 1e12), (1, 1e9, 1e3)])
def test_units_shifts_and_outliers_change_nothing(route, unit, shift, outlier):
    _, X, y = sample(1500)
    y[::100] = 1e3
    expected, errors = programme(X, y, 0.3, np.ones(1500))[0][1:], model(0.3).fit(X, y).stderr()
    y[::100] = outlier
    fit = model(0.3).fit(X, y * unit + shift)
    assert fit.coef_ / unit == pytest.approx(expected, abs=1e-8 + 1e-14 * shift)
    assert fit.stderr() / unit == pytest.approx(errors, rel=0.05)


def test_a_given_penalty_meets_the_conditions_for_a_minimum(route):
    """A random effect is a ridge, so in each level the scores sum to λ times the effect.

    The solver's gap of 2e-9 is λ δ² / 2 for an error δ in an effect, so λ δ is below 3e-4.
    """
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"g": np.arange(900) % 9})
    y = rng.normal(size=9)[data.g] + rng.normal(size=900)
    fit = model(0.7, Random("g", penalty=20.0)).fit(data, y)
    r, pulls = (y - fit.predict(data)).reshape(-1, 9), 20 * fit.effect("g").value
    assert np.all(np.sum(0.7 - (r < 1e-8), axis=0) - 3e-4 <= pulls)
    assert np.all(pulls <= np.sum(0.7 - (r < -1e-8), axis=0) + 3e-4)


def test_chunks_and_files_equal_a_frame(route, tmp_path):
    rng, X, y = sample(1200)
    data = pd.DataFrame(
        {"a": X[:, 0], "b": X[:, 1], "o": X[:, 2], "y": y + X[:, 2], "w": rng.uniform(1, 2, 1200)}
    )
    data.to_parquet(path := tmp_path / "rows.parquet")
    expected = programme(X[:, :2], y, 0.6, data.w.to_numpy())[0][1:]
    for source in data, path, Chunks(lambda: (data[first : first + 500] for first in (0, 500, 1000))):
        fit = model(0.6, offset="o").fit(source, "y", sample_weight="w")
        assert fit.coef_ == pytest.approx(expected, abs=1e-8)
    assert np.array_equal(pickle.loads(pickle.dumps(fit)).stderr("bayesian"), fit.stderr("bayesian"))


def test_default_errors_follow_unequal_variances():
    """Each of two groups has its own sample quantile, whose variance is τ (1 − τ) / n f²."""
    rng, n = np.random.default_rng(0), 60_000
    wide = np.arange(n) % 4 == 0
    fit = model(0.9).fit(wide[:, None], rng.normal(size=n) * (1 + 2 * wide), groups=np.arange(n) // 5)
    variances = 0.09 / norm.pdf(norm.ppf(0.9)) ** 2 / n * np.array([4 / 3, 4 / 3 + 36])
    for kind in "bayesian", "sandwich", "clustered":  # about 120 wide rows give the density, to 9%
        assert fit.stderr(kind, with_intercept=True) == pytest.approx(np.sqrt(variances), rel=0.27)
    _, error = fit.predict([[0.0]], return_std=True, kind="bayesian")
    assert error == pytest.approx(fit.stderr("bayesian", with_intercept=True)[:1])


def test_a_chosen_penalty_is_about_as_good_as_the_best():
    rng = np.random.default_rng(0)
    x = rng.uniform(size=(2000, 1))
    y, truth = np.sin(6 * x[:, 0]) + rng.normal(size=2000), np.sin(6 * x[:, 0]) + norm.ppf(0.8)
    fits = [model(0.8, Spline(0, penalty=penalty)).fit(x, y) for penalty in (None, 0.1, 3.0, 30.0, 1e4)]
    chosen, *fixed = (np.mean((fit.predict(x) - truth) ** 2) for fit in fits)
    assert chosen < 1.5 * min(fixed)
    assert fits[0].term_table().p_value.iloc[0] < 1e-10
    assert model(0.8, 0).fit(x, 1e6 * y).predict(x) == pytest.approx(1e6 * fits[0].predict(x), abs=1e3)
    with pytest.warns(BasisWarning):
        model(0.8, Spline(0, n_basis=5)).fit(x, y + np.sin(40 * x[:, 0]))


@pytest.mark.parametrize("slope", [0.0, 2.0])
def test_an_exact_fit_converges(route, slope):
    X = sample(400)[1]
    with pytest.warns(InferenceWarning, match="100.0% of the responses are tied"):
        fit = model(0.8).fit(X, slope * X[:, 0])
    assert fit.coef_ == pytest.approx([slope, 0, 0], abs=1e-12)
    assert fit.n_iter_ < 5


def test_errors_that_the_data_cannot_support():
    _, X, y = sample(1000)
    with pytest.warns(InferenceWarning, match="tied"):
        tied = model().fit(X > 0, np.round(y))
    with pytest.warns(InferenceWarning, match="too few"):
        extreme = model(0.999).fit(X, y)
    rare = model().fit(np.c_[X, np.arange(1000) < 3], y)
    for fit, n_lost in (tied, 3), (extreme, 3), (rare, 1):
        with pytest.warns(InferenceWarning):
            assert np.isnan(fit.stderr()).sum() == n_lost
    for name in "reml_", "aic_":
        with pytest.raises(AttributeError, match="needs a likelihood"):
            getattr(rare, name)


@pytest.mark.parametrize("level", [0, 1, 90, np.nan])
def test_bad_quantiles(level):
    with pytest.raises(ValueError, match="quantile"):
        model(level).fit(*sample(20)[1:])
