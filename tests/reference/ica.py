"""ICA's compiled steps in plain NumPy."""

import itertools

import numpy as np


def joint_diagonaliser(matrices, n_sweeps):
    """Jacobi sweeps in which each angle comes from the leading eigenvector of a 2 × 2 matrix."""
    size = matrices.shape[1]
    rotation = np.eye(size)
    for _, (p, q) in itertools.product(range(n_sweeps), itertools.combinations(range(size), 2)):
        h = np.array([matrices[:, p, p] - matrices[:, q, q], 2 * matrices[:, p, q]])
        x, y = np.linalg.eigh(h @ h.T)[1][:, -1]
        angle = np.arctan(y / x) / 2
        givens = np.eye(size)
        givens[np.ix_([p, q], [p, q])] = [[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]
        matrices, rotation = givens @ matrices @ givens.T, givens @ rotation
    return rotation
