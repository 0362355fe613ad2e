"""Splines of one column and their tensor products, alone or by another column."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from typing import Any, Self, cast

import numpy as np
from scipy.linalg import block_diag

from ..._core import FloatArray
from ._finder import Finder, level_name
from ._knots import complement, line_and_bends, modes, unfolding
from ._margins import BSplines, Indicators, Number, Product
from ._public import Spline, TensorSpline, check_interval, given_knots, marginal_splines
from ._smooth import Part, Seen, Smooth


def _margin(written: Spline, column: int, label: str) -> BSplines:
    bounds = None if written.bounds is None else check_interval(written.bounds, "bounds")
    knots = given_knots(written)
    placing = written.knots if knots is None else ()
    margin = BSplines(column, int(written.n_basis), bounds, placing, bool(written.cyclic), label)
    return margin if knots is None else margin.with_knots(knots)


def _kronecker(matrices: Iterable[Any]) -> FloatArray:
    kron: Any = np.kron
    result: FloatArray = reduce(kron, matrices)
    return result


@dataclass(frozen=True)
class SplineTerm(Smooth):
    by: Indicators | Number | None = None
    main_effects: bool = True

    written_as = (Spline, TensorSpline)

    @classmethod
    def of(cls, written: Spline | TensorSpline, finder: Finder) -> Self:
        splines, main_effects = marginal_splines(written), bool(getattr(written, "main_effects", True))
        columns = [finder.numeric(spline.column, "smoothed") for spline in splines]
        letters = "s" if len(columns) == 1 else "te" if main_effects else "ti"
        label = f"{letters}({', '.join(map(finder.name, columns))})"
        if len(set(columns)) < len(columns):
            raise ValueError(f"{label} names a column twice")
        by: Indicators | Number | None = None
        if written.by is not None:
            column = finder.find(written.by)
            by = Indicators(column) if finder.is_factor(column) else Number(column)
            label += f":{finder.name(column)}"
        margins = tuple(_margin(*pair, label) for pair in zip(splines, columns, strict=True))
        return cls(label, margins, tuple(spline.penalty for spline in splines), by, main_effects)

    @property
    def splines(self) -> tuple[BSplines, ...]:
        return cast(tuple[BSplines, ...], self.margins)

    @property
    def products(self) -> list[Product]:
        if self.by is None:
            return [self.margins]
        needs_sums = isinstance(self.by, Number) and not self.main_effects
        return [(self.by, *self.margins), *[self.margins] * needs_sums]

    @property
    def follows_its_columns(self) -> bool:
        return self.main_effects and not isinstance(self.by, Number)

    @property
    def is_watched(self) -> bool:
        """The line of a plain spline rests on all the rows."""
        return self.by is not None or len(self.margins) > 1

    def typical(self, curvatures: FloatArray) -> float:
        """One far knot inflates their mean."""
        is_even = all(isinstance(margin.knots, str) for margin in self.splines)
        return float(np.mean(curvatures) if is_even else np.median(curvatures))

    def masses(self, seen: Seen) -> FloatArray | None:
        """The sum of each product of B-splines over all the rows, if the pass has it."""
        if isinstance(self.by, Indicators):
            result: FloatArray = seen.sums(self.products[0]).sum(axis=0)
            return result
        return None if self.by is not None and self.main_effects else seen.sums(self.margins)

    def _columns(self, masses: FloatArray | None) -> tuple[FloatArray, FloatArray]:
        """Coefficients that no penalty couples, and each penalty's cost of each of them.

        The margins' penalties commute, so the products of their modes will do. B-splines sum to one and the
        constant is free, so subtracting a function's mean from its coefficients centres it at no cost.
        """
        splines, first = self.splines, self.splines[0]
        for axis, margin in enumerate(splines) if masses is not None else ():
            masses = np.moveaxis(np.tensordot(unfolding(margin), np.asarray(masses), (0, axis)), 0, axis)
        if len(splines) == 1 and not first.cyclic:
            bends = line_and_bends(first, np.ones(first.size) if masses is None else masses)
            columns = np.column_stack([np.ones(first.size), bends])
            costs = np.r_[0.0, 0.0, np.ones(first.size - 2)][None]
        else:
            own = []
            for axis, margin in enumerate(splines):
                within = np.eye(margin.n_basis)
                if not self.main_effects:
                    assert masses is not None
                    within = complement(np.moveaxis(masses, axis, 0).reshape(margin.n_basis, -1).sum(axis=1))
                own.append(modes(margin, within))
            columns = _kronecker(vectors for vectors, _ in own)
            costs = np.reshape(np.meshgrid(*(cost for _, cost in own), indexing="ij"), (len(own), -1))
        if masses is None or not self.main_effects:
            return columns, costs
        return (columns - masses.ravel() @ columns / masses.sum())[:, 1:], costs[:, 1:]

    def parts(self, seen: Seen, *, select: bool) -> list[Part]:
        (columns, costs), given = self._columns(self.masses(seen)), self.penalties
        is_free = ~costs.any(axis=0)
        free, curved, costs = np.linalg.qr(columns[:, is_free])[0], columns[:, ~is_free], costs[:, ~is_free]
        if select and is_free.any():
            curved = np.hstack([curved - free @ (free.T @ curved), free])
            free, costs, given = free[:, :0], block_diag(costs, np.ones((1, free.shape[1]))), (*given, None)
        if any(margin.cyclic for margin in self.splines):
            unfolded = _kronecker(map(unfolding, self.splines))
            free, curved = unfolded @ free, unfolded @ curved

        span, size = seen.layout.spans[self.products[0]], len(curved)
        if not isinstance(self.by, Indicators):
            return [Part(self.label, span, free, curved, costs, given)]
        starts = {level: span.start + size * code for level, code in seen.levels[self.by.column].items()}
        return [
            Part(f"{self.label}[{level_name(level)}]", slice(start, start + size), free, curved, costs, given)
            for level, start in starts.items()
        ]
