"""The sums of a pass by way of tables, where the design is mostly factors or its columns repeat their values.

A row then costs a few updates, however many terms share its columns. Nothing is rounded: a column is a key
only if its distinct values in the batch are few, and each margin is evaluated once at each of them.
"""

import math
import weakref
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ..._core import FloatArray, isa_code
from ..._data import Batch
from ..._native import design as native
from ..families._loss import SQUARED, Loss
from ._compiling import compiled, margin_rows
from ._layout import Layout
from ._margins import BSplines, Indicators, KernelFeatures, Number
from ._structure import Structure
from ._table_plan import DENSE, Axis, Need, Plan, grouped, plan_tables, update_cost

_FEWEST_ROWS = 24_000  # below which planning costs more than it saves
_ROWS_PER_VALUE = 8
_MOST_CELLS = 1 << 21
_DIRECT_COST = 1.25  # of an update of the Gramian itself, beside one of a table
_CURVATURE, _SCORE, _SQUARE, _PRESENCE = (
    native.WEIGHTS[name] for name in ("curvature", "score", "squared score", "presence")
)

_Steps = tuple[tuple[int, int], ...]  # axes, each with its stride
_Term = tuple[int, _Steps]  # with its first raw column


class Wanted(NamedTuple):
    squared_scores: bool
    gramian: bool
    counts: bool


class _Axes:
    """Those of the margins and bins of a design, given the values of the columns that have few."""

    def __init__(self, layout: Layout, bins: dict[int, FloatArray], few: dict[int, native.Values]) -> None:
        self.planned: list[Axis] = []
        self.native: list[tuple[int, int, int, Any]] = []
        sparse = [product for product in layout.products if not isinstance(product[0], KernelFeatures)]
        margins = list(dict.fromkeys(margin for product in sparse for margin in product))
        valued = [margin for margin in margins if isinstance(margin, BSplines | Number)]
        self.has_keys = bool(few) or len(valued) < len(margins)
        self.evaluated = [margin for margin in valued if margin.column not in few]
        own: dict[Any, int] = {m: self._add("evaluated", Axis(*_shape(m)), 0) for m in self.evaluated}

        values = {column: known.array() for column, known in few.items()}
        sources = {c: self._add("values", Axis(len(values[c]), 0), c, known) for c, known in few.items()}
        for margin in margins:
            if isinstance(margin, Indicators):
                own[margin] = self._add("levels", Axis(layout.n_levels[margin.column], 0), margin.column)
            elif isinstance(margin, BSplines | Number) and margin.column in few:
                axis = Axis(*_shape(margin), source := sources[margin.column])
                rows = margin_rows(margin, layout, values[margin.column])
                own[margin] = self._add("looked up", axis, source, (axis.width, *rows))
        self.bins = []
        for column, edges in bins.items():
            if column in few:
                found = 0, np.searchsorted(edges[1:], values[column], "right"), ()
                self.bins.append(
                    self._add("looked up", Axis(len(edges), 0, sources[column]), sources[column], found)
                )
            else:
                self.bins.append(self._add("binned", Axis(len(edges), 0), column, edges))
        width = 4 if layout.n_dense <= 4 else -(-layout.n_dense // 8) * 8
        self.planned.append(Axis(width, width))

        self.terms: list[_Term] = []
        for product in sparse:
            shape = layout.shape(product)
            steps = tuple((own[m], math.prod(shape[place + 1 :])) for place, m in enumerate(product))
            self.terms.append((layout.spans[product].start, steps))

    def _add(self, kind: str, axis: Axis, source: int, contents: Any = None) -> int:
        self.planned.append(axis)
        self.native.append((native.AXES[kind], axis.size, source, contents))
        return len(self.native) - 1


def _shape(margin: BSplines | Number) -> tuple[int, int]:
    return (margin.size, 4) if isinstance(margin, BSplines) else (1, 1)


class _Parts(NamedTuple):
    """Where each begins among the sums. The score comes first, and the Gramian has only its lower blocks."""

    counts: int
    bins: int
    gramian: int
    end: int


def _needs(axes: _Axes, layout: Layout, wanted: Wanted, parts: _Parts) -> Iterator[tuple[int, int, _Steps]]:
    """Each has a weight, its first place among the sums, and its axes with their strides there."""
    size, terms = layout.size, [(0, ((DENSE, 1),) * (layout.n_dense > 1)), *axes.terms]
    weight = _SQUARE if wanted.squared_scores else _CURVATURE
    if layout.n_dense == 1 and wanted.gramian:
        yield from ((_SCORE, 0, ()), (weight, parts.gramian, ()))
    for index, (start, steps) in enumerate(axes.terms):
        yield _SCORE, start, steps
        if wanted.counts:
            yield _PRESENCE, parts.counts + start, steps
        rows = tuple((axis, step * size) for axis, step in steps)
        for other, columns in terms[: index + 2] if wanted.gramian else ():
            yield weight, parts.gramian + start * size + other, rows + columns
    first = parts.bins
    for axis in axes.bins:
        rows = ((axis, size + 2),)
        yield from ((_CURVATURE, first + start, rows + steps) for start, steps in terms)
        yield from ((_SCORE, first + size, rows), (_SQUARE, first + size + 1, rows))
        first += axes.planned[axis].size * (size + 2)


def _spreads(axes: _Axes, needs: list[tuple[int, int, _Steps]], plan: Plan) -> Iterator[Any]:
    """A key that a need has twice moves along a diagonal. A valued axis is in the table twice."""
    for (_, first, steps), (index, keyed) in zip(needs, plan.served, strict=True):
        _, valued, keys = plan.tables[index]
        order: list[int | None] = [*keys, *valued]
        strides: dict[int, int] = {}
        looked_up = []
        for axis, stride in steps:
            if axes.planned[axis].source in keyed:
                looked_up.append((axis, stride))
                continue
            place = order.index(axis)
            strides[place] = strides.get(place, 0) + stride
            order[place] = None if place >= len(keys) else axis
        yield index, first, strides, looked_up


def _direct_cost(axes: _Axes, needs: tuple[Need, ...]) -> float:
    """Of a tensor product with itself, the direct pass takes only the lower half."""
    total = 0.0
    for _, own in needs:
        widths, half = sorted(axes.planned[axis].width or 1 for axis in own), len(own) // 2
        total += update_cost(widths) / (2 if widths.count(4) > 2 and own[:half] == own[half:] else 1)
    return total


class _Prepared(NamedTuple):
    tabulation: native.Tabulation
    parts: _Parts
    row_cost: float


class TabledPass:
    """It remembers the plans for its last batch, as a fit reads the same one again and again."""

    def __init__(
        self, structure: Structure, layout: Layout, shift: FloatArray, bins: dict[int, FloatArray]
    ) -> None:
        self.structure, self.layout, self.shift, self.bins = structure, layout, shift, bins
        self._last: tuple[Any, _Axes, dict[Wanted, _Prepared | None]] | None = None

    def _axes(self, X: Any, n_threads: int) -> _Axes:
        margins = (margin for margin in self.structure.margins if isinstance(margin, BSplines | Number))
        columns = sorted({*(margin.column for margin in margins), *self.bins})
        found = native.few_values(X, columns, min(len(X) // _ROWS_PER_VALUE, 1 << 16), isa_code(), n_threads)
        few = {
            c: own for c, own in zip(columns, found, strict=True) if own and np.isfinite(own.array()).all()
        }
        return _Axes(self.layout, self.bins, few)

    def _prepare(self, axes: _Axes, wanted: Wanted, n_rows: int) -> _Prepared | None:
        """None if the direct pass is cheaper."""
        if not axes.has_keys:
            return None
        layout, size = self.layout, self.layout.size
        bins_end = 2 * size + sum(map(len, self.bins.values())) * (size + 2)
        parts = _Parts(size, 2 * size, bins_end, bins_end + size**2 * wanted.gramian)
        needs = list(_needs(axes, layout, wanted, parts))
        bare = tuple(Need(weight, tuple(axis for axis, _ in steps)) for weight, _, steps in needs)
        plan = plan_tables(tuple(axes.planned), bare, 1 << n_rows.bit_length() - 1)
        updates = sum(update_cost([axes.planned[a].width for a in table.valued]) for table in plan.tables)
        if (
            updates > _DIRECT_COST * _direct_cost(axes, bare)
            or plan.n_cells > _MOST_CELLS + size**2
            or max(len(table.keys) + len(table.valued) for table in plan.tables) > native.AXIS_LIMIT
        ):
            return None
        kernels = [product for product in layout.products if isinstance(product[0], KernelFeatures)]
        alone = Layout(len(self.shift), [*kernels, *((m,) for m in axes.evaluated)], {}, layout.origins)
        design = compiled(alone, self.structure.linear, self.shift, self.structure.offset, {})
        spreads = list(_spreads(axes, needs, plan))
        tabulation = native.Tabulation(design, axes.native, grouped(plan.tables), spreads, parts.end)
        return _Prepared(tabulation, parts, 4 * plan.cost + layout.n_dense * (30 + layout.n_dense / 2))

    def _prepared(self, X: Any, wanted: Wanted, n_threads: int) -> _Prepared | None:
        if (last := self._last) is None or last[0]() is not X:
            last = self._last = weakref.ref(X), self._axes(X, n_threads), {}
        if wanted not in last[2]:
            last[2][wanted] = self._prepare(last[1], wanted, len(X))
        return last[2][wanted]

    def sums(
        self, batch: Batch, coefficients: FloatArray, loss: Loss, wanted: Wanted, n_threads: int
    ) -> tuple[FloatArray, ...] | None:
        """The fields of `Sums`, or None for the direct pass, which also gets what is not finite."""
        size, n = self.layout.size, self.layout.n_dense
        n_terms = len(self.layout.products) + len(self.bins)
        if len(batch.X) < _FEWEST_ROWS * max(n_terms / 16, 1) or size == n:
            return None
        # Where every curvature is one, the Gramian's first column has the counts.
        has_counts = wanted.counts and loss == SQUARED and batch.weight is None and not wanted.squared_scores
        wanted = wanted._replace(counts=wanted.counts and not has_counts)
        if (prepared := self._prepared(batch.X, wanted, n_threads)) is None:
            return None
        (tabulation, parts, row_cost), placed = prepared, None
        if coefficients[n:].any():
            placed = np.zeros(parts.end)
            placed[n:size] = coefficients[n:]
        assert batch.y is not None
        rows, options = (batch.X, batch.y, batch.weight), (wanted.squared_scores, wanted.gramian, row_cost)
        found = tabulation.sums(*rows, coefficients[:n], placed, loss, *options, isa_code(), n_threads)
        if found is None:  # a missing level, or a buffer that has been filled again
            self._last = None
            return None
        totals, dense_gramian, dense_score, sums = found
        if not np.isfinite(sums).all():
            return None
        bins = sums[parts.bins : parts.gramian].reshape(1, -1, size + 2)
        if not wanted.gramian:
            return np.empty((0, 0)), np.empty(0), np.empty(0), totals, bins
        lower = sums[parts.gramian :].reshape(size, size)
        if n > 1:
            lower[:n, :n], sums[:n] = dense_gramian, dense_score
        counts = lower[n:, 0] if has_counts else sums[parts.counts + n : parts.bins]
        gramian = np.where(np.tri(size, dtype=bool), lower, lower.T)
        return gramian, sums[:size].copy(), counts.copy(), totals, bins
