"""Sums about a point near the mean, which one pass can only guess."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._core import FloatArray
from .._native import centring

# Fill values in rows of no weight can put the guess off by 1e154, and a pass gains about 14 digits.
_MAX_PASSES = 16
_GOLDEN = (5**0.5 - 1) / 2


class Trial(NamedTuple):
    """The sums about one shift, the mean of x − shift, and whether that is too far to trust them."""

    sums: FloatArray
    offset: FloatArray
    too_far: bool


def aperiodic(size: int) -> FloatArray:
    """Fixed numbers in [0, 1), from 0 on, that follow no period."""
    result: FloatArray = np.arange(size, dtype=np.float64) ** 2 * _GOLDEN % 1
    return result


def spread_rows(n_rows: int, size: int) -> NDArray[np.intp]:
    """A row from each of `size` equal spans, at a place that no period of the data aliases with."""
    edges = np.arange(size + 1) * n_rows // size
    rows: NDArray[np.intp] = edges[:-1] + (aperiodic(size) * np.diff(edges)).astype(np.intp)
    return rows


def judge(sums: FloatArray, weight: float, first: FloatArray, second: FloatArray) -> Trial:
    """Judge sums by their Σ z and Σ z². Centring them cancels digits once the mean of z passes its spread."""
    return Trial(sums, *centring.judge(weight, first, second))


def sum_near_mean(guess: FloatArray, sum_about: Callable[[FloatArray], Trial]) -> tuple[FloatArray, Trial]:
    """Sum about `guess`, and again about the mean in the rare case that the guess was poor."""
    shift, trial = guess, sum_about(guess)
    n_passes = 1
    while trial.too_far and n_passes < _MAX_PASSES:
        with np.errstate(over="ignore"):
            better = shift + trial.offset
        if np.array_equal(better, shift):
            break
        n_passes += 1
        shift, trial = better, sum_about(better)
    return shift, trial


def joint_mean(first: FloatArray, weight: float, second: FloatArray, second_weight: float) -> FloatArray:
    """Stepping from the heavier mean, so that a far one of little weight leaves no rounding behind."""
    if weight < second_weight:
        return joint_mean(second, second_weight, first, weight)
    return first + (second - first) * (second_weight / (weight + second_weight))


def translate_triangles(sums: FloatArray, offset: FloatArray) -> FloatArray:
    """Σ w z̃ z̃ᵀ for z + offset, from the same for z. Leading axes are a stack."""
    step = np.concatenate([[0.0], offset])
    half = step[:, None] * (sums[..., :1, :] + 0.5 * sums[..., :1, :1] * step)
    result: FloatArray = sums + (half + np.swapaxes(half, -1, -2))
    return result
