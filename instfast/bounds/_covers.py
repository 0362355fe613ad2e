"""Greedy covers and packings of a finite class, and Dudley's entropy integral."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._core import FloatArray, require_size
from ._domain import Result, broadcast, count, flag, nonnegative, require, result
from ._entropy import LogCount, log_count_at
from ._rows import Sample

_MAX_FUNCTIONS = 4096
_METRICS = {1: "cityblock", 2: "euclidean", math.inf: "chebyshev"}
_N_SCALES, _SMALLEST_SCALE = 1 << 15, 2.0**-48


@np.errstate(over="ignore", under="ignore")
def _distances(X: Any, norm: float, progress: bool, *, mirrored: bool = False) -> tuple[FloatArray, int]:
    """The empirical distances between columns, and n. `mirrored` adds each column's negative."""
    from scipy.spatial.distance import pdist, squareform

    if np.ndim(norm) or norm not in _METRICS:
        raise ValueError(f"norm must be 1, 2 or inf, got {norm!r}")
    sample = Sample(X, "X", vectors=False)
    size = sample.columns.size * (1 + mirrored)
    advice = "Bound the covering number by a formula, such as vc_log_packing_number."
    require_size(sample.columns.size, _MAX_FUNCTIONS // (1 + mirrored), "the distances", size**2, advice)
    combine = np.add if norm == 1 else np.hypot if norm == 2 else np.maximum
    total = np.zeros(size * (size - 1) // 2)
    with sample.showing(progress):
        for values in sample.variables():
            if mirrored:
                values = np.concatenate([values, -values])
            exponent = math.frexp(np.abs(values).max())[1]  # an exact scaling keeps the squares in range
            metric: Any = _METRICS[norm]
            combine(total, np.ldexp(pdist(np.ldexp(values, -exponent), metric), exponent), out=total)
    if not np.isfinite(total).all():
        raise ValueError("the values are too large: their distances overflow float64. Rescale the data.")
    return squareform(total / sample.n_rows ** (1 / norm)), sample.n_rows


def _traversal_radii(distances: FloatArray) -> FloatArray:
    """Start at the most central point and keep adding the farthest; entry k − 1 is how well k points cover.

    The points taken until the radius is at most ε are an ε-cover, and also more than ε apart.
    """
    nearest = distances[distances.max(axis=1).argmin()].copy()
    radii = np.zeros(len(distances))
    for k in range(len(radii)):
        farthest = nearest.argmax()
        radii[k] = nearest[farthest]
        np.minimum(nearest, distances[farthest], out=nearest)
    return radii


def _greedy_size(close: NDArray[np.bool_], *, packing: bool) -> int:
    """Take points, striking out their neighbours, until none is left.

    A cover takes the point with the most neighbours left; a packing, of those left, the one with the fewest.
    """
    left, neighbours, size = np.ones(len(close), dtype=bool), close.sum(axis=0), 0
    while left.any():
        taken = np.where(left, neighbours, len(close) + 1).argmin() if packing else neighbours.argmax()
        struck = left & close[taken]
        left &= ~struck
        neighbours -= close[struck].sum(axis=0)
        size += 1
    return size


def _greedy_numbers(
    X: Any, epsilon: ArrayLike, norm: float, progress: bool, *, packing: bool
) -> int | NDArray[np.int64]:
    epsilon = nonnegative(epsilon, "epsilon")
    distances, _ = _distances(X, norm, progress)
    radii, better = _traversal_radii(distances), max if packing else min
    sizes = [
        better(1 + int(np.sum(radii > scale)), _greedy_size(distances <= scale, packing=packing))
        for scale in epsilon.flat
    ]
    return np.array(sizes, dtype=np.int64).reshape(epsilon.shape) if epsilon.ndim else sizes[0]


def greedy_covering_number(
    X: Any, epsilon: ArrayLike, *, norm: float = 2, progress: bool = False
) -> int | NDArray[np.int64]:
    """The size of a set of columns that has every column within ε: at least the covering number N(ε).

    It is the better of two greedy choices, and at most `greedy_packing_number`. It describes this sample,
    so it is not the expected or uniform count that `covering_tail` assumes. Reads the rows once.

    Parameters
    ----------
    X : array_like, data frame, Chunks or iterator of chunks
        Shape (n, d): column j holds the values of function j. Time grows as n d², and d is at most 4096.
    epsilon : float or array_like
        The radius of the closed balls.
    norm : {1, 2, inf}
        The q of the empirical distance (Σ |f(xᵢ) − g(xᵢ)|^q / n)^(1/q).
    progress : bool
        Show a progress bar while the rows are read.
    """
    return _greedy_numbers(X, epsilon, norm, progress, packing=False)


def greedy_packing_number(
    X: Any, epsilon: ArrayLike, *, norm: float = 2, progress: bool = False
) -> int | NDArray[np.int64]:
    """The size of a set of columns that are more than ε apart: at most the packing number M(ε).

    Since M(2ε) ≤ N(ε) ≤ M(ε), its value at 2ε bounds the covering number at ε from below.

    Parameters
    ----------
    X, norm, progress
        As in `greedy_covering_number`.
    epsilon : float or array_like
        The separation between the points, not the radius of disjoint balls.
    """
    return _greedy_numbers(X, epsilon, norm, progress, packing=True)


def dudley_bound(X: Any, *, absolute: bool = True, progress: bool = False) -> float:
    """Dudley's bound on a finite class's empirical Rademacher complexity: (12/√n) ∫ √(ln N(u)) du.

    N(u) is the size of a greedy cover in the empirical L₂ distance, a step function that is integrated
    exactly. Nothing is assumed of the rows, which are read once. The complexity has no factor 2.

    Parameters
    ----------
    X : array_like, data frame, Chunks or iterator of chunks
        Shape (n, d): column j holds the values of function j. d is at most 4096, or 2048 if `absolute`.
    absolute : bool
        As in `rademacher_complexity`. If true, the cover is of the functions and their negatives.
    progress : bool
        Show a progress bar while the rows are read.
    """
    distances, n = _distances(X, 2, progress, mirrored=flag(absolute, "absolute"))
    radii = _traversal_radii(distances)
    # Between the radii of k and of k − 1 points, k points cover.
    return float(12 / math.sqrt(n) * (-np.diff(radii) @ np.sqrt(np.log(np.arange(2, len(radii) + 1)))))


@np.errstate(over="ignore", under="ignore")
def dudley_integral(
    n: ArrayLike,
    log_covering: Callable[[FloatArray], ArrayLike] | float,
    *,
    radius: ArrayLike,
    cutoff: ArrayLike = 0,
) -> Result:
    """Dudley's bound from a formula: 4 cutoff + (12/√n) ∫ √(ln N(u)) du, from `cutoff` to `radius`.

    It bounds the empirical Rademacher complexity without absolute value or factor 2; for the absolute
    value, add ln 2 to `log_covering`. The integral is an upper sum, so it errs upwards, by about 0.1%.
    A value of `radius` or more says nothing.

    Parameters
    ----------
    n : int or array_like
        The number of rows.
    log_covering : callable or float
        Maps an array of scales u to bounds on ln N(u), the covering number in the empirical L₂ distance.
        A number is a bound at every scale.
    radius : float or array_like
        A bound on the empirical L₂ norm of every function.
    cutoff : float or array_like
        Where the chain stops, at most `radius`. Raise it if the integral diverges at 0.
    """
    n, radius, cutoff = broadcast(
        n=count(n, "n"), radius=nonnegative(radius, "radius"), cutoff=nonnegative(cutoff, "cutoff")
    )
    require(cutoff <= radius, cutoff, "cutoff", "at most radius")
    start = np.maximum(cutoff, radius * _SMALLEST_SCALE)
    ends, which = np.unique(np.stack([start.ravel(), radius.ravel()], axis=1), axis=0, return_inverse=True)
    areas = np.array([_upper_sum(log_covering, low, high) for low, high in ends])
    return result(4 * start + 12 / np.sqrt(n) * areas[which].reshape(n.shape))


def _upper_sum(log_covering: LogCount, low: float, high: float) -> float:
    """A covering number never grows with the scale, so its bound at a step's left end holds on the step."""
    if low == high:
        return 0.0
    scales = np.unique(np.geomspace(max(low, math.ulp(0.0)), high, _N_SCALES))
    heights = log_count_at(log_covering, scales[:-1], "log_covering")
    if heights.shape != scales[:-1].shape or (not callable(log_covering) and np.ndim(log_covering)):
        raise ValueError("log_covering must give one number for each scale")
    return float(np.diff(scales) @ np.sqrt(heights))
