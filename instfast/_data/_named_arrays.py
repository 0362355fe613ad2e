"""An array whose columns are asked for by name, and that has derived columns after its own."""

from collections.abc import Hashable, Sequence
from typing import Any

from ._column_list import ColumnList
from ._columns import NUMBERS, ArrayColumn, Column, Factorised, factorise_array
from ._frames import Frame
from ._keys import Keys, keys_of_numbers
from ._names import Names
from ._tables import SideBySide, Table, Wrapped


class Remembered(Wrapped):
    """Holds on to the last block, so that it is converted or fetched once for all its columns."""

    _last: tuple[int, Any] | None = None

    def read(self, first: int, stop: int) -> Any:
        last = self._last
        if last is None or not last[0] <= first <= stop <= last[0] + len(last[1]):
            last = self._last = first, self._table.read(first, stop)
        return last[1][first - last[0] : stop - last[0]]


class _MatrixColumn(Column):
    kind = NUMBERS

    def __init__(self, table: Table, place: int) -> None:
        self._table, self._place, self.shape = table, place, table.shape[:1]
        self.row_bytes, self.holds_floats = 8, False

    def read(self, first: int, stop: int) -> Any:
        return ArrayColumn(self._table.read(first, stop)[:, self._place]).read(0, stop - first)

    def factorise(self, first: int, stop: int) -> Factorised:
        return factorise_array(self.read(first, stop))

    def keys(self, first: int, stop: int) -> Keys | None:
        return keys_of_numbers(self.read(first, stop))


class NamedArray(Frame):
    def __init__(self, table: Table, names: Names) -> None:
        super().__init__(table, names, table.shape[0])

    def column(self, name: Hashable) -> Column:
        return _MatrixColumn(self.native, self.places[name])


class Appended(Table):
    """A table that reads as a `ColumnList`, and then more columns, of which None is one that is not used."""

    def __init__(self, table: Table, more: Sequence[Table | None]) -> None:
        self._table, self._more = table, SideBySide(more, table.shape[0])
        self.shape, self.edges = (table.shape[0], table.shape[1] + len(more)), table.edges
        self.row_bytes = table.row_bytes + self._more.row_bytes
        self.is_costly = table.is_costly or self._more.is_costly

    def read(self, first: int, stop: int) -> Any:
        return ColumnList((*self._table.read(first, stop).arrays, *self._more.read(first, stop).arrays))
