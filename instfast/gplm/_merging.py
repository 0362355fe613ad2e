"""Two fits of squared loss as the fit of all their rows."""

from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._core import FloatArray, single_threaded_blas
from .._data import Levels
from ._fitting import Fit, require_one_pass
from ._settings import Settings
from .solve._moments import Moments
from .terms._structure import Structure


def _differ(first: Any, second: Any) -> bool:
    if isinstance(first, tuple) and isinstance(second, tuple):
        return len(first) != len(second) or any(map(_differ, first, second))
    return first != second if isinstance(first, dict) else not np.array_equal(first, second)


def require_same_terms(first: Structure, second: Structure) -> None:
    for field, what in {
        "splines": "splines, or their bounds, knots or penalties",
        "kernels": "kernels, or their centers, length scales or penalties",
        "parametric": "linear columns",
        "baselines": "factors, or their baselines",
        "offset": "offsets",
    }.items():
        if _differ(getattr(first, field), getattr(second, field)):
            raise ValueError(f"cannot merge models that differ in their {what}")


def _spread(
    values: FloatArray, codes: list[NDArray[Any]], before: list[int], now: list[int], tail: int
) -> FloatArray:
    """The last axis ends with the factors' levels and `tail` more entries. Give each level its new code."""
    head = values.shape[-1] - tail - sum(before)
    starts = list(accumulate(now, initial=head))
    moved = (start + np.resize(own, count) for start, own, count in zip(starts, codes, before, strict=False))
    places = np.concatenate([np.arange(head), *moved, starts[-1] + np.arange(tail)]).astype(np.intp)
    result = np.zeros((starts[-1] + tail, *values.shape[:-1]))
    np.add.at(result, places, values.T)
    return result.T


def _recoded(moments: Moments, own: dict[int, Levels], joint: dict[int, Levels]) -> Moments:
    """Its factor is then no longer triangular, which merging mends."""
    codes = [joint[column].lookup(list(levels.codes))[:-1] for column, levels in own.items()]
    before, now = moments.n_levels, [max(len(levels.codes), 1) for levels in joint.values()]
    R, origin = (
        _spread(values, codes, before, now, 1) for values in (moments.factor.R, moments.factor.origin)
    )
    bins = moments.bins
    return moments._replace(
        factor=moments.factor._replace(R=R, origin=origin),
        counts=_spread(moments.counts, codes, before, now, 0),
        n_levels=now,
        bins=bins and bins._replace(sums=_spread(bins.sums, codes, bins.n_levels, now, 1), n_levels=now),
    )


def merged_fits(first: Fit | None, second: Fit, settings: Settings) -> Fit:
    """The solution is left for later."""
    fits = [second] if first is None else [first, second]
    for fit in fits:
        if fit.settings.loss != "squared":
            raise ValueError(f'cannot merge a fit with the "{fit.settings.loss}" loss')
        require_one_pass(fit.given)
    structure, levels, moments = second.structure, second.levels, second.moments
    if first is not None:
        structure = first.structure._replace(columns=first.columns.joined(second.columns))
        require_same_terms(first.structure, second.structure)
        levels = {
            column: known.copy().absorb(second.levels[column]) for column, known in first.levels.items()
        }
        with single_threaded_blas():
            moments = first.moments.merged(_recoded(second.moments, second.levels, levels))
    standing = dict.fromkeys(message for fit in fits for message in fit.lasting_warnings())
    return Fit(structure, settings, levels, moments, given=fits[0].given, standing=list(standing))
