"""A better start for Newton's method on many rows, from a few of them.

Least squares on the link's scale finds the shape of η well, but not its level and size. Those two numbers are
fitted to a subsample. If all the coefficients were, a rare level would start further off than before.
"""

import math
from functools import partial
from itertools import count

import numpy as np

from ..._core import FloatArray
from ..._data import Batch, Columns
from .._rows import ModelRows
from ..families._loss import Loss
from ..terms._coefficients import INTERCEPT
from ..terms._design import Design
from ._passes import GramianPasses

_MANY_ROWS = 50_000
_SAMPLE_ROWS = 8192
_PERIODS = 2 * 3 * 5 * 7  # the stride shares no factor with the usual periods of rows
_STEPS = 12
_TOL = 1e-3  # in η
_FURTHEST = 4.0  # a multiple of the first start, or its inverse


def is_long(passes: GramianPasses, n_samples: int) -> bool:
    """Whether the time goes into plain passes, so that it pays to save one."""
    return n_samples >= _MANY_ROWS and type(passes) is GramianPasses


def _sample(design: Design, raw: FloatArray, stride: int, rows: ModelRows, n_threads: int) -> FloatArray:
    """η, the offset, y and the weight of the rows whose numbers are multiples of the stride."""
    found = [np.empty((4, 0))]
    for batch in rows:
        assert batch.y is not None
        if len(y := batch.y[(kept := slice(-batch.first_row % stride, None, stride))]):
            own = batch._replace(X=batch.X[kept], y=None, weight=None)
            eta = design.multiply(own, raw[None], n_threads, with_offset=False)[:, 0]
            weight = 1.0 if batch.weight is None else batch.weight[kept]
            found.append(np.array(np.broadcast_arrays(eta, design.offset(own.X), y, weight), np.float64))
    return np.hstack(found)


def _level_and_size(sample: FloatArray, loss: Loss) -> FloatArray | None:
    """(a, b) that minimise the loss of offset + a + b η, if Newton's method soon finds them."""
    eta, offset, y, weight = sample
    columns, rows = np.array([np.ones(len(eta)), eta]), Batch(sample.T, y, weight, 0, Columns(4))
    found = np.array([0.0, 1.0])
    for _ in range(_STEPS):
        (score,), (curvature,), _ = loss.evaluate((offset + found @ columns)[None], rows)
        if not np.isfinite(hessian := columns * np.abs(curvature) @ columns.T).all() or not hessian.any():
            return None
        step = np.linalg.lstsq(hessian, columns @ score, rcond=1e-10)[0]
        # A step of more than one in a logarithm cannot be trusted.
        found += step / max(size := float(np.sqrt(np.mean((step @ columns) ** 2))), 1)
        if size < _TOL:
            return found if 1 / _FURTHEST < found[1] < _FURTHEST else None
    return None


def calibrated(passes: GramianPasses, beta: FloatArray, loss: Loss, n_samples: int) -> FloatArray:
    basis = passes.basis
    if basis.n_predictors > 1 or basis.owners[0] != INTERCEPT:
        return beta
    n_rows = passes.rows.source.n_rows or n_samples
    stride = next(s for s in count(max(n_rows // _SAMPLE_ROWS, 1)) if math.gcd(s, _PERIODS) == 1)
    job = partial(_sample, basis.design, basis.to_raw @ beta, stride)
    sample = passes.rows.reduce(job, lambda first, later: np.hstack([first, later]), passes.n_threads)
    with np.errstate(all="ignore"):
        if (found := _level_and_size(sample, loss)) is None:
            return beta
    result: FloatArray = found[1] * beta + found[0] * np.eye(1, len(beta))[0]
    return result
