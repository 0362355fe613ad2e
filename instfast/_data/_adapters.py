"""Which adapter reads an input. A new kind of input is one class, and one line here."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np

from ._dask import DaskArray, DaskFrame, is_dask_frame, is_dask_matrix, local_vector
from ._libraries import open_frame, open_series
from ._names import class_of
from ._parquet import Parquet, names_files
from ._source import ROLES, Chunk, Dealt, Held, Source, as_chunk, holds_chunks, in_two_ways, is_dict
from ._streams import LazyPolars
from ._ways import are_names, count_rows, may_be_names, split_names

_NONE = Chunk(None)


def _arrow_source(X: Any, names: Chunk) -> Source | None:
    kinds = {
        "Dataset": isinstance(X, class_of("pyarrow.dataset", "Dataset")),
        "Scanner": isinstance(X, class_of("pyarrow.dataset", "Scanner")),
        "Relation": isinstance(X, class_of("duckdb", "DuckDBPyRelation")),
        "ArrowStream": hasattr(type(X), "__arrow_c_stream__") and open_series(X) is None,
    }
    if (kind := next((kind for kind, fits in kinds.items() if fits), None)) is None:
        return None
    from . import _arrow_streams

    source: Source = getattr(_arrow_streams, kind)(X, names)
    return source


def _streaming_source(X: Any, names: Chunk, inputs: Sequence[str], two_way: bool) -> Source | None:
    if isinstance(X, np.ndarray) or open_frame(X) is not None:
        return None
    if isinstance(X, class_of("narwhals", "LazyFrame")):
        X = X.to_native()
    if isinstance(X, Parquet) or names_files(X):
        from ._parquet_files import ParquetFiles

        return ParquetFiles(X if isinstance(X, Parquet) else Parquet(X), names, inputs)
    if isinstance(X, class_of("polars", "LazyFrame")):
        return LazyPolars(X, names)
    return _arrow_source(X, names) or (Dealt(X, names, two_way=two_way) if holds_chunks(X) else None)


def _settle_groups(source: Source, beside: Chunk, derived: Collection[str]) -> Chunk:
    """A short list beside a stream names columns, unless the stream has none of them and may be as short."""
    if (head := source.head()) is None:
        return beside
    frame, n_rows = open_frame(head.X), source.n_rows
    if n_rows is None and (count_rows(head.X) or 0) > len(beside.groups):
        n_rows = count_rows(head.X)
    if not are_names(beside.groups, n_rows, {*derived, *(frame.places if frame else ())}):
        return beside
    first, second = split_names(beside.groups)
    source.name_groups(Chunk(None, groups=first, second_groups=second))
    return beside._replace(groups=None)


def open_source(
    given: Chunk, inputs: Sequence[str] = (), *, two_way: bool = False, derived: Collection[str] = ()
) -> tuple[Source, Chunk]:
    """The source, and the vectors that run beside it with a value for each of all its rows.

    `inputs` are the columns from which y, weights or groups are derived, and `derived` the names of such.
    """
    X, *vectors = given
    if is_dict(X):
        own = as_chunk(X)
        for role, inner, outer in zip(Chunk._fields[1:], own[1:], vectors, strict=True):
            if outer is not None and (
                inner is not None or (role in ROLES[:2] and not isinstance(outer, str))
            ):
                raise ValueError("with chunks, y and sample_weight go in each chunk: yield {'X': X, 'y': y}")
        X, *vectors = (outer if inner is None else inner for inner, outer in zip(own, given, strict=True))
    for role, vector in zip(ROLES, vectors, strict=True):
        if isinstance(vector, (class_of("polars", "LazyFrame"), class_of("duckdb", "DuckDBPyRelation"))):
            raise ValueError(
                f"{role} is a query, whose rows need not come in the order of X's. Select it in X, and pass "
                "the name of its column."
            )
    if two_way:
        split = in_two_ways(Chunk(X, *vectors))
        if is_dask_frame(X) and are_names(split.groups, None, {*derived, *X.columns}):
            first, second = split_names(split.groups)
            split = split._replace(groups=first, second_groups=second)
        vectors = [*split[1:]]
    if is_dask_frame(X):
        return DaskFrame(Chunk(X, *vectors)), _NONE
    vectors = [*map(local_vector, vectors)]
    if is_dask_matrix(X):
        return DaskArray(Chunk(X, *vectors)), _NONE
    names = Chunk(None, *(vector if isinstance(vector, str) else None for vector in vectors))
    if (source := _streaming_source(X, names, inputs, two_way)) is None:
        return Held(Chunk(X, *vectors)), _NONE
    beside = Chunk(None, *(None if isinstance(vector, str) else vector for vector in vectors))
    if not source.is_table and (beside.y is not None or beside.sample_weight is not None):
        raise ValueError("with chunks, y and sample_weight go in each chunk: yield {'X': X, 'y': y}")
    return source, _settle_groups(source, beside, derived) if two_way and may_be_names(
        beside.groups
    ) else beside


def require_rereadable(X: Any) -> None:
    if isinstance(X, class_of("pyarrow", "RecordBatchReader")):
        raise ValueError(
            "this method reads the data more than once, but a RecordBatchReader can be read only once; pass "
            "its read_all(), the query or dataset behind it, or Chunks(function that makes a new reader)"
        )
    if isinstance(X, Iterator):
        raise ValueError(
            "this method reads the data more than once, but an iterator can be read only once; "
            "pass an array or Chunks(factory)"
        )
