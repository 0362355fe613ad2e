"""Dates and durations as numbers. Whatever their storage, the unit is the day, and dates count from 1970."""

import datetime
import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._arguments import FloatArray

TIME_TYPES = (datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64)
PER_DAY = {"s": 86_400.0, "ms": 86_400e3, "us": 86_400e6, "ns": 86_400e9}

_DAY = datetime.timedelta(days=1)
_EPOCH = datetime.datetime(1970, 1, 1)


def array_in_days(values: NDArray[Any]) -> FloatArray:
    """Of datetime64 or timedelta64. NaT becomes NaN."""
    if (unit := np.datetime_data(values.dtype)) not in [(name, 1) for name in PER_DAY]:
        values, unit = values.astype(f"{values.dtype.kind}8[s]"), ("s", 1)
    days: FloatArray = values.astype(np.int64) / PER_DAY[unit[0]]
    days[np.isnat(values)] = np.nan
    return days


def in_days(value: Any) -> Any:
    """One date, time of day or duration. Anything else stays as it is."""
    if isinstance(value, np.datetime64 | np.timedelta64):
        return array_in_days(np.array([value])).item()
    if isinstance(value, datetime.datetime):
        return (value - (_EPOCH if value.tzinfo is None else _EPOCH.replace(tzinfo=datetime.UTC))) / _DAY
    if isinstance(value, datetime.date):
        return (value - _EPOCH.date()) / _DAY
    if isinstance(value, datetime.time):
        return in_days(datetime.datetime.combine(_EPOCH, value, tzinfo=None))
    return value / _DAY if isinstance(value, datetime.timedelta) else value


def times_in_days(values: Any) -> Any:
    """A small argument, such as bounds or a grid, with its dates and durations as numbers."""
    try:
        array = np.asarray(values)
    except ValueError:  # ragged, which the caller's own check explains
        return values
    if array.dtype.kind == "U" and all(re.match(r"\d{4}-\d\d-\d\d", text) for text in array.flat):
        array = array.astype("datetime64[us]")
    if array.dtype.kind in "mM":
        return array_in_days(array.reshape(-1)).reshape(array.shape)
    return np.frompyfunc(in_days, 1, 1)(array) if array.dtype.kind == "O" else values


def from_days(days: FloatArray, dtype: str) -> NDArray[Any]:
    """As "datetime64" or "timedelta64", to the microsecond."""
    times: NDArray[Any] = np.round(days * PER_DAY["us"]).astype(np.int64).astype(f"{dtype}[us]")
    return times
