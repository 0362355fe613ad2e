"""Newton's method for the smooth losses, with the penalties chosen anew at each step."""

import operator
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve
from scipy.optimize import brentq
from scipy.special import digamma, ndtr

from .._core import FloatArray
from .._core._lazy import cached_property
from ._basis import Basis
from ._passes import GramianPasses, Local
from ._rows import ModelRows
from ._settings import LOSSES, Settings
from ._smoothing import Criterion, Quadratic, estimated_terms

_TOL = 1e-11  # the Newton decrement over the scale: a squared distance in standard errors
_ROUNDING_TOL = 1e-4  # enough once the decrement has stopped falling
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


def _bin_weights(rows: ModelRows, _: int) -> FloatArray:
    sums, counts = histogram = np.zeros((2, 150_000))
    for block in (block for batch in rows for block in batch.blocks()):
        weights = np.ones(len(block.X)) if block.weight is None else block.weight[block.weight > 0]
        bins = (100 * np.log(weights, dtype=np.float64) + 75_000).astype(int)
        sums += np.bincount(bins, weights, len(sums))
        counts += np.bincount(bins, minlength=len(counts))
    return histogram


def _occupied_bins(histogram: FloatArray, _: int) -> FloatArray:
    return np.compress(histogram[1] > 0, histogram, axis=1)


class Newton:
    def __init__(self, passes: GramianPasses, settings: Settings, n_samples: int, weight: float) -> None:
        self.passes, self.basis, self.settings = passes, passes.basis, settings
        self.n_samples, self.weight = n_samples, weight
        self.n_choices = 0
        self.corner, self.dof = 0.0, max(n_samples - self.basis.n_unpenalised, 1.0)

    def _expand(self, beta: FloatArray) -> Local | None:
        return self.passes.expand(beta, self.settings.loss, self.corner)

    def _quadratic(self, beta: FloatArray, local: Local) -> Quadratic:
        # A trace of the prior weights keeps the Hessian regular where the curvature has vanished.
        prior = self.basis.R
        mean_curvature = np.sum(local.R[:, 0] ** 2) / max(np.sum(prior[:, 0] ** 2), 1e-300)
        R = np.concatenate([local.R, 1e-6 * np.sqrt(max(mean_curvature, 1e-100)) * prior])
        f = R @ beta + np.pad(local.u, (0, len(prior)))
        return Quadratic(self.basis, R, f, local.deviance - float(local.u @ local.u))

    def _huber_quadratic(self, beta: FloatArray, local: Local) -> Quadratic:
        """For choosing λ. Where every row is clipped there is no curvature, and a smooth would chase the
        outliers, so half of it is replaced by its expectation. The deviance grows with the outliers, and
        would make GCV smooth everything away, so Σ ψ² stands for it."""
        inside, misfit = max(1 - local.n_clipped / self.n_samples, 0.1), self._pearson(local)
        R = np.concatenate([local.R, np.sqrt(inside) * self.basis.R]) / np.sqrt(2)
        u = np.pad(np.sqrt(2) * local.u, (0, len(self.basis.R)))
        return Quadratic(self.basis, R, R @ beta + u, misfit - float(u @ u), least_rest=misfit / 2)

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
        sums, counts = self.passes.rows.fold(_bin_weights, operator.add, 1, finish=_occupied_bins)
        return sums / counts, counts

    def _pearson(self, local: Local) -> float:
        """For Huber's loss, over the share of rows that have curvature, as his variance formula has it."""
        return local.pearson / max(1 - local.n_clipped / self.n_samples, 1 / self.n_samples)

    def _scale(self, local: Local, penalty: float) -> float:
        if LOSSES[self.settings.loss].known_scale:
            return 1.0
        scale = (
            self._gamma_scale(local.deviance + penalty)
            if self.settings.loss == "gamma"
            else self._pearson(local) / self.dof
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

    def _least_corner(self, beta: FloatArray) -> float:
        """Residuals below this are rounding. It follows the fitted values, which outliers do not inflate."""
        fitted, response = np.linalg.norm(self.basis.R @ beta), np.linalg.norm(self.basis.response)
        return float((1e-13 * fitted + 1e-26 * response) / np.sqrt(self.n_samples) + 1e-140)

    def _begin(self, start: Estimate) -> tuple[FloatArray, Local]:
        spread = np.sqrt(start.deviance / self.dof)
        self.corner = max(self.settings.epsilon * spread, self._least_corner(start.beta))
        for beta in (start.beta, np.zeros_like(start.beta)):
            if (local := self._expand(beta)) is not None:
                return beta, local
        raise ValueError(
            f'the "{self.settings.loss}" loss overflows; is the offset on the scale of the linear predictor?'
        )

    def _choose(self, quadratic: Quadratic, criterion: Criterion, previous: FloatArray | None) -> FloatArray:
        """Alternating between β and λ can cycle, so late changes of λ are damped."""
        chosen = quadratic.choose(criterion, previous)
        self.n_choices += 1
        if previous is not None and self.n_choices > _UNDAMPED_STEPS:
            free, share = estimated_terms(self.basis), 0.7 ** (self.n_choices - _UNDAMPED_STEPS)
            chosen[free] = previous[free] * (chosen[free] / previous[free]) ** share
        return chosen

    def _move_corner(self, beta: FloatArray, local: Local, edf: float) -> bool:
        """Estimate Huber's scale anew, and say whether it changed."""
        self.dof, least = max(self.n_samples - edf, 1.0), self._least_corner(beta)
        corner = max(_huber_corner(self.corner, local, self.settings.epsilon, self.dof), least)
        if corner < 0.8 * self.corner:  # outliers still inflate the scale, so λ must stay free to follow
            self.n_choices = 0
        if moved := abs(corner - self.corner) > 1e-6 * self.corner + least:
            self.corner = corner
        return moved

    def run(self, start: Estimate) -> Estimate:
        settings, basis = self.settings, self.basis
        beta, local = self._begin(start)
        follows = LOSSES[settings.loss].laplace and settings.criterion == "reml" and estimated_terms(basis)
        tilts_left, tilt, slopes = _MAX_TILTS if follows else 0, None, np.zeros(1)
        lambdas, penalty, decrement, converged = None, basis.safeguard, np.inf, False

        n_iter = 0
        while n_iter < settings.max_iter:
            n_iter += 1
            quadratic = self._quadratic(beta, local)
            scale = self._scale(local, float(np.sum((penalty @ beta) ** 2)))
            criterion = Criterion(settings.criterion, self.n_samples, scale, tilt)
            chooser = self._huber_quadratic(beta, local) if settings.loss == "huber" else quadratic
            lambdas = self._choose(chooser, criterion, lambdas)
            (target, root), penalty = quadratic.solve(lambdas), basis.penalty_rows(lambdas)
            distance = float(np.linalg.norm(root @ (target - beta)))
            last, decrement = decrement, distance**2 / scale
            stalled = self.n_choices > _UNDAMPED_STEPS and last <= decrement < _ROUNDING_TOL
            settled = stalled or decrement < _TOL or distance < 1e-13 * float(np.linalg.norm(root @ beta))

            if tilts_left and decrement < 1e-4:
                before, (changes, slopes) = slopes, self._slopes(beta, lambdas, root)
                tilt = quadratic.tilt(root, changes, slopes)
                tilts_left = tilts_left - 1 if np.abs(slopes - before).max() > 0.01 else 0
                continue
            if not settled:
                moved = self._descend(beta, target - beta, local, penalty, sure=decrement < 1e-6)
                if moved is None:
                    converged = decrement < _ROUNDING_TOL
                    break
                beta, local = moved
            if settings.loss == "huber" and self._move_corner(
                beta, local, effective_freedom(root, penalty).sum()
            ):
                settled, local = False, self._expand(beta) or local
            if converged := settled:
                break

        assert lambdas is not None
        if settings.loss == "gamma":  # the covariance uses Fisher's weights, which here are the prior ones
            root = Quadratic(basis, basis.R, basis.response).solve(lambdas)[1]
        return Estimate(
            beta, lambdas, root, local.deviance, self._pearson(local), n_iter, converged, self.corner
        )


def effective_freedom(root: FloatArray, penalty: FloatArray) -> FloatArray:
    """The diagonal of (G + S)⁻¹ G, for S = penaltyᵀ penalty."""
    result: FloatArray = 1 - np.sum(cho_solve((root, False), penalty.T) * penalty.T, axis=1)
    return result
