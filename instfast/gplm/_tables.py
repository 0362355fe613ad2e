"""Tables whose categorical columns read as codes, and whose unused columns are never touched."""

from collections.abc import Callable, Hashable, Mapping
from numbers import Number
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._core import Columns, FloatArray
from .._core._labels import is_labelled_vector, plain_labels
from .._core._tables import Table, open_table
from ._levels import Levels, factorise, factorise_series, is_missing

Reader = Callable[[int, int], NDArray[Any]]


class Schema(NamedTuple):
    columns: Columns
    categorical: frozenset[int]


class ReaderTable(Table):
    """Rows assembled from one reader per used column. The other columns hold zeros."""

    def __init__(
        self, shape: tuple[int, ...], names: tuple[Hashable, ...] | None, readers: Mapping[int, Reader]
    ):
        self.name, self.shape, self.names, self.in_place = "X", shape, names, False
        self._readers = readers

    def read(self, first: int, stop: int) -> NDArray[Any]:
        if len(self.shape) == 1:
            return self._readers[0](first, stop)
        block = np.zeros((stop - first, self.shape[1]), order="F")
        for index, reader in self._readers.items():
            block[:, index] = reader(first, stop).reshape(-1)
        return block


def as_narwhals(values: Any) -> Any:
    """A narwhals frame or series, or None for anything else."""
    if isinstance(values, np.ndarray | list | tuple):
        return None
    import narwhals.stable.v2 as nw

    wrapped = nw.from_native(values, allow_series=True, pass_through=True)
    return wrapped if isinstance(wrapped, nw.DataFrame | nw.Series) else None


def _frame(values: Any) -> Any:
    wrapped = as_narwhals(values)
    return wrapped if hasattr(wrapped, "columns") else None


def _is_factor(series: Any) -> bool:
    """Numbers stored as objects are not levels: they would silently get a coefficient each."""
    import narwhals.stable.v2 as nw

    if series.dtype != nw.Object:
        return series.dtype in (nw.String, nw.Categorical, nw.Enum)
    values = (value for value in series.to_numpy() if not is_missing(value))
    return any(isinstance(value, bool) or not isinstance(value, Number) for value in values)


def read_schema(X: Any) -> Schema | None:
    """The columns of a frame or matrix, or None if X is neither."""
    if (frame := _frame(X)) is None:
        table = open_table(X, "X")
        is_matrix = len(table.shape) == 2 and table.shape[1] > 0
        return Schema(Columns(table.shape[1], table.names), frozenset()) if is_matrix else None
    names = plain_labels(frame.columns)
    categorical = frozenset(index for index, series in enumerate(frame.iter_columns()) if _is_factor(series))
    return Schema(Columns(len(names), names), categorical) if names else None


def _codes_reader(levels: Levels, values: list[Any], indices: NDArray[Any]) -> Reader:
    codes = levels.lookup(values)
    compact = indices.astype(np.int16)  # there are at most MAX_LEVELS
    return lambda first, stop: codes[compact[first:stop]]


def _series_reader(series: Any, levels: Levels | None) -> Reader:
    if levels is None:
        return open_table(series.to_frame().to_native(), "X").read
    values, indices, declared = factorise_series(series)
    levels.declare(declared)
    return _codes_reader(levels, values, indices)


def open_features(X: Any, columns: Columns, used: list[int], factors: Mapping[int, Levels]) -> Table:
    """X with the model's column positions. A frame needs only the used columns, in any order."""
    frame = _frame(X)
    if frame is None:
        if is_labelled_vector(type(X)):
            raise ValueError("X must be two-dimensional, but is a Series; one row of a frame is X.iloc[[i]]")
        table = open_table(X, "X")
        if not factors or table.shape[1:] != (columns.size,):
            return table
        return _EncodedArray(table if columns.names is None else table.ordered(columns.names), factors)

    names = list(frame.columns)
    if columns.names is None:
        if len(names) != columns.size:
            return ReaderTable(frame.shape, None, {})  # the row source reports the width
        wanted = {index: names[index] for index in used}
    else:
        wanted = {index: columns.names[index] for index in used}
        if missing := [name for name in wanted.values() if name not in names]:
            raise ValueError(f"the columns of X differ from those seen before: missing {missing}")
    if not factors and len(used) == len(names) == columns.size and list(wanted.values()) == names:
        table = open_table(X, "X")
        table.names = columns.names
        return table
    readers = {
        index: _series_reader(frame[:, names.index(name)], factors.get(index))
        for index, name in wanted.items()
    }
    return ReaderTable((len(frame), columns.size), columns.names, readers)


class _EncodedArray(Table):
    def __init__(self, table: Table, factors: Mapping[int, Levels]) -> None:
        self.name, self.shape, self.names, self.in_place = table.name, table.shape, None, False
        self._table, self._factors = table, factors

    def read(self, first: int, stop: int) -> FloatArray:
        block = self._table.read(first, stop).astype(np.float64)
        for index, levels in self._factors.items():
            block[:, index] = levels.encode(block[:, index])
            if max(map(abs, levels.codes), default=0) >= 2**53:
                raise ValueError(f"{levels.label} has codes too large to tell apart as floats; use a frame")
        return block


def open_labels(y: Any, levels: Levels) -> Table:
    """Class labels of any kind, or group labels, as codes."""
    wrapped = as_narwhals(y)
    if wrapped is not None and wrapped.shape[1:] in ((), (1,)):
        return ReaderTable(
            wrapped.shape[:1],
            None,
            {0: _series_reader(wrapped[:, 0] if wrapped.shape[1:] else wrapped, levels)},
        )
    array = np.asarray(y)
    if np.ma.is_masked(y):
        array = np.where(y.mask, np.array(None), array)
    elif array.dtype.kind == "U" and isinstance(y, list | tuple):
        array = np.array(y, dtype=object)  # or a NaN among strings would become the class "nan"
    if array.dtype.kind in "fiubc":
        table = open_table(y, "y")
        return ReaderTable(
            table.shape, None, {0: lambda first, stop: levels.encode(array[first:stop].ravel())}
        )
    return ReaderTable(array.shape, None, {0: _codes_reader(levels, *factorise(array.ravel()))})
