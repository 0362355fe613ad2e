"""What a data frame of any library offers, and NumPy's and xarray's own labelled tables."""

from collections import Counter
from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._columns import NUMBERS, ArrayColumn, Column, column_of_values
from ._names import Names, is_row_label, plain_labels
from ._tables import Table, open_array

SMALL_FRAME = 1 << 17  # values, which one copy reads sooner than a look at each column


class Frame:
    index: Any = None  # pandas' labels of the rows
    is_matrix = False  # of numbers, which is read by rows
    was_an_array = False  # to programs that count on that: its results are arrays, and foreign names no error

    def __init__(self, native: Any, names: Any, n_rows: int) -> None:
        self.native, self.names, self.n_rows = native, plain_labels(names), n_rows
        self.places = {name: place for place, name in enumerate(self.names)}
        if len(self.places) < len(self.names):
            repeated = [name for name, count in Counter(self.names).items() if count > 1]
            raise ValueError(
                f"the frame has several columns named {repeated[0]!r}; rename or drop all but one"
            )
        self.names = tuple(name for name in self.names if not is_row_label(name))

    def column(self, name: Hashable) -> Column:
        raise NotImplementedError

    def has(self, name: Hashable) -> bool:
        return name in self.places

    def named(self, name: str) -> Column:
        """As `column`, for a name that the user wrote."""
        return self.column(name)

    def kind(self, name: Hashable) -> str:
        return NUMBERS if self.is_matrix else self.column(name).kind

    def matrix(self) -> Table | None:
        """All the columns at once, if they are numbers and that costs no large copy."""
        return None

    def like(self, rows: NDArray[Any], names: Names) -> Any:
        """A matrix with those columns as a frame of this library, with this one's index and column order."""
        return rows

    def like_column(self, values: NDArray[Any], name: str) -> Any:
        """The same for a vector."""
        return values

    def _in_own_order(self, rows: NDArray[Any], names: Names) -> dict[Hashable, NDArray[Any]]:
        columns = dict(zip(names, rows.T, strict=True))
        return {name: columns[name] for name in sorted(names, key=self.places.__getitem__)}


class Records(Frame):
    """A structured array."""

    def __init__(self, array: NDArray[Any]) -> None:
        super().__init__(array, array.dtype.names, len(array))

    def column(self, name: Hashable) -> Column:
        return column_of_values(self.native[name])


class LabelledArray(Frame):
    """An xarray matrix whose second dimension has coordinates."""

    was_an_array = True

    def __init__(self, array: Any, names: Names) -> None:
        super().__init__(array, names, len(array))
        self.is_matrix = array.dtype.kind in "fiub"

    def column(self, name: Hashable) -> Column:
        return ArrayColumn(np.asarray(self.native[:, self.places[name]]))

    def matrix(self) -> Table | None:
        return open_array(self.native, "X") if self.is_matrix else None
