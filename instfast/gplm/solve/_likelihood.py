"""The REML score and the log-likelihood of a fit."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from ..._core import FloatArray
from ..families._saturated import Saturated
from ._basis import Basis


def half_log_determinant(root: FloatArray, negative: FloatArray | None = None) -> float:
    """Of rootᵀ root − negativeᵀ negative. That is positive at a minimum, and is kept so elsewhere."""
    result = float(np.sum(np.log(np.abs(root.diagonal()))))
    if negative is not None and len(negative):
        lost = np.linalg.svd(solve_triangular(root, negative.T, trans="T"), compute_uv=False)
        result += float(np.sum(np.log(np.maximum(1 - lost**2, 1e-3)))) / 2
    return result


class Restricted(NamedTuple):
    score: float
    scale: float


def restricted(
    basis: Basis, saturated: Saturated, beta: FloatArray, lambdas: FloatArray, deviance: float, volume: float
) -> Restricted:
    """At the best scale. `volume` is ½ log|H + S|. A smooth whose penalty is given as zero is unpenalised."""
    held = np.array([penalty.given != 0 for penalty in basis.penalties], dtype=bool)
    diagonal = basis.penalty(lambdas)[basis.diagonals[held].any(axis=0)]
    n_free = len(beta) - len(diagonal) + basis.n_absorbed
    misfit = max(deviance, 0) + float(np.sum((basis.penalty_rows(lambdas) @ beta) ** 2))
    scale = saturated.scale(misfit, n_free)
    prior = np.sum(np.log(diagonal)) + n_free * np.log(2 * np.pi * scale)
    return Restricted(float(misfit / (2 * scale) - saturated.at(scale) + volume - prior / 2), scale)
