"""A pass over rows that stay on Dask's workers."""

import itertools
import math
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from .._core import Bar, Merge
from ._dask import Partitioned
from ._levels import Levels
from ._passes import Rows
from ._reader import Reader
from ._rereading import batch_checksums
from ._source import Chunk, Held
from ._tasks import Part, Task, merge_tree


def _opened(reader: Reader, first_row: int, first_input_row: int, chunk: Chunk) -> Rows:
    """Counted, and with its batches kept if counting had to make them."""
    rows = Rows(Held(chunk), reader.copy(), first_row, first_input_row)
    if rows.n_rows is None:
        _encode(rows)
    return rows


def _encode(rows: Rows) -> Rows:
    rows.keep(math.inf)
    deque(rows, maxlen=0)
    return rows


def _summarise(of_rows: Callable[..., Any], per_row: list[Any], checks: bool, rows: Rows) -> Part[Any]:
    assert rows.n_rows is not None
    assert rows.n_input_rows is not None
    checksums = None
    if checks and rows.n_rows:
        checksums = np.sum(
            [batch_checksums(batch, rows._reader, rows.first_row, 1) for batch in _encode(rows)], 0
        )
    return Part(
        [rows.n_input_rows], [rows.n_rows], checksums, of_rows(rows, 1, *per_row) if rows.n_rows else None
    )


def _then(first: Callable[[Any], Any], second: Callable[[Any], Any], value: Any) -> Any:
    return second(first(value))


def _frozen(rows: Rows) -> Rows:
    """With its batches, and without the chunk that they came from."""
    rows._is_worth_keeping, rows._n_passes = True, 0
    _encode(rows)
    rows._source, rows._head = Held(Chunk(None)), None
    return rows


def _census(rows: Rows, _: int) -> list[Levels]:
    deque(rows, maxlen=0)
    return rows._reader.every_levels()


def _merged_levels(first: list[Levels], later: list[Levels]) -> list[Levels]:
    return [known.copy().absorb(other) for known, other in zip(first, later, strict=True)]


def _starts(lengths: list[int] | None, count: int) -> list[int]:
    """While the lengths are unknown, every partition is told that it starts at row 0."""
    return list(itertools.accumulate(lengths or [0] * count, initial=0))


class Partitions:
    def __init__(self, source: Partitioned, reader: Reader) -> None:
        self._source, self._reader = source, reader
        self.kept: list[int] | None = None  # the rows of each partition that are not dropped
        self._persisted: list[Any] | None = None

    def reduce(
        self,
        of_rows: Callable[..., Any],
        merge: Merge[Any],
        per_row: Sequence[Any],
        finish: Callable[[Any, int], Any] | None,
        bar: Bar | None,
        budget: float | None,
    ) -> Part[Any]:
        """With a `budget` there will be several passes."""
        if unsettled := [levels for levels in self._reader.every_levels() if not levels.closed]:
            # The partitions must agree on the codes of their levels, which takes a pass.
            found = self._pass(_census, _merged_levels, (), None, bar, checks=False).summary
            for levels, census in zip(self._reader.every_levels(), found or (), strict=False):
                if levels in unsettled:
                    levels.absorb(census)
            for levels in unsettled:
                levels.closed = True
        if per_row and self._kept_lengths() is None:
            self._pass(lambda *_: None, merge, (), None, bar, checks=False)
        checks = budget is not None and self._source.may_change
        if checks and self._persisted is None and self._size() <= (budget or 0):
            from dask.base import persist

            self._persisted = list(persist(*self._tasks([_frozen] * len(self._source.parts))))
        return self._pass(of_rows, merge, per_row, finish, bar, checks=checks and self._persisted is None)

    def _kept_lengths(self) -> list[int] | None:
        return self.kept if self._reader.may_skip else self._source.lengths

    def _size(self) -> float:
        """A bound on the bytes of the encoded rows, once they have been counted."""
        reader, kept = self._reader, self._kept_lengths()
        assert reader.columns is not None
        size = reader.columns.size if reader.encoding is None else len(reader.encoding.used)
        return math.inf if kept is None else 8 * sum(kept) * (size + len(reader.roles) + reader.may_skip)

    def _tasks(self, functions: list[Callable[[Rows], Any]]) -> list[Any]:
        if self._persisted is not None:
            return [
                Task(function).on(rows) for function, rows in zip(functions, self._persisted, strict=True)
            ]
        starts = (
            _starts(lengths, len(functions)) for lengths in (self._kept_lengths(), self._source.lengths)
        )
        reader = self._reader.copy()
        return self._source.tasks(
            [
                partial(_then, partial(_opened, reader, *first_rows), function)
                for function, *first_rows in zip(functions, *starts, strict=False)
            ]
        )

    def _pass(
        self,
        of_rows: Callable[..., Any],
        merge: Merge[Any],
        per_row: Sequence[Any],
        finish: Callable[[Any, int], Any] | None,
        bar: Bar | None,
        *,
        checks: bool,
    ) -> Part[Any]:
        source = self._source
        if bar is not None:
            bar.begin_pass(source.n_rows)
        spans = itertools.pairwise(_starts(self._kept_lengths(), len(source.parts)))
        jobs = [
            partial(_summarise, of_rows, [values[slice(*span)] for values in per_row], checks)
            for span in spans
        ]
        try:
            whole = merge_tree(self._tasks([*jobs]), merge, finish, bar)
        except ValueError:
            if source.lengths is not None:
                raise
        else:
            if source.lengths not in (None, whole.lengths) or self.kept not in (None, whole.kept):
                raise ValueError(
                    "the partitions of X have other lengths than its chunks say, or than on the pass before"
                )
            source.lengths, self.kept = whole.lengths, whole.kept
            return whole
        source.count()  # and fail again, now naming the row by its place in the whole table
        return self._pass(of_rows, merge, per_row, finish, bar, checks=checks)
