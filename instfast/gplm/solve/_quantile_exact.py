"""The exact minimum of the penalised check loss, in bounded memory.

Each pass keeps the rows nearest the fit and sums the rest, after Portnoy and Koenker, "The Gaussian hare and
the Laplacian tortoise". The rest enter by Newton's model of a loss whose corner is rounded over a width. That
shrinks until only kept rows lie within it, or rows that are fitted exactly, and the model is then the loss.
"""

from typing import Any, NamedTuple

import numpy as np

from ..._core import FloatArray
from ..._moments import root_of_gramian, triangular
from ..families._loss import Loss
from ..families._quantile import Quantile
from ._passes import GramianPasses
from ._quantile_programme import Programme, check_loss
from ._quantile_rows import Reading, Rows, Sample, excess, read_again, read_rows

_TOL = 1e-11  # the duality gap, over the loss that typical residuals would give
_TRACE, _LEAST_DAMPING = 1e-3, 1e-2
_SHRINK = 0.15


class Exact(NamedTuple):
    beta: FloatArray
    deviance: float
    n_iter: int
    converged: bool


class _Model(NamedTuple):
    """Half the penalised deviance near β: exact for the kept rows, and rounded for the rest."""

    beta: FloatArray
    programme: Programme
    rest: FloatArray  # a factor of the curvature of the rows that were not kept
    drift: FloatArray  # the pull that keeps the scores within the width as they are, while it shrinks
    n_rounded: float  # the rows within the width that were not kept
    slack: float  # their part of the duality gap
    width: float

    def minimiser(self, tol: float, metric: FloatArray, damping: float, pull: Any = 0.0) -> FloatArray:
        """With Levenberg's damping, first of the directions that have little curvature and then of all."""
        A = np.concatenate([self.programme.A, np.sqrt(damping) * metric, 10 * damping * self.rest])
        return self.programme._replace(A=A, pull=self.programme.pull + pull).minimiser(tol, metric)

    def movement(self, step: FloatArray, mean_weight: float) -> float:
        """The root mean square, over the rounded rows, of the change in the fit."""
        if not self.n_rounded:
            return 0.0
        return float(
            np.linalg.norm(self.rest @ step) * np.sqrt(2 * self.width / mean_weight / self.n_rounded)
        )

    def correction(self, beta: FloatArray, width: float) -> float:
        """What the rounding adds to the kept rows' deviance."""
        X, residuals, weights, *_ = self.programme
        return excess(residuals - X @ (beta - self.beta), weights, width)


class ExactSolver:
    """`scale` is a typical residual."""

    def __init__(self, passes: GramianPasses, family: Quantile, n_samples: int, max_iter: int) -> None:
        self.passes, self.basis, self.family, self.max_iter = passes, passes.basis, family, max_iter
        self._mean_weight = self.basis.weight / n_samples
        self.tail = min(family.quantile, 1 - family.quantile)
        # Penalised columns may outnumber the rows, so each is charged a little.
        lengths = np.linalg.norm(self.basis.R, axis=0)
        curved = np.diag(1e-4 * (lengths + 1e-6 * lengths.max()))[self.basis.n_unpenalised :]
        self._prior = triangular(self.basis.R, curved, self.basis.safeguard)
        self.sample = Sample.draw(passes, self._prior, n_samples)
        self.start = np.zeros(len(self._prior))
        if passes.basis.to_reported[0].any():
            self.start[0] = np.median(self.sample.rows.y)
        self.scale = self.sample.width(self.start, 0.5, self.rounding(self.start))

    def rounding(self, beta: FloatArray) -> float:
        """Of a residual."""
        X, y, _ = self.sample.rows
        size = (float(np.mean(np.abs(X) @ np.abs(beta))) or float(np.abs(y).max())) if y.any() else 1.0
        return 4 * np.finfo(float).eps * size

    def zero(self, beta: FloatArray) -> float:
        """A smaller residual is that of a row which is fitted exactly."""
        return 1e-8 * self.scale + 8 * self.rounding(beta)

    def _tolerance(self, beta: FloatArray, n_tied: float = 0) -> float:
        """Each row that is fitted exactly adds its rounding."""
        blur = self._mean_weight * (len(beta) + n_tied) * self.rounding(beta)
        return _TOL * self.basis.weight * self.tail * self.scale + blur

    def _metric(self, beta: FloatArray, penalty: FloatArray) -> FloatArray:
        """A factor of a Hessian that follows the local spread of the residuals."""
        X, _, weights = self.sample.rows
        roots = np.sqrt(weights / (np.abs(self.sample.residuals(beta)) + 0.1 * self.scale))
        return triangular(roots[:, None] * X, penalty, 1e-3 / np.sqrt(self.scale) * self._prior)

    def on_sample(self, beta: FloatArray, penalty: FloatArray, accuracy: float = 1e-2) -> FloatArray:
        """The minimum for the sample, which also sets the scale."""
        X, _, weights = self.sample.rows
        for _ in range(3):
            pull, before = -(penalty @ beta) @ penalty, self.scale
            programme = Programme(
                X, self.sample.residuals(beta), weights, self.family.quantile, penalty, pull
            )
            tol = accuracy * _TOL * self.basis.weight * self.tail * self.scale
            beta = beta + programme.minimiser(tol, self._metric(beta, penalty))
            self.scale = self.sample.width(beta, 0.5, self.zero(beta))
            if self.scale > 1e-2 * before:
                break
        return beta

    def _model(
        self, beta: FloatArray, reading: Reading, metric: FloatArray, loss: Loss, penalty: FloatArray
    ) -> _Model:
        assert reading.kept is not None
        (X, y, w), to_raw = Rows.of(self.passes, reading.kept), self.basis.to_raw
        own, (level, width, *_) = read_again(self.passes, reading.kept, beta, metric, loss), loss.parameters
        # Subtracting the kept rows leaves rounding, so the sums keep a little of their curvature.
        rest = root_of_gramian(reading.gramian - (1 - 1e-9) * own.gramian) @ to_raw
        A = np.concatenate([rest, penalty, 1e-4 / np.sqrt(self.scale) * self._prior])
        pull = (reading.score - own.score) @ to_raw - (penalty @ beta) @ penalty
        drift, (n_rounded, slack) = (reading.drift - own.drift) @ to_raw, (reading.totals - own.totals)[2:]
        return _Model(
            beta, Programme(X, y - X @ beta, w, level, A, pull), rest, drift, n_rounded, slack, width
        )

    def solve(self, beta: FloatArray, penalty: FloatArray) -> Exact:
        beta = self.on_sample(beta, penalty)
        if not self.sample.is_whole:
            return self._by_passes(beta, penalty)
        (X, _, weights), level, r = self.sample.rows, self.family.quantile, self.sample.residuals(beta)
        # A second solution, about the first, confirms it.
        programme = Programme(X, r, weights, level, penalty, -(penalty @ beta) @ penalty)
        step = programme.minimiser(self._tolerance(beta) / 10, self._metric(beta, penalty))
        converged = abs(programme.gain(step)) < 100 * self._tolerance(
            beta, int(np.count_nonzero(np.abs(r) < self.zero(beta)))
        )
        return Exact(beta, 2 * float(weights @ check_loss(r, level)), 1, converged)

    def _shrinking(self, model: _Model, step: FloatArray, is_tied: bool, enough: float) -> float:
        """The least ratio of the next width to this one that the step allows, and that is of any use."""
        if model.slack <= enough / 4 and (is_tied or not model.n_rounded):
            return 1.0
        moved = model.movement(step, self._mean_weight) / model.width
        if is_tied and moved < 1:
            return enough / (10 * model.slack)
        return 2 * moved

    def _by_passes(self, beta: FloatArray, penalty: FloatArray) -> Exact:
        metric, tol, rounding = self._metric(beta, penalty), self._tolerance(beta) / 10, self.rounding(beta)
        width = max(1.01 * self.sample.width(beta, 0.3 * self.tail, self.zero(beta)), 64 * rounding)
        is_tied = bool(np.sum(np.abs(self.sample.residuals(beta)) < self.zero(beta)) > 2 * len(beta))
        model, best, lowest = None, Exact(beta, np.inf, 0, False), np.inf
        bar, shrink, damping = np.inf, _SHRINK, 0.0
        for n_iter in range(1, self.max_iter + 1):
            loss, cost = self.family.rounded(width, _TRACE), float(np.sum((penalty @ beta) ** 2))
            reading = read_rows(self.passes, beta, metric, loss)
            rounded, deviance = reading.totals[:2]
            if deviance + cost < 2 * self.basis.weight * rounding:  # every row is fitted exactly
                return Exact(beta, deviance, n_iter, True)
            if deviance + cost < lowest:
                best, lowest = Exact(beta, deviance, self.max_iter, False), deviance + cost
            # Each step must lower the rounded loss. If one fails, it is taken again with more caution.
            if model is not None and rounded + cost - model.correction(beta, width) > bar:
                damping = max(10 * damping, _LEAST_DAMPING)
                shrink = float(np.clip(np.sqrt(width / model.width), 0.1, 0.5))
                beta, width = model.beta + model.minimiser(tol, metric, damping), model.width
                continue
            earlier, model = model, self._model(beta, reading, metric, loss, penalty)
            tol = min(tol, 1e-3 * width * self._mean_weight)  # a step must be more precise than the width
            step, enough = model.minimiser(tol, metric, 0.0), self._tolerance(beta, model.n_rounded)
            # The rows within a narrow width allow little gain, so their scores must have settled as well:
            # the next step is tiny, or the last was a full one that left them all within it.
            is_settled = model.movement(step, self._mean_weight) < 1e-3 * width + rounding
            if earlier is not None and earlier.width == width and not damping:
                is_settled |= model.n_rounded >= earlier.n_rounded
            if is_settled and abs(model.programme.gain(step)) + model.slack < enough:
                return Exact(beta, deviance, n_iter, True)
            bar = (rounded + cost - model.correction(beta, width)) * (1 + 1e-14)
            bar += self._tolerance(beta, self.basis.weight / self._mean_weight)
            if earlier is not None and width < earlier.width:  # tied rows stay within a shrinking width
                is_tied = model.n_rounded > earlier.n_rounded * np.sqrt(width / earlier.width)
                is_steady = model.n_rounded > 0.98 * earlier.n_rounded
                shrink = max(shrink**2, 1e-2 if is_steady else _SHRINK)
            if damping := damping / 4 * (damping > _LEAST_DAMPING / 100):
                step = model.minimiser(tol, metric, damping)
            ratio = max(self._shrinking(model, step, is_tied, enough), shrink, 64 * rounding / width)
            if ratio < 0.7:
                # Tied rows follow the step, whereas others leave the width and are replaced.
                drift = model.drift - is_tied * (model.rest @ step) @ model.rest
                step, width = (
                    model.minimiser(ratio * tol, metric, damping, (1 - ratio) * drift),
                    ratio * width,
                )
            beta = beta + step
        return best
