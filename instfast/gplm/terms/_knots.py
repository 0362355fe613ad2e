"""A spline's knots: where they lie, its B-splines, and the coordinates that make its penalty diagonal."""

from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.interpolate import BSpline

from ..._core import FloatArray
from ._margins import BSplines


def knot_grid(margin: BSplines) -> tuple[float, float]:
    """For even knots: where the first interval starts, and the length of each."""
    assert margin.bounds is not None
    low, high = margin.bounds
    if margin.cyclic:
        return low, (high - low) / margin.n_basis
    return low - 1e-3 * (high - low), 1.002 * (high - low) / (margin.n_basis - 3)


def _gaps(margin: BSplines) -> FloatArray:
    """The lengths of the intervals, with three more at each end, in units of a usual one."""
    gaps = np.ones(margin.size - 3) if isinstance(margin.knots, str) else np.diff(margin.knots)
    gaps /= np.quantile(gaps, 0.75, method="lower")
    return np.pad(gaps, 3, mode="wrap") if margin.cyclic else np.pad(gaps, 3, mode="edge")


@lru_cache(256)
def bernstein_table(margin: BSplines) -> FloatArray:
    """The knots, then each interval's four B-splines as combinations of Bernstein's cubics on it."""
    gaps, weights = _gaps(margin), []
    for first in range(margin.size - 3):
        near = gaps[first : first + 7] / gaps[first + 3]
        splines = BSpline(np.r_[-np.cumsum(near[2::-1])[::-1], 0, np.cumsum(near[3:])], np.eye(4), 3)
        ends, slopes = splines([0, 1]), splines([0, 1], nu=1) / 3
        weights.append([ends[0], ends[0] + slopes[0], ends[1] - slopes[1], ends[1]])
    return np.concatenate([np.array(margin.knots), np.ravel(weights)])


def _spacing(margin: BSplines) -> tuple[FloatArray, FloatArray]:
    """The steps between a line's coefficients, and at each knot the change of slope that costs one unit.

    The penalty is Σ (f″ g²)² over the knots, for g the second longest of the four nearest intervals. So
    neither one far knot nor two close ones change it. A line's coefficients are the Greville abscissae ξ.
    Those of |ξ − ξⱼ|₊ have f″ at one knot alone, where it is two over the length of both intervals.
    """
    gaps, n_knots = _gaps(margin), margin.size - 2
    steps = (gaps[1:-3] + gaps[2:-2] + gaps[3:-1]) / 3
    if margin.cyclic:
        usual = np.sort(sliding_window_view(gaps[1:-1], 4))[:, -2]
    else:
        windows = np.sort(sliding_window_view(gaps[3:-3], min(n_knots - 1, 4)))
        usual = windows[np.clip(np.arange(n_knots) - 2, 0, len(windows) - 1), -min(windows.shape[1], 2)]
    return steps, (gaps[2:-3] + gaps[3:-2]) / 2 / usual**2


def line_and_bends(margin: BSplines, counts: FloatArray) -> FloatArray:
    """Coefficients of the line, and of functions that each cost one unit of the penalty."""
    if isinstance(margin.knots, str):
        differences = np.diff(np.eye(margin.size), 2, axis=0)
        return np.column_stack([np.linspace(-1, 1, margin.size), np.linalg.pinv(differences)])
    # Each hinge points away from the rows, so that a far knot costs them no digits.
    steps, units = _spacing(margin)
    middle = int(np.searchsorted(np.cumsum(counts), counts.sum() / 2))
    line = np.r_[-np.cumsum(steps[:middle][::-1])[::-1], 0, np.cumsum(steps[middle:])]
    sides = np.where(np.arange(1, len(line) - 1) < middle, -1, 1)
    return np.column_stack([line, np.maximum(sides * (line[:, None] - line[1:-1]), 0) * units])


def unfolding(margin: BSplines) -> FloatArray:
    """From the coefficients that count to those of the B-splines that are built."""
    return np.eye(margin.n_basis)[np.arange(margin.size) % margin.n_basis]


def modes(margin: BSplines, within: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Orthonormal coefficients that the penalty does not couple, and what each costs, least first.

    They span the same as the orthonormal columns `within`: either everything, and then the constant is the
    first, or the functions that sum to zero.
    """
    steps, units = _spacing(margin)
    slopes = np.diff(unfolding(margin), axis=0) / steps[:, None]
    bends = (np.diff(slopes, axis=0) / units[:, None])[: margin.n_basis]
    has_constant = within.shape[1] == margin.n_basis
    if has_constant:
        within = complement(np.ones(margin.n_basis))
    _, roots, turn = np.linalg.svd(bends @ within)
    vectors, costs = within @ turn[::-1].T, np.pad(roots, (0, len(turn) - len(roots)))[::-1] ** 2
    if has_constant:
        return np.column_stack([np.full(len(vectors), len(vectors) ** -0.5), vectors]), np.r_[0, costs]
    return vectors, costs


def complement(vector: FloatArray) -> FloatArray:
    result: FloatArray = np.linalg.qr(vector[:, None], mode="complete")[0][:, 1:]
    return result
