"""Solving (A + Λ) Γ = C for the effects.

The leading factor is block diagonal, and is eliminated exactly. What remains of the others is the Schur
complement S, which is factored where that is cheap or its determinant is needed, and else iterated on.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import solve_triangular
from scipy.linalg.lapack import dpstrf

from ..._core import FloatArray, cached_property, isa_code
from ._iteration import conjugate_gradients
from ._pattern import Pattern, by_level

MOST_FACTORED = 4096
_MOST_STEPS = 50_000
_DENSE_VALUES = 1 << 21
# Rough costs in nanoseconds: of a flop in the BLAS, of a term in a sparse product, and of a place in a sweep.
_FLOP, _SPARSE_BY_SPARSE, _SWEEP = 0.06, 5.0, 1.5


class Factor(NamedTuple):
    """S on the `kept` levels is rootᵀ root. The other levels depend on those."""

    kept: Any
    root: FloatArray

    def whitened(self, matrix: FloatArray) -> FloatArray:
        result: FloatArray = solve_triangular(self.root, matrix[self.kept], trans="T", check_finite=False)
        return result

    def solve(self, right: FloatArray) -> FloatArray:
        result = np.zeros_like(right)
        result[self.kept] = solve_triangular(self.root, self.whitened(right), check_finite=False)
        return result


class Solved:
    """`explained` is Cᵀ (A + Λ)⁻¹ C, with an error of the second order in that of an iteration."""

    def __init__(self, explained: FloatArray, find_effects: Callable[[], FloatArray]) -> None:
        self.explained, self._find_effects = (explained + explained.T) / 2, find_effects

    @cached_property
    def effects(self) -> FloatArray:
        """Γ"""
        return self._find_effects()


def _padded(matrix: FloatArray) -> FloatArray:
    """To a width that the sweeps take."""
    width = matrix.shape[1]
    return np.ascontiguousarray(
        matrix if width == 1 or width % 4 == 0 else np.pad(matrix, [(0, 0), (0, -width % 4)])
    )


def _whitening(blocks: FloatArray) -> FloatArray:
    """For each level, the inverse of its Cholesky factor. A fixed effect without weight is held at zero."""
    empty = np.einsum("aal->al", blocks) <= 0
    if len(blocks) == 1:
        return np.where(empty, np.inf, blocks) ** -0.5
    matrices = blocks.transpose(2, 0, 1) * (1 + 1e-14 * np.eye(len(blocks))) + empty.T[:, None] * np.eye(
        len(blocks)
    )
    result: FloatArray = np.linalg.inv(np.linalg.cholesky(matrices)).transpose(1, 2, 0) * ~empty
    return result


class System:
    """`ridges` has each term's λ, which is zero for fixed effects."""

    def __init__(self, pattern: Pattern, moments: FloatArray, ridges: FloatArray, n_threads: int = 1) -> None:
        self.pattern, self.moments, self.ridges, self.n_threads = pattern, moments, ridges, n_threads
        self.whitening = _whitening(
            pattern.blocks(moments) + np.diag(ridges[pattern.cells.leading])[:, :, None]
        )
        self.converged = True

    @cached_property
    def between(self) -> Any:
        return self.pattern.between(self.moments, self.whitening)

    def _costs_of_product(self) -> tuple[float, float]:
        """Of betweenᵀ between, as dense rows and as sparse ones."""
        pattern = self.pattern
        lengths, size = pattern.lengths * float(len(pattern.cells.others)), len(pattern.others)
        return len(pattern.leading) * size * (_FLOP * size + 1), float(_SPARSE_BY_SPARSE * lengths @ lengths)

    @cached_property
    def factor(self) -> Factor:
        between, matrix = self.between, self.pattern.within(self.moments, self.ridges).toarray()
        scale = np.sqrt(np.where(matrix.diagonal() > 0, matrix.diagonal(), 1))
        if np.less(*self._costs_of_product()):
            for first in range(0, between.shape[0], step := _DENSE_VALUES // len(matrix)):
                rows = between[first : first + step].toarray()
                matrix -= rows.T @ rows
        else:
            matrix -= (between.T.tocsr() @ between).toarray()
        matrix = matrix / scale / scale[:, None]
        if (
            tol := 1e-13 * max(len(matrix) / 100, 1)
        ) >= matrix.diagonal().max():  # dpstrf would take one pivot
            return Factor(np.empty(0, np.intp), matrix[:0, :0])
        root, order, rank, _ = dpstrf(matrix, tol=tol)
        return Factor(kept := order[:rank] - 1, np.triu(root[:rank, :rank]) * scale[kept])

    def _joined(self, first: FloatArray, second: FloatArray) -> FloatArray:
        result = np.empty((self.pattern.stack.size, first.shape[1]))
        result[self.pattern.leading], result[self.pattern.others] = first, second
        return result

    def _by_factoring(self, cross: FloatArray) -> Solved:
        pattern, back = self.pattern, partial(by_level, self.whitening.swapaxes(0, 1))
        if not pattern.cells.others:
            first = by_level(self.whitening, cross)
            return Solved(first.T @ first, lambda: back(first))
        first = by_level(self.whitening, cross[pattern.leading])
        second = self.factor.solve(right := cross[pattern.others] - self.between.T @ first)
        return Solved(
            first.T @ first + second.T @ right,
            lambda: self._joined(back(first - self.between @ second), second),
        )

    def _by_iteration(
        self, cross: FloatArray, bounds: FloatArray, start: FloatArray | None, steps: int
    ) -> Solved:
        """For fixed effects alone."""
        pattern, width, options = self.pattern, cross.shape[1], (isa_code(), self.n_threads)
        (linked, levels, cells), inverse = pattern.linking, self.whitening[0, 0] ** 2
        own, first = (self.moments[0][cells], inverse[levels]), _padded(cross[pattern.leading])

        def times(matrix: FloatArray) -> FloatArray:
            return linked.sweep(*own, None, _padded(matrix), *options)[1][:, : matrix.shape[1]]

        def residual(second: FloatArray) -> tuple[FloatArray, FloatArray]:
            """With the leading effects that go with these."""
            leading, image = pattern.graph.sweep(self.moments[0], inverse, first, _padded(second), *options)
            return leading[:, :width], cross[pattern.others] - image[:, :width]

        sizes, taken = linked.diagonals(*own)
        diagonal = np.maximum(sizes - taken, 1e-6 * sizes)  # a little more than S's if cells share a place
        second = (
            np.zeros((len(sizes), width))
            if start is None
            else start[pattern.others] * (diagonal > 0)[:, None]
        )
        change, self.converged = conjugate_gradients(times, diagonal, residual(second)[1], bounds, steps)
        leading, left = residual(second := second + change)
        effects = self._joined(leading, second)
        return Solved(effects.T @ cross + second.T @ left, lambda: effects)

    def solve(self, cross: FloatArray, bounds: FloatArray, start: FloatArray | None = None) -> Solved:
        """An iteration may leave `bounds` of each column's squares unexplained. It may `start` from a Γ.

        It gets the time that factoring would take, if it may finish in that.
        """
        pattern, size = self.pattern, len(self.pattern.others)
        if size and not pattern.stack.random:
            if size > MOST_FACTORED:
                return self._by_iteration(cross, bounds, start, _MOST_STEPS)
            factoring = (
                min(self._costs_of_product()) + _FLOP * size**3 + _SPARSE_BY_SPARSE * 4 * pattern.places.size
            )
            steps = int(factoring / (_SWEEP * pattern.places.size * (1 + cross.shape[1] // 4) + 1e5))
            if steps >= 10 and (solved := self._by_iteration(cross, bounds, start, steps)) and self.converged:
                return solved
        self.converged = True
        return self._by_factoring(cross)

    def volume(self) -> float:
        """½ log|A + Λ| − ½ log|Λ|. Several fixed effects alone count as if they were orthogonal."""
        pattern, stack, diagonal = self.pattern, self.pattern.stack, np.einsum("aal->al", self.whitening)
        result = -np.log(diagonal[diagonal > 0]).sum()
        if pattern.cells.others:
            roots = (
                self.factor.root.diagonal()
                if stack.random
                else pattern.graph.diagonals(self.moments[0], diagonal[0])[0] ** 0.5
            )
            result += np.log(roots[roots > 0]).sum()
        return float(
            result - sum(stack.sizes[index] * np.log(self.ridges[index]) for index in stack.random) / 2
        )
