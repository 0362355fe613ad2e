"""One pass over the rows: every average that the likelihood and its derivatives need."""

from typing import NamedTuple

import numpy as np

from .._core import Batch, FloatArray, isa_code
from .._native.likelihood import score_sums
from ._white_data import WhiteRows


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


def average(
    rows: WhiteRows, unmixing: FloatArray, coefficients: FloatArray, *, curvature: bool = False
) -> Averages:
    """For y = unmixing @ z with white rows z, and ψ = y (a r − b r³ + c y²) + e r³ for each (a, b, c, e)."""
    mean, matrix = rows.whitening.mean, unmixing @ rows.whitening.forward

    def of_batch(batch: Batch, n_threads: int) -> tuple[FloatArray, FloatArray]:
        sums = score_sums(batch.X, mean, matrix, coefficients, curvature, isa_code(), n_threads)
        if not np.isfinite(sums[0]).all():
            batch.explain_nonfinite_sums("fourth powers")
        return sums

    totals = rows.source.summarise(of_batch, lambda a, b: (a[0] + b[0], a[1] + b[1]), rows.n_threads)
    assert totals is not None
    marginals, matrices = (total / rows.n_samples for total in totals)
    return Averages(Marginals(*marginals), matrices[0], matrices[1] if curvature else None)
