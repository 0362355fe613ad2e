"""Opening a chunk: matching its columns to those seen before, and choosing how each is read."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from ._columns import CATEGORIES, FLAGS, NUMBERS, TEXT, TIMES, ArrayColumn, Column, is_missing
from ._derived import Derived, Extended
from ._frames import Frame
from ._identifiers import Identifiers
from ._joined import Joined, SeveralNames
from ._levels import Clusters, Coded, Levels, SameCodes
from ._libraries import open_frame, open_series
from ._named_arrays import Appended, NamedArray, Remembered
from ._names import Columns, Names, column_order, find_label, is_row_label, labels_of
from ._numbers import as_floats, as_numbers, describe, match_foreign_names, only_column, whole_frame
from ._source import ROLES, Chunk
from ._tables import OneColumn, Reordered, SideBySide, Table, Wrapped, open_array
from ._vectors import Stretch, labels_column, named_column, require_one_per_row, warn_if_reordered


class Schema(NamedTuple):
    """What a model may ask before it says how the columns are to be read."""

    columns: Columns
    frame: Frame | None
    sample: Callable[[Any], Frame | None]

    def kind(self, column: int) -> str:
        return NUMBERS if self.frame is None else self.frame.kind(self.columns.keys[column])

    def is_categorical(self, column: int) -> bool:
        return self.kind(column) in (TEXT, CATEGORIES, FLAGS)

    def describe(self, column: int) -> str:
        """What a categorical column holds, with an example, and how to make numbers of it."""
        if column >= self.columns.n_real:
            return f"{self.kind(column)}."
        assert self.columns.names
        frame = self.sample(name := self.columns.names[column])
        return (frame and describe(frame.column(name), "")) or f"{self.kind(column)}."


class Encoding(NamedTuple):
    """Only the `used` columns are read, and those with `levels` as codes."""

    used: list[int]
    levels: dict[int, Levels]


class Opened(NamedTuple):
    X: Table
    y: Table | None
    weight: Table | None
    groups: Table | None
    times: Table | None
    second_groups: Table | None


class _CodedArray(Wrapped):
    """An array of which some columns are levels."""

    def __init__(self, table: Table, encoding: Encoding) -> None:
        super().__init__(table)
        self._encoding, self.is_costly = encoding, True
        self.row_bytes += len(encoding.levels)

    def read(self, first: int, stop: int) -> Any:
        block, (used, levels) = self._table.read(first, stop), self._encoding
        columns: list[Table | None] = [None] * self.shape[1]
        for index in used:
            column = ArrayColumn(block[:, index])
            columns[index] = Coded(column, levels[index]) if index in levels else column
        rows = SideBySide(columns, stop - first).read(0, stop - first)
        for index in levels:
            if (
                np.fmax.reduce(np.abs(block[:, index]), initial=0, where=np.isfinite(block[:, index]))
                >= 2**53
            ):
                raise ValueError(
                    f"{levels[index].label} has codes too large to tell apart as floats; use a frame"
                )
        return rows


@dataclass
class Reader:
    """How every chunk of one source is read. `columns`, and open levels, grow as chunks are opened."""

    columns: Columns | None = None
    name: str = "X"  # what errors call the rows
    estimator: str | None = None  # makes the error for a wrong width read as scikit-learn's does
    roles: Collection[str] = ()  # which of ROLES are read; a chunk's y and groups are otherwise ignored
    missing: str | None = None  # None where the method has no such option
    integers: bool = False  # whether the kernels read a matrix of them
    times: bool = True  # whether dates and durations are numbers, or a mistake
    vectors: bool = False  # whether a vector is a matrix of one column
    encoding: Encoding | None = None
    choose_encoding: Callable[[Schema], Encoding] | None = None  # at the first chunk
    also_features: Collection[Any] = ()  # names that stay features if weights or groups name them
    labels: Levels | None = None  # if y holds classes
    clusters: Levels | None = None
    two_way: bool = False  # whether groups may be two columns; their levels are then `Identifiers`
    second_clusters: Levels | None = None
    groups_name: str = "groups"  # what errors call them
    on_new_columns: str = ""  # what the error adds if there are more than before
    time_kind: str | None = None  # what the times hold, once some have been seen
    before_dropping: Callable[[Any], None] | None = None  # sees each batch with all its rows
    derived: Mapping[str, Derived] | None = None  # if not None, an array's columns have names too
    saw_vector: bool = False
    kinds: dict[int, str] = field(default_factory=dict)

    def every_levels(self) -> list[Levels]:
        factors = self.encoding.levels.values() if self.encoding else ()
        others = (self.labels, self.clusters, self.second_clusters)
        return list(dict.fromkeys([*factors, *(levels for levels in others if levels is not None)]))

    def copy(self) -> "Reader":
        """With levels of its own, unless they are closed and so never change."""
        own = {levels: levels if levels.closed else levels.copy() for levels in self.every_levels()}
        encoding = self.encoding and Encoding(
            self.encoding.used, {c: own[v] for c, v in self.encoding.levels.items()}
        )
        labels, first, second = (v and own[v] for v in (self.labels, self.clusters, self.second_clusters))
        return replace(
            self,
            encoding=encoding,
            choose_encoding=None,
            labels=labels,
            clusters=first,
            second_clusters=second,
        )

    @property
    def skips_unseen(self) -> bool:
        return self.encoding is not None and any(v.unseen == "nan" for v in self.encoding.levels.values())

    @property
    def may_skip(self) -> bool:
        return self.missing == "drop" or self.skips_unseen

    def needed(self, chunk: Chunk) -> Names | None:
        """The names of the columns that are read, if all are known."""
        if self.columns is None or (names := self.columns.names) is None:
            return None
        features = names if self.encoding is None else tuple(names[column] for column in self.encoding.used)
        read = (*features, *(name for name in chunk[1:] if isinstance(name, str)))
        return self._behind(read, (*names, *self.columns.aside))

    def _behind(self, names: Iterable[Any], labels: Collection[Any]) -> Names:
        """The names, with the labels of its inputs for each derived column."""
        if (derived := self.derived) is None:
            return tuple(names)
        inputs = (own for name in names for own in (derived[name].inputs if name in derived else [name]))
        return tuple(find_label(name, labels) for name in inputs)

    def _derived_features(self, chunk: Chunk) -> tuple[tuple[str, tuple[str, ...]], ...]:
        """As `Columns` lists them. One that a role names is set aside, as a real column would be."""
        if self.columns is not None and (self.columns.derived or self.encoding is not None):
            if absent := [name for name, _ in self.columns.derived if name not in (self.derived or ())]:
                raise ValueError(
                    f"the rows seen before had the derived column {absent[0]}, which is not given"
                )
            return self.columns.derived
        if not self.derived:
            return ()
        y, *others = (name if isinstance(name, str) else None for name in chunk[1:])
        aside = {y, *(name for name in others if name not in self.also_features)}
        return tuple((name, tuple(own.inputs)) for name, own in self.derived.items() if name not in aside)

    def open(self, chunk: Chunk, sample: Callable[[Any], Frame | None] | None = None) -> Opened:
        if "sample_weight" not in self.roles and chunk.sample_weight is not None and self.encoding is None:
            raise ValueError("a chunk has sample_weight, which this method does not support")
        had_groups = chunk.groups is not None and self.clusters is not None
        if had_groups and (chunk.second_groups is None) != (self.second_clusters is None):
            raise ValueError("groups has two columns in some chunks and one in others; give each the same")
        if (own := open_frame(chunk.X)) is None:
            X, frame = self._array(chunk)
        else:
            X, frame = self._frame(own, chunk, sample or (lambda _: own))
        return Opened(X, *(self._vector(getattr(chunk, role), role, frame, X.shape[0]) for role in ROLES))

    def _check_shape(self, shape: tuple[int, ...], hint: str = "") -> None:
        name = self.name
        if len(shape) != 2:
            raise ValueError(
                f"{name} must be two-dimensional (rows × columns), got shape {shape}. Reshape your data: "
                + (hint or f"{name}.reshape(-1, 1) is one column, and {name}.reshape(1, -1) is one row.")
            )
        if shape[1] == 0:
            raise ValueError(f"{name} has 0 feature(s) (shape={shape}) while a minimum of 1 is required.")
        if self.columns is not None and shape[1] != (size := self.columns.n_real):
            hint = "; the array may be transposed" if shape[0] == size else ""
            if self.saw_vector and shape[0] == size:
                hint = (
                    ". A vector is one column; one row of a frame is frame.iloc[[i]], and of an array X[[i]]"
                )
            hint += self.on_new_columns if shape[1] > size else ""
            if self.estimator:
                raise ValueError(
                    f"{name} has {shape[1]} features, but {self.estimator} is expecting {size} features as "
                    f"input{hint}"
                )
            raise ValueError(f"{name} has {shape[1]} columns, but {size} were expected{hint}")

    def _settle(self, found: Columns, frame: Frame | None, sample: Callable[[Any], Frame | None]) -> bool:
        """Take the columns of this chunk, unless earlier ones have fixed them. Returns whether it did."""
        if self.columns is not None and (self.columns.names is not None or self.encoding is not None):
            return False
        self.columns = found
        if self.choose_encoding is not None:
            self.encoding = self.choose_encoding(Schema(found, frame, sample))
        return True

    def _array(self, chunk: Chunk) -> tuple[Table, Frame | None]:
        """The features, and where roles find the columns that they name."""
        X, known = chunk.X, self.columns and self.columns.real_names
        if (series := open_series(X)) is None:
            table = open_array(X, self.name, known, integers=self.integers)
        else:
            table = as_floats(series, self.name, times=self.times) if self.vectors else series
        if self.vectors and len(table.shape) == 1:
            table, self.saw_vector = OneColumn(table), True
        is_series = len(table.shape) == 1 and hasattr(X, "iloc") and labels_of(X) is not None
        hint = "one column of a frame is frame[[name]], and one row is frame.iloc[[i]]." if is_series else ""
        if not table.shape and not np.isscalar(X):
            hint = f"a {type(X).__name__} is no table; pass an array, a frame, a path or a query."
            hint += " Did you mean its .predictions?" if hasattr(X, "predictions") else ""
        self._check_shape(table.shape, hint)
        found, frame = Columns(table.shape[1], table.names), None
        derived = self._derived_features(chunk)
        if self.derived is not None:
            if derived or any(isinstance(name, str) for name in chunk[1:]):
                table = Remembered(table)
            is_unnamed = self.encoding is not None and known is None
            names = known or (Columns(found.size) if is_unnamed else found).keys
            frame = Extended(NamedArray(table, names), self.derived, {})
        self._settle(found.with_derived(derived), frame, lambda _: None)
        if frame is not None and derived:
            return self._appended(table, frame), frame
        return _CodedArray(table, self.encoding) if self.encoding and self.encoding.levels else table, frame

    def _appended(self, table: Table, frame: Frame) -> Table:
        assert self.columns is not None
        used, levels = self.encoding or (range(self.columns.size), {})
        n_real = self.columns.n_real
        real = Encoding([c for c in used if c < n_real], {c: v for c, v in levels.items() if c < n_real})
        more: list[Table | None] = [None] * len(self.columns.derived)
        for index in (index for index in used if index >= n_real):
            column = frame.column(name := self.columns.derived[index - n_real][0])
            more[index - n_real] = (
                Coded(column, levels[index]) if index in levels else as_numbers(column, name)
            )
        return Appended(_CodedArray(table, real), more)

    def _features(self, frame: Frame, chunk: Chunk) -> tuple[Names, Names]:
        """The frame's columns that are features, and those that are set aside."""
        known = self.columns
        named = {role: name for role in ROLES if isinstance(name := getattr(chunk, role), str)}
        for role, name in named.items():
            if self.derived is None and name not in frame.places and role in self.roles:
                named_column(frame, name, self._called(role))
        if "y" in named and "y" in self.roles and known and named["y"] in (known.names or ()):
            assert known.names
            if self.encoding is None or known.names.index(named["y"]) in self.encoding.used:
                raise ValueError(
                    f"y names the column {named['y']!r}, which is a feature of the rows seen before"
                )
        kept = {
            *((known and known.names) or ()),
            *(name for name in self.also_features if name != named.get("y")),
        }
        roles: Names = tuple(named.values())
        if isinstance(chunk.groups, SeveralNames):
            roles += chunk.groups.names
            for name in chunk.groups.names:
                named_column(frame, name, self.groups_name)
        if self.derived is not None:
            for role, name in named.items():
                if role in self.roles:
                    named_column(
                        Extended(frame, self.derived, self._aliases(frame.names)), name, self._called(role)
                    )
            features = (*kept, *(name for name, _ in self._derived_features(chunk)))
            kept = set(self._behind(features, frame.places)) - {find_label(named.get("y"), frame.places)}
            kept |= set(known.keys[: known.n_real] if known else ())
            hidden = (name for name in self.derived if name in frame.places)
            roles = (*self._behind(roles, frame.places), *hidden)
        aside = tuple(dict.fromkeys(n for n in (*(known.aside if known else ()), *roles) if n not in kept))
        names = frame.names
        if len(names) < len(frame.places):  # a stored index, which is a feature only if it was one before
            names = tuple(name for name in frame.places if name in kept or not is_row_label(name))
        return tuple(name for name in names if name not in aside) if aside else names, aside

    def _aliases(self, names: Names) -> dict[str, Any]:
        """After a fit on an array, x0, x1, … are a frame's columns by position."""
        if self.columns is None or self.columns.names is not None or self.encoding is None:
            return {}
        return {f"x{place}": name for place, name in enumerate(names)}

    def _frame(
        self, frame: Frame, chunk: Chunk, sample: Callable[[Any], Frame | None]
    ) -> tuple[Table, Frame]:
        match_foreign_names(frame, self.columns and self.columns.real_names, self.name)
        names, aside = self._features(frame, chunk)
        if self.columns is None or self.columns.names is None:
            self._check_shape((frame.n_rows, len(names)))
        found = Columns(len(names), names, (), aside).with_derived(self._derived_features(chunk))
        shown = frame if self.derived is None else Extended(frame, self.derived, self._aliases(names))
        is_first = self._settle(found, shown, sample)
        return self._table(shown if found.derived else frame, found, is_first), shown

    def _table(self, frame: Frame, found: Columns, is_first: bool) -> Table:
        assert self.columns is not None
        names, aside = found.keys, found.aside
        wanted = self.columns.names or names
        used, levels = self.encoding or (range(len(wanted)), {})
        if self.encoding is None:
            column_order(names, wanted, self.name, self.on_new_columns)
        elif absent := [wanted[column] for column in used if not frame.has(wanted[column])]:
            raise ValueError(f"the columns of {self.name} differ from those seen before: missing {absent}")
        if aside != self.columns.aside:
            self.columns = self.columns._replace(aside=aside)
        is_plain = not levels and not self.columns.times and len(used) == len(wanted)
        if is_plain and (table := whole_frame(frame, wanted, self.name)) is not None:
            return table
        if frame.is_matrix and not self.columns.times and (table := frame.matrix()) is not None:
            if wanted != frame.names:  # one that is not used may be absent
                table = Reordered(table, [frame.places.get(name, 0) for name in wanted])
            return _CodedArray(table, Encoding(list(used), levels)) if levels else table
        columns = {index: frame.column(wanted[index]) for index in used}
        self.kinds = {index: columns[index].kind for index in levels}
        behind = {place for index in used if index >= found.n_real for place in self.columns.reads(index)}
        inputs = {index: frame.column(wanted[index]) for index in sorted(behind)}
        if is_first:
            numbers = {index: column for index, column in columns.items() if index not in levels} | inputs
            times = [(index, column.kind) for index, column in numbers.items() if column.kind in TIMES]
            self.columns = self.columns._replace(times=tuple(times) if self.times else ())
        for index, column in inputs.items():  # dates must stay dates, and numbers numbers
            if column.kind in TIMES or index in dict(self.columns.times):
                self._numbers(column, index, f"column {wanted[index]!r} of {self.name}")
        tables: list[Table | None] = [None] * len(wanted)
        for index, column in columns.items():
            label = f"column {wanted[index]!r} of {self.name}"
            tables[index] = (
                Coded(column, levels[index]) if index in levels else self._numbers(column, index, label)
            )
        return SideBySide(tables, frame.n_rows)

    def _numbers(self, column: Column, index: int, label: str) -> Column:
        assert self.columns is not None
        otherwise = ", or name it in a Factor" if self.encoding else ", or leave it out"
        numbers = as_numbers(column, label, times=self.times, otherwise=otherwise)
        before = dict(self.columns.times).get(index, NUMBERS)
        if before != (now := numbers.kind if numbers.kind in TIMES else NUMBERS) and numbers.shape[0]:
            values = (value for value in numbers.factorise(0, numbers.shape[0])[0] if not is_missing(value))
            if (example := next(values, None)) is not None:
                raise ValueError(
                    f"{label} held {before}, but now holds {now}, such as {example!r}; convert it"
                )
        return numbers

    def _called(self, role: str) -> str:
        return self.groups_name if role in ("groups", "second_groups") else role

    def _feature_named(self, values: Any) -> tuple[int, Levels | None]:
        """The place and levels of the feature that these groups name, if it has some."""
        if (
            isinstance(values, str)
            and self.columns
            and self.encoding
            and values in (self.columns.names or ())
        ):
            return (place := self.columns.keys.index(values)), self.encoding.levels.get(place)
        return -1, None

    def _new_clusters(self, values: Any) -> Levels:
        """Those of a feature serve as they are, if they hold nothing from other rows."""
        if not self.two_way:
            return Clusters(self.groups_name)
        levels = self._feature_named(values)[1]
        is_shared = isinstance(levels, Identifiers) and not levels.codes and not levels.closed
        return levels if levels and is_shared else Identifiers(self.groups_name)

    def _vector(self, values: Any, role: str, frame: Frame | None, n_rows: int) -> Table | None:
        if values is None or role.removeprefix("second_") not in self.roles:
            return None
        if isinstance(values, Stretch):
            values = values.beside(n_rows, role)
        if role == "groups" and self.clusters is None:
            self.clusters = self._new_clusters(values)
        if role == "second_groups" and self.second_clusters is None:
            self.second_clusters = self._new_clusters(values)
        levels = {"y": self.labels, "groups": self.clusters, "second_groups": self.second_clusters}.get(role)
        if levels is not None and (feature := self._feature_named(values))[1] is levels:
            return SameCodes(feature[0], n_rows)
        column: Column | None
        role = self._called(role)
        if isinstance(values, str):
            column = named_column(frame, values, role)
        elif isinstance(values, SeveralNames):
            column = Joined([named_column(frame, name, role) for name in values.names])
        else:
            column = (
                only_column(values) if levels is None and role != "times" else labels_column(values, role)
            )
        table = open_array(values, role) if column is None else column
        require_one_per_row(table.shape, role, n_rows, self.columns.n_real if self.columns else 0)
        warn_if_reordered(frame and frame.index, values, role)
        if column is None:
            return table
        if role == "times" and (n_rows or column.kind in TIMES):  # an empty list would pass for numbers
            kind = column.kind if column.kind in TIMES else NUMBERS
            if (before := self.time_kind or kind) != kind:
                raise ValueError(f"times held {before}, but now holds {column.kind}")
            self.time_kind = kind
        label = f"{role} (column {values!r})" if isinstance(values, str) else role
        return (
            as_floats(column, label, times=self.times or role == "times")
            if levels is None
            else Coded(column, levels)
        )
