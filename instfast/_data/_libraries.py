"""Which library a frame or a series comes from. Each one's module is imported when it is first met."""

from typing import Any

import numpy as np

from ._columns import Column
from ._frames import Frame, LabelledArray, Records
from ._names import class_of, coordinate_names


def _unwrapped(values: Any, kind: str) -> Any:
    """Narwhals' own objects as native ones, and those of libraries that only it knows as pandas'."""
    if isinstance(values, class_of("narwhals", kind)):
        return values.to_native()
    if type(values).__module__.partition(".")[0] not in ("modin", "cudf"):
        return values
    import narwhals.stable.v2 as nw

    wrapped = nw.from_native(values, allow_series=True, pass_through=True)
    return wrapped.to_pandas() if isinstance(wrapped, getattr(nw, kind)) else values


def open_frame(values: Any) -> Frame | None:
    """None for anything but a table in memory whose columns have names."""
    if isinstance(values, np.ndarray):
        return Records(values) if values.dtype.names and values.ndim == 1 else None
    if isinstance(values, Frame):
        return values
    values = _unwrapped(values, "DataFrame")
    if isinstance(values, class_of("xarray", "Dataset")) and len(values.sizes) == 1:
        values = values.to_dataframe()[list(values.data_vars)]
    if isinstance(values, class_of("pandas", "DataFrame")):
        from ._pandas import PandasFrame

        return PandasFrame(values)
    if isinstance(values, class_of("polars", "DataFrame")):
        from ._polars import PolarsFrame

        return PolarsFrame(values)
    if isinstance(values, (class_of("pyarrow", "Table"), class_of("pyarrow", "RecordBatch"))):
        from ._arrow import ArrowFrame

        return ArrowFrame(values)
    if isinstance(values, class_of("xarray", "DataArray")) and values.ndim == 2:
        names = coordinate_names(values.indexes.get(values.dims[1]))
        return LabelledArray(values, names) if names else None
    return None


def has_one_axis(values: Any) -> bool:
    """A structured array has a second, in its fields. Asking a query for its shape would run it."""
    if isinstance(values, np.ndarray):
        return values.ndim == 1 and not values.dtype.names
    return (
        not isinstance(values, class_of("duckdb", "DuckDBPyRelation"))
        and len(getattr(values, "shape", ())) == 1
    )


def open_series(values: Any) -> Column | None:
    """None for anything but a series of a library of frames."""
    if isinstance(values, np.ndarray):
        return None
    values = _unwrapped(values, "Series")
    pandas_types = class_of("pandas", "Series"), class_of("pandas", "Index")
    if isinstance(values, (*pandas_types, class_of("pandas.api.extensions", "ExtensionArray"))):
        from ._pandas import pandas_column

        return pandas_column(values)
    if isinstance(values, class_of("polars", "Series")):
        from ._polars import polars_column

        return polars_column(values)
    if isinstance(values, (class_of("pyarrow", "Array"), class_of("pyarrow", "ChunkedArray"))):
        from ._arrow import arrow_column

        return arrow_column(values)
    return None
