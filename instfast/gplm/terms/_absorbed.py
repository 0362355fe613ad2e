"""Terms that have too many levels for a column each. The solver eliminates them."""

from typing import NamedTuple


class Absorbed(NamedTuple):
    """Fixed effects, which have a penalty of zero, or a large random effect."""

    label: str
    column: int
    is_random: bool = False
    slope: int | None = None
    penalty: float | None = 0.0
