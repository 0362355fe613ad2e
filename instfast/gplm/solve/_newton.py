"""Newton's method for the smooth losses, with the penalties chosen anew at each step."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve, solve_triangular
from scipy.special import ndtr

from ..._core import FloatArray, cached_property
from .._settings import LOSSES, Settings
from ..families._gamma import GammaScale
from ._basis import Basis
from ._criterion import Criterion, Landscape
from ._passes import GramianPasses, HouseholderPasses, Local
from ._smoothing import Quadratic, Reach, estimated_terms

_TOL = 1e-11  # the Newton decrement over the scale: a squared distance in standard errors
_ROUNDING_TOL = 1e-4  # enough once the decrement has stopped falling
_PATIENCE = 15
_FREE_REVERSALS = 3
_ROUGH_TOL = 1e-2  # enough for penalties that `Laplace` will refine
TRACE = 1e-10


class Estimate(NamedTuple):
    beta: FloatArray
    lambdas: FloatArray
    root: FloatArray  # triangular, of G + S with the weights that the covariance uses
    weighted: FloatArray  # rows whose Gramian is Σ curvature · x xᵀ
    curvature: float  # the sum over the rows
    deviance: float
    pearson: float  # the scale times the residual degrees of freedom
    n_iter: int = 1
    converged: bool = True
    corner: float = 0.0
    n_off_exact_fit: int = 0  # if Huber's scale has vanished, the rows that are still clipped


def least_squares(basis: Basis, criterion: Criterion) -> Estimate:
    quadratic = Quadratic(basis, basis.R, basis.response)
    lambdas = quadratic.choose(criterion, None, Landscape.least)
    beta, root = quadratic.solve(lambdas)
    deviance = float(np.sum((basis.response - basis.R @ beta) ** 2))
    beta[0] += basis.origin
    return Estimate(beta, lambdas, root, basis.R, basis.weight, deviance, deviance)


def _huber_corner(corner: float, local: Local, epsilon: float, dof: float) -> float:
    """ε σ, where σ solves Huber's "proposal 2": Σ ψ² = dof · σ² E ψ(Z)², holding the clipped rows fixed."""
    tail, density = 2 * ndtr(-epsilon), np.exp(-(epsilon**2) / 2) / np.sqrt(2 * np.pi)
    target = dof * (1 - tail - 2 * epsilon * density + epsilon**2 * tail)
    inside, left = local.pearson - corner**2 * local.n_clipped, target - epsilon**2 * local.n_clipped
    return float(
        epsilon * np.sqrt(inside / left if inside > 0 and left > 0.05 * target else local.pearson / target)
    )


class _Damping:
    """Alternating between β and λ can cycle, so changes of λ shrink once they keep turning back."""

    def __init__(self, free: list[int]) -> None:
        self.free, self.n_choices, self.n_reversals, self.last = free, 0, 0, np.zeros(len(free))

    @property
    def cycles(self) -> bool:
        return self.n_reversals > _FREE_REVERSALS

    def applied(self, previous: FloatArray | None, chosen: FloatArray) -> FloatArray:
        self.n_choices += 1
        if previous is not None:
            change = np.log(chosen[self.free] / previous[self.free])
            self.n_reversals += bool(np.any((change * self.last < -0.5 * self.last**2) & (change**2 > 1e-8)))
            self.last = change * 0.7 ** max(self.n_reversals - _FREE_REVERSALS, 0)
            chosen[self.free] = previous[self.free] * np.exp(self.last)
        return chosen


class Minimum(NamedTuple):
    estimate: Estimate
    local: Local
    quadratic: Quadratic
    scale: float


class Newton:
    """`unit` is the weight of one event where the scale is known. Tolerances follow it if it is below one."""

    def __init__(self, passes: GramianPasses, settings: Settings, n_samples: int, unit: float) -> None:
        self.passes, self.basis, self.settings = passes, passes.basis, settings
        self.n_samples, self.unit, self.free = n_samples, unit, estimated_terms(self.basis)
        self.corner, self.dof = 0.0, max(n_samples - self.basis.n_unpenalised, 1.0)
        self.laplace = LOSSES[settings.loss].laplace and settings.criterion == "reml" and bool(self.free)
        # 1/λ is a variance of log μ, which does not shrink however large the counts and their curvature are.
        self._lowest = np.log(1e-9 * unit) if settings.loss == "poisson" else np.inf

    def expand(self, beta: FloatArray) -> Local | None:
        return self.passes.expand(beta, self.settings.loss, self.corner)

    def _weighted(self, local: Local) -> FloatArray:
        """A trace of the prior weights keeps the Hessian regular where the curvature has vanished."""
        mean_curvature = local.curvature / self.basis.weight
        return np.concatenate([local.R, TRACE * np.sqrt(max(mean_curvature, 1e-100)) * self.basis.R])

    def _quadratic(self, beta: FloatArray, local: Local) -> Quadratic:
        R = self._weighted(local)
        f = R @ beta + np.pad(local.u, (0, len(self.basis.R)))
        return Quadratic(self.basis, R, f, local.deviance - float(local.u @ local.u), lowest=self._lowest)

    def _huber_quadratic(self, beta: FloatArray, local: Local) -> Quadratic:
        """For choosing λ. Where every row is clipped there is no curvature, and a smooth would chase the
        outliers, so half of it is replaced by its expectation. The deviance grows with the outliers, and
        would make GCV smooth everything away, so Σ ψ² stands for it."""
        inside, misfit = max(1 - local.n_clipped / self.n_samples, 0.1), self._pearson(local)
        R = np.concatenate([local.R, np.sqrt(inside) * self.basis.R]) / np.sqrt(2)
        u = np.pad(np.sqrt(2) * local.u, (0, len(self.basis.R)))
        return Quadratic(self.basis, R, R @ beta + u, misfit - float(u @ u), least_rest=misfit / 2)

    @cached_property
    def gamma(self) -> GammaScale:
        return GammaScale(self.passes.rows, self.basis.n_unpenalised)

    def _pearson(self, local: Local) -> float:
        """For Huber's loss, over the share of rows that have curvature, as his variance formula has it."""
        return local.pearson / max(1 - local.n_clipped / self.n_samples, 1 / self.n_samples)

    def _scale(self, local: Local, penalty: float) -> float:
        if LOSSES[self.settings.loss].known_scale:
            return 1.0
        scale = (
            self.gamma.estimate(local.deviance + penalty)
            if self.settings.loss == "gamma"
            else self._pearson(local) / self.dof
        )
        return max(scale, 1e-250)

    def _descend(
        self, beta: FloatArray, step: FloatArray, local: Local, penalty: FloatArray, promised: float | None
    ) -> tuple[FloatArray, Local] | None:
        """Halve the step until the penalised deviance falls by a fair part of what the model `promised`.

        None stands for a fall that is too small to measure.
        """
        before = (local.deviance + np.sum((penalty @ beta) ** 2)) * (1 + 1e-13)
        for share in 0.5 ** np.arange(40):
            trial = beta + share * step
            if (new := self.expand(trial)) is not None and (
                promised is None
                or new.deviance + np.sum((penalty @ trial) ** 2) <= before - share * promised / 4
            ):
                return trial, new
        return None

    def _least_corner(self, beta: FloatArray) -> float:
        """Residuals below this are rounding. It follows the fitted values, which outliers do not inflate."""
        fitted, response = np.linalg.norm(self.basis.R @ beta), np.linalg.norm(self.basis.response)
        return float((1e-13 * fitted + 1e-26 * response) / np.sqrt(self.n_samples) + 1e-140)

    def _with_right_total(self, beta: FloatArray, local: Local) -> tuple[FloatArray, Local]:
        """Newton's method lowers log μ by at most one in a step, so first make Σ w μ equal Σ w y."""
        events = self.passes.rows.noted.events
        if self.settings.fit_intercept and events > 0 and local.curvature > 2 * events:
            moved = beta + np.eye(1, len(beta))[0] * (np.log(events) - np.log(local.curvature))
            if (new := self.expand(moved)) is not None:
                return moved, new
        return beta, local

    def begin(self, start: Estimate) -> tuple[FloatArray, Local]:
        spread = np.sqrt(start.deviance / self.dof)
        self.corner = max(self.settings.epsilon * spread, self._least_corner(start.beta))
        for beta in (start.beta, np.zeros_like(start.beta)):
            if (local := self.expand(beta)) is not None:
                return self._with_right_total(beta, local)
        raise ValueError(
            f'the "{self.settings.loss}" loss overflows; is the offset on the scale of the linear predictor?'
        )

    def _next_corner(self, beta: FloatArray, local: Local, edf: float) -> float:
        """Huber's scale, estimated anew, or exactly as it was if it has hardly changed."""
        self.dof, least = max(self.n_samples - edf, 1.0), self._least_corner(beta)
        corner = max(_huber_corner(self.corner, local, self.settings.epsilon, self.dof), least)
        return corner if abs(corner - self.corner) > 1e-6 * self.corner + least else self.corner

    def _blur(self, local: Local, root: FloatArray) -> float:
        """A Gramian's rounding, over the Hessian of the smooths. It is large beside a far value."""
        u = self.basis.n_unpenalised
        if local.blur is None or u == len(root):
            return 0.0
        lost = solve_triangular(root[u:, u:], self.basis.to_raw[:, u:].T * local.blur, trans="T")
        return float(np.sum(lost**2))

    def _tolerance_unit(self, local: Local) -> float:
        """Large overdispersed counts have far larger errors, and rounding, than their loss assumes."""
        is_count = self.settings.loss == "poisson"
        return max(self.unit, 1e-3 * is_count * local.deviance / self.n_samples)

    def converge(
        self,
        beta: FloatArray,
        local: Local,
        lambdas: FloatArray | None,
        reach: Reach | None,
        tol: float = _TOL,
    ) -> Minimum:
        """Without a `reach`, the open penalties stay as they are."""
        settings, basis, damping = self.settings, self.basis, _Damping(self.free)
        penalty = basis.safeguard if lambdas is None else basis.penalty_rows(lambdas)
        decrement, converged, n_iter = np.inf, False, 0

        while n_iter < settings.max_iter:
            n_iter += 1
            quadratic = self._quadratic(beta, local)
            scale = self._scale(local, float(np.sum((penalty @ beta) ** 2)))
            if self.laplace and (damping.cycles or decrement < _ROUGH_TOL):
                reach = None
            elif reach is not None and damping.cycles:
                reach = Landscape.descend
            chooser = self._huber_quadratic(beta, local) if settings.loss == "huber" else quadratic
            chosen = chooser.choose(Criterion(settings.criterion, self.n_samples, scale), lambdas, reach)
            lambdas = damping.applied(lambdas, chosen)
            (target, root), penalty = quadratic.solve(lambdas), basis.penalty_rows(lambdas)
            distance = float(np.linalg.norm(root @ (target - beta)))
            last, decrement = decrement, distance**2 / scale / self._tolerance_unit(local)
            is_noisy = (reach is None or not self.free) and tol < last / 2 < decrement < 1
            if self._blur(local, root) > (1e-6 if is_noisy else 0.1):
                self.passes = HouseholderPasses(self.passes.rows, basis, self.passes.n_threads)
                if (sharp := self.expand(beta)) is not None:
                    local, decrement = sharp, np.inf
                    continue
            stalled = damping.n_choices > _PATIENCE and last <= decrement < _ROUNDING_TOL
            settled = stalled or decrement < tol or distance < 1e-13 * float(np.linalg.norm(root @ beta))

            if not settled:
                moved = self._descend(
                    beta, target - beta, local, penalty, distance**2 if decrement >= 1e-6 else None
                )
                if moved is None:
                    converged = decrement < _ROUNDING_TOL
                    break
                beta, local = moved
            if settings.loss == "huber":
                corner = self._next_corner(beta, local, effective_freedom(root, penalty).sum())
                if corner < 0.8 * self.corner:  # outliers still inflate the scale, so λ must stay free
                    damping, reach = _Damping(self.free), Landscape.least
                if corner != self.corner:
                    self.corner = corner
                    settled, local = False, self.expand(beta) or local
            if converged := settled:
                break

        assert lambdas is not None
        collapsed = settings.loss == "huber" and self.corner < 100 * self._least_corner(beta)
        estimate = Estimate(
            *(beta, lambdas, root, self._weighted(local), local.curvature, local.deviance),
            *(self._pearson(local), n_iter, converged, self.corner, int(local.n_clipped) * collapsed),
        )
        return Minimum(estimate, local, quadratic, self._scale(local, float(np.sum((penalty @ beta) ** 2))))


def effective_freedom(root: FloatArray, penalty: FloatArray) -> FloatArray:
    """The diagonal of (G + S)⁻¹ G, for S = penaltyᵀ penalty."""
    result: FloatArray = 1 - np.sum(cho_solve((root, False), penalty.T) * penalty.T, axis=1)
    return result
