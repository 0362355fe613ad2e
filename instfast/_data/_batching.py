"""An opened chunk as batches: where it is cut, and which of its rows are left out."""

import bisect
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from .._native.columns import mark_gaps
from ._batch import BLOCK_VALUES, Batch, pieces
from ._column_list import ColumnList
from ._derived import UndefinedRow
from ._identifiers import Identifiers
from ._levels import UNSEEN, SameCodes
from ._reader import Opened, Reader

_BLOCK_BYTES = 8 * BLOCK_VALUES
_MIN_BLOCK_ROWS = 2048
_MIN_BUFFER_ROWS = 8192  # a shorter buffer is not worth a batch, so it is copied with its neighbours


class Step(NamedTuple):
    batch: Batch | None  # None if every row was left out
    n_input_rows: int
    new_bytes: int  # about what it holds beyond views of the chunk


def _spans(opened: Opened, reader: Reader) -> Iterator[tuple[int, int, int]]:
    """(first row, stop, bytes that each row allocates)."""
    tables = [table for table in opened if table is not None]
    n_rows, size = opened.X.shape
    row_bytes = sum(table.row_bytes for table in tables)
    copied_bytes = 8 * ((size if reader.encoding is None else len(reader.encoding.used)) + len(tables) - 1)
    budget = max(row_bytes, copied_bytes // 2 if reader.may_skip else 0)
    longest = max(_MIN_BLOCK_ROWS, _BLOCK_BYTES // budget) if budget else n_rows
    edges, first = sorted({n_rows, *(edge for table in tables for edge in table.edges)}), 0
    while first < n_rows:
        stop = edge = edges[bisect.bisect_right(edges, first)]
        if edge - first < _MIN_BUFFER_ROWS:
            reach = first + max(_MIN_BLOCK_ROWS, _BLOCK_BYTES // max(copied_bytes, 1))
            stop = max(edge, edges[bisect.bisect_right(edges, reach) - 1])
        stop = min(stop, first + longest)
        yield first, stop, copied_bytes if stop > edge else row_bytes
        first = stop


def used_columns(X: Any, reader: Reader) -> Any:
    """None if the model uses no column."""
    if reader.encoding is None or len(used := reader.encoding.used) == X.shape[1]:
        return X
    columns = X.arrays if isinstance(X, ColumnList) else X.T
    return ColumnList(columns[column] for column in used) if used else None


def _complete_rows(batch: Batch, reader: Reader) -> Batch | None:
    marks = np.zeros(len(batch.X), np.uint8)
    if reader.missing == "drop":
        vectors = batch.y, batch.weight, batch.groups, batch.second_groups, batch.times
        for values in (used_columns(batch.X, reader), *vectors):
            if values is not None and values.dtype.kind == "f":
                mark_gaps(values, marks)
    for column, levels in reader.encoding.levels.items() if reader.encoding else ():
        if levels.unseen == "nan":
            marks |= batch.X.arrays[column] == UNSEEN
    if not marks.any():
        return batch
    if not len(kept := np.flatnonzero(marks == 0)):
        return None

    def complete(values: Any) -> Any:
        if values.ndim == 2 and values.strides[0] == values.itemsize:  # by column, and it stays so
            return np.array([column.take(kept) for column in values.T]).T
        return values.take(kept, 0) if values.flags.c_contiguous else values[kept]

    batch = batch.changed(complete)._replace(input_rows=kept + batch.row(0))
    return _with_whole_codes(batch, reader)


def _with_whole_codes(batch: Batch, reader: Reader) -> Batch:
    """Gaps made floats of them. Without missing="drop" they may still be there."""
    if reader.missing != "drop":
        return batch
    first, second = (
        v.astype(np.int32 if reader.two_way else np.intp) if v is not None and v.dtype.kind == "f" else v
        for v in (batch.groups, batch.second_groups)
    )
    X, levels = batch.X, reader.encoding.levels if reader.encoding else {}
    if places := [column for column, own in levels.items() if isinstance(own, Identifiers)]:
        X = ColumnList(v.astype(np.int32, copy=False) if c in places else v for c, v in enumerate(X.arrays))
    return batch._replace(X=X, groups=first, second_groups=second)


def _check_vectors(batch: Batch, groups_name: str) -> None:
    for start, piece in () if batch.weight is None else pieces(batch.weight):
        if piece.min() < 0:
            raise ValueError(f"sample_weight is negative at row {batch.row(start + np.argmax(piece < 0))}")
    for groups, way in ((batch.groups, ""), (batch.second_groups, " of its second column")):
        if groups is not None and groups.dtype.kind == "f":
            row = batch.row(np.argmax(np.isnan(groups)))
            raise ValueError(f"{groups_name} has a missing value at row {row}{way}{batch.advice}")


def batch_bytes(batch: Batch) -> int:
    """With what Python spends on each array."""
    X = batch.X.arrays if isinstance(batch.X, ColumnList) else [batch.X]
    vectors = batch.y, batch.weight, batch.groups, batch.second_groups, batch.input_rows
    arrays = [v for v in (*X, *vectors) if isinstance(v, np.ndarray)]
    return sum(256 + (array.nbytes if any(array.strides) else 0) for array in arrays)


def steps(opened: Opened, reader: Reader, first_row: int, first_input_row: int) -> Iterator[Step]:
    assert reader.columns is not None
    for first, stop, row_bytes in _spans(opened, reader):
        try:
            vectors = [
                None if table is None or isinstance(table, SameCodes) else table.read(first, stop).reshape(-1)
                for table in opened[1:]
            ]
            X = opened.X.read(first, stop)
        except UndefinedRow as error:
            raise error.in_chunk_at(first_input_row) from None
        y, weight, groups, times, second = (
            X.arrays[table.column] if isinstance(table, SameCodes) else values
            for table, values in zip(opened[1:], vectors, strict=True)
        )
        numbers = range(first_input_row + first, first_input_row + stop) if reader.may_skip else None
        place = (first_row, reader.columns, reader.name)
        whole = Batch(X, y, weight, *place, groups, numbers, reader.missing is not None, times, second)
        if reader.before_dropping is not None:
            reader.before_dropping(whole)
        batch = _complete_rows(whole, reader) if reader.may_skip else whole
        if batch is None:
            yield Step(None, stop - first, 0)
            continue
        _check_vectors(batch, reader.groups_name)
        # Codes may have come out wider than their tables foretold.
        levels = reader.encoding.levels if reader.encoding else {}
        codes = [batch.X.arrays[column] for column, own in levels.items() if not isinstance(own, Identifiers)]
        new_bytes = (row_bytes + sum(array.itemsize - 1 for array in codes)) * (stop - first)
        yield Step(batch, stop - first, new_bytes if batch is whole else batch_bytes(batch))
        first_row += len(batch.X)
