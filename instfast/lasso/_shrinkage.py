"""The normal-means estimators: each minimises ½ (x − μ)² plus a penalty on μ."""

import numpy as np
from numpy.typing import ArrayLike

from .._core import FloatArray, finite_array


def _checked(x: ArrayLike, t: ArrayLike) -> tuple[FloatArray, FloatArray]:
    values, amount = finite_array(x, "x"), finite_array(t, "t")
    if (amount < 0).any():
        raise ValueError(f"t must not be negative, got {amount.min()}")
    return values, amount


def soft_threshold(x: ArrayLike, t: ArrayLike) -> FloatArray:
    """sign(x) · max(|x| − t, 0), which minimises ½ (x − μ)² + t |μ|.

    Parameters
    ----------
    x : array
    t : float or array
        Non-negative; broadcast against x.
    """
    values, threshold = _checked(x, t)
    return values - np.clip(values, -threshold, threshold)


def hard_threshold(x: ArrayLike, t: ArrayLike) -> FloatArray:
    """x where |x| > t and 0 elsewhere, which minimises ½ (x − μ)² + ½ t² [μ ≠ 0].

    Parameters
    ----------
    x : array
    t : float or array
        Non-negative; broadcast against x.
    """
    values, threshold = _checked(x, t)
    return np.where(np.abs(values) > threshold, values, 0.0)[()]


def ridge_shrink(x: ArrayLike, t: ArrayLike) -> FloatArray:
    """x / (1 + t), which minimises ½ (x − μ)² + ½ t μ².

    Parameters
    ----------
    x : array
    t : float or array
        Non-negative; broadcast against x.
    """
    values, penalty = _checked(x, t)
    return values / (1 + penalty)
