"""The pass by way of tables against the plain reference."""

import numpy as np
import pytest

from instfast._data import Batch
from instfast._data._column_list import ColumnList
from instfast._native import design as native
from instfast.gplm.families._loss import GIVEN
from instfast.gplm.terms import _table_plan, _tabulation
from instfast.gplm.terms._design import Design
from tests.gplm.test_design import check, kernel, problem, response
from tests.reference.gplm import design_rows
from tests.support import LAYOUTS, assert_close


@pytest.fixture(params=[1 << 8, 1 << 30], ids=["small tables", "large tables"])
def tabled(request, monkeypatch):
    """Plans as for so many rows, however few there are. The list has whether each pass used its tables."""
    used, sums = [], _tabulation.TabledPass.sums

    def watched(*arguments):
        used.append((found := sums(*arguments)) is not None)
        return found

    monkeypatch.setattr(_tabulation, "_FEWEST_ROWS", 0)
    monkeypatch.setattr(_tabulation, "_DIRECT_COST", np.inf)
    monkeypatch.setattr(_tabulation.TabledPass, "sums", watched)
    monkeypatch.setattr(
        _tabulation, "plan_tables", lambda axes, needs, _: _table_plan.plan_tables(axes, needs, request.param)
    )
    return used


def repeating(rng, X, columns, n_values=9):
    for column in columns:
        X[:, column] = rng.choice(X[:n_values, column], len(X))
    return X


@pytest.mark.sanitize(columns=[(1, 2)])
@pytest.mark.parametrize("columns", [(), (0,), (1, 2), (0, 1, 2)], ids=str)
@pytest.mark.parametrize(
    "terms",
    [
        {},
        {"n_linear": 0, "kernels": (), "offset": False},
        {"n_linear": 1, "kernels": (), "factors": (2, 3, 4, 2, 5, 60, 7, 90, 80)},
        {"n_linear": 20, "splines": (20, 4, 5, 37), "factors": (1,)},
        {"n_linear": 2, "kernels": (), "products": True, "factors": (3, 2), "splines": (4, 6)},
    ],
    ids=str,
)
def test_any_terms_and_any_repeating_columns(isa, rng, tabled, terms, columns):
    design, X = problem(rng, 401, **terms)
    repeating(rng, X, columns)
    check(rng, design, X)
    check(rng, design, X[::-2], "squared", weighted=False)
    assert tabled == [True] * 6


@pytest.mark.sanitize(n=[193])
@pytest.mark.parametrize("n", [1, 8, 191, 192, 193, 769, 1921])
def test_every_layout_and_length(isa, rng, tabled, n):
    for dtype, order in LAYOUTS:
        design, X = problem(rng, n, kernels=())
        check(rng, design, repeating(rng, X, [1]).astype(dtype, order=order), "logistic")
    assert all(tabled)


@pytest.mark.sanitize
@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.int32, np.int64])
def test_codes_of_every_type_and_signed_weights(isa, rng, tabled, dtype):
    design, X = problem(rng, 500)
    X[:, 0] = rng.integers(3, size=500)
    columns = [own.astype(dtype) if (own % 1 == 0).all() else own.copy() for own in X.T]
    y, w = rng.normal(size=(2, 500))
    batch = Batch(ColumnList(columns), y, w, 0, design.structure.columns)
    rows = design_rows(X, design.structure, design.layout, design.shift)
    sums = design.sums(batch, np.zeros(design.size), GIVEN, 1)
    assert_close(sums.gramian, rows.T * w @ rows)
    assert_close(sums.score, y @ rows)
    columns[-2][77] = 3
    assert not design.sums(batch, np.zeros(design.size), GIVEN, 1).is_finite()
    assert tabled == [True, False]


@pytest.mark.sanitize(value=[np.inf])
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_no_table_swallows_a_value_that_is_not_finite(isa, rng, tabled, value):
    design, clean = problem(rng, 200, products=True)
    for column in set(design.structure.used) - {design.structure.offset}:
        X = repeating(rng, clean.copy(), [0, 1])
        X[195, column] = value
        batch = Batch(X, np.ones(200), 1.0 * (np.arange(200) < 190), 0, design.structure.columns)
        for size in 0, 0.1:
            assert not design.sums(batch, np.full(design.size, size), kernel("squared"), 1).is_finite()


def test_a_buffer_may_be_filled_again(rng, tabled):
    design, X = problem(rng, 300)
    check(rng, design, repeating(rng, X, [0, 1]))
    X[5:, 0] += 0.25
    check(rng, design, X)
    assert tabled == [True, True, True, False, True, True]


@pytest.mark.sanitize
def test_the_values_are_found_exactly_or_not_at_all(isa, rng):
    close = 1 + np.arange(4097) * 2.0**-52
    X = np.column_stack([rng.permutation(np.resize(close[:count], 20_000)) for count in (1, 4096, 4097)])
    *few, many = native.few_values(X, [0, 1, 2], 10**6, _tabulation.isa_code(), 2)
    assert many is None
    for known, column in zip(few, X.T, strict=False):
        np.testing.assert_array_equal(np.sort(known.array()), np.unique(column))


def test_long_batches_use_tables_and_any_thread_count_gives_the_same_bits(isa, rng):
    design, X = problem(rng, 70_001, factors=(3, 12, 40))
    X, beta = repeating(rng, X, [0, 1], 3000), rng.normal(size=design.size) / 9
    batch = Batch(X, response(rng, "logistic", len(X)), rng.random(len(X)), 0, design.structure.columns)
    assert design._tables.sums(batch, beta, kernel("logistic"), _tabulation.Wanted(False, True, True), 1)
    check(rng, design, X[:25_000])
    expected = design.sums(batch, beta, kernel("logistic"), 1)
    for n_threads in (2, 3, 8):
        fresh = Design(design.structure, design.layout, design.shift, design.bins)
        for actual, value in zip(
            fresh.sums(batch, beta, kernel("logistic"), n_threads), expected, strict=True
        ):
            np.testing.assert_array_equal(actual, value)
