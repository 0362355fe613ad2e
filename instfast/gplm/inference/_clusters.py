"""The scores summed by cluster, for the clustered covariance."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._core import FloatArray
from .._rows import ModelRows
from ..families._loss import Loss
from ..solve._newton import Estimate
from ..solve._passes import GramianPasses
from ..terms._design import Design

_AT_ONCE = 1 << 14  # clusters


class Spread(NamedTuple):
    """Over rows or clusters, for the influences s a of the scores s."""

    gramian: FloatArray  # of their totals: on the white coordinates, and last of the score itself
    support: FloatArray  # for each coefficient (Σ v)² / Σ v², with v = Σ c a²: the number that it rests on
    n_occupied: int


def support(variances: FloatArray, squares: FloatArray) -> FloatArray:
    with np.errstate(all="ignore"):
        result: FloatArray = variances**2 / squares
    return result


class _Totals(NamedTuple):
    codes: NDArray[Any]  # of the clusters in which these rows have weight
    scores: FloatArray  # for each of those, Σ s x
    variances: FloatArray  # and Σ c a²

    def merged(self, later: "_Totals") -> "_Totals":
        codes = np.union1d(self.codes, later.codes)
        sums = [np.zeros((len(codes), own.shape[1])) for own in self[1:]]
        for part in (self, later):
            for total, own in zip(sums, part[1:], strict=True):
                total[np.searchsorted(codes, part.codes)] += own
        return _Totals(codes, *sums)


def _totals(
    design: Design,
    raw: FloatArray,
    loss: Loss,
    directions: FloatArray,
    n_clusters: int,
    rows: ModelRows,
    n_threads: int,
) -> _Totals:
    sums = np.zeros((n_clusters, len(raw))), np.zeros((n_clusters, -(-len(directions) // 8) * 8))
    occupied = np.zeros(n_clusters, dtype=bool)
    for batch in rows:
        if batch.groups is None:
            raise ValueError("some chunks have groups and others have none; give them with all or with none")
        for block in batch.parts((1 << 25) * batch.columns.size // (len(directions) + len(raw) + 32)):
            assert block.groups is not None
            design.add_by_cluster(block, raw, loss, directions, sums, n_threads)
            occupied[block.groups if block.weight is None else block.groups[block.weight > 0]] = True
    kept = slice(None) if occupied.all() else occupied
    return _Totals(np.flatnonzero(occupied), sums[0][kept], sums[1][kept, : len(directions)])


def _spread(white: FloatArray, totals: _Totals, _: int) -> Spread:
    gramian = np.zeros((len(white), len(white)))
    for first in range(0, len(totals.codes), _AT_ONCE):
        influences = totals.scores[first : first + _AT_ONCE] @ white.T
        gramian += influences.T @ influences
    variances = totals.variances
    return Spread(
        gramian, support(variances.sum(axis=0), np.einsum("ij,ij->j", variances, variances)), len(variances)
    )


def spread_of_clusters(
    passes: GramianPasses, estimate: Estimate, white: FloatArray, reported: FloatArray, n_clusters: int
) -> Spread:
    """`white` and `reported` hold raw directions: those of the Gramian, and those of the support."""
    basis = passes.basis
    job = partial(
        _totals, basis.design, basis.to_raw @ estimate.beta, estimate.family.loss, reported, n_clusters
    )
    spread: Spread = passes.rows.reduce(job, _Totals.merged, passes.n_threads, finish=partial(_spread, white))
    return spread
