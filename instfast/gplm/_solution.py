"""What a fit reports: coefficients, covariances and degrees of freedom."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import solve_triangular

from .._core import FloatArray
from ..stream._factor import triangular
from ._basis import Basis
from ._diagnostics import min_eigenvalue
from ._moments import Moments
from ._newton import Estimate, effective_freedom
from ._passes import GramianPasses
from ._robust import influence_sums
from ._settings import LOSSES, Settings


class Solution(NamedTuple):
    raw: FloatArray  # coefficients of the raw design with this `shift`
    shift: FloatArray
    levels: dict[int, dict[Any, int]]  # each factor's usable levels, with their codes
    n_levels: list[int]
    names: list[str]
    coefficients: FloatArray  # the intercept, then θ
    covariances: dict[str, FloatArray]  # of those, by kind
    bands: dict[str, FloatArray]  # per smooth, F with FᵀF the Bayesian covariance of its raw coefficients
    aliased: list[str]
    edf: float
    term_edf: dict[str, float]
    penalties: dict[str, float]
    deviance: float
    scale: float
    min_eigenvalue: float
    n_samples: int
    n_groups: int
    n_iter: int


def summarise(
    basis: Basis,
    estimate: Estimate,
    moments: Moments,
    settings: Settings,
    levels: dict[int, dict[Any, int]],
    passes: GramianPasses | None,
    groups: NDArray[Any] | None,
) -> Solution:
    design, loss, n = basis.design, LOSSES[settings.loss], moments.factor.n_samples
    labels = [term.label for term in design.formula.smooths]
    freedom, scale = np.full(len(estimate.beta), np.nan), np.nan
    covariances, bands, n_groups = {}, {}, 0

    if loss.covariances:
        penalty = basis.penalty_rows(estimate.lambdas)
        freedom = effective_freedom(estimate.root, penalty)
        dof = n - freedom.sum() if n - freedom.sum() > 1e-6 else np.nan
        scale = 1.0 if loss.known_scale else estimate.pearson / dof
        inverse = solve_triangular(estimate.root, np.eye(len(freedom)))
        half = basis.to_reported @ inverse
        bread = half @ inverse.T  # the reported rows of (G + S)⁻¹
        bias = scale * (bread @ penalty.T) @ (bread @ penalty.T).T  # what smoothing may have cost
        if "bayesian" in loss.covariances:
            covariances["bayesian"] = scale * half @ half.T
            covariances["frequentist"] = covariances["bayesian"] - bias
            for label, span in zip(labels, design.smooths, strict=True):
                bands[label] = np.sqrt(scale) * triangular((basis.to_raw[span] @ inverse).T)
        if passes is not None:
            by_row, by_group, n_groups = influence_sums(passes, estimate, settings.loss, bread, groups)
            covariances["sandwich"] = n / dof * by_row + bias
            if by_group is not None:
                if n_groups < 2:
                    raise ValueError("groups must hold at least two clusters")
                covariances["clustered"] = n_groups / (n_groups - 1) * (n - 1) / dof * by_group + bias
        absent = ~basis.to_reported.any(axis=1)
        for matrix in covariances.values():
            matrix[absent] = matrix[:, absent] = np.nan

    owners = np.array(basis.owners)
    return Solution(
        raw=basis.to_raw @ estimate.beta,
        shift=design.shift,
        levels=levels,
        n_levels=design.n_levels,
        names=basis.names,
        coefficients=basis.to_reported @ estimate.beta,
        covariances=covariances,
        bands=bands,
        aliased=basis.aliased,
        edf=float(freedom.sum()),
        term_edf={label: float(freedom[owners == label].sum()) for label in labels},
        penalties=dict(zip(labels, estimate.lambdas.tolist(), strict=True)),
        deviance=float(estimate.deviance),
        scale=float(scale),
        min_eigenvalue=min_eigenvalue(basis, settings.fit_intercept, precise=moments.precise),
        n_samples=n,
        n_groups=n_groups,
        n_iter=estimate.n_iter,
    )
