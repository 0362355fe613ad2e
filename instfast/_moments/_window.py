"""How far back a statistic looks, and how its rows fade."""

import datetime
import re
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from .._core import PER_DAY, check_count, check_number, in_days
from .._data import NUMBERS

ROWS, TIME, MICROSECONDS = "rows", "the unit of times", "microseconds"
_UNITS = {"us": 1, "ms": 1e3, "s": 1e6, "min": 6e7, "h": 3.6e9, "d": 8.64e10, "w": 6.048e11}


def is_duration(value: Any) -> bool:
    return isinstance(value, str | datetime.timedelta | np.timedelta64)


def _microseconds(value: Any, name: str) -> float:
    if isinstance(value, str):
        if not (found := re.fullmatch(r"(\d+(?:\.\d+)?) ?(us|ms|s|min|h|[dD]|[wW])", value)):
            raise ValueError(
                f'{name} must be a number or a duration such as "30D", in us, ms, s, min, h, D or W, got '
                f"{value!r}"
            )
        length = float(found[1]) * _UNITS[found[2].lower()]
    elif isinstance(value, np.timedelta64) and np.datetime_data(value.dtype)[0] in ("Y", "M", "generic"):
        raise ValueError(f"{name} must have a fixed length, as days do, got {value!r}")
    else:
        length = in_days(value) * PER_DAY["us"]
    if not length >= 1:
        raise ValueError(f"{name} must be a microsecond or more, got {value!r}")
    return float(round(length))


class Window(NamedTuple):
    """With neither a length nor a half-life, every row so far counts alike."""

    length: float | None
    halflife: float | None
    unit: str

    @classmethod
    def checked(cls, window: Any, halflife: Any, has_numeric_times: bool) -> "Window":
        given = {name: v for name, v in (("window", window), ("halflife", halflife)) if v is not None}
        if any(map(is_duration, given.values())):
            if not all(map(is_duration, given.values())):
                raise ValueError("window and halflife must both be durations, or both be numbers")
            lengths, unit = {name: _microseconds(v, name) for name, v in given.items()}, MICROSECONDS
        else:
            if not has_numeric_times and isinstance(window, Real):
                check_count(window, "window")
            lengths = {name: float(check_number(v, name, above=0)) for name, v in given.items()}
            unit = TIME if has_numeric_times and given else ROWS
        return cls(lengths.get("window"), lengths.get("halflife"), unit)

    @property
    def n_rows(self) -> int:
        """Or 0, unless it is a number of rows."""
        return int(min(self.length, 2**62)) if self.length and self.unit == ROWS else 0

    def require_times(self, kind: str | None) -> None:
        """`kind` is what the times hold, or None if there are none."""
        if self.unit == MICROSECONDS and kind in (None, NUMBERS):
            raise ValueError(
                "a window or halflife that is a duration needs dates: pass them, or their column's name, as "
                "times"
            )
        if self.unit == TIME and kind != NUMBERS:
            raise ValueError(
                f"these rows have {f'{kind} as times' if kind else 'no times'}, though window and halflife "
                "are in the unit of numeric times"
            )

    def require_resolution(self, times: Any) -> None:
        """Beyond 2⁵³, floats skip whole numbers."""
        largest = max(times.max(), -times.min()) if self.unit == TIME else 0
        if largest > 2**53 and np.spacing(largest) > 1e-6 * min(filter(None, (self.length, self.halflife))):
            raise ValueError(
                f"times reach {largest:.3g}, where float64 is too coarse for {self}. Subtract the first time."
            )

    def __str__(self) -> str:
        unit = " µs" if self.unit == MICROSECONDS else " rows" if self.unit == ROWS else ""
        parts = [
            f"{n}={v:.15g}{unit}" for n, v in (("window", self.length), ("halflife", self.halflife)) if v
        ]
        return " and ".join(parts) or "no window or halflife"
