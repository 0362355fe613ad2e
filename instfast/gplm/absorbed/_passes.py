"""Passes for Newton's method on the deviance at the best effects, as a function of the coefficients alone."""

from typing import Any, NamedTuple

import numpy as np

from ..._core import FloatArray
from .._rows import ModelRows
from ..families._loss import Loss
from ..solve._basis import Basis
from ..solve._passes import GramianPasses, Local
from ..terms._design import Sums
from ._design import AbsorbingDesign
from ._pattern import Pattern
from ._sums import AbsorbedSums, absorbed_sums
from ._system import Solved, System
from ._within import ITERATION_ERROR, about_the_mean, root_within

_MOST_PASSES = 200


class Settled(NamedTuple):
    """The effects at some coefficients, and how they follow a change of those."""

    beta: FloatArray
    effects: FloatArray
    explained: FloatArray  # Γ, for the raw columns
    system: System


class _Expansion(NamedTuple):
    settled: Settled
    loss: Loss
    local: Local


def _unsigned(loss: Loss) -> Loss:
    """A level's curvature must not be negative, so such a loss takes Fisher's weights."""
    return loss._replace(expected=True) if loss.is_signed else loss


class AbsorbingPasses(GramianPasses):
    """Each expansion starts from the last one's effects. Its deviance includes their penalty."""

    def __init__(
        self, rows: ModelRows, basis: Basis, n_threads: int, pattern: Pattern, ridges: FloatArray
    ) -> None:
        super().__init__(rows, basis, n_threads)
        self.pattern, self.stack, self.ridges, self.plain = pattern, pattern.stack, ridges, basis.design
        self._last: _Expansion | None = None
        self.start: Settled | None = None  # or the effects start at zero
        self._has_unit = rows.family.link.name == "identity"

    def show(self, settled: Settled, *, within: bool) -> None:
        """Give the other passes these effects. `within` makes each row what the effects leave of it."""
        design = AbsorbingDesign(
            self.plain, self.stack, settled.effects, settled.explained if within else None
        )
        self.basis = self.basis._replace(design=design)

    def settle(self, beta: FloatArray, loss: Loss) -> Settled:
        last = self._last
        if (
            last is None
            or last.loss != _unsigned(loss)
            or last.settled.beta is not beta
            or last.settled.system.ridges is not self.ridges
        ):
            self.expand(beta, loss)
        assert self._last is not None
        return self._last.settled

    def _pass(self, beta: FloatArray, effects: FloatArray, loss: Loss, kind: str) -> AbsorbedSums:
        design, raw = AbsorbingDesign(self.plain, self.stack, effects), self.basis.to_raw @ beta
        sums = absorbed_sums(self.rows, self.pattern, design, raw, loss, kind, self.n_threads)
        sums.totals[0] += self.stack.cost(self.ridges, effects)
        for index in self.stack.random:
            sums.cross[self.stack.spans[index], -1] -= self.ridges[index] * effects[self.stack.spans[index]]
        return sums

    def sums(self, beta: FloatArray, loss: Loss, bins: Any = None, **options: Any) -> Sums:
        """The totals alone, at the last effects."""
        assert self._last is not None
        nothing = np.empty(0)
        return Sums(
            nothing,
            nothing,
            nothing,
            self._pass(beta, self._last.settled.effects, loss, "light").totals,
            nothing,
        )

    def _guess(self, beta: FloatArray) -> tuple[FloatArray, float]:
        """The effects to the first order, and the square of the step in standard errors."""
        if (near := self.start if self._last is None else self._last.settled) is None:
            return np.zeros(self.stack.size), np.inf
        step = beta - near.beta
        moved = np.inf if self._last is None else float(np.sum((self._last.local.R @ step) ** 2))
        return near.effects - near.explained @ (self.basis.to_raw @ step), moved

    def _solve(self, system: System, sums: AbsorbedSums, enough: float, error: float) -> Solved:
        """Γ starts from the last, and the step in the effects from zero."""
        weights, start = np.abs(sums.gramian.diagonal()), None
        if len(weights) and self._last is not None:
            start = np.pad(self._last.settled.explained, [(0, 0), (0, 1)])
        return system.solve(sums.cross, np.r_[error**2 * weights, enough], start)

    def _local(
        self,
        beta: FloatArray,
        effects: FloatArray,
        sums: AbsorbedSums,
        solved: Solved,
        system: System,
        loss: Loss,
    ) -> Local:
        """With the last step in the effects taken on paper."""
        gramian, stack = sums.gramian[:, :-1], self.stack
        score = sums.gramian[:, -1] - solved.explained[:-1, -1]
        root, u = root_within(gramian, solved.explained[:-1, :-1], score, bool(stack.fixed))
        volume = system.volume() - bool(stack.fixed) * np.log(gramian[0, 0]) / 2
        deviance, pearson, own = sums.totals - [solved.explained[-1, -1], 0, 0]
        local = Local(root @ self.basis.to_raw, u, None, gramian[0, 0], deviance, pearson, own, volume=volume)
        explained = about_the_mean(stack, np.ascontiguousarray(solved.effects[:, :-1]), gramian)
        self._last = _Expansion(
            Settled(beta, effects + solved.effects[:, -1], explained, system), loss, local
        )
        self.show(self._last.settled, within=False)
        return local

    def expand(self, beta: FloatArray, loss: Loss) -> Local | None:
        """Newton's method on the effects, until what is left is small beside the step in β that led here.

        A level far from its optimum has a flat or steep loss, so long steps are taken as their logarithms.
        """
        effects, moved = self._guess(beta)
        loss = _unsigned(loss)
        base, step, share, before, decrement = effects, 0 * effects, 1.0, np.inf, moved / 1e2
        if self._last is None or moved > 1e-2 * self._last.local.deviance:
            decrement = np.inf
        enough = slack = 0.0
        for _ in range(_MOST_PASSES):
            is_full = decrement < np.inf and (
                before == np.inf or decrement**2 <= 1e2 * enough * max(before, slack)
            )
            sums = self._pass(beta, effects, loss, "full" if is_full else "light")
            deviance = sums.totals[0]
            if not (np.isfinite(sums.totals.sum() + sums.moments.sum()) and deviance <= before + slack):
                if before == np.inf or share < 1e-12:
                    return None
                share /= 4 if share < 1 else 2
            else:
                rounding, slack = self._rounding(beta, effects, sums)
                enough = max(min(1e-3 * moved, 1e-2 * deviance), 1e-13 * deviance, rounding)
                system = System(self.pattern, sums.moments, self.ridges, self.n_threads)
                error = np.clip(np.sqrt(moved / max(deviance, slack)) / 1e3, ITERATION_ERROR, 1e-4)
                bound = max(enough / 1e3, min(decrement, deviance) / 1e6 * (not is_full))
                solved = self._solve(system, sums, bound, error)
                decrement = solved.explained[-1, -1]
                if is_full and decrement <= enough:
                    return self._local(beta, effects, sums, solved, system, loss)
                base, step, share, before = effects, solved.effects[:, -1], 1.0, deviance
            effects = base + (share * step if self._has_unit else np.arcsinh(share * step))
        return None

    def _rounding(self, beta: FloatArray, effects: FloatArray, sums: AbsorbedSums) -> tuple[float, float]:
        """What the rounding of η may add to the decrement, and to the deviance."""
        weight, deviance = float(sums.moments[0].sum()), abs(sums.totals[0])
        size = (
            np.linalg.norm(self.basis.R @ beta) / np.sqrt(self.basis.weight)
            + np.abs(effects).max()
            + (not self._has_unit)
        )
        rounding = max(1e-29 * weight * size**2, 1e-300)
        return rounding, 1e-12 * deviance + (
            np.sqrt(rounding * deviance) + rounding if self._has_unit else 1e-14 * weight * size
        )
