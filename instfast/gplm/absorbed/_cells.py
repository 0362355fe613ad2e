"""Cells: the combinations of absorbed levels that occur. Their weights give the effects' cross-products."""

from functools import partial
from typing import Any

import numpy as np

from ..._data import Batch
from ..._native import places as native
from .._rows import ModelRows, all_codes
from ._stack import Stack


def _codes_of(columns: list[int], batch: Batch) -> list[Any]:
    return [batch.codes(column) for column in columns]


class Cells:
    """They are in the order of the factor with the most levels, whose terms are `leading`."""

    def __init__(self, stack: Stack, rows: ModelRows | None) -> None:
        sizes = {term.column: size for term, size in zip(stack.terms, stack.sizes, strict=True)}
        first, *others = columns = sorted(sizes, key=lambda column: -sizes[column])
        self.leading = [index for index, term in enumerate(stack.terms) if term.column == first]
        self.others = [index for index, term in enumerate(stack.terms) if term.column != first]
        self.count, self.of_rows = sizes[first], None
        self.codes = {first: np.arange(self.count, dtype=np.int32)}  # of each cell, by column
        if others:
            assert rows is not None
            codes = all_codes(rows, partial(_codes_of, columns))
            self.of_rows = codes.pop(0)
            for column in others:
                self.of_rows, (earlier, own) = native.find_pairs(
                    self.of_rows, self.count, codes.pop(0), sizes[column]
                )
                self.codes = {key: values.take(earlier) for key, values in self.codes.items()} | {column: own}
                self.count = len(own)
