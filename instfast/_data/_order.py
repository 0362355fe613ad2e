"""Whether the dates in a pandas index say that rows are out of order, or have been seen before."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._core import warn
from ._batch import Batch
from ._suspects import DataWarning
from ._vectors import dates_of

_NEVER = np.iinfo(np.int64).min  # also NaT
_PART_ROWS = 1 << 16


class Latest(NamedTuple):
    """What one call hands on to the next."""

    clock: str  # only dates on the same one can be compared
    dates: NDArray[np.int64]  # the last of each series, by its code
    has_ties: bool  # whether one call gave a series two rows of one date, after which a tie proves nothing

    def of_series(self, code: int) -> "Latest":
        return self._replace(dates=self.dates[code : code + 1])


def _clock(dates: Any) -> str:
    return dates.dtype.name if dates.dtype.kind != "M" else "local" if dates.tz is None else "UTC"


def _padded(dates: NDArray[np.int64], length: int) -> NDArray[np.int64]:
    return np.concatenate([dates, np.full(max(length - len(dates), 0), _NEVER)])


def given_again(row: int, date: Any) -> str:
    return (
        f"row {row} has the date {date}, which the earlier calls had already reached. If these rows were "
        "given before, they now count twice, and their results have seen the future. Pass only the new rows, "
        "or start afresh."
    )


class DateOrder:
    """Follows the batches of one call. `finished` warns, so that a call that fails does not.

    Rows that `may_be_late` can have any earlier date than those before them, but still not the last.
    """

    def __init__(self, index: Any, before: Latest | None, *, may_be_late: bool = False) -> None:
        self._dates, self._before = dates_of(index), before
        if self._dates is None:
            return
        self._last: NDArray[np.int64] = np.empty(0, np.int64)  # of each series in this call
        if before is None or before.clock != _clock(self._dates):
            self._before = before = Latest(_clock(self._dates), self._last, False)
        self._has_ties = before.has_ties
        self._may_be_late, self._doubt = may_be_late, ""

    def _counts(self, rows: Any) -> NDArray[np.int64]:
        """Microseconds, or periods."""
        counts: NDArray[np.int64] = self._dates.asi8[rows]
        if self._dates.dtype.kind == "M" and self._dates.unit != "us":
            return counts.view(f"M8[{self._dates.unit}]").astype("M8[us]").view(np.int64)
        return counts

    def check(self, batch: Batch) -> None:
        """A row without its y teaches nothing, so it may come again."""
        if self._dates is None:
            return
        is_sorted = batch.groups is None and self._dates.is_monotonic_increasing
        if is_sorted and (batch.y is None or not np.isnan(batch.y[[0, -1]]).any()):  # the ends tell all
            self._has_ties |= not self._dates.is_unique
            rows = np.unique([batch.row(0), batch.row(len(batch.X) - 1)])
            self._follow(rows, np.zeros(len(rows), np.intp))
            return
        for first in range(0, len(batch.X), _PART_ROWS):
            part = batch.between(first, first + _PART_ROWS)
            numbers = part.input_rows
            rows = numbers if isinstance(numbers, np.ndarray) else part.row(0) + np.arange(len(part.X))
            series = np.zeros(len(rows), np.intp) if part.groups is None else part.groups
            is_dated = self._dates.asi8[rows] != _NEVER
            kept = np.flatnonzero(is_dated if part.y is None else is_dated & ~np.isnan(part.y))
            if len(kept):  # 16 bits sort in linear time
                kept = kept[np.argsort(series[kept].astype(np.min_scalar_type(series.max())), kind="stable")]
                self._follow(rows[kept], series[kept])

    def _follow(self, rows: NDArray[Any], series: NDArray[Any]) -> None:
        """They come series by series."""
        assert self._before is not None
        times, starts = self._counts(rows), np.flatnonzero(np.diff(series, prepend=-1))
        own, previous = series[starts], np.roll(times, 1)
        if own[-1] >= len(self._last):
            self._last = _padded(self._last, max(int(own[-1]) + 1, 2 * len(self._last)))
        previous[starts] = self._last[own]
        self._last[own] = times[np.r_[starts[1:], len(rows)] - 1]
        self._has_ties |= bool((times == previous).any())
        if self._doubt:
            return
        resumed = starts[(previous[starts] == _NEVER) & (own < len(self._before.dates))]
        now, before = times[resumed], self._before.dates[series[resumed]]
        is_old = ((now < before) & (not self._may_be_late)) | ((now == before) & (not self._before.has_ties))
        if is_old.any():
            row = int(rows[resumed[is_old]].min())
            self._doubt = f"{given_again(row, self._dates[row])} If they are new, drop the index."
        elif (goes_back := times < previous).any():
            row = int(rows[goes_back].min())
            self._doubt = (
                f"the index goes back in time at row {row}, to {self._dates[row]}. Rows are taken in the "
                "order given, so these learn from their future. Sort them with sort_index(), or pass by if "
                "they are several series. If the order is right, drop the index."
            )

    def finished(self) -> Latest | None:
        if self._dates is None or self._before is None:
            return self._before
        if self._doubt:
            warn(self._doubt, DataWarning)
        clock, before, _ = self._before
        dates = np.maximum(_padded(before, len(self._last)), _padded(self._last, len(before)))
        return Latest(clock, dates, self._has_ties)
