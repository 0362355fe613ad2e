"""The whole fourth-order tensor, as its C(d + 3, 4) distinct entries."""

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray

from .._core import FloatArray, isa_code, require_size, single_threaded_blas
from .._data import Batch
from .._native import centring, products, symmetric
from ._plans import gram_plan, n_pairs, tensor_plan
from ._shift import Trial, joint_mean, judge, sum_near_mean
from ._single import MAX_CANCELLATION, projected_sums, single_pays, units_near, unreported_rows

MAX_TENSOR_COLUMNS = 128
_UNFOLD_VALUES = 1 << 18
# With fewer columns, the pass for the covariance takes all the time that float32 products save.
_MIN_SINGLE_COLUMNS = 6
# Down to this eigenvalue of the correlation matrix, float32 products need no whitening.
_NEARLY_WHITE = 1 / 16
_MIN_ROWS_PER_WHITENED_COLUMN = 1000  # mapping the tensor back takes O(d⁵)


def require_tensor_fits(d: int, alternative: str) -> None:
    require_size(d, MAX_TENSOR_COLUMNS, "The whole fourth-order tensor", math.comb(d + 4, 4), alternative)


def require_whole_tensor_fits(d: int) -> None:
    require_tensor_fits(d, "Keep only some contractions, with Cumulants(directions) or contract.")


@lru_cache(maxsize=32)
def _second_order_positions(d: int) -> NDArray[np.intp]:
    """Where the entries (0, 0, k, m) are among the distinct ones."""
    k, m = np.sort(np.indices((d + 1, d + 1), dtype=np.intp), axis=0)
    positions: NDArray[np.intp] = k * (k + 1) * (k + 2) // 6 + m * (m + 1) * (m + 2) * (m + 3) // 24
    return positions


class SymmetricTensor(NamedTuple):
    """A symmetric tensor Q of order four and side d, in the layout of src_c/moments/symmetric.pyx."""

    packed: FloatArray
    d: int

    def unfolded_blocks(self) -> Iterator[FloatArray]:
        """Consecutive rows of the matrix of Q over pairs i ≤ j, in the order of np.tril_indices."""
        size = n_pairs(self.d)
        step = max(_UNFOLD_VALUES // size, 1)
        for first in range(0, size, step):
            yield symmetric.unfold(self.packed, self.d, first, min(first + step, size))

    def apply(self, matrices: FloatArray) -> FloatArray:
        """Q(M, ·, ·) = Σ_ij M_ij Q_ij·· for each M of a stack (k, d, d)."""
        rows, columns = np.tril_indices(self.d)
        folded = (matrices[:, rows, columns] + matrices[:, columns, rows]) * np.where(rows == columns, 0.5, 1)
        triangles = np.concatenate([folded @ block.T for block in self.unfolded_blocks()], axis=1)
        return symmetric.square(triangles.ravel(), self.d)

    def contract(self, directions: FloatArray) -> FloatArray:
        """Q(η, η, ·, ·) for each row η."""
        return self.apply(directions[:, :, None] * directions[:, None, :])

    def unfolded(self) -> FloatArray:
        return symmetric.unfold(self.packed, self.d, 0, n_pairs(self.d))

    def transformed(self, matrix: FloatArray) -> "SymmetricTensor":
        """The tensor of matrix @ x, from that of x, in O(d⁵): two indices at a time."""
        k = len(matrix)
        larger, smaller = np.tril_indices(k)

        def transform_rows(block: FloatArray) -> FloatArray:
            result: FloatArray = matrix @ symmetric.square(block.ravel(), self.d) @ matrix.T
            return result[:, larger, smaller]

        half = np.concatenate([transform_rows(block) for block in self.unfolded_blocks()]).T
        step = max(_UNFOLD_VALUES // half.shape[1], 1)
        distinct = []
        for first in range(0, len(half), step):
            rows = slice(first, first + step)
            distinct.append(transform_rows(half[rows])[larger <= smaller[rows, None]])
        return SymmetricTensor(np.concatenate(distinct), k)

    def dense(self, n_threads: int) -> FloatArray:
        return symmetric.dense(self.packed, self.d, n_threads)


def _second_order(sums: FloatArray, d: int) -> FloatArray:
    """Σ z̃ z̃ᵀ: the entries (0, 0, i, j)."""
    return sums.take(_second_order_positions(d))


def _keeping_constant(matrix: FloatArray) -> FloatArray:
    """The map (1, z) → (1, matrix @ z)."""
    result = np.zeros((matrix.shape[0] + 1, matrix.shape[1] + 1))
    result[0, 0], result[1:, 1:] = 1, matrix
    return result


class TensorMoments(NamedTuple):
    """The distinct entries of Σ w z̃⊗⁴ with z̃ = (1, x − origin): all moments up to order four."""

    n_samples: int
    origin: FloatArray
    sums: FloatArray

    @property
    def weight(self) -> float:
        return float(self.sums[0])

    @property
    def offset(self) -> FloatArray:
        return symmetric.judge(self.sums, len(self.origin))[0]

    @property
    def mean(self) -> FloatArray:
        return self.origin + self.offset

    @property
    def covariance(self) -> FloatArray:
        return centring.covariance(_second_order(self.sums, len(self.origin)))

    def merged(self, other: "TensorMoments") -> "TensorMoments":
        n_samples = self.n_samples + other.n_samples
        with np.errstate(all="ignore"):
            origin = joint_mean(self.mean, self.weight, other.mean, other.weight)
            sums = symmetric.translate(self.sums, self.origin - origin)
            sums += symmetric.translate(other.sums, other.origin - origin)
        return TensorMoments(n_samples, origin, finite_fourth_powers(sums))

    def faded(self, root: float) -> "TensorMoments":
        return self._replace(sums=self.sums * root * root)

    def mapped(self, matrix: FloatArray, constant: FloatArray) -> "TensorMoments":
        """The moments of matrix @ x + constant."""
        sums = SymmetricTensor(self.sums, len(self.origin) + 1).transformed(_keeping_constant(matrix)).packed
        return TensorMoments(self.n_samples, matrix @ self.origin + constant, sums)

    def cumulants(self) -> SymmetricTensor:
        d = len(self.origin)
        central = symmetric.translate(self.sums, -self.offset)
        return SymmetricTensor(finite_fourth_powers(symmetric.cumulants_from_moments(central, d)), d)


def explain_fourth_powers(batch: Batch | None = None) -> NoReturn:
    """Name the value in `batch` that is not finite, or else report the overflow."""
    if batch is not None:
        batch.require_finite()
    raise ValueError("the values are too large: their fourth powers overflow float64. Rescale the data.")


def finite_fourth_powers(sums: FloatArray, batch: Batch | None = None) -> FloatArray:
    return sums if centring.all_finite(sums) else explain_fourth_powers(batch)


def _single_sums(batch: Batch, origin: FloatArray, second: FloatArray, n_threads: int) -> FloatArray | None:
    """Σ z̃⊗⁴ from float32 products, given Σ z̃ z̃ᵀ. None if the columns are too close to dependent.

    Along a direction of variance λ, errors of the entries count 1 / λ² times. So correlated rows are
    whitened on their way in, which costs only 1 / √λ, and the tensor is mapped back in float64.
    """
    n, d = batch.X.shape
    sizes = np.sqrt(np.where(second.diagonal() > 0, second.diagonal() / n, 1.0))
    correlation = (second / n - np.outer(second[0] / n, second[0] / n)) / sizes / sizes[:, None]
    correlation[second.diagonal() == 0, second.diagonal() == 0] = 1
    units, least = units_near(sizes), np.linalg.eigvalsh(correlation[1:, 1:])[0]
    if least >= _NEARLY_WHITE:
        return tensor_plan(d).run((batch.X,), origin, None, isa_code(), n_threads, units)
    if least < MAX_CANCELLATION**-2 or n < _MIN_ROWS_PER_WHITENED_COLUMN * d:
        return None
    correlation[0, 0] = 1
    with single_threaded_blas(), np.errstate(all="ignore"):
        # Rounded here as the kernel would round it, so that the way back undoes it exactly.
        basis = np.tril(np.linalg.inv(np.linalg.cholesky(correlation))) * (units / sizes)
        basis = basis.astype(np.float32).astype(np.float64)
        every_unit = np.concatenate([units, np.ones(d + 1)])
        white = tensor_plan(d, d + 1).run(
            (batch.X,), origin, basis / units, isa_code(), n_threads, every_unit
        )
        back = units[:, None] * np.tril(np.linalg.inv(basis))
        return SymmetricTensor(white, d + 1).transformed(back).packed


def _single_tensor(batch: Batch, n_threads: int) -> TensorMoments | None:
    """Orders three and four from float32 products, if that is safe. The lower ones come from float64."""
    d = batch.columns.size

    def sum_about(shift: FloatArray) -> Trial:
        with unreported_rows():
            triangle = gram_plan(d, False).run((batch.X,), shift, None, isa_code(), n_threads)
        second = symmetric.square(finite_fourth_powers(triangle, batch), d + 1)[0]
        return judge(second, second[0, 0], second[0, 1:], second.diagonal()[1:])

    origin, trial = sum_near_mean(products.guess_mean(batch.X), sum_about)
    sums = _single_sums(batch, origin, trial.sums, n_threads)
    if sums is None or not np.isfinite(sums).all():
        return None
    sums[_second_order_positions(d)] = trial.sums
    return TensorMoments(len(batch.X), origin, sums)


def batch_tensor(batch: Batch, n_threads: int) -> TensorMoments:
    d = batch.columns.size
    require_whole_tensor_fits(d)
    if single_pays(batch.X) and d >= _MIN_SINGLE_COLUMNS and (moments := _single_tensor(batch, n_threads)):
        return moments

    def sum_about(shift: FloatArray) -> Trial:
        sums = finite_fourth_powers(tensor_plan(d).run((batch.X,), shift, None, isa_code(), n_threads), batch)
        return Trial(sums, *symmetric.judge(sums, d))

    origin, trial = sum_near_mean(products.guess_mean(batch.X), sum_about)
    return TensorMoments(len(batch.X), origin, trial.sums)


def projected_tensor(batch: Batch, centre: FloatArray, basis: FloatArray, n_threads: int) -> TensorMoments:
    """The moments of basis @ (x − centre), for a centre near the mean.

    Whitening the tensor afterwards would lose the fourth power of the data's condition number in
    accuracy. Whitening the rows on their way in loses only the first.
    """
    k, d = basis.shape
    require_tensor_fits(k, "Use fewer components.")
    sums = projected_sums(tensor_plan(d, k + 1), batch.X, centre, _keeping_constant(basis), n_threads)
    return TensorMoments(len(batch.X), np.zeros(k), finite_fourth_powers(sums, batch))
