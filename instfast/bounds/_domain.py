"""Checks of arguments that broadcast, and the return of a scalar for scalars.

Each check gives a float64 array, or raises `ValueError` with the argument's name. `broadcast` then
brings the checked arrays to one shape, and `result` or `probability` hands the answer back.
"""

from collections.abc import Sequence
from numbers import Real
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._core import FloatArray

Result = float | FloatArray
Side = Literal["both", "upper", "lower"]


def _require_real(values: Any, name: str) -> None:
    """Look before NumPy converts, since it would parse text, drop masks and read True as 1."""
    if isinstance(values, Sequence) and not isinstance(values, str | bytes | bytearray):
        if not set(map(type, values)) <= {int, float}:
            for item in values:
                _require_real(item, name)
    elif np.ma.is_masked(values):
        raise ValueError(f"{name} has a masked value")
    elif (array := np.asarray(values)).dtype.kind not in "fiu":
        for item in array.flat:
            if isinstance(item, bool | np.timedelta64) or not isinstance(item, Real):
                raise ValueError(f"{name} must hold real numbers, got {item!r}")


def require(valid: NDArray[np.bool_] | np.bool_, values: FloatArray, name: str, condition: str) -> FloatArray:
    """Return `values`, or name the first of them that is not `valid`."""
    if not valid.all():
        index = np.argwhere(~valid)[0].tolist()
        place = f" at index {index}" if index else ""
        raise ValueError(f"{name} must be {condition}, got {values[tuple(index)]}{place}")
    return values


def real(values: object, name: str) -> FloatArray:
    """Real numbers, among which NaN and infinity may be."""
    _require_real(values, name)
    try:
        with np.errstate(over="ignore"):
            # Adding zero turns −0 into 0, so that no quotient becomes −∞.
            return np.asarray(np.asarray(values, dtype=np.float64) + 0.0)
    except (ValueError, OverflowError) as error:
        raise ValueError(f"{name} must be a rectangular array within float64's range: {error}") from None


def finite(values: object, name: str) -> FloatArray:
    array = real(values, name)
    return require(np.isfinite(array), array, name, "finite")


def nonnegative(values: object, name: str) -> FloatArray:
    array = finite(values, name)
    return require(array >= 0, array, name, "at least 0")


def positive(values: object, name: str) -> FloatArray:
    array = finite(values, name)
    return require(array > 0, array, name, "above 0")


def count(values: object, name: str, *, minimum: int = 1) -> FloatArray:
    """Whole numbers, held as floats so that products cannot wrap. 1e6 is a whole number."""
    array = finite(values, name)
    whole = (array >= minimum) & (array == np.floor(array))
    return require(whole, array, name, f"a whole number of at least {minimum}")


def open_unit(values: object, name: str) -> FloatArray:
    """Numbers in (0, 1), such as `delta`."""
    array = real(values, name)
    return require((array > 0) & (array < 1), array, name, "strictly between 0 and 1")


def flag(value: object, name: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, got {value!r}")
    return bool(value)


def check_side(side: object) -> tuple[int, ...]:
    """The signs of the deviations that count."""
    signs = {"both": (1, -1), "upper": (1,), "lower": (-1,)}
    if not isinstance(side, str) or side not in signs:
        raise ValueError(f"side must be 'both', 'upper' or 'lower', got {side!r}")
    return signs[side]


def broadcast(**arrays: FloatArray) -> tuple[FloatArray, ...]:
    """The arrays at their common shape, in the order given."""
    try:
        return tuple(np.broadcast_arrays(*arrays.values()))
    except ValueError:
        shapes = ", ".join(f"{name} {array.shape}" for name, array in arrays.items() if array.ndim)
        raise ValueError(f"the shapes do not broadcast: {shapes}") from None


def result(values: ArrayLike) -> Result:
    """A Python float for a scalar, else a float64 array."""
    array = np.array(values, dtype=np.float64)
    return array if array.ndim else float(array)


def informative(bound: ArrayLike, limit: ArrayLike) -> Result:
    """`result`, but infinite from `limit` on: the stated range alone gives that much."""
    return result(np.where(np.less(bound, limit), bound, np.inf))


def probability(values: ArrayLike) -> Result:
    """`result`, cut at 1."""
    return result(np.minimum(values, 1.0))
