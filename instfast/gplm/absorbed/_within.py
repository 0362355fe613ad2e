"""What the effects leave of a Gramian."""

import numpy as np
from scipy.linalg.lapack import dpstrf

from ..._core import FloatArray
from ._stack import Stack

# A column is absorbed if the effects leave less than this share of its sum of squares. The difference of the
# two sums is exact to about 1e-15 of them, and an iteration to about the square of ITERATION_ERROR.
LEAST_SHARE = 1e-11
ITERATION_ERROR = 1e-9


def root_within(gramian: FloatArray, explained: FloatArray, *, keeps_constant: bool) -> FloatArray:
    """Rows F with FᵀF = gramian − explained.

    Fixed effects span the constant, which is the first column. To keep it as a coefficient, they are held to
    a weighted mean of zero: that gives back the Gramian's first row, as the first row of F.
    """
    within = gramian - explained
    sizes = np.abs(gramian.diagonal())
    used = np.flatnonzero(within.diagonal() > LEAST_SHARE * sizes)
    scale = np.sqrt(sizes[used])
    root, order, rank, _ = (
        dpstrf(within[np.ix_(used, used)] / scale / scale[:, None], tol=LEAST_SHARE)
        if len(used)
        else (np.empty((0, 0)), used, 0, 0)
    )
    result = np.zeros((rank, len(gramian)))
    result[:, used[order - 1]] = np.triu(root[:rank]) * scale[order - 1]
    return np.vstack([gramian[0] / np.sqrt(gramian[0, 0]), result]) if keeps_constant else result


def about_the_mean(stack: Stack, effects: FloatArray, gramian: FloatArray) -> FloatArray:
    """Γ with that constraint, in place."""
    if stack.fixed:
        effects[stack.spans[stack.fixed[0]]] -= gramian[0] / gramian[0, 0]
    return effects
