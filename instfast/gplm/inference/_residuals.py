"""What the residuals say, from one more pass: the middle of each sandwich, and the sums over bins."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..._core import FloatArray
from .._bins import by_column
from .._rows import ModelRows
from ..families._loss import Loss
from ..solve._newton import Estimate
from ..solve._passes import GramianPasses, HouseholderPasses, projected_blocks
from ..solve._products import sparse_times
from ..terms._design import Design
from ._bread import Bread
from ._clusters import Spread, spread_of_clusters, support

SMALL_VARIANCE = 0.5  # of what equal variances would give
_BIN_VALUES = 1 << 21


class RowSums(NamedTuple):
    gramian: FloatArray  # of the rows' influences on the white coordinates
    squares: float  # Σ s²
    bins: dict[int, FloatArray]
    masses: dict[int, FloatArray] | None = (
        None  # each bin's Σ c, unless that is its sum of the constant column
    )


class Residuals(NamedTuple):
    by_row: Spread
    by_group: Spread | None
    dispersion: float  # Σ s² / Σ c
    clustering: float  # Σ s² over the clusters' totals, beside that over the rows
    sums: RowSums


def _gramian(design: Design, raw: FloatArray, loss: Loss, rows: ModelRows, n_threads: int) -> FloatArray:
    """With Σ s² in a last corner."""
    total = np.zeros((len(raw), len(raw)))
    for part in projected_blocks(design, raw, loss, rows, n_threads):
        total[:-1, :-1] += (influences := part.influences()).T @ influences
        total[-1, -1] += part.score[0] @ part.score[0]
    return total


def _powers(design: Design, raw: FloatArray, loss: Loss, rows: ModelRows, n_threads: int) -> FloatArray:
    """Σ v and Σ v² over the rows."""
    total = np.zeros((2, len(raw) - 1))
    for part in projected_blocks(design, raw, loss, rows, n_threads):
        total += (variances := part.variances()).sum(axis=0), np.einsum("ij,ij->j", variances, variances)
    return total


def _in_lots(edges: dict[int, FloatArray], size: int) -> list[dict[int, FloatArray]]:
    """So many columns' bins at a time that their sums stay within memory."""
    step = max(_BIN_VALUES // (size * max(map(len, edges.values()), default=1)), 1)
    return [dict(list(edges.items())[first : first + step]) for first in range(0, len(edges), step)]


def _summed(
    of_rows: Callable[..., FloatArray], passes: GramianPasses, estimate: Estimate, directions: FloatArray
) -> FloatArray:
    raw = np.vstack([passes.basis.to_raw @ estimate.beta, directions])
    job = partial(of_rows, passes.basis.design, raw, estimate.family.loss)
    total: FloatArray = passes.rows.reduce(job, operator.add, passes.n_threads)
    return total


def _summed_influences(
    passes: GramianPasses, estimate: Estimate, white: FloatArray
) -> tuple[FloatArray, float]:
    """Row by row, with no Gramian of the raw columns."""
    total = _summed(_gramian, passes, estimate, white)
    return total[:-1, :-1], total[-1, -1]


def sums_of_rows(passes: Any, estimate: Estimate, white: FloatArray, edges: dict[int, FloatArray]) -> RowSums:
    basis, is_precise = passes.basis, isinstance(passes, HouseholderPasses)
    bins: dict[int, FloatArray] = {}
    for index, lot in enumerate(
        _in_lots(edges, len(basis.to_raw) * basis.n_predictors) or [{}] * (not is_precise)
    ):
        with_gramian = not is_precise and index == 0
        sums = passes.sums(
            estimate.beta, estimate.family.loss, lot, squared_scores=True, with_gramian=with_gramian
        )
        bins |= by_column(sums.bins, lot)
        if with_gramian:
            found = white @ sums.gramian @ white.T, sums.gramian[0, 0]
    gramian, squares = _summed_influences(passes, estimate, white) if is_precise else found
    return RowSums(gramian, squares, bins)


def read_residuals(
    passes: GramianPasses,
    estimate: Estimate,
    bread: Bread,
    edges: dict[int, FloatArray],
    of_rows: Callable[..., RowSums] = sums_of_rows,
) -> Residuals:
    white = sparse_times(passes.basis.to_raw, bread.inverse).T
    reported, sums = bread.unit @ white, of_rows(passes, estimate, white, edges)
    by_row = Spread(sums.gramian, sums.squares, np.full(len(reported), np.inf), 0)
    # Only an error that came out small needs to know how many rows it rests on.
    dispersion = float(sums.squares / estimate.curvature)
    if (suspects := bread.variances(sums.gramian) < SMALL_VARIANCE * dispersion * bread.seen).any():
        by_row.support[suspects] = support(*_summed(_powers, passes, estimate, reported[suspects]))
    by_group = spread_of_clusters(passes, estimate, white, reported)
    clustering = 1.0 if by_group is None or dispersion == 0 else max(by_group.squares / sums.squares, 1.0)
    return Residuals(by_row, by_group, dispersion, clustering, sums)
