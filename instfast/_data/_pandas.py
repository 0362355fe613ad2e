"""pandas' frames and series."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .._core import array_in_days, as_float64
from ._columns import (
    CATEGORIES,
    DATES,
    NUMBERS,
    OTHER,
    TEXT,
    ZONED_DATES,
    ArrayColumn,
    Column,
    Factorised,
    occurring,
)
from ._frames import SMALL_FRAME, Frame
from ._keys import Keys, at_indices, with_gaps
from ._names import Names
from ._tables import ArrayTable, Table, is_plain


class _NumpyColumn(ArrayColumn):
    def factorise(self, first: int, stop: int) -> Factorised:
        if self._values.dtype.kind not in "OmM":
            return super().factorise(first, stop)
        indices, levels = pd.factorize(self._values[first:stop])
        return pd.Index(levels, dtype=levels.dtype).tolist(), indices


class _ExtensionColumn(Column):
    def __init__(self, values: Any) -> None:
        self._values, self.shape, dtype = values, (len(values),), values.dtype
        self._is_converted()
        if isinstance(dtype, pd.CategoricalDtype):
            self.kind = CATEGORIES
        elif isinstance(dtype, pd.StringDtype):
            self.kind = TEXT
        elif isinstance(dtype, pd.DatetimeTZDtype):
            self.kind = ZONED_DATES
        elif isinstance(dtype, pd.PeriodDtype):
            self.kind = DATES
        else:
            self.kind = NUMBERS if dtype.kind in "fiub" else OTHER

    def read(self, first: int, stop: int) -> Any:
        values = self._values[first:stop]
        if self.kind == ZONED_DATES:
            return array_in_days(values.tz_convert(None).to_numpy())
        if self.kind == DATES:
            return array_in_days(values.to_timestamp().to_numpy())
        if isinstance(values.dtype, pd.SparseDtype):
            return as_float64(np.asarray(values), "a column")
        return values.to_numpy(np.float64, na_value=np.nan)

    def factorise(self, first: int, stop: int) -> Factorised:
        if self.kind == CATEGORIES:
            categories = self._values.categories
            return occurring(
                self._values.codes[first:stop], len(categories), lambda used: categories[used].tolist()
            )
        indices, levels = self._values[first:stop].factorize()
        return levels.tolist(), indices

    def keys(self, first: int, stop: int) -> Keys | None:
        values = self._values[first:stop]
        if self.kind == CATEGORIES:
            known = values.categories
            used, indices = occurring(
                values.codes, len(known), lambda used: known if len(used) == len(known) else known.take(used)
            )
            return at_indices(pandas_column(used).keys(0, len(used)), indices)
        if self.kind == TEXT and values.dtype.storage != "python":
            from ._arrow import arrow_column

            return arrow_column(values.__arrow_array__()).keys(0, len(values))
        if self.kind == NUMBERS and hasattr(values.dtype, "numpy_dtype"):
            present = values[is_present := ~values.isna()]
            return with_gaps(pandas_column(present).keys(0, len(present)), is_present)
        return super().keys(first, stop)

    def declared(self) -> list[Any]:
        return self._values.categories.tolist() if self.kind == CATEGORIES else []


def pandas_column(values: Any) -> Column:
    """Of a series, an index or an extension array."""
    if isinstance(values.dtype, np.dtype):
        return _NumpyColumn(values.to_numpy())
    array = getattr(values, "array", values)
    if isinstance(values.dtype, pd.ArrowDtype):
        from ._arrow import arrow_column

        return arrow_column(array.__arrow_array__())
    if hasattr(values.dtype, "numpy_dtype") and not array.isna().any():  # nullable, but with no gap
        return _NumpyColumn(array.to_numpy(values.dtype.numpy_dtype))
    return _ExtensionColumn(array)


class PandasFrame(Frame):
    def __init__(self, frame: Any) -> None:
        super().__init__(frame, frame.columns.tolist(), len(frame))
        self.index = frame.index

    def column(self, name: Hashable) -> Column:
        frame = self.native
        return pandas_column(frame[name] if isinstance(name, str) else frame.iloc[:, self.places[name]])

    def matrix(self) -> Table | None:
        frame, dtypes = self.native, set(self.native.dtypes.tolist())
        if not all(
            isinstance(dtype, np.dtype) and dtype.kind in "fiub" and dtype.itemsize <= 8 for dtype in dtypes
        ):
            return None
        if self.n_rows * len(self.names) <= SMALL_FRAME:
            return ArrayTable(frame.to_numpy(np.float32 if dtypes == {np.dtype("f4")} else np.float64), "X")
        head = frame.iloc[:2]  # which tells whether the frame is one block
        if len(dtypes) > 1 or not np.shares_memory(head.to_numpy(), head.iloc[:, 0].to_numpy()):
            return None
        return ArrayTable(whole, "X") if is_plain(whole := frame.to_numpy()) else None

    def like(self, rows: NDArray[Any], names: Names) -> Any:
        own = self.native.columns
        if names == self.names:
            return pd.DataFrame(rows, index=self.index, columns=own, copy=False)
        places = np.array([self.places[name] for name in names])
        return pd.DataFrame(rows, index=self.index, columns=own[places], copy=False).iloc[:, places.argsort()]

    def like_column(self, values: NDArray[Any], name: str) -> Any:
        return pd.Series(values, index=self.index, name=name, copy=False)
