"""Gramians and least squares by their definitions."""

from fractions import Fraction

import numpy as np

from tests.support import remembered


def gramian(X, weights=None):
    X = np.asarray(X, dtype=np.float64)
    weights = np.ones(len(X)) if weights is None else np.asarray(weights, dtype=np.float64)
    return (X.T * weights) @ X / weights.sum()


def least_squares(X, y, weights=None):
    root = np.ones(len(X)) if weights is None else np.sqrt(weights)
    return np.linalg.lstsq(X * root[:, None], y * root, rcond=1e-10)[0]


@remembered
def exact_gramian(X):
    """XᵀX / n in fractions. The sums are of integers, since each sum of fractions would be reduced."""
    rows = [[Fraction(value) for value in row] for row in X.tolist()]
    unit = max(value.denominator for row in rows for value in row)  # all are powers of two
    whole = np.array([[v.numerator * (unit // v.denominator) for v in row] for row in rows], dtype=object)
    return whole.T @ whole * Fraction(1, len(X) * unit**2)


def count_eigenvalues_below(X, bound):
    """Exactly, by Sylvester's law: the negative pivots of XᵀX / n − bound · I in rational arithmetic."""
    matrix = exact_gramian(X) - Fraction(bound) * np.eye(X.shape[1], dtype=int).astype(object)
    count = 0
    while len(matrix):
        count += matrix[0, 0] < 0
        matrix = matrix[1:, 1:] - np.outer(matrix[1:, 0], matrix[0, 1:]) / matrix[0, 0]
    return count
