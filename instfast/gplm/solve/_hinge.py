"""The support vector machine with unpenalised terms, by Mehrotra's primal-dual interior-point method.

It minimises ½ βᵀSβ + Σ w ξ subject to y η + ξ − 1 = s, with s, ξ ≥ 0 and multipliers α and w − α. A step
is one weighted Gramian, so the time is linear in the rows; a few vectors of that length are kept.
"""

import operator
from functools import partial

import numpy as np
from scipy.linalg import cho_solve

from ..._core import FloatArray
from ..._moments import triangular
from .._rows import ModelRows
from ..families._classes import Classes
from ._newton import Estimate
from ._passes import GramianPasses
from ._smoothing import Quadratic, match_radii, radii

_TOL = 1e-10


def _longest_step(values: FloatArray, changes: FloatArray) -> float:
    return 1 / max(1.0, float(np.max(-changes / values)))


def _signs_and_weights(family: Classes, rows: ModelRows, _: int) -> list[tuple[FloatArray, FloatArray]]:
    return [
        (
            family.signs(np.asarray(batch.y)),
            np.ones(len(batch.X)) if batch.weight is None else batch.weight.astype(np.float64),
        )
        for batch in rows
    ]


class HingeSolver:
    def __init__(self, passes: GramianPasses, family: Classes, max_iter: int) -> None:
        self.passes, self.family, self.max_iter = passes, family, max_iter
        parts = passes.rows.reduce(partial(_signs_and_weights, family), operator.add, 1)
        y, weight = map(np.concatenate, zip(*parts, strict=True))
        self.kept = weight > 0
        self.y, self.weight = y[self.kept], weight[self.kept]

    def _on_all_rows(self, values: FloatArray) -> FloatArray:
        result = np.zeros(len(self.kept))
        result[self.kept] = values
        return result

    def _margins(self, beta: FloatArray, *, with_offset: bool) -> FloatArray:
        result: FloatArray = self.y * self.passes.predictor(beta, with_offset=with_offset)[self.kept]
        return result

    def _direction(
        self,
        state: FloatArray,
        products: FloatArray,
        residual: FloatArray,
        root: FloatArray,
        pull: FloatArray,
    ) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Changes of β, of the margins and of the state, which change (s α, ξ ν) by `products`."""
        slack, excess, alpha, nu = state
        curvature = 1 / (slack / alpha + excess / nu)
        wanted = products[0] / alpha - products[1] / nu - residual
        score = self.passes.transposed(self._on_all_rows(self.y * (alpha + curvature * wanted)))
        d_beta = cho_solve((root, False), score - pull)
        d_margins = self._margins(d_beta, with_offset=False)
        d_alpha = curvature * (wanted - d_margins)
        d_slack, d_excess = (products[0] - slack * d_alpha) / alpha, (products[1] + excess * d_alpha) / nu
        return d_beta, d_margins, np.array([d_slack, d_excess, d_alpha, -d_alpha])

    def solve(self, lambdas: FloatArray) -> Estimate:
        basis, weight = self.passes.basis, self.weight
        penalty = basis.penalty_rows(lambdas)
        beta = np.zeros(penalty.shape[1])
        margins = self._margins(beta, with_offset=True)
        excess = np.maximum(1 - margins, 0) + 1
        state = np.array([margins + excess - 1, excess, weight / 2, weight / 2])  # s, ξ, α and ν = w − α
        infeasible, n_iter = 1.0, 0  # what remains of the first dual residual

        while True:
            products = state[:2] * state[2:]
            loss = float(weight @ np.maximum(1 - margins, 0))
            gap = products.sum() / (loss + np.sum((penalty @ beta) ** 2) / 2 + 1e-3 * weight.mean())
            converged = gap < _TOL and infeasible < _TOL
            if converged or n_iter == self.max_iter:
                break
            n_iter += 1
            curvature = 1 / np.sum(state[:2] / state[2:], axis=0)
            root = triangular(
                self.passes.weighted_root(self._on_all_rows(curvature)), penalty, 1e-7 * basis.R
            )
            shared = (margins + state[1] - 1 - state[0], root, penalty @ beta @ penalty)

            affine = self._direction(state, -products, *shared)[2]
            reached = state + _longest_step(state, affine) * affine
            centring = (np.sum(reached[:2] * reached[2:]) / products.sum()) ** 3
            target = centring * products.sum() * weight / (2 * weight.sum())
            d_beta, d_margins, d_state = self._direction(
                state, target - products - affine[:2] * affine[2:], *shared
            )
            step = 0.995 * _longest_step(state, d_state)
            beta, margins, state = beta + step * d_beta, margins + step * d_margins, state + step * d_state
            infeasible *= 1 - step
        unknown = np.empty((0, len(beta)))  # the hinge has no curvature
        return Estimate(
            self.family, beta, lambdas, unknown, unknown, 0.0, 2 * loss, np.nan, n_iter, bool(converged)
        )


def fit_hinge(passes: GramianPasses, family: Classes, lambdas: FloatArray, max_iter: int) -> Estimate:
    """At these penalties, except that those of constrained terms are matched to their radii."""
    basis = passes.basis
    solver, quadratic = HingeSolver(passes, family, max_iter), Quadratic(basis, basis.R, basis.response)
    for _ in range(20):
        before = lambdas
        lambdas = match_radii(quadratic, lambdas, lambda values: solver.solve(values).beta, 1e-6)
        if len(radii(basis)) < 2 or np.allclose(lambdas, before, rtol=1e-4, atol=0):
            break
    return solver.solve(lambdas)
