"""Every statistic against two passes over each window."""

import numpy as np
import pytest

from instfast import rolling
from instfast.stream import monitor
from tests.reference import windows as reference
from tests.support import assert_close, remembered

RECORD = ("stderr", "r2", "prediction")
KINDS = {
    "rows": lambda rng, n: {"window": 60},
    "long": lambda rng, n: {"window": 333},
    "fading": lambda rng, n: {"halflife": 40.5},
    "both": lambda rng, n: {"window": 90, "halflife": 50},
    "so far": lambda rng, n: {},
    "times": lambda rng, n: {"window": 70, "times": rng.integers(0, 3, n).cumsum().astype(float)},
    "fading in time": lambda rng, n: {"halflife": 60, "times": rng.exponential(size=n).cumsum()},
    "weights": lambda rng, n: {
        "window": 80,
        "sample_weight": rng.exponential(size=n) * (rng.random(n) > 0.1),
    },
    "series": lambda rng, n: {"window": 60, "by": rng.integers(0, 3, n)},
    "fading series": lambda rng, n: {"halflife": 60, "by": rng.integers(0, 3, n)},
    "series in time": lambda rng, n: {
        "window": 250,
        "halflife": 300,
        "by": rng.integers(0, 3, n),
        "times": rng.integers(0, 3, n).cumsum().astype(float),
    },
}
N, FEWEST = 700, 30


def rows(rng, n, d):
    X = rng.normal(size=(n, d)) + rng.normal(size=d)
    return X, X @ rng.normal(size=d) + rng.normal(size=n) + 2


def full_windows(options):
    """Every seventh row that has enough, with the next row of its series or None."""
    by = options.get("by", np.zeros(N))
    for t, (inside, own, fades) in enumerate(reference.windows(N, **options)):
        if t % 7 == 0 and np.count_nonzero(own) >= FEWEST:
            later = np.flatnonzero(by[t + 1 :] == by[t])
            yield t, t + 1 + later[0] if len(later) else None, inside, own, fades


@remembered
def expected_moments(X, options, ddof):
    """The rows of the full windows, their means and their covariances."""
    found = [
        (t, *reference.covariance(X[inside], own * fades, ddof))
        for t, _, inside, own, fades in full_windows(options)
    ]
    return tuple(map(np.array, zip(*found, strict=True)))


@remembered
def expected_distances(X, options):
    """By the row that follows each full window."""
    return {
        ahead: reference.distance(X[inside], own * fades, X[ahead])
        for _, ahead, inside, own, fades in full_windows(options)
        if ahead is not None
    }


@remembered
def expected_counts(options):
    return np.array([np.count_nonzero(own) for _, own, _ in reference.windows(N, **options)])


@remembered
def expected_fits(X, y, options, fit_intercept):
    """The rows of the full windows, their statistics by name, and the predictions by the row that follows."""
    fits, predictions = {}, {}
    for t, ahead, inside, own, fades in full_windows(options):
        fits[t] = reference.regression(X[inside], y[inside], own, fades, fit_intercept)
        if ahead is not None:
            predictions[ahead] = fits[t]["intercept"] + X[ahead] @ fits[t]["coef"]
    return list(fits), {name: np.array([fit[name] for fit in fits.values()]) for name in fits[t]}, predictions


@pytest.mark.sanitize(kind=["long", "series", "fading series", "series in time"])
@pytest.mark.parametrize("d", [1, 3, 9])
@pytest.mark.parametrize("kind", KINDS)
def test_covariances_and_distances(rng, isa, kind, d):
    X, options = rows(rng, N, d)[0], KINDS[kind](rng, N)
    result = rolling.covariance(X, ddof=1, min_rows=FEWEST, **options)
    distances = rolling.mahalanobis(X, min_rows=FEWEST, **options).distance
    counts = expected_counts(options)
    np.testing.assert_array_equal(result.n_samples, counts)
    np.testing.assert_array_equal(np.isnan(result.mean[:, 0]), counts < FEWEST)
    ends, means, covariances = expected_moments(X, options, 1)
    np.testing.assert_allclose(result.mean[ends], means, rtol=0, atol=1e-13)
    correlations = result.correlation
    for t, covariance in zip(ends, covariances, strict=True):
        assert_close(result.covariance[t], covariance)
        deviations = np.sqrt(covariance.diagonal())
        assert_close(correlations[t], covariance / np.outer(deviations, deviations))
    expected = expected_distances(X, options)
    assert {t: distances[t] for t in expected} == pytest.approx(expected, 1e-9)


@pytest.mark.sanitize(kind=["long", "series", "fading series", "series in time"])
@pytest.mark.parametrize(("d", "fit_intercept"), [(1, True), (4, True), (4, False), (9, True)])
@pytest.mark.parametrize("kind", KINDS)
def test_regressions(rng, isa, kind, d, fit_intercept):
    (X, y), options = rows(rng, N, d), KINDS[kind](rng, N)
    result = rolling.regression(X, y, fit_intercept=fit_intercept, record=RECORD, min_rows=FEWEST, **options)
    ends, statistics, predictions = expected_fits(X, y, options, fit_intercept)
    for name, values in statistics.items():
        np.testing.assert_allclose(getattr(result, name)[ends], values, 1e-10, 1e-12, err_msg=name)
    assert {t: result.prediction[t] for t in predictions} == pytest.approx(predictions, abs=1e-11)


@pytest.mark.sanitize
@pytest.mark.parametrize("center", [False, True])
@pytest.mark.parametrize("kind", [kind for kind in KINDS if "series" not in kind])
def test_spectra(rng, isa, kind, center):
    X, options = rows(rng, N, 5)[0], KINDS[kind](rng, N)
    result = monitor(X, center=center, **options)
    ends, means, covariances = expected_moments(X, options, 0)
    values = np.linalg.eigvalsh(covariances + (not center) * means[:, :, None] * means[:, None])
    found = np.c_[result.min_eigenvalue, result.max_eigenvalue, result.trace, result.rank][ends]
    expected = np.c_[values[:, 0], values[:, -1], values.sum(axis=1), np.full(len(ends), 5)]
    np.testing.assert_allclose(found, expected, 1e-11)


@pytest.mark.sanitize
@pytest.mark.parametrize("fit_intercept", [False, True])
def test_ridge(rng, fit_intercept):
    X, y = rows(rng, N, 40)
    result = rolling.regression(X, y, window=30, ridge=2.5, fit_intercept=fit_intercept, record="r2")
    for t, _, inside, own, fades in full_windows({"window": 30}):
        expected = reference.regression(X[inside], y[inside], own, fades, fit_intercept, 2.5)
        for name in ("coef", "intercept", "r2"):
            np.testing.assert_allclose(getattr(result, name)[t], expected[name], 1e-9, 1e-11)


@pytest.mark.sanitize
@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize("fault", ["zero", "stuck", "twin", "sum"])
def test_a_singular_window_has_the_least_norm_and_spoils_no_later_one(rng, isa, fault, fit_intercept):
    X, y = rows(rng, N, 4)
    X[200:400, 1] = {"zero": 0, "stuck": 0.3, "twin": 3 * X[200:400, 3], "sum": X[200:400, [0, 2]].sum(1)}[
        fault
    ]
    result = rolling.regression(X, y, window=50, fit_intercept=fit_intercept, record=RECORD, min_rows=1)
    distances = rolling.mahalanobis(X, window=50, min_rows=1)
    assert result.rank[300] == (4 if fault == "stuck" and not fit_intercept else 3)
    assert distances.rank[300] == 3
    ends, statistics, _ = expected_fits(X, y, {"window": 50}, fit_intercept)
    for name, values in statistics.items():
        np.testing.assert_allclose(getattr(result, name)[ends], values, 1e-8, 1e-10, err_msg=name)
    expected = expected_distances(X, {"window": 50})
    assert {t: distances.distance[t] for t in expected} == pytest.approx(expected, 1e-8)
    for t in range(1, 4):  # fewer rows than columns
        expected = reference.regression(X[: t + 1], y[: t + 1], np.ones(t + 1), np.ones(t + 1), fit_intercept)
        assert_close(result.coef[t], expected["coef"], 1e-9)


def test_a_sensor_that_sticks_and_recovers(rng):
    X = rng.normal(size=(1000, 3)) + 70
    X[300:600, 1] = X[299, 1]
    rank = monitor(X, window=50, center=True).rank
    assert np.flatnonzero(rank[3:] < 3).tolist() == list(range(348 - 3, 600 - 3))


@pytest.mark.parametrize("options", [{"window": 100}, {"window": 400}, {"halflife": 8}])
@pytest.mark.parametrize("fault", ["outlier", "step", "mean"])
def test_1e9_leaves_no_trace(rng, isa, fault, options):
    X, y = rows(rng, 2000, 3)
    spoilt = {"outlier": slice(500, 501), "step": slice(500, None), "mean": slice(None)}[fault]
    X[spoilt] += 1e9
    y[spoilt] -= 1e9
    covariances, fits = rolling.covariance(X, **options), rolling.regression(X, y, **options)
    distances = rolling.mahalanobis(X, **options).distance
    first = 500 + options.get("window", 900)  # by when the fade has outweighed the square
    for t, (inside, own, fades) in enumerate(reference.windows(1999, **options)):
        if t == first or (t > first and t % 37 == 0):
            assert_close(covariances.covariance[t], reference.covariance(X[inside], fades)[1])
            assert_close(fits.coef[t], reference.regression(X[inside], y[inside], own, fades)["coef"], 1e-11)
            assert distances[t + 1] == pytest.approx(reference.distance(X[inside], fades, X[t + 1]), 1e-11)


@pytest.mark.sanitize
@pytest.mark.parametrize(("d", "n", "window"), [(2, 600_000, 270_000), (70, 3000, 1100), (256, 700, 300)])
def test_long_and_wide_windows(rng, d, n, window):
    X, y = rows(rng, n, d)
    result = rolling.regression(X, y, window=window, every=n // 5)
    for t, coef in zip(result.rows[2:], result.coef[2:], strict=True):
        inside, ones = slice(t + 1 - window, t + 1), np.ones(window)
        assert_close(coef, reference.regression(X[inside], y[inside], ones, ones)["coef"], 1e-10)


DEPENDENT = {
    "waves": lambda rng: np.c_[np.sin(np.arange(N) * np.pi / 6), np.cos(np.arange(N) * np.pi / 6)],
    "signs": lambda rng: rng.integers(-1, 2, (N, 2)),
    "single": lambda rng: rng.normal(size=(N, 2)).astype(np.float32),
}


@pytest.mark.parametrize("kind", DEPENDENT)
def test_a_mean_of_mere_rounding_is_no_column(rng, isa, kind):
    pair, y = DEPENDENT[kind](rng), rng.normal(size=N)
    result = rolling.regression(np.c_[pair, pair.sum(axis=1)], y, window=36, fit_intercept=False)
    basic = rolling.regression(pair, y, window=36, fit_intercept=False).coef[35:]
    assert set(result.rank[35:]) == {2}
    np.testing.assert_allclose(result.coef[35:], basic @ np.linalg.pinv([[1, 0, 1], [0, 1, 1]]).T, atol=1e-6)


@pytest.mark.parametrize("options", [{"window": 100}, {"halflife": 50}])
@pytest.mark.parametrize("n_sets", [1, 2])
def test_dummies_stand_for_the_intercept_beside_a_large_mean(rng, isa, options, n_sets):
    dummies, z = np.eye(3)[rng.integers(0, 3, (N, n_sets))].reshape(N, -1), 1e9 + rng.normal(size=N)
    X, y = np.c_[dummies, z], dummies[:, :3] @ [1, 2, 3] + (z - 1e9) + rng.normal(size=N)
    without, expected = (
        rolling.regression(X, y, fit_intercept=v, record="stderr", **options) for v in (False, True)
    )
    assert set(without.rank[99:]) == {2 + 2 * n_sets}
    assert_close(without.coef[99:, -1], expected.coef[99:, -1], 1e-10)
    assert_close(without.stderr[99:, -1], expected.stderr[99:, -1], 1e-10)
    with pytest.warns(RuntimeWarning, match="add up to a constant"):
        monitor(X, **options)
