"""What the residuals say, from one more pass: the middle of each sandwich, and the sums over bins."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from ..._core import FloatArray
from .._bins import by_column
from .._rows import ModelRows
from ..solve._newton import Estimate
from ..solve._passes import GramianPasses, HouseholderPasses, projected_blocks
from ..terms._design import Design

SMALL_VARIANCE = 0.5  # of what equal variances would give
_BIN_VALUES = 1 << 21


class Spread(NamedTuple):
    """Over rows or clusters, for the influences s a of the scores s on some coefficients."""

    gramian: FloatArray  # of their totals
    support: FloatArray  # for each coefficient (Σ v)² / Σ v², with v = Σ c a²: the number that it rests on
    n_occupied: int


class Residuals(NamedTuple):
    by_row: Spread
    by_group: Spread | None
    dispersion: float  # Σ s² / Σ c
    clustering: float  # Σ s² over the clusters' totals, beside that over the rows
    bins: dict[int, FloatArray]


def _support(variances: FloatArray, squares: FloatArray) -> FloatArray:
    with np.errstate(all="ignore"):
        result: FloatArray = variances**2 / squares
    return result


class _Influence(NamedTuple):
    by_row: FloatArray
    powers: FloatArray  # Σ v and Σ v² over the rows
    codes: NDArray[Any]  # of the clusters in which these rows have weight
    totals: FloatArray  # one row for each of those: Σ s a, then Σ v

    def merged(self, later: "_Influence") -> "_Influence":
        codes = np.union1d(self.codes, later.codes)
        totals = np.zeros((len(codes), self.totals.shape[1]))
        for part in (self, later):
            totals[np.searchsorted(codes, part.codes)] += part.totals
        return _Influence(self.by_row + later.by_row, self.powers + later.powers, codes, totals)

    def spreads(self, _: int) -> tuple[Spread, Spread | None]:
        by_row = Spread(self.by_row, _support(*self.powers), 0)
        if not len(self.codes):
            return by_row, None
        totals, variances = np.hsplit(self.totals, 2)
        support = _support(self.powers[0], np.einsum("ij,ij->j", variances, variances))
        return by_row, Spread(totals.T @ totals, support, len(self.codes))


def _influence(
    design: Design,
    coefficients: FloatArray,
    loss: str,
    corner: float,
    n_clusters: int,
    rows: ModelRows,
    n_threads: int,
) -> _Influence:
    """The first of the `coefficients` give the linear predictor, and the others the bread."""
    size = len(coefficients) - 1
    by_row, powers = np.zeros((size, size)), np.zeros((2, size))
    totals, occupied = np.zeros((n_clusters, 2 * size)), np.zeros(n_clusters, dtype=bool)
    for block, score, curvature, products in projected_blocks(
        design, coefficients, loss, corner, rows, n_threads
    ):
        influence, variances = score[:, None] * products, np.square(products)
        variances *= curvature[:, None]
        by_row += influence.T @ influence
        powers += variances.sum(axis=0), np.einsum("ij,ij->j", variances, variances)
        if n_clusters:
            if (codes := block.groups) is None:
                raise ValueError(
                    "some chunks have groups and others have none; give them with all or with none"
                )
            present, places = np.unique(codes, return_inverse=True)
            members: Any = csr_array((np.ones(len(codes)), (places, np.arange(len(codes)))))
            totals[present, :size] += members @ influence
            totals[present, size:] += members @ variances
            occupied[codes if block.weight is None else codes[block.weight > 0]] = True
    clusters = np.flatnonzero(occupied)
    return _Influence(by_row, powers, clusters, totals if occupied.all() else totals[clusters])


def _spreads(
    passes: GramianPasses, estimate: Estimate, loss: str, raw_bread: FloatArray, n_clusters: int
) -> tuple[Spread, Spread | None]:
    coefficients = np.vstack([passes.basis.to_raw @ estimate.beta, raw_bread])
    spreads: tuple[Spread, Spread | None] = passes.rows.reduce(
        partial(_influence, passes.basis.design, coefficients, loss, estimate.corner, n_clusters),
        _Influence.merged,
        passes.n_threads,
        finish=_Influence.spreads,
    )
    return spreads


def _in_lots(edges: dict[int, FloatArray], size: int) -> list[dict[int, FloatArray]]:
    """So many columns' bins at a time that their sums stay within memory."""
    step = max(_BIN_VALUES // (size * max(map(len, edges.values()), default=1)), 1)
    return [dict(list(edges.items())[first : first + step]) for first in range(0, len(edges), step)]


def read_residuals(
    passes: GramianPasses,
    estimate: Estimate,
    loss: str,
    bread: FloatArray,
    n_clusters: int,
    edges: dict[int, FloatArray],
) -> Residuals:
    """A row's influence is score · bread @ x. Each row of `bread` should have about unit variance."""
    design = passes.basis.design
    # A last influence is the score itself.
    raw_bread = np.vstack(
        [bread @ passes.basis.to_raw.T, np.eye(1, design.size) / np.sqrt(estimate.curvature)]
    )
    # Where the design is mostly sparse, its own Gramian is the cheaper one.
    sparse = not n_clusters and not design.structure.kernels and not isinstance(passes, HouseholderPasses)
    bins: dict[int, FloatArray] = {}
    for index, lot in enumerate(_in_lots(edges, design.size) or [{}] * sparse):
        with_gramian = sparse and index == 0
        sums = passes.sums(
            estimate.beta, loss, lot, corner=estimate.corner, squared_scores=True, with_gramian=with_gramian
        )
        bins |= by_column(sums.bins, lot)
        if with_gramian:
            gramian = raw_bread @ sums.gramian @ raw_bread.T

    if sparse:
        # Only an error that came out small needs to know how many rows it rests on.
        expected = gramian[-1, -1] * np.sum((estimate.weighted @ bread.T) ** 2, axis=0)
        suspects = np.flatnonzero(gramian.diagonal()[:-1] < SMALL_VARIANCE * expected)
        by_row, by_group = Spread(gramian, np.full(len(gramian), np.inf), 0), None
        if len(suspects):
            by_row.support[suspects] = _spreads(passes, estimate, loss, raw_bread[suspects], 0)[0].support
    else:
        by_row, by_group = _spreads(passes, estimate, loss, raw_bread, n_clusters)
    dispersion = float(by_row.gramian[-1, -1])
    clustering = (
        1.0 if by_group is None or dispersion == 0 else max(by_group.gramian[-1, -1] / dispersion, 1.0)
    )
    return Residuals(by_row, by_group, dispersion, clustering, bins)
