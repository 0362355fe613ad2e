"""A Gramian kept as a triangular factor, which does not square the condition number."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._core import FloatArray, single_threaded_blas
from .._data import Batch
from ._comoments import CoMoments, explain_overflow, require_gramian_fits
from ._shift import joint_mean
from ._spectrum import rank_threshold

_CLEAR_PIVOT = 1e-7  # of a Gramian with a unit diagonal: far above its rounding


def _panel_width(size: int) -> int:
    return min(size, 16 if size < 400 else 48)


def triangular(*blocks: FloatArray) -> FloatArray:
    """The square upper triangular R with RᵀR = Σ BᵀB."""
    from scipy.linalg.lapack import dgeqrt  # the QR of NumPy 1.26 raises nothing when memory runs out

    height, size = sum(map(len, blocks)), blocks[0].shape[1]
    result = np.zeros((size, size))
    if rank := min(height, size):
        stacked = np.concatenate(blocks, out=np.empty((height, size), order="F"))
        with single_threaded_blas():  # LAPACK's own threads would ignore n_threads, and change the bits
            result[:rank] = np.triu(dgeqrt(_panel_width(rank), stacked, overwrite_a=True)[0][:rank])
    return result


def updated(R: FloatArray, rows: FloatArray, *, is_upper: bool = False) -> FloatArray:
    """The same for a square upper triangular R and more rows, which may be so too. The caller limits BLAS."""
    from scipy.linalg.lapack import dtpqrt

    if not rows.size:
        return R
    result: FloatArray = dtpqrt(len(rows) * is_upper, _panel_width(len(R)), R, rows)[0]
    return result


def inverse_of_triangle(R: FloatArray) -> FloatArray:
    """Of an upper one."""
    from scipy.linalg.lapack import dtrtri

    result, singular = dtrtri(R) if len(R) else (R, 0)
    if singular:
        raise np.linalg.LinAlgError("singular matrix")
    return np.asarray(result)


def clearly_above(rows: FloatArray, floor: float) -> bool:
    """Whether Cholesky's method shows that of every eigenvalue of their Gramian, beyond its rounding."""
    from scipy.linalg.lapack import dpotrf

    with np.errstate(all="ignore"):
        gramian = rows.T @ rows
        np.fill_diagonal(gramian, gramian.diagonal() * (1 - rank_threshold(len(gramian))) - floor)
        return bool(np.isfinite(gramian.trace()) and dpotrf(gramian.T, overwrite_a=True)[1] == 0)


def _pivoted_root(unit: FloatArray, right: FloatArray) -> tuple[FloatArray, FloatArray] | None:
    """By Cholesky's method, if each direction is either clearly there or no more than rounding.

    With the clear pivots first the root is (A, B). Each other column then has a combination (−A⁻¹B, I) of the
    columns, whose Rayleigh quotient stands for an eigenvalue.
    """
    from scipy.linalg.lapack import dpstrf, dtrtrs

    factor, order, rank, _ = dpstrf(unit, tol=_CLEAR_PIVOT)
    rows, order = np.triu(factor[:rank]), order - 1
    clear, rest = np.asfortranarray(rows[:, :rank]), rows[:, rank:]
    solved = dtrtrs(clear, rest)[0] if rest.size else rest
    left = np.abs(1 - np.sum(rest**2, axis=0))
    if not np.all(left <= rank_threshold(len(unit)) * np.maximum(np.sum(solved**2, axis=0) / 8, 1)):
        return None
    return rows[:, np.argsort(order)], dtrtrs(clear, right[order[:rank]], trans=1)[0]


def root_and_solution(gramian: FloatArray, right: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The F of `root_of_gramian`, and u with Fᵀu = right as far as F reaches."""
    scale = np.sqrt(gramian.diagonal())
    used = np.flatnonzero(scale > 0)
    if len(used) == 0:
        return np.zeros((0, len(gramian))), np.zeros(0)
    own = gramian if len(used) == len(scale) else gramian[np.ix_(used, used)]
    unit, right = own / scale[used] / scale[used, None], right[used] / scale[used]
    if (found := _pivoted_root(unit, right)) is None:
        values, vectors = np.linalg.eigh(unit)
        kept = values > rank_threshold(len(used))
        roots, directions = np.sqrt(values[kept]), vectors[:, kept].T
        found = roots[:, None] * directions, directions @ right / roots
    if len(used) == len(scale):
        return found[0] * scale, found[1]
    result = np.zeros((len(found[0]), len(gramian)))
    result[:, used] = found[0] * scale[used]
    return result, found[1]


def root_of_gramian(gramian: FloatArray) -> FloatArray:
    """Rows F with FᵀF = the Gramian, leaving out directions that hold only its rounding."""
    return root_and_solution(gramian, np.zeros(len(gramian)))[0]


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
