"""One column of a table: what it holds, and reading that as numbers or as distinct values."""

import bisect
import datetime
import itertools
from collections.abc import Callable, Hashable
from numbers import Number
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from .._core import TIME_TYPES, array_in_days, as_float64, cached_property, in_days
from .._native.columns import look_up, mark_used
from ._keys import Keys, at_indices, keys_of_list, keys_of_numbers
from ._tables import Table, is_integral, is_plain

# What a column holds. Saved states name the three kinds of time.
NUMBERS, COMPLEX, TEXT, CATEGORIES, OTHER = "numbers", "complex numbers", "text", "categories", "other values"
FLAGS = "booleans as objects"  # numbers, but a factor where a model has those
DATES, ZONED_DATES, DURATIONS = "dates", "dates with a time zone", "durations"
TIMES = (DATES, ZONED_DATES, DURATIONS)

Factorised = tuple[list[Any], NDArray[Any]]  # values that occur, and each row's index among them or −1
Values = TypeVar("Values")


def is_missing(value: Any) -> bool:
    try:
        return value is None or value is np.ma.masked or bool(value != value)
    except TypeError:  # pandas' NA has no truth value
        return True
    except ValueError:  # nor has an array
        return False


class Column(Table):
    """`read` gives numbers of any type that the kernels read, and times in days."""

    kind: str
    holds_floats = True  # false if `read` may give integers

    def factorise(self, first: int, stop: int) -> Factorised:
        raise NotImplementedError

    def keys(self, first: int, stop: int) -> Keys | None:
        """The same without Python objects where it can be. None unless they are whole numbers or text."""
        levels, indices = self.factorise(first, stop)
        return at_indices(keys_of_list(levels), indices)

    def declared(self) -> list[Any]:
        """The categories in the order that the user gave them, if any."""
        return []

    def _is_converted(self) -> None:
        self.row_bytes, self.is_costly = 8, True


def _as_indices(values: NDArray[Any]) -> NDArray[Any]:
    narrow = next((kind for kind in (np.int8, np.int16, np.int32) if np.can_cast(values.dtype, kind)), None)
    return np.require(values, narrow or np.int64, ["C", "A"])


def taken(table: NDArray[Any], indices: NDArray[Any]) -> NDArray[Any]:
    """table[indices], for indices from −1 on. NumPy would first widen them to 64 bits."""
    out, bits = np.empty(len(indices), table.dtype), f"u{table.itemsize}"
    look_up(_as_indices(indices), np.concatenate([table[-1:], table]).view(bits), out.view(bits))
    return out


def occurring(
    indices: NDArray[Any], size: int, values_at: Callable[[NDArray[np.intp]], Values]
) -> tuple[Values, NDArray[Any]]:
    """From indices into a dictionary of that size, of which some entries may be unused."""
    mark_used(indices := _as_indices(indices), marks := np.zeros(size + 1, np.uint8))
    used = np.flatnonzero(marks[1:])
    if len(used) < size:
        places = np.full(size + 1, -1, np.min_scalar_type(-1 - len(used)))
        places[used] = np.arange(len(used))
        indices = taken(places, indices)
    return values_at(used), indices


def kept_apart(times: list[Any], nanoseconds: list[int | None]) -> list[Any]:
    """Python's times stop at microseconds, so a finer one stays a count."""
    return [count if count and count % 1000 else time for time, count in zip(times, nanoseconds, strict=True)]


def factorise_array(values: NDArray[Any]) -> Factorised:
    if values.dtype.kind in "OT":
        seen: dict[Any, int] = {}
        indices = np.fromiter((seen.setdefault(value, len(seen)) for value in values), np.intp, len(values))
        return list(seen), indices
    if is_integral(values) and len(values) and (high := int(values.max())) < 2**63:
        low, most = int(values.min()), min(4 * len(values), 1 << 30)
        if high - (low := 0 if 0 <= low <= high < most else low) < most:  # no need to sort
            places = values.astype(np.intp) - low if low else values
            return occurring(places, high - low + 1, lambda used: (used + low).astype(values.dtype).tolist())
    levels = np.unique(values)
    listed = levels.tolist()
    if values.dtype.kind in "mM" and np.datetime_data(values.dtype)[0] == "ns":  # which list as integers
        listed = kept_apart(levels.astype(f"{values.dtype.kind}8[us]").tolist(), listed)
    return listed, np.searchsorted(levels, values)


def _kind_of_objects(values: NDArray[Any]) -> str:
    first = next((value for value in values if not is_missing(value)), None)
    if isinstance(first, str):
        return TEXT
    types = set(map(type, values))
    if any(issubclass(kind, str | bytes) for kind in types):
        return TEXT
    if any(issubclass(kind, complex | np.complexfloating) for kind in types):
        return COMPLEX
    if bool in types or not all(issubclass(kind, Number) for kind in types):
        types = {type(value) for value in values if not is_missing(value)}
    if types and all(issubclass(kind, TIME_TYPES) for kind in types):
        if not isinstance(first, datetime.date | np.datetime64):
            return DURATIONS
        return DATES if getattr(first, "tzinfo", None) is None else ZONED_DATES
    if not all(issubclass(kind, Number | np.bool_) for kind in types):
        return CATEGORIES if all(issubclass(kind, Hashable) for kind in types) else OTHER
    return FLAGS if types & {bool, np.bool_} else NUMBERS


class ArrayColumn(Column):
    """A NumPy vector of any dtype."""

    def __init__(self, values: NDArray[Any]) -> None:
        self._values, self.shape = values, values.shape
        is_ragged_single = values.dtype == np.float32 and not values.flags.c_contiguous
        self._in_place = (is_plain(values) and not is_ragged_single) or is_integral(values)
        self.holds_floats = not is_integral(values)
        self.row_bytes, self.is_costly = 0 if self._in_place else 8, values.dtype.kind in "OmM"

    @cached_property
    def kind(self) -> str:  # type: ignore[override]
        letter = self._values.dtype.kind
        if letter == "O":
            return _kind_of_objects(self._values)
        kinds = {"c": COMPLEX, "M": DATES, "m": DURATIONS, "U": TEXT, "S": TEXT, "T": TEXT, "V": OTHER}
        return kinds.get(letter, NUMBERS)

    def read(self, first: int, stop: int) -> Any:
        values = self._values[first:stop]
        if self._in_place:
            return values
        if values.dtype == np.float32:  # whose products need contiguous columns
            return values.copy()
        if values.dtype.kind in "mM":
            return array_in_days(values)
        if self.kind not in TIMES:
            return as_float64(values, "a column")
        levels, indices = self.factorise(first, stop)
        return np.array([*(np.nan if is_missing(level) else in_days(level) for level in levels), np.nan])[
            indices
        ]

    def factorise(self, first: int, stop: int) -> Factorised:
        return factorise_array(self._values[first:stop])

    def keys(self, first: int, stop: int) -> Keys | None:
        values = self._values[first:stop]
        if values.dtype.kind in "OUT":
            return keys_of_list(values.tolist()) or super().keys(first, stop)
        return keys_of_numbers(values)


class BufferColumn(Column):
    """Numbers with no gap, in consecutive arrays that the kernels read as they are."""

    kind = NUMBERS

    def __init__(self, arrays: list[NDArray[Any]]) -> None:
        self._arrays = [array if array.flags.aligned else array.copy() for array in arrays]
        self._starts = list(itertools.accumulate(map(len, arrays), initial=0))
        self.shape, self.edges = (self._starts[-1],), self._starts[1:-1]
        self.holds_floats = arrays[0].dtype.kind == "f"

    def read(self, first: int, stop: int) -> Any:
        begin, end = bisect.bisect_right(self.edges, first), bisect.bisect_left(self.edges, stop)
        parts = [
            self._arrays[i][max(first - self._starts[i], 0) : stop - self._starts[i]]
            for i in range(begin, max(begin, end) + 1)
        ]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def factorise(self, first: int, stop: int) -> Factorised:
        return factorise_array(self.read(first, stop))

    def keys(self, first: int, stop: int) -> Keys | None:
        return keys_of_numbers(self.read(first, stop))


def column_of_values(values: Any) -> ArrayColumn:
    """Labels in an array or a sequence, of any shape."""
    array = np.asarray(values)
    if np.ma.is_masked(values):
        array = np.where(values.mask, np.array(None), array)
    elif array.dtype.kind == "U" and isinstance(values, list | tuple):
        array = np.array(values, dtype=object)  # or a NaN among strings would become the label "nan"
    return ArrayColumn(array[:, 0] if array.shape[1:] == (1,) else array)
