"""Ways to divide the rows into numbered cells, by row number alone. Each cell gets its own co-moments."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from .._data import Batch

Rows = slice | NDArray[np.intp]


class Partition(Protocol):
    def pieces(self, batch: Batch) -> Iterator[tuple[int, Batch]]:
        """Pairs of a cell and some of its rows. A piece does not know its row numbers."""


def _picked(values: Any, rows: Any) -> Any:
    """`take` is faster than indexing, but would first copy an array that is not contiguous."""
    takes = isinstance(values, np.ndarray) and values.flags.c_contiguous and not isinstance(rows, slice)
    return values.take(rows, 0) if takes else values[rows]


def _piece(batch: Batch, rows: Rows) -> Batch:
    X, y, weight = (None if values is None else _picked(values, rows) for values in batch[:3])
    assert X is not None
    return batch._replace(X=X, y=y, weight=weight)


def _blocks(batch: Batch) -> Iterator[Batch]:
    """Small enough to stay in cache while its cells are picked out, long enough to repay p² work on each."""
    return batch.parts(max(1 << 21, 4096 * batch.columns.size))


class Whole:
    def pieces(self, batch: Batch) -> Iterator[tuple[int, Batch]]:
        yield 0, batch


class Runs(NamedTuple):
    """Rows edges[i] .. edges[i + 1] are in cells[i]."""

    edges: NDArray[Any]
    cells: NDArray[Any]

    def pieces(self, batch: Batch) -> Iterator[tuple[int, Batch]]:
        edges = np.clip(self.edges - batch.first_row, 0, len(batch.X))
        for run in np.flatnonzero(np.diff(edges)):
            yield int(self.cells[run]), _piece(batch, slice(edges[run], edges[run + 1]))


class RoundRobin(NamedTuple):
    """Row i is in cell (n_before + i) mod n_cells."""

    n_cells: int
    n_before: int

    def pieces(self, batch: Batch) -> Iterator[tuple[int, Batch]]:
        for block in _blocks(batch):
            for row in range(min(self.n_cells, len(block.X))):
                cell = (self.n_before + block.first_row + row) % self.n_cells
                yield cell, _piece(block, slice(row, None, self.n_cells))


class Labelled(NamedTuple):
    """Row i is in cells[i]."""

    cells: NDArray[Any]

    def pieces(self, batch: Batch) -> Iterator[tuple[int, Batch]]:
        cells = self.cells[batch.first_row : batch.first_row + len(batch.X)]
        order = np.argsort(cells, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(cells[order])) + 1):
            yield int(cells[rows[0]]), _piece(batch, rows)


class Overlaid(NamedTuple):
    """Several partitions of the same rows, with distinct cell numbers. They share each block."""

    layers: tuple[Partition, ...]

    def pieces(self, batch: Batch) -> Iterator[tuple[int, Batch]]:
        for block in _blocks(batch):
            for layer in self.layers:
                yield from layer.pieces(block)
