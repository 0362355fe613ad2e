"""What every class that keeps state between calls must do.

A class joins by subclassing `StatefulSuite` (or `MergeableSuite`) as `Test…` beside its own tests, and
by saving one pickle per format version in tests/stateful/saved/, with `python -m tests.stateful.save`.
"""

import collections
import copy
import ctypes
import io
import itertools
import pickle
import pickletools
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dask.array as da
import h5py
import numpy as np
import pandas as pd
import polars as pl
import pytest
import zarr
from hypothesis import given
from hypothesis import strategies as st

from instfast._core import Versioned
from instfast._data import open_table
from instfast.stream import Chunks
from tests.support import assert_close, skewed_rows

SAVED = Path(__file__).parent / "saved"
D = 4
NAMES = ["a", "b", "c", "d"]


class Sliceable:
    """What HDF5 and Zarr arrays offer: a shape, a dtype and slices, but no buffer."""

    def __init__(self, array):
        self.array, self.shape, self.dtype = array, array.shape, array.dtype

    def __getitem__(self, rows):
        return self.array[rows].copy()


class ChunkedSliceable(Sliceable):
    """With chunk lengths as Dask gives them. It notes the slices that were asked for."""

    def __init__(self, array, n_chunks=3):
        super().__init__(array)
        self.chunks = (tuple(map(len, np.array_split(array, n_chunks))), array.shape[1:])
        self.slices = []

    def __getitem__(self, rows):
        self.slices.append((rows.start, rows.stop))
        return super().__getitem__(rows)


class Reiterable:
    def __init__(self, X):
        self.chunks = np.array_split(X, 3)

    def __iter__(self):
        return iter(self.chunks)


def explicit_order(X):
    """Native byte order spelt out, as scipy.io.loadmat and Zarr do: the buffer's format is "<d"."""
    return X.view(X.dtype.newbyteorder("<" if np.little_endian else ">"))


def reordered_frames(X):
    frame = pd.DataFrame(X, columns=NAMES)
    return [frame[:300], frame[300:][["c", "a", "d", "b"]].copy()]


def reordered_series(X):
    names, steps = pd.Index(NAMES), itertools.cycle([1, -1])
    return [pd.Series(row[::s], names[::s], copy=False) for row, s in zip(X.copy(), steps, strict=False)]


def unaligned(X):
    result = np.zeros(X.nbytes + 1, dtype=np.uint8)[1:].view(X.dtype).reshape(X.shape)
    result[:] = X
    return result


def read_only(X):
    result = X.copy()
    result.flags.writeable = False
    return result


def with_response(chunk):
    """The suite gives X alone. Each row's y is a function of the row that ignores the order of columns."""
    X = chunk["X"] if isinstance(chunk, dict) else chunk
    if isinstance(X, da.Array):
        rows = X.rechunk({1: -1})
        return {
            "X": X,
            "y": rows.map_blocks(
                lambda block: np.nan_to_num(np.sin(block.max(axis=1))), drop_axis=1, dtype=float
            ),
        }
    try:
        table = open_table(X, "X")
    except ValueError:  # the estimator must refuse it too
        return {"X": X, "y": np.zeros(len(X))}
    y = np.zeros(table.shape[0])
    with np.errstate(all="ignore"):
        for first in range(0, len(y) if len(table.shape) == 2 else 0, 10_000):
            rows = np.asarray(table.read(first, min(first + 10_000, len(y))))
            y[first : first + 10_000] = np.nan_to_num(np.sin(rows.max(axis=1).astype(float)))
    return {"X": X, "y": y}


def in_hdf5(X):
    """The file is in memory, and stays open as long as its dataset does."""
    return h5py.File(io.BytesIO(), "w").create_dataset("X", data=X, chunks=(64, 2), compression="gzip")


# Each holds small whole numbers exactly.
FORMS = {
    "fortran": np.asfortranarray,
    "strided rows": lambda X: np.repeat(X, 3, axis=0)[::3],
    "strided columns": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "read-only": read_only,
    "unaligned": unaligned,
    "big-endian": lambda X: X.astype(">f8"),
    "explicit byte order": explicit_order,
    "explicit byte order, float32": lambda X: explicit_order(X.astype(np.float32)),
    "explicit byte order, unaligned": lambda X: explicit_order(unaligned(X)),
    "ctypes": lambda X: (ctypes.c_double * D * len(X)).from_buffer_copy(X),
    "float32": lambda X: X.astype(np.float32),
    "float16": lambda X: X.astype(np.float16),
    "long double": lambda X: X.astype(np.longdouble),
    "int16": lambda X: X.astype(np.int16),
    "int64": lambda X: X.astype(np.int64),
    "objects": lambda X: X.astype(object),
    "lists": lambda X: X.tolist(),
    "nothing masked": lambda X: np.ma.masked_array(X, mask=False),
    "masked rows": lambda X: list(np.ma.masked_array(X, mask=False)),
    "deque of rows": collections.deque,
    "sliceable": Sliceable,
    "chunked sliceable": ChunkedSliceable,
    "h5py": in_hdf5,
    "zarr": lambda X: zarr.array(X, chunks=(256, 2)),
    "pandas reordered": reordered_frames,
    "pandas rows reordered": reordered_series,
    "pandas explicit byte order": lambda X: pd.DataFrame(explicit_order(X), columns=NAMES, copy=False),
    "pandas rare dtypes": lambda X: pd.DataFrame(X, columns=NAMES).astype(
        {"a": ">f8", "b": np.longdouble, "c": pd.SparseDtype(float, 0), "d": np.float16}
    ),
    "polars Int128": lambda X: pl.DataFrame(X, schema=NAMES, orient="row").cast({"b": pl.Int128}),
    "deque of chunks": lambda X: collections.deque(np.array_split(X, 3)),
    "dict values": lambda X: dict(enumerate(np.array_split(X, 3))).values(),
    "re-iterable": Reiterable,
    "one chunk": lambda X: {"X": X},
    "pandas": lambda X: pd.DataFrame(X, columns=NAMES),
    "pandas mixed": lambda X: pd.DataFrame(X, columns=NAMES).astype({"a": "int32", "c": "Int64"}),
    "polars": lambda X: pl.DataFrame(X, schema=NAMES, orient="row"),
    "polars mixed": lambda X: pl.DataFrame(X, schema=NAMES, orient="row").cast({"b": pl.Int16}),
    "list of chunks": lambda X: np.array_split(X, 3),
    "iterator": lambda X: iter(np.array_split(X, 3)),
    "Chunks": lambda X: Chunks(lambda: ({"X": chunk} for chunk in np.array_split(X, 3))),
}


class SavedSuite:
    """A class that cannot be fed in parts joins here, with its own `make`, `state_to_save` and tests."""

    name = None  # of the saved pickles
    first_version = 1  # in which such a state could be saved


class StatefulSuite(SavedSuite):
    tolerance = 1e-11  # between two orders of summation, relative to the largest entry

    def make(self, n_threads=None):
        """A new instance for rows of D columns."""
        raise NotImplementedError

    def feed(self, state, X):
        state.update(X)

    def read(self, state):
        """The public results, as a dict of arrays and numbers."""
        raise NotImplementedError

    def rows(self, n, seed=0):
        return skewed_rows(np.random.default_rng(seed), n, D)

    def fed(self, *sources, n_threads=None):
        state = self.make(n_threads)
        for source in sources:
            self.feed(state, source)
        return state

    def assert_same(self, state, expected, tolerance=None):
        actual, expected = self.read(state), self.read(expected)
        assert actual.keys() == expected.keys()
        for key, value in expected.items():
            assert_close(actual[key], value, self.tolerance if tolerance is None else tolerance)

    def assert_refused(self, bad, error, match):
        """The call raises, and the state then goes on exactly as if it had not been made."""
        before, after = self.rows(300, seed=1), self.rows(200, seed=2)
        state = self.fed(before)
        with pytest.raises(error, match=match):
            self.feed(state, bad)
        self.assert_same(state, self.fed(before), tolerance=0)
        self.feed(state, after)
        self.assert_same(state, self.fed(before, after), tolerance=0)

    # Reading rows

    @pytest.mark.parametrize("form", FORMS)
    def test_every_form_of_input_gives_the_same_result(self, form):
        X = np.round(16 * self.rows(700))
        self.assert_same(self.fed(FORMS[form](X)), self.fed(X))

    def test_booleans_are_zeros_and_ones(self):
        X = self.rows(700)
        X = np.median(X, axis=0) < X
        self.assert_same(self.fed(X), self.fed(X.astype(float)))

    def test_memory_map(self, tmp_path):
        X = self.rows(700)
        np.save(tmp_path / "rows.npy", X)
        self.assert_same(self.fed(np.load(tmp_path / "rows.npy", mmap_mode="r")), self.fed(X), tolerance=0)

    def test_input_is_neither_changed_nor_kept(self):
        X = self.rows(700)
        state = self.fed(X)
        np.testing.assert_array_equal(X, self.rows(700))
        X[:] = 0
        self.assert_same(state, self.fed(self.rows(700)), tolerance=0)

    def test_results_do_not_alias_the_state(self):
        state = self.fed(self.rows(300))
        for value in self.read(state).values():
            if isinstance(value, np.ndarray) and value.flags.writeable and not self.owns(state, value):
                value[...] = 7
        self.assert_same(state, self.fed(self.rows(300)), tolerance=0)

    def owns(self, state, value):
        """Whether `value` is an attribute that users may assign to, as scikit-learn's fitted ones are."""
        return False

    @pytest.mark.parametrize(
        "form",
        [
            "fortran",
            "strided rows",
            "float32",
            "int16",
            "pandas",
            "polars mixed",
            "explicit byte order",
            "pandas reordered",
        ],
    )
    def test_nothing_the_size_of_the_input_is_allocated(self, form):
        X = np.tile(np.round(16 * self.rows(10_000)), (200, 1))
        source = FORMS[form](X)
        self.fed(FORMS[form](X[:500]))  # imports
        tracemalloc.start()
        try:
            self.fed(source)
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
        assert peak < X.nbytes / 4

    def test_empty_chunks_change_nothing(self):
        X = self.rows(300)
        self.assert_same(self.fed(X[:0], X, X[:0], iter([])), self.fed(X), tolerance=0)

    @pytest.mark.parametrize("library", ["pandas", "polars"])
    def test_frame_columns_are_matched_by_name(self, library):
        X = self.rows(600)
        head, tail = FORMS[library](X[:300]), FORMS[library](X[300:])
        self.assert_same(self.fed(head, tail[["c", "a", "d", "b"]]), self.fed(X))
        with pytest.raises(ValueError, match=r"missing \['d'\], unexpected \['e'\]"):
            self.fed(head, pd.DataFrame(X, columns=["a", "b", "c", "e"]))

    @given(seed=st.integers(0, 2**16), cuts=st.lists(st.integers(0, 3000), max_size=8))
    def test_any_chunking_equals_one_batch(self, seed, cuts):
        X = self.rows(3000, seed)
        self.assert_same(self.fed(*np.split(X, sorted(cuts))), self.fed(X))

    @given(n=st.integers(500, 150_000), n_threads=st.integers(2, 9))
    def test_any_thread_count_gives_the_same_bits(self, n, n_threads):
        X = self.rows(n)
        self.assert_same(self.fed(X, n_threads=n_threads), self.fed(X, n_threads=1), tolerance=0)

    def test_python_threads_sharing_one_object_lose_no_rows(self):
        X = self.rows(20_000)
        state = self.make()
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda _: self.feed(state, X), range(12)))
        self.assert_same(state, self.fed(*[X] * 12))

    # Failing

    @pytest.mark.parametrize(
        ("value", "word"), [(np.nan, "NaN"), (np.inf, "infinity"), (-np.inf, "infinity")]
    )
    @pytest.mark.parametrize(("row", "column"), [(0, 0), (20_011, 2), (39_999, 3)])
    def test_a_value_that_is_not_finite_is_named(self, value, word, row, column):
        X = self.rows(40_000)
        X[row, column] = value
        for source in (X, iter(np.array_split(X, 3))):
            self.assert_refused(source, ValueError, f"{word}.* row {row}, column {column}")

    def test_masked_and_missing_values_are_named(self):
        X = np.ma.masked_array(self.rows(50))
        X[17, 1] = np.ma.masked
        self.assert_refused(X, ValueError, "masked.* row 17, column 1")
        self.assert_refused(list(X), ValueError, "masked.* row 17, column 1")
        frame = pd.DataFrame(X.filled(np.nan), columns=NAMES).astype("Float64")
        self.assert_refused(frame.to_numpy(dtype=object), ValueError, "missing.* row 17, column 1")
        self.assert_refused(frame, ValueError, "missing.* row 17, column 'b'")
        frame = FORMS["polars"](X.filled(np.nan)).fill_nan(None)
        self.assert_refused(frame, ValueError, "missing.* row 17, column 'b'")

    def test_complex_data_and_text_are_refused(self):
        X = self.rows(50)
        self.assert_refused(X + 0j, ValueError, "Complex")
        self.assert_refused((X + 1j).astype(object), ValueError, "Complex")
        self.assert_refused(X.astype(str), ValueError, "real numbers")
        self.assert_refused(pd.DataFrame(X, columns=NAMES).astype({"c": str}), ValueError, "column 'c'")

    def test_wrong_shapes_are_refused(self):
        X = self.rows(50)
        self.assert_refused(X[:, :3], ValueError, "has 3 (columns|features)")
        self.assert_refused(X.T, ValueError, "transposed")
        self.assert_refused(X[None], ValueError, "two-dimensional")

    def test_overflow_is_explained(self):
        X = self.rows(50)
        self.assert_refused(1.7e308 * (X / np.abs(X).max()), ValueError, "overflow")

    @pytest.mark.parametrize("error", [OSError, KeyboardInterrupt])
    def test_a_source_that_fails_half_way_changes_nothing(self, error):
        def chunks():
            yield self.rows(100)
            raise error("stopped")

        self.assert_refused(chunks(), error, "stopped")

    # Saving

    @pytest.mark.parametrize("n_before", [0, 300])
    @pytest.mark.parametrize(
        "clone", [copy.copy, copy.deepcopy, lambda state: pickle.loads(pickle.dumps(state))]
    )
    def test_a_copy_resumes_on_its_own(self, clone, n_before):
        head, tail = np.split(self.rows(600), [n_before])
        original = self.fed(head)
        resumed = clone(original)
        self.feed(resumed, tail)
        self.assert_same(resumed, self.fed(head, tail), tolerance=0)
        self.feed(original, tail)
        self.assert_same(original, resumed, tolerance=0)

    def test_a_pickle_names_no_private_module(self):
        pickled = pickle.dumps(self.fed(FORMS["pandas"](self.rows(300))))
        words = [word for _, word, _ in pickletools.genops(pickled) if isinstance(word, str)]
        modules = [word for word in words if word.startswith("instfast")]
        assert modules
        assert not [module for module in modules if "._" in module]

    def test_a_newer_format_is_refused(self):
        state = self.fed(self.rows(300))
        assert isinstance(state, Versioned)
        saved = state.__getstate__()
        saved["format_version"] += 1
        with pytest.raises(ValueError, match="newer instfast"):
            type(state).__new__(type(state)).__setstate__(saved)

    def saved_rows(self):
        """Rows that depend on no random generator, so that they never change."""
        t = np.arange(1, 401)[:, None]
        sources = np.exp(np.sin(t * np.sqrt([2, 3, 5, 7]))) ** [1, 2, 3, 4]
        return np.round(64 * sources @ (np.eye(D) + np.tri(D) / 4 - 0.375)) / 64

    def state_to_save(self):
        return self.fed(self.saved_rows()[:250])

    def test_every_saved_version_opens_and_resumes(self):
        for version in range(self.first_version, self.make()._format_version + 1):
            state = pickle.loads((SAVED / f"{self.name}-{version}.pickle").read_bytes())
            self.feed(state, self.saved_rows()[250:])
            self.assert_same(state, self.fed(self.saved_rows()))


class MergeableSuite(StatefulSuite):
    def merge_order(self, rng, n_parts):
        return rng.choice(n_parts, 2, replace=False)

    @given(seed=st.integers(0, 2**16), cuts=st.lists(st.integers(0, 3000), max_size=8))
    def test_any_merge_tree_equals_one_batch(self, seed, cuts):
        rng = np.random.default_rng(seed)
        X = self.rows(3000, seed) + np.linspace(0, 5, 3000)[:, None]  # the parts differ in their means
        parts = [self.fed(part) for part in np.split(X, sorted(cuts))]
        while len(parts) > 1:
            left, right = self.merge_order(rng, len(parts))
            assert parts[left].merge(parts[right]) is parts[left]
            del parts[right]
        self.assert_same(parts[0], self.fed(X))

    def test_merging_leaves_the_other_alone_and_may_take_self(self):
        X = self.rows(300)
        other = self.fed(X)
        state = self.make().merge(other)
        state.merge(state)
        self.assert_same(state, self.fed(X, X))
        self.assert_same(other, self.fed(X), tolerance=0)

    def test_states_that_do_not_match_are_refused(self):
        X = self.rows(300)
        frames = [
            pd.DataFrame(X, columns=names) for names in itertools.islice(itertools.permutations(NAMES), 2)
        ]
        state = self.fed(frames[0])
        with pytest.raises(ValueError, match="cannot merge"):
            state.merge(self.fed(frames[1]))
        with pytest.raises(TypeError, match="ndarray"):
            state.merge(X)
        self.assert_same(state, self.fed(frames[0]), tolerance=0)
