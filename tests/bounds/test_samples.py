"""Intervals for a mean, the DKW band and Orlicz norms, and how all functions of data read their rows."""

import math
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats

from instfast import bounds
from instfast.stream import Chunks

INTERVALS = [bounds.hoeffding_interval, bounds.empirical_bernstein_interval]
READERS = {
    "hoeffding": lambda X: bounds.hoeffding_interval(X, 0.1, bounds=(0, 100)).upper,
    "bernstein": lambda X: bounds.empirical_bernstein_interval(X, 0.1, bounds=(0, 100)).upper,
    "orlicz": bounds.orlicz_norm,
    "rademacher": lambda X: bounds.rademacher_complexity(X, n_draws=70, random_state=0).estimate,
    "dudley": bounds.dudley_bound,
}
readers = pytest.mark.parametrize("read", READERS.values(), ids=READERS)


@readers
def test_every_kind_of_source_gives_the_same_answer(read, tmp_path):
    X = np.random.default_rng(0).integers(0, 100, (30_000, 3))
    np.save(tmp_path / "rows.npy", X.astype(float))
    sources = [
        X.astype(np.float32),
        np.asfortranarray(X, dtype=float),
        X.astype(">i2"),
        np.load(tmp_path / "rows.npy", mmap_mode="r"),
        pd.DataFrame(X),
        pl.DataFrame(X),
        Chunks(lambda: np.split(X, [0, 1, 8, 8, 25_001])),
    ]
    if read is not bounds.orlicz_norm:
        sources.append(iter(np.array_split(X, 7)))
    expected = read(X.astype(float))
    for source in sources:
        assert_allclose(read(source), expected, rtol=1e-12)


@readers
def test_nothing_the_size_of_the_input_is_allocated(read):
    X = np.random.default_rng(0).integers(0, 100, (1_000_000, 4)).astype(np.float32)
    read(X[:10])
    tracemalloc.start()
    read(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 4


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("hoeffding_interval", {"delta": 0.1, "bounds": (0, 1)}),
        ("empirical_bernstein_interval", {"delta": 0.1, "bounds": (0, 1)}),
        ("dkw_band", {"delta": 0.1}),
        ("dkw_band", {"delta": 0.1, "points": [0.5]}),
        ("orlicz_norm", {}),
        ("rademacher_complexity", {}),
        ("greedy_covering_number", {"epsilon": 0.1}),
        ("greedy_packing_number", {"epsilon": 0.1}),
        ("dudley_bound", {}),
    ],
)
def test_a_bar_follows_the_rows_only_when_asked(name, options, capsys):
    X = np.linspace(0, 1, 1000)[:, None]
    getattr(bounds, name)(X, **options)
    assert not capsys.readouterr().err
    getattr(bounds, name)(X, **options, progress=True)
    assert "100%" in capsys.readouterr().err


@readers
def test_bad_rows_are_named(read):
    X = np.ones((40_000, 2))
    for value, word in ((np.nan, "NaN"), (np.inf, "infinity"), (-np.inf, "infinity")):
        X[39_000, 1] = value
        with pytest.raises(ValueError, match=f"{word}.* at row 39000, column 1"):
            read(np.array_split(X, 3))
    with pytest.raises(ValueError, match=r"masked.* at row 39000"):
        read(np.ma.masked_invalid(X))
    with pytest.raises(ValueError, match="Complex"):
        read(np.ones((3, 2), complex))
    for empty in (X[:0], Chunks(list)):
        with pytest.raises(ValueError, match="no rows"):
            read(empty)


def test_intervals_follow_their_formulas():
    X = np.random.default_rng(1).uniform(2, 4, (100_000, 2))
    n, width, delta = len(X), np.array([3, 5]), np.array([[0.1], [0.001]])
    log_term = np.log(4 / delta)
    radii = [
        width * np.sqrt(np.log(2 / delta) / (2 * n)),
        np.sqrt(2 * X.var(axis=0, ddof=1) * log_term / n) + 7 * width * log_term / (3 * (n - 1)),
    ]
    for interval, radius in zip(INTERVALS, radii, strict=True):
        found = interval(X, delta, bounds=(1, [4, 6]))
        assert_allclose(found.lower, X.mean(axis=0) - radius, rtol=1e-12)
        assert_allclose(found.upper, X.mean(axis=0) + radius, rtol=1e-12)
        assert pickle.loads(pickle.dumps(found)).n_samples == n


@pytest.mark.parametrize("interval", INTERVALS)
@pytest.mark.parametrize("n", [2, 30, 1000])
@pytest.mark.parametrize("delta", [0.3, 0.01])
def test_exact_coverage_of_every_coin(interval, n, delta):
    heads, p = np.arange(n + 1), np.linspace(0.0005, 0.9995, 500)[:, None]
    found = interval(np.arange(n)[:, None] < heads, delta, bounds=(0, 1))
    missed = (p < found.lower) | (p > found.upper)
    assert (stats.binom.pmf(heads, n, p) * missed).sum(axis=1).max() <= delta


@pytest.mark.parametrize("interval", INTERVALS)
def test_intervals_move_with_shift_and_scale(interval):
    x = np.random.default_rng(2).integers(0, 64, 200_000) / 64
    plain = interval(x, 0.05, bounds=(0, 1))
    assert isinstance(plain.upper, float)
    assert interval(x + 1e9, 0.05, bounds=(1e9, 1e9 + 1)).upper - 1e9 == pytest.approx(plain.upper, abs=3e-7)
    for unit in (1e-200, 1e300):
        assert interval(x * unit, 0.05, bounds=(0, unit)).upper / unit == pytest.approx(plain.upper)
    for vector in (pd.Series(x), pl.Series(x), iter(np.array_split(x, 9))):
        assert interval(vector, 0.05, bounds=(0, 1)).upper == pytest.approx(plain.upper, rel=1e-12)


@pytest.mark.parametrize("interval", INTERVALS)
def test_the_stated_range(interval):
    found = interval([0.5], 0.05, bounds=(-1, 2))
    assert (found.lower, found.estimate, found.upper) == (-1, 0.5, 2)
    frame = pd.DataFrame({"a": [0.0, 1.0], "b": [3.0, 7.0]})
    assert_array_equal(interval(frame, 0.01, bounds=(0, pd.Series({"b": 9, "a": 1}))).upper, [1, 9])
    for stated, message in [
        ((0, 5), r"7.0 at row 1, column 'b', outside the bounds \[0.0, 5.0\]"),
        ((1, 9), "0.0 at row 0, column 'a'"),
        ((9, 0), "low < high"),
        ((0, np.nan), "low < high"),
        ((0, np.inf), "finite width"),
        ((0, [9, 9, 9]), "each of the 2 columns"),
        (9, "a pair"),
    ]:
        with pytest.raises(ValueError, match=message):
            interval(frame, 0.05, bounds=stated)
    with pytest.raises(ValueError, match="delta"):
        interval(frame, 1, bounds=(0, 9))


def test_the_band_fails_as_often_as_kolmogorovs_law_says():
    rng, n, delta, runs = np.random.default_rng(3), 200, 0.2, 1000
    failures, q = 0, np.linspace(0.01, 0.99, 99)
    for _ in range(runs):
        band = bounds.dkw_band(rng.random(n), delta)
        t = np.concatenate([band.points, np.nextafter(band.points, 0)])
        cdf, quantile = band.cdf_interval(t), band.quantile_interval(q)
        if np.all((cdf.lower <= t) & (t <= cdf.upper)):
            assert np.all((quantile.lower <= q) & (q <= quantile.upper))
        else:
            failures += 1
    exact = stats.kstwo.sf(band.radius, n)
    assert exact <= delta
    assert abs(failures / runs - exact) < 4 * math.sqrt(exact / runs)


@pytest.mark.parametrize("ties", [False, True])
def test_quantile_intervals_are_order_statistics_and_a_grid_only_widens_them(ties):
    rng, q, t = np.random.default_rng(4), np.linspace(0.1, 0.9, 17), np.linspace(-4, 9, 105)
    x = rng.poisson(2, 1001) if ties else rng.normal(size=1001)
    band = bounds.dkw_band(x, 0.05)
    found = band.quantile_interval(q)
    for end, shift in ((found.lower, -band.radius), (found.estimate, 0), (found.upper, band.radius)):
        assert_array_equal(end, np.quantile(x, q + shift, method="inverted_cdf"))
    assert_allclose(band.cdf_interval(t).estimate, (x[:, None] <= t).mean(axis=0))

    coarse = bounds.dkw_band(iter(np.array_split(x, 5)), 0.05, points=[2, -1, 0, 0.5, 1])
    assert_array_equal(coarse.lower, band.cdf_interval(coarse.points).lower)
    assert_array_equal(coarse.upper, band.cdf_interval(coarse.points).upper)
    for wide, narrow in (
        (coarse.quantile_interval(q), found),
        (coarse.cdf_interval(t), band.cdf_interval(t)),
    ):
        assert np.all((wide.lower <= narrow.lower) & (narrow.upper <= wide.upper))


def test_a_quantile_beyond_the_sample_has_the_range_as_its_end():
    assert bounds.dkw_band(np.arange(100), 0.05).quantile_interval(0.99).upper == np.inf
    found = bounds.dkw_band([3], 0.05, bounds=(0, 8)).quantile_interval(0.5)
    assert (found.lower, found.upper) == (0, 8)


@pytest.mark.parametrize("p", [1, 2, 7.5])
def test_orlicz_norms_solve_their_equation(p):
    rng, n = np.random.default_rng(5), 50_000
    X = np.column_stack([rng.normal(size=n), rng.standard_cauchy(n), np.arange(n) == n - 1, np.ones(n)])
    norms = bounds.orlicz_norm(X, p=p)
    assert_allclose(np.expm1((np.abs(X) / norms) ** p).mean(axis=0), 1, rtol=1e-10)
    for unit in (0, 1e-250, 1e250):
        assert_allclose(bounds.orlicz_norm(X * unit, p=p), norms * unit, rtol=1e-12)
    moments = bounds.orlicz_norm(iter([X]), p=p, psi="power")
    assert_allclose(moments, (np.abs(X) ** p).mean(axis=0) ** (1 / p), rtol=1e-12)
    for order in (0.5, 1, 2.5, 3, 9):
        moment = (np.abs(X) ** order).mean(axis=0) ** (1 / order)
        assert np.all(moment <= bounds.orlicz_to_moment(norms, p=p, order=order) * (1 + 1e-12))
    converted, direct = bounds.orlicz_to_orlicz(norms, p=p, to=1), bounds.orlicz_norm(X, p=1)
    assert np.all(direct <= converted * (1 + 1e-12))
    assert converted[-1] == pytest.approx(direct[-1])


@pytest.mark.parametrize("psi", ["exponential", "power"])
def test_the_orlicz_tail_is_attained_where_the_lectures_is_false(psi):
    x, epsilon = np.repeat([0.0, 100.0], [99, 1]), 100 * (1 - 1e-12)
    norm = bounds.orlicz_norm(x, psi=psi)
    assert bounds.orlicz_tail(epsilon, norm, psi=psi) == pytest.approx(0.01, rel=1e-9)
    assert bounds.orlicz_radius(0.01, norm, psi=psi) == pytest.approx(100)
    printed = norm / (epsilon**2) if psi == "power" else norm * math.exp(-(epsilon**2))
    assert printed < np.mean(x > epsilon)
    assert_array_equal(bounds.orlicz_tail([0, 1, 1e300], norm, psi=psi), [1, 1, 0])
    assert bounds.orlicz_tail(1, 0, psi=psi) == 0


def test_conversions_against_known_laws():
    # An exponential variable of rate 3 has E exp(X / c) = 1 / (1 − 1 / 3c).
    exact = optimize.brentq(lambda c: 1 / (1 - 1 / (3 * c)) - 2, 0.4, 9)
    assert bounds.orlicz_from_tail(factor=1, rate=3, p=1) == pytest.approx(exact)
    assert bounds.orlicz_from_tail(factor=2, rate=0.5, p=2) == pytest.approx(math.sqrt(6))
    assert bounds.orlicz_to_moment(1, p=1, order=3) == pytest.approx(6 ** (1 / 3))
    assert bounds.orlicz_to_moment(1, p=1, order=1e6) == pytest.approx(1e6 / math.e, rel=1e-4)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bounds.dkw_band(np.ones((2, 5)), 0.1), "one column"),
        (lambda: bounds.dkw_band([1], [0.1, 0.2]), "one number"),
        (lambda: bounds.dkw_band([1], 0.1, points=[]), "empty"),
        (lambda: bounds.dkw_band([1, 3], 0.1, bounds=(0, 2)), "outside"),
        (lambda: bounds.dkw_band([1], 0.1).quantile_interval(1), "q must"),
        (lambda: bounds.dkw_band([1], 0.1).cdf_interval(np.nan), "t must"),
        (lambda: bounds.orlicz_norm(iter([np.ones(3)])), "only once"),
        (lambda: bounds.orlicz_norm([1], p=0.5), "convex"),
        (lambda: bounds.orlicz_tail(1, 1, psi="normal"), "psi"),
        (lambda: bounds.orlicz_to_orlicz(1, p=1, to=2), "at most p"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call()
