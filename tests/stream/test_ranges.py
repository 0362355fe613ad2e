"""The native search for the ends of columns."""

import numpy as np
import pytest

from instfast._native.ranges import column_ranges

COLUMNS = np.array([3, 0, 3], dtype=np.intp)


@pytest.mark.sanitize
@pytest.mark.parametrize("n_threads", [1, 3])
@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, np.float32, np.flipud])
@pytest.mark.parametrize("n", [1, 255, 257, 70_001])
def test_the_ranges_are_those_of_the_rows_with_weight(rng, n, form, n_threads):
    X, weights = form(rng.normal(size=(n, 5))), 1.0 * (np.arange(n) % 3 == 0)
    for given, kept in (None, X), (weights, X[::3]):
        count, low, high = column_ranges(X, COLUMNS, given, n_threads)
        assert count == len(kept)
        np.testing.assert_array_equal([low, high], [kept.min(axis=0)[COLUMNS], kept.max(axis=0)[COLUMNS]])


@pytest.mark.sanitize
def test_a_nan_shows_unless_its_row_has_no_weight(rng):
    X, weights = rng.normal(size=(70_001, 5)), np.ones(70_001)
    X[300, 0], weights[300] = np.nan, 0
    assert np.isnan(column_ranges(X, COLUMNS, None, 3)[1]).tolist() == [False, True, False]
    assert np.isfinite(column_ranges(X, COLUMNS, weights, 3)[1]).all()
