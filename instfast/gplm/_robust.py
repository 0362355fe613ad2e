"""The middle of the sandwich: the spread of the rows' influence on (intercept, θ), from one more pass."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from .._core import FloatArray
from ._design import Design
from ._levels import factorise, factorise_series, is_missing
from ._newton import Estimate
from ._passes import GramianPasses, HouseholderPasses, evaluate_loss
from ._rows import ModelRows
from ._tables import as_narwhals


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


class _Influence(NamedTuple):
    by_row: FloatArray
    codes: NDArray[Any]  # of the clusters that these rows are in
    totals: FloatArray  # one row for each of those
    occupied: NDArray[np.bool_]  # whether it has a row of positive weight

    def merged(self, later: "_Influence") -> "_Influence":
        codes = np.union1d(self.codes, later.codes)
        totals, occupied = np.zeros((len(codes), len(self.by_row))), np.zeros(len(codes), dtype=bool)
        for part in (self, later):
            places = np.searchsorted(codes, part.codes)
            totals[places] += part.totals
            occupied[places] |= part.occupied
        return _Influence(self.by_row + later.by_row, codes, totals, occupied)

    def spreads(self, _: int) -> tuple[FloatArray, FloatArray | None, int]:
        by_group = self.totals.T @ self.totals if len(self.codes) else None
        return self.by_row, by_group, int(self.occupied.sum())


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
    by_row = np.zeros((len(coefficients) - 1,) * 2)
    totals, occupied = np.zeros((len(clusters), len(by_row))), np.zeros(len(clusters), dtype=bool)
    for batch in rows:
        for block in batch.blocks((1 << 19) * batch.columns.size // len(coefficients)):
            products = design.multiply(block, coefficients, n_threads)
            influence = evaluate_loss(loss, corner, products[:, 0], block)[0][:, None] * products[:, 1:]
            by_row += influence.T @ influence
            if groups is not None:
                codes = groups[rows.span(block)]
                present, places = np.unique(codes, return_inverse=True)
                totals[present] += (
                    csr_array((np.ones(len(codes)), (places, np.arange(len(codes))))) @ influence
                )
                occupied[codes if block.weight is None else codes[block.weight > 0]] = True
    return _Influence(by_row, clusters, totals, occupied)


def influence_sums(
    passes: GramianPasses, estimate: Estimate, loss: str, bread: FloatArray, groups: NDArray[Any] | None
) -> tuple[FloatArray, FloatArray | None, int]:
    """With a row's influence as score · bread @ x: the Gramian of the rows' influences, that of the
    clusters' totals, and the number of clusters."""
    basis, design = passes.basis, passes.basis.design
    raw_bread = bread @ basis.to_raw.T
    if groups is None and not design.formula.kernels and not isinstance(passes, HouseholderPasses):
        # The design is mostly sparse, so its own Gramian is the cheaper one.
        meat = passes.sums(estimate.beta, loss, estimate.corner, squared_scores=True).gramian
        return raw_bread @ meat @ raw_bread.T, None, 0

    coefficients = np.vstack([basis.to_raw @ estimate.beta, raw_bread])
    spreads: tuple[FloatArray, FloatArray | None, int] = passes.rows.fold(
        partial(_influence, design, coefficients, loss, estimate.corner),
        _Influence.merged,
        passes.n_threads,
        per_row=[] if groups is None else [groups],
        finish=_Influence.spreads,
    )
    return spreads
