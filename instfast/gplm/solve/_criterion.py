"""REML and GCV of a quadratic model as functions of log λ, and the search for their least minimum.

Both have plateaus, where a gradient says nothing, and may have several minima. Along one λ they are known in
closed form, so each local search ends with a look along the whole range of every λ.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import solve_triangular
from scipy.linalg.lapack import dpotrf, dpotrs, dtrtri, dtrtrs

from ..._core import FloatArray, cached_property
from ..._moments import triangular, updated
from ._derivatives import Derivatives, Sensitivity, newton_step, trial_steps

_GRID_POINTS = 91
_GAIN = 1e-5  # the least fall of the criterion that is worth a new search
_RIVAL_MARGIN = 2.0  # a valley along one λ that is this close may be lower once the other λ follow
_OVERLAP = 0.3
_FLAT = 1e-5  # a gradient that ends a local search
_MOST_STEPS = 200
_NOISE = 1e-12  # of the criterion, relative
_FEWEST_FOR_CHOLESKY, _LEAST_PIVOT = 48, 1e-6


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


@dataclass(frozen=True, eq=False)
class Point:
    logs: FloatArray
    value: float
    penalty: FloatArray  # the diagonal of S
    root: FloatArray  # triangular, of RᵀR + S
    gamma: FloatArray
    misfit: float
    volume: float  # ½ log|RᵀR + S| − ½ log|S|
    profiles: dict[int, "Profile"] = field(default_factory=dict)  # those that have been asked for

    @cached_property
    def half(self) -> FloatArray:
        """(RᵀR + S)⁻¹ = half halfᵀ."""
        return np.asarray(dtrtri(self.root)[0])

    @cached_property
    def shrinkage(self) -> FloatArray:
        """The part of each coefficient's degree of freedom that the penalties remove."""
        result: FloatArray = self.penalty * np.einsum("ij,ij->i", self.half, self.half)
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
        self._unit = float(np.abs(problem.R).max(initial=0)) or 1.0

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

    @cached_property
    def _gramian(self) -> FloatArray:
        """Of (R, f), scaled to keep its squares in range."""
        rows = np.column_stack(self.problem[:2]) / self._unit
        result: FloatArray = rows.T @ rows
        return result

    def _by_cholesky(self, penalty: FloatArray) -> tuple[FloatArray, FloatArray] | None:
        """Several times faster than reflections, but only while the pivots show that it keeps ten digits."""
        _, f, rest = self.problem[:3]
        if len(f) < _FEWEST_FOR_CHOLESKY or rest < _LEAST_PIVOT * (f @ f):
            return None
        hessian = self._gramian[:-1, :-1].copy().T
        diagonal = hessian.diagonal() + penalty / self._unit**2
        np.fill_diagonal(hessian, diagonal)
        root, failed = dpotrf(hessian, overwrite_a=True)
        if failed or not np.all(root.diagonal() ** 2 > _LEAST_PIVOT * diagonal):
            return None
        gamma = dpotrs(root, self._gramian[-1, :-1])[0]
        root *= self._unit
        return root, gamma

    def _by_reflections(self, penalty: FloatArray) -> tuple[FloatArray, FloatArray]:
        above = np.zeros((len(penalty) + 1,) * 2, order="F")
        above[:-1, :-1], above[:-1, -1] = self.problem[:2]
        factor = updated(above, np.diag(np.append(np.sqrt(penalty), 0)).T, is_upper=True)
        root = np.asfortranarray(factor[:-1, :-1])
        return root, dtrtrs(root, factor[:-1, -1])[0]

    def at(self, logs: FloatArray) -> Point:
        (R, f, _, diagonals, _), shrinkage = self.problem, 0.0
        penalty = np.exp(logs) @ diagonals
        root, gamma = self._by_cholesky(penalty) or self._by_reflections(penalty)
        misfit = float(np.sum((f - R @ gamma) ** 2))
        volume = float(np.sum(np.log(np.abs(root.diagonal()) / np.sqrt(penalty))))
        if self.criterion.name == "gcv":
            shrinkage = float(penalty @ np.sum(dtrtri(root)[0] ** 2, axis=1))
        value = self._value(misfit, penalty @ gamma**2, volume, shrinkage, self._tilt @ gamma)
        return Point(logs, float(value), penalty, root, gamma, misfit, volume)

    def derivatives(self, point: Point) -> Derivatives:
        """In the free log λ."""
        (name, n, scale, _), rest = self.criterion, self.problem.rest
        shares = np.exp(point.logs[self.free, None]) * self.problem.diagonals[self.free] / point.penalty
        roots = np.sqrt(point.penalty)
        parts = Sensitivity(shares, roots[:, None] * point.half, roots * point.gamma)
        if name == "gcv":
            dof = self._residual_freedom(point.shrinkage.sum())
            return parts.misfit().logged(rest + point.misfit, n / 2) + parts.shrinkage().logged(dof, -n)
        if scale is None:
            whole, count = (
                rest + point.misfit + float(point.penalty @ point.gamma**2),
                n - self.problem.n_eliminated,
            )
            return parts.deviance().logged(whole, max(count, 1) / 2) + parts.volume()
        return parts.deviance().over(2 * scale) + parts.volume() + parts.linear(self._tilt / roots)

    def descend(self, logs: FloatArray) -> Point:
        """The nearest minimum, by Newton's method within the bounds."""
        free, (low, high) = self.free, self.bounds[self.free].T
        point, last = self.at(moved(logs, free, np.clip(logs[free], low, high))), np.zeros(len(free))
        for _ in range(_MOST_STEPS):
            found, here = self.derivatives(point), point.logs[free]
            gradient, hessian = found.gradient, found.hessian
            is_open = np.where(gradient > 0, here > low, here < high)
            if not (np.abs(gradient[is_open]).max(initial=0) > _FLAT and np.isfinite(hessian).all()):
                break
            step = newton_step(gradient, hessian, is_open & (np.abs(gradient) > _FLAT / 100))
            for change in trial_steps(step, last):
                trial = self.at(moved(logs, free, np.clip(here + change, low, high)))
                # The values cannot judge a step that promises less than their rounding.
                if trial.value < point.value + _NOISE * (1 + abs(point.value)) * (-gradient @ step < 1e-7):
                    break
            else:
                break
            if trial.value >= point.value:
                return trial
            point, last = trial, step
        return point

    def along(self, point: Point, index: int) -> Profile:
        """The criterion over the whole range of one λ."""
        if index not in point.profiles:
            point.profiles[index] = self._profile(point, index)
        return point.profiles[index]

    def _profile(self, point: Point, index: int) -> Profile:
        """Z's columns move the block along directions that are orthonormal in its penalty, with the other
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
        _, roots, turn = np.linalg.svd(triangular(seen := R @ Z, np.sqrt(others)[:, None] * Z))
        Z, seen, m, lambdas = Z @ turn.T, seen @ turn.T, roots**2, np.exp(grid)[:, None]
        change = 1 / (m + lambdas) - 1 / (m + now)
        steps = change * (f @ seen)
        gammas = point.gamma + steps @ Z.T
        shrinkage = point.shrinkage.sum() - change @ np.sum(seen**2, axis=0)
        shared = others[block] / own  # the other penalties of a tensor product
        both = np.append(lambdas, now)[:, None]
        volumes = (np.log1p(m / both) - np.log1p(shared / both)).sum(axis=1)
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

    @cached_property
    def _overlaps(self) -> FloatArray:
        """The squared norm of each block of RᵀR."""
        result: FloatArray = self._supports @ self._gramian[:-1, :-1] ** 2 @ self._supports.T
        return result

    def _overlapping(self, index: int) -> list[int]:
        """The other free smooths whose columns are so like this one's that they could take its place."""
        norms = np.sqrt(self._overlaps.diagonal())
        is_like = self._overlaps[index] > _OVERLAP * norms[index] * norms
        return [other for other in self.free if other != index and is_like[other]]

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
