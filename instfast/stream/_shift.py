"""Sums about a point near the mean, which one pass can only guess."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._core import FloatArray

_MAX_PASSES = 3


class Trial(NamedTuple):
    """The sums about one shift, the mean of x − shift, and whether that is too far to trust them."""

    sums: FloatArray
    offset: FloatArray
    too_far: bool


def judge(sums: FloatArray, weight: float, first: FloatArray, second: FloatArray) -> Trial:
    """Judge sums by their Σ z and Σ z². Centring them cancels digits once the mean of z passes its spread."""
    offset = first / weight if weight > 0 else np.zeros_like(first)
    return Trial(sums, offset, bool((offset * first > 0.5 * second).any()))


def sum_near_mean(guess: FloatArray, sum_about: Callable[[FloatArray], Trial]) -> tuple[FloatArray, Trial]:
    """Sum about `guess`, and again about the mean in the rare case that the guess was poor."""
    shift, trial = guess, sum_about(guess)
    for _ in range(_MAX_PASSES - 1):
        if not trial.too_far or np.array_equal(better := shift + trial.offset, shift):
            break
        shift, trial = better, sum_about(better)
    return shift, trial


def translate_triangles(sums: FloatArray, offset: FloatArray) -> FloatArray:
    """Σ w z̃ z̃ᵀ for z + offset, from the same for z. Leading axes are a stack."""
    step = np.concatenate([[0.0], offset])
    half = step[:, None] * (sums[..., :1, :] + 0.5 * sums[..., :1, :1] * step)
    result: FloatArray = sums + (half + np.swapaxes(half, -1, -2))
    return result
