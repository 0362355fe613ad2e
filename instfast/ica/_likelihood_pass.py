"""One pass over the rows: every average that the likelihood and its derivatives need."""

from typing import NamedTuple

import numpy as np

from .._core import FloatArray, isa_code
from .._data import Batch
from .._moments import ROUNDING, single_pays, units_near
from .._native.likelihood import score_sums
from ._white_data import WhiteRows

_MAX_ROUNDING = 1e-4  # beyond it, float32 products would serve too few steps of a descent


class Marginals(NamedTuple):
    """Means over the rows for each source y, with r = 1 / √(1 + y²)."""

    root: FloatArray  # 1 / r
    reciprocal: FloatArray  # r
    cube: FloatArray  # r³
    fifth: FloatArray  # r⁵
    second: FloatArray  # y²
    fourth: FloatArray  # y⁴
    odd: FloatArray  # y r

    @property
    def kurtosis(self) -> FloatArray:
        return self.fourth / self.second**2 - 3

    @property
    def peakedness(self) -> FloatArray:
        """E g′ E y² − E y g for g = y r: zero for a Gaussian of any variance, by Stein's lemma."""
        return self.cube * self.second - (self.root - self.reciprocal)


class Averages(NamedTuple):
    marginals: Marginals
    products: FloatArray  # E ψᵢ(yᵢ) yⱼ
    curvature: FloatArray | None  # E ψᵢ′(yᵢ) yⱼ²
    rounding: float  # the relative error of the sources from float32 products, or 0 without those


def average(
    rows: WhiteRows,
    unmixing: FloatArray,
    coefficients: FloatArray,
    *,
    curvature: bool = False,
    single: bool = False,
) -> Averages:
    """For y = unmixing @ z with white rows z, and ψ = y (a r − b r³ + c y²) + e r³ for each (a, b, c, e).

    `single` allows float32 products of float32 rows.
    """
    mean, matrix = rows.whitening.mean, unmixing @ rows.whitening.forward
    scale = rows.whitening.scale

    def of_batch(batch: Batch, n_threads: int) -> tuple[FloatArray, FloatArray, float]:
        arguments = batch.X, mean, matrix, coefficients, curvature, isa_code(), n_threads
        if single and single_pays(batch.X):
            # A source errs by the rounding of its terms, however much of them cancels.
            terms, sources = (np.einsum("ij,ij->i", part, part) for part in (matrix * scale, unmixing))
            rounding = ROUNDING * float((terms / sources).max()) ** 0.5
            if rounding <= _MAX_ROUNDING:
                sums = score_sums(*arguments, units_near(scale))
                if np.isfinite(sums[0]).all() and np.isfinite(sums[1]).all():
                    return *sums, rounding
        sums = score_sums(*arguments)
        if not np.isfinite(sums[0]).all():
            batch.explain_nonfinite_sums("fourth powers")
        return *sums, 0.0

    totals = rows.source.summarise(
        of_batch, lambda a, b: (a[0] + b[0], a[1] + b[1], max(a[2], b[2])), rows.n_threads
    )
    assert totals is not None
    marginals, matrices = (total / rows.n_samples for total in totals[:2])
    return Averages(Marginals(*marginals), matrices[0], matrices[1] if curvature else None, totals[2])
