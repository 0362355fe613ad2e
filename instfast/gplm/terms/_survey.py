"""What the bases need from the data before the first sum: ranges, knots, length scales and centres."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ..._core import FloatArray, joined
from ..._data import Batch
from ..._native.ranges import column_ranges
from .._rows import ModelRows, kept_blocks, no_rows
from ._centres import choose_centres
from ._design import require_finite
from ._margins import BSplines, KernelFeatures, Margin
from ._quantiles import quantile_knots
from ._structure import Structure

_FEW_ROWS = 2048


def _has_centres(kernel: KernelFeatures) -> bool:
    return isinstance(kernel.centres, np.ndarray)


def _open_splines(structure: Structure) -> list[BSplines]:
    splines = (margin for margin in structure.margins if isinstance(margin, BSplines))
    return [spline for spline in splines if spline.bounds is None or spline.knots == "quantile"]


def _kernels(structure: Structure) -> list[KernelFeatures]:
    return [margin for margin in structure.margins if isinstance(margin, KernelFeatures)]


def unknown_in_advance(structure: Structure) -> list[str]:
    """What the user would have to give for the model to be fitted in one pass."""
    needed = [
        f"{'an array of knots' if spline.knots == 'quantile' else 'bounds'} for {spline.label}"
        for spline in _open_splines(structure)
    ] + [
        f"an array of centers for {kernel.label}"
        for kernel in _kernels(structure)
        if not _has_centres(kernel)
    ]
    return list(dict.fromkeys(needed))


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


def _with_length_scale(kernel: KernelFeatures, deviation: FloatArray) -> KernelFeatures:
    default = np.where(deviation > 0, deviation, 1) * np.sqrt(len(deviation) / 2)
    return replace(kernel, length_scale=default) if kernel.length_scale is None else kernel


def survey(structure: Structure, rows: ModelRows, n_threads: int) -> Structure:
    """The structure with every margin complete. The rows are read only if some margin needs them."""
    kernels, splines = _kernels(structure), _open_splines(structure)
    spread = [column for kernel in kernels if not _has_centres(kernel) for column in kernel.columns]
    if columns := spread + list(dict.fromkeys(spline.column for spline in splines)):
        look = (
            partial(_look, structure, columns, len(spread))
            if spread
            else partial(_ranges, structure, columns)
        )
        extent = rows.reduce(look, partial(joined, _Extent.merged), n_threads)
        if extent is None:
            raise no_rows(rows.source)

    complete: dict[Margin, Margin] = {}
    for given in kernels:
        if isinstance(given.centres, np.ndarray):
            complete[given] = _with_length_scale(
                given, _Extent.of(given.centres, len(given.columns)).deviation
            )
        else:
            own = [columns.index(column) for column in given.columns]
            kernel = _with_length_scale(given, extent.deviation[own])
            few = None if extent.rows is None else extent.rows[:, own]
            complete[given] = replace(kernel, centres=choose_centres(kernel, rows, extent.low[own], few))

    bounded = {}
    for spline in splines:
        low, high = (float(ends[columns.index(spline.column)]) for ends in (extent.low, extent.high))
        if spline.bounds is None and low == high:
            raise ValueError(
                f"{spline.label} cannot be fitted: its column {structure.columns.label(spline.column)} is "
                f"constant in all {extent.n_rows} sample(s)"
            )
        bounded[spline] = replace(spline, bounds=spline.bounds or (low, high))
    knots = quantile_knots([spline for spline in bounded.values() if spline.knots == "quantile"], rows)
    for open_spline, spline in bounded.items():
        complete[open_spline] = spline.with_knots(knots[spline]) if spline in knots else spline
    return structure.with_margins(complete)
