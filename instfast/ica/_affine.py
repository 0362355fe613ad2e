"""Affine maps of long data, with nothing allocated but the output."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._core import Batch, FloatArray, RowSource

_CACHED_VALUES = 1 << 16


def _map_batch(
    batch: Batch, before: FloatArray | None, matrix: FloatArray, after: FloatArray | None, out: NDArray[Any]
) -> None:
    for block in batch.blocks(_CACHED_VALUES):
        first = block.first_row - batch.first_row
        target = out[first : first + len(block.X)]
        with np.errstate(all="ignore"):
            np.matmul(block.X if before is None else block.X - before, matrix.T, out=target)
            if after is not None:
                target += after
            if not np.isfinite(target).all():
                block.require_finite()
                raise ValueError(f"the values are too large: the result overflows {out.dtype}")


def map_rows(
    source: RowSource,
    matrix: FloatArray,
    *,
    before: FloatArray | None = None,
    after: FloatArray | None = None,
) -> NDArray[Any]:
    """matrix @ (x − before) + after for each row: computed in float64, stored as float32 if the rows are."""
    parts: list[NDArray[Any]] = []
    for batch in source:
        if source.n_rows is None:
            parts.append(out := np.empty((len(batch.X), len(matrix)), batch.X.dtype))
        else:
            parts = parts or [np.empty((source.n_rows, len(matrix)), batch.X.dtype)]
            out = parts[0][batch.first_row :]
        _map_batch(batch, before, matrix, after, out)
    return parts[0] if len(parts) == 1 else np.concatenate(parts or [np.empty((0, len(matrix)))])
