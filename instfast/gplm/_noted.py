"""What the first pass of a fit notes beside the moments, for the solver and the checks."""

import zlib
from typing import NamedTuple

import numpy as np

from .._core import FloatArray, joined
from .._data import Batch
from .families._responses import Responses

_SAMPLE_ROWS = 4096
_STRETCH = 1 << 17  # weighted rows that are drawn from at a time


class Sample(NamedTuple):
    """Rows with random keys, of which the smallest are kept. No period or order of the rows biases it."""

    keys: FloatArray
    rows: FloatArray

    @classmethod
    def of(cls, batch: Batch, rows: slice, columns: list[int]) -> "Sample":
        X = batch.X[rows]
        # Blocks of unknown lengths all start at row 0, so their values must tell them apart.
        rng = np.random.default_rng([batch.first_row + rows.start, zlib.crc32(X[0, columns].tobytes())])
        weighty = None if batch.weight is None else np.flatnonzero(batch.weight[rows])
        count = len(X if weighty is None else weighty)
        share = min(_SAMPLE_ROWS / max(count, 1), 1)
        kept = np.arange(count) if share == 1 else rng.integers(count, size=_SAMPLE_ROWS)
        kept = kept if weighty is None else weighty[kept]
        return cls(
            share * rng.random(len(kept)), np.array([X[kept, column] for column in columns], np.float64).T
        )

    def merged(self, later: "Sample") -> "Sample":
        keys, rows = np.r_[self.keys, later.keys], np.r_[self.rows, later.rows]
        if len(keys) <= _SAMPLE_ROWS:
            return Sample(keys, rows)
        kept = np.argpartition(keys, _SAMPLE_ROWS)[:_SAMPLE_ROWS]
        return Sample(keys[kept], rows[kept])


class Noted(NamedTuple):
    classes: frozenset[int] = frozenset()  # the codes of those that have a row of positive weight
    events: float = 0.0  # Σ w y, for counts
    n_with_events: int = 0
    sample: Sample | None = None  # of the smoothed columns
    responses: Responses = Responses()

    def merged(self, later: "Noted") -> "Noted":
        return Noted(
            self.classes | later.classes,
            self.events + later.events,
            self.n_with_events + later.n_with_events,
            joined(Sample.merged, self.sample, later.sample),
            self.responses.merged(later.responses),
        )

    def with_classes(self, block: Batch, n_known: int) -> "Noted":
        if len(self.classes) == n_known:
            return self
        assert block.y is not None
        codes = block.y if block.weight is None else block.y[block.weight > 0]
        found = frozenset(code for code in range(n_known) if code in self.classes or (codes == code).any())
        return self._replace(classes=found)

    def with_counts(self, block: Batch) -> "Noted":
        assert block.y is not None
        with np.errstate(all="ignore"):
            events = block.y if block.weight is None else np.multiply(block.y, block.weight, dtype=np.float64)
            total = float(events.sum(dtype=np.float64))
        return self.merged(Noted(events=total, n_with_events=int(np.count_nonzero(events))))

    def with_sample(self, batch: Batch, columns: list[int]) -> "Noted":
        step = len(batch.X) if batch.weight is None else _STRETCH
        for first in range(0, len(batch.X), step) if columns else ():
            self = self.merged(Noted(sample=Sample.of(batch, slice(first, first + step), columns)))
        return self
