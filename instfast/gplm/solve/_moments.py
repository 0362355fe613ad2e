"""The least-squares pass: a triangular factor of (raw design, response), which is all squared loss needs."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._core import FloatArray, joined
from ..._data import Batch, pieces
from ..._moments import (
    Factored,
    Trial,
    factor_rows,
    judge,
    qr_block_values,
    rank_threshold,
    root_of_gramian,
    sum_near_mean,
    translate_triangles,
    triangular,
)
from ..._native import products
from .._bins import edges_in_advance, stream_sums
from .._noted import Noted
from .._rows import ModelRows
from ..absorbed._level_sums import LevelSums
from ..families._loss import SQUARED
from ..terms._design import Design, explain_nonfinite, require_finite
from ..terms._layout import Layout, require_design_fits
from ..terms._margins import KernelFeatures
from ..terms._structure import Structure

# Up to this many rows × columns², Householder's method on the rows costs milliseconds, so it is always used.
_ALWAYS_PRECISE = 3e7
# Below this eigenvalue of the linear columns' correlations, a Gramian would cost more than six digits.
_ILL_CONDITIONED = 1e-6
# What an exact dependence leaves of the columns: less than Householder's method would resolve.
_EXACT, _ALIAS_VALUES = 1e-13, 1 << 18
# The square of a smaller spread, or its rounding error, underflows.
_LEAST_SPREAD = 1e-135


def _added(first: FloatArray | None, second: FloatArray | None) -> FloatArray | None:
    return None if first is None or second is None else first + second


class Tallies(NamedTuple):
    """The plain sums that go with the moments."""

    layout: Layout
    counts: FloatArray  # of the sparse columns, over rows of positive weight
    bins: FloatArray | None  # only if every row came in a one-pass stream
    log_weight: float  # Σ log w over those rows, for the likelihood

    def carried(self, carrier: Any, target: Layout) -> "Tallies":
        counts = (np.pad(self.counts, (self.layout.n_dense, 1)) @ carrier)[target.n_dense : -1]
        return Tallies(target, counts, None if self.bins is None else self.bins @ carrier, self.log_weight)

    def plus(self, later: "Tallies") -> "Tallies":
        bins = _added(self.bins, later.bins)
        return Tallies(self.layout, self.counts + later.counts, bins, self.log_weight + later.log_weight)


class Moments(NamedTuple):
    factor: Factored  # of the raw columns and the response
    tallies: Tallies
    precise: bool  # whether no Gramian went into the factor
    by_level: LevelSums | None = None  # if there are absorbed terms

    @property
    def layout(self) -> Layout:
        return self.tallies.layout

    def carried(self, target: Layout, codes: Mapping[int, NDArray[Any]] | None = None) -> "Moments":
        """Its factor is then no longer triangular, which merging mends."""
        if not codes and self.layout.is_like(target):
            return self
        carrier, R = self.layout.carrier(target, codes), self.factor.R
        origin = (np.r_[1, self.factor.origin] @ carrier)[1:]
        factor = self.factor._replace(origin=origin, R=np.hstack([R[:, :1], R[:, 1:] @ carrier[1:, 1:]]))
        return self._replace(factor=factor, tallies=self.tallies.carried(carrier, target))

    def merged(self, later: "Moments") -> "Moments":
        layout = self.layout.joined(later.layout)
        first, second = self.carried(layout), later.carried(layout)
        return Moments(
            first.factor.merged(second.factor),
            first.tallies.plus(second.tallies),
            self.precise and later.precise,
            joined(LevelSums.merged, self.by_level, later.by_level),
        )

    def save(self) -> dict[str, Any]:
        layout, *tallies = self.tallies
        return {
            "factor": self.factor._asdict(),
            "n_levels": layout.n_levels,
            "origins": layout.origins,
            "tallies": tuple(tallies),
            "precise": self.precise,
            "by_level": self.by_level and self.by_level.save(),
        }

    @classmethod
    def load(cls, saved: dict[str, Any], structure: Structure) -> "Moments":
        layout = structure.layout(saved["n_levels"], saved["origins"])
        by_level = saved["by_level"] and LevelSums.load(saved["by_level"], structure)
        return cls(
            Factored(**saved["factor"]), Tallies(layout, *saved["tallies"]), saved["precise"], by_level
        )


class _Unfactored(NamedTuple):
    """The same as Σ w z̃ z̃ᵀ, which merges in O(p²). Only linear columns and the response have an origin."""

    n_samples: int
    origin: FloatArray
    gramian: FloatArray
    tallies: Tallies

    def carried(self, target: Layout) -> "_Unfactored":
        if self.tallies.layout.is_like(target):
            return self
        carrier = self.tallies.layout.carrier(target)
        origin, gramian = (np.r_[0, self.origin] @ carrier)[1:], (self.gramian @ carrier).T @ carrier
        return _Unfactored(self.n_samples, origin, gramian, self.tallies.carried(carrier, target))

    def merged(self, later: "_Unfactored") -> "_Unfactored":
        layout = self.tallies.layout.joined(later.tallies.layout)
        with np.errstate(all="ignore"):
            first, second = self.carried(layout), later.carried(layout)
            share = second.gramian[0, 0] / (first.gramian[0, 0] + second.gramian[0, 0])
            middle = first.origin + (second.origin - first.origin) * share
            gramian = np.add(*(translate_triangles(p.gramian, p.origin - middle) for p in (first, second)))
        if not np.isfinite(gramian.trace()):
            raise ValueError("the values are too large: their products overflow float64. Rescale the data.")
        return _Unfactored(
            self.n_samples + later.n_samples, middle, gramian, first.tallies.plus(second.tallies)
        )

    def factored(self) -> Moments:
        R = triangular(root_of_gramian(self.gramian))
        factor = Factored(self.n_samples, float(self.gramian[0, 0]), self.origin, R)
        return Moments(factor, self.tallies, precise=False)


def require_no_underflow(moments: Moments, structure: Structure) -> None:
    spreads = np.abs(moments.factor.R[1:, 1:]).max(axis=0)
    names = [f"column {structure.columns.label(column)}" for column in structure.linear]
    for name, spread in zip(["y", *names], [spreads[-1], *spreads[: len(names)]], strict=True):
        if 0 < spread < _LEAST_SPREAD:
            raise ValueError(
                f"the values of {name}, or the weights, are too small: their products underflow float64. "
                "Rescale the data."
            )
        if spread and spreads[-1] and abs(np.log(spread) - np.log(spreads[-1])) > -np.log(_LEAST_SPREAD):
            raise ValueError(
                f"{name} and y differ so much in size that the variance of its coefficient is beyond "
                "float64. Rescale the data."
            )


def design_blocks(batch: Batch, design: Design) -> Iterator[Batch]:
    """The batch in pieces whose raw design is small enough to build."""
    return batch.parts(qr_block_values(design.size) * batch.columns.size // design.size)


def _log_weight(batch: Batch) -> float:
    if batch.weight is None:
        return 0.0
    parts = (np.where(piece > 0, piece, 1) for _, piece in pieces(batch.weight))
    return sum(float(np.log(part, dtype=np.float64).sum()) for part in parts)


def _by_householder(batch: Batch, design: Design, n_threads: int) -> Moments | None:
    total = None
    for block in design_blocks(batch, design):
        rows = design.rows(block.X, n_threads)
        kept = slice(None) if block.weight is None else block.weight > 0
        with np.errstate(all="ignore"):
            factor = factor_rows(
                np.column_stack([rows[:, 1:], block.y - design.offset(block.X)]), block.weight
            )
        if factor is None:
            require_finite(block, design.structure)
            continue
        if not factor.is_finite():
            explain_nonfinite(block, design.structure)
        counts, bins = rows[kept, design.layout.n_dense :].sum(axis=0), None
        if design.bins:
            sums = design.sums(block, np.zeros(design.size), SQUARED, n_threads, with_gramian=False)
            bins = stream_sums(sums, design, 0.0)
        tallies = Tallies(design.layout, counts, bins, _log_weight(block))
        total = joined(Moments.merged, total, Moments(factor, tallies, precise=True))
    return total


def _suits_a_gramian(batch: Batch, design: Design, gramian: FloatArray, n_threads: int) -> bool:
    """Whether the linear columns and the response are far from dependent, but for exact aliases.

    A Gramian cannot tell an alias from a column that differs in its tenth digit, so the rows are asked.
    """
    columns = [c for c in (*range(design.linear.stop), design.size) if gramian[c, c] > 0]
    scale = np.sqrt(gramian.diagonal()[columns])
    unit = gramian[np.ix_(columns, columns)] / scale / scale[:, None]
    if not (n_small := int(np.sum(np.linalg.eigvalsh(unit) < _ILL_CONDITIONED))):
        return True
    n = len(columns) - (columns[-1] == design.size)
    values, vectors = np.linalg.eigh(unit[:n, :n])
    if n_small > n or values[n_small - 1] > rank_threshold(n):
        return False
    aliases, squares = np.zeros((n_small, design.size)), np.zeros(n_small)
    aliases[:, columns[:n]] = vectors[:, :n_small].T / scale[:n]
    for block in batch.parts(_ALIAS_VALUES * batch.columns.size // n_small):
        with np.errstate(all="ignore"):
            own = design.multiply(block, aliases, n_threads, with_offset=False) ** 2
            squares += own.sum(axis=0) if block.weight is None else block.weight @ own
    return bool(squares.sum() < _EXACT**2)


def _by_gramian(batch: Batch, unshifted: Design, n_threads: int) -> _Unfactored | None:
    """None if the columns are too small or too nearly dependent for a Gramian, or if every weight is zero."""
    structure, size = unshifted.structure, unshifted.size
    shifted = [*range(unshifted.linear.start, unshifted.linear.stop), size]
    counts, bins, design = np.empty(0), None, unshifted

    def sum_about(shift: FloatArray) -> Trial:
        nonlocal counts, bins, design
        intercept = np.zeros(size)
        intercept[0] = shift[-1]
        if not np.array_equal(design.shift, shift[:-1]):
            design = Design(structure, unshifted.layout, shift[:-1], unshifted.bins)
        sums = design.sums(batch, intercept, SQUARED, n_threads)
        if not sums.is_finite():
            explain_nonfinite(batch, structure)
        counts, bins = sums.counts, stream_sums(sums, design, shift[-1]) if design.bins else None
        gramian = np.block([[sums.gramian, sums.score[:, None]], [sums.score, sums.totals[0]]])
        return judge(gramian, gramian[0, 0], gramian[0, shifted], gramian.diagonal()[shifted])

    assert batch.y is not None
    with np.errstate(all="ignore"):
        means = products.guess_mean(batch.X)
        response = products.guess_mean(batch.y) - (0 if structure.offset is None else means[structure.offset])
        shift, (gramian, _, _) = sum_near_mean(np.append(means[structure.linear], response), sum_about)
    for column, square, centre in zip(
        [*structure.linear, None], gramian.diagonal()[shifted], shift, strict=True
    ):
        is_tiny = square < _LEAST_SPREAD**2 and abs(centre) < 1e-100
        if is_tiny and (batch.y if column is None else batch.X[:, column]).any():
            return None  # Householder's method can tell a tiny column from a constant one
    if gramian[0, 0] == 0 or not _suits_a_gramian(batch, design, gramian, n_threads):
        return None
    origin = np.zeros(size + 1)
    origin[shifted] = shift
    tallies = Tallies(unshifted.layout, counts, bins, _log_weight(batch))
    return _Unfactored(batch.count_samples(), origin[1:], gramian, tallies)


class _Partial(NamedTuple):
    """Some rows' moments, with the share of each engine still apart."""

    factored: Moments | None
    unfactored: _Unfactored | None
    noted: Noted
    by_level: LevelSums | None = None

    def merged(self, later: "_Partial") -> "_Partial":
        return _Partial(
            joined(Moments.merged, self.factored, later.factored),
            joined(_Unfactored.merged, self.unfactored, later.unfactored),
            self.noted.merged(later.noted),
            joined(LevelSums.merged, self.by_level, later.by_level),
        )


def _is_small(n_rows: int, design: Design) -> bool:
    return n_rows * design.size**2 <= _ALWAYS_PRECISE


def _origins(batch: Batch, columns: list[int]) -> dict[int, float]:
    """Any usual value will do. One that is not finite is named by the pass."""
    if not columns:
        return {}
    rows = np.arange(min(len(batch.X), 1 << 16)) if batch.weight is None else np.flatnonzero(batch.weight)
    rows = rows[:: len(rows) // 64 + 1]
    middles = (np.sort(batch.X[rows, column])[len(rows) // 2] if len(rows) else 0 for column in columns)
    return {
        column: float(np.nan_to_num(value, posinf=0, neginf=0))
        for column, value in zip(columns, middles, strict=True)
    }


def _add_batches(
    structure: Structure,
    edges: dict[int, FloatArray],
    n_whole: int,
    rows: ModelRows,
    n_threads: int,
    onto: _Partial | None = None,
) -> _Partial:
    """Reading a batch may add levels, so each gets a design of its own."""
    total, unfactored = None if onto is None else onto.factored, None
    by_level = None
    for batch in rows.on_link_scale():
        if not edges:
            rows.noted = rows.noted.with_sample(batch, structure.smoothed)
        so_far = total or unfactored
        origins = so_far.tallies.layout.origins if so_far else _origins(batch, structure.centred)
        require_design_fits((layout := structure.layout(rows.count_levels(), origins)).size)
        design, n_rows = Design(structure, layout, np.zeros(len(structure.linear)), edges), len(batch.X)
        large = (
            structure.absorbed or not _is_small(max(n_rows, n_whole), design)
        ) and n_rows > 2 * design.size
        if large and (part := _by_gramian(batch, design, n_threads)) is not None:
            unfactored = joined(_Unfactored.merged, unfactored, part)
        else:
            total = joined(Moments.merged, total, _by_householder(batch, design, n_threads))
        if structure.absorbed:
            n_levels = {column: len(known.codes) for column, known in rows.source.levels.items()}
            by_level = LevelSums.add(by_level, batch, design, n_levels, n_threads)
    return _Partial(total, unfactored, rows.noted, by_level)


def add_rows(
    total: Moments | None, rows: ModelRows, structure: Structure, n_threads: int, *, binned: bool
) -> Moments | None:
    """The moments after one more pass. A stream cannot be read for its residuals, so it also sums by bins."""
    edges = edges_in_advance(structure) if binned else {}
    # The whole of a table chooses the engine, since that sets how finely a kernel is resolved.
    if any(isinstance(margin, KernelFeatures) for margin in structure.margins):
        rows.source.number_rows()
    n_whole = (rows.source.n_input_rows or 0) if rows.source.is_table else 0
    add, before = partial(_add_batches, structure, edges, n_whole), _Partial(total, None, Noted())
    total, unfactored, rows.noted, by_level = rows.reduce(add, _Partial.merged, n_threads, onto=before)
    total = joined(Moments.merged, total, None if unfactored is None else unfactored.factored())
    if total is not None and by_level is not None:
        total = total._replace(by_level=joined(LevelSums.merged, total.by_level, by_level))
    return total
