"""The spectrum of the running Gramian, by the plain formula and in exact arithmetic."""

from fractions import Fraction

import numpy as np

from tests.reference.gramian import exact_gramian


def running_eigenvalues(X, every=1):
    """The ascending eigenvalues of XᵀX / n, for each n that is a multiple of `every`."""
    X = np.asarray(X, dtype=float)
    n = np.arange(every, len(X) + 1, every)
    sums = np.cumsum(X[:, :, None] * X[:, None, :], axis=0)
    return np.linalg.eigvalsh(sums[n - 1] / n[:, None, None])


def exact_count_above(X, level):
    """How many eigenvalues of XᵀX / n exceed `level`: the positive pivots of the shifted matrix."""
    matrix = exact_gramian(X) - np.eye(X.shape[1], dtype=object) * Fraction(level)
    count = 0
    while len(matrix):
        count += matrix[0, 0] > 0
        matrix = matrix[1:, 1:] - np.outer(matrix[1:, 0], matrix[0, 1:]) / matrix[0, 0]
    return count
