"""A cheap place to start from: a subsample of the rows, and a rotation that roughly separates it."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from .._core import FloatArray
from .._data import Rows, RowSource
from .._moments import aperiodic, source_comoments, spread_rows
from ._likelihood_densities import COEFFICIENTS, PEAKED, SCALES, Densities, best_even_densities
from ._likelihood_pass import average
from ._white_data import WhiteRows
from ._whitening import Whitening

Result = TypeVar("Result")
Sample = NDArray[np.float32]  # half the memory, and exact enough for a start

MIN_ROWS, _MAX_VALUES = 16384, 1 << 26
_GATHERED_VALUES = 1 << 16
_OUTLYING = 5.0  # how much longer than the median row, in standard deviations of one source
_MIN_VARIANCE = 1e-2  # along any direction of a subsample, where all the rows have 1
_MAX_ROTATIONS, _SETTLED = 50, 1e-3  # 1 − cosine of the largest turn


def _white_sample(whitening: Whitening, n_samples: int, size: int, source: Rows, _: int) -> Sample:
    """The source's share of the sample: it may be one block of all the rows."""
    chosen = spread_rows(n_samples, size)
    chosen = chosen[(chosen >= source.first_row) & (chosen - source.first_row < (source.n_rows or 0))]
    sample = np.empty((len(chosen), whitening.size), np.float32)
    step = max(_GATHERED_VALUES // len(whitening.mean), 256)
    for batch in source:
        begin, end = np.searchsorted(chosen, [batch.first_row, batch.first_row + len(batch.X)])
        for first in range(begin, end, step):
            part = slice(first, min(first + step, end))
            centred = batch.X[chosen[part] - batch.first_row] - whitening.mean
            sample[part] = centred @ whitening.forward.T
            if not np.isfinite(sample[part]).all():
                batch.explain_nonfinite_sums("projections")
    return sample


def on_spread_rows(rows: WhiteRows, size: int, use: Callable[[Sample, int], Result]) -> Result | None:
    """use(`size` white rows from all over the source, n_threads), run where the rows are."""
    gather = partial(_white_sample, rows.whitening, rows.n_samples, size)
    result: Result | None = rows.source.reduce(
        gather, lambda *parts: np.concatenate(parts), rows.n_threads, finish=use
    )
    return result


def _without_outliers(sample: Sample) -> Sample:
    """Overwrite `sample` with the rows of ordinary length. A few spikes can hide every flat source."""
    lengths = np.sqrt(np.einsum("ti,ti->t", sample, sample))
    ordinary = lengths <= np.median(lengths) * (1 + _OUTLYING / np.sqrt(sample.shape[1]))
    size = np.count_nonzero(ordinary)
    sample[np.flatnonzero(~ordinary[:size])] = sample[size:][ordinary[size:]]
    return sample[:size]


def on_subsample(rows: WhiteRows, use: Callable[[WhiteRows], Result]) -> Result | None:
    """use(some of the white rows, whitened anew). None if too large, or if a source lives in the others."""
    # With fewer than about k² rows, sampling noise drowns the pull of the sources on a random rotation.
    size = min(max(MIN_ROWS, 2 * rows.size**2), rows.n_samples)
    if size * rows.size > _MAX_VALUES:
        return None
    return on_spread_rows(rows, size, partial(_on_whitened, use))


def _on_whitened(use: Callable[[WhiteRows], Result], sample: Sample, n_threads: int) -> Result | None:
    source = RowSource(_without_outliers(sample))
    moments = source_comoments(source, n_threads)
    assert moments is not None
    variances, axes = np.linalg.eigh(moments.covariance)
    if variances[0] < _MIN_VARIANCE:
        return None
    root = np.sqrt(variances)
    whitening = Whitening(moments.mean, np.ones(len(root)), axes / root @ axes.T, axes * root @ axes.T)
    return use(WhiteRows(source, whitening, n_threads))


def nearest_rotation(matrix: FloatArray) -> FloatArray:
    left, _, right = np.linalg.svd(matrix, full_matrices=False)
    rotation: FloatArray = left @ right
    return rotation


def _generic_rotation(size: int) -> FloatArray:
    """Fixed, but aligned with nothing: the identity is a saddle point for symmetric mixtures."""
    phases = aperiodic(size * size + 1)[1:]
    return nearest_rotation(phases.reshape(size, size) - 0.5)


def rough_separation(rows: WhiteRows) -> tuple[FloatArray, Densities]:
    """An unmixing matrix and densities from Aapo Hyvärinen's symmetric fixed-point iteration.

    Far from the solution it is quicker than a descent, and need not know which sources are sub-Gaussian.
    """
    rotation, coefficients = _generic_rotation(rows.size), COEFFICIENTS[np.full(rows.size, PEAKED)]
    for _ in range(_MAX_ROTATIONS):
        marginals, products, *_ = average(rows, SCALES[PEAKED] * rotation, coefficients, single=True)
        turn = nearest_rotation(products - np.diag(coefficients[:, 0] * marginals.cube * marginals.second))
        rotation = turn @ rotation
        if np.abs(turn.diagonal()).min() > 1 - _SETTLED:
            break
    densities = best_even_densities(marginals)
    return SCALES[densities, None] * rotation, densities
