"""The guarded least-squares fit of Σ κᵢ aᵢ⊗⁴ to a cumulant Q, from a given start.

With R the squared residual and G the Gram matrix of the unit vectors aᵢ, it minimises R / det(G)^τ.
The guard τ keeps the vectors from merging, and loses its hold as R vanishes. The κᵢ are eliminated
by linear least squares. Here the aᵢ are the rows of A, and powers of G are taken entry by entry.
"""

import math
from typing import NamedTuple

import numpy as np

from .._core import FloatArray, cached_property
from ._white_data import StoredCumulants

_ROUNDING = 1e-14  # of R, which is a difference, relative to ‖Q‖²
_MAX_STEP = 1.5  # a Cayley curve may have a pole at 2


def _unit(rows: FloatArray) -> FloatArray:
    result: FloatArray = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    return result


class RankFit:
    """The best fit along independent directions, with the derivatives of R and of P = −log det G.

    `energy` is ‖Q‖². Derivatives are taken along the spheres on which the directions lie.
    """

    def __init__(self, Q: StoredCumulants, energy: float, directions: FloatArray) -> None:
        self.Q, self.energy = Q, energy
        self.A = A = _unit(directions)
        self.gram = A @ A.T
        self._squares = self.gram**2
        self._cubes = self._squares * self.gram
        self._slices = Q.contract(A)
        self._pulls = (self._slices @ A[:, :, None])[:, :, 0]  # Q(aᵢ, aᵢ, aᵢ, ·)
        marginals = np.sum(self._pulls * A, axis=1)
        self.overlap_inverse = np.linalg.inv(self._squares**2)
        self.kappa = np.linalg.solve(self._squares**2, marginals)
        self.residual = max(energy - float(self.kappa @ marginals), _ROUNDING * energy)
        self.penalty = -float(np.linalg.slogdet(self.gram)[1])

    def objective(self, guard: float) -> float:
        return float(np.log(self.residual)) + guard * self.penalty

    def _tangent(self, V: FloatArray) -> FloatArray:
        result: FloatArray = V - (V * self.A).sum(axis=1, keepdims=True) * self.A
        return result

    @cached_property
    def _gram_inverse(self) -> FloatArray:
        return np.asarray(np.linalg.inv(self.gram), np.float64)

    @cached_property
    def _dual(self) -> FloatArray:
        return self._gram_inverse @ self.A

    @cached_property
    def _residual_pulls(self) -> FloatArray:
        return self._tangent(self._pulls - (self._cubes * self.kappa) @ self.A)

    @cached_property
    def _residual_gradient(self) -> FloatArray:
        result: FloatArray = -8 * self.kappa[:, None] * self._residual_pulls
        return result

    @cached_property
    def _penalty_gradient(self) -> FloatArray:
        return 2 * (self.A - self._dual)

    def gradient(self, guard: float) -> FloatArray:
        """The gradient of R exp(τP), over exp(τP). Unlike log R, this is smooth at an exact fit."""
        return self._residual_gradient + guard * self.residual * self._penalty_gradient

    @cached_property
    def _frame(self) -> FloatArray:
        """The orthonormal rows nearest to A."""
        left, _, right = np.linalg.svd(self.A, full_matrices=False)
        result: FloatArray = left @ right
        return result

    def moved(self, V: FloatArray) -> FloatArray:
        """The directions after a step V, along a Cayley curve.

        A strong guard leaves a narrow, curved valley of rotations, which a straight step would leave.
        """
        return self.A + np.linalg.solve(np.eye(len(V)) - V @ self._frame.T / 2, V)

    def curvature(self, guard: float, V: FloatArray) -> FloatArray:
        """The Hessian of R exp(τP) along the curves of `moved`, times V, over exp(τP)."""
        A, kappa = self.A, self.kappa
        half = V @ A.T
        d_gram = half + half.T
        d_kappa = 4 * self.overlap_inverse @ ((V * self._pulls).sum(axis=1) - (self._cubes * d_gram) @ kappa)
        d_pulls = (
            3 * (self._slices @ V[:, :, None])[:, :, 0]
            - (3 * self._squares * d_gram * kappa + self._cubes * d_kappa) @ A
            - (self._cubes * kappa) @ V
        )
        of_residual = -8 * (d_kappa[:, None] * self._residual_pulls + kappa[:, None] * d_pulls)
        of_penalty = 2 * (V - self._gram_inverse @ (V - d_gram @ self._dual))
        gradient = self.gradient(guard)
        return self._tangent(
            of_residual
            + (gradient @ V.T @ self._frame + self._frame @ V.T @ gradient) / 2
            + guard * self.residual * of_penalty
            + guard * np.vdot(self._penalty_gradient, V) * gradient
            + guard * np.vdot(self._residual_gradient, V) * self._penalty_gradient
        )

    @cached_property
    def _stiffness(self) -> FloatArray:
        """Roughly the curvature of R as one direction turns, shape (k, 1)."""
        misfit = np.sqrt(self.residual) / self.Q.size**2
        result: FloatArray = 8 * (np.abs(self.kappa[:, None]) + 2 * misfit) ** 2
        return result

    def precondition(self, guard: float, V: FloatArray) -> FloatArray:
        """Roughly the inverse Hessian times V.

        For orthogonal directions, P couples only the turn of aᵢ towards aⱼ with that of aⱼ towards aᵢ.
        """
        own, coupling = self._stiffness, 2 * guard * self.residual
        turns = V @ self._frame.T
        solved = (own.T * turns + coupling * (turns - turns.T)) / (own * own.T + coupling * (own + own.T))
        return self._tangent(V / own + (solved - turns / own) @ self._frame)


class Descent(NamedTuple):
    fit: RankFit
    converged: bool
    n_iter: int


def are_independent(directions: FloatArray) -> bool:
    return bool(np.linalg.svd(_unit(directions), compute_uv=False)[-1] > 1e-6)


def _newton_step(fit: RankFit, guard: float, radius: float) -> tuple[FloatArray, float]:
    """Steihaug's truncated conjugate gradients: a step, and its length in the preconditioner's metric."""
    remainder = -fit.gradient(guard)
    step, search = np.zeros_like(remainder), fit.precondition(guard, remainder)
    size = float(np.vdot(remainder, search))
    enough = max(size, 0) * float(np.clip(np.abs(search).max(), 1e-6, 1e-2))
    search_search, search_step, step_step = size, 0.0, 0.0  # inner products in that metric
    for _ in range(2 * step.size):
        if size <= enough:
            break
        bent = fit.curvature(guard, search)
        bend = float(np.vdot(search, bent))
        room = max(radius**2 - step_step, 0)
        to_edge = (math.sqrt(search_step**2 + search_search * room) - search_step) / search_search
        if size >= to_edge * bend:
            return step + to_edge * search, radius
        advance = size / bend
        step, remainder = step + advance * search, remainder - advance * bent
        step_step += advance * (2 * search_step + advance * search_search)
        downhill = fit.precondition(guard, remainder)
        previous, size = size, float(np.vdot(remainder, downhill))
        kept = size / previous
        search = downhill + kept * search
        search_step = kept * (search_step + advance * search_search)
        search_search = size + kept**2 * search_search
    return step, math.sqrt(step_step)


def descend(fit: RankFit, guard: float, tol: float, max_iter: int) -> Descent:
    """Newton's method in a trust region, until a full step turns no direction by more than `tol`."""
    radius = math.sqrt(fit.residual)
    rounding = 10 * _ROUNDING * fit.energy  # smaller gains cannot be measured, so are trusted
    for n_iter in range(1, max_iter + 1):
        step, length = _newton_step(fit, guard, radius)
        if length < radius and np.linalg.norm(step, axis=1).max() <= tol:
            return Descent(fit, True, n_iter)
        agreement = 0.0
        if np.linalg.norm(step, 2) < _MAX_STEP and are_independent(directions := fit.moved(step)):
            trial = RankFit(fit.Q, fit.energy, directions)
            promised = -float(np.vdot(step, fit.gradient(guard) + fit.curvature(guard, step) / 2))
            gained = fit.residual - trial.residual * math.exp(guard * (trial.penalty - fit.penalty))
            agreement = (gained + rounding) / (abs(promised) + rounding)
            if agreement > 0.1:
                fit = trial
        if agreement < 0.25:
            radius = length / 3
        elif agreement > 0.75:
            radius = max(radius, 2 * length)
        if radius**2 < _ROUNDING * rounding:
            return Descent(fit, False, n_iter)
    return Descent(fit, False, max_iter)
