"""The covariances of the intercept and θ, and the reasons to doubt some of them."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._core import FloatArray
from ..solve._basis import Basis
from ..solve._newton import Estimate, effective_freedom
from ..solve._separation import Separation
from ..solve._smoothing import estimated_terms
from ._bread import Bread
from ._clusters import Spread
from ._posterior import Posterior
from ._residuals import SMALL_VARIANCE, Residuals

# The rows or clusters that a robust error rests on. One or two are fitted exactly, and leave no residual.
_TOO_FEW, _FEW = 2.5, 4.5


class Uncertainty(NamedTuple):
    freedom: FloatArray  # of each coordinate
    scale: float
    covariances: dict[str, FloatArray]
    posterior: Posterior | None
    doubts: dict[str, str]  # by kind


def listed(names: list[str]) -> str:
    return f"{names[:8]} and {len(names) - 8} more" if len(names) > 9 else str(names)


def _blank(matrix: FloatArray, which: NDArray[np.bool_]) -> None:
    matrix[which] = matrix[:, which] = np.nan


def _doubt(kind: str, spread: Spread, ratios: FloatArray, matrix: FloatArray, names: list[str]) -> str | None:
    """Blank the errors that cannot be estimated, and describe them and the shaky ones.

    `ratios` are the variances over those that equal and independent errors would give, or NaN to pass them.
    """
    support = spread.support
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
    _blank(matrix, negative := matrix.diagonal() < 0 if spread.is_difference else np.zeros(len(few), bool))
    if negative.any():
        return (
            f"the two-way clustered variances of {listed(np.array(names)[negative].tolist())} came out "
            "negative, so their errors are NaN; that happens with few clusters in one way. Cluster by one "
            "way alone."
        )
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
    n_samples: int,
    bread: Bread,
    residuals: Residuals | None,
    separation: Separation | None,
    absorbed: dict[Any, float],
) -> Uncertainty:
    """`absorbed` are the degrees of freedom of such terms: by column if they are fixed, and else by label."""
    penalty = basis.penalty_rows(estimate.lambdas)
    freedom = effective_freedom(estimate.root, penalty)
    dof = n_samples - freedom.sum() - sum(absorbed.values())
    dof = dof if dof > 1e-6 else np.nan
    scale = 1.0 if estimate.family.known_scale else estimate.pearson / dof
    if not estimate.family.known_scale and estimate.family.scale_estimate == "reml":
        scale = estimate.likelihood_scale
    spreads, middles = {}, {}
    if residuals is not None:
        spreads["sandwich"], middles["sandwich"] = (
            residuals.by_row,
            n_samples / dof * residuals.by_row.gramian,
        )
        if (clusters := residuals.by_group) is not None:
            if (g := clusters.n_occupied) < 2:
                raise ValueError("groups must hold at least two clusters")
            # Fixed effects that are nested in the clusters cost the clusters' totals nothing.
            left = dof + sum(absorbed[column] for column in clusters.nested)
            spreads["clustered"], middles["clustered"] = (
                clusters,
                g / (g - 1) * (n_samples - 1) / left * clusters.gramian,
            )
    posterior = Posterior(
        beta=estimate.beta,
        to_raw=basis.to_raw,
        root=estimate.root,
        weighted=estimate.weighted if estimate.fisher is None else estimate.fisher,
        diagonals=basis.diagonals,
        lambdas=estimate.lambdas,
        is_estimated=np.isin(range(len(estimate.lambdas)), estimated_terms(basis)),
        fixed_penalty=np.vstack([basis.safeguard, bread.held]),
        scale=np.nan if estimate.n_off_exact_fit else float(scale),
        middles=middles,
    )
    kinds = (kind for kind in estimate.family.covariances if kind in ("bayesian", "frequentist", *middles))
    covariances = {kind: posterior.covariance(kind, bread.inverse, bread.half) for kind in kinds}

    infinite = np.full(len(bread.half), separation is not None)
    if separation and separation.directions is not None:
        infinite = np.sum((basis.to_reported @ separation.directions) ** 2, axis=1) > 0.5 * np.sum(
            bread.half**2, axis=1
        )
    infinite[0] |= basis.has_fixed_effects  # the intercept is then only their mean
    for matrix in covariances.values():
        _blank(matrix, ~basis.to_reported.any(axis=1) | infinite | bool(estimate.n_off_exact_fit))
    if estimate.n_off_exact_fit:
        reason = "Huber's scale is zero, since most rows are fitted exactly, so the standard errors are NaN."
        return Uncertainty(freedom, scale, covariances, posterior, dict.fromkeys(covariances, reason))

    doubts = {}
    for kind, spread in spreads.items():
        assert residuals is not None
        # Where the penalties account for most of a variance, the residuals hardly enter it.
        with np.errstate(all="ignore"):
            ratios = bread.variances(spread.gramian) / (residuals.dispersion * bread.seen)
        ratios[bread.seen <= 0.5] = np.nan
        if doubt := _doubt(kind, spread, ratios, covariances[kind], basis.names):
            doubts[kind] = doubt
    return Uncertainty(freedom, scale, covariances, posterior, doubts)
