"""Results with an entry for each row of the input. Those of rows that were left out are NaN."""

import math
import os
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ._batch import Batch
from ._dask import Partitioned
from ._names import Names
from ._passes import Rows
from ._reader import Reader
from ._rows import RowSource
from ._source import Chunk, Held

Fill = Callable[[Batch, NDArray[Any], int], None]  # writes a batch's results, with so many threads


def require_memory(shape: tuple[int, ...]) -> None:
    """A system that overcommits would grant the array, and kill the process as it fills."""
    size = 8 * math.prod(shape)
    if size > 1 << 28 and hasattr(os, "sysconf"):
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        if 0 < memory < size:
            raise MemoryError(
                f"an output of shape {shape} would take {size / 1e9:,.1f} GB, and this machine has "
                f"{memory / 1e9:,.1f} GB. Pass fewer rows at a time, or record less."
            )


def _with_gaps(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """A type that holds NaN too."""
    return dtype if dtype.kind == "f" else np.dtype(np.float64 if dtype.kind in "iu" else object)


def _precision(X: Any) -> np.dtype[Any]:
    return np.dtype(np.float32 if X.dtype == np.float32 else np.float64)


class Output:
    """It is filled batch by batch: in place if its length is known, and else in pieces.

    A `dtype` of None is float32 for rows of float32, and else float64.
    """

    def __init__(self, rows: Rows, *row_shape: int, dtype: DTypeLike | None = np.float64) -> None:
        self._rows, self._row_shape, self._dtype = rows, row_shape, dtype
        self._array: NDArray[Any] | None = None
        self._pieces: list[tuple[Any, NDArray[Any]]] = []  # with their rows' numbers
        self._n_filled = 0
        require_memory((rows.n_input_rows or 0, *row_shape))
        rows.warn_of_order("The results are in the order of the rows")

    def room(self, batch: Batch) -> NDArray[Any]:
        """Where the results for `batch` go."""
        dtype = _precision(batch.X) if self._dtype is None else self._dtype
        n_rows, first = len(batch.X), batch.row(0)
        if self._rows.n_input_rows is not None:
            self._place(dtype)
            assert self._array is not None
            if not isinstance(batch.input_rows, np.ndarray):
                self._skip_to(first, first + n_rows)
                if self._array.dtype == dtype:
                    return self._array[first : first + n_rows]
        numbers = (
            batch.input_rows if isinstance(batch.input_rows, np.ndarray) else slice(first, first + n_rows)
        )
        self._pieces.append((numbers, room := np.empty((n_rows, *self._row_shape), dtype)))
        return room

    def _skip_to(self, first: int, stop: int) -> None:
        """The rows before `first` that have no result get NaN. Those up to `stop` count as filled."""
        assert self._array is not None
        if first > self._n_filled:
            self._array = self._array.astype(_with_gaps(self._array.dtype), copy=False)
            self._array[self._n_filled : first] = np.nan
        self._n_filled = max(self._n_filled, stop)

    def _place(self, dtype: DTypeLike) -> None:
        """Move the pieces into the array."""
        if self._array is None:
            self._array = np.empty((self._rows.n_input_rows or 0, *self._row_shape), dtype)
        for numbers, values in self._pieces:
            if isinstance(numbers, slice):
                self._skip_to(numbers.start, numbers.stop)
            else:
                self._skip_to(numbers[-1] + 1, numbers[-1] + 1)
            self._array[numbers] = values
        self._pieces.clear()

    def whole(self) -> NDArray[Any]:
        """After the pass."""
        dtypes = {values.dtype for _, values in self._pieces}
        self._place(np.result_type(*dtypes) if dtypes else self._dtype or np.float64)
        assert self._array is not None
        self._skip_to(len(self._array), len(self._array))
        return self._array


def _mapped(rows: Rows, fill: Fill, n_threads: int, row_shape: tuple[int, ...], dtype: Any) -> NDArray[Any]:
    output = Output(rows, *row_shape, dtype=dtype)
    for batch in rows:
        fill(batch, output.room(batch), n_threads)
    return output.whole()


def _map_partition(reader: Reader, fill: Fill, row_dtype: Any, empty: NDArray[Any], X: Any) -> NDArray[Any]:
    try:
        values = _mapped(Rows(Held(Chunk(X)), reader.copy()), fill, 1, empty.shape[1:], row_dtype)
    except ValueError as error:
        error.add_note("In a lazy result, rows count from the start of their partition.")
        raise
    return values.astype(empty.dtype, copy=False)


def map_rows(
    source: RowSource,
    fill: Fill,
    n_threads: int,
    names: Names | str,
    *,
    dtype: DTypeLike | None = np.float64,
    classes: NDArray[Any] | None = None,
    lazy: bool = False,
) -> Any:
    """A vector of that name, or a matrix with those columns, that fill(batch, out, n_threads) writes.

    It is an array, or with `lazy` a Dask collection like the source's, which alone has the names.
    If the results are `classes`, they have their type.
    """
    row_shape = () if isinstance(names, str) else (len(names),)
    dtype = dtype if classes is None else classes.dtype
    if not isinstance(lazy, bool | np.bool_):
        raise TypeError(f"lazy must be True or False, got {lazy!r}")
    if not lazy:
        return _mapped(source, fill, n_threads, row_shape, dtype)
    if source._whole is not None or not isinstance(partitioned := source._source, Partitioned):
        raise ValueError(
            "lazy=True leaves the result on Dask's workers, so X must be a Dask array or DataFrame"
        )
    assert source._head is not None
    own = np.dtype(_precision(source._head[1].X.read(0, 0)) if dtype is None else dtype)
    empty = np.empty((0, *row_shape), _with_gaps(own) if source.may_skip or own.kind == "U" else own)
    return partitioned.map(
        partial(_map_partition, source._reader.copy(), fill, own, empty), empty, names, classes
    )
