"""A pass that keeps a bounded number of rows: those that a change of the fit could most easily cross."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import solve_triangular

from ..._core import FloatArray, joined
from ..._data import Batch
from .._rows import ModelRows
from ..families._loss import SQUARED, Loss
from ..terms._design import Design
from ._passes import GramianPasses
from ._quantile_programme import check_loss

_SKETCH = 7  # directions from which a row's leverage is estimated
_BLOCK_ROWS = 1 << 16
_MIXER = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio


def capacity(size: int) -> int:
    """The rows that are kept for so many coefficients."""
    return max(8192, min(50 * size, (1 << 24) // size), 3 * size)


class Kept(NamedTuple):
    """Those of least key. Rows with the same mark are equal, and are kept as one."""

    keys: FloatArray
    marks: NDArray[np.uint64]
    weights: FloatArray
    counts: FloatArray
    y: FloatArray
    X: NDArray[Any]  # as the design reads it

    def least(self, most: int) -> "Kept":
        marks, first, places = np.unique(self.marks, return_index=True, return_inverse=True)
        chosen = np.argpartition(self.keys[first], most)[:most] if len(marks) > most else slice(None)
        sums = [np.bincount(places, values)[chosen] for values in (self.weights, self.counts)]
        weights, counts = np.array(sums, dtype=np.float64)
        rows = first[chosen]
        return Kept(self.keys[rows], marks[chosen], weights, counts, self.y[rows], self.X[rows])

    def merged(self, later: "Kept", most: int) -> "Kept":
        return Kept(*map(np.concatenate, zip(self, later, strict=True))).least(most)


def _marks(*columns: FloatArray) -> NDArray[np.uint64]:
    """A hash of each row."""
    marks = np.zeros(len(columns[0]), np.uint64)
    for column in (*columns, np.ones(len(marks))):
        marks ^= column.view(np.uint64)
        for _ in range(2):
            marks ^= marks >> np.uint64(32)
            marks *= _MIXER
    return marks


def _uniform(marks: NDArray[np.uint64]) -> FloatArray:
    result: FloatArray = (marks + 1.0) / 2.0**64
    return result


class Reading(NamedTuple):
    kept: Kept | None
    gramian: FloatArray  # these two are of the rounded loss, on the raw design
    score: FloatArray
    drift: FloatArray  # Σ c r x within the width
    totals: FloatArray  # the rounded and the exact deviance; the rows within the width, and their slack

    def merged(self, later: "Reading", most: int) -> "Reading":
        kept = joined(partial(Kept.merged, most=most), self.kept, later.kept)
        return Reading(kept, *map(np.add, self[1:], later[1:]))


def _slack(residuals: FloatArray, weights: FloatArray, width: float) -> float:
    """Σ w ρ(r) − score · r for the rounded score, which is these rows' part of the duality gap."""
    sizes = np.minimum(np.abs(residuals), width)
    return float(weights @ (sizes * (1 - sizes / width)) / 2)


def excess(residuals: FloatArray, weights: FloatArray, width: float) -> float:
    """What the rounding adds to the deviance."""
    lack = np.maximum(width - np.abs(residuals), 0)
    return float(weights @ (lack * (lack / (2 * width))))


def _sums(
    design: Design, raw: FloatArray, loss: Loss, block: Batch, r: FloatArray, counts: Any, n_threads: int
) -> Reading:
    """The block has weights, and each of its rows stands for so many `counts`."""
    assert block.y is not None
    assert block.weight is not None
    (level, width, *_), weights = loss.parameters, block.weight
    whole, drift = design.sums(block, raw, loss, n_threads), np.zeros(design.size)
    if len(within := np.flatnonzero((np.abs(r) <= width) & (weights > 0))):
        inner = block._replace(X=block.X[within], y=block.y[within], weight=weights[within])
        drift = design.sums(inner, raw, SQUARED, n_threads).score / (2 * width)
    count, exact = np.broadcast_to(counts, r.shape)[within].sum(), 2 * weights @ check_loss(r, level)
    totals = np.array([whole.totals[0], exact, count, _slack(r[within], weights[within], width)])
    return Reading(None, whole.gramian, whole.score, drift, totals)


def _read_block(
    design: Design, raw: FloatArray, loss: Loss | None, most: int, bar: float, block: Batch, n_threads: int
) -> Reading:
    """A row whose key is beyond the `bar` will not be kept."""
    products, y = design.multiply(block, raw, n_threads), np.asarray(block.y, dtype=np.float64)
    weights = np.ones(len(y)) if block.weight is None else np.asarray(block.weight, dtype=np.float64)
    leverages = weights * (np.einsum("ij,ij->i", products[:, 1:], products[:, 1:]) + 1e-100)
    if loss is None:
        reading, rows = Reading(None, *np.zeros((4, 0))), np.flatnonzero(weights)
        # The high bits choose the sample, which so depends on no unit. Partitions may repeat a row's number.
        marks = _marks(block.first_row + rows.astype(np.float64)) >> np.uint64(32) << np.uint64(32)
        marks |= _marks(y[rows], *products[rows].T) >> np.uint64(32)
        ranks = _uniform(marks)
    else:
        r = np.where(weights > 0, y - products[:, 0], 0)
        reading = _sums(design, raw[0], loss, block._replace(weight=weights), r, 1, n_threads)
        rows = np.flatnonzero(np.abs(r) / bar < leverages)
        marks = _marks(y[rows], *products[rows].T)
        ranks = np.abs(r[rows]) + loss.parameters[1] * _uniform(marks)  # of many tied rows, a sample
    passed = (keys := ranks / leverages[rows]) <= bar
    rows = rows[passed]
    kept = Kept(keys[passed], marks[passed], weights[rows], np.ones(len(rows)), y[rows], rows).least(most)
    return reading._replace(kept=kept._replace(X=np.asarray(block.X[kept.X], dtype=np.float64)))


def _read(
    design: Design, raw: FloatArray, loss: Loss | None, most: int, rows: ModelRows, n_threads: int
) -> Reading | None:
    total, bar = None, np.inf
    for batch in rows:
        for block in batch.parts(max(_BLOCK_ROWS, 8 * design.size) * batch.columns.size):
            part = _read_block(design, raw, loss, most, bar, block, n_threads)
            total = part if total is None else total.merged(part, most)
            if total.kept is not None and len(total.kept.keys) == most:
                bar = total.kept.keys.max()
    return total


def _directions(passes: GramianPasses, beta: FloatArray, metric: FloatArray) -> FloatArray:
    """β and the sketch, on the raw design."""
    size = len(beta)
    sketch = np.eye(size) if size <= _SKETCH else np.random.default_rng(0).normal(size=(size, _SKETCH))
    result: FloatArray = (passes.basis.to_raw @ np.column_stack([beta, solve_triangular(metric, sketch)])).T
    return result


def read_rows(passes: GramianPasses, beta: FloatArray, metric: FloatArray, loss: Loss | None) -> Reading:
    """Keep the rows of least |r| / w ‖metric⁻ᵀ x‖², which shares them out evenly among the coefficients, so
    that a rare level keeps all of its own. Without a loss, keep a sample in proportion to that leverage."""
    basis, raw, most = passes.basis, _directions(passes, beta, metric), capacity(len(beta))
    job, merge = partial(_read, basis.design, raw, loss, most), partial(Reading.merged, most=most)
    reading: Reading = passes.rows.reduce(job, partial(joined, merge), passes.n_threads)
    return reading


def read_again(
    passes: GramianPasses, kept: Kept, beta: FloatArray, metric: FloatArray, loss: Loss
) -> Reading:
    """The kept rows' part of the sums. The same arithmetic puts each on the same side of the width."""
    design, raw = passes.basis.design, _directions(passes, beta, metric)
    block = Batch(kept.X, kept.y, kept.weights, 0, design.structure.columns)
    r = kept.y - design.multiply(block, raw, passes.n_threads)[:, 0]
    return _sums(design, raw[0], loss, block, r, kept.counts, passes.n_threads)


class Rows(NamedTuple):
    """In the model's coordinates, and with the offset taken from y."""

    X: FloatArray
    y: FloatArray
    weights: FloatArray

    @classmethod
    def of(cls, passes: GramianPasses, kept: Kept) -> "Rows":
        design = passes.basis.design
        X = design.rows(kept.X, passes.n_threads) @ passes.basis.to_raw
        return cls(X, kept.y - design.offset(kept.X), kept.weights)


class Sample(NamedTuple):
    """After Duffield, Lund and Thorup, "Priority sampling for estimation of arbitrary subset sums"."""

    rows: Rows
    copies: FloatArray  # the rows that each stands for
    is_whole: bool

    @classmethod
    def draw(cls, passes: GramianPasses, metric: FloatArray, n_samples: int) -> "Sample":
        kept = read_rows(passes, np.zeros(len(metric)), metric, None).kept
        assert kept is not None
        is_whole = kept.counts.sum() == n_samples
        chances = 1.0 if is_whole else np.minimum(kept.keys.max() / kept.keys * _uniform(kept.marks), 1)
        return cls(
            Rows.of(passes, kept._replace(weights=kept.weights / chances)), kept.counts / chances, is_whole
        )

    def residuals(self, beta: FloatArray) -> FloatArray:
        result: FloatArray = self.rows.y - self.rows.X @ beta
        return result

    def width(self, beta: FloatArray, share: float, zero: float) -> float:
        """That which holds this share of the residuals above `zero`."""
        sizes = np.abs(self.residuals(beta))
        if not (off := sizes > zero).any():
            return 2 * zero
        order = np.flatnonzero(off)[np.argsort(sizes[off])]
        below = np.cumsum(self.copies[order])
        return float(sizes[order[np.searchsorted(below, min(share, 1) * below[-1])]])
