"""Rank, eigenvalues and least squares from a mean and a covariance, whatever the columns' units.

The Gramian G = C + m mᵀ is never formed for these: with a large mean, its rounding would swamp C.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._core import FloatArray

EPS = float(np.finfo(np.float64).eps)

# Variation below this share of a column's mean is taken for the rounding of its values.
VALUE_NOISE = 4 * EPS


def rank_threshold(d: int) -> float:
    """Eigenvalues of the equilibrated matrix up to this count as zero. Its entries err by a few EPS."""
    return 64 * d * EPS


def column_scales(mean: FloatArray, covariance: FloatArray) -> FloatArray:
    """Standard deviations, raised so that rounding noise on a large mean falls below the threshold."""
    variance = np.maximum(covariance.diagonal(), 0) + (VALUE_NOISE * mean) ** 2 / rank_threshold(len(mean))
    return np.sqrt(np.where(variance > 0, variance, 1.0))


def _graded_basis(vectors: FloatArray) -> FloatArray:
    """An orthogonal matrix whose first columns span `vectors`. Each is reflected onto its largest entry,
    which keeps the other columns from mixing entries of very different size."""
    from scipy.linalg import lu

    places = lu(vectors, p_indices=True)[0]
    basis: FloatArray = np.linalg.qr(vectors[np.argsort(places)], mode="complete")[0][places]
    return basis


def _echelon(null: FloatArray) -> FloatArray:
    """The same span, with each column 1 in a row of its own where the others are 0."""
    from scipy.linalg import qr

    leading = qr(null.T, mode="r", pivoting=True)[1][: null.shape[1]]
    result: FloatArray = null @ np.linalg.inv(null[leading])
    return result


def hidden_constant(mean: FloatArray, covariance: FloatArray, *, beyond: float = 32.0) -> FloatArray | None:
    """Weights that combine several columns into a constant other than zero, as one-hot columns add to 1.

    None if there are none, or no need: no mean is `beyond` that many spreads, or one column is constant.
    """
    scale, threshold = column_scales(mean, covariance), rank_threshold(len(mean))
    shift, correlation = mean / scale, covariance / scale / scale[:, None]
    if np.abs(shift).max() <= beyond or mean[correlation.diagonal() <= threshold].any():
        return None
    values, vectors = np.linalg.eigh(correlation)
    if values[0] > threshold:
        return None
    null = _echelon(vectors[:, values <= threshold])
    null[np.abs(null) < np.sqrt(threshold)] = 0  # a large mean would magnify this noise into a constant
    # Variation within the threshold leaves the weights uncertain by its root, and so the constant too.
    clarity = np.abs(shift @ null) / ((1 + np.abs(shift)) @ np.abs(null))
    best = int(np.argmax(clarity))
    return null[:, best] / scale if clarity[best] > np.sqrt(threshold) else None


def detached(mean: FloatArray, covariance: FloatArray) -> bool:
    """Whether a column that varies has a correlation below 1e-6 with the last, which is the response.

    A column that varies only in a share p of the weight has one of about √p.
    """
    spreads = np.sqrt(np.maximum(covariance.diagonal(), 0))
    varying = spreads > VALUE_NOISE * np.abs(mean)
    return bool((np.abs(covariance[-1, varying]) / spreads[varying] < 1e-6 * spreads[-1]).any())


def faded_beyond_solving(obstacle: str, remedy: str) -> ValueError:
    return ValueError(
        "a column varies only in rows that have all but faded away, and its coefficient is lost to rounding "
        f"when {obstacle}. {remedy}, or use a longer halflife."
    )


class Equilibrated(NamedTuple):
    """The eigensystem of Bᵀ G B, for a basis B that gives it entries of order one.

    B = (I − e_pivot ratioᵀ) / scale: multiples of the column with the largest mean, in standard
    deviations, are subtracted from the others to cancel their means, and then each column is scaled.
    Where columns combine into a constant, that takes the pivot's place first: B gains the left factor
    I + partners e_pivotᵀ.
    """

    pivot: int
    ratio: FloatArray
    scale: FloatArray
    mean: FloatArray  # what is left of m after the subtraction
    values: FloatArray  # ascending
    vectors: FloatArray
    partners: FloatArray  # x_pivot + partnersᵀ x is constant; all zero if the pivot stands alone
    threshold: float
    matrix: FloatArray | None = None  # Bᵀ G B itself, unless it came as a factor
    turned: FloatArray | None = None  # that factor as √values · vectorsᵀ, with every digit of a small column

    @property
    def rank(self) -> int:
        return int(np.count_nonzero(self.values > self.threshold))

    def basis_times(self, vectors: FloatArray) -> FloatArray:
        result: FloatArray = vectors / self.scale[:, None]
        result[self.pivot] -= self.ratio @ result
        result += np.outer(self.partners, result[self.pivot])
        return result

    def dependences(self) -> tuple[NDArray[np.intp], FloatArray]:
        """The columns that take part in a dependence, and an orthogonal matrix over them whose first
        d − rank columns span G's null space.

        Rounding noise on a column outside a dependence would be magnified by a tiny unit. In echelon
        form each null vector is one dependence, and that noise can be seen and set to zero.
        """
        null = _echelon(self.vectors[:, : len(self.values) - self.rank])
        null[np.abs(null) < np.sqrt(EPS)] = 0
        cancelled = np.abs(self.ratio / self.scale) @ np.abs(null)
        null /= self.scale[:, None]
        null[self.pivot] -= self.ratio @ null
        null[self.pivot, np.abs(null[self.pivot]) < rank_threshold(len(null)) * cancelled] = 0
        shared = np.outer(self.partners, null[self.pivot])
        null += shared
        null[np.abs(null) < rank_threshold(len(null)) * np.abs(shared)] = 0

        involved = np.flatnonzero(null.any(axis=1))
        return involved, _graded_basis(null[involved])

    def factor(self) -> FloatArray:
        """A square matrix whose singular values are the roots of G's positive eigenvalues."""
        n_null = len(self.values) - self.rank
        if self.turned is None:
            root: FloatArray = np.sqrt(self.values[n_null:, None]) * self.vectors[:, n_null:].T * self.scale
        else:
            root = self.turned[-self.rank :] * self.scale
        # Rounding leaves a trace of the pivot, which may be huge, in every row. Rotate it into the first.
        root[:] = np.linalg.qr(root[:, [self.pivot]], mode="complete")[0].T @ root
        root[1:, self.pivot] = 0
        root[0] += root[0, self.pivot] * self.ratio
        root[:, self.pivot] -= root @ self.partners  # now rootᵀ root = G
        if n_null == 0:
            return root
        involved, rotation = self.dependences()
        kept = rotation[:, n_null:]
        if (at_pivot := kept[involved == self.pivot].T).any():
            # Gather the pivot in one column. Below the first row, that column cancels to rounding again.
            kept = kept @ _graded_basis(at_pivot)
        merged = root[:, involved] @ kept
        rounding = (
            rank_threshold(len(self.values))
            * np.abs(root[1:, involved]).max(axis=0, initial=0)
            @ np.abs(kept)
        )
        merged[1:, np.abs(merged[1:]).max(axis=0, initial=0) < rounding] = 0
        return np.hstack([np.delete(root, involved, axis=1), merged])

    def solve(self, cross: FloatArray, response_mean: float, *, graded: bool = False) -> FloatArray:
        """The minimum-norm θ with G θ = cross + m · response_mean.

        `graded` is for columns that are `detached`, whose tiny products the eigenvectors would swamp.
        Cholesky's method keeps them, but allows no dependence beyond columns that are empty.
        """
        if self.partners.any():  # a constant varies with nothing
            cross = np.where(np.arange(len(cross)) == self.pivot, 0, cross)
        right = cross - self.ratio * cross[self.pivot] + self.mean * response_mean
        if graded:
            from scipy.linalg import cho_factor, cho_solve

            assert self.matrix is not None
            used, scaled = self.matrix.diagonal() > self.threshold, np.zeros(len(right))
            if np.count_nonzero(used) != self.rank:
                raise faded_beyond_solving("some columns are dependent", "Leave out a dependent column")
            scaled[used] = cho_solve(cho_factor(self.matrix[np.ix_(used, used)]), (right / self.scale)[used])
            return self._least_norm(scaled)
        n_null = len(self.values) - self.rank
        kept = self.vectors[:, n_null:]
        scaled = kept @ (kept.T @ (right / self.scale) / self.values[n_null:])
        return self._least_norm(scaled)

    def solve_rows(self, rows: FloatArray, response: FloatArray) -> FloatArray:
        """The same from a factor, rowsᵀ rows = Bᵀ G B, without squaring it."""
        from scipy.linalg import solve_triangular

        kept = (
            self.vectors[:, len(self.values) - self.rank :]
            if self.rank < len(self.values)
            else np.eye(self.rank)
        )
        R = np.asarray(np.linalg.qr(np.column_stack([rows @ kept, response]), mode="r"))[: self.rank]
        return self._least_norm(kept @ solve_triangular(R[:, :-1], R[:, -1]))

    def _least_norm(self, scaled: FloatArray) -> FloatArray:
        theta = self.basis_times(scaled[:, None])[:, 0]
        if n_null := len(self.values) - self.rank:
            involved, rotation = self.dependences()
            theta[involved] = rotation[:, n_null:] @ (theta[involved] @ rotation[:, n_null:])
        return theta


def equilibrate(mean: FloatArray, covariance: FloatArray, *, centred: bool = False) -> Equilibrated:
    """The eigensystem for G = C + m mᵀ, or for C alone if `centred`."""
    scale = column_scales(mean, covariance)
    pivot = int(np.argmax(np.abs(mean) / scale))
    ratio = remaining = partners = np.zeros_like(mean)
    if not centred and (weights := hidden_constant(mean, covariance)) is not None:
        # Cancelling means with a column that varies would leave this constant to the rounding of C.
        pivot = int(np.argmax(np.abs(weights) * scale))
        partners = weights / weights[pivot]
        mean, covariance = mean.copy(), covariance.copy()
        mean[pivot] = partners @ mean
        partners[pivot] = covariance[pivot] = covariance[:, pivot] = 0
        scale = column_scales(mean, covariance)
    matrix = covariance
    if not centred:
        # A mean within its own spread does no harm, and neither do the others, which are smaller still.
        if abs(mean[pivot]) > scale[pivot]:
            ratio = mean / mean[pivot]
            ratio[pivot] = 0
        half = np.outer(ratio, covariance[pivot] - 0.5 * covariance[pivot, pivot] * ratio)
        remaining = np.where(ratio == 0, mean, 0)
        matrix = covariance - (half + half.T) + np.outer(remaining, remaining)
        scale[pivot] = np.hypot(scale[pivot], mean[pivot])
    matrix = matrix / scale / scale[:, None]
    values, vectors = np.linalg.eigh(matrix)
    return Equilibrated(
        pivot, ratio, scale, remaining, values, vectors, partners, rank_threshold(len(mean)), matrix
    )


def equilibrate_factor(
    mean: FloatArray, spread: FloatArray, *, centred: bool = False, resolution: float | None = None
) -> tuple[Equilibrated, FloatArray]:
    """The same for C = spreadᵀ spread, and a factor of Bᵀ G B whose first row holds the mean.

    The rank counts singular values above `resolution`, by default the bound on their rounding. The
    threshold on the eigenvalues is its square.
    """
    resolution = resolution or rank_threshold(len(mean))
    scale = np.hypot(np.linalg.norm(spread, axis=0), VALUE_NOISE / resolution * mean)
    scale[scale == 0] = 1
    pivot, ratio = int(np.argmax(np.abs(mean) / scale)), np.zeros_like(mean)
    if not centred:
        if abs(mean[pivot]) > scale[pivot]:
            ratio = mean / mean[pivot]
            ratio[pivot] = 0
        scale[pivot] = np.hypot(scale[pivot], mean[pivot])
    remaining = np.where((ratio == 0) & (not centred), mean, 0)
    rows = np.vstack([remaining, spread - np.outer(spread[:, pivot], ratio)]) / scale
    left, singular, directions = np.linalg.svd(rows)
    values = np.pad(singular, (0, len(mean) - len(singular)))[::-1] ** 2
    system = Equilibrated(
        pivot, ratio, scale, remaining, values, directions[::-1].T, np.zeros_like(mean), resolution**2
    )
    return system._replace(turned=(left[:, : len(singular)].T @ rows)[::-1]), rows


def positive_eigenvalues(system: Equilibrated) -> FloatArray:
    """The positive eigenvalues of G, ascending, each accurate relative to itself."""
    if system.rank == 0:
        return np.empty(0)
    factor = system.factor()
    singular = np.linalg.svd(factor, compute_uv=False)
    if singular[-1] < 1e-3 * singular[0]:
        from scipy.linalg.lapack import dgejsv

        # Jacobi's method is blind to the scaling of rows and columns (joba="F"); no vectors, no cut-off.
        scaled, _, _, work, _, info = dgejsv(factor, joba=2, jobu=3, jobv=3, jobr=0, jobp=0)
        if info:
            raise np.linalg.LinAlgError("the Jacobi singular value decomposition did not converge")
        singular = scaled * (work[0] / work[1])
    return np.sort(singular) ** 2
