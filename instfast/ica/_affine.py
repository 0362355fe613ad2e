"""Affine maps of long data, with nothing allocated but the output."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._core import FloatArray, RowSource, isa_code
from .._native import affine


def map_rows(
    source: RowSource,
    matrix: FloatArray,
    n_threads: int,
    *,
    before: FloatArray | None = None,
    after: FloatArray | None = None,
) -> NDArray[Any]:
    """matrix @ (x − before) + after for each row: computed in float64, stored as float32 if the rows are."""
    before = np.zeros(matrix.shape[1]) if before is None else np.ascontiguousarray(before)
    after = np.zeros(len(matrix)) if after is None else np.ascontiguousarray(after)
    matrix = np.ascontiguousarray(matrix)
    parts: list[NDArray[Any]] = []
    for batch in source:
        dtype = np.float32 if batch.X.dtype == np.float32 else np.float64
        if source.n_rows is None:
            parts.append(out := np.empty((len(batch.X), len(matrix)), dtype))
        else:
            parts = parts or [np.empty((source.n_rows, len(matrix)), dtype)]
            out = parts[0][batch.first_row :][: len(batch.X)]
        if not affine.map_rows(batch.X, before, matrix, after, out, isa_code(), n_threads):
            batch.require_finite()
            raise ValueError(f"the values are too large: the result overflows {out.dtype}")
    return parts[0] if len(parts) == 1 else np.concatenate(parts or [np.empty((0, len(matrix)))])
