"""The smallest positive eigenvalue of ΦᵀWΦ / Σw, where Φ includes the intercept's column.

It can cost more than the fit, so a solution keeps what it needs and finds it on demand.
"""

from typing import Any

import numpy as np
from scipy.linalg import eigvalsh

from ..._core import FloatArray, cached_property, single_threaded_blas
from ..._moments import equilibrate_factor, inverse_of_triangle, positive_eigenvalues, triangular
from ..solve._basis import Basis, resolution

_MOST_INFLATION = 1e8  # of any variance, for which a triangular inverse keeps eleven digits


class LeastEigenvalue:
    """Of meanᵀ mean + spreadᵀ spread."""

    def __init__(self, mean: FloatArray, spread: FloatArray, precise: bool) -> None:
        self.mean, self.spread, self.precise = mean, spread, precise

    @classmethod
    def of(cls, basis: Basis, fit_intercept: bool) -> "LeastEigenvalue":
        factor, first = basis.parametric / basis.parametric[0, 0], int(not fit_intercept)
        spread = factor[1:, first:]
        return cls((factor[0] + basis.shifts)[first:], spread[spread.any(axis=1)], basis.seen.precise)

    def save(self) -> dict[str, Any]:
        return {"mean": self.mean, "spread": self.spread, "precise": self.precise}

    def _by_inverse(self, R: FloatArray) -> float | None:
        """The inverse's largest eigenvalue is accurate in any units, unless columns nearly depend."""
        lengths = np.linalg.norm(R, axis=0)
        if not np.all(np.abs(R.diagonal()) > lengths / _MOST_INFLATION):
            return None
        inverse = inverse_of_triangle(R)
        gramian, last = inverse @ inverse.T, len(R) - 1
        if not np.all(gramian.diagonal() * lengths**2 < _MOST_INFLATION):
            return None
        return float(1 / eigvalsh(gramian, subset_by_index=(last, last))[0])

    @cached_property
    def value(self) -> float:
        if len(self.mean) == 0:
            return 0.0
        with single_threaded_blas():
            with np.errstate(all="ignore"):
                if found := self._by_inverse(triangular(self.mean[None], self.spread)):
                    return found
            system, _ = equilibrate_factor(
                self.mean, triangular(self.spread), resolution=resolution(self.precise)
            )
            positive = positive_eigenvalues(system)
        return float(positive[0]) if len(positive) else 0.0
