"""The least-squares pass: a triangular factor of (raw design, response), which is all squared loss needs."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..._core import FloatArray, joined
from ..._data import Batch
from ..._moments import (
    Factored,
    Trial,
    factor_rows,
    judge,
    qr_block_values,
    root_of_gramian,
    sum_near_mean,
    translate_triangles,
    triangular,
)
from ..._native import products
from .._bins import StreamBins, edges_in_advance, places_of_new_levels
from .._noted import Noted
from .._rows import ModelRows
from ..terms._design import Design, explain_nonfinite, require_finite
from ..terms._structure import Structure

# Up to this many rows × columns², Householder's method on the rows costs milliseconds, so it is always used.
_ALWAYS_PRECISE = 3e7
# Below this eigenvalue of the linear columns' correlations, a Gramian would cost more than six digits.
_ILL_CONDITIONED = 1e-6
# The square of a smaller spread, or its rounding error, underflows.
_LEAST_SPREAD = 1e-135


def _with_new_levels(
    matrix: FloatArray, origin: FloatArray, counts: FloatArray, before: list[int], now: list[int]
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Insert zeros for the levels that have appeared since. The response is the last column."""
    if before == now:
        return matrix, origin, counts
    places = places_of_new_levels(len(origin), before, now)
    matrix = np.insert(np.insert(matrix, places, 0, axis=0), places, 0, axis=1)
    return matrix, np.insert(origin, places - 1, 0), np.insert(counts, places + len(counts) - len(origin), 0)


def _merged_bins(first: StreamBins | None, second: StreamBins | None) -> StreamBins | None:
    return None if first is None or second is None else first.merged(second)


class Moments(NamedTuple):
    factor: Factored
    counts: FloatArray  # of the spline and factor columns, over rows of positive weight
    n_levels: list[int]
    precise: bool  # whether no Gramian went into the factor
    bins: StreamBins | None = None  # only if every row came in a one-pass stream

    def widened(self, n_levels: list[int]) -> "Moments":
        R, origin, counts = _with_new_levels(
            self.factor.R, self.factor.origin, self.counts, self.n_levels, n_levels
        )
        return self._replace(
            factor=self.factor._replace(origin=origin, R=R), counts=counts, n_levels=n_levels
        )

    def merged(self, later: "Moments") -> "Moments":
        earlier = self.widened(later.n_levels)
        return Moments(
            earlier.factor.merged(later.factor),
            earlier.counts + later.counts,
            later.n_levels,
            self.precise and later.precise,
            _merged_bins(self.bins, later.bins),
        )

    def save(self) -> dict[str, Any]:
        return {**self._asdict(), "factor": self.factor._asdict(), "bins": self.bins and self.bins._asdict()}

    @classmethod
    def load(cls, saved: dict[str, Any]) -> "Moments":
        bins = saved["bins"] and StreamBins(**saved["bins"])
        return cls(**{**saved, "factor": Factored(**saved["factor"]), "bins": bins})


class _Unfactored(NamedTuple):
    """The same as Σ w z̃ z̃ᵀ, which merges in O(p²). Only linear columns and the response have an origin."""

    n_samples: int
    origin: FloatArray
    gramian: FloatArray
    counts: FloatArray
    n_levels: list[int]
    bins: StreamBins | None

    def merged(self, later: "_Unfactored") -> "_Unfactored":
        gramian, origin, counts = _with_new_levels(
            self.gramian, self.origin, self.counts, self.n_levels, later.n_levels
        )
        with np.errstate(all="ignore"):
            middle = origin + (later.origin - origin) * later.gramian[0, 0] / (
                gramian[0, 0] + later.gramian[0, 0]
            )
            gramian = translate_triangles(gramian, origin - middle) + translate_triangles(
                later.gramian, later.origin - middle
            )
        if not np.isfinite(gramian.trace()):
            raise ValueError("the values are too large: their products overflow float64. Rescale the data.")
        return _Unfactored(
            self.n_samples + later.n_samples,
            middle,
            gramian,
            counts + later.counts,
            later.n_levels,
            _merged_bins(self.bins, later.bins),
        )

    def factored(self) -> Moments:
        R = triangular(root_of_gramian(self.gramian))
        factor = Factored(self.n_samples, float(self.gramian[0, 0]), self.origin, R)
        return Moments(factor, self.counts, self.n_levels, precise=False, bins=self.bins)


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
        counts, bins = rows[kept, design.n_dense :].sum(axis=0), None
        if design.bins:
            sums = design.sums(block, np.zeros(design.size), "squared", n_threads, with_gramian=False)
            bins = StreamBins.of(sums, design, 0.0)
        part = Moments(factor, counts, design.n_levels, precise=True, bins=bins)
        total = joined(_merged, total, part)
    return total


def _by_gramian(batch: Batch, unshifted: Design, n_threads: int) -> _Unfactored | None:
    """None if the columns are too small or too nearly dependent for a Gramian, or if every weight is zero."""
    structure, size = unshifted.structure, unshifted.size
    shifted = [*range(unshifted.linear.start, unshifted.linear.stop), size]
    counts, bins = np.empty(0), None

    def sum_about(shift: FloatArray) -> Trial:
        nonlocal counts, bins
        intercept = np.zeros(size)
        intercept[0] = shift[-1]
        design = Design(structure, unshifted.n_levels, shift[:-1], unshifted.bins)
        sums = design.sums(batch, intercept, "squared", n_threads)
        if not sums.is_finite():
            explain_nonfinite(batch, structure)
        counts, bins = sums.counts, StreamBins.of(sums, design, shift[-1]) if design.bins else None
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
    varying = [0, *(column for column in shifted if gramian[column, column] > 0)]
    scale = np.sqrt(gramian.diagonal()[varying])
    if (
        gramian[0, 0] == 0
        or np.linalg.eigvalsh(gramian[np.ix_(varying, varying)] / scale / scale[:, None])[0]
        < _ILL_CONDITIONED
    ):
        return None
    origin = np.zeros(size + 1)
    origin[shifted] = shift
    n_samples = batch.count_samples()
    return _Unfactored(n_samples, origin[1:], gramian, counts, unshifted.n_levels, bins)


def _merged(first: Moments, second: Moments) -> Moments:
    n_levels = [max(pair) for pair in zip(first.n_levels, second.n_levels, strict=True)]
    return first.merged(second.widened(n_levels))


class _Partial(NamedTuple):
    """Some rows' moments, with the share of each engine still apart."""

    factored: Moments | None
    unfactored: _Unfactored | None
    noted: Noted

    def merged(self, later: "_Partial") -> "_Partial":
        return _Partial(
            joined(_merged, self.factored, later.factored),
            joined(_Unfactored.merged, self.unfactored, later.unfactored),
            self.noted.merged(later.noted),
        )


def _is_small(n_rows: int, design: Design) -> bool:
    return n_rows * design.size**2 <= _ALWAYS_PRECISE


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
    for batch in rows.on_link_scale():
        if not edges:
            rows.noted = rows.noted.with_sample(batch, structure.smoothed)
        design, n_rows = (
            Design(structure, rows.count_levels(), np.zeros(len(structure.linear)), edges),
            len(batch.X),
        )
        large = not _is_small(max(n_rows, n_whole), design) and n_rows > 2 * design.size
        if large and (part := _by_gramian(batch, design, n_threads)) is not None:
            unfactored = joined(_Unfactored.merged, unfactored, part)
        else:
            total = joined(_merged, total, _by_householder(batch, design, n_threads))
    return _Partial(total, unfactored, rows.noted)


def add_rows(
    total: Moments | None, rows: ModelRows, structure: Structure, n_threads: int, *, binned: bool
) -> Moments | None:
    """The moments after one more pass. A stream cannot be read for its residuals, so it also sums by bins."""
    edges = edges_in_advance(structure) if binned else {}
    # The whole of a table chooses the engine, since that sets how finely a kernel is resolved.
    if structure.kernels:
        rows.source.number_rows()
    n_whole = (rows.source.n_input_rows or 0) if rows.source.is_table else 0
    add, before = partial(_add_batches, structure, edges, n_whole), _Partial(total, None, Noted())
    total, unfactored, rows.noted = rows.reduce(add, _Partial.merged, n_threads, onto=before)
    return joined(_merged, total, None if unfactored is None else unfactored.factored())
