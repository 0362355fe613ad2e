"""The likelihood pass, with the sources stored."""

import numpy as np


def score_sums(X, mean, unmixing, coefficients):
    y = (np.asarray(X, dtype=float) - mean) @ unmixing.T
    a, b, c = coefficients.T
    root = np.sqrt(1 + y**2)
    scores = a * y / root + b * y + c * y**3
    slopes = a / root**3 + b + 3 * c * y**2
    marginals = np.sum([root, 1 / root, 1 / root**3, y**2, y**4], axis=1)
    return marginals, np.array([scores.T @ y, slopes.T @ y**2])
