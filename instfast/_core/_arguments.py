"""Checks of scalar options and of small arrays."""

import math
import sys
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

FloatArray = NDArray[np.float64]


def check_count(value: object, name: str, *, minimum: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be an integer, got {value!r}")
    if int(value) < minimum:
        raise ValueError(f"{name} must be at least {minimum}, got {value}")
    return int(value)


def check_number(value: object, name: str, *, above: float = -math.inf) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a real number, got {value!r}")
    if not above < float(value) < math.inf:
        bound = "" if above == -math.inf else f" and above {above:g}"
        raise ValueError(f"{name} must be finite{bound}, got {value}")
    return float(value)


def check_real_dtype(dtype: np.dtype[Any], name: str) -> None:
    if dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} has dtype {dtype}")
    if dtype.kind not in "fiubO":
        raise ValueError(f"{name} must hold real numbers, but has dtype {dtype}")


def as_float64(values: NDArray[Any], name: str) -> FloatArray:
    """A float64 copy. Objects are inspected, since NumPy would parse text and drop imaginary parts."""
    check_real_dtype(values.dtype, name)
    if values.dtype.kind == "O":
        kinds = set(map(type, values.flat))
        for kind in kinds:
            if issubclass(kind, complex | np.complexfloating):
                raise ValueError(f"Complex data not supported: {name} holds complex numbers")
            if issubclass(kind, str | bytes):
                raise ValueError(f"{name} must hold real numbers, but holds text")
        missing = {type(np.ma.masked), type(getattr(sys.modules.get("pandas"), "NA", np.ma.masked))}
        if kinds & missing:
            gaps = np.reshape([type(value) in missing for value in values.flat], values.shape)
            values = np.where(gaps, np.nan, values)
    with np.errstate(over="ignore"):  # a long double beyond float64 is reported as infinite later
        return values.astype(np.float64)


def item_types(values: Any) -> set[type[Any]]:
    """The types in a list or another plain sequence. An array has none."""
    plain = isinstance(values, Sequence) and not hasattr(values, "shape")
    return set(map(type, values)) if plain else set()


def as_array(values: Any, name: str) -> NDArray[Any]:
    """`np.asarray`, except that a mask survives, and so do those of a sequence of masked rows."""
    if isinstance(values, np.ma.MaskedArray):
        return values
    try:
        if any(issubclass(kind, np.ma.MaskedArray) for kind in item_types(values)):
            return np.ma.stack(list(values))
        return np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{name} is not a rectangular array: {error}") from None


def finite_array(values: object, name: str) -> FloatArray:
    """A C-ordered float64 copy of a small argument, every entry finite."""
    if isinstance(values, dict):
        raise TypeError(f"{name} must be an array, not a dict; a pandas Series can carry names")
    values = as_array(values, name)
    if isinstance(values, np.ma.MaskedArray) and values.mask.any():
        raise ValueError(f"{name} has a masked value at index {np.argwhere(values.mask)[0].tolist()}")
    array = np.asarray(as_float64(np.asarray(values), name), order="C")
    if not np.isfinite(array).all():
        index = np.argwhere(~np.isfinite(array))[0].tolist()
        raise ValueError(f"{name} has {describe_nonfinite(array[tuple(index)])} at index {index}")
    return array


def describe_nonfinite(value: float) -> str:
    return "NaN" if math.isnan(value) else "infinity"


def require_size(n_columns: int, limit: int, what: str, n_doubles: int, alternative: str) -> None:
    """Refuse work that cannot fit, before any of it is allocated."""
    if n_columns > limit:
        raise ValueError(
            f"{what} of {n_columns} columns would take {8 * n_doubles / 1e9:,.2f} GB a copy; the limit is "
            f"{limit} columns. {alternative} Rows are samples: the array may be transposed."
        )
