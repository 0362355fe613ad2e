"""A quantile's penalties, its exact fit, and the density of the residuals there."""

from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from ..._core import FloatArray
from .._settings import Settings
from ..families._loss import Loss
from ..families._quantile import HeldLoss, Quantile
from ._criterion import Criterion, Landscape
from ._newton import Estimate, Newton, effective_freedom
from ._passes import GramianPasses, Local
from ._quantile_exact import ExactSolver
from ._smoothing import Quadratic, estimated_terms, match_radii, radii

_MOST_STEPS = 8  # of one search for the penalties


def band_share(level: float, n_samples: int, size: float) -> float:
    """The share of the rows that give the density: that of Hall and Sheather, "On the distribution of a
    Studentized quantile", for the rows that two of `size` coefficients have."""
    z, rows = ndtri(level), n_samples / max(size / 2, 1)
    half = (1.5 * 1.96**2 * np.exp(-z * z) / (2 * np.pi) / (2 * z * z + 1) / rows) ** (1 / 3)
    return float(min(2 * half, 1.6 * min(level, 1 - level), 0.5))


class _Rounded(Newton):
    """With the scale Σ s² / Σ c, the rounded loss has the spread of a log-likelihood, as REML assumes."""

    def _pearson(self, local: Local) -> float:
        return local.pearson / local.curvature * self.dof

    def _chooser(self, beta: FloatArray, local: Local, quadratic: Quadratic) -> Quadratic:
        """GCV reads the noise from the misfit, so that is made to agree with the scale."""
        R, misfit = self._weighted(local), self._pearson(local)
        f = R @ beta + np.pad(local.u, (0, len(R) - len(local.u)))
        return Quadratic(self.basis, R, f, misfit - float(local.u @ local.u), least_rest=misfit / 2)


class QuantileSolver:
    """`passes` has the basis whose safeguard is in the units of this loss."""

    def __init__(self, passes: GramianPasses, family: Quantile, settings: Settings, n_samples: int) -> None:
        self.passes, self.family, self.settings, self.n_samples = passes, family, settings, n_samples
        self.exact = ExactSolver(passes, family, n_samples, settings.max_iter)

    def _first_guess(self) -> tuple[FloatArray, FloatArray]:
        """Light penalties, and the sample's fit with them."""
        basis, exact = self.passes.basis, self.exact
        root = np.sqrt(exact.tail / exact.scale)
        quadratic = Quadratic(basis, root * basis.R, np.zeros(len(basis.R)))
        lambdas = quadratic.choose(Criterion("reml", self.n_samples), None, None)
        return exact.on_sample(exact.start, basis.penalty_rows(lambdas), 1.0), lambdas

    def _scale_safeguard(self) -> None:
        """It is meant for a Gramian, and the Hessian is that times a density."""
        basis, exact = self.passes.basis, self.exact
        beta = exact.on_sample(exact.start, 1e-3 / np.sqrt(exact.scale) * basis.safeguard, 1.0)
        density = exact.tail / (2 * exact.sample.width(beta, exact.tail, exact.zero(beta)))
        basis = basis._replace(safeguard=basis.safeguard * np.sqrt(density))
        self.passes = type(self.passes)(self.passes.rows, basis, self.passes.n_threads)

    def _choose(self) -> tuple[FloatArray, FloatArray, int]:
        """The width follows the residuals, so the search is repeated while they shrink."""
        (beta, lambdas), exact, n_iter = self._first_guess(), self.exact, 0
        settings = self.settings._replace(max_iter=_MOST_STEPS)
        share, last = max(band_share(self.family.quantile, self.n_samples, len(beta)), exact.tail), np.inf
        for _ in range(6):
            if (width := exact.sample.width(beta, share, exact.zero(beta))) > 0.6 * last:
                break
            newton = _Rounded(
                self.passes, HeldLoss(self.family.rounded(width, 0.02)), settings, self.n_samples, 1
            )
            local = _finite(newton.expand(beta))
            found = newton.converge(beta, local, None, Landscape.least, 0.05).estimate
            beta, lambdas, n_iter, last = found.beta, found.lambdas, n_iter + found.n_iter, width
        return beta, lambdas, n_iter

    def _within_radii(self, beta: FloatArray, lambdas: FloatArray) -> FloatArray:
        basis = self.passes.basis
        quadratic = Quadratic(basis, basis.R / np.sqrt(self.exact.scale), np.zeros(len(basis.R)))
        for _ in range(20):
            before = lambdas
            lambdas = match_radii(
                quadratic,
                lambdas,
                lambda values: self.exact.solve(beta, basis.penalty_rows(values)).beta,
                1e-6,
            )
            if len(radii(basis)) < 2 or np.allclose(lambdas, before, rtol=1e-4, atol=0):
                break
        return lambdas

    def expanded(self, estimate: Estimate, loss: Loss) -> tuple[Estimate, Local]:
        """With the Hessian and the scale of this loss."""
        basis, local = self.passes.basis, _finite(self.passes.expand(estimate.beta, loss))
        weighted = np.concatenate([local.R, 1e-6 * np.sqrt(local.curvature / basis.weight) * basis.R])
        root = Quadratic(basis, weighted, np.zeros(len(weighted))).solve(estimate.lambdas)[1]
        dof = self.n_samples - effective_freedom(root, basis.penalty_rows(estimate.lambdas)).sum()
        pearson = local.pearson / local.curvature * dof
        return estimate._replace(
            root=root, weighted=weighted, curvature=local.curvature, pearson=pearson
        ), local

    def estimate(self) -> tuple[Estimate, Local]:
        if len(self.passes.basis.safeguard):
            self._scale_safeguard()
        basis, exact, level = self.passes.basis, self.exact, self.family.quantile
        beta, lambdas, n_iter = exact.start, np.array([p.given or 0.0 for p in basis.penalties]), 0
        if estimated_terms(basis) or radii(basis):
            beta, lambdas, n_iter = self._choose()
            lambdas = self._within_radii(beta, lambdas)
        elif not lambdas.all():
            beta, lambdas = self._first_guess()
        found = exact.solve(beta, penalty := basis.penalty_rows(lambdas))

        even = np.sqrt(exact.tail / exact.scale) * basis.R
        size = effective_freedom(Quadratic(basis, even, np.zeros(len(even))).solve(lambdas)[1], penalty).sum()
        zero = exact.zero(found.beta)
        band = exact.sample.width(found.beta, band_share(level, self.n_samples, size), zero)
        family = replace(self.family, zero=zero, band=band * (1 + 1e-6))
        unknown = np.empty((0, len(beta)))
        estimate = Estimate(
            *(family, found.beta, lambdas, unknown, unknown, np.nan, found.deviance, np.nan),
            *(n_iter + found.n_iter, found.converged),
        )
        return self.expanded(estimate, family.loss)


def _finite(local: Local | None) -> Local:
    if local is None:
        raise ValueError('the "quantile" loss overflows float64. Rescale y or the weights.')
    return local
