"""Affine maps of long data, with nothing allocated but the output."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._core import FloatArray, isa_code
from .._data import Batch
from .._native import affine


class Affine:
    """matrix @ (x − before) + after for each row, computed in float64 whatever the output holds."""

    def __init__(
        self, matrix: FloatArray, *, before: FloatArray | None = None, after: FloatArray | None = None
    ) -> None:
        before = np.zeros(matrix.shape[1]) if before is None else before
        self.n_outputs = len(matrix)
        self._parts = before, matrix, np.zeros(len(matrix)) if after is None else after

    def __call__(self, batch: Batch, out: NDArray[Any], n_threads: int) -> None:
        before, matrix, after = (np.require(part, requirements=["C", "A"]) for part in self._parts)
        if not affine.map_rows(batch.X, before, matrix, after, out, isa_code(), n_threads):
            batch.require_finite()
            raise ValueError(f"the values are too large: the result overflows {out.dtype}")
