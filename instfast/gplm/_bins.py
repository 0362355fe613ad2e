"""Bins of the smoothed columns, over which the check of the bases sums the residuals."""

import numpy as np

from .._core import FloatArray
from ._noted import Sample
from .terms._design import Design, Sums
from .terms._margins import BSplines, KernelFeatures
from .terms._structure import Structure

_ROWS_PER_BIN, _USUAL_BINS, _MOST_BINS = 16, 256, 1024
_NEAR_AN_END = 2.0 ** -np.arange(7, 25, 0.5)  # shares of the range


def most_bins(n_samples: int, limit: float = np.inf) -> int:
    return max(int(min(_MOST_BINS, n_samples // _ROWS_PER_BIN, limit)), 1)


def _wanted(structure: Structure, column: int, *, in_stream: bool = False) -> int:
    """Each bin sums the whole design, so many smooths get fewer bins. So does a stream."""
    usual = _USUAL_BINS // (4 if len(structure.smoothed) > 8 else 2 if in_stream else 1)
    sizes = [4 * m.n_basis for m in structure.margins if isinstance(m, BSplines) and m.column == column]
    return min(max([usual, *sizes]), _MOST_BINS)


def sampled_edges(structure: Structure, sample: Sample | None, most: int) -> dict[int, FloatArray]:
    """For each smoothed column, the lower edges of bins that hold about as many rows each."""
    edges = {}
    for column, values in zip(structure.smoothed, () if sample is None else sample.rows.T, strict=False):
        count = min(_wanted(structure, column), most)
        edges[column] = np.unique(np.sort(values)[np.arange(count) * len(values) // count])
    return edges


def edges_in_advance(structure: Structure) -> dict[int, FloatArray]:
    """For a stream: even between the knots or centres, and ever finer towards both ends, where the rows of a
    skewed column lie. Saved streams hold sums over these bins, so they are part of the format."""
    edges = {}
    for term in (term for term in structure.smooths if term.follows_its_columns):
        for index, column in enumerate(term.columns):
            if isinstance(margin := term.margins[min(index, len(term.margins) - 1)], KernelFeatures):
                marks = np.unique(np.asarray(margin.centres)[:, index])
            else:
                assert isinstance(margin, BSplines)
                marks = np.asarray(margin.bounds if isinstance(margin.knots, str) else margin.knots)
            steps = np.linspace(0, len(marks) - 1, _wanted(structure, column, in_stream=True), endpoint=False)
            near = _NEAR_AN_END * (marks[-1] - marks[0])
            even = np.interp(steps, np.arange(len(marks)), marks)
            edges[column] = np.sort(np.r_[even, marks[0] + near, marks[-1] - near])
    return edges


def by_column(sums: FloatArray, edges: dict[int, FloatArray]) -> dict[int, FloatArray]:
    """The bins lie along the last axis but one."""
    return dict(zip(edges, np.split(sums, np.cumsum([*map(len, edges.values())]), axis=-2), strict=False))


def stream_sums(sums: Sums, design: Design, intercept: float) -> FloatArray:
    """For each bin Σ w (x, y − offset), with no linear column shifted. Any fit's residuals follow from them.

    They come from a pass of squared loss at that intercept alone.
    """
    shift = np.zeros(design.size + 1)
    shift[design.linear], shift[-1] = design.shift, intercept
    result: FloatArray = sums.bins[0, :, :-1] + sums.bins[0, :, :1] * shift
    return result


def stream_residuals(stream: FloatArray, design: Design, raw: FloatArray, most: int) -> dict[int, FloatArray]:
    """As a pass at these coefficients would give them, with light bins joined and no squared scores."""
    sums = np.pad(stream, [(0, 0), (0, 1)])
    sums[:, design.linear] -= sums[:, :1] * design.shift
    sums[:, -2] -= sums[:, :-2] @ raw
    result = {}
    for column, bins in by_column(sums, edges_in_advance(design.structure)).items():
        least, weight, starts = (
            bins[:, 0].sum() / min(most, _wanted(design.structure, column, in_stream=True)) / 2,
            0.0,
            [0],
        )
        for index, own in enumerate(bins[:-1, 0]):
            if (weight := weight + own) >= least <= bins[index + 1 :, 0].sum():
                starts.append(index + 1)
                weight = 0.0
        result[column] = np.add.reduceat(bins, starts)[None]
    return result
