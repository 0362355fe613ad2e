"""Columns that are computed row by row from others, and a frame that shows them after its own."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from .._core import FloatArray
from ._columns import (
    CATEGORIES,
    NUMBERS,
    TEXT,
    Column,
    Factorised,
    factorise_array,
    is_missing,
    occurring,
    taken,
)
from ._frames import Frame
from ._keys import Keys
from ._names import find_label
from ._numbers import as_numbers


class Derived(Protocol):
    """A column whose value in a row depends on that row alone. It must pickle.

    One whose levels are the tuples of some inputs may name those in `combines`, and is then read faster.
    """

    @property
    def name(self) -> str:
        """Its text, such as "log(wage)". It hides a real column of that name."""

    @property
    def inputs(self) -> tuple[str, ...]:
        """The real columns that it reads."""

    @property
    def is_categorical(self) -> bool: ...

    @property
    def is_boolean(self) -> bool:
        """Whether its numbers 0 and 1 are the labels False and True."""

    @property
    def declared(self) -> Sequence[Any]:
        """The order of its levels. If empty, that which a sole input declares."""

    def evaluate(self, block: "Block") -> FloatArray | Factorised:
        """Levels if it is categorical, else numbers. Rows with a missing input may get any value."""


class Block:
    """Some rows of a derived column's inputs. It notes which rows have a missing value."""

    def __init__(self, columns: Mapping[str, Column], first: int, stop: int, reader: str) -> None:
        self._columns, self._span, self._reader = columns, (first, stop), reader
        self._numbers: dict[str, FloatArray] = {}
        self.n_rows = stop - first
        self.is_missing = np.zeros(self.n_rows, bool)

    def kind(self, name: str) -> str:
        return self._columns[name].kind

    def is_categorical(self, name: str) -> bool:
        return self.kind(name) in (TEXT, CATEGORIES)

    def numbers(self, name: str) -> FloatArray:
        """Not to be changed. They are float64, so integers cannot overflow, and times are in days."""
        if name not in self._numbers:
            column = as_numbers(self._columns[name], f"column {name!r}, which {self._reader} reads,")
            values = column.read(*self._span)
            if values.dtype.kind == "f":
                self.is_missing |= np.isnan(values)
            self._numbers[name] = values.astype(np.float64, copy=False)
        return self._numbers[name]

    def levels(self, name: str) -> Factorised:
        """None of the levels is a missing value."""
        levels, indices = self._columns[name].factorise(*self._span)
        if any(gaps := [is_missing(level) for level in levels]):
            places = np.where([*gaps, True], -1, np.cumsum([not gap for gap in (*gaps, True)]) - 1)
            levels = [level for level, gap in zip(levels, gaps, strict=True) if not gap]
            indices = taken(places, indices)
        self.is_missing |= indices < 0
        return levels, indices


class UndefinedRow(ValueError):
    """A derived column has no value in a row, which is counted from the start of its chunk."""

    def in_chunk_at(self, first_row: int) -> ValueError:
        problem, row, cause = self.args
        return ValueError(f"{problem} at row {first_row + row}, where {cause}")


def levels_of_numbers(values: FloatArray, *, is_boolean: bool) -> Factorised:
    """Whole numbers become integers, so that they print as codes do. NaN is no level."""
    if is_boolean:
        levels, indices = factorise_array(np.where(np.isnan(values), 2, values != 0).astype(np.int8))
        found: list[Any] = [bool(level) for level in levels if level != 2]
    else:
        levels, indices = factorise_array(values)
        found = [int(level) if level.is_integer() else level for level in levels if level == level]
    return found, indices if len(found) == len(levels) else np.where(indices < len(found), indices, -1)


class DerivedColumn(Column):
    def __init__(self, derived: Derived, inputs: Mapping[str, Column], n_rows: int) -> None:
        self._derived, self._inputs, self.shape = derived, inputs, (n_rows,)
        self.kind = CATEGORIES if derived.is_categorical else NUMBERS
        self.edges = sorted({edge for column in inputs.values() for edge in column.edges})
        self._is_converted()

    def _evaluate(self, first: int, stop: int) -> tuple[Any, Block]:
        block = Block(self._inputs, first, stop, self._derived.name)
        with np.errstate(all="ignore"):
            return self._derived.evaluate(block), block

    def _undefined(self, problem: str, row: int) -> UndefinedRow:
        shown = (
            f"{name} is {column.factorise(row, row + 1)[0][0]!r}" for name, column in self._inputs.items()
        )
        remedy = "Leave such rows out, or give them a value with ifelse()."
        return UndefinedRow(f"{self._derived.name} {problem}", row, f"{' and '.join(shown)}. {remedy}")

    def read(self, first: int, stop: int) -> Any:
        values, block = self._evaluate(first, stop)
        if not (is_fine := np.isfinite(values) | block.is_missing).all():
            row = int(np.argmin(is_fine))
            problem = "is not a number" if np.isnan(values[row]) else "is infinite"
            raise self._undefined(problem, first + row)
        return np.where(block.is_missing, np.nan, values) if block.is_missing.any() else values

    def factorise(self, first: int, stop: int) -> Factorised:
        if self.kind == NUMBERS:
            return levels_of_numbers(self.read(first, stop), is_boolean=self._derived.is_boolean)
        (levels, indices), block = self._evaluate(first, stop)
        if (is_undefined := (indices < 0) & ~block.is_missing).any():
            raise self._undefined("has no level", first + int(np.argmax(is_undefined)))
        indices = np.where(block.is_missing, -1, indices.astype(np.intp, copy=False))
        return occurring(indices, len(levels), lambda used: [levels[place] for place in used.tolist()])

    def keys(self, first: int, stop: int) -> Keys | None:
        if not (names := getattr(self._derived, "combines", ())):
            return super().keys(first, stop)
        parts = [self._inputs[name].keys(first, stop) for name in names]
        return Keys(parts) if all(parts) else None

    def declared(self) -> list[Any]:
        if self._derived.declared or self.kind == NUMBERS or len(self._inputs) != 1:
            return list(self._derived.declared)
        return next(iter(self._inputs.values())).declared()


def by_name(derived: Iterable[Derived]) -> dict[str, Derived]:
    named = {column.name: column for column in derived}
    for column in named.values():
        if hidden := [name for name in column.inputs if name in named]:
            raise ValueError(f"{column.name} reads {hidden[0]!r}, which is derived too; write it out in full")
    return named


class Extended(Frame):
    """A frame that also answers to the names of derived columns. `aliases` are other names for its own."""

    def __init__(self, frame: Frame, derived: Mapping[str, Derived], aliases: Mapping[str, Hashable]) -> None:
        self._frame, self._derived, self._aliases = frame, derived, aliases
        self.native, self.names, self.places = frame.native, frame.names, frame.places
        self.n_rows, self.index = frame.n_rows, frame.index
        self._opened: dict[Hashable, Column] = {}

    def label(self, name: Hashable) -> Hashable:
        """What the frame calls a real column."""
        if isinstance(name, str) and name in self._aliases:
            return self._aliases[name]
        return find_label(name, self.places)

    def has(self, name: Hashable) -> bool:
        return name in self._derived or self.label(name) in self.places

    def _input(self, name: str, reader: str) -> Column:
        if (label := self.label(name)) not in self.places:
            raise ValueError(
                f"{reader} reads the column {name!r}, which X lacks; its columns are {list(self.names)}"
            )
        return self._real(label)

    def _real(self, label: Hashable) -> Column:
        if label not in self._opened:
            self._opened[label] = self._frame.column(label)
        return self._opened[label]

    def column(self, name: Hashable) -> Column:
        if not isinstance(name, str) or (derived := self._derived.get(name)) is None:
            return self._real(name)
        inputs = {own: self._input(own, name) for own in derived.inputs}
        return DerivedColumn(derived, inputs, self.n_rows)

    def named(self, name: str) -> Column:
        return self.column(name if name in self._derived else self.label(name))
