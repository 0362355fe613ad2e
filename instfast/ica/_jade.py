"""JADE: the rotation that makes all slices of the whitened cumulant as diagonal as they can jointly be."""

import numpy as np

from .._moments import SymmetricTensor
from .._native import jacobi
from ._settings import Settings
from ._white_data import Separation

_TOL = 1e-9  # radians


def jade(tensor: SymmetricTensor, settings: Settings) -> Separation:
    slices = tensor.unfolded()
    larger, smaller = np.tril_indices(tensor.d)
    slices *= np.where(larger == smaller, 1, np.sqrt(2))  # slice (i, j) stands for (j, i) too
    rotation, n_sweeps, converged = jacobi.diagonalise(
        slices, tensor.d, settings.tol or _TOL, settings.max_iter
    )
    return Separation(rotation.T, converged, n_sweeps)
