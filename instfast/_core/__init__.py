"""What every family shares: the input contract, row sources, threads and versioned state."""

from ._arguments import FloatArray, check_count, check_number, finite_array, require_size
from ._batch import Batch
from ._blas import single_threaded_blas
from ._machine import build_info, isa_code, resolve_threads, use_isa
from ._sources import Chunks, RowSource
from ._state import Stateful, Versioned, public
from ._summaries import joined
from ._tables import Columns, has_labels, matched_by_name
from ._warnings import warn

__all__ = [
    "Batch",
    "Chunks",
    "Columns",
    "FloatArray",
    "RowSource",
    "Stateful",
    "Versioned",
    "build_info",
    "check_count",
    "check_number",
    "finite_array",
    "has_labels",
    "isa_code",
    "joined",
    "matched_by_name",
    "public",
    "require_size",
    "resolve_threads",
    "single_threaded_blas",
    "use_isa",
    "warn",
]
