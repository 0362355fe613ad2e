"""The cross-products A = DᵀWD of the effects' indicators D, as blocks, from the weights of the cells."""

from itertools import combinations, combinations_with_replacement
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from ..._core import FloatArray, cached_property
from ..._native import places as native
from ._cells import Cells
from ._stack import Codes, Stack, summed


class Pattern:
    """A is [[blocks, between], [betweenᵀ, within]], for the leading terms and then the others.

    A cell's moments are Σ w z z′ for each pair of the multipliers: 1, and then the distinct slopes.
    """

    def __init__(self, stack: Stack, cells: Cells) -> None:
        self.stack, self.cells = stack, cells
        self.slopes = list(dict.fromkeys([None, *(term.slope for term in stack.terms)]))
        self.pairs = list(combinations_with_replacement(range(len(self.slopes)), 2))
        self.codes = [cells.codes[term.column] for term in stack.terms]
        levels, self.n_levels = self.codes[cells.leading[0]], stack.sizes[cells.leading[0]]
        self.leading, self.others = (
            np.concatenate(
                [np.empty(0, np.intp), *(np.arange(stack.spans[i].start, stack.spans[i].stop) for i in own)]
            )
            for own in (cells.leading, cells.others)
        )
        starts = np.cumsum([0, *(stack.sizes[index] for index in cells.others)], dtype=np.int32)
        self.starts = dict(zip(cells.others, starts, strict=False))
        self.lengths = np.diff(
            np.searchsorted(levels, np.arange(self.n_levels + 1, dtype=np.int32))
        )  # the cells of each leading level

    @cached_property
    def _crossings(self) -> dict[tuple[int, int], Any]:
        codes, sizes = self.codes, self.stack.sizes
        return {
            (a, b): native.find_pairs(codes[a], sizes[a], codes[b], sizes[b])
            for a, b in combinations(self.cells.others, 2)
        }

    @cached_property
    def places(self) -> Codes:
        """Of each cell's effects among the others."""
        result = np.empty((self.cells.count, len(self.starts)), np.int32)
        for column, (index, start) in enumerate(self.starts.items()):
            np.add(self.codes[index], start, out=result[:, column])
        return result

    @cached_property
    def graph(self) -> native.Graph:
        return native.Graph(self.lengths, self.places, len(self.others))

    @cached_property
    def linking(self) -> tuple[native.Graph, Any, Any]:
        """The graph of the levels with several cells, those levels, and their cells.

        The fixed effect of a level with one cell takes up all that the others would say about it.
        """
        if not (self.lengths == 1).any():
            return self.graph, slice(None), slice(None)
        levels, cells = (
            np.flatnonzero(self.lengths > 1),
            np.flatnonzero(np.repeat(self.lengths > 1, self.lengths)),
        )
        return (
            native.Graph(self.lengths[levels], self.places.take(cells, axis=0), len(self.others)),
            levels,
            cells,
        )

    def moment(self, moments: FloatArray, a: int, b: int) -> FloatArray:
        own = sorted(self.slopes.index(self.stack.terms[index].slope) for index in (a, b))
        result: FloatArray = moments[self.pairs.index((own[0], own[1]))]
        return result

    def _by_level(self, values: FloatArray) -> FloatArray:
        """The cells of a level are adjacent, and a scatter would wait for each sum in turn."""
        if not self.cells.others:
            return values
        result, lengths = np.zeros(self.n_levels), self.lengths
        result[lengths > 0] = np.add.reduceat(values, (np.cumsum(lengths) - lengths)[lengths > 0])
        return result

    def blocks(self, moments: FloatArray) -> FloatArray:
        """leading terms × leading terms × levels"""
        leading = self.cells.leading
        return np.array([[self._by_level(self.moment(moments, a, b)) for b in leading] for a in leading])

    def between(self, moments: FloatArray, mixing: FloatArray | None = None) -> Any:
        """With each level's rows times its matrix in `mixing`. Entries may repeat, and then add up."""
        leading, others, lengths = self.cells.leading, self.cells.others, self.lengths
        data = np.empty((len(leading), self.cells.count, len(others)))
        for a, first in enumerate(leading):
            for b, second in enumerate(others):
                data[a, :, b] = self.moment(moments, first, second)
        if mixing is not None:
            own = np.repeat(mixing, lengths, axis=2)[..., None]
            data = own[0] * data if len(leading) == 1 else np.sum(own * data, axis=1)
        ends = np.cumsum(np.r_[0, np.tile(lengths * len(others), len(leading))])
        columns = np.tile(self.places.ravel(), len(leading))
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
