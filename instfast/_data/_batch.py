"""Consecutive rows in the form that the kernels read."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray

from .._core import describe_nonfinite
from .._native.machine import rows_listener
from ._column_list import ColumnList
from ._names import Columns

BLOCK_VALUES = 1 << 19


def pieces(values: NDArray[Any]) -> Iterator[tuple[int, NDArray[Any]]]:
    """(first index, view) along a vector. One NumPy call on all of it would be deaf to Ctrl-C."""
    return ((first, values[first : first + BLOCK_VALUES]) for first in range(0, len(values), BLOCK_VALUES))


class Batch(NamedTuple):
    """One or more consecutive rows, aligned and with any strides. They are not yet known to be finite.

    X is a `ColumnList` or an array of floats, or of integers if the source was asked for them. Levels,
    classes and groups are integer codes, or floats where some are missing. Any other y is floats.
    """

    X: Any
    y: NDArray[Any] | None
    weight: NDArray[Any] | None
    first_row: int  # among the rows that were not dropped
    columns: Columns
    name: str = "X"  # what the caller's argument is called
    groups: NDArray[Any] | None = None
    input_rows: range | NDArray[np.intp] | None = None  # their numbers in the input, if rows may be dropped
    may_drop: bool = False  # whether the method offers missing="drop"
    times: NDArray[Any] | None = None
    second_groups: NDArray[Any] | None = None

    def codes(self, column: int) -> NDArray[np.int32]:
        """Those of a column with levels, contiguous. Not to be changed, since they may be its own."""
        values = self.X.arrays[column] if isinstance(self.X, ColumnList) else self.X[:, column]
        if values.dtype.kind == "f" and not np.isfinite(values).all():
            row = int(np.argmin(np.isfinite(values)))
            self.between(row, row + 1).require_finite()
        return np.ascontiguousarray(values, np.int32)

    def row(self, index: int | np.integer[Any]) -> int:
        """The number that the user knows a row by."""
        return int(self.first_row + index if self.input_rows is None else self.input_rows[index])

    def count_samples(self) -> int:
        """The rows whose weight is not zero."""
        if self.weight is None:
            return len(self.X)
        return sum(int(np.count_nonzero(piece)) for _, piece in pieces(self.weight))

    def changed(self, change: Callable[[Any], Any]) -> "Batch":
        """With change(values) for everything that has a value for each row."""
        X = self.X.changed(change) if isinstance(self.X, ColumnList) else change(self.X)
        vectors = self.y, self.weight, self.groups, self.times, self.second_groups
        y, weight, groups, times, second = (None if v is None else change(v) for v in vectors)
        return self._replace(X=X, y=y, weight=weight, groups=groups, times=times, second_groups=second)

    def between(self, first: int, stop: int) -> "Batch":
        """Those rows, as views."""
        y, weight, groups, numbers, times, second = (
            None if values is None else values[first:stop]
            for values in (self.y, self.weight, self.groups, self.input_rows, self.times, self.second_groups)
        )
        place = (self.first_row + first, self.columns, self.name)
        return Batch(self.X[first:stop], y, weight, *place, groups, numbers, self.may_drop, times, second)  # type: ignore[arg-type]

    def parts(self, n_values: int = BLOCK_VALUES) -> Iterator["Batch"]:
        """The same rows as views of about n_values values each, for code that makes temporaries."""
        step = max(n_values // self.columns.size, 256)
        for first in range(0, len(self.X), step):
            yield self.between(first, first + step)
            if (listener := rows_listener.get()) is not None:
                listener(first + step)

    def blocks(self, n_values: int = BLOCK_VALUES) -> Iterator["Batch"]:
        """The same with X as an array."""
        for part in self.parts(n_values):
            yield part._replace(X=np.asarray(part.X)) if isinstance(part.X, ColumnList) else part

    def require_finite(self) -> None:
        """Raise for the first NaN or infinity. Call it once a sum is not finite: it reads every row."""
        for block in self.blocks():
            vectors = ("y", block.y), ("sample_weight", block.weight), ("times", block.times)
            for name, values in ((self.name, block.X), *vectors):
                if values is not None and (bad := ~np.isfinite(values)).any():
                    row, *column = np.argwhere(bad)[0].tolist()
                    place = f"row {block.row(row)}" + "".join(
                        f", column {self.columns.label(c)}" for c in column
                    )
                    if (found := describe_nonfinite(values[(row, *column)])) != "NaN":
                        raise ValueError(f"{name} has {found} at {place}")
                    raise ValueError(f"{name} has NaN (or a missing or masked value) at {place}{self.advice}")

    @property
    def advice(self) -> str:
        """What to do about a missing value."""
        return '; missing="drop" leaves out such rows' if self.may_drop else ""

    def explain_nonfinite_sums(self, what: str) -> NoReturn:
        """Name the value that spoiled the sums, or else say that `what` overflowed."""
        self.require_finite()
        raise ValueError(f"the values are too large: their {what} overflow float64. Rescale the data.")
