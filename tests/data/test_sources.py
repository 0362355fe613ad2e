import weakref

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse

from instfast._data import Chunks, RowSource
from tests.stateful.suite import ChunkedSliceable, Sliceable, explicit_order

X = np.arange(24.0).reshape(8, 3)


def rows_of(source):
    return np.concatenate([batch.X for batch in source])


@pytest.mark.parametrize(
    "array", [X, X.astype(np.float32), np.asfortranarray(X), X[::-2, ::2], explicit_order(X)]
)
def test_float_arrays_are_read_in_place(array):
    (batch,) = RowSource(array)
    assert np.shares_memory(batch.X, array)


def test_float_frames_are_read_in_place():
    frame = pd.DataFrame(X)
    assert np.shares_memory(next(iter(RowSource(frame))).X, frame[1].to_numpy())
    frame = pl.from_numpy(np.asfortranarray(X))
    assert np.shares_memory(next(iter(RowSource(frame))).X, frame["column_1"].to_numpy())


@pytest.mark.parametrize("library", [pd, pl])
def test_boolean_columns_with_gaps(library):
    frame = library.DataFrame({"a": [1.0, 2.0, 3.0], "b": [True, None, False]})
    frame = frame.astype({"b": "boolean"}) if library is pd else frame
    np.testing.assert_array_equal(rows_of(RowSource(frame)), [[1, 1], [2, np.nan], [3, 0]])


def test_chunks_are_read_again_and_iterators_are_not():
    source = RowSource(Chunks(lambda: np.split(X, 2)))
    for _ in range(2):
        np.testing.assert_array_equal(rows_of(source), X)
    source = RowSource(iter(np.split(X, 2)))
    np.testing.assert_array_equal(rows_of(source), X)
    with pytest.raises(ValueError, match="only once"):
        rows_of(source)


def test_a_factory_that_does_not_start_again_is_caught():
    spent = iter(np.split(X, 2))
    source = RowSource(Chunks(lambda: spent))
    rows_of(source)
    with pytest.raises(ValueError, match="8 rows on one pass and 0 on the next"):
        list(source)


@pytest.mark.parametrize(
    ("source", "error", "message"),
    [
        (X[0], ValueError, "Reshape your data"),
        (None, ValueError, "two-dimensional"),
        (X[:, :0], ValueError, "0 feature"),
        ([[1, 2], [3]], ValueError, "not a rectangular array"),
        ([X, X[:, :2]], ValueError, "2 columns, but 3"),
        ([{"X": X, "weights": 1}], ValueError, "keys"),
        ([{"X": X, "sample_weight": np.ones(8)}], ValueError, "does not support"),
        (iter([(X, X[:, 0])]), ValueError, "not a tuple"),
        ([(X, X[:, 0])], ValueError, "is a dict"),
        ({"a": X}, ValueError, "keys"),
        ([pd.Series({"a": 1}), pd.Series({"b": 1})], ValueError, r"missing \['a'\]"),
        (np.array([[1, {}]], dtype=object), TypeError, "dict"),
        (X.astype("datetime64[s]"), ValueError, "real numbers"),
        (pd.DataFrame(X + 1j), ValueError, "Complex"),
        (scipy.sparse.csr_array(X), TypeError, "sparse"),
        (scipy.sparse.dok_array(X), TypeError, "sparse"),
        ([scipy.sparse.dok_array(X)], TypeError, "sparse"),
    ],
)
def test_bad_sources_are_explained(source, error, message):
    with pytest.raises(error, match=message):
        list(RowSource(source))


def test_chunks_carry_their_own_response():
    with pytest.raises(ValueError, match="in each chunk"):
        RowSource([X, X], np.ones(16), roles=["y"])
    with pytest.raises(TypeError, match="needs a function"):
        Chunks([X])


def test_an_unknown_length_is_explained():
    lazy = Sliceable(X)
    lazy.shape = (np.nan, 3)
    with pytest.raises(ValueError, match="compute_chunk_sizes"):
        RowSource(lazy)


@pytest.mark.parametrize("regular", [False, True])
@pytest.mark.parametrize("n_chunks", [1, 2, 50])
def test_a_chunked_sliceable_is_cut_only_between_its_chunks(regular, n_chunks):
    rows = np.arange(2_400_000.0).reshape(-1, 4)
    lazy, length = ChunkedSliceable(rows, n_chunks), len(rows) // n_chunks
    if regular:
        lazy.chunks = (length, 4)
    source = RowSource(lazy)
    for _ in range(2):
        lazy.slices.clear()
        np.testing.assert_array_equal(rows_of(source), rows)
        assert not (np.array(lazy.slices) % length).any()
        assert np.diff(lazy.slices).sum() == len(rows)


def test_the_first_chunk_is_let_go():
    seen = []

    def chunks():
        for _ in range(4):
            chunk = X.copy()
            seen.append(weakref.ref(chunk))
            yield chunk

    assert [seen[0]() is None for _ in RowSource(chunks())][2:] == [True, True]
