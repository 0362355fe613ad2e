"""Penalised least squares on a small factor, and the choice of its penalties."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve, cholesky, solve_triangular
from scipy.optimize import brentq, minimize

from .._core import FloatArray
from ..stream._factor import triangular
from ._basis import Basis
from ._formula import KernelTerm

# log λ stays this close to the log of its block's mean curvature.
_LOWEST, _HIGHEST = -25.0, 20.0


class Criterion(NamedTuple):
    """What `choose` minimises. REML profiles the scale out where it is None."""

    name: str
    n_samples: int
    scale: float | None = None
    tilt: FloatArray | None = None  # adds tiltᵀγ, which stands for the curvature's dependence on β


class Quadratic:
    """The deviance as rest + ‖f − R β‖², with the unpenalised coefficients eliminated; γ are the others."""

    def __init__(
        self, basis: Basis, R: FloatArray, f: FloatArray, rest: float = 0.0, least_rest: float = 0.0
    ) -> None:
        self.basis, self._u = basis, basis.n_unpenalised
        self._factor = triangular(np.column_stack([R, f]), np.pad(basis.safeguard, [(0, 0), (0, 1)]))
        u = self._u
        self._R, self._f = self._factor[u:-1, u:-1], self._factor[u:-1, -1]
        self._rest = max(rest + self._factor[-1, -1] ** 2, least_rest)
        self._curvature = self._R.T @ self._R
        self._blocks = [slice(block.start - u, block.stop - u) for block in basis.blocks]
        # A smooth that the data do not see at all still needs some scale for its penalty.
        self._centres = np.log(
            [
                self._curvature.diagonal()[block].mean() + 1e-16 * np.mean(R[:, whole] ** 2) or 1.0
                for block, whole in zip(self._blocks, basis.blocks, strict=True)
            ]
        )

    def log_bounds(self, index: int) -> tuple[float, float]:
        return self._centres[index] + _LOWEST, self._centres[index] + _HIGHEST

    def solve(self, lambdas: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The minimiser of the penalised deviance, and a triangular factor of its Hessian G + S."""
        u, factor = self._u, self._factor.copy()
        roots = np.sqrt(self.basis.penalty(lambdas)[u:])
        factor[u:, u:] = triangular(factor[u:, u:], np.pad(np.diag(roots), [(0, 0), (0, 1)]))
        return solve_triangular(factor[:-1, :-1], factor[:-1, -1]), factor[:-1, :-1]

    def _per_block(self, values: FloatArray) -> FloatArray:
        return np.array([values[block].sum() for block in self._blocks])

    def _objective(self, log_lambdas: FloatArray, criterion: Criterion) -> tuple[float, FloatArray]:
        """The criterion, scaled like a negative log-likelihood, and its gradient in log λ."""
        penalty = self.basis.penalty(np.exp(log_lambdas))[self._u :]
        root = cholesky(self._curvature + np.diag(penalty), check_finite=False)
        inverse = cho_solve((root, False), np.eye(len(root)), check_finite=False)
        gamma = cho_solve((root, False), self._f @ self._R, check_finite=False)
        pull, shrinkage = penalty * gamma, penalty * inverse.diagonal()  # dγ/d log λⱼ = −inverse @ pullⱼ
        misfit, n = float(np.sum((self._f - self._R @ gamma) ** 2)), criterion.n_samples
        rest = max(self._rest, 1e-28 * float(self._factor[:, -1] @ self._factor[:, -1]), 1e-300)

        if criterion.name == "gcv":
            dof = max(n - self._u - len(gamma) + shrinkage.sum(), 1e-8)
            d_misfit, d_dof = 2 * pull * (inverse @ pull), shrinkage - penalty * (inverse**2 @ penalty)
            value = n / 2 * np.log1p(misfit / rest) - n * np.log(dof / n)
            return float(value), self._per_block(n / 2 * d_misfit / (rest + misfit) - n * d_dof / dof)

        penalised = misfit + pull @ gamma
        if criterion.scale is None:
            dof = max(n - self._u, 1)
            value, scale = dof / 2 * np.log1p(penalised / rest), (rest + penalised) / dof
        else:
            value, scale = penalised / (2 * criterion.scale), criterion.scale
        value += np.sum(np.log(root.diagonal()) - np.log(penalty) / 2)
        gradient = (pull * gamma / scale + shrinkage - 1) / 2
        if criterion.tilt is not None:
            value += criterion.tilt @ gamma
            gradient -= pull * (inverse @ criterion.tilt)
        return float(value), self._per_block(gradient)

    def _minimise(
        self, lambdas: FloatArray, free: list[int], criterion: Criterion, search: bool
    ) -> FloatArray:
        logs = np.log(lambdas)

        def objective(values: FloatArray) -> tuple[float, FloatArray]:
            logs[free] = values
            value, gradient = self._objective(logs, criterion)
            return value, gradient[free]

        bounds = np.array([self.log_bounds(index) for index in free])
        start = np.clip(logs[free], *bounds.T)
        # The criteria have plateaus and may have several minima. GCV's plateau at λ = 0 traps a warm start.
        if search or criterion.name == "gcv":
            start = min(
                [start, *(self._centres[free] + step for step in range(-21, 10, 3))],
                key=lambda point: objective(point)[0],
            )
        options = {"gtol": 1e-5, "ftol": 1e-15}
        logs[free] = minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x  # type: ignore[call-overload]
        return np.exp(logs)

    def choose(self, criterion: Criterion, previous: FloatArray | None = None) -> FloatArray:
        """Each smooth's λ: as given, from its radius, or by the criterion."""
        terms = self.basis.design.formula.smooths
        lambdas = np.exp(self._centres) if previous is None else previous.copy()
        for index, term in enumerate(terms):
            if term.penalty is not None:
                lambdas[index] = term.penalty or np.exp(self.log_bounds(index)[0])
        free = estimated_terms(self.basis)
        for turn in range(20):
            before = lambdas
            if free:
                lambdas = self._minimise(lambdas, free, criterion, search=previous is None and turn == 0)
            lambdas = match_radii(self, lambdas, lambda values: self.solve(values)[0])
            if len(radii(self.basis)) + bool(free) < 2 or np.allclose(lambdas, before, rtol=1e-7, atol=0):
                break
        return lambdas

    def tilt(self, root: FloatArray, changes: FloatArray, slopes: FloatArray) -> FloatArray:
        """The least c, in the Hessian's metric, with cᵀ(dγ/d log λⱼ) = slopesⱼ for the given changes of β."""
        u = self._u
        directions = root[u:, u:] @ changes[u:]
        lengths = np.linalg.norm(directions, axis=0) + 1e-300
        result: FloatArray = (
            np.linalg.lstsq((directions / lengths).T, slopes / lengths, rcond=1e-6)[0] @ root[u:, u:]
        )
        return result


def radii(basis: Basis) -> dict[int, float]:
    terms = enumerate(basis.design.formula.smooths)
    return {
        index: term.radius
        for index, term in terms
        if isinstance(term, KernelTerm) and term.radius is not None
    }


def estimated_terms(basis: Basis) -> list[int]:
    terms = enumerate(basis.design.formula.smooths)
    return [index for index, term in terms if term.penalty is None and index not in radii(basis)]


def match_radii(
    quadratic: Quadratic, lambdas: FloatArray, solve: Callable[[FloatArray], FloatArray], tol: float = 1e-10
) -> FloatArray:
    """Set the λ of each constrained term, in turn, to its Lagrange multiplier. The norm falls as λ grows."""
    lambdas = lambdas.copy()
    for index, radius in radii(quadratic.basis).items():

        def excess(log_lambda: float, index: int = index, radius: float = radius) -> float:
            lambdas[index] = np.exp(log_lambda)
            return float(
                np.log(np.linalg.norm(solve(lambdas)[quadratic.basis.blocks[index]]) / radius + 1e-300)
            )

        lowest = quadratic.log_bounds(index)[0]
        low = high = max(float(np.log(lambdas[index])), lowest)
        if excess(high) > 0:
            while excess(high := high + 3) > 0:
                low = high
        else:
            while low > lowest and excess(low := max(low - 3, lowest)) <= 0:
                high = low
        lambdas[index] = np.exp(low if low == high else brentq(excess, low, high, xtol=tol))
    return lambdas
