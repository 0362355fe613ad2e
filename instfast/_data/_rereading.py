"""What makes later passes cheap and safe: keeping the first one's batches, or else checking them."""

from collections.abc import Iterable, Iterator

import numpy as np

from .._core import FloatArray, check_number
from .._native.columns import checksums
from ._batch import Batch
from ._batching import Step, batch_bytes, used_columns
from ._reader import Reader
from ._source import passes_differ

CACHE_SIZE = 512  # MB
_ROUNDING = 1e-13  # of Σ |x|: more than another order of the rows explains


def check_cache_size(cache_size: float) -> float:
    """In bytes."""
    if cache_size != np.inf and check_number(cache_size, "cache_size") < 0:
        raise ValueError(f"cache_size is in MB and must not be negative, got {cache_size}")
    return 1e6 * float(cache_size)


def batch_checksums(batch: Batch, reader: Reader, first_row: int, n_threads: int) -> FloatArray:
    """For the used columns, and then y, the weights and the groups."""
    parts = (used_columns(batch.X, reader), batch.y, batch.weight, batch.groups)
    second = () if batch.second_groups is None else (batch.second_groups,)
    return checksums((*parts, *second), batch.first_row - first_row, n_threads)


def is_reordered(first: FloatArray, later: FloatArray, reader: Reader, needs_order: bool) -> bool:
    """Raise if two passes had other values, and say whether they had them in another order."""
    with np.errstate(all="ignore"):
        differs = np.abs(first - later) > _ROUNDING * first[[1, 1, 1, 4, 4]]
    changed, is_moved = differs[0] | differs[1], bool(differs[2].any())
    if is_moved and needs_order and not changed.any():
        raise refuse_reordering()
    unpaired = (differs[3] | differs[4]) & is_moved
    if changed.any() or unpaired.any():
        assert reader.columns is not None
        used = range(reader.columns.size) if reader.encoding is None else reader.encoding.used or [0]
        labels = [
            *(f"column {reader.columns.label(column)}" for column in used),
            "y",
            "sample_weight",
            "groups",
            "the second column of groups",
        ]
        if changed.any():
            raise passes_differ(f"{labels[int(np.argmax(changed))]} has other values than on the first pass")
        raise passes_differ(
            f"{labels[int(np.argmax(unpaired))]} and the columns before it were not shuffled together"
        )
    return is_moved


def refuse_reordering() -> ValueError:
    return ValueError(
        "the rows changed between passes: they came in another order, and this fit pairs them with values of "
        "its own by position. Give them in a fixed order."
    )


class FirstPass:
    """Keeps the steps while they fit the budget. Otherwise it takes their checksums, if given threads."""

    def __init__(
        self,
        reader: Reader,
        budget: float,
        n_rows: int | None,
        first_row: int,
        *,
        copies: bool,
        checking_threads: int,
    ) -> None:
        self._reader, self._budget, self._n_rows, self._first_row = reader, budget, n_rows, first_row
        self._copies, self._n_threads = copies, checking_threads
        self.kept: list[Step] | None = [] if budget > 0 else None
        self.checksums: FloatArray | None = None

    def _check(self, step: Step) -> None:
        if self._n_threads and step.batch is not None:
            sums = batch_checksums(step.batch, self._reader, self._first_row, self._n_threads)
            self.checksums = sums if self.checksums is None else self.checksums + sums

    def watch(self, steps: Iterable[Step]) -> Iterator[Step]:
        n_bytes = n_read = 0
        for step in steps:
            if self.kept is not None:
                n_read += step.n_input_rows
                if step.batch is not None:
                    n_bytes += batch_bytes(step.batch) if self._copies else step.new_bytes + 1024
                # A table whose first rows foretell well over the budget is not kept even in part.
                if max(n_bytes, n_bytes / n_read * (self._n_rows or 0) / 1.25) > self._budget:
                    for earlier in self.kept:
                        self._check(earlier)
                    self.kept = None
            if self.kept is None:
                self._check(step)
            else:
                if self._copies and step.batch is not None:  # a source may fill one buffer again and again
                    step = step._replace(batch=step.batch.changed(np.array))
                self.kept.append(step)
            yield step
