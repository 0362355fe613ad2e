"""Sums in which a row's weight halves with every `halflife` rows after it.

They are kept as they stood at the last row of positive weight, so no run of zero weights underflows them.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._data import Batch
from .._moments import PART_ROWS, unreported_rows
from ._seen import Seen

# After this many half-lives a weight of 1 is zero in float64, and after twice as many any weight is.
_HALFLIVES_TO_ZERO = 1076
_SIZEABLE = 1e-50


class Ages(NamedTuple):
    n_rows: int = 0  # that age earlier ones, whatever their weight
    n_idle: int = 0  # the last of those, whose weight is zero
    # The columns of (X, y) that have held a value far from underflow. If they near it, they have faded.
    sizeable: NDArray[np.bool_] | None = None


class Stretch(NamedTuple):
    """Consecutive rows. `seen` is None if none has any weight."""

    seen: Seen[Any] | None
    ages: Ages


def root_of_fade(age: int, halflife: float) -> float:
    return float(2.0 ** (-age / halflife / 2))


def followed(halflife: float, first: Stretch, later: Stretch) -> Stretch:
    n_rows = first.ages.n_rows + later.ages.n_rows
    if later.seen is None:
        return Stretch(first.seen, Ages(n_rows, first.ages.n_idle + later.ages.n_rows, first.ages.sizeable))
    if first.seen is None:
        return Stretch(later.seen, later.ages._replace(n_rows=n_rows))
    columns, new = first.seen.joined_columns(later.seen), later.seen.sums
    age = first.ages.n_idle + later.ages.n_rows - later.ages.n_idle
    with np.errstate(under="ignore"):
        old = first.seen.sums.faded(root_of_fade(age, halflife))
    sums = old.merged(new) if old.weight else new._replace(n_samples=old.n_samples + new.n_samples)
    marks = [ages.sizeable for ages in (first.ages, later.ages) if ages.sizeable is not None]
    sizeable = marks[0] | marks[-1] if marks else None
    return Stretch(Seen(columns, sums), Ages(n_rows, later.ages.n_idle, sizeable))


def _end_of_weight(batch: Batch) -> int:
    """One past the last row whose weight is not zero."""
    if batch.weight is None or batch.weight[-1] != 0:
        return len(batch.X)
    for stop in range(len(batch.X), 0, -PART_ROWS):
        first = max(stop - PART_ROWS, 0)
        if len(found := np.flatnonzero(batch.weight[first:stop])):
            return first + int(found[-1]) + 1
    return 0


def _sizeable(part: Batch, origin: NDArray[Any]) -> NDArray[np.bool_]:
    sizeable: NDArray[np.bool_] = np.abs(origin) > _SIZEABLE
    for block in () if sizeable.all() else part.blocks():
        for column in np.flatnonzero(~sizeable):
            values: Any = block.X[:, column] if column < part.columns.size else block.y
            large = np.abs(values, dtype=np.float64) > _SIZEABLE
            sizeable[column] = large.any(where=True if block.weight is None else block.weight > 0)
    return sizeable


def _part_stretch(
    summarise: Callable[[Batch, int], Any], halflife: float, part: Batch, n_threads: int
) -> Stretch:
    n_rows, stop = len(part.X), _end_of_weight(part)
    if not stop or (part.weight is not None and not np.isfinite(part.weight.max())):
        part.require_finite()
        return Stretch(None, Ages(n_rows, n_rows))
    with np.errstate(all="ignore"):
        exponents = np.minimum(np.arange(1.0 - stop, n_rows - stop + 1), 0) / halflife
        if part.weight is None:
            weights = np.exp2(exponents)
        else:
            roots = np.exp2(exponents / 2)
            weights = part.weight * roots * roots
    sums = summarise(part._replace(weight=weights), n_threads)
    return Stretch(Seen(part.columns, sums), Ages(n_rows, n_rows - stop, _sizeable(part, sums.origin)))


def batch_stretch(
    summarise: Callable[[Batch, int], Any], halflife: float, batch: Batch, n_threads: int
) -> Stretch:
    """Rows that have faded to nothing by the end of the batch are only checked and counted."""
    reach = halflife * _HALFLIVES_TO_ZERO * (1 if batch.weight is None else 2)
    start = int(max(_end_of_weight(batch) - 1 - reach, 0))
    total = Stretch(None, Ages())
    for part in batch.parts(PART_ROWS * batch.columns.size):
        n_rows = len(part.X)
        n_gone = min(max(start - total.ages.n_rows, 0), n_rows)
        with unreported_rows():
            if n_gone:
                part.between(0, n_gone).require_finite()
                total = followed(halflife, total, Stretch(None, Ages(n_gone, n_gone)))
            if n_gone < n_rows:
                rest = part.between(n_gone, n_rows) if n_gone else part
                total = followed(halflife, total, _part_stretch(summarise, halflife, rest, n_threads))
    if total.seen is None:
        return total
    return Stretch(Seen(batch.columns, total.seen.sums._replace(n_samples=batch.count_samples())), total.ages)
