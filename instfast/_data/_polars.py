"""Polars' frames and series."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from .._core import PER_DAY
from ._columns import (
    CATEGORIES,
    DATES,
    DURATIONS,
    NUMBERS,
    OTHER,
    TEXT,
    ZONED_DATES,
    ArrayColumn,
    BufferColumn,
    Column,
    Factorised,
    factorise_array,
    kept_apart,
)
from ._frames import SMALL_FRAME, Frame
from ._keys import Keys, Texts, keys_of_numbers, with_gaps
from ._names import Names
from ._tables import ArrayTable, Table, is_plain

_FLOATS = {pl.Float64, pl.Float32}
_INTEGERS = {pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64}
_KINDS = {
    pl.Boolean: NUMBERS,
    pl.Null: NUMBERS,
    pl.String: TEXT,
    pl.Categorical: CATEGORIES,
    pl.Enum: CATEGORIES,
    pl.Date: DATES,
    pl.Datetime: DATES,
    pl.Duration: DURATIONS,
    pl.Time: DURATIONS,
}


def _hashable(value: Any) -> Any:
    if isinstance(value, list | dict):
        return tuple(map(_hashable, value.values() if isinstance(value, dict) else value))
    return value


def _texts(series: Any) -> Texts:
    """Polars shows its buffers only through pyarrow, which may be absent."""
    offsets = np.zeros(len(series) + 1, np.int64)
    np.cumsum(series.str.len_bytes().to_numpy(), dtype=np.int64, out=offsets[1:])
    return Texts(np.frombuffer(series.str.join("").cast(pl.Binary).item(), np.uint8), offsets)


class _PolarsColumn(Column):
    def __init__(self, series: Any) -> None:
        self._series, self.shape, dtype = series, (len(series),), series.dtype
        self._type = dtype.base_type()
        self.kind = NUMBERS if dtype.is_numeric() else _KINDS.get(self._type, OTHER)
        if getattr(dtype, "time_zone", None):
            self.kind = ZONED_DATES
        self._is_converted()

    def read(self, first: int, stop: int) -> Any:
        series = self._series.slice(first, stop - first)
        if self._type in _FLOATS:
            return series.to_numpy()
        if self.kind == NUMBERS:
            return series.cast(pl.Float64).to_numpy()
        per_day = 1 if self._type == pl.Date else PER_DAY[getattr(series.dtype, "time_unit", "ns")]
        return series.to_physical().cast(pl.Float64).to_numpy() / per_day

    def factorise(self, first: int, stop: int) -> Factorised:
        series = self._series.slice(first, stop - first)
        if self._type == pl.Boolean and not series.null_count():
            return factorise_array(series.to_numpy())
        if series.dtype.is_nested():
            return factorise_array(np.fromiter(map(_hashable, series.to_list()), object, len(series)))
        levels = series.drop_nulls().unique(maintain_order=True)
        if not len(levels):
            return [], np.full(len(series), -1)
        if self.kind == TEXT:
            indices = series.cast(pl.Enum(levels)).to_physical()
        else:
            indices = series.to_physical().replace_strict(
                levels.to_physical(), np.arange(len(levels)), default=None
            )
        listed = levels.to_list()
        if self._type == pl.Time or getattr(series.dtype, "time_unit", None) == "ns":
            listed = kept_apart(listed, levels.to_physical().to_list())
        return listed, indices.cast(pl.Int64).fill_null(-1).to_numpy()

    def keys(self, first: int, stop: int) -> Keys | None:
        series = self._series.slice(first, stop - first)
        present = series.drop_nulls()
        if self.kind in (TEXT, CATEGORIES):
            keys: Keys | None = Keys(_texts(present.cast(pl.String)))
        elif self._type in _FLOATS | _INTEGERS:
            keys = keys_of_numbers(present.to_numpy())
        else:
            return None
        return with_gaps(keys, series.is_not_null().to_numpy()) if series.null_count() else keys

    def declared(self) -> list[Any]:
        return self._series.dtype.categories.to_list() if self._type == pl.Enum else []


def polars_column(series: Any) -> Column:
    kind = series.dtype.base_type()
    if (kind in _FLOATS or kind in _INTEGERS) and not series.null_count():
        return BufferColumn([chunk.to_numpy() for chunk in series.get_chunks() or [series]])
    return ArrayColumn(series.to_numpy()) if kind == pl.Object else _PolarsColumn(series)


class PolarsFrame(Frame):
    def __init__(self, frame: Any) -> None:
        super().__init__(frame, frame.columns, len(frame))

    def column(self, name: Hashable) -> Column:
        return polars_column(self.native.get_column(name))

    def matrix(self) -> Table | None:
        if not self.n_rows or {dtype.base_type() for dtype in self.native.dtypes} not in (
            {pl.Float64},
            {pl.Float32},
        ):
            return None
        try:
            whole = self.native.to_numpy(allow_copy=self.n_rows * len(self.names) <= SMALL_FRAME)
        except RuntimeError:
            return None
        return ArrayTable(whole, "X") if is_plain(whole) else None

    def like(self, rows: NDArray[Any], names: Names) -> Any:
        return pl.DataFrame(self._in_own_order(rows, names))

    def like_column(self, values: NDArray[Any], name: str) -> Any:
        return pl.Series(name, values)
