"""Parquet files, pyarrow's datasets, DuckDB's relations, and anything else that gives an Arrow stream."""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from typing import Any

from ._arrow import is_text, pa, without_row_labels
from ._parquet import Parquet
from ._source import ROLES, Chunk
from ._streams import Stream


def _gathered(batches: Iterable[Any], n_rows: int) -> Iterator[Any]:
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
        return _gathered((batch.select(names) for batch in reader), n_rows)


class Relation(Stream):
    """DuckDB's, which runs its query on each pass."""

    may_change = True

    def __init__(self, relation: Any, roles: Chunk) -> None:
        self._relation = relation
        super().__init__(pa.RecordBatchReader.from_stream(relation.limit(0)).read_all(), roles)

    def _frames(self, names: list[Any], n_rows: int) -> Iterable[Any]:
        quoted = ", ".join('"' + name.replace('"', '""') + '"' for name in names)
        return _gathered(pa.RecordBatchReader.from_stream(self._relation.project(quoted)), n_rows)


def _feature_names(schema: Any) -> list[str]:
    """As `pandas.read_parquet` has them: without the columns that hold its index."""
    index = (schema.pandas_metadata or {}).get("index_columns", ())
    return [name for name in without_row_labels(schema.names) if name not in index]


def _shown(schema: Any, names: list[str] | None, roles: Chunk, where: str) -> Any:
    """An empty table of the features, and of the columns that the roles name."""
    names = _feature_names(schema) if names is None else names
    if absent := [name for name in names if name not in schema.names]:
        raise ValueError(f"{where} has no column {absent[0]!r}; its columns are {schema.names}")
    named = [name for role in ROLES if (name := getattr(roles, role)) in schema.names]
    return _empty_table(schema).select(list(dict.fromkeys([*names, *named])))


class Dataset(Stream):
    def __init__(self, dataset: Any, roles: Chunk) -> None:
        self._dataset = dataset
        super().__init__(_shown(dataset.schema, None, roles, "the dataset"), roles)

    def _frames(self, names: list[Any], n_rows: int) -> Iterable[Any]:
        batches = self._dataset.to_batches(
            columns=names, batch_size=n_rows, batch_readahead=2, fragment_readahead=1
        )
        return _gathered(batches, n_rows)


class Scanner(Stream):
    """pyarrow's, which has chosen its columns already."""

    def __init__(self, scanner: Any, roles: Chunk) -> None:
        self._scanner, self.may_change = scanner, True
        super().__init__(_empty_table(scanner.projected_schema), roles)

    def _frames(self, names: list[Any], n_rows: int) -> Iterable[Any]:
        return _gathered((batch.select(names) for batch in self._scanner.to_batches()), n_rows)


def _in_natural_order(path: str) -> list[Any]:
    """part.2 comes before part.10."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]+)", path))]


def _files_of(path: str) -> list[str]:
    if os.path.isfile(path):
        return [path]
    if os.path.isdir(path):
        found = glob.glob(os.path.join(glob.escape(path), "**"), recursive=True)
    else:
        found = glob.glob(path, recursive=True)
        found += [file for folder in found if os.path.isdir(folder) for file in _files_of(folder)]
    root = path if os.path.isdir(path) else os.path.dirname(re.split(r"[*?[]", path)[0])
    # Writers keep their own files, such as _SUCCESS and _temporary/, beside the data.
    found = [
        f
        for f in found
        if os.path.isfile(f) and not re.search(r"(^|[/\\])_[^=/\\]*($|[/\\])", f[len(root) :])
    ]
    if not found:
        raise FileNotFoundError(f"there is no Parquet file at {path!r}")
    return sorted(set(found), key=_in_natural_order)


def _open_dataset(paths: list[str]) -> tuple[Any, list[Any]]:
    """The dataset, and its files in the order in which they are read."""
    import pyarrow.dataset as ds

    if len(paths) == 1 and "://" in paths[0]:
        dataset = ds.dataset(paths[0], format="parquet", partitioning="hive")
        return dataset, sorted(dataset.get_fragments(), key=lambda file: _in_natural_order(file.path))
    paths = [os.path.abspath(os.path.expanduser(path)) for path in paths]
    files = [file for path in paths for file in _files_of(path)]
    # Folders named key=value are columns, if they lie below the place that the user named.
    places = [path if os.path.isdir(path) else os.path.dirname(re.split(r"[*?]", path)[0]) for path in paths]
    dataset = ds.dataset(
        files, format="parquet", partitioning="hive", partition_base_dir=os.path.commonpath(places)
    )
    return dataset, list(dataset.get_fragments())


class ParquetFiles(Stream):
    """Each file is read with its own types, so a column may be integers in one and floats in the next."""

    def __init__(self, parquet: Parquet, roles: Chunk) -> None:
        try:
            self._dataset, self._files = _open_dataset(parquet._paths())
            schemas = [file.physical_schema for file in self._files]
        except pa.ArrowInvalid as error:
            raise ValueError(
                f"{parquet!r} holds a file that is not Parquet, or is damaged. Name the right files with a "
                f"pattern such as '*.parquet', or for CSV pass polars.scan_csv(path). {error}"
            ) from None
        schema = self._dataset.schema
        for place, field in enumerate(schema):
            if field.type == pa.null():  # the first file has no value of it
                fields = (other.field(field.name) for other in schemas if field.name in other.names)
                schema = schema.set(
                    place, next((other for other in fields if other.type != pa.null()), field)
                )
        self.n_rows = sum(file.metadata.num_rows for file in self._files)
        super().__init__(_shown(schema, parquet.columns, roles, repr(parquet)), roles)

    def _batches(self, names: list[Any], n_rows: int) -> Iterator[Any]:
        import pyarrow.dataset as ds
        import pyarrow.parquet as pq

        schema = self._dataset.schema
        for file in self._files:
            own, keys = file.physical_schema, ds.get_partition_keys(file.partition_expression)
            stored = [name for name in names if name in own.names]
            in_folders = [name for name in names if name not in stored]
            if absent := [name for name in in_folders if name not in keys and file.metadata.num_rows]:
                raise ValueError(
                    f"{file.path!r} has no column {absent[0]!r}, though the first file has; name the columns "
                    "that all have, with Parquet(path, columns=[...])"
                )
            with pq.ParquetFile(
                file.path,
                metadata=file.metadata,
                filesystem=self._dataset.filesystem,
                read_dictionary=[name for name in stored if is_text(own.field(name).type)],
                buffer_size=1 << 20,  # or a whole row group would be held
                pre_buffer=False,
            ) as reader:
                for batch in reader.iter_batches(n_rows, columns=stored or own.names[:1]):
                    for name in in_folders:
                        value = pa.scalar(keys[name], schema.field(name).type)
                        batch = batch.append_column(name, pa.repeat(value, batch.num_rows))
                    yield batch.select(names)

    def _frames(self, names: list[Any], n_rows: int) -> Iterable[Any]:
        return _gathered(self._batches(names, n_rows), n_rows)
