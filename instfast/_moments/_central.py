"""Central moments of orders three and four, out of the packed sums."""

import numpy as np
from numpy.typing import NDArray

from .._core import FloatArray
from .._native import symmetric
from ._tensor import TensorMoments, finite_fourth_powers

Indices = NDArray[np.intp]


def _places(j: Indices, k: Indices, m: Indices) -> Indices:
    """Where the entries (0, j, k, m) are, for j ≤ k ≤ m. Entry (i, j, k, m) is i further on."""
    places: Indices = j * (j + 1) // 2 + k * (k + 1) * (k + 2) // 6 + m * (m + 1) * (m + 2) * (m + 3) // 24
    return places


def _triples(size: int) -> tuple[Indices, ...]:
    """Every j ≤ k ≤ m below `size`, in lexicographic order."""
    j, k, m = np.ogrid[:size, :size, :size]
    return np.nonzero((j <= k) & (k <= m))


def _about_mean(moments: TensorMoments) -> FloatArray:
    central = symmetric.translate(moments.sums, -moments.offset)
    with np.errstate(all="ignore"):
        central /= moments.weight
    return finite_fourth_powers(central)


def packed_moment(moments: TensorMoments, order: int) -> FloatArray:
    """The distinct entries, in lexicographic order."""
    d, central = len(moments.origin), _about_mean(moments)
    j, k, m = _triples(d)
    places = _places(j + 1, k + 1, m + 1)
    if order == 3:
        return central[places]
    return np.concatenate([central[places[np.searchsorted(j, i) :] + i + 1] for i in range(d)])


def full_moment(moments: TensorMoments, order: int, n_threads: int) -> FloatArray:
    d, central = len(moments.origin), _about_mean(moments)
    if order == 3:
        return central[_places(*np.sort(np.indices((d, d, d), dtype=np.intp) + 1, axis=0))]
    return symmetric.dense(np.delete(central, _places(*_triples(d + 1))), d, n_threads)
