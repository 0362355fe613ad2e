"""The passes over the raw design of a batch."""

from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray

from ..._core import FloatArray, isa_code
from ..._data import Batch, Columns
from ..families._loss import Loss
from ._compiling import compiled
from ._layout import Layout
from ._structure import Structure
from ._tabulation import TabledPass, Wanted


def require_finite(batch: Batch, structure: Structure) -> None:
    """Name the first bad value among the columns that the model uses."""
    labels = tuple(
        structure.columns.keys
        if structure.formula
        else structure.columns.names or range(structure.columns.size)
    )
    columns = Columns(len(structure.used), tuple(labels[column] for column in structure.used))
    for block in batch.parts():
        block._replace(
            X=block.X[:, structure.used], columns=columns if structure.used else block.columns
        ).require_finite()


def explain_nonfinite(batch: Batch, structure: Structure) -> NoReturn:
    require_finite(batch, structure)
    raise ValueError("the values are too large: their products overflow float64. Rescale the data.")


class Sums(NamedTuple):
    """One pass at given coefficients; gplm/losses.h defines score and curvature.

    With several linear predictors, the columns of the design stand once for each.
    """

    gramian: FloatArray
    score: FloatArray
    counts: FloatArray  # Σ over rows of positive weight, for the sparse columns
    totals: FloatArray  # deviance, Pearson's statistic, clipped rows
    bins: (
        FloatArray  # for each predictor and each of the design's bins: Σ curvature · x, Σ score and Σ score²
    )

    @classmethod
    def of(cls, totals: FloatArray, pairs: list[Any], n_predictors: int) -> "Sums":
        if n_predictors == 1:
            gramian, score, counts, bins = pairs[0]
            return cls(gramian, score, counts, totals, bins[None])
        order = range(n_predictors)
        grid = [[pairs[max(a, b) * (max(a, b) + 1) // 2 + min(a, b)] for b in order] for a in order]
        return cls(
            np.block([[pair[0] for pair in row] for row in grid]),
            np.concatenate([grid[a][a][1] for a in order]),
            pairs[0][2],
            totals,
            np.array(
                [np.hstack([*(pair[3][:, :-2] for pair in grid[a]), grid[a][a][3][:, -2:]]) for a in order]
            ),
        )

    def is_finite(self) -> bool:
        with np.errstate(all="ignore"):
            return bool(np.isfinite(self.gramian.trace() + self.score.sum() + self.totals.sum()))


class Design:
    """A complete structure, with its layout and the shift of each linear column.

    `bins` gives some columns the lower edges of bins, by which a pass also sums the rows.
    """

    def __init__(
        self,
        structure: Structure,
        layout: Layout,
        shift: FloatArray,
        bins: dict[int, FloatArray] | None = None,
    ) -> None:
        self.structure, self.layout, self.shift, self.bins = structure, layout, shift, bins or {}
        self.size, self.linear = layout.size, layout.linear
        self._native = compiled(layout, structure.linear, shift, structure.offset, self.bins)
        self._tables = TabledPass(structure, layout, shift, self.bins)

    def __reduce__(self) -> tuple[Any, ...]:
        return Design, (self.structure, self.layout, self.shift, self.bins)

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
        loss: Loss,
        n_threads: int,
        *,
        squared_scores: bool = False,
        with_gramian: bool = True,
        with_counts: bool = True,
    ) -> Sums:
        """The counts may be left as zeros unless they are asked for."""
        assert batch.y is not None
        matrix, isa = coefficients.reshape(-1, self.size), isa_code()
        wanted = Wanted(squared_scores, with_gramian, with_gramian and with_counts)
        if len(matrix) == 1 and (tabled := self._tables.sums(batch, matrix[0], loss, wanted, n_threads)):
            return Sums(*tabled)
        found = self._native.sums(
            batch.X, batch.y, batch.weight, matrix, loss, squared_scores, with_gramian, isa, n_threads
        )
        return Sums.of(*found, len(matrix))

    def evaluate(
        self,
        batch: Batch,
        coefficients: FloatArray,
        loss: Loss,
        n_threads: int,
        offset: FloatArray | None = None,
    ) -> tuple[FloatArray, FloatArray, FloatArray]:
        """The scores and the curvatures, with a column for each row, and the totals."""
        assert batch.y is not None
        matrix = coefficients.reshape(-1, self.size)
        return self._native.evaluate(
            batch.X, batch.y, batch.weight, offset, matrix, loss, isa_code(), n_threads
        )

    def add_by_code(
        self,
        batch: Batch,
        codes: NDArray[np.int32],
        values: FloatArray,
        extras: FloatArray,
        totals: FloatArray,
        n_threads: int,
        spread: tuple[FloatArray, FloatArray, FloatArray] | None = None,
    ) -> None:
        """Add to each code's row of `totals`: Σ value · x for each predictor, and the sums of the `extras`.

        A row whose code has no such row is left out. With (curvature, directions, variances), add also to
        each code's Σ curvature · (xᵀd)², for the columns d of the directions, which are a multiple of 8.
        """
        absorbed = self._absorbed(batch, spread and spread[1])
        self._native.add_by_code(
            batch.X, codes, values, extras, totals, spread, absorbed, None, isa_code(), n_threads
        )

    @property
    def is_narrow(self) -> bool:
        """Whether it has only a few dense columns."""
        return self._native.is_narrow

    def add_outer(self, batch: Batch, values: FloatArray, gramian: FloatArray) -> None:
        """Add Σ value² · x xᵀ, for a narrow design."""
        codes, totals = np.zeros(len(batch.X), np.int32), np.empty((0, self.size))
        self._native.add_by_code(
            batch.X,
            codes,
            values,
            values[:0],
            totals,
            None,
            self._absorbed(batch, None),
            gramian,
            isa_code(),
            1,
        )

    def _absorbed(self, batch: Batch, directions: FloatArray | None) -> tuple[Any, ...] | None:
        return None
