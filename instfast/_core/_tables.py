"""One array, sliceable or data frame, read in place where the kernels can and in blocks otherwise."""

from collections import Counter
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ._arguments import as_float64, check_real_dtype

_KERNEL_DTYPES = (np.dtype(np.float64), np.dtype(np.float32))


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


class Table:
    """Rows of an array, or of anything with a shape that slices into arrays (HDF5, Zarr)."""

    def __init__(self, values: Any, name: str) -> None:
        self.name = name
        self.values = values
        self.shape: tuple[int, ...] = tuple(values.shape)
        self.names: tuple[Hashable, ...] | None = None
        self.in_place = type(values) is np.ndarray and _kernels_read(values)

    def read(self, first: int, stop: int) -> NDArray[Any]:
        """Rows first .. stop as float32 or float64. Masked values become NaN."""
        block = self.values[first:stop]
        if isinstance(block, np.ma.MaskedArray) and block.mask.any():
            return np.where(block.mask, np.nan, as_float64(block.data, self.name))
        array = np.asarray(block)
        return array if _kernels_read(array) else as_float64(array, self.name)

    def ordered(self, names: tuple[Hashable, ...]) -> "Table":
        """The same rows with columns in the order of `names`; a table without names is taken as it is."""
        return self


class FrameTable(Table):
    """Rows of a pandas, Polars or Arrow frame. Missing values become NaN."""

    def __init__(self, frame: Any, name: str) -> None:
        import narwhals.stable.v2 as nw

        super().__init__(frame, name)
        self.names = tuple(
            label.item() if isinstance(label, np.generic) else label for label in frame.columns
        )
        schema = frame.schema
        for label, dtype in schema.items():
            if not (dtype.is_numeric() or dtype == nw.Boolean) and self.shape[0]:
                native = frame.get_column(label).to_native()
                if getattr(getattr(native, "dtype", None), "kind", "") == "c":
                    raise ValueError(f"Complex data not supported: column {label!r} of {name} is complex")
                raise ValueError(f"column {label!r} of {name} must hold real numbers, but has type {dtype}")
        self._view = self._whole_view() if all(dtype.is_float() for dtype in schema.values()) else None
        self.in_place = self._view is not None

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
        import narwhals.stable.v2 as nw

        if self._view is not None:
            return self._view[first:stop]
        rows = self.values[first:stop]
        block = np.empty(rows.shape, order="F")
        for index, column in enumerate(rows.iter_columns()):
            values = column.to_numpy()
            block[:, index] = column.cast(nw.Float64).to_numpy() if values.dtype.kind == "O" else values
        return block

    def like(self, original: Any, rows: NDArray[Any]) -> Any:
        """`rows`, in this table's column order, as a frame with the type, order and index of `original`."""
        import narwhals.stable.v2 as nw

        names = list(self.names or ())
        if nw.dependencies.is_pandas_dataframe(original):
            return type(original)(rows, index=original.index, columns=names, copy=False)[original.columns]
        frame = nw.from_numpy(rows, schema=list(map(str, names)), backend=self.values.implementation)
        return frame.select(nw.from_native(original).columns).to_native()

    def ordered(self, names: tuple[Hashable, ...]) -> Table:
        if names == self.names:
            return self
        expected, present = Counter(names), Counter(self.names)
        if expected != present:
            raise ValueError(
                f"the columns of {self.name} differ from those seen before: "
                f"missing {list(expected - present)}, unexpected {list(present - expected)}"
            )
        return FrameTable(self.values[:, [(self.names or ()).index(name) for name in names]], self.name)


def open_table(values: Any, name: str) -> Table:
    """Check the kind and dtype of `values` without reading its rows."""
    if not isinstance(values, np.ndarray | list | tuple):
        if hasattr(values, "nnz"):
            raise TypeError(f"{name} is sparse, which is not supported; pass dense chunks")
        import narwhals.stable.v2 as nw

        wrapped = nw.from_native(values, allow_series=True, pass_through=True)
        if isinstance(wrapped, nw.DataFrame):
            return FrameTable(wrapped, name)
        if isinstance(wrapped, nw.LazyFrame):
            raise TypeError(f"{name} is a lazy frame; collect it, or pass an iterator of its batches")
        if isinstance(wrapped, nw.Series):
            table = FrameTable(wrapped.alias(name).to_frame(), name)
            table.shape = table.shape[:1]
            return table

    sliceable = all(hasattr(values, attribute) for attribute in ("shape", "dtype", "__getitem__"))
    if not sliceable or (isinstance(values, np.ndarray) and not isinstance(values, np.ma.MaskedArray)):
        try:
            values = np.asarray(values)
        except ValueError as error:
            raise ValueError(f"{name} is not a rectangular array: {error}") from None
    if isinstance(values.dtype, np.dtype):
        check_real_dtype(values.dtype, name)
    return Table(values, name)
