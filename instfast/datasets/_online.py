"""The decision set and the loss sequences of the thesis's chapter 4. Rows are rounds."""

import math
from typing import Any

import numpy as np

from .._core import FloatArray, check_count, check_number
from ._random import generator


def _shape(n_rounds: int, dim: int, least_dim: int = 1) -> tuple[int, int]:
    return check_count(n_rounds, "n_rounds"), check_count(dim, "dim", minimum=least_dim)


def make_ellipsoid_matrix() -> FloatArray:
    """The matrix Q of section 4.5's decision set, wᵀQw ≤ 1.

    Returns
    -------
    array of shape (4, 4)
    """
    return np.array(
        [
            [4.3367, 3.6346, -2.2250, 3.5628],
            [3.6346, 3.9966, -2.3613, 3.2817],
            [-2.2250, -2.3613, 2.0589, -2.1295],
            [3.5628, 3.2817, -2.1295, 3.4206],
        ]
    )


def make_stochastic_losses(
    n_rounds: int, *, dim: int = 4, drift: float = 0.1, random_state: Any = None
) -> FloatArray:
    """Section 4.5's stochastic data: independent uniform unit vectors, plus `drift` in the first entry.

    Parameters
    ----------
    n_rounds : int
    dim : int
    drift : float
        The thesis's L. Norms reach 1 + |drift|.
    random_state : int, numpy.random.Generator or RandomState, optional

    Returns
    -------
    array of shape (n_rounds, dim)
    """
    shape, drift = _shape(n_rounds, dim), check_number(drift, "drift")
    F = generator(random_state, "stochastic losses").standard_normal(shape)
    F /= np.linalg.norm(F, axis=1, keepdims=True)
    F[:, 0] += drift
    return F


def make_clipped_normal_losses(
    n_rounds: int, *, dim: int = 4, drift: float = 0.1, random_state: Any = None
) -> FloatArray:
    """Section 4.5's data for the unit ball: N(0, I/16) projected onto it, plus `drift` in the first entry.

    Parameters
    ----------
    n_rounds : int
    dim : int
    drift : float
        The thesis's L. Norms reach 1 + |drift|.
    random_state : int, numpy.random.Generator or RandomState, optional

    Returns
    -------
    array of shape (n_rounds, dim)
    """
    shape, drift = _shape(n_rounds, dim), check_number(drift, "drift")
    F = generator(random_state, "clipped normal losses").normal(scale=0.25, size=shape)
    F /= np.maximum(np.linalg.norm(F, axis=1, keepdims=True), 1)
    F[:, 0] += drift
    return F


def make_half_adversarial_losses(
    n_rounds: int, *, dim: int = 4, drift: float = 0.1, random_state: Any = None
) -> FloatArray:
    """Section 4.5's half-adversarial data: unit vectors whose first entry is `drift`.

    The other entries point in a uniform direction at right angles to their own sum so far, which is the
    adversary's best play on a ball.

    Parameters
    ----------
    n_rounds : int
    dim : int
        At least 3.
    drift : float
        The thesis's L, between −1 and 1.
    random_state : int, numpy.random.Generator or RandomState, optional

    Returns
    -------
    array of shape (n_rounds, dim)
    """
    (n, d), drift = _shape(n_rounds, dim, 3), check_number(drift, "drift")
    if abs(drift) > 1:
        raise ValueError(f"drift must lie between -1 and 1, got {drift}")
    turns = generator(random_state, "half-adversarial losses").standard_normal((n, d - 1))
    total = np.zeros(d - 1)
    for t, turn in enumerate(turns):
        if t:
            turn -= total * (turn.dot(total) / total.dot(total))
        turn /= math.sqrt(turn.dot(turn))
        total += turn
    return np.column_stack([np.full(n, drift), math.sqrt(1 - drift * drift) * turns])


def make_worst_case_losses(n_rounds: int, *, dim: int = 4) -> FloatArray:
    """Section 4.5's worst case for FTL: the first entry runs 0.9, −1, 1, −1, … and the others are zero.

    Parameters
    ----------
    n_rounds : int
    dim : int

    Returns
    -------
    array of shape (n_rounds, dim)
    """
    F = np.zeros(_shape(n_rounds, dim))
    F[::2, 0], F[1::2, 0], F[0, 0] = 1, -1, 0.9
    return F


def make_lower_bound_losses(
    n_rounds: int, *, curvature: float, min_mean_norm: float, random_state: Any = None
) -> FloatArray:
    """Theorem 4.3.2's losses, on which every learner's expected regret grows at least as ln n / (λL).

    Each is (1, −L) with probability P, and else (−1, −L). P is drawn once from Beta(K, K), with
    K = 2 + 1 / (λL)². The decision set is the ellipse with Q = diag(1, 1 / λ²).

    Parameters
    ----------
    n_rounds : int
    curvature : float
        λ, between 0 and 1.
    min_mean_norm : float
        L, between 0 and 1.
    random_state : int, numpy.random.Generator or RandomState, optional

    Returns
    -------
    array of shape (n_rounds, 2)
    """
    n = check_count(n_rounds, "n_rounds")
    for name, value in (("curvature", curvature), ("min_mean_norm", min_mean_norm)):
        if check_number(value, name, above=0) >= 1:
            raise ValueError(f"{name} must be below 1, got {value}")
    rng, L = generator(random_state, "lower-bound losses"), float(min_mean_norm)
    K = 2 + max(float(curvature) * L, 1e-100) ** -2  # P rounds to 1/2 long before K overflows
    P = rng.beta(K, K)
    return np.column_stack([np.where(rng.uniform(size=n) < P, 1.0, -1.0), np.full(n, -L)])
