"""Groups that cluster the rows in two ways, split into a vector or a name for each."""

from collections.abc import Collection
from typing import Any

import numpy as np

from ._libraries import open_frame
from ._names import class_of

_MOST_NAMES = 8  # a longer list is one of labels, even if it has the wrong length


def too_many_ways(count: int) -> ValueError:
    return ValueError(
        f"groups must have one label per row, or cluster in one or two ways, but it has {count} columns or "
        "names. Keep two, or join nested ones into one column."
    )


def may_be_names(groups: Any) -> bool:
    is_short = isinstance(groups, list | tuple) and 0 < len(groups) <= _MOST_NAMES
    return is_short and all(isinstance(name, str) for name in groups)


def count_rows(X: Any) -> int | None:
    """Of an array or a frame. None for what would have to be read."""
    if (frame := open_frame(X)) is not None:
        return int(frame.n_rows)
    if isinstance(X, list | tuple):
        is_row = X and isinstance(X[0], list | tuple | np.ndarray) and np.ndim(X[0]) == 1
        return len(X) if is_row else None
    n_rows = X.shape[0] if hasattr(type(X), "__array__") and len(getattr(X, "shape", ())) == 2 else None
    return n_rows if isinstance(n_rows, int) else None


def are_names(groups: Any, n_rows: int | None, columns: Collection[Any] = ()) -> bool:
    """A list with an entry for each row holds labels. While the rows are not counted, `columns` decide."""
    if not may_be_names(groups):
        return False
    return any(name in columns for name in groups) if n_rows is None else n_rows != len(groups)


def split_names(names: Any) -> tuple[str, str | None]:
    if len(names) > 2:
        raise too_many_ways(len(names))
    return names[0], names[1] if len(names) == 2 else None


def split_values(groups: Any) -> tuple[Any, Any]:
    """Anything but a table of several columns is one way."""
    if isinstance(groups, class_of("dask.dataframe", "DataFrame")):
        ways = [groups[name] for name in groups.columns]
    elif (frame := open_frame(groups)) is not None:
        ways = [frame.native[:, frame.places[n]] if frame.is_matrix else frame.native[n] for n in frame.names]
    else:
        table = groups
        if isinstance(groups, list | tuple) and groups and isinstance(groups[0], list | tuple | np.ndarray):
            table = np.array(groups, dtype=object)
        if not hasattr(type(table), "__array__") or len(getattr(table, "shape", ())) != 2:
            return groups, None
        if table.shape[1] > 2:
            raise too_many_ways(table.shape[1])
        ways = [table[:, way] for way in range(table.shape[1])]
    if len(ways) > 2:
        raise too_many_ways(len(ways))
    return (ways[0], ways[1]) if len(ways) == 2 else (groups, None)
