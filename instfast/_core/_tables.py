"""One array, sliceable or data frame, read in place where the kernels can and in blocks otherwise."""

import bisect
import copy
import itertools
import math
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ._arguments import FloatArray, as_array, as_float64, check_real_dtype, item_types
from ._labels import Names, column_order, is_labelled_vector, plain_labels

_KERNEL_DTYPES = (np.dtype(np.float64), np.dtype(np.float32))
_MAX_HELD_BYTES = 1 << 28


class Columns(NamedTuple):
    """How many columns the rows have, and their names if they came from a data frame."""

    size: int
    names: tuple[Hashable, ...] | None = None

    def label(self, index: int) -> str:
        return str(index) if self.names is None else repr(self.names[index])

    def joined(self, other: "Columns") -> "Columns":
        """The columns of two states that are merged, which must agree."""
        if self.size != other.size:
            raise ValueError(f"cannot merge states of {self.size} and {other.size} columns")
        if self.names and other.names and self.names != other.names:
            raise ValueError(f"cannot merge states with columns {list(self.names)} and {list(other.names)}")
        return self if self.names else other


def _kernels_read(array: NDArray[Any]) -> bool:
    return array.dtype in _KERNEL_DTYPES and array.flags.aligned


def is_plain(values: Any) -> bool:
    """Whether `values` is a NumPy array, of no subclass, that the kernels read as it is."""
    return type(values) is np.ndarray and values.dtype in _KERNEL_DTYPES and values.flags.aligned


class Table:
    """Rows of an array, or of anything with a shape that slices into arrays (HDF5, Zarr)."""

    def __init__(self, values: Any, name: str) -> None:
        self.name = name
        self.values = values
        self.shape: tuple[int, ...] = tuple(values.shape)
        self.names: tuple[Hashable, ...] | None = None
        self.in_place = is_plain(values)

    def _slice(self, first: int, stop: int) -> Any:
        return self.values[first:stop]

    def read(self, first: int, stop: int) -> NDArray[Any]:
        """Rows first .. stop as float32 or float64. Masked values become NaN."""
        block = self._slice(first, stop)
        if isinstance(block, np.ma.MaskedArray) and block.mask.any():
            return np.where(block.mask, np.nan, as_float64(block.data, self.name))
        array = np.asarray(block)
        return array if _kernels_read(array) else as_float64(array, self.name)

    def ordered(self, names: Names) -> "Table":
        """The same rows with columns in the order of `names`; a table without names is taken as it is."""
        return self


class IntegerTable(Table):
    """An array of integers or booleans, for kernels that convert while they pack."""

    def __init__(self, values: NDArray[Any], name: str) -> None:
        super().__init__(values, name)
        self.in_place = True

    @staticmethod
    def holds(values: Any) -> bool:
        return (
            type(values) is np.ndarray
            and values.dtype.kind in "iub"
            and values.dtype.isnative
            and values.flags.aligned
        )

    def read(self, first: int, stop: int) -> NDArray[Any]:
        block: NDArray[Any] = self.values[first:stop]
        return block


class ChunkedTable(Table):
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


class SeriesRows(Table):
    """A sequence of rows, of which some or all are pandas Series. Those are matched by name.

    Labels 0, 1, … in order are what pandas gives to a vector without any. They count as names only
    beside columns that have one of them as a name.
    """

    def __init__(self, rows: Sequence[Any], name: str, names: Names | None = None) -> None:
        super().__init__(as_array(rows, name).copy(), name)
        check_real_dtype(self.values.dtype, name)
        self._rows = rows
        labels = {i: plain_labels(row.index) for i, row in enumerate(rows) if is_labelled_vector(type(row))}
        default = tuple(range(self.shape[1]))
        self.names = names or next((found for found in labels.values() if found != default), None)
        if self.names is None:
            return
        if default in labels.values() and not set(default).isdisjoint(self.names):
            self.names = names or next(iter(labels.values()))
        elif default in labels.values():
            labels = {i: found for i, found in labels.items() if found != default}
        for i, found in labels.items():
            if found != self.names:
                self.values[i] = self.values[i, column_order(found, self.names, name)]

    def ordered(self, names: Names) -> Table:
        return self if names == self.names else SeriesRows(self._rows, self.name, names)


def _native_kind(column: Any) -> str:
    """NumPy's letter for a pandas column's dtype. Narwhals knows no sparse, swapped or long double one."""
    return str(getattr(getattr(column.to_native(), "dtype", None), "kind", "O"))


def _column_values(column: Any) -> Any:
    """A column as an array of numbers, with NaN for what is missing."""
    import narwhals.stable.v2 as nw

    if column.dtype == nw.Unknown and _native_kind(column) != "O":
        return as_float64(np.asarray(column.to_native()), "a column")
    if column.dtype not in (nw.Int128, nw.UInt128) and (values := column.to_numpy()).dtype.kind != "O":
        return values
    return column.cast(nw.Float64).to_numpy()


class FrameTable(Table):
    """Rows of a pandas, Polars or Arrow frame. Missing values become NaN."""

    def __init__(self, frame: Any, name: str) -> None:
        import narwhals.stable.v2 as nw

        super().__init__(frame, name)
        self.names = plain_labels(frame.columns)
        self._order: list[int] | None = None  # of the frame's columns, if not their own
        all_floats = True
        for label, dtype in frame.schema.items():
            if dtype.is_numeric() or dtype == nw.Boolean or not self.shape[0]:
                all_floats &= dtype.is_float()
                continue
            column = frame.get_column(label)
            if (kind := _native_kind(column)) == "c":
                raise ValueError(f"Complex data not supported: column {label!r} of {name} is complex")
            if kind not in "fiub":
                raise ValueError(f"column {label!r} of {name} must hold real numbers, but has type {dtype}")
            all_floats &= column.to_native().dtype in _KERNEL_DTYPES
        self._view = self._whole_view() if all_floats else None
        self.in_place = self._view is not None
        self._arrays = None if self.in_place else self._column_views()

    def _column_views(self) -> list[NDArray[Any]] | None:
        """A pandas frame's columns, if all are NumPy arrays. Slicing those is far faster than the frame."""
        import narwhals.stable.v2 as nw

        native = self.values.to_native()
        if not nw.dependencies.is_pandas_dataframe(native):
            return None
        plain = all(
            isinstance(dtype, np.dtype) and dtype.kind in "fiub" and dtype.itemsize <= 8
            for dtype in native.dtypes
        )
        return [column.to_numpy() for _, column in native.items()] if plain else None

    def _whole_view(self) -> NDArray[Any] | None:
        """The frame as one array, if that needs no copy. A few rows tell whether it does."""
        import narwhals.stable.v2 as nw

        if 0 in self.shape:
            return None
        native = self.values.to_native()
        if nw.dependencies.is_polars_dataframe(native):
            try:
                whole = native.to_numpy(allow_copy=False)
            except RuntimeError:
                return None
        elif nw.dependencies.is_pandas_dataframe(native):
            head = native.iloc[:2]
            if not np.shares_memory(head.to_numpy(), head.iloc[:, 0].to_numpy()):
                return None
            whole = native.to_numpy()
        else:
            return None
        return whole if _kernels_read(whole) else None

    def read(self, first: int, stop: int) -> NDArray[Any]:
        if self._view is not None:
            block = self._view[first:stop]
        elif self._arrays:
            block = np.array([values[first:stop] for values in self._arrays], dtype=np.float64).T
        else:
            rows = self.values[first:stop]
            block = np.empty(rows.shape, order="F")
            for index, column in enumerate(rows.iter_columns()):
                block[:, index] = _column_values(column)
        return block if self._order is None else block[:, self._order]

    def like(self, original: Any, rows: NDArray[Any]) -> Any:
        """`rows`, in this table's column order, as a frame with the type, order and index of `original`."""
        import narwhals.stable.v2 as nw

        names = list(self.names or ())
        if nw.dependencies.is_pandas_dataframe(original):
            return type(original)(rows, index=original.index, columns=names, copy=False)[original.columns]
        frame = nw.from_numpy(rows, schema=list(map(str, names)), backend=self.values.implementation)
        return frame.select(nw.from_native(original).columns).to_native()

    def ordered(self, names: Names) -> Table:
        if names == self.names:
            return self
        table = copy.copy(self)
        table._order = column_order(plain_labels(self.values.columns), names, self.name)
        table.names, table.in_place = names, False
        return table


def refuse_dask_frame(values: Any, name: str) -> None:
    if hasattr(type(values), "to_dask_array"):
        raise TypeError(f"{name} is a Dask series or frame; pass {name}.to_dask_array()")


def open_table(values: Any, name: str) -> Table:
    """Check the kind and dtype of `values` without reading its rows."""
    if not isinstance(values, np.ndarray | list | tuple):
        import narwhals.stable.v2 as nw

        refuse_dask_frame(values, name)
        wrapped = nw.from_native(values, allow_series=True, pass_through=True)
        if isinstance(wrapped, nw.DataFrame):
            return FrameTable(wrapped, name)
        if isinstance(wrapped, nw.LazyFrame):
            raise TypeError(f"{name} is a lazy frame; collect it, or pass an iterator of its batches")
        if isinstance(wrapped, nw.Series):
            table = FrameTable(wrapped.alias(name).to_frame(), name)
            table.shape = table.shape[:1]
            return table
        if hasattr(values, "nnz"):
            raise TypeError(f"{name} is sparse, which is not supported; pass dense chunks")

    sliceable = all(hasattr(values, attribute) for attribute in ("shape", "dtype", "__getitem__"))
    if any(map(is_labelled_vector, item_types(values))):
        return SeriesRows(values, name)
    if not sliceable or isinstance(values, np.ndarray):
        values = as_array(values, name)
    if isinstance(values.dtype, np.dtype):
        check_real_dtype(values.dtype, name)
    if any(length is None or math.isnan(length) for length in values.shape):
        raise ValueError(
            f"{name} has the unknown shape {values.shape}; for a Dask array, call compute_chunk_sizes() first"
        )
    chunks = getattr(values, "chunks", None)
    return ChunkedTable(values, name) if isinstance(chunks, tuple) and chunks else Table(values, name)


def _open_vectors(values: Any, name: str) -> Table:
    return open_table([values] if is_labelled_vector(type(values)) else values, name)


def has_labels(values: Any, name: str) -> bool:
    """Whether a vector, or a stack of vectors, names its entries."""
    return not is_plain(values) and isinstance(_open_vectors(values, name), FrameTable | SeriesRows)


def matched_by_name(values: Any, name: str, columns: Columns | None) -> FloatArray:
    """A small labelled vector, or a stack of them, as an array in the order of `columns`."""
    table = _open_vectors(values, name)
    if columns and columns.names:
        table = table.ordered(columns.names)
    return np.array(table.read(0, table.shape[0]), dtype=np.float64, order="C").reshape(np.shape(values))
