"""Every kind of input as batches for the kernels, with one `reduce` and one `map_rows` over them."""

from ._adapters import require_rereadable
from ._batch import Batch, pieces
from ._column_list import ColumnList
from ._columns import DATES, DURATIONS, NUMBERS, TEXT, TIMES, ZONED_DATES, Factorised, factorise_array
from ._derived import Block, Derived, levels_of_numbers
from ._identifiers import Identifiers
from ._joined import names_or_labels
from ._levels import Clusters, Levels
from ._libraries import has_one_axis
from ._names import Columns, labels_of
from ._numbers import has_labels, matched_by_name, open_table
from ._order import DateOrder, Latest, given_again
from ._outputs import Output, map_rows, require_memory
from ._parquet import Parquet
from ._passes import Rows
from ._reader import Encoding, Schema
from ._rereading import CACHE_SIZE, check_cache_size
from ._rows import SUPERVISED, RowSource, check_missing
from ._source import ROLES, Chunks
from ._suspects import DataWarning, doubts_about_levels
from ._tables import is_plain
from ._vectors import as_own_name, has_index, warn_if_reordered

__all__ = [
    "CACHE_SIZE",
    "DATES",
    "DURATIONS",
    "NUMBERS",
    "ROLES",
    "SUPERVISED",
    "TEXT",
    "TIMES",
    "ZONED_DATES",
    "Batch",
    "Block",
    "Chunks",
    "Clusters",
    "ColumnList",
    "Columns",
    "DataWarning",
    "DateOrder",
    "Derived",
    "Encoding",
    "Factorised",
    "Identifiers",
    "Latest",
    "Levels",
    "Output",
    "Parquet",
    "RowSource",
    "Rows",
    "Schema",
    "as_own_name",
    "check_cache_size",
    "check_missing",
    "doubts_about_levels",
    "factorise_array",
    "given_again",
    "has_index",
    "has_labels",
    "has_one_axis",
    "is_plain",
    "labels_of",
    "levels_of_numbers",
    "map_rows",
    "matched_by_name",
    "names_or_labels",
    "open_table",
    "pieces",
    "require_memory",
    "require_rereadable",
    "warn_if_reordered",
]
