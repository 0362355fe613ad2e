"""The covariances of the intercept and θ, and the reasons to doubt some of them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import solve_triangular

from ..._core import FloatArray
from ..._moments import triangular
from .._settings import Loss
from ..solve._basis import INTERCEPT, Basis
from ..solve._newton import Estimate, effective_freedom
from ._residuals import SMALL_VARIANCE, Residuals, Spread
from ._separation import Separation

# The rows or clusters that a robust error rests on. One or two are fitted exactly, and leave no residual.
_TOO_FEW, _FEW = 2.5, 4.5


class Uncertainty(NamedTuple):
    freedom: FloatArray  # of each coordinate
    scale: float
    covariances: dict[str, FloatArray]
    bands: dict[str, FloatArray]
    doubts: dict[str, str]  # by kind


def listed(names: list[str]) -> str:
    return f"{names[:8]} and {len(names) - 8} more" if len(names) > 9 else str(names)


def _blank(matrix: FloatArray, which: NDArray[np.bool_]) -> None:
    matrix[which] = matrix[:, which] = np.nan


class Bread:
    """The reported rows of (G + S)⁻¹, and the same scaled to unit variance, which keeps sums in range."""

    def __init__(self, basis: Basis, estimate: Estimate) -> None:
        self.inverse = solve_triangular(estimate.root, np.eye(len(estimate.root)))
        self.half = basis.to_reported @ self.inverse
        self.lengths = np.linalg.norm(self.half, axis=1)
        self.scaled = self.half / np.where(self.lengths > 0, self.lengths, 1)[:, None] @ self.inverse.T

    def unscaled(self, gramian: FloatArray) -> FloatArray:
        size = len(self.lengths)
        result: FloatArray = gramian[:size, :size] * self.lengths * self.lengths[:, None]
        return result


def _doubt(kind: str, spread: Spread, ratios: FloatArray, matrix: FloatArray, names: list[str]) -> str | None:
    """Blank the errors that cannot be estimated, and describe them and the shaky ones.

    `ratios` are the variances over those that equal and independent errors would give, or NaN to pass them.
    """
    support = spread.support[: len(names)]
    if kind == "sandwich":
        few = (support < _FEW) & (ratios < SMALL_VARIANCE)
        units, cause = (
            "rows",
            "a rare level or a far value does that. Merge rare levels, or use the default errors",
        )
    else:
        # Student's t allows for few clusters in all, but not for a coefficient that uses only some of them.
        few = (support < _FEW) & ((support < 0.5 * spread.n_occupied) | (ratios < 0.05))
        units, cause = (
            "clusters",
            "that happens when the groups are also a factor, when few of them are treated, or when one holds "
            "most of the rows. Use finer groups, or ignore these coefficients",
        )
    few &= ~np.isnan(matrix.diagonal()) & ~np.isnan(ratios)
    lost = few & (support < _TOO_FEW)
    _blank(matrix, lost)
    parts = [
        f"the {kind} errors of {listed(np.array(names)[which].tolist())} {verdict} {units}"
        for which, verdict in [
            (lost, "are NaN, since each rests on one or two"),
            (few & ~lost, "may be much too small, since each rests on only three or four"),
        ]
        if which.any()
    ]
    return f"{', and '.join(parts)}; {cause}." if parts else None


def uncertainty(
    basis: Basis,
    estimate: Estimate,
    loss: Loss,
    n_samples: int,
    bread: Bread,
    residuals: Residuals | None,
    separation: Separation | None,
) -> Uncertainty:
    penalty = basis.penalty_rows(estimate.lambdas)
    freedom = effective_freedom(estimate.root, penalty)
    dof = n_samples - freedom.sum() if n_samples - freedom.sum() > 1e-6 else np.nan
    scale = 1.0 if loss.known_scale else estimate.pearson / dof
    # The Bayesian covariance, and the part of it that smoothing may have cost.
    whole, cost = bread.half @ bread.half.T, bread.lengths[:, None] * (bread.scaled @ penalty.T)
    bias = scale * cost @ cost.T
    covariances: dict[str, FloatArray] = {}
    bands, spreads = {}, {}
    if "bayesian" in loss.covariances:
        covariances |= {"bayesian": scale * whole, "frequentist": scale * whole - bias}
        for term, span in zip(basis.design.structure.smooths, basis.design.smooths, strict=True):
            bands[term.label] = np.sqrt(scale) * triangular((basis.to_raw[span] @ bread.inverse).T)
    if residuals is not None:
        spreads["sandwich"] = residuals.by_row
        covariances["sandwich"] = n_samples / dof * bread.unscaled(residuals.by_row.gramian) + bias
        if (clusters := residuals.by_group) is not None:
            if clusters.n_occupied < 2:
                raise ValueError("groups must hold at least two clusters")
            spreads["clustered"], g = clusters, clusters.n_occupied
            covariances["clustered"] = (
                g / (g - 1) * (n_samples - 1) / dof * bread.unscaled(clusters.gramian) + bias
            )

    infinite = np.full(len(whole), separation is not None)
    if separation and separation.directions is not None:
        infinite = np.sum((basis.to_reported @ separation.directions) ** 2, axis=1) > 0.5 * whole.diagonal()
    for matrix in covariances.values():
        _blank(matrix, ~basis.to_reported.any(axis=1) | infinite | bool(estimate.n_off_exact_fit))
    if estimate.n_off_exact_fit:
        reason = "Huber's scale is zero, since most rows are fitted exactly, so the standard errors are NaN."
        bands = {label: np.full_like(band, np.nan) for label, band in bands.items()}
        return Uncertainty(freedom, scale, covariances, bands, dict.fromkeys(covariances, reason))

    doubts = {}
    for kind, spread in spreads.items():
        assert residuals is not None
        # Where the penalties account for most of a variance, the residuals hardly enter it.
        seen = np.sum((estimate.weighted @ bread.scaled.T) ** 2, axis=0)
        with np.errstate(all="ignore"):
            ratios = np.where(
                seen > 0.5, spread.gramian.diagonal()[:-1] / (residuals.dispersion * seen), np.nan
            )
        if doubt := _doubt(kind, spread, ratios, covariances[kind], [INTERCEPT, *basis.names]):
            doubts[kind] = doubt
    return Uncertainty(freedom, scale, covariances, bands, doubts)
