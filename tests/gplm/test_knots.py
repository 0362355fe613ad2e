"""Splines on uneven knots: their penalty, and knots at quantiles."""

import dask.array
import numpy as np
import pytest

from instfast.gplm import GPLMRegressor, Spline
from instfast.stream import Chunks
from tests.reference.gplm import uneven_basis, uneven_spline_rows
from tests.support import assert_close

KNOTS = np.array([0, 0.1, 0.15, 0.5, 1.5, 1.6, 4])


def knots_of(model):
    return np.array(model._state.structure.margins[0].knots)


def quantile_fit(X, y, *weight, **options):
    return GPLMRegressor(Spline(0, knots="quantile", **options)).fit(X, y, *weight)


@pytest.fixture
def data(rng):
    X = np.column_stack([rng.exponential(size=600), rng.normal(size=600)])
    return X, np.sqrt(X[:, 0] + 0.1) + 0.5 * X[:, 1] + 0.3 * rng.normal(size=600)


@pytest.mark.parametrize("penalty", [0.01, 30])
def test_the_fit_minimises_the_documented_penalty(engine, data, penalty):
    X, y = data
    spacing = np.array([0.35, 0.35, 0.35, 0.35, 1, 1, 1])  # the second longest of the four nearest intervals
    rows = np.sqrt(penalty) * spacing[:, None] ** 2 * uneven_basis(KNOTS)(KNOTS, nu=2)
    design = np.column_stack([uneven_spline_rows(X[:, 0], KNOTS), X[:, 1]])
    beta = np.linalg.lstsq(
        np.vstack([design, np.pad(rows, [(0, 0), (0, 1)])]), np.pad(y, (0, 7)), rcond=None
    )[0]
    assert_close(
        GPLMRegressor(Spline(0, knots=KNOTS, penalty=penalty)).fit(X, y).predict(X), design @ beta, 1e-8
    )


@pytest.mark.parametrize("knots", [KNOTS, "quantile"])
def test_a_heavy_penalty_leaves_the_least_squares_line(engine, data, knots):
    model = GPLMRegressor(Spline(0, knots=knots, penalty=1e18)).fit(*data)
    assert_close(model.predict(data[0]), GPLMRegressor().fit(*data).predict(data[0]), 1e-7)


def test_even_knots_given_as_an_array_are_the_default(engine, data):
    x = data[0][:, 0]
    knots = np.linspace(x.min() - 1e-3 * np.ptp(x), x.max() + 1e-3 * np.ptp(x), 18)
    given, default = (GPLMRegressor(term).fit(*data) for term in (Spline(0, knots=knots), Spline(0)))
    assert_close(given.predict(data[0]), default.predict(data[0]), 1e-5)
    assert given.penalties_["s(x0)"] == pytest.approx(default.penalties_["s(x0)"], rel=1e-3)
    assert_close(given.effect(0, x[:9]).stderr, default.effect(0, x[:9]).stderr, 1e-4)


@pytest.mark.parametrize("far", [999, 9_999_999, -9_999_999])
def test_a_far_value_does_not_bias_theta(engine, rng, far):
    age = rng.uniform(18, 65, 2000)
    z = np.sin(age / 6) + rng.normal(size=2000)
    y = 0.5 * z + 2 * np.sin(age / 6) + 0.3 * rng.normal(size=2000)
    model, clean = quantile_fit(np.c_[np.r_[far, age[1:]], z], y), quantile_fit(np.c_[age, z][1:], y[1:])
    assert abs(clean.coef_[0] - 0.5) < 3 * clean.stderr()[0]
    assert model.coef_[0] == pytest.approx(clean.coef_[0], abs=0.1 * clean.stderr()[0])
    assert model.stderr()[0] == pytest.approx(clean.stderr()[0], rel=0.02)


@pytest.mark.parametrize(("spread", "n_basis"), [(1.2, 20), (2, 80)])
def test_a_skewed_column_does_not_bias_theta(engine, rng, spread, n_basis):
    income = rng.lognormal(10, spread, 20_000)
    z = np.log(income) + rng.normal(size=20_000)
    y = 0.5 * z + np.log(income) + 0.5 * rng.normal(size=20_000)
    model = quantile_fit(np.c_[income, z], y, n_basis=n_basis)
    assert abs(model.coef_[0] - 0.5) < 4 * model.stderr()[0]


@pytest.mark.parametrize("draw", ["uniform", "standard_cauchy", "lognormal"])
def test_each_interval_holds_as_many_rows_in_any_order_and_layout(rng, draw):
    x = getattr(rng, draw)(size=30_000) ** 3
    X, y = x[:, None], rng.normal(size=30_000)
    knots = knots_of(quantile_fit(X, y))
    assert (knots[0], knots[-1]) == (x.min(), x.max())
    np.testing.assert_allclose(np.histogram(x, knots)[0], 30_000 / 17, rtol=0.07)
    chunks = [{"X": X[rows], "y": y[rows]} for rows in np.array_split(np.argsort(x), 7)]
    np.testing.assert_array_equal(knots_of(quantile_fit(Chunks(lambda: chunks), None)), knots)
    with dask.config.set(scheduler="synchronous"):
        np.testing.assert_array_equal(knots_of(quantile_fit(dask.array.from_array(X, (7001, 1)), y)), knots)
    assert_close(knots_of(quantile_fit(X * 1e6, y)), knots * 1e6)


def test_ties_waste_no_knots_and_few_values_get_one_each(rng):
    x, y = rng.exponential(size=5000) * (rng.random(5000) < 0.2), rng.normal(size=5000)
    knots = knots_of(quantile_fit(x[:, None], y))
    assert len(knots) >= 17
    np.testing.assert_allclose(np.histogram(x, knots)[0][2:], np.sum(x > 0) / 16, rtol=0.1)
    for values in [0, 1], [1, 2, 5, 100]:
        assert knots_of(quantile_fit(rng.choice(values, (5000, 1)), y)).tolist() == values


@pytest.mark.parametrize("blur", [1e-16, 1e-8])
@pytest.mark.parametrize("kind", ["levels", "floor"])
def test_values_that_differ_by_rounding_act_as_one(engine, rng, kind, blur):
    x = rng.integers(0, 8, 3000) / 10 if kind == "levels" else np.maximum(rng.uniform(-0.5, 0.7, 3000), 0)
    y, grid = np.sin(6 * x) + 0.3 * rng.normal(size=3000), np.linspace(-0.01, 0.71, 30)[:, None]
    blurred = quantile_fit((x + blur * rng.integers(2, size=3000))[:, None], y)
    np.testing.assert_allclose(blurred.predict(grid), quantile_fit(x[:, None], y).predict(grid), atol=0.04)


@pytest.mark.parametrize("far", [1e30, -1e200])
def test_a_value_beyond_all_digits_is_refused(data, far):
    data[0][5, 0] = far
    with pytest.raises(ValueError, match=r"s\(x0\) cannot be fitted: its column reaches -?1e\+"):
        quantile_fit(*data)


def test_quantiles_follow_bounds_and_skip_rows_of_no_weight(data):
    X, y = data
    inside = X[:, 0] < 3
    expected = knots_of(quantile_fit(X[inside], y[inside], bounds=(0, 3)))
    np.testing.assert_array_equal(knots_of(quantile_fit(X, y, bounds=(0, 3))), expected)
    np.testing.assert_array_equal(
        knots_of(quantile_fit(X, y, 1.0 * inside)), knots_of(quantile_fit(X[inside], y[inside]))
    )


def test_a_stream_takes_an_array_of_knots(engine, data):
    X, y = data
    stream = GPLMRegressor(Spline(0, knots=KNOTS[1:-1], bounds=(0, 4)))
    stream.partial_fit(X[:100], y[:100]).partial_fit(X[100:], y[100:])
    assert_close(stream.predict(X), GPLMRegressor(Spline(0, knots=KNOTS)).fit(X, y).predict(X), 1e-6)
    with pytest.raises(ValueError, match=r"needs an array of knots for s\(x0\)"):
        GPLMRegressor(Spline(0, knots="quantile", bounds=(0, 4))).partial_fit(X, y)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"knots": "quantiles"}, '"even", "quantile" or an array'),
        ({"knots": 10}, "n_basis sets their number"),
        ({"knots": [0, 2, 1]}, "must increase"),
        ({"knots": [0, 1, 1]}, "no repeats"),
        ({"knots": [0, np.nan]}, "NaN"),
        ({"knots": [1]}, "both ends"),
        ({"knots": [0, 5], "bounds": (0, 4)}, "within the bounds"),
        ({"knots": [0, 1, 2], "n_basis": 8}, "make 5 B-splines, not 8"),
    ],
)
def test_bad_knots_name_their_cause(options, message):
    with pytest.raises(ValueError, match=message):
        Spline(0, **options)
