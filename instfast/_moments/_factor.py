"""A Gramian kept as a triangular factor, which does not square the condition number."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._core import FloatArray, single_threaded_blas
from .._data import Batch
from ._comoments import CoMoments, explain_overflow, require_gramian_fits
from ._shift import joint_mean
from ._spectrum import rank_threshold


def triangular(*blocks: FloatArray) -> FloatArray:
    """The square upper triangular R with RᵀR = Σ BᵀB."""
    from scipy.linalg import qr  # that of NumPy 1.26 raises nothing when memory runs out

    stacked = np.concatenate(blocks)
    result = np.zeros((stacked.shape[1],) * 2)
    with single_threaded_blas():  # LAPACK's own threads would ignore n_threads, and change the bits
        result[: len(stacked)] = qr(stacked, overwrite_a=True, mode="raw", check_finite=False)[1]
    return result


def root_of_gramian(gramian: FloatArray) -> FloatArray:
    """Rows F with FᵀF = the Gramian, leaving out directions that hold only its rounding."""
    scale = np.sqrt(gramian.diagonal())
    used = np.flatnonzero(scale > 0)
    values, vectors = np.linalg.eigh(gramian[np.ix_(used, used)] / scale[used] / scale[used, None])
    kept = values > rank_threshold(len(used))
    result = np.zeros((np.count_nonzero(kept), len(gramian)))
    result[:, used] = np.sqrt(values[kept, None]) * vectors[:, kept].T * scale[used]
    return result


class Factored(NamedTuple):
    """R is upper triangular with RᵀR = Σ w z̃ z̃ᵀ, for z̃ = (1, x − origin).

    Its first row holds the weight and the mean, and the rest is a factor of the centred co-moments.
    """

    n_samples: int
    weight: float
    origin: FloatArray
    R: FloatArray

    @property
    def offset(self) -> FloatArray:
        result: FloatArray = self.R[0, 1:] / self.R[0, 0]
        return result

    @property
    def mean(self) -> FloatArray:
        return self.origin + self.offset

    @property
    def spread(self) -> FloatArray:
        """F with FᵀF = the covariance."""
        result: FloatArray = self.R[1:, 1:] / np.sqrt(self.weight)
        return result

    @property
    def covariance(self) -> FloatArray:
        return self.spread.T @ self.spread

    def comoments(self) -> CoMoments:
        return CoMoments(
            self.n_samples, self.weight, self.origin, self.offset, self.R[1:, 1:].T @ self.R[1:, 1:]
        )

    def leading(self, size: int) -> "Factored":
        """The same for the first `size` columns alone."""
        return self._replace(origin=self.origin[:size], R=self.R[: size + 1, : size + 1])

    def about(self, origin: FloatArray) -> FloatArray:
        """R for another origin, which differs in its first row alone."""
        result = self.R.copy()
        result[0, 1:] += result[0, 0] * (self.origin - origin)
        return result

    def merged(self, other: "Factored") -> "Factored":
        weight = self.weight + other.weight
        with np.errstate(all="ignore"):
            origin = joint_mean(self.mean, self.weight, other.mean, other.weight)
            R = triangular(self.about(origin), other.about(origin))
        result = Factored(self.n_samples + other.n_samples, weight, origin, R)
        if not result.is_finite():
            explain_overflow(weight)
        return result

    def faded(self, root: float) -> "Factored":
        return self._replace(weight=self.weight * root * root, R=self.R * root)

    def zeroed(self, columns: NDArray[np.bool_]) -> "Factored":
        """As if those columns had held only zeros."""
        return self._replace(origin=self.origin * ~columns, R=self.R * np.append(True, ~columns))

    def is_finite(self) -> bool:
        with np.errstate(all="ignore"):
            return bool(np.isfinite(np.vdot(self.R, self.R) / self.weight + self.origin @ self.origin))


def factor_rows(rows: FloatArray, weights: FloatArray | None) -> Factored | None:
    """Factor one block by Householder's method. None if every weight is zero; NaN is passed on."""
    weight = float(len(rows) if weights is None else weights.sum(dtype=np.float64))
    if weight == 0:
        return None
    with np.errstate(all="ignore"):
        anchor = rows[0 if weights is None else np.argmax(weights)]  # makes a constant column exactly zero
        origin = anchor + np.average(rows - anchor, axis=0, weights=weights)
        shifted = np.column_stack([np.ones(len(rows)), rows - origin])
        if weights is not None:
            shifted *= np.sqrt(weights, dtype=np.float64)[:, None]
        n_samples = len(rows) if weights is None else int(np.count_nonzero(weights))
        return Factored(n_samples, weight, origin, triangular(shifted))


def qr_block_values(n_columns: int) -> int:
    """How many values to factor at a time: in cache if possible, and many more rows than columns."""
    return max(1 << 17, 8 * n_columns**2)


@single_threaded_blas()
def batch_factor(batch: Batch, n_threads: int) -> Factored | None:
    """The factor of (X, y), or None if every weight is zero. LAPACK does the work, on one thread."""
    require_gramian_fits(batch.columns.size)
    total = None
    for block in batch.blocks(qr_block_values(batch.columns.size)):
        rows = np.column_stack([block.X] if block.y is None else [block.X, block.y]).astype(np.float64)
        part = factor_rows(rows, block.weight)
        if part is None:
            block.require_finite()
        elif not part.is_finite():
            explain_overflow(part.weight, block)
        else:
            total = part if total is None else total.merged(part)
    return total
