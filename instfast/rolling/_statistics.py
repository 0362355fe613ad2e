"""Covariances, regressions and distances over windows."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import numpy as np

from .._core import check_number
from .._moments import Statistic, WindowState, follow
from ._results import CovariancePath, DistancePath, RegressionPath

Function = TypeVar("Function", bound=Callable[..., Any])

_RECORDS = ("stderr", "r2", "prediction")
_OPTIONS = """
    window : int, number or duration, optional
        The last so many rows. A duration, or a number beside numeric `times`, means the rows in
        (t − window, t]. A duration is a `timedelta` or text such as "30D". By default every row so far
        counts.
    halflife : number or duration, optional
        A row's weight is multiplied by 2^(−age / halflife). Its age is in rows or in time, as for `window`.
    times : array of shape (n,) or column name, optional
        Numbers or dates that never go back within a series. With a duration, pandas' index is the default.
    by : array of shape (n,), column name, or list of a frame's column names, optional
        Labels that divide the rows into series, each with its own windows. Their rows may be interleaved.
    sample_weight : array of shape (n,) or column name, optional
    min_rows : int, optional
        Results are NaN where a window has fewer rows whose weight is not zero. The default is the fewest
        that determine the result, and a `window` of rows must then also be full.
    every : int
        Keep the result of every so many rows of each series, counting those of `state`.
    missing : {"raise", "drop"}
        Whether a row with a missing value is an error, or is in no window and has NaN for its results.
    state : WindowState, optional
        That of an earlier result, whose rows came before X. It brings its `window` and `halflife`.
    out : array or dict of arrays, optional
        Where the first result goes, or each by its name, such as a memory map of float64.
    n_threads : int, optional
        None takes OpenMP's limit. The result does not depend on it.
    progress : bool
        Show a progress bar."""


def _with_options(function: Function) -> Function:
    if function.__doc__:  # which Python indents in one way up to 3.12, and in another since
        function.__doc__ = inspect.cleandoc(function.__doc__).replace("{options}", inspect.cleandoc(_OPTIONS))
    return function


def _not_negative(value: float, name: str) -> float:
    if check_number(value, name) < 0:
        raise ValueError(f"{name} must not be negative, got {value}")
    return float(value)


@_with_options
def covariance(
    X: Any,
    *,
    ddof: float = 0,
    window: Any = None,
    halflife: Any = None,
    times: Any = None,
    by: Any = None,
    sample_weight: Any = None,
    min_rows: int | None = None,
    every: int = 1,
    missing: str = "raise",
    state: WindowState | None = None,
    out: Any = None,
    n_threads: int | None = None,
    progress: bool = False,
) -> CovariancePath:
    """The mean and covariance of the window that ends at each row.

    Parameters
    ----------
    X : array, data frame, file or query of shape (n, d), or chunks
        Up to 256 columns. A vector is one column.
    ddof : number
        The divisor is Σw − ddof Σw² / Σw, which for equal weights is the number of rows less `ddof`.
    {options}
    """
    statistic = Statistic(
        "covariance",
        lambda d: {"covariance": (d, d), "mean": (d,), "n_samples": ()},
        lambda _: 1,
        ddof=_not_negative(ddof, "ddof"),
    )
    return CovariancePath._of(
        follow(
            statistic,
            X,
            window=window,
            halflife=halflife,
            times=times,
            by=by,
            sample_weight=sample_weight,
            min_rows=min_rows,
            every=every,
            missing=missing,
            state=state,
            out=out,
            n_threads=n_threads,
            progress=progress,
        )
    )


@_with_options
def regression(
    X: Any,
    y: Any = None,
    *,
    fit_intercept: bool = True,
    ridge: float = 0,
    record: str | Iterable[str] = (),
    window: Any = None,
    halflife: Any = None,
    times: Any = None,
    by: Any = None,
    sample_weight: Any = None,
    min_rows: int | None = None,
    every: int = 1,
    missing: str = "raise",
    state: WindowState | None = None,
    out: Any = None,
    n_threads: int | None = None,
    progress: bool = False,
) -> RegressionPath:
    """Least squares on the window that ends at each row.

    Parameters
    ----------
    X : array, data frame, file or query of shape (n, d), or chunks
        Up to 256 columns. A vector is one column.
    y : array of shape (n,) or column name
        Chunks carry their own.
    fit_intercept : bool
    ridge : number
        It minimises Σ w (y − intercept − xᵀ coef)² + ridge ‖coef‖².
    record : any of "stderr", "r2" and "prediction"
        Further results. "stderr" is for independent errors, and cannot go with a ridge.
    {options}
    """
    recorded = [record] if isinstance(record, str) else list(record)
    if unknown := [name for name in recorded if name not in _RECORDS]:
        raise ValueError(f"record takes any of {_RECORDS}, got {unknown[0]!r}")
    if not isinstance(fit_intercept, bool | np.bool_):
        raise TypeError(f"fit_intercept must be True or False, got {fit_intercept!r}")
    if (ridge := _not_negative(ridge, "ridge")) and "stderr" in recorded:
        raise ValueError(
            'a ridge biases the coefficients, so they have no "stderr"; leave out one of the two'
        )

    def shapes(d: int) -> dict[str, tuple[int, ...]]:
        errors = {"stderr": (d,), "intercept_stderr": ()} if "stderr" in recorded else {}
        return {"coef": (d,), **dict.fromkeys(["intercept", "rank", "n_samples", *recorded], ()), **errors}

    statistic = Statistic(
        "regression",
        shapes,
        lambda d: 1 if ridge else d + bool(fit_intercept),
        bool(fit_intercept),
        ridge=ridge,
    )
    return RegressionPath._of(
        follow(
            statistic,
            X,
            y,
            window=window,
            halflife=halflife,
            times=times,
            by=by,
            sample_weight=sample_weight,
            min_rows=min_rows,
            every=every,
            missing=missing,
            state=state,
            out=out,
            n_threads=n_threads,
            progress=progress,
        )
    )


@_with_options
def mahalanobis(
    X: Any,
    *,
    window: Any = None,
    halflife: Any = None,
    times: Any = None,
    by: Any = None,
    sample_weight: Any = None,
    min_rows: int | None = None,
    every: int = 1,
    missing: str = "raise",
    state: WindowState | None = None,
    out: Any = None,
    n_threads: int | None = None,
    progress: bool = False,
) -> DistancePath:
    """Each row's squared distance (x − mean)ᵀ covariance⁻¹ (x − mean) from the window before it.

    Parameters
    ----------
    X : array, data frame, file or query of shape (n, d), or chunks
        Up to 256 columns. A vector is one column.
    {options}
    """
    statistic = Statistic(
        "distance", lambda _: {"distance": (), "rank": (), "n_samples": ()}, lambda d: d + 1
    )
    return DistancePath._of(
        follow(
            statistic,
            X,
            window=window,
            halflife=halflife,
            times=times,
            by=by,
            sample_weight=sample_weight,
            min_rows=min_rows,
            every=every,
            missing=missing,
            state=state,
            out=out,
            n_threads=n_threads,
            progress=progress,
        )
    )
