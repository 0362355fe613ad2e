"""Weight, mean and centred co-moments: the state of a Gramian."""

from typing import NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray

from .._core import FloatArray, isa_code, require_size
from .._data import Batch, Rows
from .._native import comoments, products
from ._plans import gram_plan
from ._shift import Trial, sum_near_mean

MAX_GRAMIAN_COLUMNS = 8192


def require_gramian_fits(d: int) -> None:
    require_size(d, MAX_GRAMIAN_COLUMNS, "A Gramian", d * d, "Select or project the columns first.")


def explain_overflow(weight: float, batch: Batch | None = None) -> NoReturn:
    """Name a value that is not finite, or else blame the total `weight` or the values."""
    if batch is not None:
        batch.require_finite()
    if not weight < 1e100:
        raise ValueError(
            "sample_weight is too large: the weighted sums overflow float64. "
            "Divide the weights by the largest; their scale does not matter."
        )
    raise ValueError("the values are too large: their squares overflow float64. Rescale the data.")


class CoMoments(NamedTuple):
    """The mean is origin + offset, in two parts so that merging loses nothing to a huge mean."""

    n_samples: int
    weight: float
    origin: FloatArray
    offset: FloatArray
    centred: FloatArray  # Σ w (x − mean)(x − mean)ᵀ

    @property
    def mean(self) -> FloatArray:
        return self.origin + self.offset

    @property
    def covariance(self) -> FloatArray:
        return comoments.second_moments(self, True)

    def is_finite(self) -> bool:
        """Whether the mean of the squares is, which bounds every other entry."""
        return comoments.is_finite(self)

    def comoments(self) -> "CoMoments":
        return self

    def leading(self, size: int) -> "CoMoments":
        """The same for the first `size` columns alone."""
        if size == len(self.origin):
            return self
        return self._replace(
            origin=self.origin[:size], offset=self.offset[:size], centred=self.centred[:size, :size]
        )

    def faded(self, root: float) -> "CoMoments":
        return self._replace(weight=self.weight * root * root, centred=self.centred * root * root)

    def zeroed(self, columns: NDArray[np.bool_]) -> "CoMoments":
        """As if those columns had held only zeros."""
        kept = ~columns
        return self._replace(
            origin=self.origin * kept, offset=self.offset * kept, centred=self.centred * np.outer(kept, kept)
        )

    def merged(self, other: "CoMoments") -> "CoMoments":
        weight = self.weight + other.weight
        result = CoMoments(self.n_samples + other.n_samples, weight, *comoments.merge(self, other))
        if not comoments.is_finite(result):
            explain_overflow(weight)
        return result


def batch_comoments(batch: Batch, n_threads: int, near: FloatArray | None = None) -> CoMoments | None:
    """The co-moments of (X, y), or None if every weight is zero. `near` is a better guess at their mean."""
    X, y, weights, size = batch.X, batch.y, batch.weight, batch.columns.size
    require_gramian_fits(size)
    inputs: tuple[FloatArray, ...] = (X,)
    guess = products.guess_mean(X)
    if y is not None:
        inputs, guess, size = (X, y), np.concatenate([guess, products.guess_mean(y)]), size + 1
    if weights is not None:
        inputs += (weights,)
    plan = gram_plan(size, weights is not None)
    weight = 0.0

    def sum_about(shift: FloatArray) -> Trial:
        nonlocal weight
        shifts = shift if weights is None else np.concatenate([shift, [0.0]])
        triangle = plan.run(inputs, shifts, None, isa_code(), n_threads)
        if (found := comoments.centre(triangle, size)) is None:
            explain_overflow(triangle[0], batch)
        weight, centred, offset, too_far = found
        return Trial(centred, offset, too_far)

    origin, (centred, offset, _) = sum_near_mean(guess if near is None else near, sum_about)
    if weight == 0:
        return None
    result = CoMoments(batch.count_samples(), weight, origin, offset, centred)
    if not comoments.is_finite(result):
        explain_overflow(weight, batch)
    return result


def source_comoments(source: Rows, n_threads: int) -> CoMoments | None:
    """The co-moments of one pass over the source, or None if it has no row of positive weight."""
    return source.summarise(batch_comoments, CoMoments.merged, n_threads)
