"""Chunks, streams, units and bad values."""

import itertools
import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
import pytest

from instfast import plot
from instfast.gplm import BasisWarning, Factor, GPLMClassifier, GPLMRegressor, Kernel, Spline
from instfast.stream import Chunks
from tests.support import assert_close


@pytest.fixture
def data(rng):
    X = np.round(1024 * rng.normal(size=(900, 4))) / 1024  # so that a shift of 1e9 is exact
    return X, rng.gamma(8, np.exp(0.3 * X[:, 0] + 0.5 * np.sin(2 * X[:, 2]) + 0.3 * np.cos(X[:, 3])))


def chunks_of(X, y):
    return [{"X": X[rows], "y": y[rows]} for rows in np.array_split(np.arange(len(y)), 3)]


@pytest.mark.parametrize("loss", ["squared", "poisson", "gamma", "huber", "logistic", "exponential"])
@pytest.mark.filterwarnings("ignore::instfast.gplm.InferenceWarning")  # y is no Poisson count
def test_chunks_in_any_order_equal_one_array(engine, data, loss):
    X, y = data
    kind, y = (GPLMClassifier, y > 9) if loss in ("logistic", "exponential") else (GPLMRegressor, y)
    steps = itertools.cycle([1, -1])
    model = kind(2, loss=loss).fit(Chunks(lambda: chunks_of(X, y)[:: next(steps)]))
    whole = kind(2, loss=loss).fit(X, y)
    assert_close(model.coef_, whole.coef_, 1e-5)
    assert_close(model.stderr("sandwich"), whole.stderr("sandwich"), 1e-5)
    assert_close(model.predict(iter(np.array_split(X, 4))), model.predict(X))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (GPLMRegressor(2), r"needs bounds for s\(x2\)"),
        (GPLMRegressor(Kernel([2, 3], centers=9)), r"array of centers for k\(x2, x3\)"),
        (GPLMRegressor(loss="gamma"), r"pass an array or Chunks"),
    ],
)
def test_one_pass_says_what_it_needs(data, model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(iter(chunks_of(*data)))


def test_one_pass_has_no_sandwich(data):
    for model in (GPLMRegressor().fit(iter(chunks_of(*data))), GPLMRegressor().partial_fit(*data)):
        with pytest.raises(ValueError, match="second pass"):
            model.stderr("sandwich")


@pytest.mark.parametrize("loss", ["squared", "gamma"])
@pytest.mark.parametrize("change", ["spent", "shorter", "longer", "level", "values"])
def test_a_factory_whose_later_passes_differ_is_refused(engine, data, loss, change):
    X, y = data
    X[:, 1] = X[:, 1] > 0
    first = chunks_of(X, y)
    later = {
        "spent": [],
        "shorter": first[:2],
        "longer": first * 2,
        "level": chunks_of(X * [1, 2, 1, 1], y),
        "values": chunks_of(X, y + 0.01),
    }[change]
    passes = itertools.chain([first], itertools.repeat(later))
    with pytest.raises(ValueError, match=r"changed between passes|on one pass and"):
        GPLMRegressor(linear=[0, Factor(1)], loss=loss).fit(
            Chunks(lambda: next(passes)), groups=np.arange(900) % 30
        )


@pytest.mark.parametrize("loss", ["squared", "poisson"])
@pytest.mark.parametrize("column", range(4))
def test_a_bad_value_in_any_term_is_named(engine, data, loss, column):
    X, y = data
    X[700, column] = np.inf
    model = GPLMRegressor([2, Kernel(3, centers=5)], offset=1, loss=loss)
    with pytest.raises(ValueError, match=f"infinity at row 700, column {column}"):
        model.fit(Chunks(lambda: chunks_of(X, y)))


@pytest.mark.parametrize("loss", ["squared", "gamma"])
@pytest.mark.filterwarnings("ignore::instfast.gplm.BasisWarning")  # repeated noise is a pattern
def test_memory_does_not_grow_with_the_rows(rng, loss):
    chunk = {"X": rng.normal(size=(20_000, 4)), "y": rng.gamma(2, size=20_000)}

    def peak(n_chunks):
        tracemalloc.start()
        try:
            GPLMRegressor(Spline(2, penalty=1.0), loss=loss).fit(Chunks(lambda: [chunk] * n_chunks))
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(1)  # the first fit also imports
    assert peak(30) < peak(3) + 200_000  # one byte a row would add 540,000


@pytest.mark.parametrize("loss", ["squared", "gamma"])
@pytest.mark.parametrize(
    ("shift", "unit"), [(1e9, 1), (0, [1e6, 1e-6, 1e6, 1e-6]), (0, [1e-6, 1e6, 1e-6, 1e6]), (0, 1e-100)]
)
def test_shifts_and_units_change_nothing(engine, data, loss, shift, unit):
    X, y = data
    moved, unit = X * unit + shift, np.broadcast_to(unit, 4)
    plain, model = (GPLMRegressor([2, Kernel(3, centers=6)], loss=loss).fit(rows, y) for rows in (X, moved))
    assert_close(model.coef_ * unit[:2], plain.coef_, 1e-6)
    assert_close(model.stderr() * unit[:2], plain.stderr(), 1e-6)
    assert_close(model.predict(moved), plain.predict(X), 1e-6)


@pytest.mark.parametrize("unit", [1e-300, 1e-170, 1e-155, 1e170])
def test_extreme_units_are_refused_by_name(engine, data, unit):
    X, y = data
    with pytest.raises(ValueError, match="overflow" if unit > 1 else r"column 1.* underflow"):
        GPLMRegressor().fit(X * [1, unit, 1, 1], y)
    with pytest.raises(ValueError, match="overflow" if unit > 1 else r"of y.* underflow"):
        GPLMRegressor().fit(X, y * unit)


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_smooths_take_extreme_units(data, unit):
    X, y = data
    plain, model = (GPLMRegressor([2, Kernel(3, centers=6)], linear=()).fit(X * u, y) for u in (1, unit))
    assert_close(model.predict(X * unit), plain.predict(X), 1e-6)


@pytest.mark.parametrize("unit", [1e-120, 1e120])
def test_a_variance_beyond_float64_is_refused(engine, data, unit):
    with pytest.raises(ValueError, match="column 0 and y differ"):
        GPLMRegressor().fit(data[0] * unit, data[1] / unit)


def test_bad_arguments_name_their_cause(data):
    X, y = data
    with pytest.raises(ValueError, match=r"sample_weight has NaN.* row 0"):
        GPLMRegressor(2).fit(X, y, np.full(900, np.nan))
    with pytest.raises(ValueError, match="fit_intercept must be True or False"):
        GPLMRegressor(fit_intercept="no").fit(X, y)
    with pytest.raises(ValueError, match="column 0 has codes too large"):
        GPLMRegressor(linear=Factor(0)).fit(2**60 + np.arange(900)[:, None] % 3, y)


@pytest.mark.parametrize("form", [np.array, list, pd.Series])
def test_an_offset_of_values_is_told_to_be_a_column(rng, form):
    X, y = rng.normal(size=(50, 2)), rng.normal(size=50)
    with pytest.raises(TypeError, match="Add the values to X as a column"):
        GPLMRegressor(offset=form(y)).fit(X, y)


def test_predictions_mostly_beyond_a_splines_range_draw_a_warning(rng):
    frame = pd.DataFrame({"day": np.arange(365.0), "y": np.sin(np.arange(365) / 20) + rng.normal(size=365)})
    model = GPLMRegressor(formula="y ~ s(day)").fit(frame[:334])
    model.predict(frame)
    model.predict(frame[334:338])
    model.predict(pd.DataFrame({"day": np.where(np.arange(1500) % 24, 100, 400)}))
    for call in (model.predict, model.score, partial(model.predict, return_std=True)):
        with pytest.warns(BasisWarning, match="beyond the range of the spline of column 'day'"):
            call(frame[334:])
    GPLMRegressor(Spline("day", cyclic=True, bounds=(0, 365))).fit(frame, "y").predict(frame + 365)


def test_an_absorbed_level_without_rows_is_named_by_its_factor(rng):
    frame = pd.DataFrame({"x": rng.normal(size=90), "y": rng.normal(size=90)})
    frame["firm"], frame["town"] = np.arange(90) % 7, np.minimum(np.arange(90) % 5, 3)
    frame.loc[89, ["y", "town"]] = np.nan, 9
    model = GPLMRegressor(formula="y ~ x | firm + town", missing="drop").fit(frame)
    with pytest.raises(ValueError, match=r"row 89 .* in town"):
        model.predict(frame)
    assert plot.residuals(model, frame).lines[0].get_label() == "89 of 89 rows"
    assert model.unseen == "raise"
