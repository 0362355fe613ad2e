"""A cheap place to start from: a subsample of the rows, and a rotation that roughly separates it."""

import numpy as np

from .._core import FloatArray, RowSource
from ..stream._comoments import source_comoments
from ._likelihood_densities import COEFFICIENTS, GAUSSIAN_SCALE, PEAKED, Densities, best_densities
from ._likelihood_pass import average
from ._white_data import WhiteRows
from ._whitening import Whitening

_GOLDEN = (np.sqrt(5) - 1) / 2
_MIN_ROWS, _ROWS_PER_SOURCE = 16384, 256
_GATHERED_VALUES = 1 << 16
_MIN_VARIANCE = 1e-2  # along any direction of a subsample, where all the rows have 1
_MAX_ROTATIONS, _SETTLED = 50, 1e-3  # 1 − cosine of the largest turn


def _spread_rows(rows: WhiteRows, size: int) -> FloatArray:
    """A white row from each of `size` equal spans, at a place that no period of the data aliases with."""
    spans = np.arange(size)
    edges = np.arange(size + 1) * rows.n_samples // size
    chosen = edges[:-1] + (spans**2 * _GOLDEN % 1 * np.diff(edges)).astype(np.intp)
    sample = np.empty((size, rows.size))
    step = max(_GATHERED_VALUES // len(rows.whitening.mean), 256)
    for batch in rows.source:
        begin, end = np.searchsorted(chosen, [batch.first_row, batch.first_row + len(batch.X)])
        for first in range(begin, end, step):
            part = slice(first, min(first + step, end))
            centred = batch.X[chosen[part] - batch.first_row] - rows.whitening.mean
            np.matmul(centred, rows.whitening.forward.T, out=sample[part])
    return sample


def subsample(rows: WhiteRows) -> WhiteRows | None:
    """Some of the white rows, whitened anew. None if that saves little, or misses the rare large values."""
    size = max(_MIN_ROWS, _ROWS_PER_SOURCE * rows.size)
    if rows.n_samples < 2 * size:
        return None
    source = RowSource(_spread_rows(rows, size))
    moments = source_comoments(source, rows.n_threads)
    assert moments is not None
    variances, axes = np.linalg.eigh(moments.covariance)
    if variances[0] < _MIN_VARIANCE:
        return None
    root = np.sqrt(variances)
    whitening = Whitening(moments.mean, np.ones(rows.size), axes / root @ axes.T, axes * root @ axes.T)
    return WhiteRows(source, whitening, rows.n_threads)


def _nearest_rotation(matrix: FloatArray) -> FloatArray:
    left, _, right = np.linalg.svd(matrix)
    rotation: FloatArray = left @ right
    return rotation


def _generic_rotation(size: int) -> FloatArray:
    """Fixed, but aligned with nothing: the identity is a saddle point for symmetric mixtures."""
    phases = np.arange(1, size * size + 1) ** 2 * _GOLDEN % 1
    return _nearest_rotation(phases.reshape(size, size) - 0.5)


def rough_separation(rows: WhiteRows) -> tuple[FloatArray, Densities]:
    """An unmixing matrix and densities from Aapo Hyvärinen's symmetric fixed-point iteration.

    Far from the solution it is quicker than a descent, and need not know which sources are sub-Gaussian.
    """
    rotation, coefficients = _generic_rotation(rows.size), COEFFICIENTS[np.full(rows.size, PEAKED)]
    for _ in range(_MAX_ROTATIONS):
        marginals, products, _ = average(rows, GAUSSIAN_SCALE * rotation, coefficients)
        turn = _nearest_rotation(products - np.diag(marginals.cube * marginals.second))
        rotation = turn @ rotation
        if np.abs(turn.diagonal()).min() > 1 - _SETTLED:
            break
    return GAUSSIAN_SCALE * rotation, best_densities(marginals)
