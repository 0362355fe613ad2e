"""The horizontal axis of a plot with a point for each row."""

import sys
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from .._core import FloatArray
from ._axes import literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def _index_values(index: Any) -> NDArray[Any]:
    """The values of a pandas index. Dates of any kind become NumPy's, in UTC."""
    pd = sys.modules["pandas"]
    if isinstance(index, pd.PeriodIndex):
        index = index.to_timestamp()
    elif index.dtype.kind == "M" or index.inferred_type in ("date", "datetime"):
        index = pd.DatetimeIndex(pd.to_datetime(index, utc=True, errors="coerce")).tz_convert(None)
    return np.asarray(index)


def times_of(index: Any, rows: Any) -> tuple[NDArray[Any], str]:
    """An index or array of ascending numbers or dates and its name, or else the `rows`, or so many."""
    if index is not None and getattr(index, "is_monotonic_increasing", True):
        times = index if isinstance(index, np.ndarray) else _index_values(index)
        name = getattr(index, "name", None)
        # Categories may ascend in an order of their own.
        if times.dtype.kind in "fiumM" and np.isfinite(times).all() and (times[:-1] <= times[1:]).all():
            if times.dtype.kind == "m":
                return times / np.timedelta64(1, "s"), "time (s)"
            unnamed = "time" if times.dtype.kind in "fM" else "row"
            return times, unnamed if name is None else literal(name)
    return np.asarray(np.arange(rows) if isinstance(rows, int) else rows, np.float64), "row"


def set_time_axis(ax: "Axes", times: NDArray[Any], label: str) -> FloatArray:
    """Returns the times in the axis's own numbers."""
    from matplotlib import dates

    ax.set_xlabel(label)
    if times.dtype.kind == "M":
        ax.xaxis_date()
        calendar: Any = dates
        ax.xaxis.set_major_formatter(calendar.ConciseDateFormatter(ax.xaxis.get_major_locator()))
        times = calendar.date2num(times)
    return np.asarray(times, dtype=np.float64)
