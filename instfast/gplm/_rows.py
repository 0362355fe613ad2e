"""A row source for a model: it resolves the formula at the first chunk, and encodes levels and labels."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from sklearn.exceptions import DataConversionWarning

from .._core import Batch, RowSource, warn
from .._core._tables import Table, open_table
from ._formula import Formula
from ._levels import Labels, Levels
from ._survey import no_rows
from ._tables import Schema, open_features, open_labels, read_schema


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
    ) -> None:
        self._formula, self._estimator, self._loss = formula, estimator, loss
        self.levels, self.labels = dict(levels or {}), labels
        self.sign = 1.0  # −1 once the class that came first turns out to be the positive one
        self.source = RowSource(
            X,
            y,
            sample_weight,
            columns=formula.columns if isinstance(formula, Formula) else None,
            supervised=True,
            estimator=estimator,
            open_rows=self._open_rows,
            open_response=self._open_response,
        )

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
        if table.shape[1:] == (1,) and self._loss is not None:
            warn("A column-vector y was passed when a 1d array was expected.", DataConversionWarning)
        return table

    def __iter__(self) -> Iterator[Batch]:
        """With labels, y is ±1."""
        for batch in self.source:
            if self._loss is None:
                yield batch._replace(y=None, weight=None)
            elif batch.y is None:
                raise ValueError(f"{self._estimator} requires y to be passed, but the target y is None")
            else:
                yield batch if self.labels is None else batch._replace(y=self.sign * (2 * batch.y - 1))

    def on_link_scale(self) -> Iterator[Batch]:
        """One pass with y carried roughly to the scale of the linear predictor, for a least-squares start."""
        for batch in self:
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
                yield block._replace(
                    y=np.log(block.y + (0.5 if self._loss == "poisson" else 0), dtype=np.float64)
                )
