"""Checks of the options that the path and the estimators share."""

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from .._core import FloatArray, check_count, check_number, finite_array


class Settings(NamedTuple):
    fit_intercept: bool
    tol: float
    max_iter: int


def check_non_negative(value: object, name: str) -> float:
    if (number := check_number(value, name)) < 0:
        raise ValueError(f"{name} must not be negative, got {value}")
    return number


def check_flag(value: object, name: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, got {value!r}")
    return bool(value)


def check_settings(fit_intercept: object, tol: object, max_iter: object) -> Settings:
    return Settings(
        check_flag(fit_intercept, "fit_intercept"),
        check_non_negative(tol, "tol"),
        check_count(max_iter, "max_iter"),
    )


def is_open_ended(alphas: int | FloatArray, eps: float) -> bool:
    """Whether the grid is meant to reach every useful penalty: neither listed, nor cut short by eps."""
    return isinstance(alphas, int) and alphas > 1 and eps <= 1e-3


def check_grid(alphas: Any, eps: object) -> tuple[int | FloatArray, float]:
    """A count of penalties, or the penalties in descending order; and eps."""
    if (ratio := check_number(eps, "eps", above=0)) > 1:
        raise ValueError(f"eps is the smallest alpha over the largest, so at most 1, got {eps}")
    if isinstance(alphas, Integral):
        return check_count(alphas, "alphas"), ratio
    if not np.iterable(alphas) or (values := finite_array(alphas, "alphas")).ndim != 1 or not values.size:
        raise ValueError(f"alphas must be a count or a non-empty list of penalties, got {alphas!r}")
    if values.min() < 0:
        raise ValueError(f"alphas must not be negative, got {values.min()}")
    return np.sort(values)[::-1].copy(), ratio
