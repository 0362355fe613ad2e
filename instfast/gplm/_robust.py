"""The middle of the sandwich: the spread of the rows' influence on (intercept, θ), from one more pass."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from .._core import FloatArray
from ._levels import factorise, factorise_series, is_missing
from ._newton import Estimate
from ._passes import GramianPasses, HouseholderPasses, evaluate_loss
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


def influence_sums(
    passes: GramianPasses, estimate: Estimate, loss: str, bread: FloatArray, groups: NDArray[Any] | None
) -> tuple[FloatArray, FloatArray | None, int]:
    """With a row's influence as score · bread @ x: the Gramian of the rows' influences, that of the
    clusters' totals, and the number of clusters."""
    basis, design = passes.basis, passes.basis.design
    raw_bread = bread @ basis.to_raw.T
    if groups is None and not design.formula.kernels and not isinstance(passes, HouseholderPasses):
        # The design is mostly sparse, so its own Gramian is the cheaper one.
        meat = passes.sums(
            iter(passes.rows), estimate.beta, loss, estimate.corner, squared_scores=True
        ).gramian
        return raw_bread @ meat @ raw_bread.T, None, 0

    coefficients = np.vstack([basis.to_raw @ estimate.beta, raw_bread])
    by_row = np.zeros((len(bread),) * 2)
    n_groups = 0 if groups is None else int(groups.max()) + 1
    totals, occupied = np.zeros((n_groups, len(bread))), np.zeros(n_groups, dtype=bool)
    for batch in passes.rows:
        for block in batch.blocks((1 << 19) * batch.columns.size // len(coefficients)):
            products = design.multiply(block, coefficients, passes.n_threads)
            influence = (
                evaluate_loss(loss, estimate.corner, products[:, 0], block)[0][:, None] * products[:, 1:]
            )
            by_row += influence.T @ influence
            if groups is not None:
                codes = groups[block.first_row : block.first_row + len(block.X)]
                present, places = np.unique(codes, return_inverse=True)
                totals[present] += (
                    csr_array((np.ones(len(codes)), (places, np.arange(len(codes))))) @ influence
                )
                occupied[codes if block.weight is None else codes[block.weight > 0]] = True
    return by_row, None if groups is None else totals.T @ totals, int(occupied.sum())
