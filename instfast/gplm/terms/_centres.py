"""A kernel's centres, from candidates that are chosen by their values and not by their place."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg.lapack import dpstrf

from ..._core import FloatArray
from ..._data import Batch
from .._rows import ModelRows, kept_blocks
from ._compiling import kernel_matrix
from ._layout import require_design_fits
from ._margins import KernelFeatures

EXACT_ROWS = 1000
DEFAULT_CENTRES = 256
_CANDIDATES = 640  # from each grid
_CELLS_PER_LENGTH = (4, 32, 1024)  # the coarse grids reach every tail, and the fine one follows the bulk


class _Sample(NamedTuple):
    """The occupied cells of a grid that have the smallest hashes, each with its least row."""

    size: int
    hashes: NDArray[np.uint64]
    rows: FloatArray

    def merged(self, later: "_Sample") -> "_Sample":
        # A later row matters only in a new cell, or if it is less than the row that its cell has.
        new = np.ones(len(later.hashes), dtype=bool)
        if len(self.hashes):
            places = np.minimum(np.searchsorted(self.hashes, later.hashes), len(self.hashes) - 1)
            has_room = (len(self.hashes) < self.size) | (later.hashes < self.hashes[-1])
            new = np.where(
                self.hashes[places] == later.hashes, later.rows[:, -1] <= self.rows[places, -1], has_room
            )
        hashes, rows = np.r_[self.hashes, later.hashes[new]], np.r_[self.rows, later.rows[new]]
        order = np.lexsort([*rows.T, hashes])
        chosen = order[np.unique(hashes[order], return_index=True)[1][: self.size]]
        return _Sample(self.size, hashes[chosen], rows[chosen])


def _hashes(cells: FloatArray) -> NDArray[np.uint64]:
    """Each column's bits go through the finaliser of Steele, Lea and Flood's SplitMix64."""
    result = np.full(len(cells), 0x9E3779B97F4A7C15, np.uint64)
    for column in cells.T:
        result += column.view(np.uint64)
        for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1):
            result = (result ^ (result >> np.uint64(shift))) * np.uint64(factor)
    return result


def _merged(first: list[_Sample], later: list[_Sample]) -> list[_Sample]:
    return list(map(_Sample.merged, first, later))


def _samples(
    features: KernelFeatures, size: int, low: FloatArray, batches: Iterable[Batch], _: int
) -> list[_Sample]:
    """The grids start near `low` and follow the length scale, so shifts and units do not change them."""
    assert features.length_scale is not None
    total = [_Sample(size, np.empty(0, np.uint64), np.empty((0, len(low))))] * len(_CELLS_PER_LENGTH)
    for _block, rows in kept_blocks(batches, features.columns):
        places = (rows - low) / features.length_scale
        cells = (np.floor(places * count + 1 / np.e) for count in _CELLS_PER_LENGTH)
        total = _merged(total, [_Sample(size, _hashes(found), rows) for found in cells])
    return total


def choose_centres(
    features: KernelFeatures, rows: ModelRows, low: FloatArray, few: FloatArray | None
) -> FloatArray:
    """`few` are all the rows of its columns if the survey kept them, and `low` their least values."""
    count = int(
        features.centres or (EXACT_ROWS if few is not None and len(few) <= EXACT_ROWS else DEFAULT_CENTRES)
    )
    if few is None:
        samples = rows.reduce(partial(_samples, features, max(_CANDIDATES, 2 * count), low), _merged, 1)
        few = np.concatenate([sample.rows for sample in samples])
    candidates: FloatArray = np.unique(few, axis=0)
    require_design_fits(1 + min(count, len(candidates)))
    if len(candidates) > count:
        # Pivoted Cholesky takes next the row that the centres so far represent worst. Its choice among
        # equals must not hang on rounding, so lesser rows are favoured by a hair.
        matrix = kernel_matrix(replace(features, centres=candidates))
        matrix[np.diag_indices_from(matrix)] += np.linspace(2e-10, 1e-10, len(matrix))
        candidates = candidates[dpstrf(matrix, tol=0)[1][:count] - 1]
    return candidates
