"""A state for each series of forecasts, and the outcomes that each still waits for.

What a series has learned is its record, one row of a matrix. Rows without `by` are a single series.
"""

from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from .._core import FloatArray, Stateful, check_count, resolve_threads, warn
from .._data import (
    SUPERVISED,
    Batch,
    Columns,
    DataWarning,
    DateOrder,
    Identifiers,
    Latest,
    RowSource,
    as_own_name,
    has_index,
    names_or_labels,
    require_memory,
    warn_if_reordered,
)
from .._native.experts import Player
from ._forecasts import require_targets

Schedule = tuple[int, int]  # the delay and the block size
Fields = dict[str, int | slice]  # where each thing that is saved stands in a record
AT_ONCE = (0, 1)
_PART_VALUES = 1 << 23  # between two answers to Ctrl-C


def checked_schedule(delay: int, block_size: int) -> Schedule:
    schedule = check_count(delay, "delay", minimum=0), check_count(block_size, "block_size")
    if max(schedule) >= 2**62:
        raise ValueError(f"delay and block_size must be below 2**62, got {schedule}")
    return schedule


def as_one_value(value: Any, name: str) -> Any:
    if value is not None and np.size(value) != 1:
        raise ValueError(f"{name} must be one number for one row of forecasts, got shape {np.shape(value)}")
    return None if value is None else np.ma.ravel(value)


def as_one_label(by: Any) -> Any:
    if by is None or isinstance(by, Hashable):
        return None if by is None else np.fromiter([by], object, 1)
    return by


def issued_rows(issued: Any, name: str, X: Any, source: RowSource, *row_shape: int) -> FloatArray | None:
    """What was issued for the rows X, which `source` reads, as a matrix."""
    if issued is None:
        return None
    if source.n_rows is None:
        raise ValueError(f"{name} goes with one array or frame of forecasts, not with chunks")
    if np.shape(issued) != (shape := (source.n_rows, *row_shape)):
        raise ValueError(f"{name} must have shape {shape}, got {np.shape(issued)}")
    if has_index(X):
        warn_if_reordered(X.index, issued, name)
    rows = RowSource(issued if row_shape else np.ma.asarray(issued)[:, None], name=name, times=False)
    return np.concatenate([np.empty((0, *(row_shape or [1]))), *(np.asarray(batch.X) for batch in rows)])


class Backlog(NamedTuple):
    """Where a run with late outcomes stopped, so that the next can go on from there."""

    schedule: Schedule
    records: FloatArray  # which know only the outcomes that were due
    slots: FloatArray  # series × capacity × width: the others' lessons, as src_c/online/experts/series.h says
    n_issued: NDArray[np.int64]

    def waiting(self) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """The series and the slot of each lesson that waits, in order."""
        (delay, block_size), n = self.schedule, self.n_issued
        n_known = np.maximum(n - n % block_size - delay, 0)
        series = np.repeat(np.arange(len(n)), n - n_known)
        rounds = np.arange(len(series)) + (n - np.cumsum(n - n_known))[series]
        return series, rounds % self.slots.shape[1]

    @classmethod
    def of(cls, schedule: Schedule, records: FloatArray, waiting: FloatArray, n_issued: Any) -> "Backlog":
        capacity = min(sum(schedule), max(int(n_issued.max()), 1))
        slots = np.zeros((len(records), capacity, waiting.shape[1]))
        backlog = cls(schedule, records, slots, np.array(n_issued, np.int64))
        slots[backlog.waiting()] = waiting
        return backlog


class State(NamedTuple):
    columns: Columns | None = None
    records: FloatArray | None = None  # which know every outcome given so far
    labels: Identifiers | None = None  # their codes number the records
    backlog: Backlog | None = None
    warned: bool = False  # of a quantile that is out of reach
    latest: Latest | None = None


def _grown(array: NDArray[Any], length: int, fill: Any) -> None:
    """In place, which for a large array moves no memory. It must have no views."""
    before = len(array)
    array.resize((length, *array.shape[1:]), refcheck=False)
    array[before:] = fill


class Walk:
    """One call's own copy of the records, in which it plays its batches."""

    def __init__(
        self,
        state: State,
        source: RowSource,
        player: Player,
        fresh: FloatArray,
        schedule: Schedule | None,
        n_threads: int | None,
    ) -> None:
        """With no schedule it only predicts."""
        self._source, self._player, self._fresh, self._state = source, player, fresh, state
        self._threads, self._schedule = resolve_threads(n_threads), schedule or AT_ONCE
        self._learns, self._slots = schedule is not None, None
        is_new = state.records is None or (state.labels is None and source.clusters is not None)
        records = fresh[None] if is_new or state.records is None else state.records
        if not is_new and state.backlog is not None and state.backlog.schedule == schedule:
            records = state.backlog.records
            self._slots, self._n_issued = state.backlog.slots.copy(), state.backlog.n_issued.copy()
        elif self._schedule != AT_ONCE:
            self._slots = np.zeros((len(records), 1, player.lesson_width))
            self._n_issued = np.zeros(len(records), np.int64)
        self._records, self._owns_records = records.copy() if self._learns else records, self._learns
        self._groups = None if source.clusters is None else np.full(len(records), -1, np.int32)

    def _admit(self, batch: Batch) -> None:
        """Make room for new series, and for the lessons that may have to wait."""
        n_series = 1 if self._source.clusters is None else len(self._source.clusters.codes)
        if self._groups is not None and n_series > len(self._records):
            require_memory((n_series, len(self._fresh)))
            if not self._owns_records:
                self._records, self._owns_records = self._records.copy(), True
            _grown(self._records, n_series, self._fresh)
            _grown(self._groups, n_series, -1)
            if self._slots is not None:
                require_memory((n_series, *self._slots.shape[1:]))
                _grown(self._slots, n_series, 0)
                _grown(self._n_issued, n_series, 0)
        if self._slots is not None and (capacity := self._slots.shape[1]) < sum(self._schedule):
            more = len(batch.X) if batch.groups is None else np.bincount(batch.groups, minlength=n_series)
            if (needed := int((self._n_issued + more).max())) > capacity:  # no queue has wrapped around yet
                wanted = min(max(needed, 2 * capacity), sum(self._schedule))
                require_memory(shape := (n_series, wanted, self._slots.shape[2]))
                self._slots, before = np.zeros(shape), self._slots
                self._slots[:, :capacity] = before

    def _queues(self) -> tuple[Any, ...] | None:
        return None if self._slots is None else (self._schedule, self._slots, self._n_issued)

    def parts(self, issued: FloatArray | None = None) -> Iterator[Batch]:
        """Outcomes that come with what was `issued` may be late."""
        n_rows = _PART_VALUES // self._player.row_cost
        index = self._source.index if self._learns else None
        self._order = DateOrder(index, self._state.latest, may_be_late=issued is not None)
        for batch in self._source:
            if self._learns:
                require_targets(batch)
                self._order.check(batch)
            if self._source.clusters is not None and batch.groups is None:
                raise ValueError("the earlier rows had by, but these have none")
            yield from [batch] if len(batch.X) <= n_rows else batch.parts(n_rows * batch.columns.size)

    def play(
        self,
        batch: Batch,
        issued: FloatArray | None,
        explain: Callable[[Batch, FloatArray | None], None],
        *outputs: NDArray[Any] | None,
    ) -> None:
        """`explain` raises for a value that cannot be used. If it finds none, something has overflowed."""
        self._admit(batch)
        issued = None if issued is None else issued[batch.first_row : batch.first_row + len(batch.X)]
        codes = None if batch.groups is None else np.ascontiguousarray(batch.groups, np.int32)
        rows = batch.X, batch.y if self._learns else None, issued, codes, self._groups
        if (failed := self._player.play(self._records, self._queues(), *rows, self._threads, *outputs)) >= 0:
            explain(batch, issued)
            raise self._overflow(failed)

    def _overflow(self, series: int) -> ValueError:
        labels = self._source.clusters
        where = "" if labels is None else f" of the series {list(labels.codes)[series]!r}"
        return ValueError(
            f"the values{where} are too large: their losses overflow float64. Rescale the data."
        )

    def finished(self) -> State:
        source, records, backlog = self._source, self._records, None
        if not source.n_rows and (self._state.records is not None or source.clusters is not None):
            return self._state
        if self._slots is not None:
            backlog, records = Backlog(self._schedule, records, self._slots, self._n_issued), records.copy()
            if (failed := self._player.drain(records, self._queues())) >= 0:
                raise self._overflow(failed)
        assert isinstance(source.clusters, Identifiers | None)
        return State(
            source.columns, records, source.clusters, backlog, self._state.warned, self._order.finished()
        )


class BySeries(Stateful[State]):
    """What the combiner and the quantile tracker share."""

    def _fields(self, state: State) -> Fields:
        raise NotImplementedError

    def _has_rows(self, state: State) -> bool:
        return state.backlog is not None or bool(self._total(state, "n_rounds"))

    def _total(self, state: State, name: str) -> Any:
        """A field, summed over the series."""
        if state.records is None:
            return 0
        values = state.records[:, self._fields(state)[name]]
        return values[0] if len(values) == 1 else values.sum(axis=0)

    @property
    def series(self) -> tuple[Hashable, ...] | None:
        """The labels that `by` has had so far. None without `by`."""
        labels = self._state.labels
        return None if labels is None else tuple(labels.codes)

    def select(self, label: Hashable) -> Self:
        """A copy that knows one series alone, and takes its further rows without `by`.

        Parameters
        ----------
        label
            One of `series`.
        """
        state = self._state
        if state.labels is None or state.records is None:
            raise ValueError(f"this {type(self).__name__} has had no by, so it has no series to select")
        if (code := state.labels.codes.get(label)) is None:
            raise KeyError(f"there is no series {label!r}")
        backlog, own, alone = state.backlog, [code], self._without_state()
        if backlog is not None:
            backlog = Backlog(
                backlog.schedule, backlog.records[own], backlog.slots[own], backlog.n_issued[own]
            )
        latest = state.latest and state.latest.of_series(code)
        alone._state = State(state.columns, state.records[own], None, backlog, state.warned, latest)
        return alone

    def _without_state(self) -> Self:
        raise NotImplementedError

    def _open(self, state: State, rows: Any, y: Any, by: Any, **options: Any) -> RowSource:
        y = as_own_name(y, rows, state.columns and state.columns.names)
        by, labels = as_own_name(names_or_labels(by, rows), rows), None
        if state.labels is not None:
            labels = state.labels.copy()
        elif by is not None:
            if self._has_rows(state):
                raise ValueError("these rows have by, but the earlier ones had none")
            labels = Identifiers("by")
        roles = (*options.pop("roles", SUPERVISED), *([] if labels is None else ["groups"]))
        if labels is not None and by is None and hasattr(rows, "shape"):  # chunks may carry their own
            raise ValueError("the earlier rows had by, but these have none")
        options |= {"columns": state.columns, "times": False, "groups_name": "by"}
        source = RowSource(rows, y, None, by, roles=roles, clusters=labels, **options)
        if labels is None and source.has_groups and not self._has_rows(state):
            warn(
                'the chunks have "groups", which are ignored without by, so all rows are taken for one '
                'series. To keep the series apart, put the labels in a column of "X" and name it in by.',
                DataWarning,
            )
        return source

    def _saved_state(self) -> dict[str, Any]:
        columns, records, labels, backlog, _, latest = state = self._state

        def by_name(records: FloatArray) -> dict[str, FloatArray]:
            return {name: records[:, place].copy() for name, place in self._fields(state).items()}

        return {
            "columns": None if columns is None else tuple(columns),
            "series": None if labels is None else labels.save(),
            "rounds": None if records is None else by_name(records),
            "latest": latest and tuple(latest),
            "backlog": None
            if backlog is None
            else {
                "schedule": backlog.schedule,
                "rounds": by_name(backlog.records),
                "waiting": backlog.slots[backlog.waiting()],
                "n_issued": backlog.n_issued.copy(),
            },
        }

    def _restored_state(self, saved: dict[str, Any], fresh: FloatArray) -> State:
        """What `_saved_state` gave, with the settings of a fresh record."""
        labels = None if saved["series"] is None else Identifiers(**saved["series"])
        state = State(
            Columns(*saved["columns"]), labels=labels, latest=saved["latest"] and Latest(*saved["latest"])
        )

        def records_of(rounds: dict[str, FloatArray]) -> FloatArray:
            records = np.tile(fresh, (1 if labels is None else len(labels.codes), 1))
            for name, place in self._fields(state).items():
                if np.shape(rounds[name]) != records[:, place].shape:
                    raise ValueError(f"the saved {name} does not fit the columns and the series")
                records[:, place] = rounds[name]
            return records

        if (late := saved["backlog"]) is not None:
            backlog = Backlog.of(
                late["schedule"], records_of(late["rounds"]), late["waiting"], late["n_issued"]
            )
            state = state._replace(backlog=backlog)
        return state._replace(records=records_of(saved["rounds"]))

    def _count_in_words(self) -> str:
        state = self._state
        where = "" if state.labels is None else f" in {len(state.labels.codes)} series"
        return f"{int(self._total(state, 'n_rounds'))} rounds{where}"
