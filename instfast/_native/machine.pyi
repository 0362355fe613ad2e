from collections.abc import Callable
from contextvars import ContextVar

HAS_OPENMP: bool
rows_listener: ContextVar[Callable[[int], None] | None]

def available_isas() -> dict[str, int]: ...
def max_threads() -> int: ...
