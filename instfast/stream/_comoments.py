"""Weight, mean and centred co-moments: the state of a Gramian."""

from typing import NamedTuple, NoReturn

import numpy as np

from .._core import Batch, FloatArray, RowSource, isa_code, require_size
from .._native import products, symmetric
from ._plans import gram_plan
from ._shift import Trial, judge, sum_near_mean

MAX_COLUMNS = 8192


def require_gramian_fits(d: int) -> None:
    require_size(d, MAX_COLUMNS, "A Gramian", d * d, "Select or project the columns first.")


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
        return self.centred / self.weight

    def is_finite(self) -> bool:
        """Whether the mean of the squares is, which bounds every other entry."""
        with np.errstate(all="ignore"):
            return bool(
                np.isfinite(self.centred.trace() / self.weight + self.origin @ self.origin + self.weight)
            )

    def comoments(self) -> "CoMoments":
        return self

    def leading(self, size: int) -> "CoMoments":
        """The same for the first `size` columns alone."""
        return self._replace(
            origin=self.origin[:size], offset=self.offset[:size], centred=self.centred[:size, :size]
        )

    def merged(self, other: "CoMoments") -> "CoMoments":
        heavy, light = (self, other) if self.weight >= other.weight else (other, self)
        weight = heavy.weight + light.weight
        with np.errstate(all="ignore"):
            gap = (light.origin - heavy.origin) + (light.offset - heavy.offset)
            offset = heavy.offset + gap * (light.weight / weight)
            origin = heavy.origin + offset
            centred = gap[:, None] * gap
            centred *= heavy.weight / weight * light.weight
            centred += light.centred
            centred += heavy.centred
            offset -= origin - heavy.origin
        result = CoMoments(self.n_samples + other.n_samples, weight, origin, offset, centred)
        if not result.is_finite():
            explain_overflow(weight)
        return result


def batch_comoments(batch: Batch, n_threads: int) -> CoMoments | None:
    """The co-moments of (X, y), or None if every weight is zero."""
    d = batch.columns.size
    require_gramian_fits(d)
    variables = (batch.X,) if batch.y is None else (batch.X, batch.y)
    weights = () if batch.weight is None else (batch.weight,)
    size = d + len(variables) - 1
    plan = gram_plan(size, bool(weights))

    def sum_about(shift: FloatArray) -> Trial:
        shifts = np.append(shift, 0.0) if weights else shift
        (sums,) = symmetric.square(
            plan.run(variables + weights, shifts, None, isa_code(), n_threads), size + 1
        )
        if not np.isfinite(sums.trace()):
            explain_overflow(sums[0, 0], batch)
        return judge(sums, sums[0, 0], sums[0, 1:], sums.diagonal()[1:])

    with np.errstate(all="ignore"):
        guess = np.concatenate([products.guess_mean(values) for values in variables])
        origin, (sums, offset, _) = sum_near_mean(guess, sum_about)
        weight = float(sums[0, 0])
        if weight == 0:
            return None
        centred = offset[:, None] * offset
        centred *= -weight
        centred += sums[1:, 1:]
    n_samples = batch.count_samples()
    result = CoMoments(n_samples, weight, origin, offset, centred)
    if not result.is_finite():
        explain_overflow(weight, batch)
    return result


def source_comoments(source: RowSource, n_threads: int) -> CoMoments | None:
    """The co-moments of one pass over the source, or None if it has no row of positive weight."""
    return source.summarise(batch_comoments, CoMoments.merged, n_threads)
