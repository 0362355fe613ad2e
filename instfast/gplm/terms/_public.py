"""The terms that users write a model with."""

from collections.abc import Hashable
from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import Any

import numpy as np

from ..._core import FloatArray, check_count, check_number, finite_array, public, times_in_days
from ._parameters import Parameters


def _check_penalty(penalty: float | None) -> None:
    if penalty is not None and check_number(penalty, "penalty") < 0:
        raise ValueError(f"penalty must not be negative, got {penalty}")


def check_flag(value: Any, name: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, got {value!r}")
    return bool(value)


def _check_key(key: Any, name: str, remedy: str = "") -> None:
    if not isinstance(key, Hashable):
        raise TypeError(f"{name} must be the name or index of one column, got a {type(key).__name__}{remedy}")


def check_interval(bounds: Any, name: str) -> tuple[float, float]:
    values = finite_array(times_in_days(bounds), name)
    if values.shape != (2,) or not values[0] < values[1]:
        raise ValueError(f"{name} must be a pair (low, high) with low < high, got {bounds!r}")
    return float(values[0]), float(values[1])


@public("instfast.gplm")
@dataclass(frozen=True, eq=False)
class Spline(Parameters):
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
    cyclic : bool
        Make the function periodic, with the range of its knots as the period. Give `bounds`, such as
        (0, 24) for hours: by default the least and the greatest value count as the same point. There is
        one B-spline for each interval between the knots.
    by : name, index or Factor, optional
        A categorical column gives each level its own curve and penalty. Each curve sums to zero over all
        the fitted rows, so the factor belongs among the linear terms too. A numeric column multiplies the
        function, which is then its varying coefficient and is not centred.
    """

    column: Hashable
    _: KW_ONLY
    n_basis: int = 20
    bounds: tuple[float, float] | None = None
    penalty: float | None = None
    knots: Any = "even"
    cyclic: bool = False
    by: Any = None

    def __post_init__(self) -> None:
        check_count(self.n_basis, "n_basis", minimum=4)
        _check_penalty(self.penalty)
        check_flag(self.cyclic, "cyclic")
        _check_key(self.column, "column", "; for several columns use a TensorSpline or a Kernel")
        _check_key(self.by, "by")
        if self.bounds is not None:
            check_interval(self.bounds, "bounds")
        if (knots := given_knots(self)) is None:
            return
        if self.cyclic and len(knots) < 5:
            raise ValueError(
                f"a cyclic spline needs at least 5 knots, both ends included, got {knots}; bounds gives its "
                "period"
            )
        if self.n_basis not in (Spline.n_basis, count := len(knots) + (-1 if self.cyclic else 2)):
            raise ValueError(
                f"{len(knots)} knots make {count} B-splines, not {self.n_basis}; leave n_basis out"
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
class TensorSpline(Parameters):
    """A smooth function of several columns: the products of one spline's B-splines for each.

    Each column has its own penalty, on the bending along it, so their units do not matter.

    Parameters
    ----------
    columns : list of two to four names or indices
    n_basis, bounds, penalty, knots, cyclic
        As for `Spline`: one value for all the columns, or a list with one for each. An array of knots
        must be in such a list. There is a coefficient for each product, so `n_basis` should be small.
    main_effects : bool
        False leaves out the functions of fewer columns, so that the term is a pure interaction to put
        beside them. That is mgcv's `ti`, and True is its `te`.
    by : name, index or Factor, optional
        As for `Spline`.
    """

    columns: Any
    _: KW_ONLY
    n_basis: Any = 5
    main_effects: bool = True
    by: Any = None
    bounds: Any = None
    penalty: Any = None
    knots: Any = "even"
    cyclic: Any = False

    def __post_init__(self) -> None:
        if not 2 <= len(as_list(self.columns)) <= 4:
            raise ValueError(
                f"a TensorSpline takes two to four columns, got {self.columns!r}; "
                "use a Spline for one, and a Kernel for more"
            )
        check_flag(self.main_effects, "main_effects")
        marginal_splines(self)


def marginal_splines(term: "Spline | TensorSpline") -> list[Spline]:
    """One for each column of the term."""
    if isinstance(term, Spline):
        return [term]
    columns = as_list(term.columns)

    def each(name: str) -> list[Any]:
        values = as_list(value := getattr(term, name))
        is_pair = name == "bounds" and all(v is not None and len(as_list(v)) == 1 for v in values)
        if is_pair or (len(values) == 1 and values[0] is value):
            return [value] * len(columns)
        if len(values) != len(columns):
            raise ValueError(f"{name} must be one value, or one for each of {columns}; got {value!r}")
        return values

    splines = []
    names = "n_basis", "bounds", "penalty", "knots", "cyclic"
    for column, *values in zip(columns, *map(each, names), strict=True):
        options = dict(zip(names, values, strict=True))
        if not isinstance(options["knots"], str) and options["n_basis"] == TensorSpline.n_basis:
            del options["n_basis"]
        splines.append(Spline(column, by=term.by, **options))
    return splines


@public("instfast.gplm")
@dataclass(frozen=True, eq=False)
class Kernel(Parameters):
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
class Factor(Parameters):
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


@public("instfast.gplm")
@dataclass(frozen=True, eq=False, init=False)
class Interaction(Parameters):
    """The product of some columns, as a linear term. It does not add their main effects.

    A factor leaves out its baseline if the product of the other columns is a term too, as in R.

    Parameters
    ----------
    *columns : two or more names, indices or Factors
    """

    columns: tuple[Any, ...]

    def __init__(self, *columns: Any) -> None:
        vars(self)["columns"] = columns
        self.__post_init__()

    def __post_init__(self) -> None:
        if len(as_list(self.columns)) < 2:
            raise ValueError(
                f'an Interaction takes two or more columns, as in ("a", "b"); got {self.columns!r}'
            )
        for column in self.columns:
            _check_key(column, "each argument of an Interaction")


@public("instfast.gplm")
@dataclass(frozen=True, eq=False)
class Random(Parameters):
    """A random effect: one coefficient for each level, drawn from a normal law of mean zero.

    It belongs in `smooth`. A level that the fit did not see is predicted with an effect of zero.

    Parameters
    ----------
    column : name or index
        Its values are the levels, even if they are numbers.
    slope : name or index, optional
        A numeric column that the coefficients multiply. Give the intercepts as a term of their own; the
        two are independent.
    penalty : float, optional
        λ in deviance + λ Σ coefficient², which is the scale over the effects' variance. By default it is
        estimated.
    """

    column: Hashable
    _: KW_ONLY
    slope: Hashable | None = None
    penalty: float | None = None

    def __post_init__(self) -> None:
        _check_key(self.column, "column")
        _check_key(self.slope, "slope")
        _check_penalty(self.penalty)


def as_list(values: Any) -> list[Any]:
    """One name, index or term, or several, as a list."""
    if isinstance(values, str | bytes) or not hasattr(values, "__iter__"):
        return [values]
    return list(values)
