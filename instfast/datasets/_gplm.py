"""The example of the thesis's chapter 3."""

from typing import Any

import numpy as np

from .._core import FloatArray, check_count
from ._random import generator


def make_heavy_tailed_regression(
    n_samples: int, *, random_state: Any = None
) -> tuple[FloatArray, FloatArray]:
    """Example 3.3.1 of the thesis: bounded data on which least squares has infinite expected risk.

    x is uniform on [0, 1] and y is an independent sign, so the best predictor is 0. The features are
    φ(x) = (1, x, 0) for x ≤ 1/2 and (0, 0, 1) beyond. Fit them without an intercept; the excess risk of θ
    is θ₁²/2 + θ₁θ₂/4 + θ₂²/24 + θ₃²/2. It explodes when just two close x fall below 1/2, so its heavy
    tail shows only at small n.

    Parameters
    ----------
    n_samples : int
    random_state : int, numpy.random.Generator or RandomState, optional

    Returns
    -------
    features : array of shape (n_samples, 3)
    y : array of shape (n_samples,)
    """
    rng, n = generator(random_state, "heavy tail"), check_count(n_samples, "n_samples")
    x = rng.uniform(size=n)
    return np.column_stack([x <= 0.5, x * (x <= 0.5), x > 0.5]), rng.choice([-1.0, 1.0], size=n)
