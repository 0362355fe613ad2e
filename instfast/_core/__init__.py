"""What every part shares: arguments, warnings, threads, progress and versioned state."""

from ._arguments import (
    FloatArray,
    as_array,
    as_float64,
    check_count,
    check_number,
    check_real_dtype,
    describe_nonfinite,
    finite_array,
    item_types,
    require_size,
)
from ._blas import single_threaded_blas
from ._conditional import offered_unless
from ._lazy import cached_property
from ._machine import build_info, isa_code, resolve_threads, use_isa
from ._progress import Bar, check_progress
from ._state import Counting, Stateful, Versioned, public
from ._summaries import Merge, Summary, joined
from ._times import PER_DAY, TIME_TYPES, array_in_days, from_days, in_days, times_in_days
from ._warnings import warn

__all__ = [
    "PER_DAY",
    "TIME_TYPES",
    "Bar",
    "Counting",
    "FloatArray",
    "Merge",
    "Stateful",
    "Summary",
    "Versioned",
    "array_in_days",
    "as_array",
    "as_float64",
    "build_info",
    "cached_property",
    "check_count",
    "check_number",
    "check_progress",
    "check_real_dtype",
    "describe_nonfinite",
    "finite_array",
    "from_days",
    "in_days",
    "isa_code",
    "item_types",
    "joined",
    "offered_unless",
    "public",
    "require_size",
    "resolve_threads",
    "single_threaded_blas",
    "times_in_days",
    "use_isa",
    "warn",
]
