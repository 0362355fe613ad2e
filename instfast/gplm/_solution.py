"""What a fit reports: coefficients, covariances and degrees of freedom."""

from typing import Any, NamedTuple

import numpy as np

from .._core import FloatArray
from ._settings import Settings
from .inference._covariances import Uncertainty
from .inference._diagnostics import min_eigenvalue
from .solve._basis import Basis
from .solve._moments import Moments
from .solve._newton import Estimate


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
    doubts: dict[str, str]  # by kind, the warning that goes with a covariance
    notes: dict[str, str]  # the warnings of the fit, each with the name of its class


def summarise(
    basis: Basis,
    estimate: Estimate,
    moments: Moments,
    settings: Settings,
    levels: dict[int, dict[Any, int]],
    uncertainty: Uncertainty,
    n_groups: int,
    notes: dict[str, str],
) -> Solution:
    design, n = basis.design, moments.factor.n_samples
    labels = [term.label for term in design.structure.smooths]
    freedom, scale, covariances, bands, doubts = uncertainty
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
        doubts=doubts,
        notes=notes,
    )
