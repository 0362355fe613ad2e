"""A design whose rows also have absorbed effects."""

from typing import Any

import numpy as np

from ..._core import FloatArray
from ..._data import Batch
from ..families._loss import Loss
from ..terms._design import Design
from ._stack import Stack


class AbsorbingDesign(Design):
    """The linear predictor gains the `effects`. With `explained`, which is Γ, each row x stands for what the
    effects leave of it, x − Γᵀd, in every direction and in every sum by code. `sums` is unchanged."""

    def __init__(
        self, plain: Design, stack: Stack, effects: FloatArray, explained: FloatArray | None = None
    ) -> None:
        vars(self).update(vars(plain))
        self.plain, self.stack, self.effects, self.explained = plain, stack, effects, explained
        self._last: tuple[FloatArray, FloatArray] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return AbsorbingDesign, (self.plain, self.stack, self.effects, self.explained)

    def _projected(self, directions: FloatArray) -> FloatArray:
        """Γ times them, which the next block needs again."""
        if (last := self._last) is None or not np.array_equal(last[0], directions):
            shape = self.stack.size, directions.shape[1]
            product = np.zeros(shape) if self.explained is None else self.explained @ directions
            self._last = last = directions.copy(), product
        return last[1]

    def multiply(
        self,
        batch: Batch,
        coefficients: FloatArray,
        n_threads: int,
        *,
        with_offset: bool = True,
        out: FloatArray | None = None,
    ) -> FloatArray:
        """With the offset, the first of the coefficients are the fit's. All others are directions."""
        out = self.plain.multiply(batch, coefficients, n_threads, with_offset=with_offset, out=out)
        if with_offset and len(coefficients) == 1:
            self.stack.add_rows(batch, self.effects[:, None], out, n_threads)
            return out
        directions = -coefficients.T * (np.arange(len(coefficients)) >= with_offset)
        self.stack.add_rows(batch, self._projected(directions), out, n_threads)
        if with_offset:
            out[:, 0] += self._offset(batch, n_threads)
        return out

    def _offset(self, batch: Batch, n_threads: int) -> FloatArray:
        self.stack.add_rows(batch, self.effects[:, None], offset := np.zeros((len(batch.X), 1)), n_threads)
        return offset[:, 0]

    def evaluate(
        self,
        batch: Batch,
        coefficients: FloatArray,
        loss: Loss,
        n_threads: int,
        offset: FloatArray | None = None,
    ) -> tuple[FloatArray, FloatArray, FloatArray]:
        return self.plain.evaluate(batch, coefficients, loss, n_threads, self._offset(batch, n_threads))

    def _absorbed(self, batch: Batch, directions: FloatArray | None) -> tuple[Any, ...] | None:
        if self.explained is None:
            return None
        return (
            *self.stack.places(batch),
            self.explained,
            None if directions is None else self._projected(directions),
        )
