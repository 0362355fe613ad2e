"""One call of the window kernels: the rows that windows still reach, and a wave of new ones."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._core import FloatArray, isa_code
from .._data import ColumnList
from .._native import windows
from ._window import ROWS, Window

Integers = NDArray[np.int64]


class Wave(NamedTuple):
    """Consecutive rows, whose columns are those of X, then y if there is one, and then the weights."""

    values: Any  # a ColumnList or a matrix
    times: FloatArray | None
    series: NDArray[Any] | None  # each row's code
    numbers: range | Integers  # in the input

    def copy(self) -> "Wave":
        times, series = (None if v is None else np.array(v) for v in (self.times, self.series))
        return Wave(np.asarray(self.values, np.float64), times, series, self.numbers)


def joined_waves(waves: list[Wave]) -> Wave:
    if len(waves) == 1:
        return waves[0]
    values, times, series = (
        None if parts[0] is None else np.concatenate(parts) for parts in list(zip(*waves, strict=True))[:3]
    )
    numbers = [wave.numbers for wave in waves]
    whole = range(numbers[0][0], numbers[-1][-1] + 1)
    is_whole = len(whole) == sum(map(len, numbers))
    return Wave(values, times, series, whole if is_whole else np.concatenate([*map(as_integers, numbers)]))


def as_integers(numbers: range | Integers) -> Integers:
    return np.arange(numbers.start, numbers.stop, numbers.step) if isinstance(numbers, range) else numbers


class Trail(NamedTuple):
    """What later windows need of the rows so far.

    It holds each series' last window, one series after another. Where windows never end it holds each one's
    last row, and `seeds` has the summary of the others as of that row's time.
    """

    values: FloatArray
    times: FloatArray | None
    lengths: Integers  # of each series in `values`
    counts: Integers  # of all its rows
    seeds: FloatArray | None

    @classmethod
    def empty(cls, wave: Wave, window: Window) -> "Trail":
        width, none = wave.values.shape[1], np.empty(0, np.int64)
        seeds = None if window.length else np.empty((0, windows.layout(width - 1)[-1]))
        return cls(np.empty((0, width)), None if wave.times is None else np.empty(0), none, none, seeds)

    def last_moments(self) -> tuple[FloatArray, FloatArray] | None:
        """Roughly, the mean and covariance of a single series' last window, if that has weight."""
        d = self.values.shape[1] - 1
        if self.seeds is None:
            rows, weights = self.values[-4096:, :d], self.values[-4096:, d]
            if not weights.any():
                return None
            mean = np.average(rows, 0, weights)
            return mean, np.cov(rows - mean, rowvar=False, bias=True, aweights=weights).reshape(d, d)
        seed, (mean_at, *starts) = self.seeds[0], windows.layout(d)
        lower = np.tril([np.resize(seed[starts[i] : starts[i] + i + 1], d) for i in range(d)])
        return (
            (seed[mean_at : mean_at + d], (lower + np.tril(lower, -1).T) / seed[0]) if seed[0] > 0 else None
        )


def _grown(values: NDArray[Any], length: int) -> NDArray[Any]:
    """A copy, with zeros for the series that are new."""
    grown = np.zeros((length, *values.shape[1:]), values.dtype)
    grown[: len(values)] = values
    return grown


def _first_rows(times: FloatArray, length: float, lengths: Integers) -> Integers:
    """Of each row's window (t − length, t], in its own series."""
    keys: NDArray[Any] = times
    # A time within rounding of the start is on it, as 0.2 is for 0.3 − 0.1. Whole numbers stay exact.
    slack = np.minimum(1e-15 * np.maximum(np.abs(times), length), min(0.25, 1e-3 * length))
    starts: NDArray[Any] = times - length + slack
    if len(lengths) > 1:  # complex numbers sort by their real parts first
        codes = np.repeat(np.arange(len(lengths)), lengths)
        keys, starts = codes + 1j * keys, codes + 1j * starts
    firsts: Integers = np.minimum(np.searchsorted(keys, starts, "right"), np.arange(len(times)))
    return firsts


class Layout:
    """The trail and the wave as the kernels number them: series by series."""

    def __init__(self, trail: Trail, wave: Wave) -> None:
        self.trail, self.wave, n_old = trail, wave, len(trail.values)
        self.added = np.array([len(wave.numbers)])
        self.order: NDArray[np.intp] | None = None  # where each row stands in the trail and then the wave
        self.parts: list[Any] = [trail.values, wave.values]
        self.times = None if trail.times is None else np.concatenate([trail.times, wave.times])
        if wave.series is not None:
            self.added = np.bincount(wave.series, minlength=len(trail.lengths))
            kind = np.min_scalar_type(len(self.added))  # 16 bits sort in linear time
            earlier = np.repeat(np.arange(len(trail.lengths), dtype=kind), trail.lengths)
            self.order = np.argsort(np.concatenate([earlier, wave.series.astype(kind)]), kind="stable")
            values = np.empty((len(self.order), trail.values.shape[1]))
            values[:n_old] = trail.values
            values[n_old:] = wave.values
            self.parts = [values[:0], values.take(self.order, 0)]
            self.times = None if self.times is None else self.times[self.order]
        self.counts = _grown(trail.counts, len(self.added))
        self.lengths = _grown(trail.lengths, len(self.added)) + self.added
        stops = np.cumsum(self.lengths)
        self.series = np.column_stack([stops - self.lengths, stops - self.added, stops]).astype(np.int64)

    def _in_wave(self, places: Any) -> Any:
        return (places if self.order is None else self.order[places]) - len(self.trail.values)

    def require_rising_times(self) -> None:
        if self.times is None:
            return
        falls = np.flatnonzero(self.times[1:] < self.times[:-1]) + 1
        if len(falls := falls[~np.isin(falls, self.series[:, 0])]):
            advice = (
                "within each series" if self.order is not None else "or pass by= if they are several series"
            )
            raise ValueError(
                f"times goes back at row {self.wave.numbers[self._in_wave(falls).min()]}; sort the rows by "
                f"time, {advice}"
            )

    def repeated_row(self) -> int | None:
        """In the wave, one that has the time of its series' last row in the trail, if no other times tie."""
        assert self.times is not None
        starts, resumed, stops = self.series.T
        resumed = resumed[(starts < resumed) & (resumed < stops)]
        if not len(again := resumed[self.times[resumed] == self.times[resumed - 1]]):
            return None
        ties = np.flatnonzero(self.times[1:] == self.times[:-1]) + 1
        return int(self._in_wave(again).min()) if np.isin(ties, np.r_[starts, again]).all() else None

    def chosen(self, every: int) -> Integers:
        """The rows of the wave at which their series' count is a multiple of `every`."""
        counts = (self.counts + self.added) // every - self.counts // every
        owners = np.repeat(np.arange(len(counts)), counts)
        turns = np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]
        places = (self.series[:, 1] + (every - 1 - self.counts % every))[owners] + every * turns
        return np.sort(self._in_wave(places))

    def run(
        self,
        window: Window,
        settings: dict[str, Any],
        targets: Integers | None,
        out: dict[str, NDArray[Any]],
        n_threads: int,
    ) -> Trail | None:
        """Write each new row's result at its target, unless that is −1. None if a sum is not finite."""
        trail, (starts, _, stops) = self.trail, self.series.T
        if targets is not None or self.order is not None:
            targets = np.arange(len(self.wave.numbers)) if targets is None else targets
            targets = np.concatenate([np.full(len(trail.values), -1), targets])
            targets = targets if self.order is None else targets[self.order]
        times = None if window.unit == ROWS else self.times
        lows = (
            _first_rows(times, window.length, self.lengths) if times is not None and window.length else None
        )
        seeds = None if trail.seeds is None else _grown(trail.seeds, len(stops))
        rate = 1 / window.halflife if window.halflife else 0.0
        n_results = len(next(iter(out.values())))
        spans = self.series, seeds, window.n_rows, lows, times, rate
        if not windows.run(
            self.parts[0], self.parts[1], *spans, targets, n_results, out, settings, isa_code(), n_threads
        ):
            return None
        firsts = np.maximum(starts, stops - (window.n_rows or 1) if lows is None else lows[stops - 1])
        lengths = stops - np.minimum(firsts, stops)
        kept: Any = slice(firsts[0], None)
        if self.order is None:
            new = self.wave.values[max(firsts[0] - len(trail.values), 0) :]
            values = np.asarray(new, np.float64) if isinstance(new, ColumnList) else np.array(new)
            if firsts[0] < len(trail.values):
                values = np.concatenate([trail.values[kept], values])
        else:
            kept = np.arange(lengths.sum()) + np.repeat(stops - np.cumsum(lengths), lengths)
            values = self.parts[1][kept]
        times = None if self.times is None else np.array(self.times[kept])
        return Trail(values, times, lengths, self.counts + self.added, seeds)
