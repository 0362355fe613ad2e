"""The effects of all the absorbed terms in one vector, and each row's places in it."""

from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise

import numpy as np
from numpy.typing import NDArray

from ..._core import FloatArray
from ..._data import Batch
from ..._native import places as native
from ..terms._absorbed import Absorbed

Codes = NDArray[np.int32]


def summed(codes: Codes, values: FloatArray, size: int) -> FloatArray:
    native.add_by_place(codes, values, out := np.zeros(size))
    return out


def grown(table: FloatArray, size: int) -> FloatArray:
    """With at least so many rows, and room for more, so that levels can keep appearing at a linear cost."""
    return (
        table if size <= len(table) else np.pad(table, [(0, max(size - len(table), len(table) // 2)), (0, 0)])
    )


def multiplier(term: Absorbed, block: Batch) -> FloatArray | None:
    return None if term.slope is None else np.ascontiguousarray(block.X[:, term.slope], np.float64)


class Stack:
    """Each term has a spare place at its end, for the levels that a fit did not see."""

    def __init__(self, terms: Sequence[Absorbed], n_levels: Mapping[int, int]) -> None:
        self.terms, self.sizes = terms, [n_levels[term.column] + 1 for term in terms]
        self.spans = [slice(*ends) for ends in pairwise(accumulate(self.sizes, initial=0))]
        self.size = self.spans[-1].stop
        self.fixed = [index for index, term in enumerate(terms) if not term.is_random]
        self.random = [index for index, term in enumerate(terms) if term.is_random]

    def cost(self, ridges: FloatArray, effects: FloatArray) -> float:
        """The penalty on the random effects."""
        return float(sum(ridges[index] * np.sum(effects[self.spans[index]] ** 2) for index in self.random))

    def places(self, block: Batch) -> tuple[Codes, FloatArray | None]:
        """And what multiplies each effect, unless that is always one. Both have a row for each term."""
        places = np.empty((len(self.terms), len(block.X)), np.int32)
        for own, term, span in zip(places, self.terms, self.spans, strict=True):
            np.add(block.codes(term.column), span.start, out=own)
        slopes = [multiplier(term, block) for term in self.terms]
        if all(slope is None for slope in slopes):
            return places, None
        return places, np.array([np.ones(len(block.X)) if slope is None else slope for slope in slopes])

    def add_rows(self, block: Batch, table: FloatArray, out: FloatArray, n_threads: int) -> None:
        """To each row of `out`, those of the table for its levels."""
        native.add_looked_up(*self.places(block), table, out, n_threads)
