"""One pass at given coefficients and effects, summed by level and by cell."""

import operator
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from ..._core import FloatArray
from ..._data import Batch
from ..._native import places as native
from .._rows import ModelRows
from ..families._loss import GIVEN, Loss
from ._design import AbsorbingDesign
from ._level_sums import BLOCK_ROWS
from ._pattern import Pattern
from ._stack import Codes, multiplier


class Wanted(NamedTuple):
    """What a pass needs to know of the cells, which is all that travels to a worker."""

    leading: int  # the column whose levels they are, if there is no other
    n_cells: int
    slopes: list[int | None]
    pairs: list[tuple[int, int]]

    @classmethod
    def of(cls, pattern: Pattern) -> "Wanted":
        column = pattern.stack.terms[pattern.cells.leading[0]].column
        return cls(column, pattern.cells.count, pattern.slopes, pattern.pairs)

    def blocks(self, rows: ModelRows, cells: Codes | None) -> Iterator[tuple[Batch, Codes]]:
        for block in rows.blocks(BLOCK_ROWS):
            yield block, block.codes(self.leading) if cells is None else cells[rows.span(block)]

    def add_moments(self, block: Batch, cells: Codes, weights: FloatArray, moments: FloatArray) -> None:
        for pair, own in zip(self.pairs, moments, strict=True):
            values = weights
            for column in (self.slopes[index] for index in pair if index):
                values = values * block.X[:, column]
            native.add_by_place(cells, values, own)


class AbsorbedSums(NamedTuple):
    totals: FloatArray
    moments: FloatArray  # of the cells
    cross: FloatArray  # for each effect: Σ curvature · z x unless the pass was light, and last Σ score · z
    gramian: FloatArray  # of the design, with its score as a last column; empty if the pass was light

    def plus(self, later: "AbsorbedSums") -> "AbsorbedSums":
        with np.errstate(all="ignore"):
            return AbsorbedSums(*map(np.add, self, later))


def _prior_moments(wanted: Wanted, rows: ModelRows, _: int, cells: Codes | None = None) -> FloatArray:
    moments = np.zeros((len(wanted.pairs), wanted.n_cells))
    for block, own in wanted.blocks(rows, cells):
        weight = np.ones(len(own)) if block.weight is None else block.weight.astype(np.float64)
        wanted.add_moments(block, own, weight, moments)
    return moments


def prior_moments(rows: ModelRows, pattern: Pattern) -> FloatArray:
    """Of the cells, at the rows' own weights."""
    per_row = [] if pattern.cells.of_rows is None else [pattern.cells.of_rows]
    moments: FloatArray = rows.reduce(
        partial(_prior_moments, Wanted.of(pattern)), operator.add, 1, per_row=per_row
    )
    return moments


@np.errstate(all="ignore")
def _sums(
    wanted: Wanted,
    design: AbsorbingDesign,
    raw: FloatArray,
    loss: Loss,
    kind: str,
    rows: ModelRows,
    n_threads: int,
    cells: Codes | None = None,
) -> AbsorbedSums:
    stack, size, totals = design.stack, 0 if kind == "light" else design.size, np.zeros(3)
    moments, cross = np.zeros((len(wanted.pairs), wanted.n_cells)), np.zeros((stack.size, size + 1))
    gramian = np.zeros((size, size + 1))
    for block, own in wanted.blocks(rows, cells):
        (score,), (curvature,), part = design.evaluate(block, raw, loss, n_threads)
        totals, curvature = totals + part, score**2 if kind == "squared scores" else curvature
        wanted.add_moments(block, own, curvature, moments)
        for term, span in zip(stack.terms, stack.spans, strict=True):
            codes, slope = block.codes(term.column), multiplier(term, block)
            values, extra = (curvature, score) if slope is None else (curvature * slope, score * slope)
            if size:
                design.plain.add_by_code(block, codes, values[None], extra[None], cross[span], n_threads)
            else:
                native.add_by_place(codes, extra, cross[span, 0])
        if size:
            sums = design.plain.sums(block._replace(y=score, weight=curvature), 0 * raw, GIVEN, n_threads)
            gramian += np.column_stack([sums.gramian, sums.score])
    return AbsorbedSums(totals, moments, cross, gramian)


def absorbed_sums(
    rows: ModelRows,
    pattern: Pattern,
    design: AbsorbingDesign,
    raw: FloatArray,
    loss: Loss,
    kind: str,
    n_threads: int,
) -> AbsorbedSums:
    """A "light" pass leaves out the design, and one of "squared scores" takes them for the curvatures."""
    job = partial(_sums, Wanted.of(pattern), design, raw, loss, kind)
    per_row = [] if pattern.cells.of_rows is None else [pattern.cells.of_rows]
    sums: AbsorbedSums = rows.reduce(job, AbsorbedSums.plus, n_threads, per_row=per_row)
    return sums
