"""A loss as the kernels take it; gplm/losses.h defines its score and curvature."""

from typing import NamedTuple

from ..._core import FloatArray, isa_code
from ..._data import Batch
from ..._native import row_losses


class Loss(NamedTuple):
    kernel: str
    parameters: tuple[float, ...] = ()
    expected: bool = False  # whether the curvature is Fisher's weight

    @property
    def is_signed(self) -> bool:
        """Whether a row's curvature can be negative."""
        return self.kernel == "beta" and not self.expected

    def evaluate(self, eta: FloatArray, batch: Batch) -> tuple[FloatArray, FloatArray, FloatArray]:
        """The scores, the curvatures and the totals. `eta` and the first two have a column for each row."""
        assert batch.y is not None
        return row_losses.evaluate_loss(self, eta, batch.y, batch.weight, isa_code())

    def as_weight(self, score: FloatArray) -> FloatArray:
        """The size of each score, in the units of a weight."""
        if self.kernel == "quantile":  # whose score has no unit, while its curvature has
            return abs(score) * self.parameters[4]
        return (score / self.parameters[0]) ** 2 if self.kernel == "huber" else abs(score)


SQUARED = Loss("squared")
GIVEN = Loss("given")  # y is the score, and the weight is the curvature
