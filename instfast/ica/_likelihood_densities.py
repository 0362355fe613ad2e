"""The densities that a source may be given, and the choice among them.

Each has −log p(y) = a √(1 + y²) + b y² / 2 + c y⁴ / 4, up to a constant. A source is a stable minimum
of the loss if E ψ′ E y² > E y ψ for the score ψ = −(log p)′, and every source but a Gaussian-like one
meets this for one of the three.
"""

import numpy as np
from numpy.typing import NDArray

from .._core import FloatArray
from ._likelihood_pass import Marginals

Densities = NDArray[np.intp]  # for each source, one of:
PEAKED, FLAT, BIMODAL = range(3)

# All three fit a Gaussian source at this standard deviation, so a change of density keeps the scale.
GAUSSIAN_SCALE = 1.538
COEFFICIENTS = np.array(
    [
        [1.0, 0.0, 0.0],  # hyperbolic: exponential tails and a bounded score
        [0.0, 0.0, 1 / (3 * GAUSSIAN_SCALE**4)],  # tails lighter than a Gaussian's
        [-2.0, 3 / GAUSSIAN_SCALE**2, 0.0],  # for sub-Gaussian sources with outliers, which y⁴ cannot bear
    ]
)

_CLEARLY_FLAT = -0.5  # excess kurtosis


def best_densities(marginals: Marginals) -> Densities:
    return np.where(marginals.peakedness > 0, PEAKED, np.where(marginals.kurtosis < 0, FLAT, BIMODAL))


def revised_densities(densities: Densities, marginals: Marginals) -> Densities:
    """Keep each density for as long as it is stable, so that sources on a border do not go back and forth."""
    kurtosis, peakedness = marginals.kurtosis, marginals.peakedness
    suits = np.choose(
        densities, [peakedness > 0, kurtosis < 0, (peakedness < 0) & (kurtosis > _CLEARLY_FLAT)]
    )
    return np.where(suits, densities, best_densities(marginals))


def mean_losses(densities: Densities, marginals: Marginals) -> FloatArray:
    """E −log p(y)"""
    a, b, c = COEFFICIENTS[densities].T
    losses: FloatArray = a * marginals.root + b / 2 * marginals.second + c / 4 * marginals.fourth
    return losses


def independent_curvature(densities: Densities, marginals: Marginals) -> FloatArray:
    """E ψᵢ′(yᵢ) yⱼ² as it would be if the sources were independent."""
    a, b, c = COEFFICIENTS[densities].T
    _, reciprocal, cube, second, fourth = marginals
    curvature = np.outer(a * cube + b + 3 * c * second, second)
    np.fill_diagonal(curvature, a * (reciprocal - cube) + b * second + 3 * c * fourth)  # y² r³ = r − r³
    return curvature


def non_gaussianity(densities: Densities, marginals: Marginals, n_samples: int) -> FloatArray:
    """Each density's measure of stability, over its standard error for a Gaussian source."""
    grid = np.linspace(-7, 7, 281)[:, None]
    weights = np.exp(-(grid[:, 0] ** 2) / 2)
    weights /= weights.sum()
    squares = marginals.second * grid**2
    r = 1 / np.sqrt(1 + squares)
    influence = marginals.second * r**3 - squares * r + (squares - marginals.second) * (weights @ r**3)
    variance = weights @ influence**2
    scores = np.where(
        densities == FLAT, marginals.kurtosis / np.sqrt(24), marginals.peakedness / variance**0.5
    )
    result: FloatArray = scores * np.sqrt(n_samples)
    return result
