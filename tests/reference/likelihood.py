"""The likelihood pass with the sources stored, and a measure of separation."""

import numpy as np
from scipy.stats import differential_entropy


def score_sums(X, mean, unmixing, coefficients):
    y = (np.asarray(X, dtype=float) - mean) @ unmixing.T
    a, b, c, e = coefficients.T
    root = np.sqrt(1 + y**2)
    root3, root5 = root**2 * root, (root**2) ** 2 * root  # any power but a square is slow
    scores = a * y / root - b * y / root3 + c * y**2 * y + e / root3
    slopes = a / root3 + b * (2 * y**2 - 1) / root5 + 3 * c * y**2 - 3 * e * y / root5
    marginals = np.sum([root, 1 / root, 1 / root3, 1 / root5, y**2, (y**2) ** 2, y / root], axis=1)
    return marginals, np.array([scores.T @ y, slopes.T @ y**2])


def information_reduction(X, unmixing):
    """How much less mutual information the components have than the channels, in nats."""
    X = np.asarray(X, dtype=float)
    before, after = (differential_entropy(rows, method="vasicek").sum() for rows in (X, X @ unmixing.T))
    return np.linalg.slogdet(unmixing)[1] + before - after
