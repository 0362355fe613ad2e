"""The native affine map against its formula."""

import numpy as np
import pytest

from instfast._data import RowSource, map_rows
from instfast.ica._affine import Affine
from tests.support import LAYOUTS, assert_close


def affine(source, matrix, n_threads, **shifts):
    return map_rows(source, Affine(matrix, **shifts), n_threads, tuple(range(len(matrix))), dtype=None)


@pytest.mark.sanitize
@pytest.mark.parametrize(("dtype", "order"), LAYOUTS)
def test_every_shape_of_map(isa, rng, dtype, order):
    for n, d, k in [(1, 1, 1), (7, 3, 5), (95, 8, 8), (96, 9, 7), (97, 16, 17), (200, 33, 2), (20_001, 5, 4)]:
        X, matrix = (rng.normal(size=(n, d)) + 100).astype(dtype, order=order), rng.normal(size=(k, d))
        before, after = rng.normal(100, size=d), rng.normal(size=k)
        for rows in X, X[::-2]:
            mapped = affine(RowSource(rows), matrix, 2, before=before, after=after)
            assert mapped.dtype == dtype
            assert_close(mapped, (rows - before) @ matrix.T + after, 1e-7 if dtype == np.float32 else 1e-14)
            np.testing.assert_array_equal(
                affine(RowSource(rows), matrix, 1, before=before, after=after), mapped
            )


@pytest.mark.sanitize
def test_what_is_not_finite_is_named(isa):
    X = np.ones((300, 3), np.float32)
    with pytest.raises(ValueError, match="overflows float32"):
        affine(RowSource(X), np.diag([1, 1, 1e39]), 1)
    X[299, 1] = np.inf
    with pytest.raises(ValueError, match="infinity at row 299, column 1"):
        affine(RowSource(X), np.eye(1, 3), 1)
