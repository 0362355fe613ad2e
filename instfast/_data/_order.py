"""Whether the dates in a pandas index say that rows are out of order, or have been seen before."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._core import warn
from ._batch import Batch
from ._suspects import DataWarning
from ._vectors import dates_of

_NEVER = np.iinfo(np.int64).min  # also NaT


class Latest(NamedTuple):
    """What one call hands on to the next."""

    clock: str  # only dates on the same one can be compared
    dates: NDArray[np.int64]  # the last of each series, by its code
    has_ties: bool  # whether a series has had two rows of one date, after which another proves nothing

    def of_series(self, code: int) -> "Latest":
        return self._replace(dates=self.dates[code : code + 1])


def _clock(dates: Any) -> str:
    return dates.dtype.name if dates.dtype.kind != "M" else "local" if dates.tz is None else "UTC"


class DateOrder:
    """Follows the batches of one call. `finished` warns, so that a call that fails does not."""

    def __init__(self, index: Any, before: Latest | None) -> None:
        self._dates, self._latest = dates_of(index), before
        self._doubt: str | None = None
        if self._dates is not None:
            if before is None or before.clock != _clock(self._dates):
                self._latest = before = Latest(_clock(self._dates), np.empty(0, np.int64), False)
            self._before = before

    def _counts(self, rows: Any) -> NDArray[np.int64]:
        """Microseconds, or periods."""
        counts: NDArray[np.int64] = self._dates.asi8[rows]
        if self._dates.dtype.kind == "M" and self._dates.unit != "us":
            return counts.view(f"M8[{self._dates.unit}]").astype("M8[us]").view(np.int64)
        return counts

    def check(self, batch: Batch) -> None:
        if self._dates is None:
            return
        assert self._latest is not None
        first, stop = batch.row(0), batch.row(len(batch.X) - 1) + 1
        if batch.groups is None and self._dates.is_monotonic_increasing:  # so the ends tell all
            rows = np.array([first, stop - 1][: stop - first])
            series, has_ties = np.zeros(len(rows), np.intp), not self._dates.is_unique
        else:
            rows = batch.input_rows if isinstance(batch.input_rows, np.ndarray) else np.arange(first, stop)
            series, has_ties = np.zeros(len(rows), np.intp) if batch.groups is None else batch.groups, False
            order = np.argsort(series.astype(np.min_scalar_type(series.max())), kind="stable")
            order = order[self._dates.asi8[rows[order]] != _NEVER]
            rows, series = rows[order], series[order]
        if not len(rows):
            return
        times, starts = self._counts(rows), np.flatnonzero(np.diff(series, prepend=-1))
        own, known = series[starts], self._latest.dates
        latest = np.r_[known, np.full(max(int(own[-1]) + 1 - len(known), 0), _NEVER)]
        previous = np.roll(times, 1)
        previous[starts] = latest[own]
        self._judge(rows, times, previous, starts[own < len(self._before.dates)], series)
        latest[own] = times[np.r_[starts[1:], len(rows)] - 1]
        has_ties |= self._latest.has_ties or bool((times == previous).any())
        self._latest = Latest(self._latest.clock, latest, has_ties)

    def _judge(self, rows: Any, times: Any, previous: Any, resumed: Any, series: Any) -> None:
        """`resumed` are the places at which a series of the earlier calls starts in this batch."""
        if self._doubt is not None:
            return
        resumed = resumed[previous[resumed] == self._before.dates[series[resumed]]]
        is_old = np.less if self._before.has_ties else np.less_equal
        if len(again := resumed[is_old(times[resumed], previous[resumed])]):
            row = int(rows[again].min())
            self._doubt = (
                f"row {row} has the date {self._dates[row]}, which the earlier calls had already reached. If "
                "these rows were given before, they now count twice, and their results have seen the future. "
                "Pass only the new rows, or start afresh. If they are new, drop the index."
            )
        elif (goes_back := times < previous).any():
            row = int(rows[goes_back].min())
            self._doubt = (
                f"the index goes back in time at row {row}, to {self._dates[row]}. Rows are taken in the "
                "order given, so these learn from their future. Sort them with sort_index(), or pass by if "
                "they are several series. If the order is right, drop the index."
            )

    def finished(self) -> Latest | None:
        if self._doubt is not None:
            warn(self._doubt, DataWarning)
        return self._latest
