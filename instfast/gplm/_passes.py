"""Further passes over rows that can be read again, in the model's coordinates."""

import copy
from collections.abc import Iterator
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from .._core import Batch, FloatArray, isa_code
from .._native import design as native
from ..stream._factor import root_of_gramian, triangular
from ._basis import Basis
from ._design import Sums
from ._moments import design_blocks
from ._rows import ModelRows

_CACHED_VALUES = 1 << 21


class Local(NamedTuple):
    """Near β, the deviance at β + δ is deviance − ‖u‖² + ‖u − R δ‖²."""

    R: FloatArray
    u: FloatArray
    deviance: float
    pearson: float
    n_clipped: float


def evaluate_loss(
    loss: str, corner: float, eta: FloatArray, batch: Batch
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Each row's score and curvature, and the totals."""
    assert batch.y is not None
    return native.evaluate_loss(native.LOSSES[loss], corner, eta, batch.y, batch.weight, isa_code())


def _span(batch: Batch) -> slice:
    return slice(batch.first_row, batch.first_row + len(batch.X))


class GramianPasses:
    """Each is one threaded native pass."""

    def __init__(self, rows: ModelRows, basis: Basis, n_threads: int) -> None:
        self.rows, self.basis, self.n_threads = rows, basis, n_threads

    def sums(
        self,
        batches: Iterator[Batch],
        beta: FloatArray,
        loss: str,
        corner: float = 0.0,
        *,
        squared_scores: bool = False,
    ) -> Sums:
        design, raw = self.basis.design, self.basis.to_raw @ beta
        parts = (
            design.sums(batch, raw, loss, self.n_threads, corner=corner, squared_scores=squared_scores)
            for batch in batches
        )
        with np.errstate(all="ignore"):
            return reduce(lambda total, part: Sums(*map(np.add, total, part)), parts)

    def expand(self, beta: FloatArray, loss: str, corner: float) -> Local | None:
        """None if the loss overflows at β."""
        sums = self.sums(iter(self.rows), beta, loss, corner)
        if not sums.is_finite():
            return None
        root = root_of_gramian(sums.gramian)
        # The rows of root / scale are orthogonal, so rootᵀ u = score is solved by projection.
        scale = np.sqrt(np.where(sums.gramian.diagonal() > 0, sums.gramian.diagonal(), 1))
        u = (root / scale) @ (sums.score / scale) / np.sum((root / scale) ** 2, axis=1)
        return Local(root @ self.basis.to_raw, u, *sums.totals)

    def predictor(self, beta: FloatArray, *, with_offset: bool) -> FloatArray:
        raw = (self.basis.to_raw @ beta)[None]
        return np.concatenate(
            [
                self.basis.design.multiply(batch, raw, self.n_threads, with_offset=with_offset)[:, 0]
                for batch in self.rows
            ]
        )

    def _given(self, curvature: FloatArray, score: FloatArray) -> Sums:
        batches = (
            batch._replace(y=score[_span(batch)], weight=curvature[_span(batch)]) for batch in self.rows
        )
        return self.sums(batches, np.zeros(self.basis.to_raw.shape[1]), "given")

    def weighted_root(self, curvature: FloatArray) -> FloatArray:
        """R with RᵀR = Σ curvature · x xᵀ, for one given value per row."""
        return root_of_gramian(self._given(curvature, curvature).gramian) @ self.basis.to_raw

    def transposed(self, values: FloatArray) -> FloatArray:
        """Σ value · x, for one given value per row."""
        return self._given(np.broadcast_to(0.0, values.shape), values).score @ self.basis.to_raw


class HouseholderPasses(GramianPasses):
    """For small or ill-conditioned designs: blocks of rows are built and factored, with no Gramian."""

    def _build(self) -> Iterator[tuple[Batch, FloatArray]]:
        design = self.basis.design
        for batch in self.rows:
            for block in design_blocks(batch, design):
                yield block, design.rows(block.X, self.n_threads) @ self.basis.to_raw

    @cached_property
    def _cache(self) -> list[tuple[Batch, FloatArray]] | None:
        source = self.rows.source
        assert source.n_rows is not None
        small = (
            source.n_rows * (self.basis.to_raw.shape[1] + self.rows.formula.columns.size) <= _CACHED_VALUES
        )
        # A source of chunks may fill one buffer again and again, so what is kept is copied.
        return [(copy.deepcopy(block), rows) for block, rows in self._build()] if small else None

    def _blocks(self) -> Iterator[tuple[Batch, FloatArray]]:
        return self._build() if self._cache is None else iter(self._cache)

    def expand(self, beta: FloatArray, loss: str, corner: float) -> Local | None:
        factor, totals = np.empty((0, len(beta) + 1)), np.zeros(3)
        for block, rows in self._blocks():
            score, curvature, part = evaluate_loss(
                loss, corner, rows @ beta + self.basis.design.offset(block.X), block
            )
            if not (np.isfinite(part).all() and curvature.max() < 1e280):
                return None
            floor = (score / corner) ** 2 if loss == "huber" else np.abs(score)  # in the units of a weight
            root = np.sqrt(np.maximum(curvature, 1e-10 * floor))  # bounds score / root
            factor = triangular(
                factor, np.column_stack([root[:, None] * rows, score / np.where(root > 0, root, 1)])
            )
            totals += part
        return Local(factor[:-1, :-1], factor[:-1, -1], *totals)

    def predictor(self, beta: FloatArray, *, with_offset: bool) -> FloatArray:
        offset = self.basis.design.offset
        return np.concatenate([rows @ beta + with_offset * offset(block.X) for block, rows in self._blocks()])

    def weighted_root(self, curvature: FloatArray) -> FloatArray:
        return reduce(
            triangular, (np.sqrt(curvature[_span(block), None]) * rows for block, rows in self._blocks())
        )

    def transposed(self, values: FloatArray) -> FloatArray:
        return reduce(np.add, (values[_span(block)] @ rows for block, rows in self._blocks()))
