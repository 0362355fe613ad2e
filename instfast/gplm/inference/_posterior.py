"""All that a fit keeps of its uncertainty. Bands, tests and errors of predictions follow when asked for."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._core import FloatArray
from ..._moments import inverse_of_triangle
from ._smooth_tests import PenalisedFit


class Posterior(NamedTuple):
    """In the model's own coordinates; `solve/_basis.py` describes them."""

    beta: FloatArray
    to_raw: FloatArray
    root: FloatArray  # of G + S
    weighted: FloatArray  # of G
    diagonals: FloatArray
    lambdas: FloatArray
    is_estimated: NDArray[np.bool_]  # each λ
    fixed_penalty: (
        FloatArray  # rows for the safeguard, and for the penalty on absorbed effects as they follow β
    )
    scale: float
    middles: dict[str, FloatArray]  # of each sandwich, in white coordinates

    def _cost(self, inverse: FloatArray) -> FloatArray:
        """A root of the whole penalty, in white coordinates."""
        penalty = self.lambdas @ self.diagonals
        return np.vstack(
            [self.fixed_penalty @ inverse, np.sqrt(penalty[penalty > 0, None]) * inverse[penalty > 0]]
        )

    def covariance(self, kind: str, inverse: FloatArray, half: FloatArray) -> FloatArray:
        """Of `half` times the white coordinates."""
        if kind in self.middles:
            return half @ self.middle(kind, inverse) @ half.T
        cost = self._cost(inverse)[: None if kind == "frequentist" else 0] @ half.T
        return self.scale * (half @ half.T - cost.T @ cost)

    def middle(self, kind: str, inverse: FloatArray) -> FloatArray:
        """The covariance of the white coordinates. `inverse` is that of the root."""
        if kind == "bayesian" and kind not in self.middles:
            return self.scale * np.eye(len(inverse))
        cost = self._cost(inverse)
        bias = self.scale * cost.T @ cost  # what smoothing may have cost
        result: FloatArray = (
            self.scale * np.eye(len(bias)) - bias if kind == "frequentist" else self.middles[kind] + bias
        )
        return result

    def spread(self, kind: str) -> FloatArray:
        """F, for which F Fᵀ is the covariance of β."""
        inverse: FloatArray = inverse_of_triangle(self.root)
        is_plain = kind == "bayesian" and kind not in self.middles
        if is_plain or not np.isfinite(middle := self.middle(kind, inverse)).all():
            return inverse * (np.sqrt(self.scale) if is_plain else np.nan)
        values, vectors = np.linalg.eigh(middle)
        result: FloatArray = inverse @ vectors * np.sqrt(np.maximum(values, 0))
        return result

    def as_fit(self, residual_df: float) -> PenalisedFit:
        return PenalisedFit(
            self.beta, self.weighted, self.root, self.diagonals, self.lambdas, self.scale, residual_df
        )
