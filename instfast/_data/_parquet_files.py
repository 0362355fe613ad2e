"""Decoding the files of a Parquet table."""

import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from ._arrow import ArrowFrame, is_text, pa, pandas_types
from ._arrow_streams import gathered, shown_columns
from ._columns import CATEGORIES, TEXT
from ._parquet import Parquet
from ._parquet_paths import folder_columns, list_files
from ._source import Chunk
from ._streams import Stream, in_background

_MOST_HELD_VALUES = 1 << 24  # of a row group that is decoded whole
_MOST_DECODERS = 4  # beyond those, pyarrow's own threads share each one's columns


def _every_field(schemas: list[Any]) -> dict[str, Any]:
    """Each with its type in the first file that has a value of it."""
    fields: dict[str, Any] = {}
    for schema in (schemas[0], *(schema for schema in schemas if not schema.equals(schemas[0]))):
        for field in schema:
            if field.name not in fields or fields[field.name].type == pa.null():
                fields[field.name] = field
    return fields


class ParquetFiles(Stream):
    """Each file is read with its own types, so a column may be integers in one and floats in the next."""

    def __init__(self, parquet: Parquet, roles: Chunk, inputs: Sequence[str] = ()) -> None:
        try:
            listing = list_files(parquet._paths())
            schemas = [file.physical_schema for file in listing.files]
        except pa.ArrowInvalid as error:
            raise ValueError(
                f"{parquet!r} holds a file that is not Parquet, or is damaged. Name the right files with a "
                f"pattern such as '*.parquet', or for CSV pass polars.scan_csv(path). {error}"
            ) from None
        if not schemas:
            raise FileNotFoundError(f"there is no Parquet file at {parquet.path!r}")
        ArrowFrame(pa.Table.from_batches([], schemas[0]))  # refuses a repeated name
        self._files, self._filesystem = listing.files, listing.filesystem
        fields, in_pandas = _every_field(schemas), pandas_types(schemas[0])
        self._in_folders = folder_columns(listing, in_pandas)
        for key, values in self._in_folders.items():
            fields.setdefault(key, pa.field(key, next(iter(values.values())).type))
        # Text is decoded as dictionaries, and categories that are not text come back without theirs.
        self._kinds = {name: TEXT for name, field in fields.items() if is_text(field.type)}
        self._kinds |= {name: CATEGORIES for name, kind in in_pandas.items() if kind == "categorical"}
        self.n_rows = sum(file.metadata.num_rows for file in self._files)
        if listing.swapped:
            first, second = (os.path.relpath(path, listing.root) for path in listing.swapped)
            self.order_doubt = (
                f"the rows of {first!r} are read before those of {second!r}, but pandas, Polars and DuckDB "
                "read them the other way round. To settle the order, pass the files as a list, or pass "
                "polars.scan_parquet(path) for theirs"
            )
        schema = pa.schema(fields.values(), schemas[0].metadata)
        empty = shown_columns(schema, parquet.columns, roles, repr(parquet), inputs)
        super().__init__(ArrowFrame(empty, self._kinds), roles)

    def _batches(self, file: Any, names: list[Any], n_rows: int, **options: Any) -> Iterator[Any]:
        import pyarrow.parquet as pq

        types = {field.name: field.type for field in file.physical_schema}
        stored = [name for name in names if name in types]
        keys = {name: self._in_folders.get(name, {}).get(file.path) for name in names if name not in types}
        if absent := [name for name, value in keys.items() if value is None and file.metadata.num_rows]:
            raise ValueError(
                f"{file.path!r} has no column {absent[0]!r}, though another file has; name the columns "
                "that all have, with Parquet(path, columns=[...])"
            )
        with pq.ParquetFile(
            file.path,
            metadata=file.metadata,
            filesystem=self._filesystem,
            read_dictionary=[name for name in stored if is_text(types[name])],
            buffer_size=1 << 20,  # or a whole row group would be held
            pre_buffer=False,
        ) as reader:
            for batch in reader.iter_batches(n_rows, columns=stored or [*types][:1], **options):
                for name, value in keys.items():
                    batch = batch.append_column(name, pa.repeat(value, batch.num_rows))
                yield batch.select(names)

    def _gathered(self, batches: Iterable[Any], n_rows: int) -> Iterator[ArrowFrame]:
        return (ArrowFrame(table, self._kinds) for table in gathered(batches, n_rows))

    def _frames(self, names: list[Any], n_rows: int) -> Iterable[Any]:
        batches = (batch for file in self._files for batch in self._batches(file, names, n_rows))
        return self._gathered(batches, n_rows)

    def _frames_ahead(self, names: list[Any], n_rows: int) -> Iterable[Any]:
        """Threads that each decode a row group lose less time to one another than those that share one."""
        runs = [(file, *run) for file in self._files for run in _runs_of_groups(file.metadata, n_rows)]
        if len(runs) < 2 or max(length for *_, length in runs) * len(names) > _MOST_HELD_VALUES:
            return super()._frames_ahead(names, n_rows)
        decode = partial(
            self._batches, names=names, n_rows=n_rows, use_threads=pa.cpu_count() > _MOST_DECODERS
        )
        jobs: Iterable[Any] = (partial(list, decode(file, row_groups=groups)) for file, groups, _ in runs)
        decoded = in_background(jobs, min(pa.cpu_count(), _MOST_DECODERS))
        return self._gathered(itertools.chain.from_iterable(decoded), n_rows)


def _runs_of_groups(metadata: Any, n_rows: int) -> Iterator[tuple[list[int], int]]:
    """Consecutive row groups that have about n_rows rows or more, with that number."""
    groups: list[int] = []
    length = 0
    for group in range(metadata.num_row_groups):
        groups.append(group)
        length += metadata.row_group(group).num_rows
        if length >= n_rows or group == metadata.num_row_groups - 1:
            yield groups, length
            groups, length = [], 0
