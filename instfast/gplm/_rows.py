"""The rows of a model: its structure says which columns are read, and which of them as levels."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from sklearn.exceptions import DataConversionWarning

from .._core import FloatArray, Merge, Summary, warn
from .._data import TEXT, Batch, Encoding, Levels, Rows, RowSource, Schema, doubts_about_levels
from ._noted import Noted
from ._specification import Specification, derived_columns
from .families._family import Family
from .terms._structure import Structure

_BLOCK_ROWS = 1 << 18


def no_rows(source: Rows) -> ValueError:
    return ValueError(
        f"X has 0 sample(s) whose weight is not zero, so there is nothing to fit{source.why_empty}"
    )


def kept_blocks(batches: Iterable[Batch], columns: Sequence[int]) -> Iterator[tuple[Batch, FloatArray]]:
    """Each block that has rows of positive weight, with a copy of those rows' values in these columns."""
    for batch in batches:
        for block in batch.parts():
            kept = slice(None) if block.weight is None else block.weight != 0  # a NaN is named later
            values = np.array([block.X[:, column][kept] for column in columns], dtype=np.float64).T
            if len(values):
                yield block, values


def _on_rows(
    structure: Structure, family: Family, of_rows: Callable[..., Summary], rows: Rows, *rest: Any, **onto: Any
) -> Summary:
    return of_rows(ModelRows(rows, structure, family), *rest, **onto)


class ModelRows:
    """The rows of a fit, or one partition of them."""

    def __init__(self, source: Rows, structure: Structure, family: Family) -> None:
        self.source, self.structure, self.family = source, structure, family
        self.noted = Noted()

    def count_levels(self) -> dict[int, int]:
        return {column: len(self.source.levels[column].codes) for column in self.structure.baselines}

    def span(self, batch: Batch) -> slice:
        """Where the batch stands among these rows."""
        first = batch.first_row - self.source.first_row
        return slice(first, first + len(batch.X))

    def reduce(
        self, of_rows: Callable[..., Summary], merge: Merge[Summary], n_threads: int, **options: Any
    ) -> Any:
        """As `Rows.reduce`, for a function of `ModelRows`."""
        job = partial(_on_rows, self.structure, self.family, of_rows)
        return self.source.reduce(job, merge, n_threads, **options)

    def __iter__(self) -> Iterator[Batch]:
        for batch in self.source:
            if batch.y is None:
                raise ValueError(
                    "a fit requires y to be passed, but a chunk has none: yield {'X': X, 'y': y}"
                )
            yield batch

    def on_link_scale(self) -> Iterator[Batch]:
        """The first pass, with y carried roughly to the scale of the linear predictor."""
        family, labels = self.family, self.source.labels
        for batch in self:
            if family.domain is None and labels is None:
                yield batch
                continue
            for block in batch.parts(_BLOCK_ROWS * batch.columns.size):
                family.require_domain(block)
                if labels is not None:
                    self.noted = self.noted.with_classes(block, len(labels.codes))
                if family.separates == "zeros":
                    self.noted = self.noted.with_counts(block)
                with np.errstate(all="ignore"):  # values that are not finite are named by the pass
                    self.noted = self.noted.merged(Noted(responses=family.summarise(block)))
                yield block._replace(y=family.on_link_scale(block))


def rows_like_fitted(
    structure: Structure, levels: Mapping[int, Levels], *given: Any, **options: Any
) -> RowSource:
    """`levels` grow as the rows are read unless they are closed, so a call that may fail must own them."""
    return RowSource(
        *given,
        columns=structure.columns,
        encoding=Encoding(structure.used, dict(levels)),
        derived=derived_columns(structure.formula),
        **options,
    )


def new_rows(specification: Specification, *given: Any, **options: Any) -> tuple[RowSource, Structure | None]:
    """The first chunk resolves the terms. There is no structure if there is no chunk."""
    resolved = []

    def choose(schema: Schema) -> Encoding:
        resolved.append(
            structure := specification.resolve(schema.columns, schema.is_categorical, schema.describe)
        )
        levels = {column: Levels(f"column {schema.columns.label(column)}") for column in structure.baselines}
        return Encoding(structure.used, levels)

    source = RowSource(
        *given,
        encoding=None,
        choose_encoding=choose,
        also_features=specification.terms.keys(),
        derived=derived_columns(specification.formula),
        **options,
    )
    return source, resolved[0].with_columns(source.columns) if resolved and source.columns else None


def require_response(source: RowSource, y: Any, estimator: str) -> None:
    if source.is_table and source.n_input_rows != 0 and not source.has_response:
        raise ValueError(f"{estimator} requires y to be passed, but the target y is None")
    if len(getattr(y, "shape", ())) == 2:
        warn("A column-vector y was passed when a 1d array was expected.", DataConversionWarning)


def doubts_about_factors(
    source: RowSource, levels: Mapping[int, Levels], chosen: Collection[int]
) -> dict[Any, str]:
    """By column and kind. `chosen` are the columns that the user named in a Factor."""
    doubts: dict[Any, str] = {}
    for column, known in levels.items():
        is_guess = column not in chosen and source.kinds.get(column) == TEXT
        for kind, message in doubts_about_levels(known.label, known.codes, is_guess=is_guess).items():
            doubts[column, kind] = message
    if (clusters := source.clusters) is not None:  # identifiers may well differ in case alone
        doubts |= {
            ("groups", kind): message
            for kind, message in doubts_about_levels(
                "groups", clusters.codes, is_guess=False, in_case=False
            ).items()
        }
    return doubts
