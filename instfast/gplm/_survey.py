"""What the bases need from the data before the first sum: ranges, length scales and centres."""

from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpstrf

from .._core import Batch, FloatArray
from ._design import kernel_matrix, require_design_fits, require_finite
from ._formula import Formula, KernelTerm
from ._rows import ModelRows, no_rows

EXACT_ROWS = 1000
DEFAULT_CENTRES = 256
_CANDIDATES = 1024


def _has_centres(term: KernelTerm) -> bool:
    return isinstance(term.centres, np.ndarray)


def unknown_in_advance(formula: Formula) -> list[str]:
    """What the user would have to give for the model to be fitted in one pass."""
    return [f"bounds for {term.label}" for term in formula.splines if term.bounds is None] + [
        f"an array of centers for {term.label}" for term in formula.kernels if not _has_centres(term)
    ]


class _EvenSample:
    """Every stride-th row of a stream of unknown length: between `size` and twice that many, or all.

    For a part of a stream, give the rows before the part and the length of the whole.
    """

    def __init__(self, size: int, n_columns: int, n_before: int, n_in_all: int) -> None:
        self.size, self.stride, self.n_seen = size, 1, n_before
        self.rows = np.empty((0, n_columns))
        while n_in_all > 2 * size * self.stride:
            self.stride *= 2

    def add(self, rows: FloatArray) -> None:
        self.rows = np.concatenate([self.rows, rows[-self.n_seen % self.stride :: self.stride]])
        self.n_seen += len(rows)
        while len(self.rows) > 2 * self.size:
            self.rows, self.stride = self.rows[::2], 2 * self.stride


def _settled(term: KernelTerm, rows: FloatArray) -> KernelTerm:
    """Fill in the length scale and the centres from a sample of the term's columns."""
    if term.length_scale is None:
        spans = np.ptp(rows, axis=0)  # dividing by them keeps the squares in range
        deviation = spans * np.std((rows - rows[0]) / np.where(spans > 0, spans, 1), axis=0)
        term = term._replace(length_scale=np.where(deviation > 0, deviation, 1) * np.sqrt(rows.shape[1] / 2))
    if _has_centres(term):
        return term
    count = term.centres or (EXACT_ROWS if len(rows) <= EXACT_ROWS else DEFAULT_CENTRES)
    candidates = np.unique(rows, axis=0)
    require_design_fits(1 + min(int(count), len(candidates)))
    if len(candidates) > count:
        # Pivoted Cholesky takes next the row that the centres so far represent worst. Its choice among
        # equals must not hang on rounding, so earlier rows are favoured by a hair.
        matrix = kernel_matrix(term._replace(centres=candidates))
        matrix[np.diag_indices_from(matrix)] += np.linspace(2e-10, 1e-10, len(matrix))
        candidates = candidates[dpstrf(matrix, tol=0)[1][:count] - 1]
    return term._replace(centres=candidates)


class _Findings(NamedTuple):
    n_rows: int
    low: dict[int, float]
    high: dict[int, float]
    samples: dict[str, FloatArray]

    def merged(self, later: "_Findings") -> "_Findings":
        return _Findings(
            self.n_rows + later.n_rows,
            {column: min(end, later.low[column]) for column, end in self.low.items()},
            {column: max(end, later.high[column]) for column, end in self.high.items()},
            {label: np.concatenate([rows, later.samples[label]]) for label, rows in self.samples.items()},
        )


def _look(formula: Formula, n_in_all: int, batches: Iterable[Batch], _: int, n_before: int = 0) -> _Findings:
    unbounded = [term.columns[0] for term in formula.splines if term.bounds is None]
    low, high = dict.fromkeys(unbounded, np.inf), dict.fromkeys(unbounded, -np.inf)
    samples = {
        term.label: _EvenSample(
            max(_CANDIDATES, 2 * int(term.centres or 0)), len(term.columns), n_before, n_in_all
        )
        for term in formula.kernels
        if not _has_centres(term)
    }
    n_rows = 0
    for batch in batches:
        for block in batch.blocks(1 << 16):
            kept = slice(None) if block.weight is None else block.weight != 0  # a NaN is named later
            for column in unbounded:
                if len(values := np.ascontiguousarray(block.X[kept, column])):
                    ends = float(values.min()), float(values.max())
                    if not np.isfinite(ends).all():
                        require_finite(block, formula)
                    low[column], high[column] = min(low[column], ends[0]), max(high[column], ends[1])
            for term in formula.kernels:
                if term.label in samples:
                    if not np.isfinite(values := block.X[:, term.columns]).all():
                        require_finite(block, formula)
                    samples[term.label].add(values[kept])
            n_rows += len(block.X[kept, 0])
    return _Findings(n_rows, low, high, {label: sample.rows for label, sample in samples.items()})


def _completed(formula: Formula, findings: _Findings, _: int) -> Formula:
    n_rows, low, high, samples = findings
    if unknown_in_advance(formula) and n_rows == 0:
        raise no_rows()

    splines = []
    for spline in formula.splines:
        bounds = spline.bounds or (low[spline.columns[0]], high[spline.columns[0]])
        if bounds[0] == bounds[1]:
            raise ValueError(
                f"{spline.label} cannot be fitted: its column is constant in all {n_rows} sample(s)"
            )
        splines.append(spline._replace(bounds=bounds))
    kernels = [
        _settled(term, samples[term.label] if term.label in samples else np.asarray(term.centres))
        for term in formula.kernels
    ]
    return formula._replace(kernels=tuple(kernels), splines=tuple(splines))


def survey(formula: Formula, rows: ModelRows) -> Formula:
    """The formula with every term complete. The rows are read only if some term needs them."""
    if not unknown_in_advance(formula):
        return _completed(formula, _Findings(0, {}, {}, {}), 1)
    per_row, n_in_all = [], 0
    if rows.source.distributed and not all(map(_has_centres, formula.kernels)):
        n_before, n_in_all = rows.count_kept()
        per_row = [n_before]
    look, finish = partial(_look, formula, n_in_all), partial(_completed, formula)
    result: Formula | None = rows.fold(look, _Findings.merged, 1, per_row=per_row, finish=finish)
    if result is None:
        raise no_rows()
    return result
