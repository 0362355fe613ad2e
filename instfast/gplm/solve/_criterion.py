"""REML and GCV of a quadratic model as functions of log λ, and the search for their least minimum.

Both have plateaus, where a gradient says nothing, and may have several minima. Along one λ they are known in
closed form, so each local search ends with a look along the whole range of every λ.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import solve_triangular
from scipy.linalg.lapack import dtpqrt, dtrtri
from scipy.optimize import minimize

from ..._core import FloatArray
from ..._moments import triangular

_GRID_POINTS = 91
_GAIN = 1e-5  # the least fall of the criterion that is worth a new search
_RIVAL_MARGIN = 2.0  # a valley along one λ that is this close may be lower once the other λ follow
_OVERLAP = 0.3


class Criterion(NamedTuple):
    """What is minimised. REML profiles the scale out where it is None."""

    name: str
    n_samples: int
    scale: float | None = None
    tilt: FloatArray | None = None  # adds tiltᵀγ, which stands for the curvature's dependence on β


class Penalised(NamedTuple):
    """rest + ‖f − R γ‖² + Σ λⱼ diagonals[j] · γ², for triangular R, with `n_eliminated` others gone."""

    R: FloatArray
    f: FloatArray
    rest: float
    diagonals: FloatArray
    n_eliminated: int


class Point(NamedTuple):
    logs: FloatArray
    value: float
    penalty: FloatArray  # the diagonal of S
    inverse: FloatArray  # of RᵀR + S
    half: FloatArray  # inverse = half halfᵀ
    gamma: FloatArray
    misfit: float
    volume: float  # ½ log|RᵀR + S| − ½ log|S|

    @property
    def shrinkage(self) -> FloatArray:
        """The part of each coefficient's degree of freedom that the penalties remove."""
        result: FloatArray = self.penalty * self.inverse.diagonal()
        return result


class Profile(NamedTuple):
    """Along a grid over one log λ."""

    grid: FloatArray
    values: FloatArray
    shrinkage: FloatArray  # the degrees of freedom that all the penalties remove
    gammas: FloatArray

    def beyond_a_ridge(self, start: float) -> NDArray[np.bool_]:
        """The places from `start` on, either way, at which the criterion has risen and then fallen again."""
        here, result = int(np.argmin(np.abs(self.grid - start))), np.zeros(len(self.grid), dtype=bool)
        for side in (slice(here, None), slice(here, None, -1)):
            values = self.values[side]
            risen = np.logical_or.accumulate(values > np.minimum.accumulate(values) + _GAIN)
            highest = np.maximum.accumulate(np.where(risen, values, -np.inf))
            result[side] = np.logical_or.accumulate(values < highest - _GAIN)
        return result


def moved(logs: FloatArray, indices: Any, values: Any) -> FloatArray:
    logs = logs.copy()
    logs[indices] = values
    return logs


class Landscape:
    """The criterion over those log λ that are `free`, each between its row of `bounds`."""

    def __init__(self, problem: Penalised, criterion: Criterion, free: list[int], bounds: FloatArray) -> None:
        self.problem, self.criterion, self.free, self.bounds = problem, criterion, free, bounds
        self._tilt = np.zeros(len(problem.f)) if criterion.tilt is None else criterion.tilt
        self._supports = problem.diagonals > 0

    def _residual_freedom(self, shrinkage: Any) -> Any:
        size = self.problem.n_eliminated + len(self.problem.f)
        return np.maximum(self.criterion.n_samples - size + shrinkage, 1e-8)

    def _value(self, misfit: Any, cost: Any, volume: Any, shrinkage: Any, tilted: Any) -> Any:
        """Scaled like a negative log-likelihood. `misfit` is ‖f − R γ‖², `cost` γᵀSγ and `tilted` tiltᵀγ."""
        (name, n, scale, _), rest = self.criterion, self.problem.rest
        if name == "gcv":
            return n / 2 * np.log1p(misfit / rest) - n * np.log(self._residual_freedom(shrinkage) / n)
        if scale is None:
            return max(n - self.problem.n_eliminated, 1) / 2 * np.log1p((misfit + cost) / rest) + volume
        return (misfit + cost) / (2 * scale) + volume + tilted

    def at(self, logs: FloatArray) -> Point:
        R, f = self.problem[:2]
        penalty, size = np.exp(logs) @ self.problem.diagonals, len(f)
        above, below = np.zeros((2, size + 1, size + 1))
        above[:-1, :-1], above[:-1, -1], below[:-1, :-1] = R, f, np.diag(np.sqrt(penalty))
        factor = dtpqrt(size + 1, min(size, 32), above, below)[0]
        half = dtrtri(factor[:-1, :-1])[0]
        gamma, inverse = (
            solve_triangular(factor[:-1, :-1], factor[:-1, -1], check_finite=False),
            half @ half.T,
        )
        misfit = float(np.sum((f - R @ gamma) ** 2))
        volume = float(np.sum(np.log(np.abs(factor.diagonal()[:-1]) / np.sqrt(penalty))))
        value = self._value(
            misfit, penalty @ gamma**2, volume, penalty @ inverse.diagonal(), self._tilt @ gamma
        )
        return Point(logs, float(value), penalty, inverse, half, gamma, misfit, volume)

    def _gradient(self, point: Point) -> FloatArray:
        (name, n, scale, _), (_, _, penalty, inverse, _, gamma, misfit, _) = self.criterion, point
        pull, shrinkage = penalty * gamma, penalty * inverse.diagonal()  # dγ/d log penaltyᵢ = −inverseᵢ pullᵢ
        if name == "gcv":
            d_misfit, d_dof = 2 * pull * (inverse @ pull), shrinkage - penalty * (inverse**2 @ penalty)
            dof = self._residual_freedom(shrinkage.sum())
            slopes = n / 2 * d_misfit / (self.problem.rest + misfit) - n * d_dof / dof
        else:
            if scale is None:
                scale = float(self.problem.rest + misfit + pull @ gamma) / max(
                    n - self.problem.n_eliminated, 1
                )
            slopes = (pull * gamma / scale + shrinkage - 1) / 2 - pull * (inverse @ self._tilt)
        shares = np.exp(point.logs[self.free, None]) * self.problem.diagonals[self.free] / penalty
        result: FloatArray = shares @ slopes
        return result

    def descend(self, logs: FloatArray) -> Point:
        """The nearest minimum."""
        last = self.at(moved(logs, self.free, np.clip(logs[self.free], *self.bounds[self.free].T)))

        def visit(values: FloatArray) -> Point:
            nonlocal last
            if not np.array_equal(values, last.logs[self.free]):
                last = self.at(moved(logs, self.free, values))
            return last

        def objective(values: FloatArray) -> tuple[float, FloatArray]:
            return visit(values).value, self._gradient(visit(values))

        settings: dict[str, Any] = {
            "bounds": self.bounds[self.free],
            "options": {"gtol": 1e-5, "ftol": 1e-15},
        }
        return visit(minimize(objective, last.logs[self.free], jac=True, method="L-BFGS-B", **settings).x)

    def along(self, point: Point, index: int) -> Profile:
        """The criterion over the whole range of one λ.

        The columns of Z move its block along directions that are orthonormal in its penalty, with the other
        coefficients following at least cost, and are orthogonal in the Hessian. Without that penalty their
        curvatures are m, so a change from λ to λ′ adds Z diag(1 / (m + λ′) − 1 / (m + λ)) Zᵀ to the inverse.
        """
        (R, f, _, diagonals, _), block, now = self.problem, self._supports[index], np.exp(point.logs[index])
        grid, own = (
            np.linspace(self.bounds[index, 0], self.bounds[index, 1], _GRID_POINTS),
            diagonals[index, block],
        )
        others = moved(np.exp(point.logs), index, 0) @ diagonals
        # The inverse itself may be singular to rounding.
        basis, upper = np.linalg.qr(point.half[block].T * np.sqrt(own))
        Z = solve_triangular(upper, (point.half @ basis).T, check_finite=False).T
        _, roots, turn = np.linalg.svd(triangular(R @ Z, np.sqrt(others)[:, None] * Z))
        Z, m, lambdas = Z @ turn.T, roots**2, np.exp(grid)[:, None]
        seen = R @ Z
        change = 1 / (m + lambdas) - 1 / (m + now)
        steps = change * (f @ seen)
        gammas = point.gamma + steps @ Z.T
        shrinkage = point.shrinkage.sum() - change @ np.sum(seen**2, axis=0)
        shared = others[block] / own  # the other penalties of a tensor product
        volumes = np.log1p(m / np.r_[lambdas, [[now]]]).sum(axis=1) - np.log1p(
            shared / np.r_[lambdas, [[now]]]
        ).sum(axis=1)
        values = self._value(
            np.sum((f - R @ point.gamma - steps @ seen.T) ** 2, axis=1),
            gammas**2 @ others + lambdas[:, 0] * np.sum((f @ seen / (m + lambdas)) ** 2, axis=1),
            point.volume + (volumes[:-1] - volumes[-1]) / 2,
            shrinkage,
            gammas @ self._tilt,
        )
        return Profile(grid, values, shrinkage, gammas)

    def _leap(self, point: Point, indices: list[int], *, over_ridges: bool = True) -> Point:
        """Take each of these λ in turn to the best place on its range."""
        for index in indices:
            profile = self.along(point, index)
            values = np.where(
                over_ridges | ~profile.beyond_a_ridge(point.logs[index]), profile.values, np.inf
            )
            if values.min() < point.value - _GAIN:
                trial = self.at(moved(point.logs, index, profile.grid[np.argmin(values)]))
                point = min(point, trial, key=lambda candidate: candidate.value)
        return point

    def search(self, logs: FloatArray, *, over_ridges: bool = True) -> Point:
        """A minimum that no change of one λ improves. Even short of a ridge, that leaves a plateau."""
        point = self.descend(logs)
        while (leapt := self._leap(point, self.free, over_ridges=over_ridges)).value < point.value - _GAIN:
            point = min(leapt, self.descend(leapt.logs), key=lambda candidate: candidate.value)
        return point

    def _overlapping(self, index: int) -> list[int]:
        """The other free smooths whose columns are so like this one's that they could take its place."""
        R, blocks = self.problem.R / (np.abs(self.problem.R).max() or 1), self._supports

        def product(first: int, second: int) -> float:
            return float(np.linalg.norm(R[:, blocks[first]].T @ R[:, blocks[second]]))

        return [
            other
            for other in self.free
            if other != index
            and product(index, other) ** 2 > _OVERLAP * product(index, index) * product(other, other)
        ]

    def _other_starts(self, point: Point) -> Iterator[FloatArray]:
        for index in self.free:
            profile = self.along(point, index)
            grid, beyond = profile.grid, profile.beyond_a_ridge(point.logs[index])
            for side in grid < point.logs[index], grid > point.logs[index]:
                values = np.where(beyond & side, profile.values, np.inf)
                if values.min() < point.value + _RIVAL_MARGIN:
                    yield moved(point.logs, index, grid[np.argmin(values)])
            if others := self._overlapping(index):
                yield self._leap(self.at(moved(point.logs, index, grid[-1])), others).logs

    def rivals(self, point: Point) -> list[Point]:
        """Other minima that are about as low as this one, or lower, in order of their values."""
        found = [point]
        for start in self._other_starts(point):
            rival = self.descend(start)
            if rival.value < point.value + _RIVAL_MARGIN and all(
                self.distance(rival, old) > 0.02 for old in found
            ):
                found.append(rival)
        return sorted(found[1:], key=lambda rival: rival.value)

    def distance(self, first: Point, second: Point) -> float:
        """On a plateau log λ is arbitrary, so compare each block's degrees of freedom."""
        return float(np.abs(self._supports @ (first.shrinkage - second.shrinkage)).max())

    def least(self, logs: FloatArray) -> Point:
        point = self.search(logs)
        while (rivals := self.rivals(point)) and rivals[0].value < point.value - _GAIN:
            point = self.search(rivals[0].logs)
        return point
