"""Fourth-order sums of rows that have weights."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from .._core import FloatArray, isa_code, joined
from .._data import Batch
from .._native import centring, products, symmetric
from ._comoments import explain_overflow
from ._directional import DirectionalMoments, batch_directional, projection_onto
from ._plans import weighted_directional_plan, weighted_tensor_plan
from ._shift import Trial, aperiodic, judge, sum_near_mean
from ._single import unreported_rows
from ._tensor import TensorMoments, batch_tensor, explain_fourth_powers, require_whole_tensor_fits

PART_ROWS = 1 << 17  # bounds the temporaries that have a value for each row
_QUANTILES = (np.arange(61) + aperiodic(61)) / 61

Fourth = TypeVar("Fourth", TensorMoments, DirectionalMoments)


def weighted_guess(part: Batch) -> FloatArray:
    """A point near the weighted mean of (X, y), from rows drawn by weight. Some weight must be positive."""
    assert part.weight is not None
    if not np.isfinite(largest := part.weight.max()):
        part.require_finite()
    with np.errstate(under="ignore"):
        running = np.cumsum(part.weight / largest, dtype=np.float64)
    rows = np.searchsorted(running, _QUANTILES * running[-1], side="right")
    sample = part.changed(lambda values: values[rows])
    return np.concatenate([products.guess_mean(v) for v in (sample.X, sample.y) if v is not None])


def _run(
    plan: products.Plan, part: Batch, shift: FloatArray, projection: FloatArray | None, n_threads: int
) -> FloatArray:
    assert part.weight is not None
    sums = plan.run((part.X, part.weight), np.append(shift, 0.0), projection, isa_code(), n_threads)
    if centring.all_finite(sums):
        return sums
    return explain_fourth_powers(part) if sums[0] < 1e100 else explain_overflow(sums[0], part)


def _by_part(batch: Batch, of_part: Callable[[Batch, int], Fourth]) -> Fourth | None:
    total: Fourth | None = None
    for part in batch.parts(PART_ROWS * batch.columns.size):
        with unreported_rows():
            if n_samples := part.count_samples():
                total = joined(lambda first, later: first.merged(later), total, of_part(part, n_samples))
            else:
                part.require_finite()
    return total


def weighted_tensor(batch: Batch, n_threads: int) -> TensorMoments | None:
    """`batch_tensor` for rows that may have weights. None if every weight is zero."""
    if batch.weight is None:
        return batch_tensor(batch, n_threads)
    d = batch.columns.size
    require_whole_tensor_fits(d)

    def of_part(part: Batch, n_samples: int) -> TensorMoments:
        def sum_about(shift: FloatArray) -> Trial:
            sums = _run(weighted_tensor_plan(d), part, shift, None, n_threads)
            return Trial(sums, *symmetric.judge(sums, d))

        origin, trial = sum_near_mean(weighted_guess(part), sum_about)
        return TensorMoments(n_samples, origin, trial.sums)

    return _by_part(batch, of_part)


def weighted_directional(batch: Batch, n_threads: int, directions: FloatArray) -> DirectionalMoments | None:
    """`batch_directional` for rows that may have weights. None if every weight is zero."""
    if batch.weight is None:
        return batch_directional(batch, n_threads, directions)
    k, d = directions.shape
    projection = projection_onto(np.column_stack([directions, np.zeros(k)]))

    def of_part(part: Batch, n_samples: int) -> DirectionalMoments:
        def sum_about(shift: FloatArray) -> Trial:
            triangles = _run(weighted_directional_plan(d, k), part, shift, projection, n_threads)
            sums = symmetric.square(triangles, d + 1)
            return judge(sums, sums[0, 0, 0], sums[0, 0, 1:], sums[0].diagonal()[1:])

        origin, trial = sum_near_mean(weighted_guess(part), sum_about)
        return DirectionalMoments(n_samples, origin, directions, trial.sums)

    return _by_part(batch, of_part)
