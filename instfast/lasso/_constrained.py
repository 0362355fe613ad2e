"""Least squares within an L₁ ball."""

from typing import Any

import numpy as np

from .._core import FloatArray, public
from .._native.descent import ROUNDING, target_gap
from ._estimator import BaseLasso, problem_of
from ._persistence import persistence_bound
from ._problem import Point, Problem, warn_unless_converged
from ._settings import check_non_negative
from ._state import Fit, Solution

_MAX_PENALTIES = 200


def _norm(point: Point) -> float:
    return float(np.abs(point.coef).sum())


def _certified(problem: Problem, radius: float, alpha: float, coef: FloatArray) -> Point:
    """By convexity, no point of the ball is better than w by more than radius ‖g‖∞ − gᵀw, for g = c − Gw."""
    slope, size = problem.slope(coef), problem.size(coef)
    steepest = max(float(np.max(np.abs(slope) - ROUNDING * size * problem.spread)), 0.0)
    floor = ROUNDING * size**2
    target = target_gap(problem.settings.tol, problem.yy, problem.residual(coef) / 2, floor)
    return Point(alpha, coef, 0, radius * steepest - float(slope @ coef), floor, target)


def solve_in_ball(problem: Problem, radius: float) -> Point:
    """Bracket the penalty whose solution has norm `radius`.

    The path is piecewise linear, so once both ends are on one piece, interpolating them is exact.
    """
    outside = problem.least_squares()
    if _norm(outside) <= radius:
        return outside
    inside = best = _certified(problem, radius, problem.alpha_max, np.zeros_like(outside.coef))
    n_iter = 1
    for attempt in range(_MAX_PENALTIES):
        share = (radius - _norm(inside)) / (_norm(outside) - _norm(inside))
        alpha = inside.alpha + share * (outside.alpha - inside.alpha)
        between = _certified(problem, radius, alpha, inside.coef + share * (outside.coef - inside.coef))
        best = between if between.converged or between.gap < best.gap else best
        # Across a knot the gap may be small too, but a coefficient that should be zero is not.
        same_piece = share == 0 or np.array_equal(np.sign(inside.coef), np.sign(outside.coef))
        if same_piece and between.converged:
            break
        if outside.alpha == 0 and attempt and (slack := _certified(problem, radius, *inside[:2])).converged:
            best = slack  # with dependent columns, no penalty need reach the radius
            break
        if attempt % 2 or not outside.alpha < alpha < inside.alpha:  # interpolation alone can stall
            alpha = outside.alpha**0.5 * inside.alpha**0.5 or inside.alpha / 8
        if not outside.alpha < alpha < inside.alpha:
            break
        point = problem.solve(alpha, inside.coef, tol=0.0)
        n_iter += point.n_iter
        inside, outside = (point, outside) if _norm(point) <= radius else (inside, point)
    return best._replace(n_iter=n_iter)


@public("instfast.lasso")
class ConstrainedLasso(BaseLasso):
    """Minimise ‖y − Xw − b‖² / (2n) subject to ‖w‖₁ ≤ radius, from one pass over the rows.

    This is the form whose excess risk can be bounded with no model of the data: see `excess_risk_bound`.

    Parameters
    ----------
    radius : float
        The intercept does not count towards it.
    fit_intercept, tol, missing, n_threads, progress
        As for `Lasso`.
    max_iter : int
        The most sweeps at each penalty that is tried.

    Attributes
    ----------
    alpha_ : float
        The penalty at which `Lasso` has this solution; 0 if least squares lies within the radius.
    coef_, intercept_, dual_gap_, n_iter_
        As for `Lasso`.
    """

    def __init__(
        self,
        radius: float = 1.0,
        *,
        fit_intercept: bool = True,
        tol: float = 1e-8,
        max_iter: int = 1000,
        missing: str = "raise",
        n_threads: int | None = None,
        progress: bool = False,
    ) -> None:
        self.radius = radius
        self.fit_intercept = fit_intercept
        self.tol = tol
        self.max_iter = max_iter
        self.missing = missing
        self.n_threads = n_threads
        self.progress = progress

    def _options(self) -> dict[str, Any]:
        return {"radius": check_non_negative(self.radius, "radius")}

    def _solve(self, fit: Fit) -> Solution:
        problem = problem_of(fit, fit.summary.cells[0])
        point = solve_in_ball(problem, fit.options["radius"])
        warn_unless_converged([point])
        return Solution.at(point, problem)

    @property
    def alpha_(self) -> float:
        """The penalty at which `Lasso` has this solution."""
        return self._solution().alpha

    def excess_risk_bound(self, *, x_bound: float, y_bound: float, delta: float | None = None) -> float:
        """`persistence_bound` for this fit, plus twice `dual_gap_` for the solver's own error.

        The rows must be independent draws from one distribution, without weights, and the radius must have
        been chosen without them.

        Parameters
        ----------
        x_bound, y_bound : float
            Bounds on every |x_j| and on |y| that hold for the distribution, not just the sample. They are
            trusted: the rows are gone, so a bound is refused only if a root mean square exceeds it.
        delta : float, optional
            The probability that the bound fails. None bounds the expected excess risk.
        """
        fit = self._fitted()
        solution = self._solved(fit)
        if fit.summary.weighted:
            raise ValueError("the persistence bound does not hold for a fit with sample_weight")
        sums = fit.summary.cells[0]
        bound = persistence_bound(
            sums.n_samples,
            fit.columns.size,
            fit.options["radius"],
            x_bound=x_bound,
            y_bound=y_bound,
            delta=delta,
            fit_intercept=fit.settings.fit_intercept,
        )
        sizes = np.sqrt(sums.covariance.diagonal() + sums.mean**2)
        widest = int(np.argmax(sizes[:-1]))
        for name, stated, where, size in (
            ("x_bound", x_bound, f"column {fit.columns.label(widest)}", sizes[widest]),
            ("y_bound", y_bound, "y", sizes[-1]),
        ):
            if size > stated * (1 + 1e-6):  # float32 rows may round past a true bound
                raise ValueError(
                    f"{name}={stated} cannot hold: the root mean square of {where} is {size:.6g}"
                )
        return bound + 2 * solution.dual_gap
