"""Products with the changes of coordinates, which for a factor only select columns."""

import numpy as np
from scipy.sparse import csr_array

from ..._core import FloatArray

_FEWEST_COLUMNS = 300  # below which a dense product is as fast
_SPARSE_SHARE = 0.02


def sparse_times(sparse: FloatArray, dense: FloatArray) -> FloatArray:
    """sparse @ dense, where the first may be mostly zeros."""
    if min(*sparse.shape, *dense.shape) >= _FEWEST_COLUMNS:
        entries = sparse != 0
        if np.count_nonzero(entries) < _SPARSE_SHARE * sparse.size:
            places = np.divmod(np.flatnonzero(entries), sparse.shape[1])
            return np.asarray(csr_array((sparse[places], places), shape=sparse.shape) @ dense)
    return sparse @ dense


def times_sparse(dense: FloatArray, sparse: FloatArray) -> FloatArray:
    """dense @ sparse."""
    return sparse_times(sparse.T, dense.T).T
