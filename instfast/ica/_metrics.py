"""How far an estimated mixing is from the true one, whatever the order and scale of its columns."""

from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from .._core import FloatArray, finite_array


def _matrix(values: Any, name: str) -> FloatArray:
    matrix = finite_array(values, name)
    if matrix.ndim != 2 or matrix.size == 0:
        raise ValueError(f"{name} must be a matrix, got shape {matrix.shape}")
    return matrix


def _gain(unmixing: Any, mixing: Any) -> FloatArray:
    """|W A|, which is a scaled permutation for a perfect estimate."""
    W, A = _matrix(unmixing, "unmixing"), _matrix(mixing, "mixing")
    if W.shape != A.shape[::-1]:
        raise ValueError(f"unmixing must be (k, d) and mixing (d, k), got {W.shape} and {A.shape}")
    gain: FloatArray = np.abs(W @ A)
    if not (gain.any(axis=0).all() and gain.any(axis=1).all()):
        raise ValueError("unmixing @ mixing has a row or column of zeros")
    return gain


def reconstruction_error(estimate: Any, truth: Any) -> float:
    """The thesis's d(Â, A): the worst distance from a column of A to the line of its matched estimate.

    The matching is the one that makes this smallest. If the columns of A have unit length, the error
    is the sine of the worst angle.

    Parameters
    ----------
    estimate, truth : arrays of shape (n_channels, n_components)
    """
    guess, A = _matrix(estimate, "estimate"), _matrix(truth, "truth")
    if guess.shape != A.shape:
        raise ValueError(f"estimate and truth must have one shape, got {guess.shape} and {A.shape}")
    lengths = np.linalg.norm(guess, axis=0)
    unit = guess / np.where(lengths > 0, lengths, 1)
    distances = np.array([np.linalg.norm(A - np.outer(line, line @ A), axis=0) for line in unit.T])

    # A bottleneck assignment: bisect for the least distance that admits a perfect matching.
    candidates = np.unique(distances)
    low, high = 0, len(candidates) - 1
    while low < high:
        middle = (low + high) // 2
        too_far = distances > candidates[middle]
        low, high = (middle + 1, high) if too_far[linear_sum_assignment(too_far)].any() else (low, middle)
    return float(candidates[low])


def amari_index(unmixing: Any, mixing: Any) -> float:
    """The Amari error, from 0 (perfect) to 1, as `amari.error` of R's JADE gives it without standardising.

    With P = |W A|, it is Σ_i (Σ_j P_ij / max_j P_ij − 1), plus the same over columns, over 2k(k − 1).
    It depends on the scale of the components, so compare only estimates that are scaled alike.

    Parameters
    ----------
    unmixing : array of shape (k, n_channels)
    mixing : array of shape (n_channels, k)
    """
    gain = _gain(unmixing, mixing)
    k = len(gain)
    excess = sum(np.sum(gain.sum(axis=axis) / gain.max(axis=axis) - 1) for axis in (0, 1))
    return float(excess / (2 * k * max(k - 1, 1)))


def md_index(unmixing: Any, mixing: Any) -> float:
    """The minimum distance index, from 0 (perfect) to 1, as `MD` of R's JADE gives it.

    It is the least ‖C W A − I‖_F / √(k − 1) over scaled permutations C.

    Parameters
    ----------
    unmixing : array of shape (k, n_channels)
    mixing : array of shape (n_channels, k)
    """
    gain = _gain(unmixing, mixing)
    shares = (gain / gain.max(axis=1, keepdims=True)) ** 2
    shares /= shares.sum(axis=1, keepdims=True)
    shares[linear_sum_assignment(shares, maximize=True)] = 0
    return float(np.sqrt(shares.sum() / max(len(gain) - 1, 1)))
