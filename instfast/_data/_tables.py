"""Rows that can be read by their numbers: in place where the kernels can, and in blocks otherwise."""

import bisect
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._core import as_array, as_float64, check_real_dtype, item_types
from ._column_list import ColumnList
from ._names import Names, column_order, labels_of, may_have_labels

_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))
_MAX_HELD_BYTES = 1 << 28


def is_plain(values: Any) -> bool:
    """Whether `values` is a NumPy array of floats, of no subclass, that the kernels read as it is."""
    if type(values) is not np.ndarray or values.dtype not in _FLOATS:
        return False
    # On Windows a long double equals float64, but has a code of its own, which kernels do not take.
    return values.flags.aligned and values.dtype.char != "g"


def is_integral(values: Any) -> bool:
    """The same for integers and booleans."""
    return (
        type(values) is np.ndarray
        and values.dtype.kind in "iub"
        and values.dtype.isnative
        and values.flags.aligned
    )


class Table:
    """A matrix or a vector."""

    shape: tuple[int, ...]
    names: Names | None = None
    row_bytes = 0  # that reading a row allocates; none if it is read in place
    is_costly = False  # whether reading is dear enough for a fit of many passes to keep the result
    edges: Sequence[int] = ()  # the rows at which new buffers start; reading across one copies

    def read(self, first: int, stop: int) -> Any:
        """Rows first .. stop, with NaN for what is missing."""
        raise NotImplementedError


class ArrayTable(Table):
    """An array, or anything with a shape that slices into arrays (HDF5, Zarr). It reads as floats."""

    def __init__(self, values: Any, name: str, *, integers: bool = False) -> None:
        self.values, self.name, self.shape = values, name, tuple(values.shape)
        self._in_place = is_plain(values) or (integers and is_integral(values))
        self.row_bytes = 0 if self._in_place else 8 * math.prod(self.shape[1:])
        self.is_costly = not isinstance(values, np.ndarray) or values.dtype.kind == "O"

    def _slice(self, first: int, stop: int) -> Any:
        return self.values[first:stop]

    def read(self, first: int, stop: int) -> Any:
        block = self._slice(first, stop)
        if self._in_place:
            return block
        if isinstance(block, np.ma.MaskedArray) and block.mask.any():
            return np.where(block.mask, np.nan, as_float64(block.data, self.name))
        array = np.asarray(block)
        return array if is_plain(array) else as_float64(array, self.name)


class ChunkedTable(ArrayTable):
    """A sliceable that computes or decompresses whole chunks (Dask, Zarr, HDF5), each once a pass."""

    def __init__(self, values: Any, name: str) -> None:
        super().__init__(values, name)
        lengths = values.chunks[0]  # one length for all, or a length for each
        self._edges: Sequence[int] = (
            list(itertools.accumulate(lengths))
            if isinstance(lengths, tuple)
            else range(0, self.shape[0] + lengths, max(lengths, 1))
        )
        row_bytes = math.prod(self.shape[1:]) * getattr(values.dtype, "itemsize", 8)
        self._max_held_rows = _MAX_HELD_BYTES // max(row_bytes, 1)
        self._held: tuple[int, NDArray[Any]] | None = None  # a first row, and the rows fetched from there on

    def _fetch(self, first: int, stop: int) -> NDArray[Any]:
        """Rows first .. stop, and the rest of the chunk in which they end."""
        edge = self._edges[bisect.bisect_left(self._edges, stop)]
        rows = self.values[first : max(stop, min(edge, first + self._max_held_rows, self.shape[0]))]
        fetched: NDArray[Any] = np.asanyarray(rows.compute() if hasattr(rows, "compute") else rows)
        return fetched

    def _slice(self, first: int, stop: int) -> Any:
        head = self._held[1] if self._held and self._held[0] == first else np.empty(0)
        self._held = None
        if len(head) >= stop - first > 0:
            block, rest = head[: stop - first], head[stop - first :]
        else:
            head = head.copy()  # lets go of the chunk before the next is fetched
            block, rest = np.split(self._fetch(first + len(head), stop), [stop - first - len(head)])
            if len(head):
                block = (np.ma.concatenate if np.ma.isMaskedArray(block) else np.concatenate)([head, block])
        if len(rest):
            self._held = stop, rest
        return block


class Wrapped(Table):
    """Another table's rows, changed on the way."""

    def __init__(self, table: Table) -> None:
        self._table, self.shape, self.edges = table, table.shape, table.edges
        self.row_bytes, self.is_costly = table.row_bytes, table.is_costly


class Reordered(Wrapped):
    def __init__(self, table: Table, order: list[int]) -> None:
        super().__init__(table)
        self._order, self.row_bytes, self.shape = order, 8 * len(order), (table.shape[0], len(order))

    def read(self, first: int, stop: int) -> Any:
        return self._table.read(first, stop)[:, self._order]


class OneColumn(Wrapped):
    """A vector as a matrix."""

    def __init__(self, vector: Table) -> None:
        super().__init__(vector)
        self.shape = (vector.shape[0], 1)

    def read(self, first: int, stop: int) -> Any:
        return self._table.read(first, stop).reshape(-1, 1)


class Floats(Wrapped):
    """A column, whose integers are converted."""

    def __init__(self, column: Table, holds_floats: bool) -> None:
        super().__init__(column)
        self.row_bytes = column.row_bytes if holds_floats else 8

    def read(self, first: int, stop: int) -> Any:
        values = self._table.read(first, stop)
        return values if values.dtype.kind == "f" else values.astype(np.float64)


class SideBySide(Table):
    """Columns as a matrix. One that is None is never touched, and reads as zeros."""

    def __init__(self, columns: Sequence[Table | None], n_rows: int) -> None:
        self._columns, self.shape = columns, (n_rows, len(columns))
        used = [column for column in columns if column is not None]
        self.row_bytes = sum(column.row_bytes for column in used)
        self.is_costly = any(column.is_costly for column in used)
        self.edges = sorted({edge for column in used for edge in column.edges})

    def read(self, first: int, stop: int) -> Any:
        zeros: Any = None in self._columns and np.broadcast_to(0.0, stop - first)
        return ColumnList(zeros if column is None else column.read(first, stop) for column in self._columns)


def _field_names(fields: Names, wanted: Names | None) -> Names | None:
    """What xarray's coordinates or a named tuple's fields stand for.

    The former are text. Among the latter, a label that is no identifier became "_" and its place.
    """
    if wanted is None:
        return None if any(str(field).startswith("_") for field in fields) else fields
    by_text = {str(label): label for label in wanted}
    fields = tuple(by_text.get(str(field), field) for field in fields)
    if set(fields).isdisjoint(wanted):
        return None
    unmatched = (label for label in wanted if label not in fields)
    return tuple(next(unmatched, field) if str(field).startswith("_") else field for field in fields)


def _labelled_rows(rows: Sequence[Any], name: str, wanted: Names | None) -> Table:
    """Rows of which some or all have labels. Those are matched by name.

    Labels 0, 1, … in order are what pandas gives to a vector without any. They count as names only
    beside columns that have one of them as a name.
    """
    values = as_array(rows, name).copy()
    if values.dtype.kind == "U" and values.ndim == 2 and (first := labels_of(rows[0])):
        for label, value in zip(first, rows[0], strict=True):
            if isinstance(value, str):
                raise ValueError(
                    f"{name} has the text {value!r} under {label!r}; pass such rows as "
                    f"pandas.DataFrame({name})"
                )
    check_real_dtype(values.dtype, name)
    labels, fields = {}, {}
    for i, row in enumerate(rows):
        found = labels_of(row)
        if found and not hasattr(row, "iloc"):
            if found not in fields:
                fields[found] = _field_names(found, wanted)
            found = fields[found]
        if found is not None:
            labels[i] = found
    table = ArrayTable(values, name)
    default = tuple(range(values.shape[1])) if labels else ()
    names = wanted or next((found for found in labels.values() if found != default), None)
    if names is None or not labels:
        return table
    if default in labels.values() and not set(default).isdisjoint(names):
        names = wanted or next(iter(labels.values()))
    elif default in labels.values():
        labels = {i: found for i, found in labels.items() if found != default}
    for i, found in labels.items():
        if found != names:
            values[i] = values[i, column_order(found, names, name)]
    table.names = names
    return table


def open_array(values: Any, name: str, wanted: Names | None = None, *, integers: bool = False) -> Table:
    """Anything but a frame, checked without reading its rows. Labelled rows get the order of `wanted`."""
    if not isinstance(values, np.ndarray):
        if hasattr(values, "nnz"):
            raise TypeError(
                f"{name} is sparse, which is not supported; pass dense chunks. If scikit-learn's "
                "OneHotEncoder made it, give that sparse_output=False."
            )
        if any(map(may_have_labels, item_types(values))):
            return _labelled_rows(values, name, wanted)
    sliceable = all(hasattr(values, attribute) for attribute in ("shape", "dtype", "__getitem__"))
    if not sliceable or isinstance(values, np.ndarray):
        values = as_array(values, name)
    if isinstance(values.dtype, np.dtype):
        check_real_dtype(values.dtype, name)
    if any(length is None or math.isnan(length) for length in values.shape):
        raise ValueError(
            f"{name} has the unknown shape {values.shape}; for a Dask array, call compute_chunk_sizes() first"
        )
    chunks = getattr(values, "chunks", None)
    if isinstance(chunks, tuple) and chunks:
        return ChunkedTable(values, name)
    return ArrayTable(values, name, integers=integers)
