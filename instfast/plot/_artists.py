"""Subclasses of matplotlib's own. Import this only after `check_axes`."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from .._core import FloatArray
from ._decimation import Indices, outline

N_BINS = 2048  # more than most Axes have pixels across


class LongLine(Line2D):
    """A line over ascending x that holds only its outline, and finds it anew for each view and scale."""

    def __init__(self, ax: Axes, x: FloatArray, y: NDArray[Any], **style: Any) -> None:
        self._series = x, y
        self._edges = self._bin_edges(ax, x[0], x[-1])
        self._overview = outline(y, self._edges)
        super().__init__(x[self._overview], y[self._overview], **style)

    def _bin_edges(self, ax: Any, left: float, right: float) -> Indices:
        """Of bins that are equally wide on the axis, with a point beyond each end to carry the line out."""
        x, scale = self._series[0], ax.xaxis.get_transform()
        first = max(int(x.searchsorted(left)) - 1, 0)
        stop = min(int(x.searchsorted(right, "right")) + 1, len(x))
        low, high = scale.transform(np.clip([left, right], x[0], x[-1]))
        inner = x.searchsorted(scale.inverted().transform(np.linspace(low, high, N_BINS + 1)[1:-1]))
        return np.unique(np.concatenate([[first, stop], inner.clip(first, stop)]))

    def draw(self, renderer: Any) -> None:
        assert self.axes is not None
        edges = self._bin_edges(self.axes, *sorted(self.axes.get_xlim()))
        if not np.array_equal(edges, self._edges):
            x, y = self._series
            self._edges, kept = edges, np.union1d(self._overview, outline(y, edges))
            self.set_data(x[kept], y[kept])
        super().draw(renderer)


def signed_root(values: Any) -> Any:
    """Signed, since an axis's margin may reach below zero."""
    return np.sign(values) * np.sqrt(np.abs(values))


def signed_square(values: Any) -> Any:
    return values * np.abs(values)


class SquareLocator(MaxNLocator):
    """Ticks at squares of round numbers, which are evenly spaced on a √t axis."""

    def tick_values(self, vmin: float, vmax: float) -> Any:
        return signed_square(np.asarray(super().tick_values(signed_root(vmin), signed_root(vmax))))
