"""What the residuals say, from one more pass: the middle of each sandwich, and the sums over bins."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from .._core import FloatArray
from ._bins import by_column
from ._design import Design
from ._levels import factorise, factorise_series, is_missing
from ._newton import Estimate
from ._passes import GramianPasses, HouseholderPasses, projected_blocks
from ._rows import ModelRows
from ._tables import as_narwhals

SMALL_VARIANCE = 0.5  # of what equal variances would give
_BIN_VALUES = 1 << 21


def encode_groups(groups: Any) -> NDArray[Any]:
    """Each row's cluster, as a code from zero."""
    series = as_narwhals(groups)
    if len(shape := np.shape(groups if series is None else series.to_numpy())) != 1:
        raise ValueError(f"groups must have one label per row, got shape {shape}")
    levels, codes = factorise(np.asarray(groups)) if series is None else factorise_series(series)[:2]
    missing = np.array([*map(is_missing, levels), True])[codes]
    if missing.any():
        raise ValueError(f"groups has a missing value at row {np.argmax(missing)}")
    return codes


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
    codes: NDArray[Any]  # of the clusters that these rows are in
    totals: FloatArray  # one row for each of those: Σ s a, then Σ v
    occupied: NDArray[np.bool_]  # whether it has a row of positive weight

    def merged(self, later: "_Influence") -> "_Influence":
        codes = np.union1d(self.codes, later.codes)
        totals, occupied = np.zeros((len(codes), self.totals.shape[1])), np.zeros(len(codes), dtype=bool)
        for part in (self, later):
            places = np.searchsorted(codes, part.codes)
            totals[places] += part.totals
            occupied[places] |= part.occupied
        return _Influence(self.by_row + later.by_row, self.powers + later.powers, codes, totals, occupied)

    def spreads(self, _: int) -> tuple[Spread, Spread | None]:
        by_row = Spread(self.by_row, _support(*self.powers), 0)
        if not len(self.codes):
            return by_row, None
        totals, variances = np.hsplit(self.totals, 2)
        support = _support(self.powers[0], np.einsum("ij,ij->j", variances, variances))
        return by_row, Spread(totals.T @ totals, support, int(self.occupied.sum()))


def _influence(
    design: Design,
    coefficients: FloatArray,
    loss: str,
    corner: float,
    rows: ModelRows,
    n_threads: int,
    groups: NDArray[Any] | None = None,
) -> _Influence:
    """The first of the `coefficients` give the linear predictor, and the others the bread."""
    if groups is not None and rows.is_block:
        clusters, groups = np.unique(groups, return_inverse=True)
    else:
        clusters = np.arange(0 if groups is None else int(groups.max()) + 1)
    size = len(coefficients) - 1
    by_row, powers = np.zeros((size, size)), np.zeros((2, size))
    totals, occupied = np.zeros((len(clusters), 2 * size)), np.zeros(len(clusters), dtype=bool)
    for block, score, curvature, products in projected_blocks(
        design, coefficients, loss, corner, rows, n_threads
    ):
        influence, variances = score[:, None] * products, np.square(products)
        variances *= curvature[:, None]
        by_row += influence.T @ influence
        powers += variances.sum(axis=0), np.einsum("ij,ij->j", variances, variances)
        if groups is not None:
            codes = groups[rows.span(block)]
            present, places = np.unique(codes, return_inverse=True)
            members: Any = csr_array((np.ones(len(codes)), (places, np.arange(len(codes)))))
            totals[present, :size] += members @ influence
            totals[present, size:] += members @ variances
            occupied[codes if block.weight is None else codes[block.weight > 0]] = True
    return _Influence(by_row, powers, clusters, totals, occupied)


def _spreads(
    passes: GramianPasses, estimate: Estimate, loss: str, raw_bread: FloatArray, groups: NDArray[Any] | None
) -> tuple[Spread, Spread | None]:
    coefficients = np.vstack([passes.basis.to_raw @ estimate.beta, raw_bread])
    spreads: tuple[Spread, Spread | None] = passes.rows.fold(
        partial(_influence, passes.basis.design, coefficients, loss, estimate.corner),
        _Influence.merged,
        passes.n_threads,
        per_row=[] if groups is None else [groups],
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
    groups: NDArray[Any] | None,
    edges: dict[int, FloatArray],
) -> Residuals:
    """A row's influence is score · bread @ x. Each row of `bread` should have about unit variance."""
    design = passes.basis.design
    # A last influence is the score itself.
    raw_bread = np.vstack(
        [bread @ passes.basis.to_raw.T, np.eye(1, design.size) / np.sqrt(estimate.curvature)]
    )
    # Where the design is mostly sparse, its own Gramian is the cheaper one.
    sparse = groups is None and not design.formula.kernels and not isinstance(passes, HouseholderPasses)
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
            by_row.support[suspects] = _spreads(passes, estimate, loss, raw_bread[suspects], None)[0].support
    else:
        by_row, by_group = _spreads(passes, estimate, loss, raw_bread, groups)
    dispersion = float(by_row.gramian[-1, -1])
    clustering = (
        1.0 if by_group is None or dispersion == 0 else max(by_group.gramian[-1, -1] / dispersion, 1.0)
    )
    return Residuals(by_row, by_group, dispersion, clustering, bins)
