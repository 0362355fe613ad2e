"""Newton's method for the smooth losses, with the penalties chosen anew at each step."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve
from scipy.optimize import brentq
from scipy.special import digamma, ndtr

from .._core import FloatArray
from ._basis import Basis
from ._passes import GramianPasses, Local
from ._settings import LOSSES, Settings
from ._smoothing import Criterion, Quadratic, estimated_terms

_TOL = 1e-11  # the Newton decrement over the scale: a squared distance in standard errors
_UNDAMPED_STEPS = 15
_MAX_TILTS = 5


class Estimate(NamedTuple):
    beta: FloatArray
    lambdas: FloatArray
    root: FloatArray  # triangular, of G + S with the weights that the covariance uses
    deviance: float
    pearson: float  # the scale times the residual degrees of freedom
    n_iter: int = 1
    converged: bool = True
    corner: float = 0.0


def least_squares(basis: Basis, criterion: Criterion) -> Estimate:
    quadratic = Quadratic(basis, basis.R, basis.response)
    lambdas = quadratic.choose(criterion)
    beta, root = quadratic.solve(lambdas)
    deviance = float(np.sum((basis.response - basis.R @ beta) ** 2))
    beta[0] += basis.origin
    return Estimate(beta, lambdas, root, deviance, deviance)


def _huber_corner(corner: float, local: Local, epsilon: float, dof: float) -> float:
    """ε σ, where σ solves Huber's "proposal 2": Σ ψ² = dof · σ² E ψ(Z)², holding the clipped rows fixed."""
    tail, density = 2 * ndtr(-epsilon), np.exp(-(epsilon**2) / 2) / np.sqrt(2 * np.pi)
    target = dof * (1 - tail - 2 * epsilon * density + epsilon**2 * tail)
    inside, left = local.pearson - corner**2 * local.n_clipped, target - epsilon**2 * local.n_clipped
    return float(
        epsilon * np.sqrt(inside / left if inside > 0 and left > 0.05 * target else local.pearson / target)
    )


class Newton:
    def __init__(self, passes: GramianPasses, settings: Settings, n_samples: int, weight: float) -> None:
        self.passes, self.basis, self.settings = passes, passes.basis, settings
        self.n_samples, self.weight = n_samples, weight
        self.corner = 0.0

    def _expand(self, beta: FloatArray) -> Local | None:
        return self.passes.expand(beta, self.settings.loss, self.corner)

    def _quadratic(self, beta: FloatArray, local: Local) -> Quadratic:
        # A trace of the prior weights keeps the Hessian regular where the curvature has vanished.
        prior = self.basis.R
        mean_curvature = np.sum(local.R[:, 0] ** 2) / max(np.sum(prior[:, 0] ** 2), 1e-300)
        R = np.concatenate([local.R, 1e-6 * np.sqrt(max(mean_curvature, 1e-100)) * prior])
        return Quadratic(
            self.basis,
            R,
            R @ beta + np.pad(local.u, (0, len(prior))),
            local.deviance - float(local.u @ local.u),
        )

    def _gamma_scale(self, penalised_deviance: float) -> float:
        """REML's φ solves D = 2 Σ w (log(w/φ) − ψ(w/φ)) − φ · (unpenalised coefficients)."""
        weights, counts = self._weight_histogram

        def excess(log_scale: float) -> float:
            scale = np.exp(log_scale)
            shape = weights / scale
            gaps = np.where(shape > 1e6, 0.5 / shape, np.log(shape) - digamma(shape))
            return float(
                2 * counts @ (weights * gaps) - scale * self.basis.n_unpenalised - penalised_deviance
            )

        guess = np.log(max(penalised_deviance, 1e-250) / max(self.n_samples - self.basis.n_unpenalised, 1))
        return float(
            np.exp(
                brentq(excess, guess - 2, guess + 1) if excess(guess - 2) < 0 < excess(guess + 1) else guess
            )
        )

    @cached_property
    def _weight_histogram(self) -> tuple[FloatArray, FloatArray]:
        """The positive weights in bins 1% wide: each bin's mean weight, and its count."""
        sums, counts = np.zeros((2, 150_000))
        for block in (block for batch in self.passes.rows for block in batch.blocks()):
            weights = np.ones(len(block.X)) if block.weight is None else block.weight[block.weight > 0]
            bins = (100 * np.log(weights, dtype=np.float64) + 75_000).astype(int)
            sums += np.bincount(bins, weights, len(sums))
            counts += np.bincount(bins, minlength=len(counts))
        return sums[counts > 0] / counts[counts > 0], counts[counts > 0]

    def _pearson(self, local: Local) -> float:
        """For Huber's loss, over the share of rows that have curvature, as his variance formula has it."""
        return local.pearson / max(1 - local.n_clipped / self.n_samples, 1 / self.n_samples)

    def _scale(self, local: Local, penalty: float, dof: float) -> float:
        if LOSSES[self.settings.loss].known_scale:
            return 1.0
        scale = (
            self._gamma_scale(local.deviance + penalty)
            if self.settings.loss == "gamma"
            else self._pearson(local) / dof
        )
        return max(scale, 1e-250)

    def _slopes(
        self, beta: FloatArray, lambdas: FloatArray, root: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """dβ/d log λⱼ, and the derivative of ½ log|G + S| through G alone, by one more pass for each."""
        free = estimated_terms(self.basis)
        pulls = np.array(
            [self.basis.penalty(lambdas * (np.arange(len(lambdas)) == index)) * beta for index in free]
        )
        changes, slopes = -cho_solve((root, False), pulls.T), np.zeros(len(free))
        for index, change in enumerate(changes.T):
            size = np.linalg.norm(self.basis.R @ change) / np.sqrt(self.weight)  # of the change in η
            if size > 1e-8 and (local := self._expand(moved := beta + 1e-4 / size * change)) is not None:
                moved_root = self._quadratic(moved, local).solve(lambdas)[1]
                slopes[index] = np.sum(np.log(np.abs(moved_root.diagonal() / root.diagonal()))) * size / 1e-4
        return changes, slopes

    def _descend(
        self, beta: FloatArray, step: FloatArray, local: Local, penalty: FloatArray, sure: bool
    ) -> tuple[FloatArray, Local] | None:
        """Halve the step until the penalised deviance falls. A `sure` one changes it less than rounding."""
        before = local.deviance + np.sum((penalty @ beta) ** 2)
        for halvings in range(40):
            trial = beta + step / 2**halvings
            if (new := self._expand(trial)) is not None and (
                sure or new.deviance + np.sum((penalty @ trial) ** 2) <= before * (1 + 1e-13)
            ):
                return trial, new
        return None

    def run(self, start: Estimate) -> Estimate:
        settings, basis, n = self.settings, self.basis, self.n_samples
        beta, lambdas, dof = start.beta, None, max(n - basis.n_unpenalised, 1.0)
        # Residuals below this are the rounding of the response.
        least_corner = (
            1e-13 * np.sqrt((np.sum(basis.response**2) + self.weight * basis.origin**2) / n) + 1e-140
        )
        self.corner = max(settings.epsilon * np.sqrt(start.deviance / dof), least_corner)
        local = self._expand(beta) or self._expand(beta := np.zeros_like(beta))
        if local is None:
            raise ValueError(
                f'the "{settings.loss}" loss overflows; is the offset on the scale of the linear predictor?'
            )
        follows = (
            LOSSES[settings.loss].laplace and settings.criterion == "reml" and bool(estimated_terms(basis))
        )
        tilt, slopes, n_tilts, converged, n_iter = None, np.zeros(1), 0, False, 0

        while n_iter < settings.max_iter:
            n_iter += 1
            quadratic = self._quadratic(beta, local)
            scale = self._scale(
                local,
                0.0 if lambdas is None else float(np.sum((basis.penalty_rows(lambdas) @ beta) ** 2)),
                dof,
            )
            chosen = quadratic.choose(Criterion(settings.criterion, n, scale, tilt), lambdas)
            if lambdas is not None and n_iter > _UNDAMPED_STEPS:  # the alternation can cycle
                free = estimated_terms(basis)
                chosen[free] = lambdas[free] * (chosen[free] / lambdas[free]) ** (
                    0.7 ** (n_iter - _UNDAMPED_STEPS)
                )
            lambdas, penalty = chosen, basis.penalty_rows(chosen)
            target, root = quadratic.solve(lambdas)
            distance = float(np.linalg.norm(root @ (target - beta)))
            decrement = distance**2 / scale
            settled = decrement < _TOL or distance < 1e-13 * float(np.linalg.norm(root @ beta))

            if follows and decrement < 1e-4:
                changes, new_slopes = self._slopes(beta, lambdas, root)
                tilt, n_tilts = quadratic.tilt(root, changes, new_slopes), n_tilts + 1
                follows, slopes = (
                    n_tilts < _MAX_TILTS and np.abs(new_slopes - slopes).max() > 0.01,
                    new_slopes,
                )
                continue
            if not settled:
                if (
                    moved := self._descend(beta, target - beta, local, penalty, sure=decrement < 1e-6)
                ) is None:
                    break
                beta, local = moved
            if settings.loss == "huber":
                dof = max(n - effective_freedom(root, penalty).sum(), 1.0)
                corner = max(_huber_corner(self.corner, local, settings.epsilon, dof), least_corner)
                if abs(corner - self.corner) > 1e-8 * self.corner + least_corner:
                    self.corner, settled = corner, False
                    local = self._expand(beta) or local
            if converged := settled:
                break

        assert lambdas is not None
        if settings.loss == "gamma":  # the covariance uses Fisher's weights, which here are the prior ones
            root = Quadratic(basis, basis.R, basis.response).solve(lambdas)[1]
        return Estimate(
            beta, lambdas, root, local.deviance, self._pearson(local), n_iter, bool(converged), self.corner
        )


def effective_freedom(root: FloatArray, penalty: FloatArray) -> FloatArray:
    """The diagonal of (G + S)⁻¹ G, for S = penaltyᵀ penalty."""
    result: FloatArray = 1 - np.sum(cho_solve((root, False), penalty.T) * penalty.T, axis=1)
    return result
