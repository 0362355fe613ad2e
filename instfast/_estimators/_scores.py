"""scikit-learn's default scores, from one pass over the rows."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import norm
from sklearn.exceptions import UndefinedMetricWarning

from .._core import FloatArray, warn
from .._data import Batch, RowSource

Predictor = Callable[[Batch], NDArray[Any]]  # it refuses rows that are not finite


def _outcomes(source: RowSource, predict: Predictor) -> Iterator[tuple[FloatArray, NDArray[Any], FloatArray]]:
    """The response, predictions and weights of each block that has any weight."""
    any_weight = False
    for batch in source:
        for block in batch.parts(1 << 17):
            if block.y is None:
                raise ValueError("score needs y: pass one value per row, or chunks {'X': X, 'y': y}")
            predictions = predict(block._replace(y=None, weight=None))
            block._replace(X=block.X[:, :0]).require_finite()
            weight = np.ones(len(block.y)) if block.weight is None else block.weight.astype(np.float64)
            if weight.any():
                any_weight = True
                yield block.y.astype(np.float64, copy=False), predictions, weight
    if not source.n_rows:
        raise ValueError(f"X has 0 sample(s), so there is nothing to score{source.why_empty}")
    if not any_weight:
        raise ValueError("every sample_weight is zero; at least one weight must be positive")


def _require_no_overflow(*sums: float) -> None:
    if not all(map(math.isfinite, sums)):
        raise ValueError("y, its predictions or the weights are too large: their sums overflow float64")


def r_squared(source: RowSource, predict: Predictor) -> float:
    """Sums of squares are kept as their roots, which stay in range."""
    total = mean = spread = misfit = 0.0
    origin = None  # a value of y, so that a constant y has no spread at all
    for y, predictions, weight in _outcomes(source, predict):
        origin = y[weight.argmax()] if origin is None else origin
        with np.errstate(all="ignore"):
            root, shifted, part = np.sqrt(weight), y - origin, float(weight.sum())
            centre = float((weight / part) @ shifted)
            share = part / (total + part)
            within = norm(root * (shifted - centre), check_finite=False)
            spread = math.hypot(spread, within, (centre - mean) * math.sqrt(total * share))
            misfit = math.hypot(misfit, norm(root * (y - predictions), check_finite=False))
        total, mean = total + part, mean + share * (centre - mean)
    _require_no_overflow(total, spread, misfit)
    if source.n_rows == 1:
        warn("R² is not defined for fewer than two samples.", UndefinedMetricWarning)
        return math.nan
    return 1 - (misfit / spread) * (misfit / spread) if spread else float(not misfit)


def accuracy(source: RowSource, predict: Predictor) -> float:
    total = right = 0.0
    for y, predictions, weight in _outcomes(source, predict):
        with np.errstate(over="ignore"):
            total, right = total + float(weight.sum()), right + float(weight[y == predictions].sum())
    _require_no_overflow(total)
    return right / total
