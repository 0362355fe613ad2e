"""Consecutive rows in the form that the kernels read."""

from collections.abc import Iterator
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray

from .._native.machine import rows_listener
from ._arguments import describe_nonfinite
from ._tables import Columns

BLOCK_VALUES = 1 << 19


def pieces(values: NDArray[Any]) -> Iterator[tuple[int, NDArray[Any]]]:
    """(first index, view) along a vector. One NumPy call on all of it would be deaf to Ctrl-C."""
    return ((first, values[first : first + BLOCK_VALUES]) for first in range(0, len(values), BLOCK_VALUES))


class Batch(NamedTuple):
    """One or more consecutive rows, as aligned float32 or float64 with any strides. Not yet known finite.

    X may hold integers if the source was asked for them.
    """

    X: NDArray[Any]
    y: NDArray[Any] | None
    weight: NDArray[Any] | None
    first_row: int
    columns: Columns
    name: str = "X"  # what the caller's argument is called

    def count_samples(self) -> int:
        """The rows whose weight is not zero."""
        if self.weight is None:
            return len(self.X)
        return sum(int(np.count_nonzero(piece)) for _, piece in pieces(self.weight))

    def require_finite(self) -> None:
        """Raise for the first NaN or infinity. Call it once a sum is not finite: it reads every row."""
        for block in self.blocks():
            for name, values in ((self.name, block.X), ("y", block.y), ("sample_weight", block.weight)):
                if values is not None and (bad := ~np.isfinite(values)).any():
                    row, *column = np.argwhere(bad)[0].tolist()
                    found = describe_nonfinite(values[(row, *column)])
                    place = f", column {self.columns.label(column[0])}" if column else ""
                    missing = " (or a missing or masked value)" if found == "NaN" else ""
                    raise ValueError(f"{name} has {found}{missing} at row {block.first_row + row}{place}")

    def blocks(self, n_values: int = BLOCK_VALUES) -> Iterator["Batch"]:
        """The same rows as views of about n_values values each, for NumPy code that makes temporaries."""
        step = max(n_values // self.columns.size, 256)
        for first in range(0, len(self.X), step):
            rows = slice(first, first + step)
            y, weight = (None if values is None else values[rows] for values in (self.y, self.weight))
            yield Batch(self.X[rows], y, weight, self.first_row + first, self.columns, self.name)
            if (listener := rows_listener.get()) is not None:
                listener(first + step)

    def explain_nonfinite_sums(self, what: str) -> NoReturn:
        """Name the value that spoiled the sums, or else say that `what` overflowed."""
        self.require_finite()
        raise ValueError(f"the values are too large: their {what} overflow float64. Rescale the data.")
