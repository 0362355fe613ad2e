"""Errors for results that underflow has spoilt.

They are raised when a result is read, not when rows are added: tiny rows or weights do no harm
once larger ones have joined them.
"""

import numpy as np
from numpy.typing import NDArray

from .._core import FloatArray
from .._data import Columns
from .._native import centring, comoments
from ._comoments import CoMoments
from ._spectrum import VALUE_NOISE, rank_threshold

# A product of two factors of this size still has all its digits.
SMALLEST_FACTOR = 1e-150


def require_comoments_in_range(sums: CoMoments, columns: Columns, *, power: int = 2) -> None:
    """Raise if the weighted powers of a column, or of the response after the last, have lost digits."""
    if comoments.far_from_underflow(sums):
        return
    spread = np.sqrt(np.maximum(sums.centred.diagonal(), 0) / sums.weight)
    size = np.maximum(spread, np.abs(sums.mean) * (VALUE_NOISE / rank_threshold(columns.size) ** 0.5))
    weight = min(sums.weight / sums.n_samples, 1.0)
    with np.errstate(all="ignore"):
        small = size**power * weight < SMALLEST_FACTOR**2
    for index in np.flatnonzero(small).tolist():
        # A column of zeros is exact. Under tiny weights, other columns leave no trace either.
        traces = sums.origin[index] or sums.offset[index] or sums.centred[index].any()
        if not traces and weight >= SMALLEST_FACTOR:
            continue
        where = "y" if index == columns.size else f"column {columns.label(index)}"
        if weight < SMALLEST_FACTOR or size[index] ** power >= SMALLEST_FACTOR**2:
            raise ValueError(
                f"sample_weight is too small: the weighted squares of {where} underflow float64. "
                "Divide the weights by the largest; their scale does not matter."
            )
        raise ValueError(f"the values of {where} are too small: their squares underflow float64. Rescale it.")


def faded_columns(sums: CoMoments, sizeable: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Those of the `sizeable` columns whose weighted squares are now about to underflow."""
    with np.errstate(under="ignore"):
        squares = sums.centred.diagonal() / sums.weight + sums.mean**2
        faded: NDArray[np.bool_] = sizeable & (squares < 1e-200)
    return faded


def column_spreads(origin: FloatArray, offset: FloatArray, covariance: FloatArray) -> FloatArray:
    """Standard deviations. Where a variance may have vanished by underflow, the size of the mean."""
    return centring.spreads(origin, offset, covariance, 1e10 * SMALLEST_FACTOR)


def require_fourth_powers_in_range(
    spreads: FloatArray, columns: Columns, directions: FloatArray | None = None
) -> None:
    """Raise if the products (ηᵀz)² z_i z_j underflow, or with no directions, any product of four."""
    if (directions is None and min(spreads.tolist(), default=0) > 1e-50) or not spreads.any():
        return
    index = int(np.argmin(np.where(spreads > 0, spreads, np.inf)))
    with np.errstate(all="ignore"):
        if directions is None:
            along = spreads[index]
        else:
            varies = (directions != 0) @ (spreads > 0)
            along = (np.abs(directions) @ spreads).min(initial=np.inf, where=varies)
        if min(along, spreads[index], along * spreads[index]) >= SMALLEST_FACTOR:
            return
    what = "" if directions is None else ", or the directions,"
    raise ValueError(
        f"the values of column {columns.label(index)}{what} are too small: "
        "their fourth powers underflow float64. Rescale them."
    )
