"""The columns that a state has seen, and matching others to them by name."""

import re
import sys
from collections import Counter
from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

import numpy as np

Names = tuple[Hashable, ...]
_ROW_LABELS = r"__index_level_\d+__|__null_dask_index__"


class Columns(NamedTuple):
    """How many columns the rows have, and what a data frame told about them."""

    size: int
    names: Names | None = None
    times: tuple[tuple[int, str], ...] = ()  # the place and kind of each date or duration
    aside: Names = ()  # those that held y, weights or groups, which later frames may still have

    def label(self, index: int) -> str:
        return str(index) if self.names is None else repr(self.names[index])

    def joined(self, other: "Columns") -> "Columns":
        """The columns of two states that are merged, which must agree."""
        if self.size != other.size:
            raise ValueError(f"cannot merge states of {self.size} and {other.size} columns")
        if not (self.names and other.names):
            return self if self.names else other
        if self.names != other.names:
            raise ValueError(f"cannot merge states with columns {list(self.names)} and {list(other.names)}")
        for index, kind in sorted({*self.times} ^ {*other.times}):
            raise ValueError(
                f"cannot merge states of which only one has {kind} in column {self.label(index)}"
            )
        return self._replace(aside=tuple(dict.fromkeys([*self.aside, *other.aside])))


def class_of(module: str, name: str) -> Any:
    """For `isinstance`, without importing the library: whoever holds one of its objects has done so."""
    return getattr(sys.modules.get(module), name, ())


def plain_labels(labels: Iterable[Hashable]) -> Names:
    return tuple(label.item() if isinstance(label, np.generic) else label for label in labels)


def is_row_label(name: Hashable) -> bool:
    """pandas and Dask write an index that has no name as such a column."""
    return isinstance(name, str) and name[:2] == "__" and bool(re.fullmatch(_ROW_LABELS, name))


def coordinate_names(index: Any) -> Names | None:
    """xarray's, as text, so that a whole number in a term stays a position. 0, 1, … are no names."""
    if index is None or not index.is_unique or (labels := index.tolist()) == list(range(len(labels))):
        return None
    return tuple(map(str, labels))


def may_have_labels(kind: type[Any]) -> bool:
    """Whether the entries of such a vector can have names."""
    if issubclass(kind, tuple):
        return hasattr(kind, "_fields")
    return issubclass(kind, (class_of("pandas", "Series"), class_of("xarray", "DataArray")))


def labels_of(vector: Any) -> Names | None:
    """Of a pandas Series, a named tuple, or an xarray vector with coordinates."""
    if not may_have_labels(type(vector)):
        return None
    if isinstance(vector, tuple):
        return tuple(vector._fields)  # type: ignore[attr-defined]
    if hasattr(vector, "iloc"):
        return plain_labels(vector.index)
    return coordinate_names(vector.indexes.get(vector.dims[0])) if vector.ndim == 1 else None


def column_order(present: Names, wanted: Names, name: str) -> list[int]:
    """Where each of the `wanted` labels stands among those `present`."""
    if present == wanted:
        return list(range(len(wanted)))
    expected, found = Counter(wanted), Counter(present)
    if expected != found:
        raise ValueError(
            f"the columns of {name} differ from those seen before: "
            f"missing {list(expected - found)}, unexpected {list(found - expected)}"
        )
    if len(found) < len(present):
        raise ValueError(f"the columns of {name} cannot be matched by name, since a name is repeated")
    places = {label: index for index, label in enumerate(present)}
    return [places[label] for label in wanted]
