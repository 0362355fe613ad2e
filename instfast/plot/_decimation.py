"""The few points of a long series that decide how its line looks."""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

Indices = NDArray[np.intp]


def outline(values: NDArray[Any], edges: Indices) -> Indices:
    """Where the first, lowest, highest and last value between each two edges are, and a NaN if there is one.

    The edges must increase strictly.
    """
    if edges[-1] - edges[0] <= 4 * len(edges):
        return np.arange(edges[0], edges[-1])
    kept = []
    for first, stop in pairwise(edges.tolist()):
        part = np.ascontiguousarray(values[first:stop])
        lowest = part.argmin()  # or the first NaN
        kept += [first + lowest, first + part.argmax()]
        if part[lowest] != part[lowest] and not np.isnan(part).all():
            kept += [first + np.nanargmin(part), first + np.nanargmax(part)]
    return np.unique(np.concatenate([kept, edges[:-1], edges[1:] - 1]))
