"""The cross-products A = DᵀWD of the effects' indicators D, as blocks, from the weights of the cells."""

from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from ..._core import FloatArray
from ..._native import places as native
from ._cells import Cells
from ._stack import Stack, summed


class Pattern:
    """A is [[blocks, between], [betweenᵀ, within]], for the leading terms and then the others.

    A cell's moments are Σ w z z′ for each pair of the multipliers: 1, and then the distinct slopes.
    """

    def __init__(self, stack: Stack, cells: Cells) -> None:
        self.stack, self.cells = stack, cells
        self.slopes = list(dict.fromkeys([None, *(term.slope for term in stack.terms)]))
        self.pairs = list(combinations_with_replacement(range(len(self.slopes)), 2))
        self.codes = [cells.codes[term.column] for term in stack.terms]
        self.levels, self.n_levels = self.codes[cells.leading[0]], stack.sizes[cells.leading[0]]
        self.leading, self.others = (
            np.concatenate(
                [np.empty(0, np.intp), *(np.arange(stack.spans[i].start, stack.spans[i].stop) for i in own)]
            )
            for own in (cells.leading, cells.others)
        )
        starts = np.cumsum([0, *(stack.sizes[index] for index in cells.others)], dtype=np.int32)
        self.starts = dict(zip(cells.others, starts, strict=False))
        self.lengths = np.bincount(self.levels, minlength=self.n_levels)  # the cells of each leading level
        # A fixed effect of a level with one cell takes up all that the others would say about it.
        self.idle = None
        if cells.others and not stack.terms[cells.leading[0]].is_random and len(cells.leading) == 1:
            self.idle = (self.lengths == 1).take(self.levels) if (self.lengths == 1).any() else None
        self._crossings = {
            (a, b): native.find_pairs(self.codes[a], stack.sizes[a], self.codes[b], stack.sizes[b])
            for a, b in combinations_with_replacement(cells.others, 2)
            if a != b
        }
        if cells.others:
            self._columns = np.column_stack(
                [self.codes[index] + start for index, start in self.starts.items()]
            )

    def moment(self, moments: FloatArray, a: int, b: int) -> FloatArray:
        own = sorted(self.slopes.index(self.stack.terms[index].slope) for index in (a, b))
        result: FloatArray = moments[self.pairs.index((own[0], own[1]))]
        return result

    def blocks(self, moments: FloatArray) -> FloatArray:
        """leading terms × leading terms × levels"""
        leading = self.cells.leading
        return np.array(
            [
                [summed(self.levels, self.moment(moments, a, b), self.n_levels) for b in leading]
                for a in leading
            ]
        )

    def between(self, moments: FloatArray, mixing: FloatArray | None = None, kept: Any = None) -> Any:
        """With each level's rows times its matrix in `mixing`, and of the `kept` cells alone.

        An entry may stand several times, and then counts as their sum.
        """
        leading, others = self.cells.leading, self.cells.others
        kept, lengths = (
            (slice(None), self.lengths) if kept is None else (kept, self.lengths * (self.lengths > 1))
        )
        data = np.empty((len(leading), lengths.sum(), len(others)))
        for a, first in enumerate(leading):
            for b, second in enumerate(others):
                data[a, :, b] = self.moment(moments, first, second)[kept]
        if mixing is not None:
            own = np.repeat(mixing, lengths, axis=2)[..., None]
            data = own[0] * data if len(leading) == 1 else np.sum(own * data, axis=1)
        ends = np.cumsum(np.r_[0, np.tile(lengths * len(others), len(leading))])
        columns = np.tile(self._columns[kept].ravel(), len(leading))
        index = np.int32 if ends[-1] < 2**31 else np.int64
        return csr_array(
            (data.ravel(), columns, ends.astype(index)), shape=(len(self.leading), len(self.others))
        )

    def within(self, moments: FloatArray, ridges: FloatArray | None = None) -> Any:
        sizes, size = self.stack.sizes, len(self.others)
        diagonal = [
            summed(self.codes[a], self.moment(moments, a, a), sizes[a]) + (0 if ridges is None else ridges[a])
            for a in self.cells.others
        ]
        rows, columns, values = [np.arange(size)], [np.arange(size)], [np.concatenate(diagonal)]
        for (a, b), (pairs, (first, second)) in self._crossings.items():
            values += [summed(pairs, self.moment(moments, a, b), len(first))] * 2
            rows += [first + self.starts[a], second + self.starts[b]]
            columns += rows[:-3:-1]
        return csr_array(
            (np.concatenate(values), (np.concatenate(rows), np.concatenate(columns))), shape=(size, size)
        )

    def times(self, moments: FloatArray, matrix: FloatArray) -> FloatArray:
        """A @ matrix"""
        first = matrix[self.leading]
        result: FloatArray = np.empty_like(matrix)
        top = by_level(self.blocks(moments), first)
        if self.cells.others:
            between, second = self.between(moments), matrix[self.others]
            top += between @ second
            result[self.others] = between.T @ first + self.within(moments) @ second
        result[self.leading] = top
        return result


def by_level(blocks: FloatArray, matrix: FloatArray) -> FloatArray:
    """The rows of each leading level, times its block."""
    if len(blocks) == 1:
        return blocks[0, 0, :, None] * matrix
    result: FloatArray = np.einsum("abl,blk->alk", blocks, matrix.reshape(*blocks.shape[1:], -1)).reshape(
        matrix.shape
    )
    return result
