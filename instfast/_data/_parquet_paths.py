"""Finding the files of a Parquet table, and the columns that their folders' names hold."""

import glob
import itertools
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import unquote

import pyarrow.dataset as ds
from pyarrow.fs import FileSystem

from ._arrow import pa

_NULL = "__HIVE_DEFAULT_PARTITION__"
_DAY = r"\d{4}-\d\d-\d\d"
_KEY_TYPES = {  # zeros in front mark a code
    r"-?(0|[1-9]\d{0,17})": pa.int64(),
    r"-?(0|[1-9]\d{0,14})(\.\d+)?(e[-+]\d+)?": pa.float64(),
    r"(?i)true|false": pa.bool_(),
    _DAY: pa.date32(),
    _DAY + r"[ T]\d\d:\d\d:\d\d(\.\d{1,9})?": pa.timestamp("ns"),
    _DAY + r"[ T]\d\d:\d\d:\d\d(\.\d{1,9})?(Z|[-+]\d\d(:?\d\d)?)": pa.timestamp("ns", "UTC"),
}


class Listing(NamedTuple):
    filesystem: Any
    files: list[Any]  # pyarrow's fragments, in the order in which they are read
    root: str  # folders named key=value are columns if they lie below it
    swapped: tuple[str, str] | None  # two files that the order of the alphabet has the other way round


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


def list_files(paths: list[str]) -> Listing:
    if len(paths) == 1 and "://" in paths[0]:
        filesystem, root = FileSystem.from_uri(paths[0])
        dataset = ds.dataset(root, format="parquet", filesystem=filesystem)
        files = sorted(dataset.get_fragments(), key=lambda file: _in_natural_order(file.path))
        found = [[file.path for file in files]]
    else:
        paths = [os.path.abspath(os.path.expanduser(path)) for path in paths]
        found = [_files_of(path) for path in paths]
        root = os.path.commonpath(
            [path if os.path.isdir(path) else os.path.dirname(re.split(r"[*?]", path)[0]) for path in paths]
        )
        dataset = ds.dataset([file for group in found for file in group], format="parquet")
        files = list(dataset.get_fragments())
    pairs = (pair for group in found for pair in itertools.pairwise(group) if pair[0] > pair[1])
    return Listing(dataset.filesystem, files, root, next(pairs, None))


def folder_columns(listing: Listing, pandas_types: Mapping[str, str]) -> dict[str, dict[str, Any]]:
    """For each key, Arrow's scalar by the path of each file that has it. Text in pandas stays text."""
    texts: dict[str, dict[str, str | None]] = {}
    for file in listing.files:
        for folder in file.path[len(listing.root) :].split("/")[:-1]:
            key, is_key, value = folder.partition("=")
            if is_key:
                texts.setdefault(unquote(key), {})[file.path] = None if value == _NULL else unquote(value)
    columns = {}
    for key, by_path in texts.items():
        values, known = pa.array(by_path.values(), pa.string()), set(by_path.values()) - {None}
        kinds = (kind for form, kind in _KEY_TYPES.items() if all(re.fullmatch(form, str(v)) for v in known))
        if pandas_types.get(key) != "unicode":
            with suppress(pa.ArrowInvalid):  # such as the date 0000-00-00
                values = values.cast(next(kinds, pa.string()))
        columns[key] = dict(zip(by_path, values, strict=True))
    return columns
