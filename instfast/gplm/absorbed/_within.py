"""What the effects leave of a Gramian."""

import numpy as np
from scipy.linalg import solve_triangular
from scipy.linalg.lapack import dpstrf

from ..._core import FloatArray
from ._stack import Stack

# A column is absorbed if the effects leave less than this share of its sum of squares. The difference of the
# two sums is exact to about 1e-15 of them, and an iteration to about the square of ITERATION_ERROR.
LEAST_SHARE = 1e-11
ITERATION_ERROR = 1e-9


def root_within(
    gramian: FloatArray, explained: FloatArray, score: FloatArray, keeps_constant: bool
) -> tuple[FloatArray, FloatArray]:
    """Rows F with FᵀF = gramian − explained, and u with Fᵀu = score.

    Fixed effects span the constant, which is the first column. To keep it as a coefficient, they are held to
    a weighted mean of zero: that gives back the Gramian's first row, as the first row of F.
    """
    within, sizes = gramian - explained, np.abs(gramian.diagonal())
    used = np.flatnonzero(within.diagonal() > LEAST_SHARE * sizes)
    rows, u = np.zeros((0, len(gramian))), np.zeros(0)
    if len(used):
        scale = np.sqrt(sizes[used])
        root, order, rank, _ = dpstrf(within[np.ix_(used, used)] / scale / scale[:, None], tol=LEAST_SHARE)
        rows, root = np.zeros((rank, len(gramian))), np.triu(root[:rank]) * scale[order - 1]
        rows[:, used[order - 1]] = root
        u = solve_triangular(root[:, :rank], score[used[order[:rank] - 1]], trans="T", check_finite=False)
    return (
        (np.vstack([gramian[0] / np.sqrt(gramian[0, 0]), rows]), np.r_[0, u]) if keeps_constant else (rows, u)
    )


def about_the_mean(stack: Stack, effects: FloatArray, gramian: FloatArray) -> FloatArray:
    """Γ with that constraint, in place."""
    if stack.fixed:
        effects[stack.spans[stack.fixed[0]]] -= gramian[0] / gramian[0, 0]
    return effects
