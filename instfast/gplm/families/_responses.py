"""What a likelihood needs of y and the weights alone, in a summary that merges and does not grow with T."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._core import FloatArray, cached_property, joined
from ..._native import row_losses


@dataclass
class Histogram:
    """Positive values in bins under 1% wide. Each keeps its mass, mean and variance, so the sum of a smooth
    function errs only in the third order, and not at all for whole numbers up to 256."""

    first: int
    sums: FloatArray

    @classmethod
    def of(cls, values: NDArray[Any], masses: NDArray[Any] | None = None) -> "Histogram":
        return cls(*row_losses.histogram(values, masses))

    def merged(self, later: "Histogram") -> "Histogram":
        if not (self.sums.any() and later.sums.any()):
            return self if self.sums.any() else later
        first = min(self.first, later.first)
        sums = np.zeros((max(part.first + len(part.sums) for part in (self, later)) - first, 3))
        for part in self, later:
            sums[part.first - first :][: len(part.sums)] += part.sums
        return Histogram(first, sums)

    @cached_property
    def nodes(self) -> tuple[FloatArray, FloatArray]:
        """Two values for each bin in use, a standard deviation either side of its mean, and their masses."""
        bins = np.flatnonzero(self.sums[:, 0] > 0)
        mass, first, second = self.sums[bins].T
        left, right = ((bins + self.first + np.c_[:2]) << row_losses.BIN_SHIFT).view(np.float64)
        spread = np.sqrt(np.maximum(second / mass - (first / mass) ** 2, 0))
        values = left + (right - left) * (first / mass + np.array([-spread, spread]))
        return np.maximum(values.ravel(), 1e-300), np.tile(mass / 2, 2)

    def total(self, function: Callable[[FloatArray], FloatArray]) -> float:
        values, masses = self.nodes
        return float(masses @ function(values))


class Responses(NamedTuple):
    """Each family says what its `constant` and `histogram` hold. Rows of weight zero are left out."""

    constant: float = 0.0  # a part of the saturated log-likelihood
    histogram: Histogram | None = None
    is_weighted: bool = False
    is_fractional: bool = False  # whether some y is not whole, if the family has looked

    def merged(self, later: "Responses") -> "Responses":
        return Responses(
            self.constant + later.constant,
            joined(Histogram.merged, self.histogram, later.histogram),
            self.is_weighted or later.is_weighted,
            self.is_fractional or later.is_fractional,
        )

    @property
    def nodes(self) -> tuple[FloatArray, FloatArray]:
        assert self.histogram is not None
        return self.histogram.nodes
