"""Newton's method for the smooth losses, with the penalties chosen anew at each step."""

from enum import Enum
from functools import partial, reduce
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve, solve_triangular

from ..._core import FloatArray, cached_property
from ..._moments import triangular
from .._rows import ModelRows
from .._settings import Settings
from ..families._family import Family
from ..families._positive import Poisson
from ..families._responses import Responses
from ..families._saturated import Saturated
from ._basis import Basis
from ._criterion import Criterion, Landscape
from ._passes import GramianPasses, HouseholderPasses, Local
from ._smoothing import Quadratic, Reach, estimated_terms

TOL = 1e-11  # the Newton decrement over the scale: a squared distance in standard errors
_ROUNDING_TOL = 1e-4  # enough once the decrement has stopped falling
_PATIENCE = 15
_FREE_REVERSALS = 3
_ROUGH_TOL = 1e-2  # enough for penalties that `Laplace` will refine
TRACE = 1e-10


class Estimate(NamedTuple):
    family: Family  # with what the fit estimated of it
    beta: FloatArray
    lambdas: FloatArray
    root: FloatArray  # triangular, of G + S with the weights that the covariance uses
    weighted: FloatArray  # rows whose Gramian is Σ curvature · x xᵀ
    curvature: float  # the sum over the rows
    deviance: float
    pearson: float  # the scale times the residual degrees of freedom
    n_iter: int = 1
    converged: bool = True
    n_off_exact_fit: int = 0  # if Huber's scale has vanished, the rows that are still clipped
    fisher: FloatArray | None = None  # as `weighted` at the weights of `root`, if they differ
    reml: float = np.nan
    log_likelihood: float = np.nan
    likelihood_scale: float = 1.0  # at which that is taken
    n_estimated: int = 0  # of the scale and the family's own parameters, those that the likelihood estimates


def least_squares(
    basis: Basis, family: Family, criterion: Criterion, reach: Reach = Landscape.least
) -> Estimate:
    quadratic = Quadratic(basis, basis.R, basis.response)
    lambdas = quadratic.choose(criterion, None, reach)
    beta, root = quadratic.solve(lambdas)
    deviance = float(np.sum((basis.response - basis.R @ beta) ** 2))
    beta[0] += basis.origin
    return Estimate(family, beta, lambdas, root, basis.R, basis.weight, deviance, deviance)


def _summarise(family: Family, rows: ModelRows, _: int) -> Responses:
    blocks = (block for batch in rows for block in batch.parts())
    return reduce(Responses.merged, map(family.summarise, blocks), Responses())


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


class Revision(Enum):
    """How much the loss itself has changed after a step. After a large change, λ is sought afresh."""

    NONE, SMALL, LARGE = range(3)


class Minimum(NamedTuple):
    estimate: Estimate
    local: Local
    quadratic: Quadratic
    scale: float


class Newton:
    """`unit` is the weight of one event where the scale is known. Tolerances follow it if it is below one."""

    def __init__(
        self, passes: GramianPasses, family: Family, settings: Settings, n_samples: int, unit: float
    ) -> None:
        self.passes, self.basis, self.family, self.settings = passes, passes.basis, family, settings
        self.n_samples, self.unit, self.free = n_samples, unit, estimated_terms(self.basis)
        self.n_free = self.basis.n_unpenalised + self.basis.n_absorbed
        self.dof = max(n_samples - self.n_free, 1.0)
        self.laplace = family.laplace and settings.criterion == "reml" and bool(self.free)
        # 1/λ is a variance of log μ, which does not shrink however large the counts and their curvature are.
        self._is_count = family.separates == "zeros" and family.known_scale
        self._lowest = np.log(1e-9 * unit) if self._is_count else np.inf
        self.fixed_likelihood: Saturated | None = None  # that of squared loss comes from the moments
        self._smoothed = np.flatnonzero(self.basis.to_raw[:, self.basis.n_unpenalised :].any(axis=1))
        self._last: tuple[FloatArray, Local, Quadratic] | None = None
        self._first, self.responses = family, passes.rows.noted.responses

    def expand(self, beta: FloatArray) -> Local | None:
        return self.passes.expand(beta, self.family.observed_loss)

    def adopt(self, family: Family) -> None:
        """Go on with another value of the family's own parameter."""
        if family != self.family:
            rows, self.family = self.passes.rows, family
            self.responses = family.carried(rows.noted.responses, self._first) or rows.reduce(
                partial(_summarise, family), Responses.merged, self.passes.n_threads
            )

    def saturated(self, total: float) -> Saturated:
        """`total` is the third of the kernel's totals."""
        return self.fixed_likelihood or self.family.saturated(self.responses, total)

    def floor(self, local: Local) -> FloatArray:
        """Triangular rows to add to the Hessian in REML, since under separation a coefficient's curvature
        says only how long Newton's method has run."""
        u, result = self.basis.n_unpenalised, np.zeros_like(self._prior)
        result[:u, :u] = 1e-3 * np.sqrt(local.curvature / self.basis.weight) * self._prior[:u, :u]
        return result

    def _chooser(self, beta: FloatArray, local: Local, quadratic: Quadratic) -> Quadratic:
        """The model by which λ is chosen."""
        return quadratic

    def _revise(self, beta: FloatArray, local: Local, root: FloatArray, penalty: FloatArray) -> Revision:
        """A loss may replace `family` after each step."""
        return Revision.NONE

    def _n_off_exact_fit(self, beta: FloatArray, local: Local) -> int:
        return 0

    def _weighted(self, local: Local) -> FloatArray:
        """A trace of the prior weights keeps the Hessian regular where the curvature has vanished."""
        mean_curvature = local.curvature / self.basis.weight
        return np.concatenate([local.R, TRACE * np.sqrt(max(mean_curvature, 1e-100)) * self._prior])

    @cached_property
    def _prior(self) -> FloatArray:
        R = self.basis.R
        return triangular(R) if np.tril(R, -1).any() else R[: R.shape[1]]

    def _quadratic(self, beta: FloatArray, local: Local) -> Quadratic:
        if self._last is None or self._last[0] is not beta or self._last[1] is not local:
            R = self._weighted(local)
            f = R @ beta
            f[: len(local.u)] += local.u
            rest = local.deviance - float(local.u @ local.u)
            self._last = (
                beta,
                local,
                Quadratic(self.basis, R, f, rest, lowest=self._lowest, ends_triangular=True),
            )
        return self._last[2]

    def _pearson(self, local: Local) -> float:
        return local.pearson

    def _scale(self, local: Local, penalty: float) -> float:
        if self.family.known_scale:
            return 1.0
        if self.family.separates == "zeros":  # an exact fit leaves rounding, of either sign
            penalty += 1e-13 * local.curvature
        scale = (
            self.saturated(local.n_clipped).scale(local.deviance + penalty, self.n_free)
            if self.family.laplace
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

    def _with_right_total(self, beta: FloatArray, local: Local) -> tuple[FloatArray, Local]:
        """Newton's method lowers log μ by at most one in a step, so first make Σ w μ equal Σ w y."""
        events = self.passes.rows.noted.events if isinstance(self.family, Poisson) else 0
        if self.settings.fit_intercept and events > 0 and local.curvature > 2 * events:
            moved = beta + np.eye(1, len(beta))[0] * (np.log(events) - np.log(local.curvature))
            if (new := self.expand(moved)) is not None:
                return moved, new
        return beta, local

    def begin(self, start: Estimate) -> tuple[FloatArray, Local]:
        for beta in (start.beta, np.zeros_like(start.beta)):
            if (local := self.expand(beta)) is not None:
                return self._with_right_total(beta, local)
        raise ValueError(
            f'the "{self.settings.loss}" loss overflows; is the offset on the scale of the linear predictor?'
        )

    def _blur(self, local: Local, root: FloatArray) -> float:
        """A Gramian's rounding, over the Hessian of the smooths. It is large beside a far value."""
        u = self.basis.n_unpenalised
        if local.blur is None or u == len(root):
            return 0.0
        lost = solve_triangular(
            root[u:, u:],
            self.basis.to_raw[self._smoothed, u:].T * local.blur[self._smoothed],
            trans="T",
            check_finite=False,
        )
        return float(np.sum(lost**2))

    def _tolerance_unit(self, local: Local) -> float:
        """Large overdispersed counts have far larger errors, and rounding, than their loss assumes."""
        return max(self.unit, 1e-3 * self._is_count * local.deviance / self.n_samples)

    def converge(
        self,
        beta: FloatArray,
        local: Local,
        lambdas: FloatArray | None,
        reach: Reach | None,
        tol: float = TOL,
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
            chooser = self._chooser(beta, local, quadratic)
            chosen = chooser.choose(
                Criterion(settings.criterion, self.n_samples - basis.n_absorbed, scale), lambdas, reach
            )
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
            if (revision := self._revise(beta, local, root, penalty)) is Revision.LARGE:
                damping, reach = _Damping(self.free), Landscape.least
            if revision is not Revision.NONE:
                settled, local = False, self.expand(beta) or local
            if converged := settled:
                break

        assert lambdas is not None
        estimate = Estimate(
            *(self.family, beta, lambdas, root, self._weighted(local), local.curvature, local.deviance),
            *(self._pearson(local), n_iter, converged, self._n_off_exact_fit(beta, local)),
        )
        return Minimum(estimate, local, quadratic, self._scale(local, float(np.sum((penalty @ beta) ** 2))))


def effective_freedom(root: FloatArray, penalty: FloatArray) -> FloatArray:
    """The diagonal of (G + S)⁻¹ G, for S = penaltyᵀ penalty."""
    result: FloatArray = 1 - np.sum(cho_solve((root, False), penalty.T) * penalty.T, axis=1)
    return result
