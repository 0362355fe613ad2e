"""Penalised least squares on a small factor, and the choice of its penalties."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import brentq

from ..._core import FloatArray
from ..._moments import triangular, updated
from ._basis import Basis
from ._criterion import Criterion, Landscape, Penalised, Point

# log λ stays this close to the log of its block's typical curvature.
_LOWEST, _HIGHEST = -25.0, 20.0

Reach = Callable[[Landscape, FloatArray], Point]  # how far to look: one of Landscape's searches


class Quadratic:
    """The deviance as rest + ‖f − R β‖², with the unpenalised coefficients eliminated; γ are the others.

    The search for each log λ goes down at least to `lowest`. It saves time to say if R ends with a triangle.
    """

    def __init__(
        self,
        basis: Basis,
        R: FloatArray,
        f: FloatArray,
        rest: float = 0.0,
        least_rest: float = 0.0,
        lowest: float = np.inf,
        *,
        ends_triangular: bool = False,
    ) -> None:
        self.basis, self._u = basis, basis.n_unpenalised
        rows, size = np.column_stack([R, f]), R.shape[1]
        rows, upper = np.split(rows, [len(rows) - size * ends_triangular])
        safeguard = np.c_[basis.safeguard, np.zeros(len(basis.safeguard))]
        is_factor = len(rows) == size + 1 and not np.tril(rows, -1).any()  # as the basis's own is
        self._factor = updated(rows, safeguard) if is_factor else triangular(rows, safeguard)
        if ends_triangular:
            self._factor = updated(self._factor, upper, is_upper=True)
        u = self._u
        diagonals = basis.diagonals[:, u:]
        rounding = max(1e-28 * float(self._factor[:, -1] @ self._factor[:, -1]), 1e-300)
        rest = max(rest + self._factor[-1, -1] ** 2, least_rest, rounding)
        self._problem = Penalised(self._factor[u:-1, u:-1], self._factor[u:-1, -1], rest, diagonals, u)
        # A smooth that the data do not see at all still needs some scale for its penalty.
        curvatures, sizes = np.sum(self._problem.R**2, axis=0), np.mean(R**2, axis=0)[u:]
        self._centres = np.empty(len(diagonals))
        is_spanned = np.array([basis.part_of(index).is_spanned for index in range(len(diagonals))], bool)
        for index, diagonal in enumerate(diagonals):
            own, middle = diagonal > 0, basis.part_of(index).term.typical
            typical = middle(curvatures[own] / diagonal[own]) + 1e-16 * middle(sizes[own] / diagonal[own])
            if is_spanned[index]:  # a small penalty would let it fit rounding
                typical = len(R) * middle(sizes[own] / diagonal[own]) * np.exp(_HIGHEST)
            self._centres[index] = np.log(typical or 1.0)
        self.log_bounds: FloatArray = self._centres[:, None] + [_LOWEST, _HIGHEST]
        self.log_bounds[:, 0] = np.minimum(self.log_bounds[:, 0], lowest)
        self.log_bounds[is_spanned] = self._centres[is_spanned, None] + [0, 1]

    def solve(self, lambdas: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The minimiser of the penalised deviance, and a triangular factor of its Hessian G + S."""
        u, factor = self._u, self._factor.copy()
        roots = np.sqrt(self.basis.penalty(lambdas)[u:])
        factor[u:, u:] = updated(factor[u:, u:], np.diag(np.append(roots, 0)), is_upper=True)
        return solve_triangular(factor[:-1, :-1], factor[:-1, -1]), factor[:-1, :-1]

    def landscape(self, criterion: Criterion) -> Landscape:
        return Landscape(self._problem, criterion, estimated_terms(self.basis), self.log_bounds)

    def _first_guess(self, landscape: Landscape, logs: FloatArray) -> FloatArray:
        """The best of some penalties that shrink every smooth alike."""
        is_free = np.isin(range(len(logs)), landscape.free)
        guesses = [np.where(is_free, self._centres + step, logs) for step in range(-21, 10, 3)]
        return min(guesses, key=lambda guess: landscape.at(guess).value)

    def choose(self, criterion: Criterion, previous: FloatArray | None, reach: Reach | None) -> FloatArray:
        """Each λ: as given, from its radius, or by the criterion."""
        landscape = self.landscape(criterion)
        lambdas = np.exp(self._centres) if previous is None else previous.copy()
        for index, (_, given) in enumerate(self.basis.penalties):
            if given is not None:
                lambdas[index] = given or np.exp(self.log_bounds[index, 0])
        free = landscape.free if reach else []
        if free and previous is None:
            lambdas[free] = np.exp(self._first_guess(landscape, np.log(lambdas))[free])
        for _ in range(20):
            before = lambdas.copy()
            if free and reach:
                lambdas[free] = np.exp(reach(landscape, np.log(lambdas)).logs[free])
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
    found = {index: basis.part_of(index).term.constraint for index in range(len(basis.penalties))}
    return {index: radius for index, radius in found.items() if radius is not None}


def estimated_terms(basis: Basis) -> list[int]:
    constrained = radii(basis)
    return [i for i, penalty in enumerate(basis.penalties) if penalty.given is None and i not in constrained]


def match_radii(
    quadratic: Quadratic, lambdas: FloatArray, solve: Callable[[FloatArray], FloatArray], tol: float = 1e-10
) -> FloatArray:
    """Set the λ of each constrained term, in turn, to its Lagrange multiplier. The norm falls as λ grows."""
    lambdas = lambdas.copy()
    for index, radius in radii(quadratic.basis).items():

        def excess(log_lambda: float, index: int = index, radius: float = radius) -> float:
            lambdas[index] = np.exp(log_lambda)
            return float(
                np.log(np.linalg.norm(solve(lambdas)[quadratic.basis.part_of(index).block]) / radius + 1e-300)
            )

        lowest = quadratic.log_bounds[index, 0]
        low = high = max(float(np.log(lambdas[index])), lowest)
        if excess(high) > 0:
            while excess(high := high + 3) > 0:
                low = high
        else:
            while low > lowest and excess(low := max(low - 3, lowest)) <= 0:
                high = low
        lambdas[index] = np.exp(low if low == high else brentq(excess, low, high, xtol=tol))
    return lambdas
