"""A statistic of the window that ends at each row of a source."""

import copy
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._core import PER_DAY, check_count, resolve_threads, warn
from .._data import (
    DATES,
    DURATIONS,
    NUMBERS,
    ZONED_DATES,
    Batch,
    Clusters,
    ColumnList,
    Columns,
    DataWarning,
    DateOrder,
    RowSource,
    check_missing,
    given_again,
    has_index,
    names_or_labels,
)
from .._native.windows import MAX_COLUMNS, STATISTICS
from ._paths import Paths, clear
from ._spectrum import VALUE_NOISE, rank_threshold
from ._waves import Layout, Trail, Wave, as_integers, joined_waves
from ._window import Window, is_duration
from ._window_state import WindowState

_WAVE_ROWS, _FEWEST_WAVE_ROWS = 1 << 18, 1 << 12
_SMALL, _TINY = 1e-50, 1e-120  # the kernels take sums below 1e-290 to have faded away


class Statistic(NamedTuple):
    name: str  # in STATISTICS
    shapes: Callable[[int], dict[str, tuple[int, ...]]]  # of one result of each kind, for so many columns
    fewest_rows: Callable[[int], int]  # that it needs to mean anything
    centres: bool = True
    ddof: float = 0
    ridge: float = 0
    keeps_gaps: bool = True  # whether a dropped row has a result, if every row has


class Followed(NamedTuple):
    arrays: dict[str, NDArray[Any]]
    rows: range | NDArray[np.int64]
    index: Any
    by: Any
    state: WindowState


def _window_of(state: WindowState, window: Any, halflife: Any, has_numeric_times: bool) -> Window:
    asked = Window.checked(window, halflife, has_numeric_times)
    if state._window is None:
        return asked
    if (window is not None or halflife is not None) and asked != state._window:
        raise ValueError(f"state was made with {state._window}, so it cannot go on with {asked}")
    return state._window


def _in_own_unit(times: NDArray[Any], kind: str | None) -> NDArray[Any]:
    """Days hold microseconds for 89 years on either side of 1970. Beyond, they are rounded to ten."""
    if kind == NUMBERS:
        return times
    counts: NDArray[Any] = np.round(times * PER_DAY["us"])
    far = np.abs(times) >= 2**15
    counts[far] = np.round(counts[far], -1)
    return counts


class _AllLabels:
    """The time and the series of every row, since one that is dropped keeps its place among the results."""

    def __init__(self) -> None:
        self._parts: dict[str, list[NDArray[Any]]] = {"times": [np.empty(0)], "series": [np.empty(0)]}

    def __call__(self, batch: Batch) -> None:
        for name, values in (("times", batch.times), ("series", batch.groups)):
            if values is not None:
                self._parts[name].append(np.array(values))

    def joined(self, name: str, time_kind: str | None) -> NDArray[Any]:
        values = np.concatenate(self._parts.pop(name))
        return (
            _in_own_unit(values, time_kind)
            if name == "times"
            else np.nan_to_num(values, nan=-1).astype(np.int64)
        )


def _wave_of(batch: Batch, time_kind: str | None) -> Wave:
    X, count = batch.X, len(batch.X)
    weight = np.broadcast_to(1.0, count) if batch.weight is None else batch.weight
    columns = [
        *(X.arrays if isinstance(X, ColumnList) else X.T),
        *([] if batch.y is None else [batch.y]),
        weight,
    ]
    times = None if batch.times is None else np.asarray(batch.times, np.float64)
    if times is not None:
        if not np.isfinite(times).all():
            batch.require_finite()
        times = _in_own_unit(times, time_kind)
    numbers = (
        range(batch.first_row, batch.first_row + count) if batch.input_rows is None else batch.input_rows
    )
    return Wave(ColumnList(columns), times, batch.groups, numbers)


def _size_of(column: NDArray[Any]) -> float:
    """The largest magnitude, unless a sample shows that it is not small."""
    if (size := float(np.abs(column[:: len(column) // 32 + 1], dtype=np.float64).max())) > _SMALL:
        return size
    return max(float(column.max()), -float(column.min()))


def _require_no_underflow(sizes: list[float], columns: Columns) -> None:
    """Of the largest magnitudes so far, with the weights' last."""
    weight = min(sizes[-1] or 1, 1)
    names = [*(f"column {columns.label(place)}" for place in range(columns.size)), "y"]
    small = [name for name, size in zip(names, sizes[:-1], strict=False) if 0 < size < _TINY / weight**0.5]
    if weight < _TINY or small:
        what = "sample_weight" if weight < _SMALL else small[0]
        raise ValueError(
            f"the values of {what} are too small: weighted squares underflow float64. Rescale them."
        )


class _Walk:
    def __init__(
        self, statistic: Statistic, source: RowSource, state: WindowState, min_rows: int | None, every: int
    ) -> None:
        assert source.columns is not None
        assert state._window is not None
        self._statistic, self._source, self._every = statistic, source, every
        self.state, self._window = state, state._window
        self._is_resuming = state._time_kind in (DATES, ZONED_DATES)  # until the first wave
        self.keeps_gaps = statistic.keeps_gaps and every == 1
        if (d := source.columns.size) > MAX_COLUMNS:
            raise ValueError(
                f"windows take up to {MAX_COLUMNS} columns, got {d}. Rows are samples: X may be transposed."
            )
        n_rows = self._window.n_rows
        if min_rows is not None and n_rows and min_rows > n_rows:
            raise ValueError(f"min_rows is {min_rows}, which a window of {n_rows} rows never has")
        self._settings = {
            "statistic": STATISTICS[statistic.name],
            "centres": statistic.centres,
            "min_rows": min_rows or min(statistic.fewest_rows(d), n_rows or sys.maxsize),
            "min_reach": 0 if min_rows else n_rows,
            "ddof": statistic.ddof,
            "ridge": statistic.ridge,
            # A pivot of Cholesky's method errs by more than an eigenvalue does.
            "threshold": rank_threshold(d) * (1 if statistic.name == "spectrum" else 16),
            "value_noise": VALUE_NOISE,
        }

    def n_results(self) -> int | None:
        source, trail = self._source, self.state._trail
        if self.keeps_gaps:
            return source.n_input_rows
        if source.n_rows is None or source.clusters is not None:
            return None
        before = 0 if trail is None else int(trail.counts[0])
        return (before + source.n_rows) // self._every - before // self._every

    def _require_like_before(self, batch: Batch, wave: Wave) -> None:
        state, is_regression = self.state, self._statistic.name == "regression"
        if is_regression and batch.y is None:
            raise ValueError("regression needs y: its values, the name of its column, or a 'y' in each chunk")
        if state._trail is None:
            self._window.require_times(None if wave.times is None else self._source.time_kind)
            state._trail, state._time_kind = Trail.empty(wave, self._window), self._source.time_kind
            state._series = None if wave.series is None else {}
        had = state._trail.values.shape[1] > batch.columns.size + 1, state._trail.times, state._series
        for name, before, now in zip(
            ("y", "times", "by"), had, (batch.y, wave.times, wave.series), strict=True
        ):
            if (before is None or before is False) != (now is None):
                raise ValueError(
                    f"the earlier rows had {name}, but these have none"
                    if now is None
                    else f"these rows have {name}, but the earlier ones had none"
                )

    def waves(self, order: DateOrder) -> Iterator[tuple[Wave, Batch | None]]:
        """Each is longer than the trail, which it must read too. One that is read in place has its batch."""
        assert self._source.columns is not None
        waiting: list[Wave] = []
        n_waiting, n_rows = 0, max(_WAVE_ROWS, 2 * self._window.n_rows)
        for whole in self._source:
            order.check(whole)
            for batch in whole.parts(n_rows * self._source.columns.size):
                self._require_like_before(batch, wave := _wave_of(batch, self._source.time_kind))
                found = [*map(_size_of, wave.values.arrays)]
                self.state._sizes = [*map(max, found, self.state._sizes or found)]
                assert self.state._trail is not None
                needed = max(len(self.state._trail.values), _FEWEST_WAVE_ROWS)
                is_last = batch.first_row + len(batch.X) == self._source.n_rows
                if not waiting and (is_last or len(batch.X) >= needed):
                    yield wave, batch
                    continue
                waiting.append(wave.copy())
                if not np.isfinite(waiting[-1].values).all():
                    batch.require_finite()
                if (n_waiting := n_waiting + len(batch.X)) >= needed:
                    yield joined_waves(waiting), None
                    waiting, n_waiting = [], 0
        if waiting:
            yield joined_waves(waiting), None

    def take(self, wave: Wave, batch: Batch | None, paths: Paths, n_threads: int) -> None:
        assert self.state._trail is not None
        layout, count = Layout(self.state._trail, wave), len(wave.numbers)
        layout.require_rising_times()
        if self._is_resuming and (place := layout.repeated_row()) is not None:
            assert wave.times is not None
            date = _as_times(wave.times[place : place + 1], self._source.time_kind)[0]
            warn(given_again(wave.numbers[place], date), DataWarning)
        self._is_resuming = False
        self._window.require_resolution(wave.times)
        chosen: Any = slice(None)  # the rows of the wave that have a result
        places: Any = slice(None)  # of those results
        targets = None
        if self._every > 1:
            chosen, targets = layout.chosen(self._every), np.full(count, -1)
            targets[chosen] = np.arange(count := len(chosen))
        elif self.keeps_gaps and wave.numbers[-1] + 1 - paths.length > count:
            places = targets = as_integers(wave.numbers) - paths.length
            count = int(targets[-1]) + 1
        out = paths.room(count)
        if not isinstance(places, slice):
            gaps = np.ones(count, bool)
            gaps[places] = False
            clear(out, gaps)
        for name, values in (("rows", wave.numbers), ("times", wave.times), ("series", wave.series)):
            if name in out:
                out.pop(name)[places] = (as_integers(values) if isinstance(values, range) else values)[chosen]  # type: ignore[index]
        if (trail := layout.run(self._window, self._settings, targets, out, n_threads)) is None:
            if batch is not None:
                batch.require_finite()
            raise ValueError("the values are too large: their squares overflow float64. Rescale the data.")
        self.state._trail = trail


def _as_times(times: NDArray[Any], kind: str | None) -> NDArray[Any]:
    if kind == NUMBERS:
        return times
    counts = np.where(np.isnan(times), -(2.0**63), times).astype(np.int64)  # the least is NaT
    return counts.view("m8[us]" if kind == DURATIONS else "M8[us]")


def _labels_of(codes: dict[Any, int], series: NDArray[Any]) -> NDArray[Any]:
    """None where the label is missing."""
    return np.fromiter([*codes, None], object, len(codes) + 1).take(series)


def follow(
    statistic: Statistic,
    X: Any,
    y: Any = None,
    *,
    window: Any,
    halflife: Any,
    times: Any,
    by: Any = None,
    sample_weight: Any,
    min_rows: int | None,
    every: int,
    missing: str,
    state: WindowState | None,
    out: Any = None,
    n_threads: int | None,
    progress: bool,
) -> Followed:
    if not isinstance(state, WindowState | None):
        raise TypeError(
            f"state must be the .state of an earlier result over windows, got {type(state).__name__}"
        )
    state = copy.copy(given := state or WindowState())
    every, threads = min(check_count(every, "every"), 2**61), resolve_threads(n_threads)
    min_rows = None if min_rows is None else check_count(min_rows, "min_rows")
    by = names_or_labels(by, X)
    index = X.index if has_index(X) else None
    wants_dates = is_duration(window) or is_duration(halflife) or state._time_kind not in (None, NUMBERS)
    if by_index := times is None and wants_dates and index is not None and index.dtype.kind in "mM":
        times = index
    roles = (
        "sample_weight",
        "times",
        *{"regression": ["y", "groups"], "spectrum": []}.get(statistic.name, ["groups"]),
    )
    labels = _AllLabels() if missing == "drop" and every == 1 and statistic.keeps_gaps else None
    source = RowSource(
        X,
        y,
        sample_weight,
        by,
        row_times=times,
        columns=state._columns,
        missing=check_missing(missing),
        roles=roles,
        vectors=True,
        times=False,
        groups_name="by",
        clusters=None if state._series is None else Clusters("by", state._series),
        time_kind=state._time_kind,
        before_dropping=labels,
    )
    has_times = times is not None or source.has_times
    state._window = _window_of(state, window, halflife, has_times and source.time_kind in (None, NUMBERS))
    if source.columns is None:
        return Followed(Paths(statistic.shapes(0), 0, None).finished(), range(0), None, None, given)
    walk = _Walk(statistic, source, state, min_rows, every)
    shapes = statistic.shapes(source.columns.size)
    shapes |= {"rows": ()} if every > 1 or (source.may_skip and not walk.keeps_gaps) else {}
    labelled = [*["times"] * (has_times and not by_index), *["series"] * (source.clusters is not None)]
    shapes |= dict.fromkeys([] if labels else labelled, ())
    paths = Paths(shapes, walk.n_results(), out)
    order = DateOrder(None if has_times else index, state._latest)
    with source.showing(progress):
        for wave, batch in walk.waves(order):
            if out is not None and isinstance(wave.values, ColumnList):
                paths.require_apart(list(wave.values.arrays))
            walk.take(wave, batch, paths, threads)
    if state._sizes:
        _require_no_underflow(state._sizes, source.columns)
    if walk.keeps_gaps:
        clear(paths.room((source.n_input_rows or 0) - paths.length), slice(None))

    arrays = paths.finished() | {name: labels.joined(name, source.time_kind) for name in labelled if labels}
    state._columns, state._n_dropped = source.columns, state._n_dropped + source.n_dropped
    state._centres, state._missing, state._latest = statistic.centres, missing, order.finished()
    if source.clusters is not None and state._series is not None:
        state._series = source.clusters.codes
    rows = arrays.pop("rows", range(paths.length))
    if "times" in arrays:
        index = _as_times(arrays.pop("times"), source.time_kind)
    elif index is not None and not isinstance(rows, range):
        index = index[rows]
    series = None if source.clusters is None else _labels_of(source.clusters.codes, arrays.pop("series"))
    return Followed(arrays, rows, index, series, state)
