"""Finding the files of a Parquet table, and decoding them."""

import glob
import itertools
import os
import re
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

from ._arrow import is_text, pa
from ._arrow_streams import gathered, shown_columns
from ._parquet import Parquet
from ._source import Chunk
from ._streams import Stream, in_background

_MOST_HELD_VALUES = 1 << 24  # of a row group that is decoded whole
_MOST_DECODERS = 4  # beyond those, pyarrow's own threads share each one's columns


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
        super().__init__(shown_columns(schema, parquet.columns, roles, repr(parquet)), roles)

    def _batches(self, file: Any, names: list[Any], n_rows: int, **options: Any) -> Iterator[Any]:
        import pyarrow.dataset as ds
        import pyarrow.parquet as pq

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
            for batch in reader.iter_batches(n_rows, columns=stored or own.names[:1], **options):
                for name in in_folders:
                    value = pa.scalar(keys[name], self._dataset.schema.field(name).type)
                    batch = batch.append_column(name, pa.repeat(value, batch.num_rows))
                yield batch.select(names)

    def _frames(self, names: list[Any], n_rows: int) -> Iterable[Any]:
        return gathered(
            (batch for file in self._files for batch in self._batches(file, names, n_rows)), n_rows
        )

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
        return gathered(itertools.chain.from_iterable(decoded), n_rows)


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
