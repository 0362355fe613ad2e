"""Bins of the smoothed columns, over which the check of the bases sums the residuals."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._core import FloatArray
from ._noted import Sample
from .terms._design import Design, Sums
from .terms._structure import KernelTerm, Structure

_ROWS_PER_BIN, _USUAL_BINS, _MOST_BINS = 16, 256, 1024
_NEAR_AN_END = 2.0 ** -np.arange(7, 25, 0.5)  # shares of the range


def most_bins(loss: str, n_samples: int, information: float) -> int:
    """`information` is Σ c over the mean weight. The exponential loss's curvature is the size of its score,
    so steps on b bins inflate θ by about b / √information standard errors."""
    most = min(_MOST_BINS, n_samples // _ROWS_PER_BIN)
    return max(min(most, int(1.5 * np.sqrt(information))) if loss == "exponential" else most, 1)


def _wanted(structure: Structure, column: int, *, in_stream: bool = False) -> int:
    """Each bin sums the whole design, so many smooths get fewer bins. So does a stream."""
    usual = _USUAL_BINS // (4 if len(structure.smoothed) > 8 else 2 if in_stream else 1)
    sizes = [4 * term.n_basis for term in structure.splines if term.columns == (column,)]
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
    for term in structure.smooths:
        for index, column in enumerate(term.columns):
            if isinstance(term, KernelTerm):
                marks = np.unique(np.asarray(term.centres)[:, index])
            else:
                marks = np.asarray(term.bounds if isinstance(term.knots, str) else term.knots)
            steps = np.linspace(0, len(marks) - 1, _wanted(structure, column, in_stream=True), endpoint=False)
            near = _NEAR_AN_END * (marks[-1] - marks[0])
            even = np.interp(steps, np.arange(len(marks)), marks)
            edges[column] = np.sort(np.r_[even, marks[0] + near, marks[-1] - near])
    return edges


def by_column(sums: FloatArray, edges: dict[int, FloatArray]) -> dict[int, FloatArray]:
    return dict(zip(edges, np.split(sums, np.cumsum([*map(len, edges.values())])), strict=False))


def places_of_new_levels(size: int, before: list[int], now: list[int]) -> NDArray[np.intp]:
    """Where to insert the levels that have appeared since, in `size` columns that end with the factors."""
    result: NDArray[np.intp] = size - np.repeat(sum(before) - np.cumsum(before), np.subtract(now, before))
    return result


class StreamBins(NamedTuple):
    """For each bin Σ w (x, y − offset), with no column shifted. Any fit's residuals follow from them."""

    sums: FloatArray
    n_levels: list[int]

    @classmethod
    def of(cls, sums: Sums, design: Design, intercept: float) -> "StreamBins":
        """From a pass of squared loss at that intercept alone."""
        shift = np.zeros(design.size + 1)
        shift[design.linear], shift[-1] = design.shift, intercept
        return cls(sums.bins[:, :-1] + sums.bins[:, :1] * shift, design.n_levels)

    def _widened(self, n_levels: list[int]) -> FloatArray:
        if n_levels == self.n_levels:
            return self.sums
        return np.insert(
            self.sums, places_of_new_levels(self.sums.shape[1] - 1, self.n_levels, n_levels), 0, axis=1
        )

    def merged(self, later: "StreamBins") -> "StreamBins":
        n_levels = [max(pair) for pair in zip(self.n_levels, later.n_levels, strict=True)]
        return StreamBins(self._widened(n_levels) + later._widened(n_levels), n_levels)

    def at(self, design: Design, raw: FloatArray, most: int) -> dict[int, FloatArray]:
        """As a pass at these coefficients would give them, with light bins joined and no squared scores."""
        sums = np.pad(self._widened(design.n_levels), [(0, 0), (0, 1)])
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
            result[column] = np.add.reduceat(bins, starts)
        return result
