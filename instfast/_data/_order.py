"""Whether the dates in a pandas index say that the rows are out of order."""

from typing import Any

import numpy as np

from .._core import warn
from .._data import Batch, DataWarning, RowSource

_NEVER = np.iinfo(np.int64).min  # also NaT


def _dates_of(index: Any) -> Any:
    levels = range(0 if index is None else index.nlevels)
    types = (index.dtype if index.nlevels == 1 else index.levels[level].dtype for level in levels)
    dated = [level for level, own in enumerate(types) if own.kind == "M" or own.name.startswith("period")]
    return index.get_level_values(dated[0]) if len(dated) == 1 else None


class DateOrder:
    """Warns once if a series goes back in time, since its rows would learn from their future."""

    def __init__(self, source: RowSource) -> None:
        dates = _dates_of(source.index)
        is_doubtful = hasattr(dates, "asi8") and not dates.is_monotonic_increasing
        self._dates, self._latest = dates if is_doubtful else None, np.empty(0, np.int64)

    def check(self, batch: Batch) -> None:
        if self._dates is None:
            return
        times = self._dates.asi8[batch.first_row :][: len(batch.X)]
        series = np.zeros(len(times), np.intp) if batch.groups is None else batch.groups.astype(np.intp)
        rows = np.flatnonzero(times != _NEVER)
        if not len(rows):
            return
        rows = rows[np.argsort(series[rows], kind="stable")]
        times, series = times[rows], series[rows]
        self._latest = np.r_[self._latest, np.full(max(series[-1] + 1 - len(self._latest), 0), _NEVER)]
        is_first = np.diff(series, prepend=-1) != 0
        goes_back = times < np.where(is_first, self._latest[series], np.roll(times, 1))
        is_last = np.roll(is_first, -1)
        self._latest[series[is_last]] = times[is_last]
        if goes_back.any():
            row = batch.first_row + int(rows[goes_back].min())
            date, self._dates = self._dates[row], None
            warn(
                f"the index goes back in time at row {row}, to {date}. Rows are taken in the order given, so "
                "these learn from their future. Sort them with sort_index(), or pass by if they are several "
                "series. If the order is right, drop the index.",
                DataWarning,
            )
