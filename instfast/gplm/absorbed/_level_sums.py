"""Each level's sum of the raw columns, from the first pass. For one factor, squared loss needs no more."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._core import FloatArray
from ..._data import Batch
from ..terms._design import Design
from ..terms._layout import Layout
from ..terms._structure import Structure
from ._stack import grown, multiplier

MOST_VALUES = 1 << 28
BLOCK_ROWS = 1 << 16  # whose working vectors stay in cache


def _usual_values(design: Design, batch: Batch) -> FloatArray:
    """Of the linear columns and the response."""
    assert batch.y is not None
    rows = np.arange(min(len(batch.X), 1 << 16)) if batch.weight is None else np.flatnonzero(batch.weight)
    X = batch.X[rows := rows[:: len(rows) // 64 + 1]]
    return np.median(
        np.column_stack([X[:, design.structure.linear], batch.y[rows] - design.offset(X)]), axis=0
    )


class LevelSums:
    """For each term and level: Σ w z (x − shift, y − offset − shift), and the rows of positive weight.

    z is the term's slope, or one. Only a pass changes it, and only the copy that it made for itself.
    """

    def __init__(self, layout: Layout, shift: FloatArray, tables: list[FloatArray]) -> None:
        self.layout, self.shift, self.tables = layout, shift, tables

    @classmethod
    def add(
        cls,
        sums: "LevelSums | None",
        batch: Batch,
        design: Design,
        n_levels: Mapping[int, int],
        n_threads: int,
    ) -> "LevelSums | None":
        terms, layout = design.structure.absorbed, design.layout
        if (count := sum(n_levels[term.column] for term in terms)) * (layout.size + 2) > MOST_VALUES:
            raise ValueError(
                f"{count:,} absorbed levels times {layout.size} other columns would take "
                f"{8e-9 * count * layout.size:.1f} GB a copy, and the limit is {8e-9 * MOST_VALUES:.1f} GB. "
                "Absorb the other factors too, or use smaller bases."
            )
        if sums is None:
            if not batch.count_samples():
                return None
            sums = cls(layout, _usual_values(design, batch), [np.zeros((0, layout.size + 2)) for _ in terms])
        sums = sums if sums.layout.is_like(layout) else sums.about(layout, sums.shift)
        design = Design(design.structure, layout, sums.shift[:-1])
        sums.tables = [
            grown(table, n_levels[t.column] + 1) for table, t in zip(sums.tables, terms, strict=True)
        ]
        for block in batch.parts(BLOCK_ROWS * batch.columns.size):
            assert block.y is not None
            weight = np.ones(len(block.X)) if block.weight is None else block.weight.astype(np.float64)
            extras = np.empty((2, len(weight)))
            np.subtract(block.y, design.offset(block.X) + sums.shift[-1], out=extras[0], dtype=np.float64)
            extras[0] *= weight
            extras[1] = weight > 0
            for term, table in zip(terms, sums.tables, strict=True):
                slope = multiplier(term, block)
                values, own = (
                    (weight, extras) if slope is None else (weight * slope, extras * [slope, slope**0])
                )
                design.add_by_code(block, block.codes(term.column), values[None], own, table, n_threads)
        return sums

    def about(self, layout: Layout, shift: FloatArray, codes: Mapping[int, Any] | None = None) -> "LevelSums":
        """A copy with other columns, as `Layout.carrier` takes them, and another shift."""
        if codes or not self.layout.is_like(layout):
            carrier = self.layout.carrier(layout, codes)
            tables = [
                np.ascontiguousarray(np.hstack([table[:, :-1] @ carrier, table[:, -1:]]))
                for table in self.tables
            ]
        else:
            tables = [table.copy() for table in self.tables]
        for table in tables:
            for column, gap in zip([*range(1, len(shift)), -2], self.shift - shift, strict=True):
                table[:, column] += gap * table[:, 0]
        return LevelSums(layout, shift, tables)

    def renumbered(self, codes: list[NDArray[Any]]) -> "LevelSums":
        """With a new code for each level of each term."""
        tables = [np.zeros((int(own.max(initial=0)) + 2, self.layout.size + 2)) for own in codes]
        for table, old, own in zip(tables, self.tables, codes, strict=True):
            np.add.at(table, own[: len(old)].astype(np.intp), old[: len(own)])
        return LevelSums(self.layout, self.shift, tables)

    def merged(self, later: "LevelSums") -> "LevelSums":
        layout = self.layout.joined(later.layout)
        first, second = (sums.about(layout, self.shift).tables for sums in (self, later))
        tables = [sorted(pair, key=len) for pair in zip(first, second, strict=True)]
        for shorter, longer in tables:
            longer[: len(shorter)] += shorter
        return LevelSums(layout, self.shift, [longer for _, longer in tables])

    def stacked(self, layout: Layout, shift: FloatArray, sizes: list[int]) -> FloatArray:
        tables = (grown(table[:size], size)[:size] for table, size in zip(self.tables, sizes, strict=True))
        return (
            LevelSums(self.layout, self.shift, [np.concatenate(list(tables))]).about(layout, shift).tables[0]
        )

    def save(self) -> dict[str, Any]:
        layout, tables = (
            self.layout,
            [table[: np.flatnonzero(table[:, -1]).max(initial=0) + 2] for table in self.tables],
        )
        return {"n_levels": layout.n_levels, "origins": layout.origins, "shift": self.shift, "tables": tables}

    @classmethod
    def load(cls, saved: dict[str, Any], structure: Structure) -> "LevelSums":
        return cls(structure.layout(saved["n_levels"], saved["origins"]), saved["shift"], saved["tables"])
