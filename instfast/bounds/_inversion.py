"""The tail `2 exp(−n · rate)` that most bounds share, and the exact inversion of any tail."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._core import FloatArray

# A Python int, or `inf` if no float64 is enough. Arrays are int64, or hold such objects if that is too small.
SampleSize = int | float | NDArray[Any]


def smallest_float(suffices: Callable[[FloatArray], NDArray[np.bool_]], shape: tuple[int, ...]) -> FloatArray:
    """The smallest positive float at which a monotone condition holds, or infinity."""
    # Positive floats are ordered as their bits are, so 63 halvings search them all.
    low, high = np.zeros(shape, np.int64), np.full(shape, np.inf).view(np.int64)
    for _ in range(63):
        middle = np.asarray(np.maximum(low + (high - low) // 2, 1))
        holds = suffices(middle.view(np.float64))
        low, high = np.where(holds, low, middle), np.where(holds, middle, high)
    return high.view(np.float64)


def _first_integer(size: float) -> int | float:
    """The smallest integer that rounds to `size`: beyond 2⁵³ there are several."""
    if size == math.inf:
        return size
    middle = (int(math.nextafter(size, 0)) + int(size)) // 2
    return middle if float(middle) == size else middle + 1


@np.errstate(all="ignore")
def smallest_size(
    tail: Callable[[FloatArray], FloatArray], delta: FloatArray, guess: FloatArray
) -> SampleSize:
    """The smallest n with `tail(n) <= delta` as computed. `guess` may miss it by rounding."""
    size = np.maximum(np.ceil(guess), 1.0)
    if not np.all((size < 2**53) & (tail(size) <= delta) & ((size == 1) | (tail(size - 1) > delta))):
        size = np.ceil(smallest_float(lambda n: tail(np.ceil(n)) <= delta, delta.shape))
    if size.ndim == 0:
        return _first_integer(float(size))
    if np.all(size < 2**53):
        return size.astype(np.int64)
    integers = [_first_integer(value) for value in size.ravel().tolist()]
    return np.array(integers, dtype=np.int64 if size.max() < 2**63 else object).reshape(size.shape)


def log_two_over(delta: FloatArray, sides: int = 2) -> FloatArray:
    """ln(2/δ), or ln(1/δ) for one side, without the quotient that overflows for the smallest δ."""
    return np.asarray(math.log(sides) - np.log(delta))


@np.errstate(all="ignore")
def exponential_tail(n: FloatArray, rate: FloatArray, sides: int = 2) -> FloatArray:
    return np.asarray(np.exp(math.log(sides) - n * rate))


@np.errstate(all="ignore")
def exponential_size(rate: FloatArray, delta: FloatArray, sides: int = 2) -> SampleSize:
    return smallest_size(lambda n: exponential_tail(n, rate, sides), delta, log_two_over(delta, sides) / rate)
