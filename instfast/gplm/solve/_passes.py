"""Further passes over rows that can be read again, in the model's coordinates."""

import copy
from collections.abc import Callable, Iterable, Iterator
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from ..._core import FloatArray, Merge, Summary, cached_property, isa_code
from ..._data import Batch
from ..._moments import rank_threshold, root_of_gramian, triangular
from ..._native import design as native
from .._rows import ModelRows
from ..terms._design import Design, Sums
from ._basis import Basis
from ._moments import design_blocks

_CACHED_VALUES = 1 << 21


class Local(NamedTuple):
    """Near β, the deviance at β + δ is deviance − ‖u‖² + ‖u − R δ‖²."""

    R: FloatArray
    u: FloatArray
    blur: FloatArray | None  # for each raw column, the root of the curvature that a Gramian may have lost
    curvature: float  # the sum over the rows
    deviance: float
    pearson: float
    n_clipped: float


def evaluate_loss(
    loss: str, corner: float, eta: FloatArray, batch: Batch
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Each row's score and curvature, and the totals."""
    assert batch.y is not None
    return native.evaluate_loss(native.LOSSES[loss], corner, eta, batch.y, batch.weight, isa_code())


def projected_blocks(
    design: Design, coefficients: FloatArray, loss: str, corner: float, rows: ModelRows, n_threads: int
) -> Iterator[tuple[Batch, FloatArray, FloatArray, FloatArray]]:
    """Each block, its scores and curvatures at the first `coefficients`, and its products with the rest."""
    for batch in rows:
        for block in batch.parts((1 << 19) * batch.columns.size // max(len(coefficients), 8)):
            products = design.multiply(block, coefficients, n_threads)
            yield block, *evaluate_loss(loss, corner, products[:, 0], block)[:2], products[:, 1:]


def _added(first: Sums, second: Sums) -> Sums:
    with np.errstate(all="ignore"):
        return Sums(*map(np.add, first, second))


def _concatenated(first: FloatArray, second: FloatArray) -> FloatArray:
    return np.concatenate([first, second])


def _through(
    passes: "GramianPasses", of_passes: Callable[..., Summary], rows: ModelRows, n_threads: int, *parts: Any
) -> Summary:
    is_own = "rows" in vars(passes) and rows.source is passes.rows.source
    return of_passes(passes if is_own else type(passes)(rows, passes.basis, n_threads, is_part=True), *parts)


class GramianPasses:
    """Each is one threaded native pass. The public methods take any rows, and the private ones local rows."""

    def __init__(self, rows: ModelRows, basis: Basis, n_threads: int, *, is_part: bool = False) -> None:
        self.rows, self.basis, self.n_threads, self._is_part = rows, basis, n_threads, is_part

    def __getstate__(self) -> dict[str, Any]:
        """The rows never travel."""
        return {"basis": self.basis}

    def _reduce(self, of_passes: Callable[..., Summary], merge: Merge[Summary], *per_row: Any) -> Summary:
        """As `ModelRows.reduce`, for of_passes(passes, *per_row)."""
        summary: Summary = self.rows.reduce(
            partial(_through, self, of_passes), merge, self.n_threads, per_row=per_row
        )
        return summary

    def _sums(
        self, design: Design, batches: Iterable[Batch], beta: FloatArray, loss: str, **options: Any
    ) -> Sums:
        raw = self.basis.to_raw @ beta
        with np.errstate(all="ignore"):
            return reduce(_added, (design.sums(b, raw, loss, self.n_threads, **options) for b in batches))

    def sums(
        self, beta: FloatArray, loss: str, bins: dict[int, FloatArray] | None = None, **options: Any
    ) -> Sums:
        """`bins` and the options are those of `Design` and its sums."""
        design = self.basis.design
        design = Design(design.structure, design.n_levels, design.shift, bins) if bins else design
        return self._reduce(lambda local: local._sums(design, local.rows, beta, loss, **options), _added)

    def expand(self, beta: FloatArray, loss: str, corner: float) -> Local | None:
        """None if the loss overflows at β."""
        sums = self.sums(beta, loss, corner=corner)
        if not sums.is_finite():
            return None
        root = root_of_gramian(sums.gramian)
        # The rows of root / scale are orthogonal, so rootᵀ u = score is solved by projection.
        scale = np.sqrt(np.where(sums.gramian.diagonal() > 0, sums.gramian.diagonal(), 1))
        u = (root / scale) @ (sums.score / scale) / np.sum((root / scale) ** 2, axis=1)
        blur = np.sqrt(rank_threshold(len(scale)) * sums.gramian.diagonal())
        return Local(root @ self.basis.to_raw, u, blur, sums.gramian[0, 0], *sums.totals)

    def predictor(self, beta: FloatArray, *, with_offset: bool) -> FloatArray:
        return self._reduce(lambda local: local._predictor(beta, with_offset), _concatenated)

    def _predictor(self, beta: FloatArray, with_offset: bool) -> FloatArray:
        raw = (self.basis.to_raw @ beta)[None]
        return np.concatenate(
            [
                self.basis.design.multiply(batch, raw, self.n_threads, with_offset=with_offset)[:, 0]
                for batch in self.rows
            ]
        )

    def _given(self, curvature: FloatArray, score: FloatArray) -> Sums:
        span = self.rows.span
        batches = (batch._replace(y=score[span(batch)], weight=curvature[span(batch)]) for batch in self.rows)
        return self._sums(self.basis.design, batches, np.zeros(self.basis.to_raw.shape[1]), "given")

    def weighted_root(self, curvature: FloatArray) -> FloatArray:
        """R with RᵀR = Σ curvature · x xᵀ, for one given value per row."""
        gramian = self._reduce(lambda local, part: local._given(part, part).gramian, np.add, curvature)
        return root_of_gramian(gramian) @ self.basis.to_raw

    def transposed(self, values: FloatArray) -> FloatArray:
        """Σ value · x, for one given value per row."""
        return self._reduce(type(self)._transposed, np.add, values)

    def _transposed(self, values: FloatArray) -> FloatArray:
        return self._given(np.broadcast_to(0.0, values.shape), values).score @ self.basis.to_raw


class _Expansion(NamedTuple):
    factor: FloatArray | None  # None if the loss overflows
    totals: FloatArray

    def merged(self, later: "_Expansion") -> "_Expansion":
        if self.factor is None or later.factor is None:
            return self._replace(factor=None)
        return _Expansion(triangular(self.factor, later.factor), self.totals + later.totals)


class HouseholderPasses(GramianPasses):
    """For small or ill-conditioned designs: blocks of rows are built and factored, with no Gramian."""

    def _build(self) -> Iterator[tuple[Batch, FloatArray]]:
        design = self.basis.design
        for batch in self.rows:
            for block in design_blocks(batch, design):
                yield block, design.rows(block.X, self.n_threads) @ self.basis.to_raw

    @cached_property
    def _cache(self) -> list[tuple[Batch, FloatArray]] | None:
        if self._is_part:  # which is read once
            return None
        source = self.rows.source
        assert source.n_rows is not None
        small = (
            source.n_rows * (self.basis.to_raw.shape[1] + self.rows.structure.columns.size) <= _CACHED_VALUES
        )
        # A source of chunks may fill one buffer again and again, so what is kept is copied.
        return [(copy.deepcopy(block), rows) for block, rows in self._build()] if small else None

    def _blocks(self) -> Iterator[tuple[Batch, FloatArray]]:
        return self._build() if self._cache is None else iter(self._cache)

    def expand(self, beta: FloatArray, loss: str, corner: float) -> Local | None:
        factor, totals = self._reduce(lambda local: local._expand(beta, loss, corner), _Expansion.merged)
        return None if factor is None else Local(factor[:-1, :-1], factor[:-1, -1], None, *totals)

    def _expand(self, beta: FloatArray, loss: str, corner: float) -> _Expansion:
        factor, totals = np.empty((0, len(beta) + 1)), np.zeros(4)
        for block, rows in self._blocks():
            score, curvature, part = evaluate_loss(
                loss, corner, rows @ beta + self.basis.design.offset(block.X), block
            )
            if not (np.isfinite(part).all() and curvature.max() < 1e280):
                return _Expansion(None, totals)
            floor = (score / corner) ** 2 if loss == "huber" else np.abs(score)  # in the units of a weight
            root = np.sqrt(np.maximum(curvature, 1e-10 * floor))  # bounds score / root
            factor = triangular(
                factor, np.column_stack([root[:, None] * rows, score / np.where(root > 0, root, 1)])
            )
            totals += [curvature.sum(), *part]
        return _Expansion(factor, totals)

    def _predictor(self, beta: FloatArray, with_offset: bool) -> FloatArray:
        offset = self.basis.design.offset
        return np.concatenate([rows @ beta + with_offset * offset(block.X) for block, rows in self._blocks()])

    def weighted_root(self, curvature: FloatArray) -> FloatArray:
        return self._reduce(HouseholderPasses._weighted_root, triangular, curvature)

    def _weighted_root(self, curvature: FloatArray) -> FloatArray:
        span = self.rows.span
        return reduce(
            triangular, (np.sqrt(curvature[span(block), None]) * rows for block, rows in self._blocks())
        )

    def _transposed(self, values: FloatArray) -> FloatArray:
        return reduce(np.add, (values[self.rows.span(block)] @ rows for block, rows in self._blocks()))
