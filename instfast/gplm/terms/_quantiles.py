"""Knots at the quantiles of a column, from histograms that are refined until no cell is crowded.

Counts and extremes ignore the order of the rows and how they are split, so the knots do too.
"""

from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

import numpy as np

from ..._core import FloatArray
from ..._data import Batch
from .._rows import ModelRows, kept_blocks
from ._margins import BSplines

_FIRST_CELLS, _PARTS = 4096, 256
_CELLS_PER_INTERVAL = 16
_MAX_PASSES = 12


class _Cells(NamedTuple):
    sizes: FloatArray
    low: FloatArray
    high: FloatArray

    @classmethod
    def of(cls, values: FloatArray, edges: FloatArray) -> "_Cells":
        """Values outside the edges are left out."""
        values = np.r_[-np.inf, np.sort(values), np.inf]
        starts = np.r_[np.searchsorted(values, edges[:-1]), np.searchsorted(values, edges[-1], "right")]
        sizes = np.diff(starts).astype(np.float64)
        low, high = values[starts[:-1]], values[starts[1:] - 1]
        return cls(sizes, np.where(sizes > 0, low, np.inf), np.where(sizes > 0, high, -np.inf))

    def merged(self, later: "_Cells") -> "_Cells":
        return _Cells(
            self.sizes + later.sizes, np.minimum(self.low, later.low), np.maximum(self.high, later.high)
        )


def _merged(first: dict[BSplines, _Cells], later: dict[BSplines, _Cells]) -> dict[BSplines, _Cells]:
    return {margin: cells.merged(later[margin]) for margin, cells in first.items()}


def _count(edges: dict[BSplines, FloatArray], batches: Iterable[Batch], _: int) -> dict[BSplines, _Cells]:
    total = {margin: _Cells.of(np.empty(0), places) for margin, places in edges.items()}
    for _block, values in kept_blocks(batches, [margin.column for margin in edges]):
        cells = {margin: _Cells.of(values[:, i], edges[margin]) for i, margin in enumerate(edges)}
        total = _merged(total, cells)
    return total


def _masses(cells: _Cells, n_intervals: int) -> FloatArray:
    """One value, however often it occurs, takes at most one interval's share of the knots."""
    masses, tied = cells.sizes, cells.low == cells.high
    for _ in range(100):
        masses = np.where(tied, np.minimum(masses, max(masses.sum() / n_intervals, 1)), masses)
    return masses


def quantile_knots(margins: list[BSplines], rows: ModelRows) -> dict[BSplines, FloatArray]:
    """From one end of the bounds to the other. There are fewer if the column has too few values."""
    edges = {
        m: np.linspace(m.bounds[0], m.bounds[1], _FIRST_CELLS + 1) for m in margins if m.bounds is not None
    }
    knots = {}
    for _ in range(_MAX_PASSES):
        if not edges:
            break
        for margin, cells in rows.reduce(partial(_count, edges), _merged, 1).items():
            cells = _Cells(*(field[cells.sizes > 0] for field in cells))
            n_intervals, ends = margin.size - 3, edges.pop(margin)[[0, -1]]
            masses, inner = _masses(cells, n_intervals), cells.low
            if len(inner) > n_intervals + 1:
                shares = (np.arange(1, n_intervals) + 1e-9) / n_intervals * masses.sum()
                inner = inner[np.searchsorted(np.cumsum(masses), shares)]
            knots[margin] = np.unique(np.r_[ends, inner])
            crowded = (masses * _CELLS_PER_INTERVAL * n_intervals > masses.sum()) & (cells.low < cells.high)
            if crowded.any():
                parts = np.linspace(cells.low[crowded], cells.high[crowded], _PARTS, endpoint=False)
                edges[margin] = np.unique(np.r_[ends, cells.low, parts.ravel()])
    return knots
