"""A spline's knots: where they lie, its B-splines, and the coordinates that make its penalty the identity."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.interpolate import BSpline

from ..._core import FloatArray
from ._structure import SplineTerm


def knot_grid(term: SplineTerm) -> tuple[float, float]:
    """For even knots: where the first interval starts, and the length of each."""
    assert term.bounds is not None
    low, high = term.bounds
    return low - 1e-3 * (high - low), 1.002 * (high - low) / (term.n_basis - 3)


def _gaps(knots: FloatArray) -> FloatArray:
    """The lengths of the intervals, with three more like the last at each end, in units of a usual one."""
    gaps = np.diff(knots)
    return np.pad(gaps / np.quantile(gaps, 0.75, method="lower"), 3, mode="edge")


def bernstein_table(knots: FloatArray) -> FloatArray:
    """The knots, then each interval's four B-splines as combinations of Bernstein's cubics on it."""
    gaps, weights = _gaps(knots), []
    for first in range(len(knots) - 1):
        near = gaps[first : first + 7] / gaps[first + 3]
        splines = BSpline(np.r_[-np.cumsum(near[2::-1])[::-1], 0, np.cumsum(near[3:])], np.eye(4), 3)
        ends, slopes = splines([0, 1]), splines([0, 1], nu=1) / 3
        weights.append([ends[0], ends[0] + slopes[0], ends[1] - slopes[1], ends[1]])
    return np.concatenate([knots, np.ravel(weights)])


def _uneven_columns(knots: FloatArray, counts: FloatArray) -> FloatArray:
    """The penalty is Σ (f″ g²)² over the knots, for g the second longest of the four nearest intervals.
    So neither one far knot nor two close ones change it.

    A line's coefficients are the Greville abscissae ξ. Those of |ξ − ξⱼ|₊ have f″ at one knot alone, where it
    is two over the length of both intervals. Each such hinge points away from the rows, so that a far knot
    costs them no digits.
    """
    gaps = _gaps(knots)
    steps = (gaps[1:-3] + gaps[2:-2] + gaps[3:-1]) / 3
    middle = int(np.searchsorted(np.cumsum(counts), counts.sum() / 2))
    line = np.r_[-np.cumsum(steps[:middle][::-1])[::-1], 0, np.cumsum(steps[middle:])]
    sides = np.where(np.arange(1, len(line) - 1) < middle, -1, 1)
    hinges = np.maximum(sides * (line[:, None] - line[1:-1]), 0)
    windows = np.sort(sliding_window_view(gaps[3:-3], min(len(knots) - 1, 4)))
    usual = windows[np.clip(np.arange(len(knots)) - 2, 0, len(windows) - 1), -min(windows.shape[1], 2)]
    return np.column_stack([line, hinges * (gaps[2:-3] + gaps[3:-2]) / 2 / usual**2])


def spline_columns(term: SplineTerm, counts: FloatArray) -> FloatArray:
    """Coefficients of the line, and of functions that each cost one unit of the penalty. B-splines sum to
    one, so subtracting a function's mean from its coefficients centres it."""
    if isinstance(term.knots, np.ndarray):
        columns = _uneven_columns(term.knots, counts)
    else:
        differences = np.diff(np.eye(len(counts)), 2, axis=0)
        columns = np.column_stack([np.linspace(-1, 1, len(counts)), np.linalg.pinv(differences)])
    result: FloatArray = columns - counts @ columns / counts.sum()
    return result
