"""The check loss of rows in memory beside a quadratic, by Mehrotra's primal-dual interior-point method."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve

from ..._core import FloatArray
from ..._moments import inverse_of_triangle, triangular

_MOST_STEPS = 200


def check_loss(residuals: FloatArray, level: float) -> FloatArray:
    result: FloatArray = residuals * (level - (residuals < 0))
    return result


def _longest_step(values: FloatArray, changes: FloatArray) -> float:
    return 1 / max(1.0, -float(np.min(changes / values)))


def _root(hessian: FloatArray) -> FloatArray:
    """Where the minimum is not unique the Hessian becomes singular, so its diagonal is raised."""
    for lift in 1e-15, 1e-12, 1e-9:
        try:
            return np.asarray(np.linalg.cholesky(hessian + np.diag(lift * hessian.diagonal() + 1e-300)).T)
        except np.linalg.LinAlgError:
            continue
    return np.diag(np.sqrt(hessian.diagonal()))


class Programme(NamedTuple):
    """Σ w ρ(r − X δ) + ½ ‖A δ‖² − pullᵀδ."""

    X: FloatArray
    residuals: FloatArray
    weights: FloatArray
    level: float
    A: FloatArray
    pull: FloatArray

    def gain(self, step: FloatArray) -> float:
        """The fall from δ = 0. A residual that keeps its sign drops out, however large it is."""
        moves = self.X @ step
        near = np.clip(self.residuals, -np.abs(moves), np.abs(moves))
        falls = check_loss(near, self.level) - check_loss(near - moves, self.level)
        return float(self.weights @ falls + self.pull @ step - np.sum((self.A @ step) ** 2) / 2)

    def minimiser(self, tol: float, metric: FloatArray) -> FloatArray:
        """To a duality gap of `tol`. `metric` is a triangular factor that resembles the Hessian's."""
        back = inverse_of_triangle(metric)
        white = self._replace(X=(back.T @ self.X.T).T, A=triangular(self.A @ back), pull=self.pull @ back)
        result: FloatArray = back @ white._follow_path(tol)
        return result

    def _direction(
        self, state: FloatArray, products: FloatArray, lacks: tuple[FloatArray, ...], root: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """The changes of δ and of the state that change (u z, v a) by `products`."""
        (u, v, z, a), (primal, dual, curvature) = state, lacks
        wanted = primal - products[0] / z + products[1] / a
        step = cho_solve((root, False), dual + (curvature * wanted) @ self.X, check_finite=False)
        d_a = curvature * (wanted - self.X @ step)
        return step, np.array([(products[0] + u * d_a) / z, (products[1] - v * d_a) / a, -d_a, d_a])

    def _follow_path(self, tol: float) -> FloatArray:
        """r − X δ = u − v with u, v ≥ 0. Their multipliers are z and a = w − z, and the score is τ w − z."""
        X, r, w, level, A, pull = self
        slack = w @ np.abs(r) / w.sum() + tol / w.sum()
        state = np.array([np.maximum(r, 0) + slack, np.maximum(-r, 0) + slack, level * w, (1 - level) * w])
        delta, square, infeasible = np.zeros(len(pull)), A.T @ A, 1.0
        for _ in range(_MOST_STEPS):
            (u, v, z, a), products = state, state[:2] * state[2:]
            if (gap := products.sum()) < tol * (1 if infeasible < 1e-10 else 1e-6):
                break
            curvature = 1 / (u / z + v / a)
            scaled = X * np.sqrt(curvature)[:, None]
            lacks = r - X @ delta - u + v, (level * w - z) @ X + pull - square @ delta, curvature
            root = _root(scaled.T @ scaled + square)
            affine = self._direction(state, -products, lacks, root)[1]
            reach = _longest_step(state, affine)
            reached = state + reach * affine
            target = (np.vdot(reached[:2], reached[2:]) / gap) ** 3 * gap / (2 * w.sum()) * w
            # After a short step the second-order term is far too large.
            bend = affine[:2] * affine[2:] * min(1.0, 10 * reach)
            step, change = self._direction(state, target - products - bend, lacks, root)
            share = 0.995 * _longest_step(state, change)
            delta, state, infeasible = delta + share * step, state + share * change, infeasible * (1 - share)
        return delta
