"""What the residuals say, from one more pass: the middle of each sandwich, and the sums over bins."""

import operator
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from ..._core import FloatArray
from .._bins import by_column
from .._rows import ModelRows
from ..families._loss import Loss
from ..solve._newton import Estimate
from ..solve._passes import GramianPasses, HouseholderPasses, projected_blocks
from ..terms._design import Design
from ._bread import Bread
from ._clusters import Spread, spread_of_clusters, support

SMALL_VARIANCE = 0.5  # of what equal variances would give
_BIN_VALUES = 1 << 21


class Residuals(NamedTuple):
    by_row: Spread
    by_group: Spread | None
    dispersion: float  # Σ s² / Σ c
    clustering: float  # Σ s² over the clusters' totals, beside that over the rows
    bins: dict[int, FloatArray]


def _gramian(design: Design, raw: FloatArray, loss: Loss, rows: ModelRows, n_threads: int) -> FloatArray:
    total = np.zeros((len(raw) - 1, len(raw) - 1))
    for part in projected_blocks(design, raw, loss, rows, n_threads):
        total += (influences := part.influences()).T @ influences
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


def read_residuals(
    passes: GramianPasses, estimate: Estimate, bread: Bread, n_clusters: int, edges: dict[int, FloatArray]
) -> Residuals:
    basis, loss = passes.basis, estimate.family.loss
    # A last influence is the score itself.
    white = np.vstack(
        [(basis.to_raw @ bread.inverse).T, np.eye(1, len(basis.to_raw)) / np.sqrt(estimate.curvature)]
    )
    reported = bread.unit @ white[:-1]

    def summed(of_rows: Callable[..., FloatArray], directions: FloatArray) -> FloatArray:
        job = partial(of_rows, basis.design, np.vstack([basis.to_raw @ estimate.beta, directions]), loss)
        total: FloatArray = passes.rows.reduce(job, operator.add, passes.n_threads)
        return total

    is_precise = isinstance(passes, HouseholderPasses)
    bins: dict[int, FloatArray] = {}
    for index, lot in enumerate(
        _in_lots(edges, len(basis.to_raw) * basis.n_predictors) or [{}] * (not is_precise)
    ):
        with_gramian = not is_precise and index == 0
        sums = passes.sums(estimate.beta, loss, lot, squared_scores=True, with_gramian=with_gramian)
        bins |= by_column(sums.bins, lot)
        if with_gramian:
            gramian = white @ sums.gramian @ white.T
    if is_precise:
        gramian = summed(_gramian, white)

    # Only an error that came out small needs to know how many rows it rests on.
    by_row, dispersion = Spread(gramian, np.full(len(reported), np.inf), 0), float(gramian[-1, -1])
    if (suspects := bread.variances(gramian) < SMALL_VARIANCE * dispersion * bread.seen).any():
        by_row.support[suspects] = support(*summed(_powers, reported[suspects]))
    by_group = spread_of_clusters(passes, estimate, white, reported, n_clusters) if n_clusters else None
    clustering = (
        1.0 if by_group is None or dispersion == 0 else max(by_group.gramian[-1, -1] / dispersion, 1.0)
    )
    return Residuals(by_row, by_group, dispersion, clustering, bins)
