"""Further passes over rows that can be read again, in the model's coordinates."""

import copy
from collections.abc import Callable, Iterable, Iterator
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from ..._core import FloatArray, Merge, Summary, cached_property
from ..._data import Batch
from ..._moments import rank_threshold, root_and_solution, root_of_gramian, triangular
from .._rows import ModelRows
from ..families._loss import GIVEN, Loss
from ..terms._design import Design, Sums
from ._basis import Basis
from ._moments import design_blocks
from ._products import times_sparse

_CACHED_VALUES = 1 << 21


class Local(NamedTuple):
    """Near β, the deviance at β + δ is deviance − ‖u‖² + ‖u − R δ‖²."""

    R: FloatArray
    u: FloatArray
    blur: FloatArray | None  # for each raw column, the root of the curvature that a Gramian may have lost
    curvature: float  # the sum over the rows, for an average predictor
    deviance: float
    pearson: float
    n_clipped: float  # or what else the loss keeps in its third total
    negative: FloatArray | None = None  # if R overstates the curvature, that is RᵀR − negativeᵀ negative
    volume: float = 0.0  # what absorbed effects add to ½ log|H + S| − ½ log|S|


class Projected(NamedTuple):
    """A block of rows at given coefficients, with its products a = xᵀd for some directions d."""

    block: Batch
    score: FloatArray  # predictors × rows
    curvature: FloatArray  # pairs of predictors × rows
    products: FloatArray  # predictors × rows × directions

    def influences(self) -> FloatArray:
        """s a, for each row and direction."""
        result: FloatArray = reduce(
            np.add, (s[:, None] * a for s, a in zip(self.score, self.products, strict=True))
        )
        return result

    def variances(self) -> FloatArray:
        """c a², likewise."""
        pairs, a = zip(self.curvature, *np.tril_indices(len(self.score)), strict=True), self.products
        result: FloatArray = reduce(
            np.add, (a[i] * a[j] * (c if i == j else 2 * c)[:, None] for c, i, j in pairs)
        )
        return result


def projected_blocks(
    design: Design, coefficients: FloatArray, loss: Loss, rows: ModelRows, n_threads: int
) -> Iterator[Projected]:
    """The first of the raw `coefficients` are the fit's, and the rest are the directions."""
    by_predictor = coefficients.reshape(-1, design.size)
    for batch in rows:
        for block in batch.parts((1 << 19) * batch.columns.size // max(len(by_predictor), 8)):
            products = design.multiply(block, by_predictor, n_threads).reshape(
                len(block.X), len(coefficients), -1
            )
            score, curvature, _ = loss.evaluate(products[:, 0].T, block)
            yield Projected(block, score, curvature, np.moveaxis(products[:, 1:], 2, 0))


def _weighted_rows(
    rows: FloatArray, score: FloatArray, curvature: FloatArray, floor: FloatArray
) -> FloatArray:
    """(L x, L⁻ᵀ s) for each row, where LᵀL is its curvature. The floor bounds the last column."""
    if len(score) == 1:
        root = np.sqrt(np.maximum(curvature[0], floor[0]))
        return np.column_stack([root[:, None] * rows[0], score[0] / np.where(root > 0, root, 1)])
    matrices, own = np.zeros((rows.shape[1], len(score), len(score))), np.arange(len(score))
    matrices[:, *np.tril_indices(len(score))] = curvature.T
    matrices[:, own, own] = matrices[:, own, own] * (1 + 1e-13) + floor.T + 1e-300
    roots = np.linalg.cholesky(matrices)
    solved = np.linalg.solve(roots, score.T[:, :, None])
    return np.concatenate([roots.swapaxes(1, 2) @ rows.swapaxes(0, 1), solved], axis=2).reshape(
        -1, rows.shape[2] + 1
    )


def _root_of_signed(gramian: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    """A root without the eigenvalues' signs, the `negative` that restores them, and the columns' scales."""
    sizes = np.abs(gramian.diagonal())
    scale = np.sqrt(np.where(sizes > 0, sizes, 1))
    values, vectors = np.linalg.eigh(gramian / scale / scale[:, None])
    kept = np.abs(values) > rank_threshold(len(values))
    root = np.sqrt(np.abs(values[kept, None])) * vectors[:, kept].T * scale * (sizes > 0)
    return root, np.sqrt(2) * root[values[kept] < 0], scale


def _with_signs(local: Local, below: FloatArray) -> Local:
    """The same for a factor R at the curvatures' sizes, where `below` is that of the negative ones alone.

    For below = K R, the curvature is Rᵀ (I − 2 KᵀK) R.
    """
    scale = np.linalg.norm(local.R, axis=0) + 1e-300
    K = np.linalg.lstsq((local.R / scale).T, (below / scale).T, rcond=1e-13)[0].T
    values, vectors = np.linalg.eigh(np.eye(len(local.R)) - 2 * K.T @ K)
    roots = np.sqrt(np.maximum(np.abs(values), 1e-10))
    R = roots[:, None] * vectors.T @ local.R
    return local._replace(R=R, u=local.u @ vectors / roots, negative=np.sqrt(2) * R[values < 0])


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
        self, design: Design, batches: Iterable[Batch], beta: FloatArray, loss: Loss, **options: Any
    ) -> Sums:
        raw = self.basis.to_raw @ beta
        with np.errstate(all="ignore"):
            return reduce(
                _added,
                (design.sums(b, raw, loss, self.n_threads, with_counts=False, **options) for b in batches),
            )

    def sums(
        self, beta: FloatArray, loss: Loss, bins: dict[int, FloatArray] | None = None, **options: Any
    ) -> Sums:
        """`bins` and the options are those of `Design` and its sums."""
        design = self.basis.design
        design = Design(design.structure, design.layout, design.shift, bins) if bins else design
        return self._reduce(lambda local: local._sums(design, local.rows, beta, loss, **options), _added)

    def expand(self, beta: FloatArray, loss: Loss) -> Local | None:
        """None if the loss overflows at β."""
        sums = self.sums(beta, loss)
        if not sums.is_finite():
            return None
        sizes, negative, to_raw = np.abs(sums.gramian.diagonal()), None, self.basis.to_raw
        if loss.is_signed:
            root, negative, scale = _root_of_signed(sums.gramian)
            negative = negative @ to_raw
            # The rows of root / scale are orthogonal, so rootᵀ u = score is solved by projection.
            u = (root / scale) @ (sums.score / scale) / np.sum((root / scale) ** 2, axis=1)
        else:
            root, u = root_and_solution(sums.gramian, sums.score)
        blur = np.sqrt(rank_threshold(len(sizes)) * sizes)
        curvature = sizes[:: self.basis.design.size].mean()
        return Local(times_sparse(root, to_raw), u, blur, curvature, *sums.totals)._replace(negative=negative)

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
        return self._sums(self.basis.design, batches, np.zeros(self.basis.to_raw.shape[1]), GIVEN)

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
    below: FloatArray  # a factor of the rows whose curvature is negative

    def merged(self, later: "_Expansion") -> "_Expansion":
        if self.factor is None or later.factor is None:
            return self._replace(factor=None)
        below = triangular(self.below, later.below) if len(later.below) else self.below
        return _Expansion(triangular(self.factor, later.factor), self.totals + later.totals, below)


class HouseholderPasses(GramianPasses):
    """For small or ill-conditioned designs: blocks of rows are built and factored, with no Gramian."""

    def _build(self) -> Iterator[tuple[Batch, FloatArray]]:
        """The rows stand once for each predictor."""
        design = self.basis.design
        to_raw = self.basis.to_raw.reshape(self.basis.n_predictors, design.size, -1)
        for batch in self.rows:
            for block in design_blocks(batch, design):
                yield block, design.rows(block.X, self.n_threads) @ to_raw

    @cached_property
    def _cache(self) -> list[tuple[Batch, FloatArray]] | None:
        if self._is_part:  # which is read once
            return None
        source = self.rows.source
        assert source.n_rows is not None
        small = (
            source.n_rows
            * (self.basis.to_raw.shape[1] * self.basis.n_predictors + self.rows.structure.columns.size)
            <= _CACHED_VALUES
        )
        # A source of chunks may fill one buffer again and again, so what is kept is copied.
        return [(copy.deepcopy(block), rows) for block, rows in self._build()] if small else None

    def _blocks(self) -> Iterator[tuple[Batch, FloatArray]]:
        return self._build() if self._cache is None else iter(self._cache)

    def expand(self, beta: FloatArray, loss: Loss) -> Local | None:
        factor, totals, below = self._reduce(lambda local: local._expand(beta, loss), _Expansion.merged)
        if factor is None:
            return None
        local = Local(factor[:-1, :-1], factor[:-1, -1], None, abs(totals[0]), *totals[1:])
        return _with_signs(local, below) if len(below) else local

    def _expand(self, beta: FloatArray, loss: Loss) -> _Expansion:
        factor, totals, below = np.empty((0, len(beta) + 1)), np.zeros(4), np.empty((0, len(beta)))
        for block, rows in self._blocks():
            score, curvature, part = loss.evaluate(rows @ beta + self.basis.design.offset(block.X), block)
            if not (np.isfinite(part).all() and curvature.max() < 1e280):
                return _Expansion(None, totals, below)
            if loss.is_signed and (is_negative := curvature[0] < 0).any():
                below = triangular(below, np.sqrt(-curvature[0, is_negative, None]) * rows[0, is_negative])
            sizes = np.abs(curvature) if loss.is_signed else curvature
            factor = triangular(factor, _weighted_rows(rows, score, sizes, 1e-10 * loss.as_weight(score)))
            totals += [curvature[np.equal(*np.tril_indices(len(score)))].sum() / len(score), *part]
        return _Expansion(factor, totals, below)

    def _predictor(self, beta: FloatArray, with_offset: bool) -> FloatArray:
        offset = self.basis.design.offset
        return np.concatenate(
            [rows[0] @ beta + with_offset * offset(block.X) for block, rows in self._blocks()]
        )

    def weighted_root(self, curvature: FloatArray) -> FloatArray:
        return self._reduce(HouseholderPasses._weighted_root, triangular, curvature)

    def _weighted_root(self, curvature: FloatArray) -> FloatArray:
        span = self.rows.span
        return reduce(
            triangular, (np.sqrt(curvature[span(block), None]) * rows[0] for block, rows in self._blocks())
        )

    def _transposed(self, values: FloatArray) -> FloatArray:
        result: FloatArray = reduce(
            np.add, (values[self.rows.span(block)] @ rows[0] for block, rows in self._blocks())
        )
        return result
