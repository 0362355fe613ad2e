"""Solving (A + Λ) Γ = C for the effects.

The leading factor is block diagonal, and is eliminated exactly. What remains of the others is the Schur
complement S, which is factored where that is cheap or its determinant is needed, and else iterated on.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import solve_triangular
from scipy.linalg.lapack import dpstrf

from ..._core import FloatArray, cached_property
from ._iteration import conjugate_gradients
from ._pattern import Pattern, by_level

MOST_FACTORED = 4096
_MOST_STEPS = 50_000
_DENSE_VALUES = 1 << 21
# Rough costs in nanoseconds: of a flop in the BLAS, and of an entry in a sparse product of each kind.
_FLOP, _SPARSE_BY_SPARSE, _SPARSE_BY_DENSE = 0.06, 5.0, 1.0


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

    def __init__(
        self, system: "System", first: FloatArray, second: FloatArray, explained: FloatArray
    ) -> None:
        self._system, self._first, self.second, self.explained = system, first, second, explained

    @cached_property
    def effects(self) -> FloatArray:
        """Γ"""
        system, pattern = self._system, self._system.pattern
        first = self._first - system.between @ self.second if len(self.second) else self._first
        first = by_level(system.whitening.swapaxes(0, 1), first)
        if not len(self.second):
            return first
        result = np.empty((pattern.stack.size, first.shape[1]))
        result[pattern.leading], result[pattern.others] = first, self.second
        return result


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

    def __init__(self, pattern: Pattern, moments: FloatArray, ridges: FloatArray) -> None:
        self.pattern, self.moments, self.ridges, self.converged = pattern, moments, ridges, True
        leading = pattern.cells.leading
        self.whitening = _whitening(pattern.blocks(moments) + np.diag(ridges[leading])[:, :, None])
        self._factor: Factor | None = None
        if pattern.cells.others:
            self.between = self._linked = pattern.between(moments, self.whitening)
            if pattern.idle is not None:
                self._linked = pattern.between(moments, self.whitening, ~pattern.idle)
                moments = moments * ~pattern.idle
            self._within = pattern.within(moments, ridges)

    def _costs_of_product(self) -> tuple[float, float]:
        """Of linkedᵀ linked, as dense rows and as sparse ones."""
        lengths, size = np.diff(self._linked.indptr).astype(float), self._linked.shape[1]
        dense = np.count_nonzero(lengths) * size * (_FLOP * size + 1)
        return float(dense), float(_SPARSE_BY_SPARSE * lengths @ lengths)

    def factor(self) -> Factor:
        if self._factor is None:
            linked, matrix = self._linked, self._within.toarray()
            scale = np.sqrt(np.where(matrix.diagonal() > 0, matrix.diagonal(), 1))
            if np.less(*self._costs_of_product()):
                used, step = np.flatnonzero(np.diff(linked.indptr)), _DENSE_VALUES // len(matrix)
                for first in range(0, len(used), step):
                    rows = linked[used[first : first + step]].toarray()
                    matrix -= rows.T @ rows
            else:
                matrix -= (linked.T.tocsr() @ linked).toarray()
            root, order, rank, _ = dpstrf(
                matrix / scale / scale[:, None], tol=1e-13 * max(len(matrix) / 100, 1)
            )
            self._factor = Factor(kept := order[:rank] - 1, np.triu(root[:rank, :rank]) * scale[kept])
        return self._factor

    @cached_property
    def _diagonal(self) -> FloatArray:
        """That of S, or a little more where an entry of `linked` stands several times."""
        own = self._within.diagonal()
        result: FloatArray = np.maximum(
            own - np.bincount(self._linked.indices, self._linked.data**2, len(own)), 1e-6 * own
        )
        return result

    def _times(self, matrix: FloatArray) -> FloatArray:
        result: FloatArray = self._within @ matrix - self._linked.T @ (self._linked @ matrix)
        return result

    def _solve_others(
        self, right: FloatArray, bounds: FloatArray, start: FloatArray | None
    ) -> tuple[FloatArray, Any]:
        """With the residual. The iteration gets the time that factoring would take, if that may do."""
        size, steps = len(right), _MOST_STEPS
        if self._factor is not None or self.pattern.stack.random:
            return self.factor().solve(right), None
        if size <= MOST_FACTORED:
            step = (
                _SPARSE_BY_DENSE * (2 * self._linked.nnz + self._within.nnz) * (1 + right.shape[1] / 2) + 1e5
            )
            steps = int((min(self._costs_of_product()) + _FLOP * size**3) / step)
        if steps >= 10:
            solution, converged = conjugate_gradients(
                self._times, self._diagonal, right, start, bounds, steps
            )
            if converged or size > MOST_FACTORED:
                self.converged &= converged
                return solution, right - self._times(solution)
        return self.factor().solve(right), None

    def solve(self, cross: FloatArray, bounds: FloatArray, start: FloatArray | None = None) -> Solved:
        """An iteration may leave `bounds` of each column's squares unexplained. It may `start` from a Γ."""
        pattern = self.pattern
        if not pattern.cells.others:
            first = by_level(self.whitening, cross)
            return Solved(self, first, cross[:0], first.T @ first)
        first = by_level(self.whitening, cross[pattern.leading])
        right = cross[pattern.others] - self.between.T @ first
        second, residual = self._solve_others(right, bounds, None if start is None else start[pattern.others])
        explained = first.T @ first + second.T @ (right if residual is None else right + residual)
        return Solved(self, first, second, (explained + explained.T) / 2)

    def volume(self) -> float:
        """½ log|A + Λ| − ½ log|Λ|. Several fixed effects alone count as if they were orthogonal."""
        stack, diagonal = self.pattern.stack, np.einsum("aal->al", self.whitening)
        result = -np.log(diagonal[diagonal > 0]).sum()
        if self.pattern.cells.others:
            roots = self.factor().root.diagonal() if stack.random else np.sqrt(self._within.diagonal())
            result += np.log(roots[roots > 0]).sum()
        return float(
            result - sum(stack.sizes[index] * np.log(self.ridges[index]) for index in stack.random) / 2
        )
