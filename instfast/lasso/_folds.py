"""Cross-validation splits as unions of cells, so that one pass serves them all."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._core import joined
from .._moments import CoMoments
from ._cells import Labelled, Overlaid, Partition, Runs

Counts = NDArray[np.intp]

_FEW_CELLS = 16
_LONG_RUN = 2048


class Split(NamedTuple):
    """How often each side holds each of the cells first_cell, first_cell + 1, …, which cover the rows."""

    first_cell: int
    train: Counts
    test: Counts


def contiguous_folds(n_folds: int, n_rows: int) -> Runs:
    """As scikit-learn's KFold: the first n_rows mod n_folds folds have one more row."""
    folds = np.arange(n_folds + 1)
    return Runs(folds * (n_rows // n_folds) + np.minimum(folds, n_rows % n_folds), folds[:-1])


def leave_one_cell_out(n_cells: int) -> Iterator[Split]:
    for cell in range(n_cells):
        test = (np.arange(n_cells) == cell).astype(np.intp)
        yield Split(0, 1 - test, test)


def _row_counts(rows: Any, n_rows: int) -> Counts:
    """How often an index list or a mask names each row."""
    index = np.asarray(rows)
    if index.dtype.kind == "b" and index.shape == (n_rows,):
        return index.astype(np.intp)
    if index.ndim != 1 or (index.size and index.dtype.kind not in "iu"):
        raise ValueError("each side of a split in cv must be a list of row numbers, or a mask of the rows")
    index = index.astype(np.intp, copy=False)
    lowest, highest = index.min(initial=0), index.max(initial=0)
    if lowest < -n_rows or highest >= n_rows:
        raise ValueError(f"cv names row {highest if highest >= n_rows else lowest}, but X has {n_rows} rows")
    return np.bincount(index % n_rows if lowest < 0 else index, minlength=n_rows)


def _renumbered(keys: Counts) -> tuple[Counts, Counts]:
    """The distinct keys, and each key's place among them; without sorting if the keys are small."""
    if keys.max() > 4 * len(keys):
        return np.unique(keys, return_inverse=True)
    present = np.bincount(keys) > 0
    return np.flatnonzero(present), (np.cumsum(present) - 1)[keys]


class _Layer:
    """The coarsest cells of which every side of some splits is a union."""

    def __init__(self, n_rows: int, first_cell: int) -> None:
        self.first_cell, self.n_cells = first_cell, 1
        self._cells = np.zeros(n_rows, dtype=np.intp)
        self._steps: list[tuple[Counts, ...]] = []  # for each new cell: its old cell, and its two counts

    def take(self, train: Counts, test: Counts) -> bool:
        """Refine the cells by a split, unless they would be too many: random splits double them."""
        shape = (self.n_cells, int(train.max()) + 1, int(test.max()) + 1)
        keys, cells = _renumbered((self._cells * shape[1] + train) * shape[2] + test)
        if self._steps and len(keys) > max(_FEW_CELLS, 2 * len(self._steps) + 4):
            return False
        self._cells, self.n_cells = cells, len(keys)
        self._steps.append(np.unravel_index(keys, shape))
        return True

    def finished(self) -> tuple[Partition, list[Split]]:
        splits, ancestors = [], np.arange(self.n_cells)
        for parents, train, test in reversed(self._steps):
            splits.append(Split(self.first_cell, train[ancestors], test[ancestors]))
            ancestors = parents[ancestors]
        cells = (self._cells + self.first_cell).astype(np.min_scalar_type(self.first_cell + self.n_cells))
        starts = np.append(0, np.flatnonzero(cells[1:] != cells[:-1]) + 1)
        if len(starts) > max(2 * self.n_cells, len(cells) // _LONG_RUN):
            return Labelled(cells), splits[::-1]
        return Runs(np.append(starts, len(cells)), cells[starts]), splits[::-1]


def given_folds(
    pairs: Iterable[Any], n_rows: int, kept: Counts | None = None
) -> tuple[Partition, list[Split]]:
    """Cells for any (train, test) pairs: they may overlap, repeat rows and leave rows out.

    If only some of the rows that they number are read, `kept` lists those.
    """
    n_kept, read = (n_rows, slice(None)) if kept is None else (len(kept), kept)
    layers, layer, n_pairs = [], _Layer(n_kept, 0), 0
    for pair in pairs:
        if not hasattr(pair, "__len__") or len(pair) != 2:
            raise ValueError("cv must give pairs (train, test) of row numbers")
        train, test = (_row_counts(rows, n_rows)[read] for rows in pair)
        if not layer.take(train, test):
            layers.append(layer.finished())
            layer = _Layer(n_kept, layer.first_cell + layer.n_cells)
            layer.take(train, test)
        n_pairs += 1
    if not n_pairs:
        raise ValueError("cv gave no split; a generator of splits can be used only once")
    partitions, splits = zip(*layers, layer.finished(), strict=True)
    in_place = len(partitions) == 1 and isinstance(partitions[0], Runs)
    return partitions[0] if in_place else Overlaid(partitions), [split for some in splits for split in some]


class Unions:
    """Co-moments of unions of cells, by merging alone: subtracting a fold from the total would cancel.

    Merges of whole halves, quarters, … are kept, so leaving out each of k cells takes k log k merges.
    """

    def __init__(self, cells: dict[int, CoMoments]) -> None:
        self._cells = cells
        self._ranges: dict[tuple[int, int], CoMoments | None] = {}

    def of(self, first: int, counts: Counts) -> CoMoments | None:
        """Cell first + i taken counts[i] times, or None if that has no weight."""
        if len(counts) == 1:
            sums, count = self._cells.get(first), int(counts[0])
            if sums is None or count <= 1:
                return sums if count else None
            return sums._replace(weight=count * sums.weight, centred=count * sums.centred)
        if not counts.any():
            return None
        key, whole = (first, len(counts)), bool((counts == 1).all())
        if whole and key in self._ranges:
            return self._ranges[key]
        half = len(counts) // 2
        left, right = self.of(first, counts[:half]), self.of(first + half, counts[half:])
        union = joined(CoMoments.merged, left, right)
        if whole:
            self._ranges[key] = union
        return union
