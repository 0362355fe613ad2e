"""The lasso as a problem in second moments, and its solution at given penalties."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import LinAlgError, cho_solve, cholesky, qr_delete, solve_triangular
from sklearn.exceptions import ConvergenceWarning

from .._core import FloatArray, warn
from .._moments import CoMoments, equilibrate
from .._native.descent import ROUNDING, descend
from ._settings import Settings

_SWEEPS_BEFORE_JUMPS, _SWEEPS_BETWEEN_JUMPS = 40, 10
_STAGE_RATIO, _SWEEPS_PER_STAGE = 2.0, 20
_MAX_JUMP_COLUMNS = 2048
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
        self._patience = _SWEEPS_BEFORE_JUMPS  # until descent has once shown itself to be slow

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

    def slope(self, coef: FloatArray) -> FloatArray:
        """The covariance of each column with the residual."""
        return self.cross - self.gram @ coef

    def residual(self, coef: FloatArray) -> float:
        """The mean squared error on these rows."""
        return max(self.yy - float(coef @ (self.cross + self.slope(coef))), 0.0)

    def gains(self, coef: FloatArray) -> FloatArray:
        """How far the residual would fall if each coefficient alone were free of the penalty."""
        gains: FloatArray = (self.slope(coef) / np.where(self.spread > 0, self.spread, np.inf)) ** 2
        return gains

    def reach(self, coef: FloatArray) -> float:
        """How far the residual would fall with no penalty at all: gᵀG⁻¹g, or all of it for wide rows."""
        varying = np.flatnonzero(self.spread)
        if not 0 < len(varying) < self.sums.n_samples or (factor := self._factor(varying)) is None:
            return self.residual(coef) if len(varying) else 0.0
        half = solve_triangular(factor, self.slope(coef)[varying] / self.spread[varying], trans="T")
        return float(half @ half)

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
        tol, budget = self.settings.tol if tol is None else tol, self.settings.max_iter
        start = np.zeros(len(self.cross)) if start is None else start
        point = self._descend(alpha, start.copy(), tol, min(budget, self._patience))
        spent = point.n_iter
        if spent == budget or (point.converged and not _penalty_is_lost(point)):
            return point
        self._patience = _SWEEPS_BETWEEN_JUMPS
        coef = point.coef
        # A long fall in α lets in far too many columns, which descent sheds by only α a sweep. So start
        # again and go down by stages, from the penalty that the start would suit.
        stage = float(np.abs(self.slope(start)).max()) / _STAGE_RATIO
        if stage > alpha:
            coef = start.copy()
            while stage > alpha and (allowed := min(_SWEEPS_PER_STAGE, (budget - spent) // 4)):
                spent += self._descend(stage, coef, tol, allowed).n_iter
                self._jump(stage, coef)
                stage /= _STAGE_RATIO
        self._jump(alpha, coef)
        point = self._descend(alpha, coef, tol, budget - spent)
        return point._replace(n_iter=spent + point.n_iter)

    def path(self, alphas: FloatArray, start: FloatArray | None = None) -> list[Point]:
        points: list[Point] = []
        for alpha in alphas.tolist():
            points.append(self.solve(alpha, points[-1].coef if points else start))
        return points

    def _descend(self, alpha: float, coef: FloatArray, tol: float, budget: int) -> Point:
        """Bursts of sweeps with jumps between them, in place."""
        spent = 0
        while True:
            burst = min(budget - spent, self._patience)
            sweeps, gap, floor, target = descend(self.gram, self.cross, self.yy, alpha, coef, tol, burst)
            spent += sweeps
            point = Point(alpha, coef, spent, gap, floor, target)
            if point.converged or spent == budget:
                return point
            self._jump(alpha, coef)

    def _factor(self, columns: NDArray[np.intp]) -> FloatArray | None:
        """Cholesky's R for these columns, in units of their spreads. Damping lets dependent ones through."""
        spread = self.spread[columns]
        scaled = self.gram[np.ix_(columns, columns)] / spread / spread[:, None]
        scaled.flat[:: len(columns) + 1] += _DAMPING
        try:
            return cholesky(scaled.T, overwrite_a=True, check_finite=False)
        except LinAlgError:
            return None

    def _jump(self, alpha: float, coef: FloatArray) -> None:
        """Newton steps on the non-zero coefficients, in place, for where correlation makes descent crawl.

        While the signs hold the objective is quadratic, so a step that stops at the first change of sign
        lowers it. Among dependent columns the step runs until one of them drops out.
        """
        active = np.flatnonzero(coef)
        if not 0 < len(active) <= _MAX_JUMP_COLUMNS or (factor := self._factor(active)) is None:
            return
        slope = (self.slope(coef)[active] - alpha * np.sign(coef[active])) / self.spread[active]
        while len(active):
            step = cho_solve((factor, False), slope, check_finite=False) / self.spread[active]
            overshoot = -step / coef[active]
            first = int(np.argmax(overshoot))
            coef[active] += step / max(overshoot[first], 1.0)
            if overshoot[first] < 1:
                return
            coef[active[first]] = 0
            slope *= 1 - 1 / overshoot[first]  # a share of Newton's step removes that share of the slope
            for gone in np.flatnonzero(coef[active] == 0)[::-1].tolist():
                factor = _without_column(factor, gone)
            slope, active = slope[coef[active] != 0], active[coef[active] != 0]


def _without_column(factor: FloatArray, column: int) -> FloatArray:
    """Cholesky's R after a column has left, by plane rotations in O(k²)."""
    size = len(factor)
    _, rest = qr_delete(np.eye(size, order="F"), factor, column, 1, "col", True, False)
    return np.asfortranarray(rest[: size - 1])


def _penalty_is_lost(point: Point) -> bool:
    """Whether the penalty is so near rounding that the gap cannot tell a sparse fit from a dense one."""
    return point.target <= point.floor and 0 < point.alpha * np.abs(point.coef).sum() < 1e4 * point.floor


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
