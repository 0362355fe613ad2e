"""Columns, vectors and small tables that must hold numbers, and what is said of those that do not."""

from typing import Any

import numpy as np

from .._core import FloatArray, warn
from ._columns import COMPLEX, FLAGS, NUMBERS, TEXT, TIMES, ArrayColumn, Column, is_missing
from ._frames import Frame
from ._libraries import open_frame, open_series
from ._names import Columns, Names, column_order, labels_of
from ._suspects import DataWarning, disguise
from ._tables import Floats, Reordered, SideBySide, Table, is_plain, open_array

_SHOWN_ROWS = 1 << 16


def _examples(column: Column) -> list[Any]:
    """The distinct values of the first stretch that has any, and of any later one that has text."""
    found: list[Any] = []
    for first in range(0, column.shape[0], _SHOWN_ROWS):
        try:
            levels = column.factorise(first, min(first + _SHOWN_ROWS, column.shape[0]))[0]
        except Exception:  # lists, structs and the like, which each library refuses in its own way
            return [...]
        found = [*found[:1000], *(level for level in levels if not is_missing(level))]
        if found and (column.kind != TEXT or not all(map(_parses, found))):
            break
    return found


def _parses(value: Any) -> bool:
    try:
        float(value)
    except (TypeError, ValueError):
        return False
    return True


def describe(column: Column, otherwise: str) -> str | None:
    """What a column holds instead of numbers, and the remedy. None if every value is missing."""
    if not (examples := _examples(column)):
        return None
    if column.kind == TEXT and (found := disguise(examples)):
        return f"{found[0]}. {found[1]}"
    example = next((value for value in examples if not _parses(value)), examples[0])
    shown = "" if example is ... else f", such as {example!r}"
    return f"{column.kind}{shown}. Convert it to numbers{otherwise}."


def as_numbers(column: Column, label: str, *, times: bool = True, otherwise: str = "") -> Column:
    """The column itself, if it can be read as numbers. `otherwise` is a second remedy."""
    if column.kind in (NUMBERS, FLAGS) or (times and column.kind in TIMES):
        return column
    if column.kind == COMPLEX:
        raise ValueError(f"Complex data not supported: {label} is complex")
    if (found := describe(column, otherwise)) is None:
        return ArrayColumn(np.broadcast_to(np.nan, column.shape))
    raise ValueError(f"{label} must hold real numbers, but holds {found}")


def only_column(values: Any) -> Column | None:
    """Of a series, or a frame of one column."""
    if (column := open_series(values)) is not None:
        return column
    frame = open_frame(values)
    return frame.column(frame.names[0]) if frame is not None and len(frame.names) == 1 else None


def as_floats(column: Column, label: str, *, times: bool = True) -> Table:
    numbers = as_numbers(column, label, times=times)
    return Floats(numbers, numbers.holds_floats)


def whole_frame(frame: Frame, names: Names, name: str) -> Table | None:
    """Every column in that order, if the library gives them as one matrix of numbers."""
    if not len(names) == len(frame.names) == len(frame.places) or (table := frame.matrix()) is None:
        return None
    return table if names == frame.names else Reordered(table, column_order(frame.names, names, name))


def match_foreign_names(frame: Frame, wanted: Names | None, name: str) -> None:
    """Rename by position the columns of a frame that was once an array, if it has none of those wanted."""
    if (
        frame.was_an_array
        and wanted
        and len(wanted) == len(frame.places)
        and not frame.places.keys() & wanted
    ):
        warn(
            f"the columns of {name}, such as {frame.names[0]!r}, have none of the names expected, such as "
            f"{wanted[0]!r}, and were matched by position. Rename them, or pass an array.",
            DataWarning,
        )
        frame.names, frame.places = wanted, {label: place for place, label in enumerate(wanted)}


def open_table(values: Any, name: str, wanted: Names | None = None) -> Table:
    """Any matrix or vector of numbers. Labelled columns get the order of `wanted`."""
    if (column := open_series(values)) is not None:
        return as_floats(column, name)
    if (frame := open_frame(values)) is None:
        return open_array(values, name, wanted)
    match_foreign_names(frame, wanted, name)
    column_order(frame.names, names := wanted or frame.names, name)
    return whole_frame(frame, names, name) or SideBySide(
        [as_numbers(frame.column(label), f"column {label!r} of {name}") for label in names], frame.n_rows
    )


def has_labels(values: Any) -> bool:
    """Whether a vector, or a stack of vectors, names its entries."""
    if is_plain(values):
        return False
    rows = values if isinstance(values, list | tuple) else ()
    return open_frame(values) is not None or any(labels_of(row) is not None for row in (values, *rows))


def matched_by_name(values: Any, name: str, columns: Columns | None) -> FloatArray:
    """A small labelled vector, or a stack of them, as an array in the order of `columns`."""
    table = open_table(values if labels_of(values) is None else [values], name, columns and columns.names)
    return np.array(table.read(0, table.shape[0]), dtype=np.float64, order="C").reshape(np.shape(values))
