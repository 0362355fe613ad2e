"""From a method's columns to components with a fixed scale, order and sign."""

from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np

from .._core import FloatArray
from ._diagnostics import Diagnostics, near_gaussian
from ._white_data import Contractions, Separation
from ._whitening import Whitening, leading_signs


class Solution(NamedTuple):
    mean: FloatArray
    mixing: FloatArray
    unmixing: FloatArray
    denoising: FloatArray  # rows of Aᵀ C⁻¹, scaled to unit variance
    diagnostics: Diagnostics

    def save(self) -> dict[str, Any]:
        return {**self._asdict(), "diagnostics": asdict(self.diagnostics)}

    @classmethod
    def load(cls, saved: dict[str, Any]) -> "Solution":
        return cls(**{**saved, "diagnostics": Diagnostics(**saved["diagnostics"])})


def standardise(
    separation: Separation,
    whitening: Whitening,
    Q: Contractions,
    *,
    n_samples: int,
    rank: int,
    gaussians: int,
) -> Solution:
    """Give the components unit variance, descending share of the standardised channels' variance, and
    a positive largest standardised loading. `gaussians` is how many Gaussian sources the method allows.
    """
    unit = separation.mixing / np.linalg.norm(separation.mixing, axis=0)
    rows = np.linalg.pinv(unit, rcond=1e-15)
    deviation = np.linalg.norm(rows, axis=1)
    rows /= deviation[:, None]
    mixing = whitening.backward @ (unit * deviation)

    kurtosis = Q.marginals(rows) if separation.kurtosis is None else separation.kurtosis
    scores = (
        kurtosis * np.sqrt(n_samples / 24)
        if separation.non_gaussianity is None
        else separation.non_gaussianity
    )

    loadings = mixing / whitening.scale[:, None]
    order = np.argsort(-np.round(np.sum(loadings**2, axis=0), 9), kind="stable")
    signs = leading_signs(loadings)
    diagnostics = Diagnostics(
        separation.converged,
        separation.n_iter,
        n_samples,
        rank,
        separation.eigenvalue_gap,
        kurtosis[order],
        near_gaussian(scores[order], gaussians),
    )
    unmixing, denoising = ((signs[:, None] * white)[order] @ whitening.forward for white in (rows, unit.T))
    return Solution(whitening.mean, (mixing * signs)[:, order], unmixing, denoising, diagnostics)
