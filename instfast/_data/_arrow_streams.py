"""pyarrow's datasets, DuckDB's relations, and anything else that gives an Arrow stream."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ._arrow import pa
from ._names import is_row_label
from ._source import ROLES, Chunk
from ._streams import Stream


def gathered(batches: Iterable[Any], n_rows: int) -> Iterator[Any]:
    """Short batches as tables of about n_rows rows, since each chunk has a fixed cost."""
    waiting: list[Any] = []
    count = 0
    for batch in batches:
        if waiting and not batch.schema.equals(waiting[0].schema):
            yield pa.Table.from_batches(waiting)
            waiting, count = [], 0
        waiting.append(batch)
        if (count := count + batch.num_rows) >= n_rows // 2:
            yield pa.Table.from_batches(waiting)
            waiting, count = [], 0
    if waiting:
        yield pa.Table.from_batches(waiting)


def _empty_table(schema: Any) -> Any:
    return pa.Table.from_batches([], schema)


class ArrowStream(Stream):
    """A reader gives its stream once. Anything else is asked for a new one on each pass."""

    may_change = True

    def __init__(self, provider: Any, roles: Chunk) -> None:
        self._provider, self.rereadable = provider, not isinstance(provider, pa.RecordBatchReader)
        self._started = pa.RecordBatchReader.from_stream(provider) if self.rereadable else provider
        super().__init__(_empty_table(self._started.schema), roles)

    def _frames(self, names: list[Any], n_rows: int) -> Iterable[Any]:
        reader, self._started = self._started or pa.RecordBatchReader.from_stream(self._provider), None
        return gathered((batch.select(names) for batch in reader), n_rows)


class Relation(Stream):
    """DuckDB's, which runs its query on each pass."""

    may_change = True

    def __init__(self, relation: Any, roles: Chunk) -> None:
        self._relation = relation
        super().__init__(pa.RecordBatchReader.from_stream(relation.limit(0)).read_all(), roles)

    def _frames(self, names: list[Any], n_rows: int) -> Iterable[Any]:
        quoted = ", ".join('"' + name.replace('"', '""') + '"' for name in names)
        return gathered(pa.RecordBatchReader.from_stream(self._relation.project(quoted)), n_rows)


def _feature_names(schema: Any) -> list[str]:
    """As `pandas.read_parquet` has them: without the columns that hold its index."""
    index = (schema.pandas_metadata or {}).get("index_columns", ())
    return [name for name in schema.names if name not in index and not is_row_label(name)]


def shown_columns(
    schema: Any, names: list[str] | None, roles: Chunk, where: str, inputs: Sequence[str] = ()
) -> Any:
    """An empty table of the features, and of the columns that the roles name or have as `inputs`."""
    names, present = _feature_names(schema) if names is None else names, set(schema.names)
    if absent := [name for name in names if name not in present]:
        raise ValueError(f"{where} has no column {absent[0]!r}; its columns are {schema.names}")
    named = [name for name in (*(getattr(roles, role) for role in ROLES), *inputs) if name in present]
    return _empty_table(schema).select(list(dict.fromkeys([*names, *named])))


class Dataset(Stream):
    def __init__(self, dataset: Any, roles: Chunk) -> None:
        self._dataset = dataset
        super().__init__(shown_columns(dataset.schema, None, roles, "the dataset"), roles)

    def _frames(self, names: list[Any], n_rows: int) -> Iterable[Any]:
        batches = self._dataset.to_batches(
            columns=names, batch_size=n_rows, batch_readahead=2, fragment_readahead=1
        )
        return gathered(batches, n_rows)


class Scanner(Stream):
    """pyarrow's, which has chosen its columns already."""

    def __init__(self, scanner: Any, roles: Chunk) -> None:
        self._scanner, self.may_change = scanner, True
        super().__init__(_empty_table(scanner.projected_schema), roles)

    def _frames(self, names: list[Any], n_rows: int) -> Iterable[Any]:
        return gathered((batch.select(names) for batch in self._scanner.to_batches()), n_rows)
