"""A matrix whose columns each have their own type and buffer. The kernels read it in place."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._native.columns import view_columns


class ColumnList:
    """To NumPy it is a matrix of floats: float32 if every column is, and else float64.

    A slice of rows is another list. Any other index gives a copy as an array.
    """

    __slots__ = ("__weakref__", "arrays", "dtype", "shape", "view")
    ndim = 2

    def __init__(self, arrays: Iterable[NDArray[Any]]) -> None:
        self.arrays = tuple(arrays)
        self.view = view_columns(self.arrays)
        self.shape = (len(self.arrays[0]), len(self.arrays))
        single = all(array.dtype == np.float32 for array in self.arrays)
        self.dtype = np.dtype(np.float32 if single else np.float64)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice):
            return ColumnList(array[key] for array in self.arrays)
        rows, columns = key if isinstance(key, tuple) else (key, slice(None))
        if isinstance(columns, int | np.integer):
            return self.arrays[columns][rows].astype(self.dtype, copy=False)
        chosen = self.arrays[columns] if isinstance(columns, slice) else [self.arrays[c] for c in columns]
        if not chosen:
            return np.empty((len(self.arrays[0][rows]), 0), self.dtype)
        return np.array([array[rows] for array in chosen], self.dtype).T

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.arrays, dtype or self.dtype).T

    def __reduce__(self) -> tuple[Any, ...]:
        return _restored, (self.arrays,)

    def changed(self, change: Any) -> "ColumnList":
        """With change(column) for each. One that repeats a value, as an unused one does, takes no memory."""
        changed = [change(array) if array.strides[0] else None for array in self.arrays]
        n_rows = next((len(array) for array in changed if array is not None), None)
        if n_rows is None:
            return ColumnList(map(change, self.arrays))
        return ColumnList(
            np.broadcast_to(old[:1], n_rows) if new is None else new
            for old, new in zip(self.arrays, changed, strict=True)
        )


def _restored(arrays: tuple[NDArray[Any], ...]) -> ColumnList:
    """An array may be unpickled over a message's own bytes."""
    return ColumnList(np.require(array, requirements="A") for array in arrays)
