"""The penalties that minimise REML for a likelihood whose curvature changes with the coefficients.

The quadratic model at the current fit proposes each step, and the score itself decides whether it is taken.
"""

from collections import deque
from collections.abc import Iterator

import numpy as np
from scipy.linalg import cho_solve, solve_triangular

from ..._core import FloatArray
from ..._moments import updated
from ..terms._compiling import kernel_matrix
from ..terms._margins import KernelFeatures
from ._criterion import Criterion, Landscape, Point, moved
from ._likelihood import half_log_determinant
from ._newton import Minimum, Newton
from ._passes import Local
from ._smoothing import radii

_GAIN = 1e-4  # a step that promises less is the last
_HALVINGS = 5
# Where η moves further than _TRUSTED, the model is checked by fits at every third point of its grid, until
# the score is _CLIMB above the best or the model is _HOPELESS above it.
_TRUSTED, _CLIMB, _HOPELESS = 0.5, 1.0, 6.0


class Laplace:
    """A `rough` start lacks Newton's last step, which the step in the penalties may take with its own."""

    def __init__(self, newton: Newton, start: Minimum, *, rough: bool = False) -> None:
        self._rough = start if rough else None
        self.newton, self.basis, self.start = newton, newton.basis, start
        self._gain = max(_GAIN, 1e-10 * start.local.deviance / start.scale)  # or what rounding hides
        self._floor = newton.floor(start.local)
        self._volumes: deque[tuple[Minimum, float]] = deque(maxlen=3)  # of the latest minima

    def _volume(self, local: Local, lambdas: FloatArray) -> float:
        """½ log|G + S| − ½ log|S|."""
        # The floor and the penalty are in different columns, so their sum is their triangular root.
        diagonal = self.basis.penalty(lambdas)
        root = updated(
            self._floor + np.diag(np.sqrt(diagonal)), np.concatenate([local.R, self.basis.safeguard])
        )
        return (
            half_log_determinant(root, local.negative)
            + local.volume
            - float(np.sum(np.log(diagonal[diagonal > 0]))) / 2
        )

    def _volume_at(self, minimum: Minimum) -> float:
        volume = next((known for other, known in self._volumes if other is minimum), None)
        if volume is None:
            self._volumes.append((minimum, volume := self._volume(minimum.local, minimum.estimate.lambdas)))
        return volume

    def _score(self, minimum: Minimum) -> float:
        """Up to a constant."""
        estimate, local, _, scale = minimum
        if not estimate.converged:
            return np.inf
        penalty = np.sum((self.basis.penalty_rows(estimate.lambdas) @ estimate.beta) ** 2)
        saturated = self.newton.saturated(local.n_clipped).at(scale)
        constant = -saturated - self.newton.n_free * np.log(scale) / 2
        return float((local.deviance + penalty) / (2 * scale) + self._volume_at(minimum) + constant)

    def _criterion(self, minimum: Minimum) -> Criterion:
        """With the tilt that gives the model the score's gradient, by one more pass for each open λ."""
        (_, beta, lambdas, root), basis = minimum.estimate[:4], self.basis
        pulls = [
            basis.penalty(lambdas * (np.arange(len(lambdas)) == index)) * beta for index in self.newton.free
        ]
        changes = -cho_solve((root, False), np.transpose(pulls))  # dβ/d log λⱼ
        slopes, volume = np.zeros(len(pulls)), self._volume_at(minimum)
        for index, change in enumerate(changes.T):
            size = np.linalg.norm(basis.R @ change) / np.sqrt(basis.weight)  # of the change in η
            if size > 1e-100 and (local := self.newton.expand(beta + 1e-4 / size * change)) is not None:
                slopes[index] = (self._volume(local, lambdas) - volume) * size / 1e-4
        tilt = minimum.quadratic.tilt(root, changes, slopes)
        return Criterion("reml", self.newton.n_samples, minimum.scale, tilt)

    def _fit(self, near: Minimum, logs: FloatArray, **options: float) -> Minimum:
        return self.newton.converge(near.estimate.beta, near.local, np.exp(logs), None, **options)

    def _polished(self, minimum: Minimum) -> Minimum:
        return self._fit(minimum, np.log(minimum.estimate.lambdas)) if minimum is self._rough else minimum

    def _descend(self, best: Minimum, stride: float = np.inf) -> tuple[Minimum, Landscape]:
        """The minimum of the score in this valley, and the model near it.

        The model may not see a shallow valley and lead out of it, unless a `stride` bounds the first steps.
        """
        for n_steps in range(self.newton.settings.max_iter):
            landscape, logs = best.quadratic.landscape(self._criterion(best)), np.log(best.estimate.lambdas)
            here, target = landscape.at(logs), landscape.search(logs, over_ridges=False)
            if here.value - target.value < self._gain and landscape.distance(here, target) < 0.02:
                last = self._fit(best, target.logs)
                if not self._score(last) < self._score(best) + self._gain:
                    best = self._polished(best)
                return last if self._score(last) < self._score(best) + self._gain else best, landscape
            best = self._polished(best)
            # A constraint moves its own λ, so then the scores are not those of one model.
            bar = np.inf if radii(self.basis) else self._score(best)
            step = np.clip(target.logs - logs, -stride * 2.0**n_steps, stride * 2.0**n_steps)
            shorter = (np.clip(step, -4, 4) / 2**count for count in range(1, _HALVINGS + 1))
            trials = (self._fit(best, logs + change) for change in [step, *shorter])
            if (better := next((trial for trial in trials if self._score(trial) < bar), None)) is None:
                break
            best, gain = better, self._score(best) - self._score(better)
            if abs(gain) < self._gain / 10:
                break
        return best, landscape

    def _reach_of_step(self, best: Minimum, index: int, change: FloatArray) -> float:
        """The most that one smooth moves, if γ changes so and the unpenalised coefficients follow."""
        basis, root, u = self.basis, best.estimate.root, self.basis.n_unpenalised
        step = np.r_[-solve_triangular(root[:u, :u], root[:u, u:] @ change), change]
        part = basis.part_of(index)
        raw, margin = basis.to_raw[part.span] @ step, part.term.margins[0]
        values = kernel_matrix(margin) @ raw if isinstance(margin, KernelFeatures) else raw
        return float(np.ptp(values) / 2)

    def _hidden_valleys(
        self, best: Minimum, landscape: Landscape, point: Point, index: int
    ) -> Iterator[Minimum]:
        """Sparse tails move far at little cost, and their curvature changes beyond what the model sees."""
        profile, lowest = landscape.along(point, index), self._score(best)
        here = int(np.argmin(np.abs(profile.grid - point.logs[index])))
        for side in range(here - 3, -1, -3), range(here + 3, len(profile.grid), 3):
            walk, shrinkage = [(lowest, best)], point.shrinkage.sum()
            for place in side:
                if profile.values[place] > point.value + _HOPELESS or walk[-1][0] > lowest + _CLIMB:
                    break
                change = profile.gammas[place] - point.gamma
                if (
                    abs(profile.shrinkage[place] - shrinkage) > 0.05
                    and self._reach_of_step(best, index, change) > _TRUSTED
                ):
                    probe = self._fit(walk[-1][1], moved(point.logs, index, profile.grid[place]), tol=1e-3)
                    walk.append((self._score(probe), probe))
                    shrinkage = profile.shrinkage[place]
            scores = [*(score for score, _ in walk), np.inf]
            for step in range(1, len(walk)):
                if scores[step] < min(scores[step - 1], scores[step + 1], lowest + _CLIMB):
                    yield self._fit(walk[step][1], np.log(walk[step][1].estimate.lambdas))

    def _other_starts(self, best: Minimum, landscape: Landscape) -> Iterator[Minimum]:
        point = landscape.at(np.log(best.estimate.lambdas))
        yield from (self._fit(best, rival.logs) for rival in landscape.rivals(point))
        for index in self.newton.free:
            yield from self._hidden_valleys(best, landscape, point, index)

    def nearest(self) -> Minimum:
        return self._descend(self.start, 0.5)[0]

    def minimum(self) -> Minimum:
        """The model may miss a minimum or rank close ones wrongly, so each candidate is followed."""
        best, landscape = self._descend(self.start)
        for _ in range(0 if radii(self.basis) else self.newton.settings.max_iter):
            lowest, starts = self._score(best), self._other_starts(best, landscape)
            others = (self._descend(start, 0.5) for start in starts if self._score(start) < lowest + _CLIMB)
            better = next(
                (other for other in others if self._score(other[0]) < lowest - 2 * self._gain), None
            )
            if better is None:
                break
            best, landscape = better
        return best
