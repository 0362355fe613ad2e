"""The rows of a model: its structure says which columns are read, and which of them as levels."""

import operator
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import DataConversionWarning

from .._core import FloatArray, Merge, Summary, warn
from .._data import TEXT, Batch, Encoding, Identifiers, Levels, Rows, RowSource, Schema, doubts_about_levels
from ._noted import Noted
from ._specification import Specification, derived_columns
from .families._family import Family
from .terms._structure import Structure

_BLOCK_ROWS = 1 << 18
_KEPT_VALUES = 1 << 19  # in a block, of the columns that are read
_MOST_ROWS = 2**31 - 1


def no_rows(source: Rows) -> ValueError:
    return ValueError(
        f"X has 0 sample(s) whose weight is not zero, so there is nothing to fit{source.why_empty}"
    )


def kept_blocks(batches: Iterable[Batch], columns: Sequence[int]) -> Iterator[tuple[Batch, FloatArray]]:
    """Each block that has rows of positive weight, with a copy of those rows' values in these columns."""
    for batch in batches:
        for block in batch.parts(_KEPT_VALUES * batch.columns.size // max(len(columns), 4)):
            kept = slice(None) if block.weight is None else block.weight != 0  # a NaN is named later
            values = np.array([block.X[:, column][kept] for column in columns], dtype=np.float64).T
            if len(values):
                yield block, values


def _on_rows(
    structure: Structure,
    family: Family,
    exact: Mapping[int, NDArray[Any]],
    of_rows: Callable[..., Summary],
    rows: Rows,
    *rest: Any,
    **onto: Any,
) -> Summary:
    return of_rows(ModelRows(rows, structure, family, exact), *rest, **onto)


class ModelRows:
    """The rows of a fit, or one partition of them."""

    def __init__(
        self,
        source: Rows,
        structure: Structure,
        family: Family,
        exact: Mapping[int, NDArray[Any]] | None = None,
    ) -> None:
        self.source, self.structure, self.family = source, structure, family
        self.noted = Noted()
        # For some absorbed columns, the sign of each level's infinite effect. Such rows have no weight.
        self.exact, self.n_exact = exact or {}, 0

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
        job = partial(_on_rows, self.structure, self.family, self.exact, of_rows)
        return self.source.reduce(job, merge, n_threads, **options)

    def __iter__(self) -> Iterator[Batch]:
        for batch in self.source:
            if batch.y is None:
                raise ValueError(
                    "a fit requires y to be passed, but a chunk has none: yield {'X': X, 'y': y}"
                )
            if not self.exact:
                yield batch
                continue
            for block in batch.parts(_BLOCK_ROWS * batch.columns.size):
                weight = 1.0 if block.weight is None else block.weight
                for column, signs in self.exact.items():
                    weight = weight * (signs == 0).take(block.codes(column))
                yield block._replace(weight=np.asarray(weight))

    def blocks(self, n_rows: int) -> Iterator[Batch]:
        """The same rows as views of about so many each."""
        for batch in self:
            yield from batch.parts(n_rows * batch.columns.size)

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


def _listed(read: Callable[[Batch], list[Any]], rows: ModelRows, _: int) -> list[list[Any]]:
    """A source of chunks may fill one buffer again and again, so the codes are copied."""
    return [[np.array(codes, np.int32) for codes in read(batch)] for batch in rows]


def all_codes(rows: ModelRows, read: Callable[[Batch], list[Any]]) -> list[NDArray[np.int32]]:
    """The codes that `read` takes from a batch, for every row."""
    if (count := rows.source.n_rows or 0) > _MOST_ROWS:
        raise ValueError(
            f"crossed effects and two-way clusters take at most {_MOST_ROWS:,} rows, not {count:,}"
        )
    rows.source.require_order()
    parts = rows.reduce(partial(_listed, read), operator.add, 1)
    return [own[0] if len(own) == 1 else np.concatenate(own) for own in zip(*parts, strict=True)]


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


def kind_of_levels(structure: Structure, column: int) -> type[Levels]:
    return Identifiers if column in structure.identifiers else Levels


def new_rows(specification: Specification, *given: Any, **options: Any) -> tuple[RowSource, Structure | None]:
    """The first chunk resolves the terms. There is no structure if there is no chunk."""
    resolved = []

    def choose(schema: Schema) -> Encoding:
        resolved.append(
            structure := specification.resolve(schema.columns, schema.is_categorical, schema.describe)
        )
        levels = {
            c: kind_of_levels(structure, c)(f"column {schema.columns.label(c)}") for c in structure.factors
        }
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
    source: RowSource, levels: Mapping[int, Levels], chosen: Collection[int], n_rows: int | None = None
) -> dict[Any, str]:
    """By column and kind. `chosen` are the columns that the user named in a Factor.

    With the `n_rows` of a whole fit, numbers that were read as a level each are refused.
    """
    doubts: dict[Any, str] = {}
    for column, known in levels.items():
        is_guess = (
            column not in chosen and source.kinds.get(column) == TEXT and not isinstance(known, Identifiers)
        )
        for kind, message in doubts_about_levels(
            known.label, known.codes, is_guess=is_guess, n_rows=n_rows
        ).items():
            doubts[column, kind] = message
    for way, clusters in enumerate((source.clusters, source.second_clusters)):
        if clusters is not None and not any(clusters is known for known in levels.values()):
            # Their labels may well differ in case alone.
            found = doubts_about_levels("groups", clusters.codes, is_guess=False, in_case=False)
            doubts |= {("groups", way, kind): message for kind, message in found.items()}
    return doubts
