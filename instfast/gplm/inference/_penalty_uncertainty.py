"""The degrees of freedom that choosing ρ = log λ adds to a fit. G = XᵀWX, B = (G + S)⁻¹ and S = Σ Sⱼ.

After Wood, Pya and Säfken, "Smoothing parameter and model selection for general smooth models" (2016).
"""

import math

import numpy as np
from numpy.typing import NDArray

from ..._core import FloatArray
from ._smooth_tests import PenalisedFit

_FLAT = 1e-10  # a curvature of REML below this is rounding
_PRIOR_PRECISION = 0.1  # of ρ, which keeps an expansion in ρ from reaching far along a plateau


def reml_hessian(fit: PenalisedFit, free: NDArray[np.bool_]) -> FloatArray:
    """Of (deviance + βᵀSβ) / 2φ + ½ log|G + S| − ½ log|S|₊ + (n − unpenalised) log(φ) / 2 at constant G,
    in the free ρ and then, if the scale is estimated, log φ."""
    on = fit.penalty > 0
    roots = np.sqrt(fit.penalty[on])
    shares = fit.lambdas[free, None] * fit.diagonals[np.ix_(free, on)] / fit.penalty[on]  # of S⁻¹ Sⱼ
    shrink = roots[:, None] * fit.inverse[np.ix_(on, on)] * roots
    sizes = roots * fit.beta[on] / math.sqrt(fit.scale)
    pulls, costs = shares * sizes, shares @ sizes**2
    slopes = (costs + shares @ (shrink.diagonal() - 1)) / 2
    hessian: FloatArray = (
        np.diag(slopes) - pulls @ shrink @ pulls.T + (shares - shares @ shrink**2) @ shares.T / 2
    )
    if math.isinf(fit.residual_df):
        return hessian
    contrasts = fit.residual_df + np.sum(1 - shrink.diagonal())  # n − unpenalised
    return np.block([[hessian, -costs[:, None] / 2], [-costs / 2, contrasts / 2]])


def corrected_df(fit: PenalisedFit, free: NDArray[np.bool_]) -> float:
    """tr(V G) / φ, where V is the posterior covariance of β when the `free` ρ have covariance C, the inverse
    of REML's Hessian. The result lies between tr F and tr(2F − F²), for F = B G.

    Given ρ, the posterior is β + √φ L z with L Lᵀ = B. Both parts move with ρⱼ: β by −B Sⱼ β, and L by
    −L Φ, where Φ + Φᵀ = A = Lᵀ Sⱼ L. The paper's L is triangular, so its V depends on the coordinates and
    their order. But for its diagonal, a triangular Φ has ‖Φ‖² = ‖A‖² / 2, so here Φ Φᵀ is replaced by A² / 2,
    which gives the same V in all coordinates.
    """
    seen = fit.weighted @ fit.half
    influence = seen.T @ seen  # similar to F
    plain, most = float(influence.trace()), float(2 * influence.trace() - np.sum(influence**2))
    if not (free.any() and 0 < fit.scale < math.inf):
        return plain
    penalties = fit.lambdas[free, None] * fit.diagonals[free]
    curvatures, directions = np.linalg.eigh(reml_hessian(fit, free))
    moves = directions[: len(penalties)].T @ penalties  # the diagonal of dS along each direction
    of_mean = np.sum((moves * fit.beta @ fit.response.T) ** 2, axis=1) / fit.scale
    of_root = np.sum(moves @ (fit.response.T @ fit.response * fit.inverse) * moves, axis=1) / 2
    curved = curvatures > _FLAT
    added = np.sum(of_mean[curved] / curvatures[curved])
    added += np.sum(of_root / (np.maximum(curvatures, 0) + _PRIOR_PRECISION))
    return min(plain + float(added), most)
