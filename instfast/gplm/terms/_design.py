"""The raw design: 1 | linear columns minus a shift | kernel features | B-splines | every factor level."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray

from ..._core import FloatArray, isa_code, require_size
from ..._data import Batch, Columns
from ..._native import design as native
from ._knots import bernstein_table, knot_grid
from ._structure import KernelTerm, SplineTerm, Structure

MAX_COLUMNS = 4096


def require_design_fits(size: int) -> None:
    require_size(
        size, MAX_COLUMNS, "The Gramian of a design", size**2, "Use fewer columns, levels or centers."
    )


def _compile(
    linear: Sequence[int],
    shift: FloatArray,
    kernels: Sequence[KernelTerm],
    splines: Sequence[SplineTerm],
    factors: dict[int, int],
    offset: int | None,
    bins: dict[int, FloatArray],
) -> native.Design:
    inputs = [(column, origin, 1.0) for column, origin in zip(linear, shift, strict=True)]
    sizes, scaled = [], [np.empty(0)]
    for kernel in kernels:
        assert kernel.length_scale is not None
        centres, scale = np.asarray(kernel.centres), 1 / kernel.length_scale
        inputs += zip(kernel.columns, centres[0], scale, strict=True)
        sizes.append((kernel.kind, len(kernel.columns), len(centres)))
        scaled.append(((centres - centres[0]) * scale).ravel())
    tables = []
    for spline in splines:
        start, step = (0.0, 1.0) if isinstance(spline.knots, np.ndarray) else knot_grid(spline)
        inputs.append((spline.columns[0], start, 1 / step))
        tables.append(bernstein_table(spline.knots) if isinstance(spline.knots, np.ndarray) else np.empty(0))
    inputs += [(column, 0.0, 1.0) for column in (*factors, *bins, *([] if offset is None else [offset]))]
    columns, shifts, scales = zip(*inputs, strict=True) if inputs else ((), (), ())
    n_basis = [spline.n_basis for spline in splines]
    return native.Design(
        columns,
        shifts,
        scales,
        len(linear),
        sizes,
        np.concatenate(scaled),
        n_basis,
        tables,
        list(factors.values()),
        list(bins.values()),
        offset is not None,
    )


def term_rows(term: KernelTerm | SplineTerm, points: FloatArray) -> FloatArray:
    """One smooth term's raw columns, at points that hold only the term's own columns."""
    alone = term._replace(columns=tuple(range(len(term.columns))))
    kernels, splines = ([alone], []) if isinstance(alone, KernelTerm) else ([], [alone])
    return _compile([], np.empty(0), kernels, splines, {}, None, {}).rows(points, isa_code(), 1)[:, 1:]


def kernel_matrix(term: KernelTerm) -> FloatArray:
    return term_rows(term, np.asarray(term.centres))


def require_finite(batch: Batch, structure: Structure) -> None:
    """Name the first bad value among the columns that the model uses."""
    labels = tuple(structure.columns.names or range(structure.columns.size))
    columns = Columns(len(structure.used), tuple(labels[column] for column in structure.used))
    for block in batch.parts():
        block._replace(
            X=block.X[:, structure.used], columns=columns if structure.used else block.columns
        ).require_finite()


def explain_nonfinite(batch: Batch, structure: Structure) -> NoReturn:
    require_finite(batch, structure)
    raise ValueError("the values are too large: their products overflow float64. Rescale the data.")


class Sums(NamedTuple):
    """One pass at given coefficients; gplm/losses.h defines score and curvature."""

    gramian: FloatArray
    score: FloatArray
    counts: FloatArray  # Σ over rows of positive weight, for the spline and factor columns
    totals: FloatArray  # deviance, Pearson's statistic, clipped rows
    bins: FloatArray  # for each of the design's bins: Σ curvature · x, then Σ score and Σ score²

    def is_finite(self) -> bool:
        with np.errstate(all="ignore"):
            return bool(np.isfinite(self.gramian.trace() + self.score.sum() + self.totals.sum()))


class Design:
    """A complete structure, with the number of levels of each factor and the shift of each linear column.

    `bins` gives some columns the lower edges of bins, by which a pass also sums the rows.
    """

    def __init__(
        self,
        structure: Structure,
        n_levels: Sequence[int],
        shift: FloatArray,
        bins: dict[int, FloatArray] | None = None,
    ) -> None:
        self.structure, self.shift, self.bins = structure, shift, bins or {}
        # A factor without a level yet has only missing values, which its one column then reports.
        self.n_levels = [max(count, 1) for count in n_levels]
        widths = [len(shift)]
        widths += [len(np.asarray(term.centres)) for term in structure.kernels]
        widths += [term.n_basis for term in structure.splines] + self.n_levels
        spans = [slice(*ends) for ends in pairwise(accumulate(widths, initial=1))]
        n_smooths = len(structure.smooths)
        self.linear, self.smooths, self.factors = spans[0], spans[1 : 1 + n_smooths], spans[1 + n_smooths :]
        self.size = spans[-1].stop
        self.n_dense = spans[len(structure.kernels)].stop
        require_design_fits(self.size)
        factors = dict(zip(structure.baselines, self.n_levels, strict=True))
        self._native = _compile(
            structure.linear,
            shift,
            structure.kernels,
            structure.splines,
            factors,
            structure.offset,
            self.bins,
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Design, (self.structure, self.n_levels, self.shift, self.bins)

    def sparse_part(self, term: SplineTerm, values: FloatArray) -> FloatArray:
        """A spline's entries among values for the spline and factor columns."""
        span = self.smooths[[smooth.label for smooth in self.structure.smooths].index(term.label)]
        return values[span.start - self.n_dense : span.stop - self.n_dense]

    def rows(self, X: NDArray[Any], n_threads: int) -> FloatArray:
        return self._native.rows(X, isa_code(), n_threads)

    def offset(self, X: NDArray[Any]) -> Any:
        return 0.0 if self.structure.offset is None else X[:, self.structure.offset].astype(np.float64)

    def multiply(
        self,
        batch: Batch,
        coefficients: FloatArray,
        n_threads: int,
        *,
        with_offset: bool = True,
        out: FloatArray | None = None,
    ) -> FloatArray:
        """design @ coefficients.T, with the offset added to the first column."""
        out = np.empty((len(batch.X), len(coefficients))) if out is None else out
        if not self._native.multiply(batch.X, coefficients, out, with_offset, isa_code(), n_threads):
            explain_nonfinite(batch, self.structure)
        return out

    def sums(
        self,
        batch: Batch,
        coefficients: FloatArray,
        loss: str,
        n_threads: int,
        *,
        corner: float = 0.0,
        squared_scores: bool = False,
        with_gramian: bool = True,
    ) -> Sums:
        assert batch.y is not None
        code = native.LOSSES[loss]
        return Sums(
            *self._native.sums(
                batch.X,
                batch.y,
                batch.weight,
                coefficients,
                code,
                corner,
                squared_scores,
                with_gramian,
                isa_code(),
                n_threads,
            )
        )
