"""Maximum likelihood ICA by preconditioned L-BFGS in relative coordinates, W ← (I + E) W.

The approach is that of Pierre Ablin, Jean-François Cardoso and Alexandre Gramfort, "Faster independent
component analysis by preconditioning with Hessian approximations". The loss is
−log |det W| − Σᵢ E log pᵢ(yᵢ), and its gradient in E is E ψ(y) yᵀ − I.
"""

from collections import deque
from typing import NamedTuple

import numpy as np

from .._core import FloatArray
from ._likelihood_densities import (
    COEFFICIENTS,
    SCALES,
    Densities,
    independent_curvature,
    is_skewed,
    mean_losses,
    non_gaussianity,
    revised_densities,
)
from ._likelihood_pass import Marginals, average
from ._likelihood_skew import find_skewed_mixture
from ._likelihood_start import on_subsample, rough_separation
from ._settings import Settings
from ._white_data import Separation, WhiteRows

_TOL = 1e-5  # the largest entry of the gradient
_MEMORY = 10
_MIN_CURVATURE = 1e-2
_MAX_STEP = 0.5
_MAX_HALVINGS = 12
_LOSS_ROUNDING = 1e-10  # per source
# Float32 products serve until the gradient is down to this many times their rounding.
_CLEAR_OF_ROUNDING = 8
_MAX_REVISIONS = 8  # of one source's density, after which it stays, so that the descent must end
_MAX_SUBSAMPLE_ITERATIONS = 50
_MAX_RESTARTS = 3
# Measuring the curvature adds half to a pass. It pays once the descent has shown itself to be slow,
# which means that the sources are not quite independent.
_QUICK_ITERATIONS = 6


class Point(NamedTuple):
    unmixing: FloatArray
    densities: Densities
    marginals: Marginals
    loss: float
    gradient: FloatArray
    curvature: FloatArray
    rounding: float  # of float32 products, or 0


class Secant(NamedTuple):
    step: FloatArray
    change: FloatArray  # of the gradient
    product: float


def _evaluate(
    rows: WhiteRows, unmixing: FloatArray, densities: Densities, measure_curvature: bool, single: bool = False
) -> Point:
    marginals, products, curvature, rounding = average(
        rows,
        unmixing,
        COEFFICIENTS[densities],
        curvature=measure_curvature or any(is_skewed(densities)),
        single=single,
    )
    if curvature is None:
        curvature = independent_curvature(densities, marginals)
    loss = mean_losses(densities, marginals).sum() - np.linalg.slogdet(unmixing)[1]
    return Point(
        unmixing, densities, marginals, float(loss), products - np.eye(rows.size), curvature, rounding
    )


def _precondition(point: Point, gradient: FloatArray) -> FloatArray:
    """Solve with the Hessian's blocks [[hᵢⱼ, 1], [1, hⱼᵢ]], each shifted until it is positive definite."""
    # The blocks are judged for sources of equal variance.
    ratios = point.marginals.second / point.marginals.second[:, None]
    h = point.curvature / ratios
    smallest = (h + h.T - np.sqrt((h - h.T) ** 2 + 4)) / 2
    h = (h + np.maximum(_MIN_CURVATURE - smallest, 0)) * ratios
    solution: FloatArray = (h.T * gradient - gradient.T) / (h * h.T - 1)
    np.fill_diagonal(solution, gradient.diagonal() / np.maximum(1 + point.curvature.diagonal(), 1))
    return solution


def _direction(point: Point, memory: deque[Secant]) -> FloatArray:
    """The two-loop recursion of L-BFGS, around the preconditioner."""
    residual, weights = -point.gradient, []
    for step, change, product in reversed(memory):
        weights.append(np.vdot(step, residual) / product)
        residual -= weights[-1] * change
    direction = _precondition(point, residual)
    for (step, change, product), weight in zip(memory, reversed(weights), strict=True):
        direction += (weight - np.vdot(change, direction) / product) * step
    return direction


def _line_search(
    rows: WhiteRows, point: Point, direction: FloatArray, measure_curvature: bool, single: bool
) -> tuple[Point, FloatArray] | None:
    """The first of ever shorter steps that lowers the loss, with the point it leads to."""
    step = direction * (_MAX_STEP / max(np.abs(direction).max(), _MAX_STEP))
    for _ in range(_MAX_HALVINGS):
        trial = _evaluate(
            rows, point.unmixing + step @ point.unmixing, point.densities, measure_curvature, single
        )
        rise, slope = trial.loss - point.loss, np.vdot(point.gradient, step)
        rounding = max(_LOSS_ROUNDING, point.rounding + trial.rounding)
        if abs(rise) < rounding * rows.size:  # the trapezoid rule is then the more exact
            rise = (slope + np.vdot(trial.gradient, step)) / 2
        if rise <= 0:
            return trial, step
        step = step * max(abs(slope) / (2 * (rise + abs(slope))), 0.1)  # the minimum of a parabola
    return None


def _descend(
    rows: WhiteRows, unmixing: FloatArray, densities: Densities, tol: float, max_iter: int
) -> tuple[Point, bool, int]:
    """The last point, whether it is a minimum, and the number of iterations."""
    single = True
    point = _evaluate(rows, unmixing, densities, measure_curvature=False, single=single)
    memory: deque[Secant] = deque(maxlen=_MEMORY)
    revisions = np.zeros(rows.size, dtype=int)
    n_iter = 0
    while True:
        slow = n_iter >= _QUICK_ITERATIONS
        revised = revised_densities(point.densities, point.marginals)
        revising = (revised != point.densities) & (revisions < _MAX_REVISIONS)
        if revising.any():
            revisions += revising
            densities = np.where(revising, revised, point.densities)
            rescaled = (SCALES[densities] / SCALES[point.densities])[:, None] * point.unmixing
            point = _evaluate(rows, rescaled, densities, slow, single)
            memory.clear()
        largest = float(np.abs(point.gradient).max())
        converged = largest + point.rounding < tol
        if converged or n_iter == max_iter:
            return point, converged, n_iter
        n_iter += 1
        single = single and largest > _CLEAR_OF_ROUNDING * point.rounding
        found = _line_search(rows, point, _direction(point, memory), slow, single)
        if found is None:
            if point.rounding:
                point, single = _evaluate(rows, point.unmixing, point.densities, slow), False
            elif not memory:
                return point, False, n_iter
            memory.clear()
            continue
        reached, step = found
        change = reached.gradient - point.gradient
        if (product := float(np.vdot(step, change))) > 1e-8 * np.vdot(step, step):
            memory.append(Secant(step, change, product))
        point = reached


def _start_from(sample: WhiteRows) -> tuple[FloatArray, Densities]:
    sampling_error = 1 / np.sqrt(sample.n_samples)
    point, _, _ = _descend(sample, *rough_separation(sample), sampling_error, _MAX_SUBSAMPLE_ITERATIONS)
    return point.unmixing @ sample.whitening.forward, point.densities


def likelihood(rows: WhiteRows, settings: Settings) -> Separation:
    (unmixing, densities), n_iter = on_subsample(rows, _start_from) or rough_separation(rows), 0
    for _ in range(1 + _MAX_RESTARTS):
        point, converged, spent = _descend(
            rows, unmixing, densities, settings.tol or _TOL, settings.max_iter - n_iter
        )
        n_iter += spent
        mixture = find_skewed_mixture(rows, point.unmixing, point.marginals.kurtosis) if converged else None
        if mixture is None:
            break
        unmixing, densities = point.unmixing.copy(), point.densities
        unmixing[mixture.members] = SCALES[densities[mixture.members], None] * mixture.unmixing
    scores = non_gaussianity(point.densities, point.marginals, rows.n_samples)
    if mixture is not None:  # the descent keeps mixing them again, so they are reported as not identified
        scores[mixture.members] = 0
    return Separation(
        np.asarray(np.linalg.inv(point.unmixing), dtype=np.float64),
        converged,
        max(n_iter, 1),
        kurtosis=point.marginals.kurtosis,
        non_gaussianity=scores,
    )
