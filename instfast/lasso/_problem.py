"""The lasso as a problem in second moments, and its solution at given penalties."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import LinAlgError, cho_factor, cho_solve
from sklearn.exceptions import ConvergenceWarning

from .._core import FloatArray, warn
from .._native.descent import ROUNDING, descend
from ..stream._comoments import CoMoments
from ..stream._spectrum import equilibrate
from ._settings import Settings

_SWEEPS_BETWEEN_JUMPS = 200
_MAX_JUMP_COLUMNS = 1024
_MAX_JUMP_STEPS = 50
_DAMPING = 1e-11
_RESOLUTION = float(np.finfo(np.float64).resolution)


class Point(NamedTuple):
    """Coefficients, and how far their objective may be from the least."""

    alpha: float
    coef: FloatArray
    n_iter: int
    gap: float
    floor: float  # the least gap that rounding can resolve
    target: float  # the gap that tol asks for

    @property
    def dual_gap(self) -> float:
        return max(self.gap, self.floor)

    @property
    def converged(self) -> bool:
        return self.gap <= max(self.target, self.floor)


class Problem:
    """Minimise ½ (yy − 2 crossᵀw + wᵀ gram w) + α ‖w‖₁. With an intercept, the moments are central."""

    def __init__(self, sums: CoMoments, settings: Settings) -> None:
        self.sums, self.settings = sums, settings
        moments = sums.covariance
        if not settings.fit_intercept:
            moments += np.outer(sums.mean, sums.mean)
        self.gram = np.ascontiguousarray(moments[:-1, :-1])
        self.cross = moments[-1, :-1].copy()
        self.yy = max(float(moments[-1, -1]), 0.0)
        self.spread = np.sqrt(np.maximum(self.gram.diagonal(), 0))
        self.target = settings.tol * self.yy
        self.alpha_max = float(np.abs(self.cross).max())

    def grid(self, alphas: int | FloatArray, eps: float) -> FloatArray:
        """scikit-learn's grid, from the least penalty at which every coefficient is zero."""
        if not isinstance(alphas, int):
            return alphas
        if self.alpha_max == 0:  # no absolute threshold, or data in small units would get no coefficient
            return np.full(alphas, _RESOLUTION)
        return np.geomspace(self.alpha_max, self.alpha_max * eps, alphas)

    def size(self, coef: FloatArray) -> float:
        """The size of the terms that cancel in a residual."""
        return float(self.yy**0.5 + np.abs(coef) @ self.spread)

    def intercepts(self, coefs: FloatArray) -> FloatArray:
        """For coefficients of shape (p,) or (p, k)."""
        mean = self.sums.mean
        return mean[-1] - mean[:-1] @ coefs if self.settings.fit_intercept else np.zeros(coefs.shape[1:])

    def squared_errors(self, coefs: FloatArray, test: CoMoments) -> FloatArray:
        """The mean squared error of each column of `coefs` on other rows: variance plus squared bias.

        Equal neighbours are scored once: BLAS rounds a column by its position, which would break their tie.
        """
        is_new = np.append(True, (coefs[:, 1:] != coefs[:, :-1]).any(axis=0))
        contrasts = np.vstack([-coefs, np.ones(coefs.shape[1])])[:, is_new]
        shift = test.mean
        if self.settings.fit_intercept:
            shift = (test.origin - self.sums.origin) + (test.offset - self.sums.offset)
        variances = np.einsum("jk,jk->k", contrasts, test.covariance @ contrasts)
        errors: FloatArray = (np.maximum(variances, 0) + (shift @ contrasts) ** 2)[np.cumsum(is_new) - 1]
        return errors

    def least_squares(self) -> Point:
        """At α = 0 no dual point is feasible short of the optimum, so solve directly."""
        mean, covariance, centred = self.sums.mean, self.sums.covariance, self.settings.fit_intercept
        system = equilibrate(mean[:-1], covariance[:-1, :-1], centred=centred)
        coef = system.solve(covariance[-1, :-1], 0.0 if centred else mean[-1])
        return Point(0.0, coef, 1, 0.0, ROUNDING * self.size(coef) ** 2, self.target)

    def solve(self, alpha: float, start: FloatArray | None = None, *, tol: float | None = None) -> Point:
        if alpha == 0:
            return self.least_squares()
        tol = self.settings.tol if tol is None else tol
        coef = np.zeros(len(self.cross)) if start is None else start.copy()
        left = self.settings.max_iter
        while True:
            burst = min(left, _SWEEPS_BETWEEN_JUMPS)
            sweeps, gap, floor = descend(self.gram, self.cross, self.yy, alpha, coef, tol, burst)
            left -= sweeps
            if gap <= max(tol * self.yy, floor) or not left:
                return Point(alpha, coef, self.settings.max_iter - left, gap, floor, tol * self.yy)
            self._jump(alpha, coef)

    def path(self, alphas: FloatArray) -> list[Point]:
        points: list[Point] = []
        for alpha in alphas.tolist():
            points.append(self.solve(alpha, points[-1].coef if points else None))
        return points

    def _jump(self, alpha: float, coef: FloatArray) -> None:
        """Newton steps on the non-zero coefficients, in place, for where correlation makes descent crawl.

        While the signs hold the objective is quadratic, so a step that stops at the first change of sign
        lowers it. The damping lets dependent columns through: the step then runs until one of them drops out.
        """
        for _ in range(_MAX_JUMP_STEPS):
            active = np.flatnonzero(coef)
            if not 0 < len(active) <= _MAX_JUMP_COLUMNS:
                return
            now, spread, gram = coef[active], self.spread[active], self.gram[np.ix_(active, active)]
            slope = self.cross[active] - gram @ now - alpha * np.sign(now)
            try:
                factor = cho_factor(gram / spread / spread[:, None] + _DAMPING * np.eye(len(active)))
            except LinAlgError:
                return
            step = cho_solve(factor, slope / spread) / spread
            overshoot = -step / now
            first = int(np.argmax(overshoot))
            coef[active] = now + step / max(overshoot[first], 1.0)
            if overshoot[first] < 1:
                return
            coef[active[first]] = 0


def warn_unless_converged(points: Sequence[Point]) -> None:
    """One warning for all the points, about the worst."""
    unfinished = [point for point in points if not point.converged]
    missed = unfinished or [point for point in points if point.floor > point.target]
    if not missed:
        return
    worst = max(missed, key=lambda point: point.dual_gap)
    where = f" in {len(missed)} of {len(points)} fits" if len(points) > 1 else ""
    if unfinished:
        message = (
            f"The lasso did not converge{where}: at alpha={worst.alpha:.3g} the duality gap is "
            f"{worst.gap:.3g}, and tol asks for {worst.target:.3g}. Raise max_iter or tol."
        )
    else:
        message = (
            f"The lasso converged only as far as rounding allows{where}: at alpha={worst.alpha:.3g} a "
            f"Gramian cannot resolve a duality gap below {worst.floor:.3g}, and tol asks for "
            f"{worst.target:.3g}. Raise tol, drop nearly dependent columns, or fit an intercept if the "
            "means are large."
        )
    warn(message, ConvergenceWarning)
