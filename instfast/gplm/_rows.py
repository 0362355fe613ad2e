"""A row source for a model: it resolves the formula at the first chunk, and encodes levels and labels."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import DataConversionWarning

from .._core import Batch, FloatArray, RowSource, warn
from .._core._summaries import Merge, Summary
from .._core._tables import Table, open_table
from ._formula import Formula
from ._levels import Labels, Levels
from ._noted import Noted
from ._tables import Schema, open_features, open_labels, read_schema


def no_rows() -> ValueError:
    return ValueError("X has 0 sample(s) whose weight is not zero, so there is nothing to fit")


def kept_blocks(batches: Iterable[Batch], columns: Sequence[int]) -> Iterator[tuple[Batch, FloatArray]]:
    """Each block that has rows of positive weight, with a copy of those rows' values in these columns."""
    for batch in batches:
        for block in batch.blocks():
            kept = slice(None) if block.weight is None else block.weight != 0  # a NaN is named later
            values = np.array([block.X[:, column][kept] for column in columns], dtype=np.float64).T
            if len(values):
                yield block, values


def _passes_differ(how: str) -> ValueError:
    return ValueError(f"the chunks changed between passes: {how}. Each pass must give the same rows.")


class _Coding(NamedTuple):
    """What a worker needs to read a block of a Dask array as every other block is read."""

    formula: Formula
    estimator: str
    loss: str | None
    levels: dict[int, Levels]
    labels: Labels | None
    sign: float
    closed: bool

    def run(self, of_rows: Callable[..., Summary], first_row: int, X: Any, *vectors: Any) -> Summary | None:
        y, weight, *parts = vectors
        rows = ModelRows(
            X,
            y,
            weight,
            self.formula,
            estimator=self.estimator,
            loss=self.loss,
            levels={column: levels.copy(closed=self.closed) for column, levels in self.levels.items()},
            labels=None if self.labels is None else self.labels.copy(closed=self.closed),
            block_at=first_row,
        )
        rows.sign = self.sign
        return of_rows(rows, 1, *parts) if rows.source.n_rows else None


class _Census(NamedTuple):
    levels: dict[int, Levels]
    labels: Labels | None

    @classmethod
    def of(cls, rows: "ModelRows", _: int) -> "_Census":
        deque(rows, maxlen=0)
        return cls(rows.levels, rows.labels)

    def merged(self, later: "_Census") -> "_Census":
        levels = {column: known.merged(later.levels[column]) for column, known in self.levels.items()}
        labels = None if self.labels is None or later.labels is None else self.labels.merged(later.labels)
        return _Census(levels, labels)


class ModelRows:
    """`levels` and `labels` grow as the rows are read, so a call that may fail must own them."""

    def __init__(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        formula: Formula | Callable[[Schema], Formula],
        *,
        estimator: str,
        loss: str | None,  # None when predicting
        levels: Mapping[int, Levels] | None = None,
        labels: Labels | None = None,
        block_at: int | None = None,  # the first row, if these are one block of a Dask array
    ) -> None:
        self.is_block = block_at is not None
        self._has_census = False
        self._formula, self._estimator, self._loss = formula, estimator, loss
        self.levels, self.labels = dict(levels or {}), labels
        self.sign = 1.0  # −1 once the class that came first turns out to be the positive one
        self.noted = Noted()
        self._first_pass: tuple[list[int], float] | None = None  # its numbers of levels, and its Σ y
        self.source = RowSource(
            X,
            y,
            sample_weight,
            columns=formula.columns if isinstance(formula, Formula) else None,
            supervised=True,
            estimator=estimator,
            first_row=block_at or 0,
            open_rows=self._open_rows,
            open_response=self._open_response,
        )
        self._may_change = self.source.rereadable and self.source.n_rows is None

    @property
    def has_chunks(self) -> bool:
        return isinstance(self._formula, Formula)

    @property
    def formula(self) -> Formula:
        if not isinstance(self._formula, Formula):
            raise no_rows()
        return self._formula

    def count_levels(self) -> list[int]:
        return [len(self.levels[column].codes) for column in self.formula.baselines]

    def span(self, batch: Batch) -> slice:
        """Where the batch stands among these rows."""
        first = batch.first_row - self.source.first_row
        return slice(first, first + len(batch.X))

    def fold(
        self,
        of_rows: Callable[..., Summary],
        merge: Merge[Summary],
        n_threads: int,
        *,
        per_row: Sequence[Any] = (),
        finish: Callable[[Summary, int], Any] | None = None,
    ) -> Any:
        """One pass: of_rows(self, n_threads, *per_row), and then finish(that, n_threads).

        For a Dask array, `of_rows` gets each block that has rows, with its parts of `per_row`, and the
        results are merged; without rows that gives None. The functions are sent to the workers, so they
        must not hold these rows.
        """
        if not self.source.distributed:
            summary = of_rows(self, n_threads, *per_row)
            return summary if finish is None else finish(summary, n_threads)
        self.settle_codes()
        job = partial(self._coding(closed=True).run, of_rows)
        return self.source.reduce_blocks(job, merge, per_row=per_row, finish=finish)

    def _coding(self, *, closed: bool) -> _Coding:
        return _Coding(self.formula, self._estimator, self._loss, self.levels, self.labels, self.sign, closed)

    def settle_codes(self) -> None:
        """The blocks of a Dask array must agree on the codes of levels and labels, which takes a pass."""
        if (self.levels or self.labels is not None) and not self._has_census:
            job = partial(self._coding(closed=False).run, _Census.of)
            self.levels, self.labels = self.source.reduce_blocks(job, _Census.merged) or (
                self.levels,
                self.labels,
            )
            self._has_census = True

    def _open_rows(self, X: Any, name: str) -> Table:
        if not isinstance(self._formula, Formula):
            if (schema := read_schema(X)) is None:
                return open_table(X, name)  # the row source explains its shape
            self._formula = self._formula(schema)
            self.levels = {
                column: Levels(f"column {schema.columns.label(column)}") for column in self.formula.baselines
            }
        return open_features(X, self.formula.columns, self.formula.used, self.levels)

    def _open_response(self, y: Any, name: str) -> Table:
        table = open_table(y, name) if self.labels is None else open_labels(y, self.labels)
        if table.shape[1:] == (1,) and self._loss is not None and not self.is_block:
            warn("A column-vector y was passed when a 1d array was expected.", DataConversionWarning)
        return table

    def __iter__(self) -> Iterator[Batch]:
        """With labels, y is ±1."""
        total = magnitude = 0.0
        for batch in self.source:
            if self._first_pass is not None:
                if self.count_levels() != self._first_pass[0]:
                    raise _passes_differ("a level appeared that the first pass did not have")
                if self.span(batch).stop > (self.source.n_rows or 0):
                    raise _passes_differ(f"there are more than the {self.source.n_rows} rows of the first")
            if self._loss is None:
                yield batch._replace(y=None, weight=None)
            elif batch.y is None:
                raise ValueError(f"{self._estimator} requires y to be passed, but the target y is None")
            else:
                if self._may_change:
                    with np.errstate(all="ignore"):
                        total += float(batch.y.sum(dtype=np.float64))
                        magnitude += len(batch.y) * float(max(batch.y.max(), -batch.y.min()))
                if self.labels is not None:  # the codes are the reader's own array
                    np.subtract(np.multiply(batch.y, 2 * self.sign, out=batch.y), self.sign, out=batch.y)
                yield batch
        if self._first_pass is None:
            self._first_pass = (self.count_levels(), total) if self.has_chunks else None
        elif abs(total - self._first_pass[1]) > 1e-12 * magnitude:  # more than another order would explain
            raise _passes_differ("y has other values than on the first pass")

    def on_link_scale(self) -> Iterator[Batch]:
        """One pass with y carried roughly to the scale of the linear predictor, for a least-squares start."""
        for batch in self:
            if self.labels is not None:
                self.noted = self.noted.with_classes(batch)
            if self._loss not in ("poisson", "gamma"):
                yield batch
                continue
            for block in batch.blocks():
                assert block.y is not None
                if (bad := block.y < 0 if self._loss == "poisson" else block.y <= 0).any():
                    row, domain = int(np.argmax(bad)), "y ≥ 0" if self._loss == "poisson" else "y > 0"
                    raise ValueError(
                        f'the "{self._loss}" loss needs {domain}, but y is {block.y[row]} '
                        f"at row {block.first_row + row}"
                    )
                if self._loss == "poisson":
                    self.noted = self.noted.with_counts(block)
                yield block._replace(
                    y=np.log(block.y + (0.5 if self._loss == "poisson" else 0), dtype=np.float64)
                )
