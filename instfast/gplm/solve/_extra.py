"""A family's own parameter (θ, the power or φ), chosen by REML in turn with the penalties.

It is nearly orthogonal to the coefficients and to λ, so a few rounds suffice.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import cho_solve
from scipy.optimize import minimize_scalar

from ..._core import FloatArray
from ..._moments import triangular
from ..families._family import Extra
from ._likelihood import half_log_determinant, restricted
from ._newton import Minimum, Newton
from ._passes import Local

_GAIN = 1e-5  # a step that promises less is the last
_SPACING = 1e-3  # of the differences, in strides


class ExtraSearch:
    def __init__(self, newton: Newton, extra: Extra) -> None:
        self.newton, self.basis, self.extra = newton, newton.basis, extra
        self.place, self._reach, self._last = extra.place, extra.stride, 0.0

    def _visit(self, place: float) -> None:
        self.newton.adopt(self.extra.family_at(float(place)))

    def move(self, place: float, near: Minimum) -> Local:
        """The expansion at the same coefficients. If the loss overflows there, nothing changes."""
        self._visit(place)
        if (local := self.newton.expand(near.estimate.beta)) is None:
            self._visit(self.place)
            return near.local
        self.place = place
        return local

    def rough(self, near: Minimum) -> Local:
        """Move to the likeliest value on the whole range at these coefficients, by passes with no Gramian."""
        newton, (_, beta, lambdas) = self.newton, near.estimate[:3]

        def cost(place: float) -> float:
            self._visit(place)
            deviance, _, own = newton.passes.sums(beta, newton.family.loss, with_gramian=False).totals
            return restricted(self.basis, newton.saturated(own), beta, lambdas, deviance, 0).score

        limits, tol = (self.extra.low, self.extra.high), 0.1 * self.extra.stride
        return self.move(float(minimize_scalar(cost, bounds=limits, options={"xatol": tol}).x), near)

    def _root(self, local: Local, lambdas: FloatArray) -> FloatArray:
        return triangular(local.R, self._floor, self.basis.penalty_rows(lambdas))

    def _score(self, beta: FloatArray, lambdas: FloatArray, local: Local | None) -> float:
        if local is None:
            return np.nan
        volume = half_log_determinant(self._root(local, lambdas), local.negative) + local.volume
        saturated = self.newton.saturated(local.n_clipped)
        return restricted(self.basis, saturated, beta, lambdas, local.deviance, volume).score

    def _derivatives(self, here: Minimum) -> tuple[float, float]:
        """Of the score, as the coefficients follow, by three passes. At a limit they look inward."""
        newton, extra, (_, beta, lambdas) = self.newton, self.extra, here.estimate[:3]
        self._floor = newton.floor(here.local)
        h = _SPACING * extra.stride * (1 if self.place < (extra.low + extra.high) / 2 else -1)
        other = -1 if extra.low <= self.place - h <= extra.high else 2
        centre = self._score(beta, lambdas, here.local)
        self._visit(self.place + h)
        local = newton.expand(beta) or here.local
        pull = local.R.T @ local.u - here.local.R.T @ here.local.u
        change = cho_solve((self._root(local, lambdas), False), pull)
        slopes = []
        for count in 1, other:
            self._visit(self.place + count * h)
            moved = beta + count * change
            slopes.append((self._score(moved, lambdas, newton.expand(moved)) - centre) / (count * h))
        self._visit(self.place)
        second = 2 * (slopes[0] - slopes[1]) / ((1 - other) * h)
        return slopes[0] - second * h / 2, second

    def _step(self, here: Minimum) -> tuple[float, float]:
        """Newton's next place, and the gain that it promises. The reach shrinks if the steps turn back."""
        first, second = self._derivatives(here)
        if not np.isfinite(first):
            return self.place, 0.0
        if first * self._last > 0:
            self._reach = min(self._reach, 0.7 * abs(self._last))
        step = -first / max(second, abs(first) / self._reach, 1e-300)
        place = float(np.clip(self.place + step, self.extra.low, self.extra.high))
        self._last = place - self.place
        return place, abs(first * self._last) / 2

    def minimum(self, best: Minimum, choose_penalties: Callable[[Minimum], Minimum]) -> Minimum:
        """`best` has the best penalties for the present place."""
        for _ in range(self.newton.settings.max_iter):
            if not best.estimate.converged:
                return best
            place, gain = self._step(best)
            if place == self.place:
                return best
            best = self.newton.converge(
                best.estimate.beta, self.move(place, best), best.estimate.lambdas, None
            )
            if gain < _GAIN:
                return best
            best = choose_penalties(best)
        n_iter = self.newton.settings.max_iter
        return best._replace(estimate=best.estimate._replace(converged=False, n_iter=n_iter))
