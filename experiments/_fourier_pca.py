"""Recursive Fourier PCA in plain NumPy, as a baseline.

After Santosh Vempala and Ying Xiao, "Max vs min: tensor decomposition and ICA with nearly linear sample
complexity". For x = R s with orthonormal R, the Hessian of log E[exp(i uᵀx)] is R diag(·) Rᵀ at every u.
"""

import numpy as np
from numpy.random import Generator

from instfast._core import FloatArray

# ‖u‖. Near 0 the eigenvalues coincide; far out the characteristic function drowns in sampling error.
RADIUS = 1.0


def _reweighted_covariance(Y: FloatArray, u: FloatArray) -> FloatArray:
    """The real part of the covariance of Y's columns under weights exp(i uᵀy): minus that Hessian."""
    phase = u @ Y
    cos, sin = np.cos(phase), np.sin(phase)
    total = cos.sum() + 1j * sin.sum()
    mean = (Y @ cos + 1j * (Y @ sin)) / total
    real_weights = cos * (1 / total).real - sin * (1 / total).imag
    covariance: FloatArray = Y * real_weights @ Y.T - np.outer(mean, mean).real
    return covariance


def fourier_pca(white: FloatArray, rng: Generator, radius: float = RADIUS) -> FloatArray:
    """The orthonormal mixing of whitened rows: split at the widest eigenvalue gap, and recurse."""

    def decompose(P: FloatArray) -> FloatArray:
        if P.shape[1] == 1:
            return P
        u = rng.standard_normal(P.shape[1])
        u *= radius / np.linalg.norm(u)
        values, vectors = np.linalg.eigh(_reweighted_covariance(P.T @ white.T, u))
        halves = np.split(P @ vectors, [int(np.argmax(np.diff(values))) + 1], axis=1)
        return np.hstack([decompose(half) for half in halves])

    return decompose(np.eye(white.shape[1]))
