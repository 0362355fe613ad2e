"""What a fit keeps of its absorbed terms."""

from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import block_array, csr_array, diags_array

from ..._core import FloatArray
from ..._moments import inverse_of_triangle
from ..._native import places as native
from ._passes import Settled
from ._pattern import Pattern
from ._stack import Codes, summed
from ._system import System

_AT_ONCE = 1 << 21  # values


class Counts(NamedTuple):
    """Of one term."""

    n_levels: int  # that have rows in the fit
    n_singletons: int
    n_exact_levels: int
    n_sets: int
    edf: float
    penalty: float
    size: float  # Σ (curvature + λ) effect²


class Inverse(NamedTuple):
    """dᵀ (A + Λ)⁻¹ d = ‖u‖² + ‖(d₂ − u between) half‖², for u = d₁ whitening. `System` names the parts."""

    explained: FloatArray  # Γ
    constant: float  # the variance of the mean effect, which the intercept holds already
    leading: NDArray[np.intp]
    others: NDArray[np.intp]
    whitening: FloatArray
    between: tuple[Any, ...]  # the arrays of a sparse matrix
    half: FloatArray

    @classmethod
    def of(cls, settled: Settled) -> "Inverse":
        system, pattern = settled.system, settled.system.pattern
        between: tuple[Any, ...] = ()
        half: FloatArray = np.zeros((len(pattern.others), 0))
        if pattern.cells.others:
            (kept, root), between = (
                system.factor,
                (system.between.data, system.between.indices, system.between.indptr),
            )
            half = np.zeros((len(pattern.others), len(root)))
            half[kept] = inverse_of_triangle(root)
        constant = 1 / system.moments[0].sum() if pattern.stack.fixed else 0.0
        return cls(
            settled.explained, constant, pattern.leading, pattern.others, system.whitening, between, half
        )

    def variances(self, rows: Any) -> FloatArray:
        """For sparse rows d, over the scale, and with the coefficients held."""
        whitening = block_array([[diags_array(own) for own in row] for row in self.whitening.swapaxes(0, 1)])
        u: Any = csr_array(rows[:, self.leading] @ whitening)
        result: FloatArray = (u * u).sum(axis=1)
        if self.between:
            between, step = (
                csr_array(self.between, shape=(len(self.leading), len(self.others))),
                _AT_ONCE // len(self.others),
            )
            for first in range(0, len(result), step):
                own = slice(first, first + step)
                result[own] += np.sum(
                    ((rows[own][:, self.others] - u[own] @ between) @ self.half) ** 2, axis=1
                )
        return result


class Outcome(NamedTuple):
    effects: FloatArray  # a fixed one is NaN without rows
    ranks: FloatArray  # the sign of each infinite effect, larger the earlier it was found; may be empty
    counts: list[Counts]
    n_exact_rows: int
    sets: dict[
        tuple[int, int], tuple[Codes, Codes]
    ]  # for two terms with several connected sets, that of each level
    main: int  # the fixed term with the most levels
    inverse: Inverse | None  # unless there are several fixed terms and no others

    def with_infinite(self) -> FloatArray:
        return (
            np.where(self.ranks != 0, np.copysign(np.inf, self.ranks), self.effects)
            if len(self.ranks)
            else self.effects
        )

    @property
    def edf(self) -> float:
        return sum(own.edf for own in self.counts)

    def save(self) -> dict[str, Any]:
        inverse = self.inverse and self.inverse._asdict()
        return {**self._asdict(), "counts": [own._asdict() for own in self.counts], "inverse": inverse}

    @classmethod
    def load(cls, saved: dict[str, Any]) -> "Outcome":
        counts, inverse = (
            [Counts(**own) for own in saved["counts"]],
            saved["inverse"] and Inverse(**saved["inverse"]),
        )
        return cls(**{**saved, "counts": counts, "inverse": inverse})


def main_term(pattern: Pattern) -> int:
    return max(pattern.stack.fixed, key=pattern.stack.sizes.__getitem__, default=-1)


def connected_sets(pattern: Pattern, prior: FloatArray) -> dict[tuple[int, int], tuple[Codes, Codes]]:
    """Within one, the effects of one term can rise as those of the other fall. The main term is first."""
    stack, main, found = pattern.stack, main_term(pattern), {}
    kept: Any = slice(None) if prior[0].all() else prior[0] > 0
    for a, b in combinations(sorted(stack.fixed, key=lambda index: index != main), 2):
        labels = native.find_sets(
            pattern.codes[a][kept], size := stack.sizes[a], pattern.codes[b][kept], stack.sizes[b]
        )
        found[a, b] = labels[:size], labels[size:]
    return found


def centre(
    effects: FloatArray,
    pattern: Pattern,
    weights: FloatArray,
    sets: dict[tuple[int, int], tuple[Codes, Codes]],
) -> float:
    """Give every fixed term a weighted mean of zero, and all but the main one within each of their sets.

    Returns what the intercept must gain.
    """
    stack, main = pattern.stack, main_term(pattern)
    for index, (first, own) in ((b, labels) for (a, b), labels in sets.items() if a == main):
        values, weight, size = effects[stack.spans[index]], weights[stack.spans[index]], len(first) + len(own)
        means = summed(own, weight * values, size) / np.maximum(summed(own, weight, size), 1e-300)
        values -= means[own]
        effects[stack.spans[main]] += means[first]
    if not stack.fixed:
        return 0.0
    mean = float(np.average(effects[stack.spans[main]], weights=weights[stack.spans[main]]))
    effects[stack.spans[main]] -= mean
    return mean


def random_freedom(settled: Settled, spread: FloatArray, index: int) -> float:
    """Levels − λ · the trace of their block of the inverse Hessian, whose root for the raw columns is given.

    With the coefficients held, that is minus the slope of twice the volume in log λ.
    """
    system, step = settled.system, 1e-3 * (np.arange(len(settled.system.ridges)) == index)
    up, down = (
        System(system.pattern, system.moments, system.ridges * np.exp(own)).volume() for own in (step, -step)
    )
    explained = settled.explained[system.pattern.stack.spans[index]]
    return float(
        (down - up) / 1e-3 - system.ridges[index] * np.sum(spread * (explained.T @ explained @ spread))
    )
