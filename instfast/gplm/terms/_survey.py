"""What the bases need from the data before the first sum: ranges, knots, length scales and centres."""

from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

import numpy as np

from ..._core import FloatArray, joined
from ..._data import Batch
from ..._native.ranges import column_ranges
from .._rows import ModelRows, kept_blocks, no_rows
from ._centres import choose_centres
from ._design import require_finite
from ._quantiles import quantile_knots
from ._structure import KernelTerm, SplineTerm, Structure

_FEW_ROWS = 2048


def _has_centres(term: KernelTerm) -> bool:
    return isinstance(term.centres, np.ndarray)


def _at_quantiles(term: SplineTerm) -> bool:
    return isinstance(term.knots, str) and term.knots == "quantile"


def unknown_in_advance(structure: Structure) -> list[str]:
    """What the user would have to give for the model to be fitted in one pass."""
    return [
        f"an array of knots for {term.label}" if _at_quantiles(term) else f"bounds for {term.label}"
        for term in structure.splines
        if term.bounds is None or _at_quantiles(term)
    ] + [f"an array of centers for {term.label}" for term in structure.kernels if not _has_centres(term)]


class _Extent(NamedTuple):
    """Of some columns. The mean, deviation and rows are of the first `n_spread` alone, the kernels'."""

    n_rows: int
    low: FloatArray
    high: FloatArray
    mean: FloatArray
    deviation: FloatArray
    rows: FloatArray | None  # while they are few

    @classmethod
    def of(cls, rows: FloatArray, n_spread: int) -> "_Extent":
        low, high, spread = rows.min(axis=0), rows.max(axis=0), rows[:, :n_spread]
        spans = np.where(high > low, high - low, 1)[:n_spread]  # dividing by them keeps the squares in range
        scaled = (spread - low[:n_spread]) / spans
        mean, deviation = low[:n_spread] + spans * scaled.mean(axis=0), spans * scaled.std(axis=0)
        return cls(len(rows), low, high, mean, deviation, spread if len(rows) <= _FEW_ROWS else None)

    def merged(self, later: "_Extent") -> "_Extent":
        n_rows, gap = self.n_rows + later.n_rows, later.mean - self.mean
        early, late = np.sqrt(self.n_rows / n_rows), np.sqrt(later.n_rows / n_rows)
        return _Extent(
            n_rows,
            np.minimum(self.low, later.low),
            np.maximum(self.high, later.high),
            self.mean + late**2 * gap,
            np.hypot(np.hypot(early * self.deviation, late * later.deviation), early * late * gap),
            np.r_[self.rows, later.rows] if n_rows <= _FEW_ROWS else None,
        )


def _look(
    structure: Structure, columns: list[int], n_spread: int, batches: Iterable[Batch], _: int
) -> _Extent | None:
    total = None
    for block, rows in kept_blocks(batches, columns):
        with np.errstate(all="ignore"):
            extent = _Extent.of(rows, n_spread)
        if not np.isfinite([extent.low, extent.high]).all():
            require_finite(block, structure)
        total = joined(_Extent.merged, total, extent)
    return total


def _ranges(
    structure: Structure, columns: list[int], batches: Iterable[Batch], n_threads: int
) -> _Extent | None:
    """The same without kernels, where a native pass finds all that is needed."""
    total = None
    for batch in batches:
        n_rows, low, high = column_ranges(batch.X, np.array(columns, dtype=np.intp), batch.weight, n_threads)
        if n_rows:
            if not np.isfinite([low, high]).all():
                require_finite(batch, structure)
            total = joined(_Extent.merged, total, _Extent(n_rows, low, high, low[:0], low[:0], np.empty(0)))
    return total


def _with_length_scale(term: KernelTerm, deviation: FloatArray) -> KernelTerm:
    default = np.where(deviation > 0, deviation, 1) * np.sqrt(len(deviation) / 2)
    return term._replace(length_scale=default) if term.length_scale is None else term


def survey(structure: Structure, rows: ModelRows, n_threads: int) -> Structure:
    """The structure with every term complete. The rows are read only if some term needs them."""
    spread = [column for term in structure.kernels if not _has_centres(term) for column in term.columns]
    ranged = [term.columns[0] for term in structure.splines if term.bounds is None or _at_quantiles(term)]
    if columns := spread + ranged:
        look = (
            partial(_look, structure, columns, len(spread))
            if spread
            else partial(_ranges, structure, columns)
        )
        extent = rows.reduce(look, partial(joined, _Extent.merged), n_threads)
        if extent is None:
            raise no_rows(rows.source)

    kernels = []
    for kernel in structure.kernels:
        if isinstance(kernel.centres, np.ndarray):
            kernels.append(
                _with_length_scale(kernel, _Extent.of(kernel.centres, len(kernel.columns)).deviation)
            )
        else:
            own = [columns.index(column) for column in kernel.columns]
            kernel = _with_length_scale(kernel, extent.deviation[own])
            few = None if extent.rows is None else extent.rows[:, own]
            kernels.append(kernel._replace(centres=choose_centres(kernel, rows, extent.low[own], few)))

    splines = []
    for spline in structure.splines:
        if spline.bounds is None:
            place = columns.index(spline.columns[0])
            if extent.low[place] == extent.high[place]:
                raise ValueError(
                    f"{spline.label} cannot be fitted: its column is constant in all "
                    f"{extent.n_rows} sample(s)"
                )
            spline = spline._replace(bounds=(float(extent.low[place]), float(extent.high[place])))
        splines.append(spline)
    knots = quantile_knots(list(filter(_at_quantiles, splines)), rows)
    splines = [term.with_knots(knots[term.columns[0]]) if _at_quantiles(term) else term for term in splines]
    return structure._replace(kernels=tuple(kernels), splines=tuple(splines))
