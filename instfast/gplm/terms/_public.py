"""The terms that users write a model with."""

from collections.abc import Hashable
from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import Any

import numpy as np

from ..._core import FloatArray, check_count, check_number, finite_array, public, times_in_days


def _check_penalty(penalty: float | None) -> None:
    if penalty is not None and check_number(penalty, "penalty") < 0:
        raise ValueError(f"penalty must not be negative, got {penalty}")


def check_interval(bounds: Any, name: str) -> tuple[float, float]:
    values = finite_array(times_in_days(bounds), name)
    if values.shape != (2,) or not values[0] < values[1]:
        raise ValueError(f"{name} must be a pair (low, high) with low < high, got {bounds!r}")
    return float(values[0]), float(values[1])


@public("instfast.gplm")
@dataclass(frozen=True, eq=False)
class Spline:
    """A smooth function of one column: a cubic P-spline that sums to zero over the fitted rows.

    Parameters
    ----------
    column : name or index
    n_basis : int
        The number of B-splines, at least 4. It caps the flexibility; the penalty sets it.
    bounds : (low, high), optional
        The range that the knots cover; even knots widen it by 0.1% at each end. By default the range of
        the data. Beyond it the function is linear. For a column of dates, these and `knots` may be dates.
    penalty : float, optional
        λ in deviance + λ Σ (f″ g²)², summed over the knots, where g is the local spacing of the knots.
        On even knots that is Σ (second differences of the coefficients)². By default it is estimated.
    knots : {"even", "quantile"} or array
        "quantile" gives each interval as many rows, which suits a skewed column or one with far values.
        An increasing array lists the knots, both ends included unless `bounds` adds them; there are then
        two more B-splines than knots. A one-pass stream needs an array, or even knots with `bounds`.
    """

    column: Hashable
    _: KW_ONLY
    n_basis: int = 20
    bounds: tuple[float, float] | None = None
    penalty: float | None = None
    knots: Any = "even"

    def __post_init__(self) -> None:
        check_count(self.n_basis, "n_basis", minimum=4)
        _check_penalty(self.penalty)
        if self.bounds is not None:
            check_interval(self.bounds, "bounds")
        knots = given_knots(self)
        if knots is not None and self.n_basis not in (Spline.n_basis, len(knots) + 2):
            raise ValueError(
                f"{len(knots)} knots make {len(knots) + 2} B-splines, not {self.n_basis}; leave n_basis out"
            )


def given_knots(term: Spline) -> FloatArray | None:
    """Every knot, both ends included, if the term lists them."""
    if isinstance(term.knots, str) and term.knots in ("even", "quantile"):
        return None
    if isinstance(term.knots, str) or np.ndim(term.knots) != 1:
        raise ValueError(
            f'knots must be "even", "quantile" or an array of their places, got {term.knots!r}; '
            "n_basis sets their number"
        )
    knots = finite_array(times_in_days(term.knots), "knots")
    if np.any(np.diff(knots) <= 0):
        raise ValueError(f"knots must increase with no repeats, got {knots}; np.unique makes them so")
    if term.bounds is not None:
        low, high = check_interval(term.bounds, "bounds")
        if np.any((knots < low) | (knots > high)):
            raise ValueError(f"knots must lie within the bounds {term.bounds!r}, got {knots}")
        knots = np.union1d(knots, [low, high])
    if len(knots) < 2:
        raise ValueError(f"knots must include both ends of the range unless bounds gives them, got {knots}")
    return np.array(knots, dtype=np.float64)


@public("instfast.gplm")
@dataclass(frozen=True, eq=False)
class Kernel:
    """A function of several columns in a reproducing kernel Hilbert space.

    Parameters
    ----------
    columns : name or index, or a list of them
    kernel : {"rbf", "matern"}
        With r the distance in length scales, "rbf" is exp(−r² / 2).
    nu : {0.5, 1.5, 2.5}
        The smoothness of "matern".
    length_scale : float or one per column, optional
        By default each column's standard deviation times √(columns / 2), as in scikit-learn's SVC. With
        an array of `centers`, it is their standard deviation.
    centers : int or array of shape (m, columns), optional
        By default every row up to 1000 rows, which is exact, and beyond that 256 chosen rows
        (Nyström's method). A one-pass stream must give an array.
    penalty : float, optional
        λ in deviance + λ ‖h‖². By default it is estimated.
    radius : float, optional
        Instead of a penalty, the constraint ‖h‖ ≤ radius.
    """

    columns: Any
    _: KW_ONLY
    kernel: str = "rbf"
    nu: float = 1.5
    length_scale: Any = None
    centers: Any = None
    penalty: float | None = None
    radius: float | None = None

    def __post_init__(self) -> None:
        n_columns = len(as_list(self.columns))
        if n_columns == 0:
            raise ValueError("a Kernel needs at least one column")
        if self.kernel not in ("rbf", "matern"):
            raise ValueError(f'kernel must be "rbf" or "matern", got {self.kernel!r}')
        if self.nu not in (0.5, 1.5, 2.5):
            raise ValueError(f"nu must be 0.5, 1.5 or 2.5, got {self.nu!r}")
        if self.length_scale is not None:
            scales = finite_array(times_in_days(self.length_scale), "length_scale")
            if scales.shape not in ((), (n_columns,)) or np.any(scales <= 0):
                raise ValueError(
                    f"length_scale must be positive, one or one per column, got {self.length_scale!r}"
                )
        if isinstance(self.centers, Integral):
            check_count(self.centers, "centers")
        elif self.centers is not None:
            shape = finite_array(times_in_days(self.centers), "centers").shape
            if 0 in shape or not (shape[1:] == (n_columns,) or len(shape) == n_columns == 1):
                raise ValueError(f"centers must be a count or have shape (m, {n_columns}), got shape {shape}")
        _check_penalty(self.penalty)
        if self.radius is not None:
            check_number(self.radius, "radius", above=0)
            if self.penalty is not None:
                raise ValueError("give a Kernel a penalty or a radius, not both")


@public("instfast.gplm")
@dataclass(frozen=True, eq=False)
class Factor:
    """A categorical column, with one coefficient for each level but the baseline.

    String and categorical columns of a frame are factors already. Use this for numeric codes, or to
    choose the baseline.

    Parameters
    ----------
    column : name or index
    baseline : optional
        By default the first declared level that occurs, else the first in sort order.
    """

    column: Hashable
    _: KW_ONLY
    baseline: Any = None


def as_list(values: Any) -> list[Any]:
    """One name, index or term, or several, as a list."""
    if isinstance(values, str | bytes) or not hasattr(values, "__iter__"):
        return [values]
    return list(values)
