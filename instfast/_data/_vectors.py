"""What goes with the rows: y, weights and groups, which are paired with them by position."""

from typing import Any, NamedTuple

import numpy as np

from .._core import warn
from ._columns import COMPLEX, Column, column_of_values
from ._frames import Frame
from ._names import class_of
from ._numbers import only_column
from ._source import passes_differ
from ._suspects import DataWarning


def rows_of(vector: Any, first: int, stop: int) -> Any:
    return getattr(vector, "iloc", vector)[first:stop]


class Stretch(NamedTuple):
    """A vector for all the rows of a stream, from that of a chunk's first row on."""

    values: Any
    first: int
    fitted_before: bool  # whether an earlier pass had as many rows as it has values

    def beside(self, n_rows: int, role: str) -> Any:
        if len(self.values) < self.first + n_rows:
            if self.fitted_before:
                raise passes_differ(f"there are more than the {len(self.values)} rows of the first")
            raise wrong_length(role, len(self.values), f"at least {self.first + n_rows}")
        return rows_of(self.values, self.first, self.first + n_rows)


def wrong_length(role: str, length: int, n_rows: int | str) -> ValueError:
    role = role.removeprefix("second_")
    return ValueError(f"{role} must have one {entry(role)} per row: got {length} for {n_rows} rows")


def entry(role: str) -> str:
    return "label" if role in ("groups", "by") else "value"


def require_one_per_row(shape: tuple[int, ...], role: str, n_rows: int, n_columns: int) -> None:
    if shape not in ((n_rows,), (n_rows, 1)):
        hint = "Rows are samples: X may be transposed." if shape[:1] == (n_columns,) else ""
        if len(shape) == 2 and shape[0] == n_rows:
            hint = "Pass one column at a time."
        raise ValueError(
            f"{role} must have one {entry(role)} per row of X, shape ({n_rows},), got {shape}. {hint}".strip()
        )


def named_column(frame: Frame | None, name: str, role: str) -> Column:
    if frame is None:
        raise ValueError(
            f"{role} names the column {name!r}, but X has no column names; pass its values instead"
        )
    if not frame.has(name):
        raise ValueError(
            f"{role} names the column {name!r}, which X lacks; its columns are {list(frame.names)}"
        )
    return frame.named(name)


def labels_column(values: Any, role: str) -> Column:
    column = only_column(values) or column_of_values(values)
    if len(column.shape) == 1 and column.kind == COMPLEX:
        raise ValueError(f"Complex data not supported: {role} is complex")
    return column


def has_index(vector: Any) -> bool:
    return isinstance(vector, (class_of("pandas", "Series"), class_of("pandas", "DataFrame")))


def dates_of(index: Any) -> Any:
    """The dates or periods of a pandas index, if just one of its levels has any."""
    levels = range(0 if index is None else index.nlevels)
    types = (index.dtype if index.nlevels == 1 else index.levels[level].dtype for level in levels)
    dated = [level for level, own in enumerate(types) if own.kind == "M" or own.name.startswith("period")]
    dates = index.get_level_values(dated[0]) if len(dated) == 1 else None
    return dates if hasattr(dates, "asi8") else None


def as_own_name(vector: Any, X: Any, features: Any = None) -> Any:
    """The name of a frame's own column, which would otherwise stay in it. `features` must stay."""
    name = getattr(vector, "name", None)
    if not (isinstance(name, str) and hasattr(vector, "equals") and hasattr(X, "equals")):
        return vector
    if name in (features or ()) or name not in getattr(X, "columns", ()):
        return vector
    return name if type(X[name]) is type(vector) and vector.equals(X[name]) else vector


def _other_dates(ours: Any, theirs: Any) -> Any:
    """Where two indexes of dates disagree, or None. Other labels often differ only by a `reset_index`."""
    ours, theirs = dates_of(ours), dates_of(theirs)
    if ours is None or theirs is None or len(ours) != len(theirs) or type(ours) is not type(theirs):
        return None
    if ours.dtype.kind == "M" and (ours.tz is None) != (theirs.tz is None):
        return None
    return (ours != theirs) & ~(ours.isna() & theirs.isna())


def warn_if_reordered(ours: Any, vector: Any, role: str, *, is_local: bool = True) -> None:
    """pandas would pair the rows by their labels. Which was meant cannot be told."""
    if ours is None or not has_index(vector):
        return
    theirs = vector.index
    if ours.equals(theirs) or ours.nlevels != theirs.nlevels:
        return
    index = "X.index" if is_local else "X.index.compute()"
    if ours.isin(theirs).all() and theirs.isin(ours).all():
        what, differs = "the same index in different orders", ours != theirs
        by_label = f"{role}.loc[{index}]" if ours.is_unique else f"{role} as the name of a column of X"
    elif (differs := _other_dates(ours, theirs)) is not None:
        what, by_label = "different dates in their indexes", "the rows that both have, as from an inner join,"
    else:
        return
    if not np.any(differs):  # the same instants in two time zones
        return
    row = int(np.argmax(np.asarray(differs)))
    warn(
        f"X and {role} have {what}: row {row} has the label {ours[row : row + 1].tolist()[0]!r} in X and "
        f"{theirs[row : row + 1].tolist()[0]!r} in {role}. They were paired by position. Pass {by_label} to "
        f"pair them by label, or {role}.to_numpy() if position is right.",
        DataWarning,
    )
